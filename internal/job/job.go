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

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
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
	// MaxRate, if set, bounds the events that an ingest takes in a second.
	MaxRate int
	// Detach only submits jobs to the Runner, which must be a cluster, and lists their ids in Submitted.
	Detach    bool
	Submitted []string
	// Committed, if set, is told of each round that landed something.
	Committed func(batch.Report)

	// Report is what has landed so far.
	Report batch.Report

	// land, if set, takes the place of the ingest pipeline.
	land func(s beam.Scope, source Source, units beam.PCollection) beam.PCollection

	wakePublisher chan struct{}
	isSuperseded  bool
	pace
	acknowledging sync.WaitGroup
}

// work is something to plan and run until nothing of it is left.
type work struct {
	// name is that of its jobs.
	name string
	// source is nil unless it is an ingest.
	source *Source
	plan   func(context.Context) ([]batch.Unit, []batch.Trouble, error)
	graph  runners.Graph
	// ran is told of each round, and reports whether its plan left something for the next.
	ran func(batch.Report) (hasMore bool)

	backoff fault.Backoff
	// due is when a follower tries it again, if it is in an outage.
	due time.Time
	// bufferedAt is the entry from which its copier has gone on.
	bufferedAt int64
}

var errNoHeadway = errors.New("units were dropped though no rival committed: a source keeps changing, or the runner does not keep a unit's batches together")

func (j *Job) mailbox() runners.Mailbox {
	return runners.Mailbox{Lake: j.Stream.Sink.Lake, Folder: j.sideFolder("reports"), Run: j.Stream.Sink.Run}
}

func (j *Job) pipeline(w *work) runners.Pipeline {
	return runners.Pipeline{Name: j.Stream.Contract.Name + "-" + w.name, Graph: w.graph, Mailbox: j.mailbox()}
}

// round plans and runs once, and reports whether there is more to do at once.
func (j *Job) round(ctx context.Context, w *work) (hasMore bool, err error) {
	if _, isDirect := j.Runner.(runners.Direct); isDirect && j.Stream.Sink.DryRun && j.Stream.Contract.Dedupe != nil {
		j.Runner = runners.Direct{InTurn: true} // no commit would compare units that ran side by side
	}
	j.awaitTurn(ctx)
	units, troubles, err := w.plan(ctx)
	j.settled()
	if j.note(ctx, batch.Report{Troubles: troubles}); err != nil {
		return false, err
	}
	var report batch.Report
	headway, run := j.Stream.Headway(), live.From(ctx)
	units, spend := j.ration(w, units)
	if len(units) > 0 {
		run.Expect(units)
		if report = j.Runner.Run(ctx, j.pipeline(w), units); !j.Runner.InProcess() {
			_ = j.Stream.Refresh(ctx) // the next plan meets any outage, and waits it out
		}
	}
	err, report.Error = report.Err(), nil
	j.note(ctx, report)
	j.settled()
	hasMore = w.ran(report) && len(units) > 0
	hasMore = spend(report) || hasMore
	isWhole := report.Dropped == 0 && err == nil
	if !isWhole && j.Stream.Sink.DryRun { // the next plan has the same units, with those already counted
		j.Report = batch.Report{Troubles: j.Report.Troubles}
		j.Stream.ForgetDryRun()
	}
	if isWhole || j.Stream.Headway() != headway || len(report.Troubles) > 0 {
		w.backoff.Reset()
	} else if err == nil && !run.Stopping() {
		err = errNoHeadway
	}
	return (hasMore || !isWhole) && !run.Stopping(), err
}

// drain runs rounds until nothing is left, and waits outages out.
func (j *Job) drain(ctx context.Context, w *work) error {
	if j.Detach {
		return j.detach(ctx, w)
	}
	w.backoff.Patience = j.Stream.Sink.Patience
	for {
		hasMore, err := j.round(ctx, w)
		if err != nil {
			if err := w.backoff.Wait(ctx, err); err != nil {
				return err
			}
		} else if !hasMore {
			return nil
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

// Totals returns the counts of the stream's whole life, with the dead letters that another program wrote.
func (j *Job) Totals(ctx context.Context) (batch.Counts, error) {
	m, err := j.Stream.Moment(ctx)
	if err != nil {
		return batch.Counts{}, err
	}
	return m.AllTime(ctx)
}
