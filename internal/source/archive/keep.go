package archive

import (
	"context"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
)

// Message is a record that its sender waits to have acknowledged.
type Message struct {
	Payload []byte
	failure.Meta
	// ID is set by a source that may deliver it again, with the same SourceTime.
	ID string
}

// Keeper is where a receiver puts its messages.
type Keeper interface {
	// Keep returns nil only once the messages are durable. After an error they may be stored or not.
	Keep(ctx context.Context, messages ...Message) error
}

// Prober is a Keeper that can tell whether it could keep a message, without one.
type Prober interface {
	Probe() error
}

// groupBytes closes a group to more messages. Those whose senders gave up stay in it,
// so without a limit it would grow for as long as a write stalls.
const groupBytes = 64 << 20

// uploadEvery keeps the segments in an object store, where each write is a segment, to a few a second.
const uploadEvery = 200 * time.Millisecond

// waiting is the messages that came while the last write was under way. They share the next.
type waiting struct {
	sync.Mutex
	next   *group
	offset int64
	// uploaded belongs to the Writer's own lock.
	uploaded time.Time
}

type group struct {
	blocks []block
	bytes  int
	count  int64
	done   chan struct{}
	err    error
}

func (g *group) add(m *Message, offset int64) {
	if len(g.blocks) == 0 || g.blocks[len(g.blocks)-1].isFull() {
		g.blocks = append(g.blocks, block{})
	}
	last := &g.blocks[len(g.blocks)-1]
	before := len(last.records)
	last.add(m.Payload, offset, &batch.Detail{Meta: m.Meta})
	g.bytes += len(last.records) - before
	g.count++
}

func offsetOf(id string) int64 {
	if n, err := strconv.ParseInt(id, 10, 64); err == nil && n >= 0 && strconv.FormatInt(n, 10) == id {
		return n
	}
	return int64(xxh3.HashString(id) & math.MaxInt64)
}

// Keep writes messages along with all others that are waiting.
func (w *Writer) Keep(ctx context.Context, messages ...Message) error {
	if len(messages) == 0 {
		return nil
	}
	q := &w.waiting
	q.Lock()
	for q.next != nil && q.next.bytes >= groupBytes {
		full := q.next
		q.Unlock()
		select {
		case <-full.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		q.Lock()
	}
	if q.next == nil {
		q.next = &group{done: make(chan struct{})}
		go w.writeWaiting()
	}
	g := q.next
	for i := range messages {
		m, offset := &messages[i], q.offset
		q.offset++
		if m.ID != "" {
			offset = offsetOf(m.ID)
		}
		g.add(m, offset)
	}
	q.Unlock()
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Writer) writeWaiting() {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := &w.waiting
	if !w.isOnDisk() {
		time.Sleep(time.Until(q.uploaded.Add(uploadEvery)))
		q.uploaded = time.Now()
	}
	q.Lock()
	g := q.next
	q.next = nil
	q.Unlock()
	g.err = w.prove()
	if g.err == nil {
		g.err = w.write(g.blocks, true)
	}
	if g.err == nil {
		w.records.Add(g.count)
	}
	close(g.done)
}
