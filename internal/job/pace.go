package job

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// pace slows an ingest down or holds it back. What it does on a breach follows from the ledger alone, so it outlasts a restart.
type pace struct {
	// nextTurn is when the last round has been paid for.
	nextTurn                                 time.Time
	wasThrottled, wasBuffering, isCatchingUp bool
}

// IsHeldBy reports whether a follower of a ledger is over the contract's limit, and the contract says to do this then.
func IsHeldBy(action contract.Breach, c *contract.Contract, state *ledger.State) bool {
	if c.Alerts == nil || c.Alerts.FailureRate == nil || c.Alerts.FailureRate.OnBreach != action {
		return false
	}
	rate, versions := c.Alerts.FailureRate, state.Last.Versions
	if _, isOver := state.History.Breaches(rate); !isOver || len(versions) > 0 && versions[len(versions)-1] != c.Version() { // a new contract gets its chance
		return false
	}
	last := state.History.Traffic[len(state.History.Traffic)-1]
	isDue := action == contract.Buffer && time.Since(time.Unix(last.To, 0)) >= rate.BufferFor
	return float64(last.DeadLetters) > rate.Above*float64(last.Events) && !isDue
}

// breach returns the contract's limit if this job is held by it.
func (j *Job) breach(action contract.Breach) (limit *contract.FailureRate) {
	j.Stream.Peek(func(state *ledger.State) {
		if c := j.Stream.Contract; j.Follow && IsHeldBy(action, c, state) {
			limit = c.Alerts.FailureRate
		}
	})
	return limit
}

// ration cuts a plan down to what the rate allows until the next commit. Spend takes the report, and says whether there may be more.
func (j *Job) ration(w *work, units []batch.Unit) (_ []batch.Unit, spend func(batch.Report) (hasMore bool)) {
	rate, limit := j.MaxRate, j.breach(contract.Throttle)
	if limit != nil && (rate == 0 || limit.ThrottleTo < rate) {
		rate = limit.ThrottleTo
	}
	if isThrottled := limit != nil; isThrottled != j.wasThrottled {
		j.wasThrottled = isThrottled
		slog.Warn(newsOf(isThrottled, "throttling"), "throttled", isThrottled)
	}
	if rate == 0 || w.source == nil || len(units) == 0 || j.Stream.Sink.DryRun {
		return units, func(batch.Report) bool { return false }
	}
	began := time.Now()
	units[0].Most = max(1, int64(float64(rate)*cmp.Or(j.CommitEvery, time.Second).Seconds()))
	return units[:1], func(report batch.Report) bool {
		j.nextTurn = began.Add(time.Duration(float64(report.Events) / float64(rate) * float64(time.Second)))
		hasMore := len(units) > 1 || report.Events >= units[0].Most
		if hasMore {
			w.source.Forget()
		}
		return hasMore && !j.isStopped()
	}
}

func newsOf(hasBegun bool, what string) string {
	if hasBegun {
		return "the failure rate is over its limit, so " + what + " begins"
	}
	return what + " ends"
}

func (j *Job) awaitTurn(ctx context.Context) {
	if wait := time.Until(j.nextTurn); wait > 0 {
		select {
		case <-time.After(wait):
		case <-j.Stop:
		case <-ctx.Done():
		}
	}
}

// isBuffering reports whether nothing is to land for now. Once that ends, all that has piled up lands before it can begin again.
func (j *Job) isBuffering(ctx context.Context) bool {
	if j.wasBuffering {
		_ = j.Stream.Refresh(ctx) // another run may have caught up; in an outage the next look tells
	}
	isBuffering := !j.isCatchingUp && j.breach(contract.Buffer) != nil
	if isBuffering != j.wasBuffering {
		j.wasBuffering, j.isCatchingUp = isBuffering, !isBuffering
		slog.WarnContext(ctx, newsOf(isBuffering, "buffering"), "buffering", isBuffering)
	}
	return isBuffering
}

// buffer copies the topics to the archive, where their retention cannot reach. Other sources are there already, or stay where they are.
func (j *Job) buffer(ctx context.Context, works []*work) {
	for _, w := range works {
		copier := w.source.copier
		if copier == nil {
			continue
		}
		var err error
		if w.bufferedAt != j.Stream.Entry() {
			var copies []archive.Copy
			j.Stream.Peek(func(state *ledger.State) { copier.Reached = state.Clone() })
			if copies, err = copier.Copies.List(""); err == nil {
				archive.AddCopies(copier.Reached, copies)
				w.bufferedAt = copier.Reached.Last.Number
			}
		}
		if err == nil {
			_, _, err = copyAll(ctx, copier, 0) // a loss is reported when it would have landed
		}
		if err != nil {
			slog.WarnContext(ctx, "cannot copy a topic to the archive", "error", err)
		}
	}
}
