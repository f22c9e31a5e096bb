package stream

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// swapCheck decides, for one entry, which units may change dead letters. No
// file is replaced twice, which is why two replays cannot land a row twice.
type swapCheck struct {
	stream *Stream
	live   deadletter.LiveFiles
	// tails has the dead letters of cut-off records that some unit has read whole.
	tails      map[string]deadletter.Located
	superseded map[string]bool
}

func (u *unit) supersededTails() (ranges []ledger.Range) {
	for _, r := range u.claim.Ranges {
		if r.File != nil && r.File.Supersedes {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

func (s *Stream) newSwapCheck(ctx context.Context, units []*unit) (c *swapCheck, err error) {
	c = &swapCheck{stream: s, superseded: map[string]bool{}}
	var tails []*ledger.Tail
	for _, u := range units {
		if len(u.claim.Replaces) > 0 && c.live == nil {
			if c.live, err = deadletter.FilesOf(ctx, s.letters()); err != nil {
				return nil, err
			}
		}
		for _, r := range u.supersededTails() {
			if track := s.ledger.Tracks[r.Key]; track != nil && track.File.Tail != nil {
				tails = append(tails, track.File.Tail)
			}
		}
	}
	c.tails, err = s.DeadLetters().FindTails(ctx, tails)
	return c, err
}

func (c *swapCheck) allows(u *unit) bool {
	// If a replay has recovered the cut-off record since the plan, the whole one must be skipped.
	isRecovered := func(r ledger.Range) bool { return c.tails[r.File.PriorTail].Status == failure.Recovered }
	return c.live.Hold(u.claim.Replaces) && !slices.ContainsFunc(u.supersededTails(), isRecovered)
}

func (c *swapCheck) take(u *unit) {
	for _, old := range u.claim.Replaces {
		delete(c.live, old.Path)
	}
	for _, r := range u.supersededTails() {
		if c.tails[r.File.PriorTail].Status == failure.Open {
			c.superseded[r.File.PriorTail] = true
		}
	}
}

// discardSuperseded adds a swap that closes the dead letters of the records that are now whole.
func (c *swapCheck) discardSuperseded(ctx context.Context, d *ledger.Draft) error {
	if len(c.superseded) == 0 {
		return nil
	}
	holders, now := deadletter.LiveFiles{}, time.Now()
	for id := range c.superseded {
		holders[c.tails[id].Task.File.FilePath()] = c.tails[id].Task
	}
	swap, err := deadletter.Rewrite(ctx, c.stream.letters(), slices.Collect(
		maps.Values(holders)), func(l *failure.DeadLetter) (keep bool) {
		if c.superseded[l.ID] {
			l.Close(failure.Discarded, deadletter.Superseded, now)
		}
		return true
	})
	d.Changes.Swap(ledger.DeadLetters, swap)
	d.Amended.Discarded += int64(len(c.superseded))
	return err
}
