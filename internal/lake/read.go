package lake

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/column"
)

// Task is a data file with the deletes that apply to it.
type Task = table.FileScanTask

// Tasks lists the data files that may hold rows which match a filter. A nil filter matches all.
func (t *Table) Tasks(ctx context.Context, filter iceberg.BooleanExpression) ([]Task, error) {
	var options []table.ScanOption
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
	encoded, err := codec.EncodeFileScanTask(task, spec, t.Schema(), formatVersion)
	return PackedTask{SpecID: spec.ID(), Encoded: encoded}, err
}

// Unpack decodes what Pack gave.
func (t *Table) Unpack(packed PackedTask) (Task, error) {
	spec, err := t.spec(packed.SpecID)
	if err != nil {
		return Task{}, err
	}
	return codec.DecodeFileScanTask(packed.Encoded, spec, t.Schema(), formatVersion)
}

// Read calls visit with batches of a task's rows, as vectors of fields. A
// column that is not among only, if that is given, or that the table lacks, is
// all null. The vectors are reused for the next batch.
func (t *Table) Read(ctx context.Context, task Task, fields []iceberg.NestedField, only []string, visit func(vectors []*column.Vector, rows int) error) error {
	var selected []string
	for _, f := range t.Schema().Fields() {
		if i := indexOf(fields, f.Name); i >= 0 && (only == nil || slices.Contains(only, fields[i].Name)) {
			selected = append(selected, f.Name)
		}
	}
	batchRows, err := t.batchRows(task.File)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", task.File.FilePath(), err)
	}
	if only != nil {
		batchRows = maxBatchRows
	}
	scan := t.Scan(table.WithSelectedFields(selected...), table.WithArrowBatchSize(batchRows), table.WithMaxConcurrency(1))
	_, batches, err := scan.ReadTasks(ctx, []Task{task})
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", task.File.FilePath(), err)
	}
	vectors := column.ForFields(fields)
	for batch, err := range batches {
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", task.File.FilePath(), err)
		}
		rows := int(batch.NumRows())
		column.Truncate(vectors, 0)
		err = appendFields(vectors, fields, batch.Schema().Fields(), batch.Column, 0, rows)
		batch.Release()
		if err == nil {
			err = visit(vectors, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const maxBatchRows, batchBytes = 8192, 2 << 20

// batchRows chooses a batch size by the file's widest row group, since a row may be a payload of many megabytes.
func (t *Table) batchRows(f iceberg.DataFile) (int, error) {
	if f.Count() <= 8 {
		return 8, nil
	}
	in, err := t.fs.Open(f.FilePath())
	if err != nil {
		return 0, err
	}
	defer in.Close()
	reader, err := file.NewParquetReader(in)
	if err != nil {
		return 0, err
	}
	rows := int64(maxBatchRows)
	for i := range reader.NumRowGroups() {
		group := reader.MetaData().RowGroup(i)
		rows = min(rows, batchBytes*group.NumRows()/max(group.TotalByteSize(), 1))
	}
	return int(max(rows, 1)), nil
}

// appendFields copies the rows from start to end of the arrays that have the fields' names.
func appendFields(vectors []*column.Vector, fields []iceberg.NestedField, has []arrow.Field, arrayAt func(int) arrow.Array, start, end int) error {
	named := make([]iceberg.NestedField, len(has))
	for i, f := range has {
		named[i].Name = f.Name
	}
	for k, f := range fields {
		i := indexOf(named, f.Name)
		if i < 0 {
			vectors[k].AppendNulls(end - start)
		} else if err := appendArray(vectors[k], f.Type, arrayAt(i), start, end); err != nil {
			return fmt.Errorf("column %s: %w", f.Name, err)
		}
	}
	return nil
}

// appendArray copies rows in stretches that are all null or all present.
func appendArray(v *column.Vector, t iceberg.Type, a arrow.Array, start, end int) error {
	if a.NullN() == a.Len() {
		v.AppendNulls(end - start)
		return nil
	}
	for start < end {
		isNull, stop := a.IsNull(start), end
		if a.NullN() > 0 {
			for stop = start + 1; stop < end && a.IsNull(stop) == isNull; {
				stop++
			}
		}
		if isNull {
			v.AppendNulls(stop - start)
		} else if err := appendPresent(v, t, a, start, stop); err != nil {
			return err
		}
		start = stop
	}
	return nil
}

func appendPresent(v *column.Vector, t iceberg.Type, a arrow.Array, start, end int) error {
	switch a := a.(type) {
	case *array.Struct:
		return appendFields(v.Children, t.(iceberg.NestedType).Fields(), a.DataType().(*arrow.StructType).Fields(), a.Field, start, end)
	case array.ListLike:
		return appendItems(v, t.(iceberg.NestedType).Fields(), a, start, end)
	}
	appendRow := rowAppender(v, a)
	if appendRow == nil {
		return fmt.Errorf("cannot read %s as %s", a.DataType(), t)
	}
	for row := start; row < end; row++ {
		appendRow(row)
	}
	return nil
}

func appendItems(v *column.Vector, fields []iceberg.NestedField, a array.ListLike, start, end int) error {
	parts := []arrow.Array{a.ListValues()}
	if m, isMap := a.(*array.Map); isMap {
		parts = []arrow.Array{m.Keys(), m.Items()}
	}
	first, _ := a.ValueOffsets(start)
	last, before := first, int64(v.Children[0].Len())
	for row := start; row < end; row++ {
		_, last = a.ValueOffsets(row)
		v.Ends = append(v.Ends, int32(before+last-first))
	}
	for i, part := range parts {
		if err := appendArray(v.Children[i], fields[i].Type, part, int(first), int(last)); err != nil {
			return err
		}
	}
	return nil
}

func rowAppender(v *column.Vector, a arrow.Array) func(row int) {
	switch a := a.(type) {
	case interface{ Value(int) string }:
		return func(row int) { v.AppendString(a.Value(row)) }
	case interface{ Value(int) []byte }:
		return func(row int) { v.AppendBytes(a.Value(row)) }
	case *array.Boolean:
		return func(row int) { v.AppendBool(a.Value(row)) }
	case *array.Int32:
		return func(row int) { v.AppendInt(int64(a.Value(row))) }
	case *array.Int64:
		return func(row int) { v.AppendInt(a.Value(row)) }
	case *array.Date32:
		return func(row int) { v.AppendInt(int64(a.Value(row))) }
	case *array.Timestamp:
		return func(row int) { v.AppendInt(int64(a.Value(row))) }
	case *array.Float64:
		return func(row int) { v.AppendDouble(a.Value(row)) }
	case *array.Decimal128:
		if v.Kind == column.Wide {
			return func(row int) { v.AppendWide(a.Value(row).HighBits(), a.Value(row).LowBits()) }
		}
		return func(row int) { v.AppendInt(int64(a.Value(row).LowBits())) }
	}
	return nil
}
