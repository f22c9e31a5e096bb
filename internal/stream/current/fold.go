package current

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
)

// Thoroughness says when a partition's deletes are folded into its data files, and its small files merged.
type Thoroughness struct {
	// deletedShare of a file's rows has it rewritten, and so many files of either kind have a partition looked at.
	deletedShare float64
	files        int
}

// The occasions. Each row that moves must be located again, so the more often one comes, the more it leaves.
var (
	AfterCommit = Thoroughness{0.3, 6}
	Routinely   = Thoroughness{0.03, 2}
	Fully       = Thoroughness{0, 1}
)

const (
	fileBytes = 128 << 20
	// cheapRows are so few that rewriting them at every turn costs nothing to speak of.
	cheapRows = 4096
)

// Fold tidies a current table, and counts the files that it has merged and written.
func Fold(ctx context.Context, t *lake.Table, how Thoroughness) (merged, written int, err error) {
	err = t.OnLatest(ctx, func(now *lake.Table) error {
		c, err := (&Index{}).contentsOf(ctx, now)
		if err == nil {
			merged, written, err = c.fold(ctx, how)
		}
		return err
	})
	return merged, written, err
}

func (c *contents) fold(ctx context.Context, how Thoroughness) (merged, written int, err error) {
	if c.hasEqualities { // the next update replaces all files
		return 0, 0, nil
	}
	data, deletes := map[string][]lake.Task{}, map[string][]iceberg.DataFile{}
	change, left := lake.Change{SameRows: true, KeptDeletes: map[string]bool{}}, lake.Positions{}
	for _, task := range c.data {
		data[partitionOf(task.File)] = append(data[partitionOf(task.File)], task)
	}
	for _, f := range c.deletes {
		deletes[partitionOf(f)] = append(deletes[partitionOf(f)], f)
	}
	for partition, tasks := range data {
		rewritten, kept := c.pick(tasks, how)
		if len(rewritten) == 0 && len(deletes[partition]) < max(how.files, 2) {
			for _, f := range deletes[partition] {
				change.KeptDeletes[f.FilePath()] = true
			}
			continue
		}
		for _, task := range kept {
			left.AddAll(task.File.FilePath(), c.deleted[task.File.FilePath()])
		}
		if err := c.rewrite(ctx, rewritten, &change); err != nil {
			return 0, 0, err
		}
	}
	if merged = len(change.Remove) + len(c.deletes) - len(change.KeptDeletes); merged == 0 {
		return 0, 0, nil
	}
	if change.AddDeletes, err = c.writeDeletes(left); err == nil {
		err = c.table.Commit(ctx, change)
	}
	return merged, len(change.Add) + len(change.AddDeletes), err
}

// pick takes the files of one partition.
func (c *contents) pick(tasks []lake.Task, how Thoroughness) (rewritten, kept []lake.Task) {
	slices.SortFunc(tasks, func(a, b lake.Task) int { return cmp.Compare(a.File.Count(), b.File.Count()) })
	small, rows := 0, int64(0)
	for i, task := range tasks {
		// So a row is rewritten once each time that its file's size doubles.
		if task.File.FileSizeBytes() < cmp.Or(c.table.TargetFileBytes(), fileBytes)/2 &&
			(how == Fully || task.File.Count() <= max(rows, cheapRows)) {
			small = i + 1
		}
		rows += task.File.Count()
	}
	for i, task := range tasks {
		isWorn := float64(c.deleted.Count(task.File.FilePath())) > how.deletedShare*float64(task.File.Count())
		if isWorn || i < small && small >= max(how.files, 2) {
			rewritten = append(rewritten, task)
		} else {
			kept = append(kept, task)
		}
	}
	if !slices.ContainsFunc(rewritten, func(task lake.Task) bool { return task.File.Count() > cheapRows }) && len(tasks) < how.files {
		return nil, tasks
	}
	return rewritten, kept
}

func (c *contents) rewrite(ctx context.Context, tasks []lake.Task, change *lake.Change) error {
	if len(tasks) == 0 {
		return nil
	}
	for _, task := range tasks {
		change.Remove = append(change.Remove, task.File.FilePath())
	}
	files, _, err := c.table.Copy(ctx, tasks, func(b *lake.Batch, row int) bool {
		return c.deleted.Has(b.Path, uint32(b.First)+uint32(row))
	})
	change.Add = append(change.Add, files...)
	return err
}
