package archive

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// segmentBytes, before compression, ends a segment. It is about the size of a unit.
const segmentBytes = 256 << 20

// Writer appends one source's records to the archive. It is safe for concurrent use.
type Writer struct {
	// Name is the time at which it began, and chance. The names of its receivers begin with it.
	Name string

	storage        lake.Storage
	folder, source string
	// sealed gets a value when a segment has filled up.
	sealed chan<- struct{}
	// Retry, if set, repeats an upload. That is for a source which cannot be refused.
	Retry func(func() error) error

	// mu guards the segment in hand.
	mu sync.Mutex
	// After a failure it goes on as a new receiver, since the failed segment may be there or not.
	failures, number int
	open             *openFile // nil in an object store, and between segments
	held             []byte    // what is yet to be written
	bytes            int
	began            time.Time
	encoded          []byte

	waiting waiting
	records atomic.Int64
}

// NewWriter returns a Writer for records of a source, in the archive at folder.
func NewWriter(storage lake.Storage, folder, source string, sealed chan<- struct{}) *Writer {
	name := time.Now().UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:12])
	return &Writer{Name: name, storage: storage, folder: folder, source: source, sealed: sealed}
}

func isRedelivered(source string) bool { return strings.HasPrefix(source, "pubsub://") }

func (w *Writer) receiver() string {
	name := w.Name
	if w.failures > 0 {
		name += fmt.Sprint("-", w.failures)
	}
	if isRedelivered(w.source) {
		name += ledger.RedeliveredSuffix
	}
	return name
}

func (w *Writer) uri() string { return segmentURI(w.folder, w.receiver(), int64(w.number)) }

// Append adds a batch's records. They are durable after the next Seal.
func (w *Writer) Append(b *batch.Records) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.encoded = appendRecords(w.encoded[:0], b); len(w.encoded) == 0 {
		return nil
	}
	w.records.Add(int64(len(b.Items)))
	return w.write(w.encoded, false)
}

// Records counts those that it has taken.
func (w *Writer) Records() int64 { return w.records.Load() }

// isOnDisk reports whether records reach the archive as they come, and not only with a Seal.
func (w *Writer) isOnDisk() bool { return lake.IsLocal(w.folder) }

func (w *Writer) write(records []byte, durably bool) (err error) {
	if w.bytes == 0 {
		w.held, w.began = append(w.held[:0], header(w.source)...), time.Now()
	}
	w.held, w.bytes = appendFrame(w.held, records), w.bytes+len(records)
	if w.isOnDisk() {
		if w.open == nil {
			w.open, err = createOpen(w.storage, w.uri())
		}
		if err == nil {
			err = w.open.append(w.held, durably)
		}
		if w.held = w.held[:0]; err != nil {
			return w.abandon(err)
		}
	} else if durably {
		return w.seal()
	}
	if w.bytes < segmentBytes {
		return nil
	}
	if err = w.seal(); err == nil {
		select {
		case w.sealed <- struct{}{}:
		default:
		}
	}
	return err
}

// abandon leaves the segment in hand as a dead receiver would, with all that was acknowledged.
func (w *Writer) abandon(cause error) error {
	if w.open != nil {
		w.open.abandon()
	}
	w.open, w.bytes, w.number, w.failures = nil, 0, 0, w.failures+1
	return fmt.Errorf("cannot write to the archive: %w", cause)
}

// Seal makes all that was appended durable, and ready to be ingested.
func (w *Writer) Seal() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seal()
}

func (w *Writer) seal() (err error) {
	upload := func() error { return w.storage.WriteFile(w.uri(), w.held) }
	switch {
	case w.bytes == 0:
		return nil
	case w.open != nil:
		err = w.open.seal()
	case w.Retry != nil:
		err = w.Retry(upload)
	default:
		err = upload()
	}
	if err != nil {
		return w.abandon(err)
	}
	w.open, w.bytes, w.number = nil, 0, w.number+1
	return nil
}

// Tend seals the segment in hand if it is older than age, or a planner has asked for it.
func (w *Writer) Tend(age time.Duration) error {
	if !w.isOnDisk() { // where Keep seals, and a pipe's job must hear of a failed upload
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bytes > 0 && (time.Since(w.began) >= age || w.open != nil && w.open.isWanted()) {
		return w.seal()
	}
	return nil
}
