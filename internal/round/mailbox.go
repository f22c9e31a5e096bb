package round

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

func init() {
	register.DoFn3x1[context.Context, beam.EventTime, batch.Report, error](&deliverFn{})
}

// Mailbox carries reports between the processes of a run, which share nothing
// but the warehouse. A report is a small file there until it is taken, or goes
// through memory to an Inbox in the same process. No commit depends on one.
type Mailbox struct {
	Lake   lake.Config
	Folder string
	// Run is unique, or empty if no one waits for reports.
	Run string
}

// unclaimedFor is how long a report stays that no one took.
const unclaimedFor = 24 * time.Hour

var inboxes sync.Map // by Run

// Send leaves a report of a round.
func (m Mailbox) Send(ctx context.Context, round string, report batch.Report) error {
	if found, ok := inboxes.Load(m.Run + round); ok {
		found.(*Inbox).add(report)
		return nil
	}
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	name := m.Folder + "/" + m.Run + "." + round + "." + rand.Text()[:8] + ".json"
	return fault.Retry(ctx, time.Minute, func() error {
		storage, err := m.Lake.StorageAt(name)
		if err != nil {
			return err
		}
		return storage.WriteFile(name, text)
	})
}

// Inbox gathers the reports of one round.
type Inbox struct {
	mailbox Mailbox
	round   string

	mu      sync.Mutex
	sum     batch.Report
	hasSome bool
}

// Open returns the Inbox of a round, which must be closed.
func (m Mailbox) Open(round string) *Inbox {
	in := &Inbox{mailbox: m, round: round}
	inboxes.Store(m.Run+round, in)
	return in
}

// Close returns the reports, added up.
func (in *Inbox) Close() batch.Report {
	inboxes.Delete(in.mailbox.Run + in.round)
	sum, _ := in.peek()
	return sum
}

func (in *Inbox) add(report batch.Report) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.sum.Add(report)
	in.hasSome = true
}

func (in *Inbox) peek() (sum batch.Report, hasSome bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sum, in.hasSome
}

// Fetch takes the round's reports from the warehouse, and says whether any has come by now.
func (in *Inbox) Fetch() (bool, error) {
	m := in.mailbox
	storage, err := m.Lake.StorageAt(m.Folder)
	if err != nil {
		return false, err
	}
	err = storage.WalkDir(m.Folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		uri := m.Folder + "/" + entry.Name()
		if strings.HasPrefix(entry.Name(), m.Run+"."+in.round+".") {
			return in.take(storage, uri)
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unclaimedFor {
			_ = storage.Remove(uri) // the next look tries again
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	_, hasSome := in.peek()
	return hasSome, err
}

func (in *Inbox) take(storage lake.Storage, uri string) error {
	file, err := storage.Open(uri)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	var report batch.Report
	if err != nil || json.Unmarshal(text, &report) != nil { // it is still being written
		return err
	}
	if err := storage.Remove(uri); err != nil {
		return err
	}
	in.add(report)
	return nil
}

// OfWindow names the round of a window by its last millisecond.
func OfWindow(last beam.EventTime) string { return strconv.FormatInt(last.Milliseconds(), 10) }

type deliverFn struct {
	Mailbox Mailbox
	Round   string
}

func (fn *deliverFn) ProcessElement(ctx context.Context, at beam.EventTime, report batch.Report) error {
	if fn.Mailbox.Run == "" {
		return unheard(ctx, report)
	}
	if fn.Round != "" {
		return fn.Mailbox.Send(ctx, fn.Round, report)
	}
	return fn.Mailbox.Send(ctx, OfWindow(at), report)
}

// unheard logs the report of a detached job, and fails that if it has met an error.
func unheard(ctx context.Context, report batch.Report) error {
	slog.InfoContext(ctx, "committed", "facts", report.Facts, "dead_letters",
		report.DeadLetters, "skipped", report.Skipped, "units_dropped", report.Dropped)
	err := report.Err()
	for _, t := range report.SourceErrors {
		err = errors.Join(err, fmt.Errorf("cannot read %s: %s", t.Source, t.Message))
	}
	return err
}
