package lake

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/tables"
)

// Copy writes the rows of tasks anew, with all columns, less those that drop picks. That may be nil.
// With drop, each edit may replace vectors of the rows that are kept.
func (t *Table) Copy(
	ctx context.Context, tasks []Task, drop func(b *Batch, row int) bool, edits ...func([]*column.Vector),
) (files []DataFile, dropped int64, err error) {
	layout := tables.Layout{Fields: t.Schema().Fields()}
	w, err := t.NewWriter(layout)
	if err != nil {
		return nil, 0, err
	}
	defer w.Abort()
	w.isCopy = true
	kept := column.ForFields(layout.Fields)
	for _, task := range tasks {
		err := t.Read(ctx, task, Query{Fields: layout.Fields}, func(b *Batch) error {
			if err := b.Load(); err != nil {
				return err
			} else if drop == nil {
				return w.Append(b.Vectors, b.Len)
			}
			column.Truncate(kept, 0)
			for row := range b.Len {
				if drop(b, row) {
					dropped++
					continue
				}
				for i, v := range kept {
					v.AppendRow(b.Vectors[i], row)
				}
			}
			for _, edit := range edits {
				edit(kept)
			}
			return w.Append(kept, kept[0].Len())
		})
		if err != nil {
			return nil, 0, err
		}
	}
	files, err = w.Close()
	return files, dropped, err
}

// ErrChanged says that a rival has replaced a file, or deleted from it.
var ErrChanged = errors.New("a file has changed since it was read")

// swapKey has the id by which a swap knows its own snapshot.
const swapKey = "sluice.swap"

// Swap commits the change that puts copies in the place of tasks, on top of whatever has been added since.
// The properties, if not nil, come from the version that it goes on top of.
func (t *Table) Swap(ctx context.Context, tasks []Task, change Change, properties func(*Table) iceberg.Properties) error {
	for _, task := range tasks {
		change.Remove = append(change.Remove, task.File.FilePath())
	}
	id, summary := rand.Text(), iceberg.Properties{}
	maps.Copy(summary, change.Summary)
	summary[swapKey], change.Summary = id, summary
	isOwn := func(s table.Snapshot) bool { return s.Summary != nil && s.Summary.Properties[swapKey] == id }
	return t.OnLatest(ctx, func(now *Table) error {
		if slices.ContainsFunc(now.Metadata().Snapshots(), isOwn) { // a commit can fail after it succeeded
			return nil
		}
		live, err := now.Tasks(ctx, nil)
		if err != nil {
			return err
		}
		deletes := map[string][]string{}
		for _, task := range live {
			deletes[task.File.FilePath()] = Deletes(task)
		}
		for _, task := range tasks {
			if has, isLive := deletes[task.File.FilePath()]; !isLive || !slices.Equal(has, Deletes(task)) {
				return ErrChanged
			}
		}
		for _, f := range change.Add { // an erasure may have taken it
			if _, err := Size(now.fs, f.Path); err != nil {
				return err
			}
		}
		if properties != nil {
			change.Properties = func(*table.Snapshot) iceberg.Properties { return properties(now) }
		}
		return now.Commit(ctx, change)
	})
}

// OnLatest calls try with the table's current version, and again for as long as it fails while rivals commit.
func (t *Table) OnLatest(ctx context.Context, try func(*Table) error) error {
	var last *Table
	for lost := error(nil); ; {
		now, err := t.Latest(ctx)
		switch {
		case err != nil:
			return err
		case now.UUID() != t.UUID():
			return ErrChanged
		case last != nil && now.MetadataLocation() == last.MetadataLocation():
			return lost
		}
		last, lost = now, try(now)
		if lost == nil || errors.Is(lost, ErrChanged) || ctx.Err() != nil {
			return lost
		}
	}
}
