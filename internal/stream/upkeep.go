package stream

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// commitAlone reports whether the unit landed.
func (s *Stream) commitAlone(ctx context.Context, u *unit) (bool, error) {
	report := s.commit(ctx, s.spec.Command, []*unit{u})
	return report.Dropped == 0, report.Err()
}

// Note commits ranges that hold no events, such as an accepted loss.
func (s *Stream) Note(ctx context.Context, notes []ledger.Range) (err error) {
	for landed := len(notes) == 0; !landed && err == nil; {
		landed, err = s.commitAlone(ctx, &unit{began: s.afterFence(), claim: ledger.Claim{Ranges: notes}})
	}
	return err
}

// Fence keeps all work that has begun by now, in any process, from being committed. It is done again instead.
func (s *Stream) Fence(ctx context.Context) (at time.Time, err error) {
	for landed := false; !landed && err == nil; {
		at = s.afterFence()
		landed, err = s.commitAlone(ctx, &unit{began: at, fence: at})
	}
	return at, err
}

// afterFence is the time, unless a rival's clock has put a fence ahead of that.
func (s *Stream) afterFence() (now time.Time) {
	s.Peek(func(state *ledger.State) {
		if now = time.Now().UTC(); now.Before(state.Last.Fence) {
			now = state.Last.Fence
		}
	})
	return now
}

// MergeLetters swaps dead-letter files for a copy without the stream's letters that drop, which may be nil, picks.
// It may change those that it keeps. An open one that goes counts as discarded. It reports false if a rival has changed one of the files.
func (s *Stream) MergeLetters(
	ctx context.Context, t *lake.Table, tasks []lake.Task, drop func(*failure.DeadLetter) bool,
) (landed bool, err error) {
	u := &unit{began: s.afterFence()}
	merged, err := s.DeadLettersAt(t).Merge(ctx, tasks, drop)
	if err != nil {
		return false, err
	}
	u.claim, u.rewritten, u.report.Discarded = merged.Claim, merged.Files, merged.Discarded
	return s.commitAlone(ctx, u)
}
