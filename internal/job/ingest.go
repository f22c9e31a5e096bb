package job

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/kafkaio"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/pipelines"
	"github.com/sluice/sluice/internal/schemas/batch"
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

// Partial is a Planner whose plans may leave something for the next.
type Partial interface {
	// HasMore reports whether the last plan did.
	HasMore() bool
}

// Acknowledger is a Planner whose source is told what has landed.
type Acknowledger interface {
	// Acknowledge looks at the ledger, and returns what tells the source.
	Acknowledge(*ledger.State) func(context.Context)
}

// Refuser is a Planner that knows which of its troubles have passed.
type Refuser interface {
	// Standing returns those that have not.
	Standing() []batch.Trouble
}

// Source is a planner with the reader of its units.
type Source struct {
	Planner
	Read pipelines.Read
	// copier is set for a topic, and close if there is something to let go of.
	copier *kafkaio.Copier
	close  func()
}

// Ingest lands all that the sources have. With a receiver, which may be nil, it goes on until that is done.
func (j *Job) Ingest(ctx context.Context, sources []Source, receiver *Receiver) error {
	works, earlier := j.worksOn(ctx, sources), slices.Clone(j.Report.Troubles)
	err := j.withPublisher(ctx, func() error { return j.ingest(ctx, works, receiver) })
	if j.Follow {
		j.keepStanding(earlier, sources)
	}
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

// keepStanding leaves a follower's report with its losses, some troubles to keep, and what its sources still cannot read.
// It has logged the others, and they have passed.
func (j *Job) keepStanding(keep []batch.Trouble, sources []Source) {
	troubles := slices.DeleteFunc(j.Report.Troubles, func(t batch.Trouble) bool { return !t.IsLoss && !slices.Contains(keep, t) })
	for _, source := range sources {
		if refuser, ok := source.Planner.(Refuser); ok {
			troubles = append(troubles, refuser.Standing()...)
		}
	}
	j.Report.Troubles = troubles
}

func (j *Job) ingest(ctx context.Context, works []*work, receiver *Receiver) error {
	var tick <-chan time.Time
	if j.Follow {
		ticker := time.NewTicker(j.CommitEvery)
		defer ticker.Stop()
		tick = ticker.C
	}
	// A follower of nothing but a pipe ends with the pipe.
	received := receiver.ended()
	endsWithReceiver := !j.Follow || len(works) == 1 && received != nil
	var receiverErr error
	for isLast := received == nil && !j.Follow; ; {
		hasMore, err := j.takeFrom(ctx, works)
		if err != nil && j.Follow && j.isStopped() && fault.ClassOf(err) == fault.Outage {
			slog.WarnContext(ctx, "stopping in an outage; the next run does the rest", "error", err)
			return nil
		} else if err != nil {
			return err
		}
		if hasMore {
			continue
		}
		if isLast && (j.isStopped() || !slices.ContainsFunc(works, func(w *work) bool { return !w.due.IsZero() })) {
			break
		}
		select {
		case <-receiver.filled():
			continue
		case <-tick:
		case <-received:
			receiverErr = receiver.err
			received, isLast = nil, endsWithReceiver || receiverErr != nil
		case <-j.Stop:
			if isLast = true; received != nil {
				<-received
				receiverErr = receiver.err
			}
		}
		if err := receiver.seal(); err != nil {
			return err
		}
	}
	if receiverErr == nil && j.isSuperseded && !j.isStopped() { // its pipe has ended, and the rest is in the archive
		return errSuperseded
	}
	if receiverErr == nil && !j.Follow && j.isStopped() {
		if receiver != nil && receiver.isOnlyPipes && !j.Stream.Sink.DryRun {
			return fault.Lastingf("interrupted; all that was read from the pipe is in the archive, so send only the rest. An ingest with no source lands what is left there")
		}
		return ErrInterrupted
	}
	return receiverErr
}

// takeFrom lands what the sources have. A follower gives each one round, so
// that neither a backlog nor an outage of one holds the others up.
func (j *Job) takeFrom(ctx context.Context, works []*work) (hasMore bool, err error) {
	if j.isBuffering(ctx) {
		j.buffer(ctx, works)
		return false, nil
	}
	defer func() { j.isCatchingUp = j.isCatchingUp && hasMore }()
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
		source:  &source,
		backoff: fault.Backoff{Patience: j.Stream.Sink.Patience},
		plan: func(ctx context.Context) (units []batch.Unit, troubles []batch.Trouble, err error) {
			// The source's outage is not View's to retry, with the stream locked.
			viewErr := j.Stream.View(ctx, func(state *ledger.State) error {
				if !j.standsDown(ctx, state) {
					units, troubles, err = source.Plan(ctx, state)
				} else if !j.Follow {
					err = errSuperseded
				}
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
			return pipelines.Ingest(s, j.Stream.Sink, source.Read, units)
		},
		ran: func(report batch.Report) bool {
			for _, t := range report.Troubles {
				source.Refuse(t)
			}
			if report.Dropped > 0 {
				source.Forget()
			}
			j.acknowledge(ctx, source)
			partial, ok := source.Planner.(Partial)
			return ok && partial.HasMore()
		},
	}
}
