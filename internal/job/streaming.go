package job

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
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
)

func init() { register.Function1x1(sourceOf) }

// The command asks a streaming job to stop, and hears of its end, as these rounds of its mailbox.
const stopRound, endRound = "stop", "end"

func sourceOf(u batch.Unit) int { return u.Source }

// streamingJob returns the pipeline that follows sources: planFn in front of the graph of each.
func (j *Job) streamingJob(spec streamingSpec, works []*work) (*beam.Pipeline, error) {
	encoded, err := json.Marshal(spec)
	job, s := beam.NewPipelineWithRoot()
	plan := s.Scope("Plan")
	units := beam.WindowInto(plan, window.NewFixedWindows(roundWindow), beam.ParDo(plan, &planFn{Spec: string(encoded)}, beam.Impulse(plan)))
	bySource := []beam.PCollection{units}
	if len(works) > 1 {
		bySource = beam.Partition(plan, len(works), sourceOf, units)
	}
	for i, w := range works {
		runners.Pipeline{Graph: w.graph, Mailbox: spec.Mailbox}.Build(s, "", bySource[i])
	}
	return job, err
}

// stream follows the sources in one job on a cluster, and submits it again if it fails.
// The receiver, which may be nil, stays in this process.
func (j *Job) stream(ctx context.Context, cluster *runners.Cluster, in Inputs, sources []Source, receiver *Receiver) error {
	works := j.worksOn(ctx, sources)
	// A first plan here finds mistakes before there is a job. It also records a
	// start or an accepted gap, which the job must not do again whenever it restarts.
	for _, w := range works {
		if _, err := j.firstPlan(ctx, w); err != nil {
			return err
		}
	}
	j.keepStanding(nil, nil) // the job's own planner reports those that last
	in.AcceptGaps = false
	backoff := fault.Backoff{Patience: fault.Forever}
	for {
		spec := streamingSpec{Sink: j.Stream.Sink, Inputs: in, CommitEvery: j.CommitEvery, MaxRate: j.MaxRate, Workers: cluster.Workers(), Detached: j.Detach, Mailbox: j.mailbox()}
		spec.Mailbox.Run += "-" + rand.Text()[:4]
		pipeline, err := j.streamingJob(spec, works)
		if err != nil {
			return err
		}
		watch := &watch{Job: j, mailbox: spec.Mailbox, receiver: receiver, endsWithReceiver: len(sources) == 1}
		if j.Stream.Peek(watch.noteCounts); !j.isStopped() {
			watch.job, err = cluster.Submit(ctx, j.Stream.Contract.Name+"-follow", pipeline)
		}
		entry := j.Stream.Entry()
		switch {
		case watch.job == nil:
		case j.Detach:
			j.Submitted = append(j.Submitted, watch.job.ID())
			return nil
		default:
			err = watch.run(ctx)
		}
		if j.Stream.Entry() != entry {
			backoff.Reset()
		}
		if err == nil || j.isStopped() && fault.ClassOf(err) == fault.Outage {
			return nil
		} else if j.Detach {
			return err
		} else if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// watch is the command's part while its streaming job runs.
type watch struct {
	*Job
	job              runners.Job
	mailbox          runners.Mailbox
	receiver         *Receiver
	endsWithReceiver bool
	// seen is what the ledger had of the sources at the last look.
	seen batch.Counts
}

func (w *watch) run(ctx context.Context) error {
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
	w.note(ctx, report)
	hasEnded := false
	select {
	case waitErr := <-ended:
		hasEnded = runners.HasEnded(waitErr)
	case <-time.After(3 * time.Second):
	}
	if !hasEnded {
		runners.Cancel(ctx, w.job)
	}
	w.lookAtLedger(ctx)
	return err
}

// untilEnd returns once the planner has ended or the job has, and leaves the job's end in ended.
func (w *watch) untilEnd(ctx context.Context, end *runners.Inbox, ended chan error) error {
	ticker := time.NewTicker(w.CommitEvery)
	defer ticker.Stop()
	stop, received := w.Stop, w.receiver.ended()
	// The request to stop is repeated, since a planner that has taken one may be restarted.
	var askedAt time.Time
	for isLast := false; ; {
		select {
		case <-ticker.C:
			if err := w.receiver.seal(); err != nil {
				return err
			}
			w.lookAtLedger(ctx)
		case <-stop:
			stop, isLast = nil, true
		case <-received:
			received, isLast = nil, isLast || w.endsWithReceiver || w.receiver.err != nil
		case err := <-ended:
			if hasEnded, _ := end.Fetch(ctx); !hasEnded && err == nil {
				err = fault.Lastingf("the job %s has ended", w.job.ID())
			}
			ended <- err
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
		if isLast && time.Since(askedAt) > 5*time.Second {
			askedAt = time.Now()
			ticker.Reset(pollEvery)
			if err := errors.Join(w.receiver.seal(), w.mailbox.Send(ctx, stopRound, batch.Report{})); err != nil {
				return err
			}
		}
		if hasEnded, _ := end.Fetch(ctx); hasEnded { // in an outage, the next look tells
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
	w.note(ctx, batch.Report{Counts: w.seen.Minus(before)})
}
