package watch

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/audit"
	"github.com/sluice/sluice/internal/stream"
)

const (
	// A look that takes longer than overdue counts as an outage, and is given up after abandoned.
	overdue, abandoned = 30 * time.Second, 5 * time.Minute
	// restPerWork keeps the looks at a huge folder to a small share of the time.
	restPerWork = 10
)

// probe is how the looks at something go.
type probe struct {
	// began is the start of the look under way, or zero.
	began               time.Time
	hasEnded, hasFailed bool
}

func (p *probe) isDown() bool {
	return p.hasFailed || !p.began.IsZero() && time.Since(p.began) > overdue
}

func (p *probe) isUp() bool { return p.hasEnded && !p.isDown() }

// try takes one look, and returns the pause before the next. Of an outage it logs the start and the end.
func (w *Watch) try(ctx context.Context, p *probe, what string, look func(context.Context) error) time.Duration {
	began := time.Now()
	w.mu.Lock()
	p.began = began
	hadFailed := p.hasFailed
	w.mu.Unlock()
	limited, cancel := context.WithTimeout(ctx, abandoned)
	defer cancel()
	err := look(limited)
	if ctx.Err() != nil {
		return 0
	}
	w.mu.Lock()
	*p = probe{hasEnded: true, hasFailed: err != nil}
	w.mu.Unlock()
	if err != nil {
		if !hadFailed {
			slog.WarnContext(ctx, "cannot look at the "+what, "error", err)
		}
		return w.pause
	} else if hadFailed {
		slog.InfoContext(ctx, "can look at the "+what+" again")
	}
	return max(w.pause, min(restPerWork*time.Since(began), time.Minute))
}

func (w *Watch) followLedger(ctx context.Context) {
	var run *driver.Run
	letGo := func() {
		if run != nil {
			_ = run.Stream.Close() // it wrote nothing
		}
		run = nil
	}
	defer letGo()
	look := func(limited context.Context) error {
		if run == nil {
			opened, err := w.open(ctx, false) // its clients outlive this look
			if err != nil {
				w.noteRefusal(err)
				return err
			}
			run = opened
		}
		m, err := run.Stream.SnapshotAfter(limited, w.latest())
		if err != nil {
			return err
		}
		w.lookAtDrift(run.Stream, m)
		if run.Stream.Spec().Lake.Warehouse == "" { // only an Open that finds the ledger learns where the side folders are
			letGo()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.looker, w.snapshot = run, m
		w.isSuperseded = w.isSuperseded || m.Last.Writer.Supersedes(w.writer)
		return nil
	}
	for wait := time.Duration(0); sleep(ctx, wait); {
		wait = w.try(ctx, &w.ledger, "ledger", look)
		if w.latest().Ledger == nil {
			wait = min(wait, time.Second) // the ingest is about to make it
		}
	}
}

// lookAtDrift reads the unread keys while commits are recent, since those are saved just after a commit. An error leaves what is known.
func (w *Watch) lookAtDrift(s *stream.Stream, now stream.Snapshot) {
	if before := w.latest(); before.State != nil && before.Last.Number == now.Last.Number && time.Since(now.Last.Time) > overdue {
		return
	}
	if keys, err := s.UnreadKeys(); err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unreadKeys = keys
	}
}

func (w *Watch) noteRefusal(err error) {
	if fault.ClassOf(err) == fault.Usage && audit.OfError(err) == nil {
		select {
		case w.Refused <- err:
		default:
		}
	}
}

func (w *Watch) followSources(ctx context.Context) {
	var run *driver.Run
	for ; run == nil; run = w.lookerNow() {
		if !sleep(ctx, shortestPause/4) {
			return
		}
	}
	var survey sources.Survey
	look := func(limited context.Context) (err error) {
		if survey == nil {
			if survey, err = sources.NewSurvey(run, w.Inputs); err != nil {
				return err
			}
		}
		lags, sourceErrors, err := survey.Lag(limited, w.latest().State)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.lags = bySource(lags)
		if err == nil { // an outage cures nothing
			w.unreadable = unreadable(sourceErrors)
		}
		return err
	}
	for wait := time.Duration(0); sleep(ctx, wait); {
		wait = w.try(ctx, &w.sources, "sources", look)
	}
}

// unreadable describes the errors that are no losses. The audit tells of those.
func unreadable(sourceErrors []batch.SourceError) (problems []string) {
	for _, t := range sourceErrors {
		if !t.IsLoss {
			problems = append(problems, "ingest cannot read "+t.Source+": "+t.Message)
		}
	}
	return problems
}

// bySource adds up topics of one name on several clusters, which would be one series twice.
func bySource(lags []batch.Lag) (sums []batch.Lag) {
	for _, lag := range lags {
		if i := slices.IndexFunc(sums, func(sum batch.Lag) bool { return sum.Source == lag.Source }); i >= 0 {
			sums[i].Amount += lag.Amount
		} else {
			sums = append(sums, lag)
		}
	}
	return sums
}

func (w *Watch) latest() stream.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.snapshot
}

func (w *Watch) lookerNow() *driver.Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.looker
}
