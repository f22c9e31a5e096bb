package console

import (
	"testing"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func TestAChartHasAllOfItsRangeAndNothingElse(t *testing.T) {
	const now = 1_700_000_007
	period := func(from, to, count int64) ledger.Period {
		return ledger.Period{From: now + from, To: now + to, Counts: batch.Counts{Facts: count, Skipped: 2 * count}}
	}
	traffic := []ledger.Period{period(-400*day, -399*day, 1000), period(-100, -90, 100), period(-20, -10, 10), period(30, 31, 1)}
	failures := map[int64]int64{now - 61: 50, now - 60: 5, now: 1}
	sum := func(bars []int64) (n int64) {
		for _, count := range bars {
			n += count
		}
		return n
	}
	for _, want := range []struct {
		age, facts, failures int64
		isEstimate           bool
	}{{1, 1, 1, false}, {60, 11, 6, false}, {95, 61, 56, true}, {
		hour, 111, 56, false,
	}, {0, 1111, 56, false}, {200 * 365 * day, 1111, 56, false}} {
		var since *int64
		if want.age > 0 {
			since = new((now - want.age) * 1e6)
		}
		c := chartOf(traffic, failures, since, now)
		if sum(c.Facts) != want.facts || sum(c.Skipped) != 2*want.facts || sum(c.Failures) != want.failures ||
			c.IsEstimate != want.isEstimate || len(c.Facts) > mostBars {
			t.Errorf("the last %d s give %+v", want.age, c)
		}
	}
}
