package round

import "github.com/apache/beam/sdks/v2/go/pkg/beam/io/rtrackers/offsetrange"

// Endless tracks an unbounded restriction that can be paused but not shared out, since only its front has work.
type Endless struct{ *offsetrange.Tracker }

// IsBounded is false.
func (Endless) IsBounded() bool { return false }

// TrySplit allows only a checkpoint.
func (t Endless) TrySplit(fraction float64) (primary, residual any, err error) {
	if fraction > 0 {
		return t.GetRestriction(), nil, nil
	}
	return t.Tracker.TrySplit(0)
}
