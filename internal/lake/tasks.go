package lake

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/apache/iceberg-go/table"
)

// Task is a data file with the deletes that apply to it.
type Task = table.FileScanTask

// Tasks lists the data files that may hold rows which match a filter. A nil filter matches all.
func (t *Table) Tasks(ctx context.Context, filter iceberg.BooleanExpression, options ...table.ScanOption) ([]Task, error) {
	if filter != nil {
		options = append(options, table.WithRowFilter(filter))
	}
	planned, err := t.Scan(options...).PlanFiles(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the files of %s: %w", t.Name, err)
	}
	var tasks []Task
	seen := map[string]bool{}
	for _, task := range planned { // a large file may have been planned in pieces
		if path := task.File.FilePath(); !seen[path] {
			task.Start, task.Length, task.Residual = 0, task.File.FileSizeBytes(), nil
			tasks, seen[path] = append(tasks, task), true
		}
	}
	return tasks, nil
}

// Deletes lists the delete files that apply to a task's file.
func Deletes(task Task) (paths []string) {
	for _, f := range slices.Concat(task.DeleteFiles, task.EqualityDeleteFiles, task.DeletionVectorFiles) {
		paths = append(paths, f.FilePath())
	}
	slices.Sort(paths)
	return paths
}

// PackedTask is a Task on its way to a worker.
type PackedTask struct {
	SpecID  int    `json:"spec_id"`
	Encoded []byte `json:"encoded"`
}

// Pack encodes a task of this table.
func (t *Table) Pack(task Task) (PackedTask, error) {
	spec, err := t.spec(int(task.File.SpecID()))
	if err != nil {
		return PackedTask{}, err
	}
	encoded, err := codec.EncodeFileScanTask(task, spec, t.schemaFor(spec), t.Metadata().Version())
	return PackedTask{SpecID: spec.ID(), Encoded: encoded}, err
}

// Unpack decodes what Pack gave.
func (t *Table) Unpack(packed PackedTask) (Task, error) {
	spec, err := t.spec(packed.SpecID)
	if err != nil {
		return Task{}, err
	}
	return codec.DecodeFileScanTask(packed.Encoded, spec, t.schemaFor(spec), t.Metadata().Version())
}

// Sequence returns the sequence number of the table's current snapshot, or 0.
func (t *Table) Sequence() int64 {
	if snapshot := t.CurrentSnapshot(); snapshot != nil {
		return snapshot.SequenceNumber
	}
	return 0
}

// AddedSince lists the data files that came after a sequence number, without their deletes.
func (t *Table) AddedSince(sequence int64) (tasks []Task, err error) {
	manifests, err := t.Manifests()
	for _, m := range manifests {
		if m.SequenceNum() <= sequence || m.ManifestContent() != iceberg.ManifestContentData {
			continue
		}
		entries, err := t.LiveEntries(m)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if e.SequenceNum() > sequence {
				tasks = append(tasks, Task{File: e.DataFile(), Length: e.DataFile().FileSizeBytes()})
			}
		}
	}
	return tasks, err
}

// SortByTime puts tasks in the order of the earliest time that each has in a column.
func (t *Table) SortByTime(tasks []Task, name string) {
	field, _ := t.Schema().FindFieldByName(name)
	earliest := func(task Task) (micros int64) {
		if bound := task.File.LowerBoundValues()[field.ID]; len(bound) == 8 {
			micros = int64(binary.LittleEndian.Uint64(bound))
		}
		return micros
	}
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(cmp.Compare(earliest(a), earliest(b)), ByArrival(a, b), cmp.Compare(a.File.FilePath(), b.File.FilePath()))
	})
}

// ByArrival orders tasks by the commits that added their files.
func ByArrival(a, b Task) int {
	sequence := func(task Task) int64 { return *cmp.Or(task.DataSequenceNumber, new(int64)) }
	return cmp.Compare(sequence(a), sequence(b))
}

// CountRows adds up the rows of tasks. It reads only the files that have deletes.
func (t *Table) CountRows(ctx context.Context, tasks []Task) (rows int64, err error) {
	for _, task := range tasks {
		if len(Deletes(task)) == 0 {
			rows += task.File.Count()
			continue
		}
		err := t.Read(ctx, task, Query{}, func(b *Batch) error {
			rows += int64(b.Len)
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}

// TaskAt returns the task that reads a Parquet file which is in no snapshot. Its number of rows is not known.
func (t *Table) TaskAt(path string) (Task, error) {
	size, err := Size(t.fs, path)
	if err != nil {
		return Task{}, err
	}
	builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec,
		iceberg.EntryContentData, path, iceberg.ParquetFile, nil, nil, nil, 1, max(size, 1))
	if err != nil {
		return Task{}, err
	}
	return Task{File: builder.Build(), Length: size}, nil
}

// MayHaveLostRows reports whether a snapshot after a sequence number has deleted any, or can no longer be seen.
func (t *Table) MayHaveLostRows(since int64) bool {
	for s := t.CurrentSnapshot(); s != nil && s.SequenceNumber > since; {
		if s.Summary == nil || s.Summary.Operation != table.OpAppend && s.Summary.Operation != table.OpReplace {
			return true
		} else if s.ParentSnapshotID == nil {
			break
		} else if s = t.SnapshotByID(*s.ParentSnapshotID); s == nil {
			return true
		}
	}
	return false
}
