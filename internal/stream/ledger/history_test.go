package ledger

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/batch"
)

func TestTrafficKeepsItsSumsAndStaysSmall(t *testing.T) {
	// A bucket for each stretch of widthAt, with ten years of months.
	const mostPeriods = 120 + 160 + 126 + 144 + 358 + 122
	for name, c := range map[string]struct{ gap, skew int64 }{
		"a stream": {3, 0}, "each minute": {120, 0}, "years": {30_000, 0}, "two clocks": {3, 90},
	} {
		r, now := rand.New(rand.NewPCG(1, 1)), time.Unix(1_700_000_000, 0)
		var h History
		var all batch.Counts
		for i := range 6000 {
			now = now.Add(time.Duration(r.Int64N(c.gap)) * time.Second)
			at := now.Add(-time.Duration(r.Int64N(2)*c.skew) * time.Second)
			counts := batch.Counts{Facts: r.Int64N(100), DeadLetters: 1 + r.Int64N(5), Skipped: r.Int64N(5)}
			counts.Events = counts.Facts + counts.DeadLetters + counts.Skipped
			all.Add(counts)
			var d Draft
			d.Began, d.Ranges = at.Add(-time.Second), []Range{{Counts: counts}}
			h.add(d.history(at))
			if i%100 == 0 { // a checkpoint
				var next History
				next.add(h)
				h = next
			}
			if sum := h.Between(time.Unix(0, 0), now); sum != all || len(h.Traffic) > mostPeriods {
				t.Fatalf("%s: %d periods add up to %v, not %v", name, len(h.Traffic), sum, all)
			}
			if h.Between(at, at).Events < counts.Events {
				t.Fatalf("%s: the last commit is not found at its time", name)
			}
		}
		if recent := h.Between(now.Add(-time.Minute), now); recent.Events > all.Events/20 {
			t.Errorf("%s: the last minute has %d events of %d", name, recent.Events, all.Events)
		}
	}
}

func TestTheLatestActionsAreKeptWithTheSumsOfTheirCommits(t *testing.T) {
	const runs = 250
	var h History
	for run := range runs {
		for _, run := range []int{run, max(run-1, 0)} { // runs overlap
			var d Draft
			d.Action = &Action{Run: strconv.Itoa(run), Counts: batch.Counts{Recovered: 1}, Failed: 2, Held: 3}
			h.add(d.history(time.Unix(int64(run), 0)))
		}
	}
	if len(h.Actions) != 200 || len(h.Traffic) > 0 {
		t.Fatalf("there are %d actions and %d periods", len(h.Actions), len(h.Traffic))
	}
	for i, a := range h.Actions[:199] {
		if a.Run != strconv.Itoa(runs-200+i) || a.Recovered != 2 || a.Failed != 4 || a.Held != 6 {
			t.Errorf("action %d is %+v", i, a)
		}
	}
}
