package icebergio

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

// liveFiles is a table's data files, by path.
type liveFiles map[string]lake.Task

func filesOf(ctx context.Context, t *lake.Table) (liveFiles, error) {
	tasks, err := t.Tasks(ctx, nil)
	live := liveFiles{}
	for _, task := range tasks {
		live[task.File.FilePath()] = task
	}
	return live, err
}

// hold reports whether files are in the table just as they were read.
func (live liveFiles) hold(files []ledger.OldFile) bool {
	return !slices.ContainsFunc(files, func(old ledger.OldFile) bool {
		task, ok := live[old.Path]
		return !ok || !slices.Equal(lake.Deletes(task), old.Deletes)
	})
}

func oldFile(task lake.Task) ledger.OldFile {
	return ledger.OldFile{Path: task.File.FilePath(), Deletes: lake.Deletes(task)}
}

// swapCheck decides, for one entry, which units may change dead letters. No
// file is replaced twice, which is why two replays cannot land a row twice.
type swapCheck struct {
	stream *Stream
	live   liveFiles
	// tails has the dead letters of cut-off records that some unit has read whole.
	tails      map[string]found
	superseded map[string]bool
}

// found is where a dead letter is, and its status.
type found struct {
	task   lake.Task
	status failure.Status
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
			if c.live, err = filesOf(ctx, s.letters.Load()); err != nil {
				return nil, err
			}
		}
		for _, r := range u.supersededTails() {
			if track := s.ledger.Tracks[r.Key]; track != nil && track.File.Tail != nil {
				tails = append(tails, track.File.Tail)
			}
		}
	}
	c.tails, err = s.findTails(ctx, tails)
	return c, err
}

func (c *swapCheck) allows(u *unit) bool {
	// If a replay has recovered the cut-off record since the plan, the whole one must be skipped.
	isRecovered := func(r ledger.Range) bool { return c.tails[r.File.PriorTail].status == failure.Recovered }
	return c.live.hold(u.claim.Replaces) && !slices.ContainsFunc(u.supersededTails(), isRecovered)
}

func (c *swapCheck) take(u *unit) {
	for _, old := range u.claim.Replaces {
		delete(c.live, old.Path)
	}
	for _, r := range u.supersededTails() {
		if c.tails[r.File.PriorTail].status == failure.Open {
			c.superseded[r.File.PriorTail] = true
		}
	}
}

// Superseded is the resolution of a dead letter whose record has since been completed.
const Superseded = "superseded: the record was cut short, and has since been read again"

// discardSuperseded adds a swap that closes the dead letters of the records that are now whole.
func (c *swapCheck) discardSuperseded(ctx context.Context, d *ledger.Draft) error {
	if len(c.superseded) == 0 {
		return nil
	}
	holders, now := liveFiles{}, time.Now()
	for id := range c.superseded {
		holders[c.tails[id].task.File.FilePath()] = c.tails[id].task
	}
	swap, err := rewrite(ctx, c.stream.letters.Load(), slices.Collect(maps.Values(holders)), func(l *failure.Letter) (keep bool) {
		if c.superseded[l.ID] {
			l.Close(failure.Discarded, Superseded, now)
		}
		return true
	})
	d.DeadLetters.Swaps = append(d.DeadLetters.Swaps, swap)
	d.Amended.Discarded += int64(len(c.superseded))
	return err
}

// findTails looks up the dead letters of cut-off records.
func (s *Stream) findTails(ctx context.Context, tails []*ledger.Tail) (map[string]found, error) {
	t := s.letters.Load()
	if len(tails) == 0 || t == nil {
		return map[string]found{}, nil
	}
	ids, offsets := map[string]bool{}, []int64{}
	for _, tail := range tails {
		ids[tail.Letter], offsets = true, append(offsets, tail.Offset)
	}
	return find(ctx, t, iceberg.IsIn(iceberg.Reference("source_offset"), offsets...), func(id string) bool { return ids[id] })
}

// RecoveredTails returns the ids of those dead letters of cut-off records that a replay has landed.
func (s *Stream) RecoveredTails(ctx context.Context, tails []*ledger.Tail) (ids []string, err error) {
	letters, err := s.findTails(ctx, tails)
	for id, letter := range letters {
		if letter.status == failure.Recovered {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// find locates the dead letters whose ids are wanted, in the files that may match filter.
func find(ctx context.Context, t *lake.Table, filter iceberg.BooleanExpression, wanted func(id string) bool) (map[string]found, error) {
	tasks, err := t.Tasks(ctx, filter)
	if err != nil {
		return nil, err
	}
	letters := map[string]found{}
	for _, task := range tasks {
		err := readLetters(ctx, t, task, []int{tables.ID, tables.Status}, func(batch []failure.Letter) error {
			for i := range batch {
				if wanted(batch[i].ID) {
					letters[batch[i].ID] = found{task, batch[i].Status}
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return letters, nil
}

// rewrite copies dead-letter files, and lets amend change or drop each row.
func rewrite(ctx context.Context, t *lake.Table, tasks []lake.Task, amend func(*failure.Letter) (keep bool)) (swap ledger.Swap, err error) {
	if err := checkRewritable(t); err != nil {
		return swap, err
	}
	w := letterWriter{table: t}
	defer w.abort()
	for _, task := range tasks {
		swap.Old = append(swap.Old, oldFile(task))
		err := readLetters(ctx, t, task, nil, func(letters []failure.Letter) error {
			kept := letters[:0]
			for _, l := range letters {
				if amend(&l) {
					kept = append(kept, l)
				}
			}
			return w.append(kept)
		})
		if err != nil {
			return swap, err
		}
	}
	swap.New, err = w.close()
	return swap, err
}

// addSwaps puts an entry's swaps into a commit. If another engine has compacted
// or deleted from their files since the decision, the outcomes are applied by id
// to the rows that the table has now.
func (s *Stream) addSwaps(ctx context.Context, t *lake.Table, swaps []ledger.Swap, commit *lake.Change) error {
	if len(swaps) == 0 {
		return nil
	}
	live, err := filesOf(ctx, t)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(swaps, func(swap ledger.Swap) bool { return !live.hold(swap.Old) }) {
		byID, err := s.swapByID(ctx, t, live, swaps)
		if err != nil {
			return err
		}
		swaps = []ledger.Swap{byID}
	}
	commit.SameRows = len(commit.Add) == 0
	for _, swap := range swaps {
		commit.SameRows = commit.SameRows && swap.SameRows
		commit.Add = append(commit.Add, swap.New...)
		for _, old := range swap.Old {
			commit.Remove = append(commit.Remove, old.Path)
		}
	}
	return nil
}
