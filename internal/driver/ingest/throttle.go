package ingest

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// throttle slows an ingest down or holds it back. What it does on a breach follows from the ledger alone, so it outlasts a restart.
type throttle struct {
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
	// A new contract gets its chance.
	if _, isOver := state.History.Breaches(rate); !isOver || len(versions) > 0 && versions[len(versions)-1] != c.Version() {
		return false
	}
	last := state.History.Traffic[len(state.History.Traffic)-1]
	isDue := action == contract.Buffer && time.Since(time.Unix(last.To, 0)) >= rate.BufferFor
	return float64(last.DeadLetters) > rate.Above*float64(last.Events) && !isDue
}

// breach returns the contract's limit if this ingest is held by it.
func (g *ingester) breach(action contract.Breach) (limit *contract.FailureRate) {
	g.Stream.Peek(func(state *ledger.State) {
		if c := g.Stream.Contract; g.Follow && IsHeldBy(action, c, state) {
			limit = c.Alerts.FailureRate
		}
	})
	return limit
}

// throttled returns a work whose plans are cut down to what the rate allows until the next commit.
func (g *ingester) throttled(whole *driver.Work) *driver.Work {
	var rate int
	var isCut bool
	var began time.Time
	var units []batch.Unit
	w := *whole
	w.Plan = func(ctx context.Context) (source.Plan, error) {
		g.awaitTurn(ctx)
		plan, err := whole.Plan(ctx)
		rate, began, units = g.rate(), time.Now(), nil
		if rate > 0 && len(plan.Units) > 0 {
			units, plan.Units = plan.Units, plan.Units[:1]
			hasLanded := plan.HasLanded
			plan.HasLanded = func(state *ledger.State) bool { return !isCut && hasLanded != nil && hasLanded(state) }
			units[0].Most = max(1, int64(float64(rate)*cmp.Or(g.CommitEvery, time.Second).Seconds()))
		}
		return plan, err
	}
	w.Done = func(ctx context.Context, report batch.Report) bool {
		isCut = units != nil && (len(units) > 1 || report.Events >= units[0].Most)
		if units != nil {
			g.nextTurn = began.Add(time.Duration(float64(report.Events) / float64(rate) * float64(time.Second)))
		}
		if isCut {
			report.Dropped++ // so that the source plans the rest again
		}
		whole.Done(ctx, report)
		return isCut && !g.IsStopped()
	}
	return &w
}

// rate returns how many events may be taken in a second, or 0 for any number.
func (g *ingester) rate() int {
	limit := g.breach(contract.Throttle)
	if isThrottled := limit != nil; isThrottled != g.wasThrottled {
		g.wasThrottled = isThrottled
		slog.Warn(newsOf(isThrottled, "throttling"), "throttled", isThrottled)
	}
	switch {
	case g.Stream.Spec().IsDryRun():
		return 0
	case limit != nil && (g.MaxRate == 0 || limit.ThrottleTo < g.MaxRate):
		return limit.ThrottleTo
	}
	return g.MaxRate
}

func newsOf(hasBegun bool, what string) string {
	if hasBegun {
		return "the failure rate is over its limit, so " + what + " begins"
	}
	return what + " ends"
}

func (g *ingester) awaitTurn(ctx context.Context) {
	if wait := time.Until(g.nextTurn); wait > 0 {
		select {
		case <-time.After(wait):
		case <-g.Stop:
		case <-ctx.Done():
		}
	}
}

// isBuffering reports whether nothing is to land for now. Once that ends, all that has piled up lands before it can begin again.
func (g *ingester) isBuffering(ctx context.Context) bool {
	if g.wasBuffering {
		_ = g.Stream.Refresh(ctx) // another run may have caught up; in an outage the next look tells
	}
	isBuffering := !g.isCatchingUp && g.breach(contract.Buffer) != nil
	if isBuffering != g.wasBuffering {
		g.wasBuffering, g.isCatchingUp = isBuffering, !isBuffering
		slog.WarnContext(ctx, newsOf(isBuffering, "buffering"), "buffering", isBuffering)
	}
	return isBuffering
}

// buffer copies the topics to the archive, where their retention cannot reach. Other sources are there already, or stay where they are.
func (g *ingester) buffer(ctx context.Context) {
	for _, reader := range g.readers {
		if archiver, ok := reader.(source.Archiver); ok {
			// A loss is reported when it would have landed.
			if _, _, err := archiver.Archive(ctx, g.Stream.LastSnapshot().State); err != nil {
				slog.WarnContext(ctx, "cannot copy a topic to the archive", "error", err)
			}
		}
	}
}
