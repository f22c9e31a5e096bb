package job

import (
	"context"
	"log/slog"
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
	// Sealed tells of a segment that filled up, and Done gives the receiver's end, which the job's Stop brings about.
	Sealed <-chan struct{}
	Done   <-chan error
}

// Ingest lands all that the sources have. With a receiver, which may be nil, it goes on until that is done.
func (j *Job) Ingest(ctx context.Context, sources []Source, receiver *Receiver) error {
	defer j.acknowledging.Wait()
	return j.withPublisher(ctx, func() error { return j.ingest(ctx, sources, receiver) })
}

func (j *Job) ingest(ctx context.Context, sources []Source, receiver *Receiver) error {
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
	endsWithReceiver := !j.Follow || len(sources) == 1 && receiver.Done != nil
	var receiverErr error
	for isLast := receiver.Done == nil && !j.Follow; ; {
		if err := j.round(ctx, sources, isLast); err != nil && j.Follow && j.isStopped() && fault.ClassOf(err) == fault.Outage {
			slog.WarnContext(ctx, "stopping in an outage; the next run does the rest", "error", err)
			return nil
		} else if err != nil {
			return err
		}
		if isLast {
			break
		}
		select {
		case <-receiver.Sealed:
			continue
		case <-tick:
		case receiverErr = <-receiver.Done:
			receiver.Done, isLast = nil, endsWithReceiver || receiverErr != nil
		case <-j.Stop:
			if isLast = true; receiver.Done != nil {
				receiverErr = <-receiver.Done
			}
		}
		if err := receiver.Seal(); err != nil {
			return err
		}
	}
	if receiverErr == nil && !j.Follow && j.isStopped() {
		if receiver.Sealed != nil {
			return fault.Lastingf("interrupted; all that was read from the pipe has landed, so send only the rest")
		}
		return ErrInterrupted
	}
	return receiverErr
}

// acknowledge tells a source what has landed. Only the last time does the job wait for it.
func (j *Job) acknowledge(ctx context.Context, source Acknowledger, isLast bool) {
	if source == nil || j.Stream.Sink.DryRun {
		return
	}
	var tell func(context.Context)
	j.Stream.Peek(func(state *ledger.State) { tell = source.Acknowledge(state) })
	if isLast {
		j.acknowledging.Wait()
	}
	j.acknowledging.Go(func() { tell(ctx) })
}

func (j *Job) round(ctx context.Context, sources []Source, isLast bool) error {
	for _, source := range sources {
		acknowledger, _ := source.Planner.(Acknowledger)
		err := j.drain(ctx, work{
			hasMore: func() bool { return acknowledger != nil && acknowledger.HasMore() },
			landed:  func() { j.acknowledge(ctx, acknowledger, false) },
			plan: func(ctx context.Context) (units []batch.Unit, troubles []batch.Trouble, err error) {
				err = j.Stream.View(ctx, func(state *ledger.State) (err error) {
					units, troubles, err = source.Plan(ctx, state)
					return err
				})
				return units, troubles, err
			},
			graph: func(s beam.Scope, units beam.PCollection) beam.PCollection {
				return pipelines.Ingest(s, j.Stream.Contract, j.Stream.Sink, source.Read, units)
			},
			setback: func(report batch.Report) {
				for _, t := range report.Troubles {
					source.Refuse(t)
				}
				source.Forget()
			},
		})
		if err != nil {
			return err
		}
		j.acknowledge(ctx, acknowledger, isLast)
	}
	return nil
}
