package console

import (
	"slices"

	"github.com/sluice/sluice/internal/stream/ledger"
)

// chart is the traffic from Since up to Until, in bars of Step seconds. Times are seconds since 1970.
// The bars begin at From, a multiple of Step, so the first and the last may be only partly within that time.
type chart struct {
	Since    int64   `json:"since"`
	Until    int64   `json:"until"`
	From     int64   `json:"from"`
	Step     int64   `json:"step"`
	Facts    []int64 `json:"facts"`
	Skipped  []int64 `json:"skipped"`
	Failures []int64 `json:"failures"`
	// IsEstimate is set if Since cuts through one of the ledger's periods, of whose facts and skips the chart then has a share.
	IsEstimate bool `json:"is_estimate"`
}

const (
	minute, hour, day = 60, 3600, 24 * 3600
	mostBars          = 72
	// shortestChart keeps the first events of a stream from filling the chart with one bar.
	shortestChart = 4 * minute
)

// roundSteps begin with the ledger's finest period.
var roundSteps = []int64{10, 30, minute, 5 * minute, 10 * minute, 30 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day}

// chartOf begins at since or, if that is nil, at the first event. It takes failures, by second, from the dead-letter table.
// If those are nil, it takes the ledger's.
func chartOf(traffic []ledger.Period, failures map[int64]int64, since *int64, now int64) chart {
	first, until := now-shortestChart, now+1
	for _, p := range traffic {
		first, until = min(first, p.From), max(until, p.To) // a writer's clock may be ahead
	}
	for second := range failures {
		if second != 0 { // another program's row may have no time
			first, until = min(first, second), max(until, second+1)
		}
	}
	if since != nil {
		first = *since / 1e6
	}
	c := newChart(first, until)
	for _, p := range traffic {
		c.spread(c.Facts, p, p.Facts)
		c.spread(c.Skipped, p, p.Skipped)
		if failures == nil {
			c.spread(c.Failures, p, p.DeadLetters)
		}
		c.IsEstimate = c.IsEstimate || p.From < c.Since && c.Since < p.To && p.Facts+p.Skipped > 0
	}
	for second, count := range failures {
		if second >= c.Since && second < c.Until {
			c.Failures[(second-c.From)/c.Step] += count
		}
	}
	return c
}

func newChart(since, until int64) chart {
	fits := func(step int64) bool { return (until-since)/step+2 <= mostBars }
	step := roundSteps[len(roundSteps)-1]
	if i := slices.IndexFunc(roundSteps, fits); i >= 0 {
		step = roundSteps[i]
	}
	for !fits(step) {
		step *= 2
	}
	from := since - (since%step+step)%step
	bars := (until - from + step - 1) / step
	return chart{
		Since: since, Until: until, From: from, Step: step,
		Facts: make([]int64, bars), Skipped: make([]int64, bars), Failures: make([]int64, bars),
	}
}

// spread shares a period's count evenly among its bars, and loses none of it to rounding.
func (c *chart) spread(bars []int64, p ledger.Period, count int64) {
	before := func(at int64) int64 {
		elapsed := min(max(at, c.Since, p.From), p.To) - p.From
		return int64(float64(count) * (float64(elapsed) / float64(p.To-p.From)))
	}
	for i := max(0, (p.From-c.From)/c.Step); i < int64(len(bars)) && c.From+i*c.Step < p.To; i++ {
		start := c.From + i*c.Step
		bars[i] += before(start+c.Step) - before(start)
	}
}
