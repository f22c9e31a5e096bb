package deadletter

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// outcome is the part of a dead letter that a replay or a discard changes.
type outcome struct {
	diagnosis                   *failure.Diagnosis
	status                      failure.Status
	attempts                    int
	replays                     []string
	resolvedTime                time.Time
	resolution, contractVersion string
}

// outcomes is what the copies of an entry's swaps say.
type outcomes struct {
	byID map[string]outcome
	// adopted has the likeness of each letter that another program wrote, by its id.
	adopted map[string]likeness
	// removed has the ids of the letters that the copies leave out.
	removed map[string]bool
}

func (t Table) outcomesOf(ctx context.Context, swaps []ledger.Swap) (outcomes, error) {
	all := outcomes{map[string]outcome{}, map[string]likeness{}, map[string]bool{}}
	if err := t.noteOldIDs(ctx, swaps, all.removed); err != nil {
		return all, err
	}
	tasks, err := t.TasksOf(ledger.Change{Swaps: swaps}.Files())
	if err != nil {
		return all, err
	}
	for _, task := range tasks {
		err := ReadLetters(ctx, t.Table, task, nil, func(letters []failure.DeadLetter) error {
			for _, l := range letters {
				delete(all.removed, l.ID)
				isAdopted := l.SourceKey == adoptedKey
				if l.Stream != t.Contract.Name || l.Status == failure.Open && l.Attempts == 0 && !isAdopted {
					continue
				}
				all.byID[l.ID] = (outcome{l.Diagnosis, l.Status, l.Attempts, l.Replays, l.ResolvedTime, l.Resolution, l.ContractVersion})
				if isAdopted {
					all.adopted[l.ID] = likenessOf(&l)
				}
			}
			return nil
		})
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

// noteOldIDs reads the files that swaps remove rows from. If another engine has deleted one, its rows stay until they are removed again.
func (t Table) noteOldIDs(ctx context.Context, swaps []ledger.Swap, ids map[string]bool) error {
	for _, swap := range swaps {
		for i := 0; swap.Removes && i < len(swap.Old); i++ {
			task, err := t.TaskAt(swap.Old[i].Path)
			if err == nil {
				err = ReadLetters(ctx, t.Table, task, []int{tables.ID}, func(letters []failure.DeadLetter) error {
					for k := range letters {
						ids[letters[k].ID] = letters[k].ID != ""
					}
					return nil
				})
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// swapByID rewrites the files that now hold the rows of swaps.
func (t Table) swapByID(ctx context.Context, live LiveFiles, swaps []ledger.Swap) (ledger.Swap, error) {
	all, err := t.outcomesOf(ctx, swaps)
	if err != nil {
		return ledger.Swap{}, err
	}
	var holders []lake.Task
	adopts := len(all.adopted) > 0
	for _, task := range live {
		holds := false
		err := ReadLetters(ctx, t.Table, task, []int{tables.ID, tables.Status}, func(letters []failure.DeadLetter) error {
			for i := range letters {
				delete(all.adopted, letters[i].ID) // an earlier entry gave the row its id
				holds = holds || all.removed[letters[i].ID] || all.byID[letters[i].ID].status != "" || adopts && letters[i].Status == ""
			}
			return nil
		})
		if err != nil {
			return ledger.Swap{}, err
		} else if holds {
			holders = append(holders, task)
		}
	}
	unplaced := map[likeness][]string{}
	for id, like := range all.adopted {
		unplaced[like] = append(unplaced[like], id)
	}
	for _, ids := range unplaced { // if some were deleted, the closed ones must not be left out and land again
		slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(all.byID[b].resolution, all.byID[a].resolution) })
	}
	return Rewrite(ctx, t.Table, holders, func(l *failure.DeadLetter) (keep bool) {
		if l.Status == "" {
			if ids := unplaced[likenessOf(l)]; len(ids) > 0 {
				l.ID, l.Stream, l.SourceKey, l.Unwrapped, unplaced[likenessOf(l)] = ids[0], t.Contract.Name, adoptedKey, true, ids[1:]
			}
		}
		if o, ok := all.byID[l.ID]; ok {
			l.Diagnosis, l.Attempts, l.Replays, l.ContractVersion = o.diagnosis, o.attempts, o.replays, o.contractVersion
			l.Close(o.status, o.resolution, o.resolvedTime)
		}
		return !all.removed[l.ID]
	})
}
