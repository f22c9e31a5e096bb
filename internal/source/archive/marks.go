package archive

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Mark is a receiver's high-water mark: an empty file named RECEIVER.COUNT, which says that it has written
// so many segments. Without it, the loss of the newest ones would leave no gap in their numbers.
// Marks are kept outside the archive's folder, so that whatever empties that leaves them.
type Mark struct {
	URI string
	// Key is the ledger's name for the receiver.
	Key   string
	Count int64
}

func (a Archive) markURI(receiver string, count int64) string {
	return fmt.Sprintf("%s/%s.%d", a.Marks, receiver, count)
}

// ListMarks returns all marks. A receiver may have several, of which the highest counts.
func (a Archive) ListMarks() (marks []Mark, err error) {
	if a.Marks == "" {
		return nil, nil
	}
	files, err := lake.List(a.Storage, a.Marks)
	if err != nil {
		return nil, fmt.Errorf("cannot list the receivers' high-water marks: %w", err)
	}
	for _, f := range files {
		receiver, digits, _ := strings.Cut(path.Base(f.URI), ".")
		if count, err := strconv.ParseInt(digits, 10, 64); err == nil {
			marks = append(marks, Mark{URI: f.URI, Key: KeyPrefix + receiver, Count: count})
		}
	}
	return marks, nil
}

// DeleteLandedMarks deletes the marks that say no more than a ledger does.
func (a Archive) DeleteLandedMarks(state *ledger.State) error {
	marks, err := a.ListMarks()
	for _, m := range marks {
		if t := state.Tracks[m.Key]; t != nil && t.End() >= m.Count {
			err = errors.Join(err, lake.Delete(a.Storage, m.URI))
		}
	}
	return err
}

// markEvery bounds the requests that marks cost in an object store, and the tries after a failure.
const markEvery = time.Second

// marker writes a Writer's marks. It never fails a write, whose records are safe all the same. It is safe for concurrent use.
type marker struct {
	archive Archive

	// mu guards the counts by receiver: those that are due, and those that are written.
	mu           sync.Mutex
	due, written map[string]int64

	// writing guards the rest. It is apart from mu, so that a slow store holds up no acknowledgement.
	writing   sync.Mutex
	tried     time.Time
	isFailing bool
}

func (m *marker) note(receiver string, count int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.due == nil {
		m.due, m.written = map[string]int64{}, map[string]int64{}
	}
	if m.archive.Marks != "" && count > m.written[receiver] {
		m.due[receiver] = count
	}
}

// flush writes the marks that are due, write does so unless the last try has just failed, and tend unless there has just been one.
func (m *marker) flush() { m.writeIf(func() bool { return true }) }
func (m *marker) write() { m.writeIf(func() bool { return !m.isFailing }) }
func (m *marker) tend()  { m.writeIf(func() bool { return time.Since(m.tried) >= markEvery }) }

func (m *marker) writeIf(isTime func() bool) {
	m.writing.Lock()
	defer m.writing.Unlock()
	m.mu.Lock()
	due := maps.Clone(m.due)
	m.mu.Unlock()
	if len(due) == 0 || !isTime() {
		return
	}
	var err error
	for receiver, count := range due {
		err = errors.Join(err, m.raise(receiver, count))
	}
	if err != nil && !m.isFailing {
		slog.Warn("cannot write a high-water mark, so no audit would notice if the newest segments vanished", "error", err)
	}
	m.tried, m.isFailing = time.Now(), err != nil
}

func (m *marker) raise(receiver string, count int64) error {
	if err := m.archive.Storage.WriteFile(m.archive.markURI(receiver, count), nil); err != nil {
		return err
	}
	m.mu.Lock()
	old := m.written[receiver]
	m.written[receiver] = count
	if m.due[receiver] == count {
		delete(m.due, receiver)
	}
	m.mu.Unlock()
	if old > 0 {
		_ = m.archive.Storage.Remove(m.archive.markURI(receiver, old)) // a receiver need not have the right to
	}
	return nil
}
