package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/pipelines"
)

// The command asks a streaming job to stop, and hears of its end, as these rounds of its mailbox.
const stopRound, endRound = "stop", "end"

// followOn gives a cluster one streaming job to follow with. The receiver stays in this process.
func (g *ingester) followOn(ctx context.Context, cluster *round.Cluster) error {
	if err := g.stream(ctx, cluster); err != nil || g.receiver == nil {
		return errors.Join(err, g.receiver.Seal())
	}
	// What the receiver took while the job was ending lands here.
	last := len(g.works) - 1
	g.Runner, g.works, g.readers = round.Direct(), g.works[last:], g.readers[last:]
	return g.landHere(ctx)
}

// streamingJob returns the pipeline that follows the sources: planFn in front of the graph of each.
func (g *ingester) streamingJob(spec streamingSpec) (*beam.Pipeline, error) {
	encoded, err := json.Marshal(spec)
	job, s := beam.NewPipelineWithRoot()
	plan := s.Scope("Plan")
	units := beam.WindowInto(plan, window.NewFixedWindows(roundWindow),
		beam.ParDo(plan, &planFn{Spec: string(encoded)}, beam.Impulse(plan)))
	var graphs []round.Graph
	for _, w := range g.works {
		graphs = append(graphs, w.Graph)
	}
	pipelines.Follow(s, graphs, spec.Mailbox, units)
	return job, err
}

// stream submits the job, and submits it again if it fails.
func (g *ingester) stream(ctx context.Context, cluster *round.Cluster) error {
	// A first plan here finds mistakes before there is a job. It also records a
	// start or an accepted gap, which the job must not do again whenever it restarts.
	for _, w := range g.works {
		if _, err := g.FirstPlan(ctx, w); err != nil {
			return err
		}
	}
	g.dropPassedErrors(nil, nil) // the job's own planner reports those that last
	options := g.Options
	options.Names, options.AcceptGaps, options.Start = g.Locations(), false, source.Start{}
	backoff := fault.Backoff{RetryFor: fault.Forever}
	for {
		spec := streamingSpec{Spec: g.Stream.Spec(), Options: options, Workers: cluster.Workers(), Detached: g.Detach, Mailbox: g.Mailbox()}
		spec.Mailbox.Run += "-" + rand.Text()[:4]
		pipeline, err := g.streamingJob(spec)
		if err != nil {
			return err
		}
		watch := &watch{ingester: g, mailbox: spec.Mailbox}
		g.Stream.Peek(watch.noteCounts)
		if !g.IsStopped() {
			watch.job, err = cluster.Submit(ctx, g.Stream.Contract.Name+"-follow", pipeline)
		}
		entry := g.Stream.Entry()
		switch {
		case watch.job == nil:
		case g.Detach:
			g.Submitted = append(g.Submitted, watch.job.ID())
			return nil
		default:
			err = watch.await(ctx)
		}
		if g.Stream.Entry() != entry {
			backoff.Reset()
		}
		if err == nil || g.IsStopped() && fault.ClassOf(err) == fault.Outage {
			return nil
		} else if g.Detach {
			return err
		} else if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// watch is the command's part while its streaming job runs.
type watch struct {
	*ingester
	job     round.Job
	mailbox round.Mailbox
	// seen is what the ledger had of the sources at the last look.
	seen batch.Counts
}

func (w *watch) await(ctx context.Context) error {
	slog.InfoContext(ctx, "following in the job "+w.job.ID())
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	ended := make(chan error, 1)
	go func() { ended <- w.job.Wait(waiting) }()
	end := w.mailbox.Open(endRound)
	defer end.Close()
	err := w.untilEnd(ctx, end, ended)
	report := end.Close()
	// The job's own counts begin anew whenever it restarts, so the ledger's stand.
	err, report.Error, report.Counts = cmp.Or(report.Err(), err), nil, batch.Counts{}
	w.Note(report)
	hasEnded := false
	select {
	case waitErr := <-ended:
		hasEnded = round.HasEnded(waitErr)
	case <-time.After(3 * time.Second):
	}
	if !hasEnded {
		round.Cancel(ctx, w.job)
	}
	w.lookAtLedger(ctx)
	return err
}

// untilEnd returns once the planner has ended or the job has, and leaves the job's end in ended.
func (w *watch) untilEnd(ctx context.Context, end *round.Inbox, ended chan error) error {
	ticker := time.NewTicker(w.CommitEvery)
	defer ticker.Stop()
	stop, received := w.Stop, w.receiver.Ended()
	// The request to stop is repeated, since a planner that has taken one may be restarted.
	var askedAt time.Time
	for isLast := false; ; {
		select {
		case <-ticker.C:
			if err := w.receiver.Seal(); err != nil {
				return err
			}
			w.lookAtLedger(ctx)
		case <-stop:
			stop, isLast = nil, true
		case <-received:
			received, isLast = nil, isLast || len(w.works) == 1 || w.receiver.Err() != nil
		case err := <-ended:
			if hasEnded, _ := end.Fetch(); !hasEnded && err == nil {
				err = fault.Permanentf("the job %s has ended", w.job.ID())
			}
			ended <- err
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
		if isLast && time.Since(askedAt) > 5*time.Second {
			askedAt = time.Now()
			ticker.Reset(pollEvery)
			if err := errors.Join(w.receiver.Seal(), w.mailbox.Send(ctx, stopRound, batch.Report{})); err != nil {
				return err
			}
		}
		if hasEnded, _ := end.Fetch(); hasEnded { // in an outage, the next look tells
			return nil
		}
	}
}

func (w *watch) noteCounts(state *ledger.State) {
	w.seen = state.Totals.Minus(state.Amended)
}

// lookAtLedger notes what has landed since the last look.
func (w *watch) lookAtLedger(ctx context.Context) {
	before := w.seen
	if err := w.Stream.Refresh(context.WithoutCancel(ctx)); err != nil {
		slog.WarnContext(ctx, "cannot see what the job has landed", "error", err)
		return
	}
	w.Stream.Peek(func(state *ledger.State) {
		w.noteCounts(state)
		w.standsDown(ctx, state) // the job's planner does so by itself, and says it only in the runner's log
	})
	w.Note(batch.Report{Counts: w.seen.Minus(before)})
	w.FollowCurrent(ctx)
}
