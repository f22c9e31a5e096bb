package lake

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/column"
)

// readWithArrow reads what package parquet cannot: another engine's files, changed types, and deletes.
func (t *Table) readWithArrow(ctx context.Context, task Task, q Query, batchRows int, visit func(*Batch) error) error {
	var selected []string
	for _, f := range t.Schema().Fields() {
		if i := indexOf(q.Fields, f.Name); i >= 0 && q.wants(i) {
			selected = append(selected, f.Name)
		}
	}
	scan := t.Scan(table.WithSelectedFields(selected...), table.WithArrowBatchSize(batchRows), table.WithMaxConcurrency(1))
	_, records, err := scan.ReadTasks(ctx, []Task{task})
	if err != nil {
		return cannotRead(task, err)
	}
	b := &Batch{Vectors: column.ForFields(q.Fields)}
	for record, err := range records {
		if err != nil {
			return cannotRead(task, err)
		}
		b.First, b.Len = b.First+int64(b.Len), int(record.NumRows())
		for _, v := range b.Vectors {
			v.Reset()
		}
		err = appendFields(b.Vectors, q.Fields, record.Schema().Fields(), record.Column, 0, b.Len)
		record.Release()
		if err == nil && b.Len > 0 {
			err = visit(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
