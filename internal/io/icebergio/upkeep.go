package icebergio

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

// commitAlone reports whether the unit landed.
func (s *Stream) commitAlone(ctx context.Context, u *unit) (bool, error) {
	report := s.commit(ctx, []*unit{u})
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

// EachOwn calls visit with the stream's letters in a file, of any status, and those that it would adopt. If only is given, other columns are empty.
func (s *Stream) EachOwn(ctx context.Context, t *lake.Table, task lake.Task, only []int, visit func(*failure.Letter) error) error {
	if only != nil {
		only = append([]int{tables.Stream}, only...)
	}
	var letters []failure.Letter
	_, err := s.readAdopting(ctx, t, task, lake.Query{Only: only}, func(b *lake.Batch) (err error) {
		letters, err = lettersOf(b, letters)
		for i := 0; err == nil && i < len(letters); i++ {
			if letters[i].Stream == s.Contract.Name {
				err = visit(&letters[i])
			}
		}
		return err
	})
	return err
}

// MergeLetters swaps dead-letter files for a copy without the stream's letters that drop, which may be nil, picks.
// It may change those that it keeps. An open one that goes counts as discarded. It reports false if a rival has changed one of the files.
func (s *Stream) MergeLetters(ctx context.Context, t *lake.Table, tasks []lake.Task, drop func(*failure.Letter) bool) (landed bool, err error) {
	if err := checkRewritable(t); err != nil {
		return false, err
	}
	u, w := &unit{began: s.afterFence()}, letterWriter{table: t}
	defer w.abort()
	var letters []failure.Letter
	for _, task := range tasks {
		adopted, err := s.readAdopting(ctx, t, task, lake.Query{}, func(b *lake.Batch) (err error) {
			if drop == nil {
				if err := b.Load(); err != nil {
					return err
				}
				return w.appendRows(b.Vectors, b.Len)
			}
			if letters, err = lettersOf(b, letters); err != nil {
				return err
			}
			kept := letters[:0]
			for _, l := range letters {
				if l.Stream == s.Contract.Name && drop(&l) {
					u.remove(l.Status)
				} else {
					kept = append(kept, l)
				}
			}
			return w.append(kept)
		})
		if err != nil {
			return false, err
		}
		u.claim.Replaces, u.claim.Adopted = append(u.claim.Replaces, oldFile(task)), u.claim.Adopted+adopted
	}
	if u.rewritten, err = w.close(); err != nil {
		return false, err
	}
	u.claim.SameRows = u.claim.Removed == batch.Counts{} && u.claim.Adopted == 0
	return s.commitAlone(ctx, u)
}

func (u *unit) remove(status failure.Status) {
	if u.claim.Removed.DeadLetters++; status == failure.Recovered {
		u.claim.Removed.Recovered++
	} else if u.claim.Removed.Discarded++; status == failure.Open {
		u.report.Discarded++
	}
}

// CountLetters counts the stream's rows in some dead-letter files by status, and visits each payload_ref.
func (s *Stream) CountLetters(ctx context.Context, t *lake.Table, tasks []lake.Task, visitRef func(string)) (counts batch.Counts, err error) {
	q := lake.Query{Fields: tables.DeadLetters().Fields, Only: []int{tables.Stream, tables.Status, tables.PayloadRef}}
	for _, task := range tasks {
		err := t.Read(ctx, task, q, func(b *lake.Batch) error {
			if err := b.Load(q.Only...); err != nil {
				return err
			}
			for row := range b.Len {
				if string(b.Vectors[tables.Stream].Bytes(row)) != s.Contract.Name {
					continue
				}
				switch counts.DeadLetters++; failure.Status(b.Vectors[tables.Status].Bytes(row)) {
				case failure.Recovered:
					counts.Recovered++
				case failure.Discarded:
					counts.Discarded++
				default:
				}
				if ref := b.Vectors[tables.PayloadRef]; !ref.IsNull(row) {
					visitRef(string(ref.Bytes(row)))
				}
			}
			return nil
		})
		if err != nil {
			return counts, err
		}
	}
	return counts, nil
}
