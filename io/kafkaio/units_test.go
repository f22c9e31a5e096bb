package kafkaio

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/batch"
)

func TestABacklogIsPlannedFurtherTheSlowerItsCommitsAre(t *testing.T) {
	const backlog = 20 * unitOffsets
	for name, c := range map[string]struct {
		planner *Planner
		units   int
	}{
		"an ingest":       {&Planner{Overlaps: true}, 20},
		"one with dedupe": {&Planner{}, 2},
		"a follower after an outage": {
			&Planner{Overlaps: true, Follow: true, commitTimes: [2]time.Duration{30 * time.Millisecond, time.Minute}}, 2,
		},
		"one with commits of 0.5 s": {
			&Planner{Overlaps: true, Follow: true, commitTimes: [2]time.Duration{time.Second, time.Second / 2}}, 8,
		},
	} {
		c.planner.Workers = 2
		units, err := c.planner.pack(spec{Parts: []part{{End: backlog / 2}, {Partition: 1, End: backlog / 2}}})
		if planned := batch.Bytes(units); err != nil || len(units) != c.units || c.planner.hasMore != (planned < backlog) {
			t.Errorf("%s: %d units of %d offsets, more: %v, %v", name, len(units), planned, c.planner.hasMore, err)
		}
	}
}
