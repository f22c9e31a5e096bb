package deadletter

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// LiveFiles is a table's data files, by path.
type LiveFiles map[string]lake.Task

// FilesOf lists the data files that a table has now.
func FilesOf(ctx context.Context, t *lake.Table) (LiveFiles, error) {
	tasks, err := t.Tasks(ctx, nil)
	live := LiveFiles{}
	for _, task := range tasks {
		live[task.File.FilePath()] = task
	}
	return live, err
}

// Hold reports whether files are in the table just as they were read.
func (live LiveFiles) Hold(files []ledger.OldFile) bool {
	return !slices.ContainsFunc(files, func(old ledger.OldFile) bool {
		task, ok := live[old.Path]
		return !ok || !slices.Equal(lake.Deletes(task), old.Deletes)
	})
}

func oldFile(task lake.Task) ledger.OldFile {
	return ledger.OldFile{Path: task.File.FilePath(), Deletes: lake.Deletes(task)}
}

// Superseded is the resolution of a dead letter whose record has since been completed.
const Superseded = "superseded: the record was cut short, and has since been read again"

// FindTails looks up the dead letters of cut-off records.
func (t Table) FindTails(ctx context.Context, tails []*ledger.Tail) (map[string]Located, error) {
	if len(tails) == 0 || t.Table == nil {
		return map[string]Located{}, nil
	}
	ids, offsets := map[string]bool{}, []int64{}
	for _, tail := range tails {
		ids[tail.Letter], offsets = true, append(offsets, tail.Offset)
	}
	return find(ctx, t.Table, iceberg.IsIn(iceberg.Reference("source_offset"), offsets...), func(id string) bool { return ids[id] })
}

// FilesWithIDsOf returns the table's files that have a dead letter with an id of some other files, and those ids.
func (t Table) FilesWithIDsOf(ctx context.Context, others []lake.DataFile) (holders []lake.Task, ids map[string]bool, err error) {
	ids = map[string]bool{}
	tasks, err := t.TasksOf(others)
	if err == nil {
		err = t.ReadColumns(ctx, tasks, []string{"id"}, func(v []*column.Vector, row int) { ids[string(v[0].Bytes(row))] = true })
	}
	if err != nil || len(ids) == 0 {
		return nil, nil, err
	}
	letters, err := find(ctx, t.Table, nil, func(id string) bool { return ids[id] })
	files := LiveFiles{}
	for _, l := range letters {
		files[l.Task.File.FilePath()] = l.Task
	}
	return slices.Collect(maps.Values(files)), ids, err
}

// find locates the dead letters whose ids are wanted, in the files that may match filter.
func find(ctx context.Context, t *lake.Table, filter iceberg.BooleanExpression, wanted func(id string) bool) (map[string]Located, error) {
	tasks, err := t.Tasks(ctx, filter)
	if err != nil {
		return nil, err
	}
	letters := map[string]Located{}
	for _, task := range tasks {
		err := ReadLetters(ctx, t, task, []int{tables.ID, tables.Status}, func(batch []failure.DeadLetter) error {
			for i := range batch {
				if wanted(batch[i].ID) {
					letters[batch[i].ID] = Located{task, batch[i].Status}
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

// Rewrite copies dead-letter files, and lets amend change or drop each row.
func Rewrite(
	ctx context.Context, t *lake.Table, tasks []lake.Task, amend func(*failure.DeadLetter) (keep bool),
) (swap ledger.Swap, err error) {
	if err := checkRewritable(t); err != nil {
		return swap, err
	}
	w := Writer{table: t}
	defer w.Abort()
	for _, task := range tasks {
		swap.Old = append(swap.Old, oldFile(task))
		err := ReadLetters(ctx, t, task, nil, func(letters []failure.DeadLetter) error {
			kept := letters[:0]
			for _, l := range letters {
				if amend(&l) {
					kept = append(kept, l)
				}
			}
			return w.Append(kept)
		})
		if err != nil {
			return swap, err
		}
	}
	swap.New, err = w.Close()
	return swap, err
}

// AddSwaps puts an entry's swaps into a commit. If another engine has compacted
// or deleted from their files since the decision, the outcomes are applied by id
// to the rows that the table has now.
func (t Table) AddSwaps(ctx context.Context, swaps []ledger.Swap, commit *lake.Change) error {
	if len(swaps) == 0 {
		return nil
	}
	live, err := FilesOf(ctx, t.Table)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(swaps, func(swap ledger.Swap) bool { return !live.Hold(swap.Old) }) {
		byID, err := t.swapByID(ctx, live, swaps)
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

// Located is where a dead letter is, and its status.
type Located struct {
	Task   lake.Task
	Status failure.Status
}
