package job

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/pipelines"
	"github.com/sluice/sluice/schemas/batch"
)

// Planner finds what the ledger lacks of a source.
type Planner interface {
	// Plan returns units, and what of the source cannot be read.
	Plan(ctx context.Context, state *ledger.State) ([]batch.Unit, []batch.Trouble, error)
	// Forget is called when units of its last plan were not committed.
	Forget()
	// Refuse is called for what a reader could not read.
	Refuse(batch.Trouble)
}

// Acknowledger is a Planner whose plans may be partial, and whose source is told what has landed.
type Acknowledger interface {
	// HasMore reports whether the last plan left something for the next.
	HasMore() bool
	// Acknowledge looks at the ledger, and returns what tells the source.
	Acknowledge(*ledger.State) func(context.Context)
}

// Source is a planner with the reader of its units.
type Source struct {
	Planner
	Read pipelines.Read
}

// Receiver writes a source that cannot be read twice to the archive, beside the job.
type Receiver struct {
	// Seal makes what has come so far ready to be planned.
	Seal func() error
	// Sealed tells of a segment that filled up.
	Sealed <-chan struct{}
	// Done is closed at the receiver's end, which the job's Stop brings about. Err is set by then.
	Done <-chan struct{}
	Err  error
}

func (r *Receiver) seal() error {
	if r == nil {
		return nil
	}
	return r.Seal()
}

func (r *Receiver) ended() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.Done
}

// Ingest lands all that the sources have. With a receiver, which may be nil, it goes on until that is done.
func (j *Job) Ingest(ctx context.Context, sources []Source, receiver *Receiver) error {
	works := j.worksOn(ctx, sources)
	err := j.withPublisher(ctx, func() error { return j.ingest(ctx, works, receiver) })
	// A source that was still being told of one commit has not heard of the next.
	j.acknowledging.Wait()
	for _, source := range sources {
		if err == nil {
			j.acknowledge(ctx, source)
		}
	}
	j.acknowledging.Wait()
	return err
}

func (j *Job) ingest(ctx context.Context, works []*work, receiver *Receiver) error {
	var tick <-chan time.Time
	if j.Follow {
		ticker := time.NewTicker(j.CommitEvery)
		defer ticker.Stop()
		tick = ticker.C
	}
	if receiver == nil {
		receiver = &Receiver{Seal: func() error { return nil }}
	}
	// A follower of nothing but a pipe ends with the pipe.
	endsWithReceiver := !j.Follow || len(works) == 1 && receiver.Done != nil
	var receiverErr error
	for isLast := receiver.Done == nil && !j.Follow; ; {
		hasMore, err := j.takeFrom(ctx, works)
		if err != nil && j.Follow && j.isStopped() && fault.ClassOf(err) == fault.Outage {
			slog.WarnContext(ctx, "stopping in an outage; the next run does the rest", "error", err)
			return receiver.Seal()
		} else if err != nil {
			return errors.Join(err, receiver.Seal()) // what came from a pipe is nowhere else
		}
		if hasMore {
			continue
		}
		if isLast && (j.isStopped() || !slices.ContainsFunc(works, func(w *work) bool { return !w.due.IsZero() })) {
			break
		}
		select {
		case <-receiver.Sealed:
			continue
		case <-tick:
		case <-receiver.Done:
			receiverErr = receiver.Err
			receiver.Done, isLast = nil, endsWithReceiver || receiverErr != nil
		case <-j.Stop:
			if isLast = true; receiver.Done != nil {
				<-receiver.Done
				receiverErr = receiver.Err
			}
		}
		if err := receiver.Seal(); err != nil {
			return err
		}
	}
	if receiverErr == nil && !j.Follow && j.isStopped() {
		if receiver.Sealed != nil && !j.Stream.Sink.DryRun {
			return fault.Lastingf("interrupted; all that was read from the pipe has landed, so send only the rest")
		}
		return ErrInterrupted
	}
	return receiverErr
}

// takeFrom lands what the sources have. A follower gives each one round, so
// that neither a backlog nor an outage of one holds the others up.
func (j *Job) takeFrom(ctx context.Context, works []*work) (hasMore bool, err error) {
	for _, w := range works {
		if !j.Follow {
			if err := j.drain(ctx, w); err != nil {
				return false, err
			}
			continue
		}
		if time.Now().Before(w.due) && !j.isStopped() {
			continue
		}
		more, err := j.round(ctx, w)
		if w.due = (time.Time{}); err != nil {
			pause, err := w.backoff.Note(ctx, err)
			if w.due, more = time.Now().Add(pause), false; err != nil {
				return false, err
			}
		}
		hasMore = hasMore || more
	}
	return hasMore, nil
}

// acknowledge tells a source what has landed, without waiting for it.
func (j *Job) acknowledge(ctx context.Context, source Source) {
	if acknowledger, ok := source.Planner.(Acknowledger); ok && !j.Stream.Sink.DryRun {
		var tell func(context.Context)
		j.Stream.Peek(func(state *ledger.State) { tell = acknowledger.Acknowledge(state) })
		j.acknowledging.Go(func() { tell(ctx) })
	}
}

func (j *Job) worksOn(ctx context.Context, sources []Source) (works []*work) {
	for i, source := range sources {
		works = append(works, j.workOn(ctx, i, source))
	}
	return works
}

func (j *Job) workOn(ctx context.Context, index int, source Source) *work {
	return &work{
		name:    "ingest",
		backoff: fault.Backoff{Patience: j.Stream.Sink.Patience},
		plan: func(ctx context.Context) (units []batch.Unit, troubles []batch.Trouble, err error) {
			// The source's outage is not View's to retry, with the stream locked.
			viewErr := j.Stream.View(ctx, func(state *ledger.State) error {
				units, troubles, err = source.Plan(ctx, state)
				return nil
			})
			for i := range units {
				units[i].Source = index
			}
			return units, troubles, cmp.Or(viewErr, err)
		},
		graph: func(s beam.Scope, units beam.PCollection) beam.PCollection {
			if j.land != nil {
				return j.land(s, source, units)
			}
			return pipelines.Ingest(s, j.Stream.Contract, j.Stream.Sink, source.Read, units)
		},
		ran: func(report batch.Report) bool {
			for _, t := range report.Troubles {
				source.Refuse(t)
			}
			if report.Dropped > 0 {
				source.Forget()
			}
			j.acknowledge(ctx, source)
			acknowledger, ok := source.Planner.(Acknowledger)
			return ok && acknowledger.HasMore()
		},
	}
}
