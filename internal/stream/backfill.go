package stream

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Staged is the files of a backfill, which have yet to be committed.
type Staged struct {
	batch.Report
	began  time.Time
	tables map[string]NewFiles
}

// Begin notes that a backfill starts to look at the tables. An erasure from then on keeps it from being committed.
func (s *Stream) Begin() *Staged {
	return &Staged{began: s.afterFence(), tables: map[string]NewFiles{}}
}

// Stage takes the receipts of a run. Of two attempts at one unit, it takes one.
func (s *Stream) Stage(staged *Staged, encoded [][]byte) error {
	receipts := make([]Receipt, len(encoded))
	for i := range encoded {
		if err := json.Unmarshal(encoded[i], &receipts[i]); err != nil {
			return err
		}
	}
	units, dropped := unitsOf(receipts)
	admission := ledger.NewState().Admission()
	for _, u := range units {
		if err := u.checkRows(s.Contract.Tables.DeadLetters); err != nil && !s.spec.IsDryRun() {
			return err
		} else if !admission.Admit(&u.claim) {
			continue
		}
		staged.Add(u.report)
		for name, t := range u.tables {
			staged.tables[name] = NewFiles{t.UUID, append(staged.tables[name].Files, t.Files...)}
		}
	}
	return dropped.Err()
}

// Replace commits a backfill's files in one entry, with the swaps that take the old rows out of each table.
// It reports false if one of the swaps' files has changed, or an erasure has begun.
func (s *Stream) Replace(ctx context.Context, staged *Staged, swaps map[string]ledger.Swap) (landed bool, err error) {
	u := &unit{began: staged.began, tables: staged.tables, report: staged.Report, swaps: swaps}
	if err := s.checkFailureRate([]*unit{u}); err != nil {
		return false, err
	}
	// An event that was recovered and now fails has its id again, so its closed dead letter makes way.
	holders, ids, err := s.DeadLetters().FilesWithIDsOf(ctx, staged.tables[s.Contract.Tables.DeadLetters].Files)
	if err == nil && holders != nil {
		var merged deadletter.Merged
		merged, err = s.DeadLetters().Merge(ctx, holders, func(l *failure.DeadLetter) bool { return ids[l.ID] && l.Status != failure.Open })
		u.claim, u.rewritten = merged.Claim, merged.Files
	}
	if err != nil {
		return false, err
	}
	return s.commitAlone(ctx, u)
}

// IsFenced reports whether an erasure has begun since a backfill did, or the backfill is too old to be committed.
func (s *Stream) IsFenced(staged *Staged) (isFenced bool) {
	s.Peek(func(state *ledger.State) {
		isFenced = staged.began.Before(state.Last.Fence) || time.Since(staged.began) > receiptLife
	})
	return isFenced
}

// hasLostItsFiles reports whether a file that a backfill replaces is no longer as it was read.
func (c *committer) hasLostItsFiles(ctx context.Context, u *unit, _ *ledger.Draft) (bool, error) {
	for name, swap := range u.swaps {
		t := c.lastSeen(name)
		if live, err := deadletter.FilesOf(ctx, t); err != nil || !live.Hold(swap.Old) || checkFiles(t, swap.New) != nil {
			return true, err
		}
	}
	return false, nil
}

// addBackfill counts its events anew, in the place of the facts that they were.
func (c *committer) addBackfill(d *ledger.Draft, u *unit) {
	for name, swap := range u.swaps {
		t := c.lastSeen(name)
		swap.Snapshot = t.SnapshotID()
		d.Changes.Add(c.roleOf(name), t.UUID(), nil)
		d.Changes.Swap(c.roleOf(name), swap)
		d.Amended.Add(batch.Counts{Events: -swap.Replaced, Facts: -swap.Replaced})
	}
	if len(u.claim.Replaces) == 0 { // else addSwap does
		d.Amended.Add(u.report.Counts)
	}
	d.Version = c.Contract.Version()
}

// addFactSwaps puts a backfill's swap into a commit. If its files were compacted since the decision, their rows are found by value.
// A backfill has an entry of its own, so a table has at most one swap.
func addFactSwaps(ctx context.Context, t *lake.Table, swaps []ledger.Swap, commit *lake.Change) error {
	if len(swaps) == 0 {
		return nil
	}
	swap, moved := swaps[0], map[string]bool{}
	live, err := deadletter.FilesOf(ctx, t)
	if err != nil {
		return err
	}
	for _, old := range swap.Old {
		if live.Hold([]ledger.OldFile{old}) {
			commit.Remove = append(commit.Remove, old.Path)
		} else {
			moved[old.Path] = true
		}
	}
	if len(moved) > 0 {
		return removeByValue(ctx, t, live, swap, moved, commit)
	}
	commit.Add = append(commit.Add, swap.New...)
	return nil
}

// removeByValue takes the rows that some files had in a swap's snapshot out of the files that have come or changed since.
// A row that another writer has deleted or changed meanwhile goes from the swap's copies instead.
func removeByValue(
	ctx context.Context, t *lake.Table, live deadletter.LiveFiles, swap ledger.Swap, moved map[string]bool, commit *lake.Change,
) error {
	if t.SnapshotByID(swap.Snapshot) == nil {
		return fault.Permanentf("cannot finish a backfill of %s, whose files were compacted and whose snapshot %d has expired; rebuild",
			t.Name, swap.Snapshot)
	}
	before, err := t.Tasks(ctx, nil, table.WithSnapshotID(swap.Snapshot))
	left, changed := map[xxh3.Uint128]int{}, maps.Clone(live)
	var key []byte
	hashOf := func(b *lake.Batch, row int) xxh3.Uint128 {
		key = key[:0]
		for _, v := range b.Vectors {
			key = v.AppendKey(key, row)
		}
		return xxh3.Hash128(key)
	}
	for i := 0; i < len(before) && err == nil; i++ {
		path := before[i].File.FilePath()
		if !moved[path] {
			delete(changed, path)
			continue
		}
		err = t.Read(ctx, before[i], lake.Query{Fields: t.Schema().Fields()}, func(b *lake.Batch) error {
			err := b.Load()
			for row := 0; row < b.Len && err == nil; row++ {
				left[hashOf(b, row)]++
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	isLeft := func(b *lake.Batch, row int) bool {
		hash := hashOf(b, row)
		if left[hash] == 0 {
			return false
		}
		left[hash]--
		return true
	}
	copies, _, err1 := t.Copy(ctx, slices.Collect(maps.Values(changed)), isLeft)
	kept, err2 := t.TasksOf(swap.New)
	stillKept, _, err3 := t.Copy(ctx, kept, isLeft)
	commit.Add, commit.Remove = slices.Concat(commit.Add, copies, stillKept), slices.AppendSeq(commit.Remove, maps.Keys(changed))
	return errors.Join(err1, err2, err3)
}
