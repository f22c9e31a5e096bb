package kafkaio

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/batch"
)

const (
	// unitOffsets is about 256 MiB of small events.
	unitOffsets = 1_500_000
	// splitFloor is the fewest offsets that are worth a commit beside another's.
	splitFloor = 100_000
	// A lap gives each worker one unit, and takes over a second. A follower plans one for each commitPerLap of a commit's time.
	mostLaps, commitPerLap = 32, 125 * time.Millisecond
)

// laps returns how many units a plan may have for each worker. Only the last lap's commit is waited for with nothing to do,
// but a follower turns to its other sources and its alerts only between plans.
func (p *Planner) laps() int64 {
	switch {
	case !p.Overlaps:
		return 1
	case p.Follow:
		return min(max(int64(min(p.commitTimes[0], p.commitTimes[1])/commitPerLap), 1), mostLaps)
	}
	return mostLaps
}

// pack makes units for the workers. Notes go first and alone, since a start must be on record for all partitions or none.
func (p *Planner) pack(whole spec) (units []batch.Unit, err error) {
	add := func(s spec) {
		u := batch.Unit{ID: fmt.Sprint(p.Topic.Name, s.Notes, s.Parts)}
		for _, part := range s.Parts {
			u.Bytes += part.End - part.Start
		}
		u.Spec, err = json.Marshal(s)
		units = append(units, u)
	}
	if len(whole.Notes) > 0 && !p.DryRun {
		add(spec{Identity: whole.Identity, Notes: whole.Notes})
		p.hasMore = true
		return units, err
	}
	// Only what is lost by now is accepted: a follower must still tell of a later gap.
	p.AcceptGaps = false
	var total int64
	for _, part := range whole.Parts {
		total += part.End - part.Start
	}
	count := min(max(total/splitFloor, 1), int64(max(p.Workers, 1)))
	if p.AtOnce {
		count = max(count, total/unitOffsets)
	} else {
		count *= min(max((total+count*unitOffsets*3/4)/(count*unitOffsets), 1), p.laps())
	}
	// Each partition gives its share of a round, so that none falls behind the others.
	share := 1.0
	if p.hasMore = total > count*unitOffsets*5/4 && !p.DryRun && !p.AtOnce; p.hasMore {
		share = float64(count*unitOffsets) / float64(total)
	}
	specs := make([]spec, count)
	for _, whole := range whole.Parts {
		length := max(int64(share*float64(whole.End-whole.Start)), min(whole.End-whole.Start, 1000))
		for i := range count {
			piece := whole
			if piece.Start, piece.End = whole.Start+length*i/count, whole.Start+length*(i+1)/count; piece.Start < piece.End {
				specs[i].Parts = append(specs[i].Parts, piece)
			}
		}
	}
	for _, s := range specs {
		s.Identity, s.Topic = whole.Identity, whole.Topic
		if len(s.Parts) > 0 {
			add(s)
		}
	}
	return units, err
}
