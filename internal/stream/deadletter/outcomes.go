package deadletter

import (
	"context"
	"math"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
)

// Outcomes counts dead letters of every status, where a Census counts the open ones.
type Outcomes struct {
	// InRange counts the letters that failed at or after the pick's Since, and Seconds counts the same by the second in which they did.
	InRange batch.Counts
	Seconds map[int64]int64
	// OpenInRange is when the open ones among those failed.
	OpenInRange FailureTimes
	// AllTime and Groups, which is by fingerprint, leave Since aside.
	AllTime batch.Counts
	Groups  map[string]*GroupOutcome
}

// FailureTimes are the earliest and the latest of some, in microseconds since 1970.
type FailureTimes struct{ First, Last int64 }

var noFailureTimes = FailureTimes{First: math.MaxInt64, Last: math.MinInt64}

func (t *FailureTimes) add(micros int64) { t.First, t.Last = min(t.First, micros), max(t.Last, micros) }

// GroupOutcome is when the letters of one fingerprint failed, and how many are open.
type GroupOutcome struct {
	FailureTimes
	Open int64
}

// Outcomes reads the dead-letter table. It reads no payload.
func (t Table) Outcomes(ctx context.Context, pick Pick) (*Outcomes, error) {
	since := int64(math.MinInt64)
	if pick.Since != nil {
		since = *pick.Since
	}
	pick.Since, pick.Statuses = nil, failure.Statuses()
	o := &Outcomes{Seconds: map[int64]int64{}, OpenInRange: noFailureTimes, Groups: map[string]*GroupOutcome{}}
	columns := []int{tables.Status, tables.Fingerprint, tables.FailureTime}
	err := t.eachPicked(ctx, pick, columns, func(v []*column.Vector, rows []int32) {
		var status string
		for _, row := range rows {
			micros, fingerprint := v[tables.FailureTime].Ints[row], v[tables.Fingerprint].Bytes(int(row))
			g := o.Groups[string(fingerprint)]
			if g == nil {
				g = &GroupOutcome{FailureTimes: noFailureTimes}
				o.Groups[string(fingerprint)] = g
			}
			status = tables.TextAt(v[tables.Status], int(row), status)
			o.note(g, failure.Status(status), micros, micros >= since)
		}
	})
	return o, err
}

func (o *Outcomes) note(g *GroupOutcome, status failure.Status, micros int64, isInRange bool) {
	one := batch.Counts{DeadLetters: 1}
	switch status {
	case failure.Open:
		g.Open++
	case failure.Recovered:
		one.Recovered = 1
	case failure.Discarded:
		one.Discarded = 1
	}
	g.add(micros)
	o.AllTime.Add(one)
	if !isInRange {
		return
	}
	o.InRange.Add(one)
	o.Seconds[micros/1e6]++
	if status == failure.Open {
		o.OpenInRange.add(micros)
	}
}
