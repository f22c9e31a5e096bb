// Package job drives a command: it plans, runs a pipeline, and plans again
// until the ledger has all that there is.
package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/runners"
	"github.com/sluice/sluice/schemas/batch"
)

// ErrInterrupted ends a run that was asked to stop before it was done.
var ErrInterrupted = fault.Lastingf("interrupted; what was committed stays, and running it again does the rest")

// Job is one run of a command on one stream.
type Job struct {
	Stream *icebergio.Stream
	Runner runners.Runner
	// Stop is closed to ask for a last commit and an end.
	Stop <-chan struct{}
	// Follow keeps an ingest going, with a commit every CommitEvery.
	Follow      bool
	CommitEvery time.Duration
	// Committed, if set, is told of each round that landed something.
	Committed func(batch.Report)

	// Report is what has landed so far.
	Report batch.Report

	wakePublisher chan struct{}
	acknowledging sync.WaitGroup
}

// work is something to plan and run until nothing of it is left.
type work struct {
	plan  func(context.Context) ([]batch.Unit, []batch.Trouble, error)
	graph runners.Graph
	// setback is told of a round in which units were dropped.
	setback func(batch.Report)
	// hasMore reports whether the last plan left something for the next, and landed is called after each round.
	hasMore func() bool
	landed  func()
}

var errNoHeadway = errors.New("units were dropped though no rival committed: a source keeps changing, or the runner does not keep a unit's batches together")

// drain runs rounds until one commits all of its units.
func (j *Job) drain(ctx context.Context, w work) error {
	backoff, run := fault.Backoff{Patience: j.Stream.Sink.Patience}, live.From(ctx)
	for {
		units, troubles, err := w.plan(ctx)
		j.settled()
		if j.note(ctx, batch.Report{Troubles: troubles}); err != nil || len(units) == 0 {
			return err
		}
		entry := j.Stream.Entry()
		run.Expect(units)
		report := j.Runner.Run(ctx, w.graph, units)
		err, report.Error = report.Err(), nil
		j.note(ctx, report)
		j.settled()
		w.landed()
		if report.Dropped == 0 && err == nil {
			if backoff.Reset(); w.hasMore() && !run.Stopping() {
				continue
			}
			return nil
		}
		w.setback(report)
		if err == nil && run.Stopping() {
			return nil
		}
		if j.Stream.Sink.DryRun { // the next plan would have the same units, with those already counted
			j.Report = batch.Report{Troubles: j.Report.Troubles}
		}
		if j.Stream.Entry() != entry || len(report.Troubles) > 0 {
			backoff.Reset()
		} else if err == nil {
			err = errNoHeadway
		}
		if err != nil {
			if err := backoff.Wait(ctx, err); err != nil {
				return err
			}
		}
	}
}

// note adds a round to the job's report. A trouble counts once, however often it is met.
func (j *Job) note(ctx context.Context, report batch.Report) {
	report.Troubles = slices.DeleteFunc(slices.Clone(report.Troubles), func(t batch.Trouble) bool { return slices.Contains(j.Report.Troubles, t) })
	if j.Follow {
		for _, t := range report.Troubles {
			slog.ErrorContext(ctx, fmt.Sprintf("cannot read %s: %s", t.Source, t.Message))
		}
	}
	j.Report.Add(report)
	j.Report.Rows = j.Report.Rows[:min(len(j.Report.Rows), j.Stream.Sink.Show)]
	j.Report.Troubles = j.Report.Troubles[max(0, len(j.Report.Troubles)-maxTroubles):]
	if j.Committed != nil && report.Counts != (batch.Counts{}) {
		j.Committed(report)
	}
}

// maxTroubles bounds the memory of a run that follows a folder for months.
const maxTroubles = 1000

func (j *Job) isStopped() bool {
	select {
	case <-j.Stop:
		return true
	default:
		return false
	}
}

// Totals returns the counts of the stream's whole life.
func (j *Job) Totals(ctx context.Context) (totals batch.Counts, err error) {
	err = j.Stream.View(ctx, func(state *ledger.State) error {
		totals = state.Totals
		return nil
	})
	return totals, err
}
