package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

const (
	// Merged files are of about these sizes, unless the table sets another.
	// Those of dead letters stay small, since a change to one row rewrites its file.
	factFileBytes, letterFileBytes = 128 << 20, 16 << 20
	// cheapBytes is a size up to which rewriting a file at every turn costs nothing to speak of.
	cheapBytes = 1 << 20
	// filesPerCommit bounds the work that a lost race wastes.
	filesPerCommit = 2000
	// maxCommits lets those of a large table have more files, since each commit lists the whole table.
	maxCommits = 4
)

// bins groups each partition's small files into those that are to become one.
func (u *upkeep) bins(tasks []lake.Task, target int64) (bins [][]lake.Task) {
	byPartition := map[string][]lake.Task{}
	for _, task := range tasks {
		isSorted := *cmp.Or(task.File.SortOrderID(), new(int)) != 0 // a copy would not be
		if task.File.FileSizeBytes() < target/2 && task.File.FileFormat() == iceberg.ParquetFile && !isSorted {
			key := fmt.Sprintf("%d %#v", task.File.SpecID(), task.File.Partition())
			byPartition[key] = append(byPartition[key], task)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byPartition)) {
		small := byPartition[key]
		slices.SortFunc(small, func(a, b lake.Task) int { return cmp.Compare(a.File.FileSizeBytes(), b.File.FileSizeBytes()) })
		for len(small) > 1 {
			n, worthwhile, size := 0, 0, int64(0)
			for ; n < len(small) && size+small[n].File.FileSizeBytes() <= target; n++ {
				// So a row is rewritten once each time that its file's size doubles.
				if own := small[n].File.FileSizeBytes(); !u.IsRoutine || own <= max(size, cheapBytes) {
					worthwhile = n + 1
				}
				size += small[n].File.FileSizeBytes()
			}
			if bin := small[:worthwhile]; len(bin) > 1 {
				slices.SortFunc(bin, lake.ByArrival)
				bins = append(bins, bin)
			}
			small = small[n:]
		}
	}
	return bins
}

// mergeFacts commits outside the ledger, whose entries only add to those tables.
func (u *upkeep) mergeFacts(ctx context.Context, m stream.Snapshot) (err error) {
	for i := 0; i < len(m.Facts) && err == nil && !progress.From(ctx).Stopping(); i++ {
		err = u.mergeFactsOf(ctx, m.Facts[i])
	}
	return err
}

func (u *upkeep) mergeFactsOf(ctx context.Context, t *lake.Table) error {
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return err
	}
	var old []lake.Task
	var copies []lake.DataFile
	bins := u.bins(tasks, cmp.Or(t.TargetFileBytes(), factFileBytes))
	mostFiles := max(filesPerCommit, len(tasks)/maxCommits)
	for i, bin := range bins {
		if u.dryRun {
			u.Merged, u.Written = u.Merged+len(bin), u.Written+1
			continue
		}
		files, _, err := t.Copy(ctx, bin, nil)
		if err != nil && fault.ClassOf(err) == fault.Permanent { // such as files whose columns nothing names
			u.notef("the files of %s were not merged: %v", t.Name, err)
			return nil
		} else if err != nil {
			return err
		}
		isLast := i+1 == len(bins) || progress.From(ctx).Stopping()
		if old, copies = append(old, bin...), append(copies, files...); len(old) < mostFiles && lake.Rows(copies) < 10_000_000 && !isLast {
			continue
		}
		if err := t.Swap(ctx, old, lake.Change{Add: copies, SameRows: true}, nil); errors.Is(err, lake.ErrChanged) {
			u.notef("another run has changed files of %s meanwhile, so some were not merged", t.Name)
		} else if err != nil {
			return err
		} else {
			u.Merged, u.Written = u.Merged+len(old), u.Written+len(copies)
		}
		old, copies = nil, nil
		if isLast {
			break
		}
	}
	return nil
}

func (u *upkeep) mergeLetters(ctx context.Context, m stream.Snapshot) error {
	t := m.Letters
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return err
	}
	// Until a replay adopts them, the ids of another program's rows depend on their file.
	tasks = slices.DeleteFunc(tasks, func(task lake.Task) bool { return deadletter.MayBeAdopted(t, task) })
	for _, bin := range u.bins(tasks, min(cmp.Or(t.TargetFileBytes(), letterFileBytes), letterFileBytes)) {
		landed := u.dryRun
		if progress.From(ctx).Stopping() {
			break
		} else if !u.dryRun {
			// Such as a column of the user's.
			if landed, err = u.stream.MergeLetters(ctx, t, bin, nil); err != nil && fault.ClassOf(err) == fault.Permanent {
				u.notef("the files of %s were not merged: %v", t.Name, err)
				return nil
			} else if err != nil {
				return err
			}
		}
		if landed {
			u.Merged, u.Written = u.Merged+len(bin), u.Written+1
		} else {
			u.notef("another run has changed files of %s meanwhile, so some were not merged", t.Name)
		}
	}
	return nil
}
