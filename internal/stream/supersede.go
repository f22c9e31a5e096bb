package stream

import (
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// NewWriter returns the Writer of an ingest that starts now.
func NewWriter(c *contract.Contract) ledger.Writer {
	shape := fmt.Sprint(c.Version(), " ", c.Lineage, " ", c.Partition)
	if c.Routing != nil {
		var partitions [][]contract.Partition
		for _, r := range c.Routes() {
			partitions = append(partitions, r.Partition)
		}
		shape += fmt.Sprintf(" %x", xxh3.HashString(fmt.Sprint(partitions)))
	}
	return ledger.Writer{Contract: shape, Started: time.Now().UnixNano()}
}

// outrankFastClock puts a new ingest after a writer that dates its start in the future, as a machine with a fast clock does.
func (s *Stream) outrankFastClock() {
	own, last := &s.spec.Writer, s.ledger.Last.Writer
	if own.Started != 0 && last.Started > time.Now().UnixNano() {
		own.Started = last.Started + 1
	}
}

func (s *Stream) isSuperseded() bool { return s.ledger.Last.Writer.Supersedes(s.spec.Writer) }

// takesOver reports whether an entry must be written even if all units are dropped.
// Otherwise an older follower that wins every race would never hear of this one.
func (c *committer) takesOver() bool {
	hasEvents := slices.ContainsFunc(c.units, func(u *unit) bool { return u.report.Events > 0 })
	return hasEvents && c.spec.Writer.Supersedes(c.ledger.Last.Writer)
}
