package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
)

// deletes tells which rows of one data file other engines have deleted.
type deletes struct {
	positions *dv.RoaringPositionBitmap
	// fields are to be read along with the data file's rows, for equalities to compare.
	fields     []iceberg.NestedField
	equalities []*equality

	// position is the number of the next row in the data file.
	position uint64
	live     []int
	key      []byte
}

// equality has the keys of the equality deletes that compare the same columns.
type equality struct {
	ids []int
	// first is the place of the first of those columns in the fields of deletes.
	first int
	keys  map[string]bool
}

// positionFields are the columns of a position delete file, with the ids that the specification reserves.
var positionFields = []iceberg.NestedField{
	{ID: 2147483546, Name: "file_path", Type: iceberg.PrimitiveTypes.String},
	{ID: 2147483545, Name: "pos", Type: iceberg.PrimitiveTypes.Int64},
}

func (t *Table) loadDeletes(ctx context.Context, task Task) (*deletes, error) {
	d := &deletes{positions: dv.NewRoaringPositionBitmap()}
	for _, file := range task.DeletionVectorFiles {
		vector, err := dv.ReadDV(t.fs, file)
		if err != nil {
			return nil, cannotRead(Task{File: file}, err)
		}
		d.positions.Or(vector)
	}
	path := task.File.FilePath()
	for _, file := range task.DeleteFiles {
		err := t.eachDelete(ctx, file, positionFields, func(vectors []*column.Vector, row int) {
			if string(vectors[0].Bytes(row)) == path {
				d.positions.Set(uint64(vectors[1].Ints[row]))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, file := range task.EqualityDeleteFiles {
		e, err := d.equalityOn(t, file.EqualityFieldIDs())
		if err != nil {
			return nil, cannotRead(Task{File: file}, err)
		}
		err = t.eachDelete(ctx, file, d.fields[e.first:][:len(e.ids)], func(vectors []*column.Vector, row int) {
			e.keys[string(d.keyOf(vectors, row))] = true
		})
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (t *Table) eachDelete(
	ctx context.Context, of iceberg.DataFile, fields []iceberg.NestedField, visit func([]*column.Vector, int),
) error {
	return t.withFile(of, func(file *parquet.File) error {
		return t.scan(ctx, of, file, fields, func(s *scanner) error {
			for row := range s.rows {
				visit(s.vectors, row)
			}
			return nil
		})
	})
}

func (d *deletes) equalityOn(t *Table, ids []int) (*equality, error) {
	if i := slices.IndexFunc(d.equalities, func(e *equality) bool { return slices.Equal(e.ids, ids) }); i >= 0 {
		return d.equalities[i], nil
	}
	if len(ids) == 0 {
		return nil, errNoEqualityIDs
	}
	e := &equality{ids: ids, first: len(d.fields), keys: map[string]bool{}}
	for _, id := range ids {
		field, exists := t.fieldAround(id)
		if !exists {
			return nil, fmt.Errorf("it compares the field %d, which no schema of %s has", id, t.Name)
		}
		d.fields = append(d.fields, field)
	}
	d.equalities = append(d.equalities, e)
	return e, nil
}

var errNoEqualityIDs = errors.New("it is an equality delete that compares no column")

// fieldAround returns the top-level field that is, or holds only, the field with an id.
// It looks at older schemas too, since an equality delete outlives a column that was dropped.
func (t *Table) fieldAround(id int) (iceberg.NestedField, bool) {
	for _, schema := range slices.Backward(append(slices.Clone(t.Metadata().Schemas()), t.Schema())) {
		if fields := schema.Fields(); pathTo(fields, id) != nil {
			return only(fields, pathTo(fields, id)), true
		}
	}
	return iceberg.NestedField{}, false
}

// pathTo returns the places of the structs down to a field, and then its own, or nil.
func pathTo(fields []iceberg.NestedField, id int) []int {
	for i, f := range fields {
		if f.ID == id {
			return []int{i}
		}
		if inner, ok := f.Type.(*iceberg.StructType); ok {
			if rest := pathTo(inner.FieldList, id); rest != nil {
				return append([]int{i}, rest...)
			}
		}
	}
	return nil
}

// only returns the field at the start of a path, without all in it that is off the path.
func only(fields []iceberg.NestedField, path []int) iceberg.NestedField {
	f := fields[path[0]]
	if len(path) > 1 {
		f.Type = &iceberg.StructType{FieldList: []iceberg.NestedField{only(f.Type.(*iceberg.StructType).FieldList, path[1:])}}
	}
	return f
}

// keyOf returns bytes that are good until the next call.
func (d *deletes) keyOf(vectors []*column.Vector, row int) []byte {
	d.key = d.key[:0]
	for _, v := range vectors {
		for v.Kind == column.Struct {
			v = v.Children[0]
		}
		d.key = v.AppendKey(d.key, row)
	}
	return d.key
}

// liveRows takes the vectors of d.fields for the data file's next rows, and lists those of them that are not deleted.
func (d *deletes) liveRows(vectors []*column.Vector, rows int) []int {
	d.live = d.live[:0]
	hasPositions := !d.positions.IsEmpty()
	for row := range rows {
		isDeleted := hasPositions && d.positions.Contains(d.position+uint64(row))
		for _, e := range d.equalities {
			isDeleted = isDeleted || e.keys[string(d.keyOf(vectors[e.first:][:len(e.ids)], row))]
		}
		if !isDeleted {
			d.live = append(d.live, row)
		}
	}
	d.position += uint64(rows)
	return d.live
}
