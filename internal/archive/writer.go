package archive

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas/batch"
)

// segmentBytes, before compression, ends a segment. It is about the size of a unit.
const segmentBytes = 256 << 20

const segmentSuffix = ".segment"

// Writer appends one receiver's records to the archive. It is safe for concurrent use.
type Writer struct {
	// Receiver is the name of its folder: the time at which it began, and chance.
	Receiver string

	storage lake.Storage
	folder  string
	source  string
	retry   func(func() error) error

	mu      sync.Mutex
	number  int
	file    io.WriteCloser // nil between segments
	out     *bufio.Writer
	encoder *zstd.Encoder
	bytes   int
	encoded []byte
	// sealed gets a value when a segment has been finished.
	sealed chan struct{}
}

// NewWriter returns a Writer for records of a source, in the archive at folder. It uploads through retry.
func NewWriter(storage lake.Storage, folder, source string, retry func(func() error) error) *Writer {
	receiver := time.Now().UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:12])
	return &Writer{Receiver: receiver, storage: storage, folder: folder + "/" + receiver, source: source, retry: retry, sealed: make(chan struct{}, 1)}
}

// Sealed tells when there is a new segment.
func (w *Writer) Sealed() <-chan struct{} { return w.sealed }

// partial is the suffix of a local segment until it is whole.
const partial = ".partial"

func (w *Writer) uri() string { return fmt.Sprintf("%s/%010d%s", w.folder, w.number, segmentSuffix) }

// held is a segment for an object store. It stays in memory until that has taken it, since its records are nowhere else.
type held struct {
	bytes.Buffer
	upload func([]byte) error
}

func (h *held) Close() error { return h.upload(h.Bytes()) }

// Append adds a batch's records. They are durable after the next Seal.
func (w *Writer) Append(b *batch.Records) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(b.Items) == 0 {
		return nil
	}
	if w.file == nil {
		if err := w.begin(); err != nil {
			return err
		}
	}
	w.encoded = w.encoded[:0]
	for _, r := range b.Items {
		var detail *batch.Detail
		if r.Detail != 0 {
			detail = &b.Details[r.Detail-1]
		}
		w.encoded = appendRecord(w.encoded, b.Payload(r), r.Offset, detail)
	}
	if _, err := w.encoder.Write(w.encoded); err != nil {
		return w.abandon(err)
	}
	if w.bytes += len(w.encoded); w.bytes >= segmentBytes {
		return w.seal()
	}
	return nil
}

func (w *Writer) begin() (err error) {
	if w.encoder == nil {
		w.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
	}
	var file io.WriteCloser = &held{upload: func(content []byte) error {
		return w.retry(func() error { return w.storage.WriteFile(w.uri(), content) })
	}}
	if lake.IsLocal(w.folder) {
		if file, err = w.storage.Create(w.uri() + partial); err != nil {
			return err
		}
	}
	w.file, w.out, w.bytes = file, bufio.NewWriterSize(file, 64<<10), 0
	w.encoder.Reset(w.out)
	_, err = fmt.Fprintf(w.out, signature+"%s\n", FormatVersion, w.source)
	return err
}

// abandon gives up the segment in hand, of which nothing was acknowledged.
func (w *Writer) abandon(cause error) error {
	if lake.IsLocal(w.folder) {
		if w.file != nil {
			_ = w.file.Close()
		}
		_ = w.storage.Remove(w.uri() + partial)
	}
	w.file = nil
	return fmt.Errorf("cannot write to the archive: %w", cause)
}

// Seal makes all that was appended durable, and ready to be ingested.
func (w *Writer) Seal() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seal()
}

func (w *Writer) seal() error {
	if w.file == nil {
		return nil
	}
	if err := errors.Join(w.encoder.Close(), w.out.Flush()); err != nil {
		return w.abandon(err)
	}
	err := w.file.Close()
	w.file = nil
	if err == nil && lake.IsLocal(w.folder) {
		err = w.storage.(iceio.RenameIO).Rename(w.uri()+partial, w.uri())
	}
	if err != nil {
		return w.abandon(err)
	}
	w.number++
	select {
	case w.sealed <- struct{}{}:
	default:
	}
	return nil
}
