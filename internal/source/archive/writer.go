package archive

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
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
	marks marker

	// mu guards the segment in hand.
	mu sync.Mutex
	// After a failure it goes on as a new receiver, since the failed segment may be there or not.
	failures, number int
	open             *openFile // nil in an object store, and between segments
	held             []byte    // what is yet to be written
	bytes            int
	began            time.Time
	encoded          []byte
	// isProven is set once a listing has shown a file that this Writer wrote.
	isProven bool

	waiting waiting
	records atomic.Int64
}

// NewWriter returns a Writer for records of a source.
func NewWriter(a Archive, source string, sealed chan<- struct{}) *Writer {
	name := time.Now().UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:12])
	return &Writer{Name: name, storage: a.Storage, folder: a.Folder, source: source, sealed: sealed, marks: marker{archive: a}}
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
	return w.write([]block{{records: w.encoded, count: len(b.Items)}}, false)
}

// Records counts those that it has taken.
func (w *Writer) Records() int64 { return w.records.Load() }

// isOnDisk reports whether records reach the archive as they come, and not only with a Seal.
func (w *Writer) isOnDisk() bool { return lake.IsLocal(w.folder) }

func (w *Writer) write(blocks []block, durably bool) (err error) {
	if w.bytes == 0 {
		w.held, w.began = append(w.held[:0], header(w.source)...), time.Now()
	}
	for _, b := range blocks {
		w.held = appendFrame(w.held, b)
		w.bytes += len(b.records)
	}
	if w.isOnDisk() {
		if err := w.writeHeld(durably); err != nil {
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

// writeHeld appends to the open segment on a disk.
func (w *Writer) writeHeld(durably bool) (err error) {
	frames := w.held
	w.held = w.held[:0]
	if w.open == nil {
		if w.open, err = createOpen(w.storage, w.uri()); err != nil {
			return err
		}
	}
	if err := w.open.append(frames, durably); err != nil || !durably {
		return err
	}
	if err := w.open.keepInPlace(); err != nil {
		return err
	}
	w.markSegment()
	return nil
}

// markSegment notes that the segment in hand has durable records. In an object store, where a mark costs a request, Tend writes it.
func (w *Writer) markSegment() {
	w.marks.note(w.receiver(), int64(w.number)+1)
	if w.isOnDisk() {
		w.marks.write()
	}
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
	defer w.marks.flush()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seal()
}

func (w *Writer) seal() (err error) {
	switch {
	case w.bytes == 0:
		return nil
	case w.open != nil:
		err = w.open.seal()
	default:
		err = w.retry(func() error { return w.storage.WriteFile(w.uri(), w.held) })
	}
	if err != nil {
		return w.abandon(err)
	}
	w.markSegment()
	w.open, w.bytes, w.number = nil, 0, w.number+1
	return nil
}

func (w *Writer) retry(try func() error) error {
	if w.Retry == nil {
		return try()
	}
	return w.Retry(try)
}

// Tend seals the segment in hand if it is older than age, or a planner has asked for it. It also writes the marks that are due.
func (w *Writer) Tend(age time.Duration) error {
	w.marks.tend()
	if !w.isOnDisk() { // where Keep seals, and a pipe's run must hear of a failed upload
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		return nil
	}
	if time.Since(w.began) >= age || w.open.isWanted() {
		return w.seal()
	}
	return w.open.keepInPlace()
}
