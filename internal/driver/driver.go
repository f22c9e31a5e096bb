// Package driver is the loop of every command: it plans, runs a pipeline, and plans again until nothing is left.
package driver

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// ErrInterrupted ends a run that was asked to stop before it was done.
var ErrInterrupted = fault.Permanentf("interrupted; what was committed stays, and running it again does the rest")

var errNoProgress = errors.New("units were dropped though no rival committed: " +
	"a source keeps changing, or the runner does not keep a unit's batches together")

// maxSourceErrors bounds the memory of a run that follows a folder for months.
const maxSourceErrors = 1000

// Run is one run of a command on one stream.
type Run struct {
	Stream *stream.Stream
	Runner round.Runner
	// Stop is closed to ask for a last commit and an end.
	Stop <-chan struct{}
	// Detach only submits jobs to the Runner, which must be a cluster, and lists their ids in Submitted.
	Detach    bool
	Submitted []string
	// Report is what has landed so far.
	Report batch.Report

	listeners []func(batch.Report)
	// currentFailed is when that was last logged.
	currentFailed time.Time
}

// Work is something to plan and run until nothing of it is left.
type Work struct {
	// Name is the stem of its jobs' names.
	Name  string
	Plan  func(context.Context) (source.Plan, error)
	Graph round.Graph
	// Done, if set, is told of each round, and reports whether there is more to do than the plan said.
	Done func(context.Context, batch.Report) (hasMore bool)
	// InTurn takes the units one at a time and in order, if the runner can.
	InTurn bool
	// Backoff spaces the tries in an outage.
	Backoff fault.Backoff
	// CompleteThrough is a time before which all that had reached its source has landed, or zero.
	CompleteThrough time.Time
}

// Listen has a function called with the news of each plan and each round.
func (r *Run) Listen(listener func(batch.Report)) { r.listeners = append(r.listeners, listener) }

// Mailbox returns the way by which the run's workers report.
func (r *Run) Mailbox() round.Mailbox {
	spec := r.Stream.Spec()
	return round.Mailbox{Lake: spec.Lake, Folder: stream.SideFolder(spec.Lake.Warehouse, r.Stream.Contract, "reports"), Run: spec.Run}
}

// Pipeline returns a work's graph as a runner takes it.
func (r *Run) Pipeline(w *Work) round.Pipeline {
	c := r.Stream.Contract
	// A unit that was judged before an earlier one landed may have to be read again.
	dependsOnEarlier := w.InTurn || c.JudgesByEarlier() || r.Stream.Spec().MaxFailureRate != nil
	return round.Pipeline{Name: c.Name + "-" + w.Name, Graph: w.Graph, Mailbox: r.Mailbox(), Overlaps: !dependsOnEarlier}
}

// RunnerFor returns the runner of a work's units.
func (r *Run) RunnerFor(w *Work) round.Runner {
	// In a dry run, no commit would compare units that ran side by side.
	if w.InTurn || r.Stream.Spec().IsDryRun() && r.Stream.Contract.HasDedupe() {
		return r.Runner.InTurn()
	}
	return r.Runner
}

// Round plans and runs once, and reports whether there is more to do at once.
func (r *Run) Round(ctx context.Context, w *Work) (hasMore bool, err error) {
	began := time.Now()
	plan, err := w.Plan(ctx)
	r.Note(batch.Report{SourceErrors: plan.Errors})
	if err != nil {
		return false, err
	}
	var report batch.Report
	before, reading := r.Stream.Progress(), progress.From(ctx)
	if len(plan.Units) > 0 {
		reading.Expect(plan.Units)
		report = r.RunnerFor(w).Run(ctx, r.Pipeline(w), plan.Units)
		if !r.Runner.InProcess() {
			_ = r.Stream.Refresh(ctx) // the next plan meets any outage, and waits it out
		}
	}
	hasMore, err = r.finish(ctx, w, plan, report)
	isWhole := report.Dropped == 0 && err == nil
	if isWhole && !hasMore && plan.HasLanded != nil && len(plan.Errors) == 0 && !reading.Stopping() {
		r.Stream.Peek(func(state *ledger.State) {
			if plan.HasLanded(state) {
				w.CompleteThrough = cmp.Or(plan.AsOf, began)
			}
		})
	}
	if !isWhole && r.Stream.Spec().IsDryRun() { // the next plan has the same units, with those already counted
		r.Report = batch.Report{SourceErrors: r.Report.SourceErrors}
		r.Stream.ForgetKeys()
	}
	if isWhole || r.Stream.Progress() != before || len(report.SourceErrors) > 0 {
		w.Backoff.Reset()
	} else if err == nil && !reading.Stopping() {
		err = errNoProgress
	}
	return (hasMore || !isWhole) && !reading.Stopping(), err
}

// finish takes in the report of a plan's units.
func (r *Run) finish(ctx context.Context, w *Work, plan source.Plan, report batch.Report) (hasMore bool, err error) {
	err, report.Error = report.Err(), nil
	r.Note(report)
	hasMore = w.Done != nil && w.Done(ctx, report)
	return hasMore || plan.HasMore && len(plan.Units) > 0, err
}

// Drain runs rounds until nothing is left, and waits outages out.
func (r *Run) Drain(ctx context.Context, w *Work) error {
	if r.Detach {
		return r.detach(ctx, w)
	}
	w.Backoff.RetryFor = r.Stream.Spec().RetryFor
	for {
		hasMore, err := r.Round(ctx, w)
		if err == nil && !hasMore {
			return fault.Retry(ctx, w.Backoff.RetryFor, func() error { return r.Stream.FollowCurrent(ctx) })
		}
		if err != nil {
			if err := w.Backoff.Wait(ctx, err); err != nil {
				return err
			}
		}
	}
}

// FollowCurrent keeps a follower's current states up to date. One that fails is logged, and stops no landing.
func (r *Run) FollowCurrent(ctx context.Context) {
	err := r.Stream.FollowCurrent(ctx)
	if err != nil && ctx.Err() == nil && time.Since(r.currentFailed) > time.Minute {
		r.currentFailed = time.Now()
		slog.ErrorContext(ctx, err.Error())
	}
}

// Note adds news to the run's report. An error of a source counts once, however often it is met.
func (r *Run) Note(news batch.Report) {
	isKnown := func(e batch.SourceError) bool { return slices.Contains(r.Report.SourceErrors, e) }
	news.SourceErrors = slices.DeleteFunc(slices.Clone(news.SourceErrors), isKnown)
	r.Report.Add(news)
	r.Report.Rows = r.Report.Rows[:min(len(r.Report.Rows), r.Stream.Spec().Show)]
	r.Report.SourceErrors = r.Report.SourceErrors[max(0, len(r.Report.SourceErrors)-maxSourceErrors):]
	for _, listener := range r.listeners {
		listener(news)
	}
}

// IsStopped reports whether Stop is closed.
func (r *Run) IsStopped() bool {
	select {
	case <-r.Stop:
		return true
	default:
		return false
	}
}
