package lake

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
)

// A projection says where a field's values come from in one file. It follows "Column Projection" in Iceberg's specification:
// the column with the field's id, an identity partition, the column that the name mapping gives, the initial default, or null.
//
// iceberg-go's reader leaves out the partition, and refuses a column that the mapping lacks and the timestamps of Hive.
type projection struct {
	iceberg.NestedField
	// index is the field's place among the file's fields at its level. If it is -1, constant has one row with the value of all.
	index    int
	constant *column.Vector
	children []projection
}

// noID stands for the id of a field that the table lacks, or that is not to be read.
const noID = -1

// withIDs gives wanted fields the ids and defaults of the table's fields of their names.
func withIDs(has, wants []iceberg.NestedField) []iceberg.NestedField {
	fields, find := slices.Clone(wants), byName(has)
	for k, want := range wants {
		i := find(want.Name)
		if i < 0 {
			fields[k].ID, fields[k].InitialDefault = noID, nil
			continue
		}
		fields[k].ID, fields[k].InitialDefault = has[i].ID, has[i].InitialDefault
		if nested, ok := has[i].Type.(iceberg.NestedType); ok && has[i].Type.Type() == want.Type.Type() {
			fields[k].Type = withFields(nested, withIDs(nested.Fields(), want.Type.(iceberg.NestedType).Fields()))
		}
	}
	return fields
}

// byName returns what finds a field's index, or -1. It ignores case, as most engines do, unless a name is there as it is spelt.
func byName(fields []iceberg.NestedField) func(name string) int {
	exact, folded := make(map[string]int, len(fields)), make(map[string]int, len(fields))
	for i, f := range slices.Backward(fields) {
		exact[f.Name], folded[strings.ToLower(f.Name)] = i, i
	}
	return func(name string) int {
		if i, isThere := exact[name]; isThere {
			return i
		}
		if i, isThere := folded[strings.ToLower(name)]; isThere {
			return i
		}
		return -1
	}
}

// partitionValues has, by field id, the values that a file's identity partitions give to all its rows.
type partitionValues map[int]any

func (t *Table) partitionValuesOf(file iceberg.DataFile) partitionValues {
	values, partition := partitionValues{}, file.Partition()
	if spec := t.Metadata().PartitionSpecByID(int(file.SpecID())); spec != nil {
		for _, f := range spec.Fields() {
			if value, isThere := partition[f.FieldID]; isThere && f.Transform.Equals(iceberg.IdentityTransform{}) {
				values[f.SourceID()] = value
			}
		}
	}
	return values
}

var errNoIDs = fault.Permanentf("its columns have no field ids, and the table has no schema.name-mapping.default; set that property")

// projectFile takes a file's top-level fields.
func (t *Table) projectFile(file iceberg.DataFile, fields []iceberg.NestedField, stored []pqarrow.SchemaField) ([]projection, error) {
	mapping := t.Metadata().NameMapping()
	if mapping == nil && !slices.ContainsFunc(stored, func(f pqarrow.SchemaField) bool { return storedID(f) != noID }) {
		return nil, errNoIDs // engines differ on what such a file holds, so a copy could lose it all
	}
	return t.partitionValuesOf(file).project(fields, stored, mapping)
}

func storedID(f pqarrow.SchemaField) int {
	text, _ := f.Field.Metadata.GetValue("PARQUET:field_id")
	if id, err := strconv.Atoi(text); err == nil && id >= 0 {
		return id
	}
	return noID
}

// project takes the fields of a file or of a struct in it.
func (values partitionValues) project(
	fields []iceberg.NestedField, stored []pqarrow.SchemaField, mapping []iceberg.MappedField,
) ([]projection, error) {
	mapped := map[string]iceberg.MappedField{}
	for _, m := range mapping {
		for _, name := range m.Names {
			mapped[name] = m
		}
	}
	places := map[int]int{}
	for i, f := range stored {
		if id := storedID(f); id != noID {
			places[id] = i
		} else if id := mapped[f.Field.Name].FieldID; id != nil && values[*id] == nil {
			places[*id] = i
		}
	}
	projections := make([]projection, len(fields))
	for k, f := range fields {
		var err error
		if i, isStored := places[f.ID]; isStored {
			projections[k], err = values.projectStored(f, i, stored[i], mapped[stored[i].Field.Name])
		} else {
			projections[k] = projection{NestedField: f, index: -1, constant: column.For(f.Type)}
			err = values.appendAbsent(projections[k].constant, f)
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", f.Name, err)
		}
	}
	return projections, nil
}

func (values partitionValues) projectStored(
	f iceberg.NestedField, index int, stored pqarrow.SchemaField, mapping iceberg.MappedField,
) (projection, error) {
	p, parts := projection{NestedField: f, index: index}, stored.Children
	nested, isNested := f.Type.(iceberg.NestedType)
	switch kind := stored.Field.Type.ID(); {
	case !isNested || kind == arrow.NULL:
		return p, nil
	case kind == arrow.STRUCT && nested.Type() == "struct":
		var err error
		p.children, err = values.project(nested.Fields(), parts, mapping.Fields)
		return p, err
	case kind == arrow.MAP && nested.Type() == "map":
		parts = parts[0].Children
	case kind != arrow.LIST || nested.Type() != "list":
		return p, fmt.Errorf("cannot read %s as a %s", stored.Field.Type, nested.Type())
	}
	for i, part := range nested.Fields() { // an element, a key and a value are known by their places
		var partMapping iceberg.MappedField
		if m := mapping.GetField(part.Name); m != nil {
			partMapping = *m
		}
		child, err := values.projectStored(part, i, parts[i], partMapping)
		if err != nil {
			return p, err
		}
		p.children = append(p.children, child)
	}
	return p, nil
}

// appendAbsent appends the value of a field that a file lacks.
func (values partitionValues) appendAbsent(v *column.Vector, f iceberg.NestedField) error {
	if value, isPartition := values[f.ID]; isPartition {
		return appendConstant(v, value)
	}
	switch {
	case !values.fills(f):
		v.AppendNull()
	case v.Kind == column.Struct:
		for i, child := range f.Type.(iceberg.NestedType).Fields() {
			if err := values.appendAbsent(v.Children[i], child); err != nil {
				return err
			}
		}
	default:
		value, err := defaultOf(f)
		if err != nil {
			return err
		}
		return appendConstant(v, value)
	}
	return nil
}

// fills reports whether a field has a value other than null in a file that lacks it.
func (values partitionValues) fills(f iceberg.NestedField) bool {
	return f.ID != noID && (f.InitialDefault != nil || values.isWithin(f))
}

// isWithin reports whether a field, or one within it, has a partition's value.
func (values partitionValues) isWithin(f iceberg.NestedField) bool {
	inner, isStruct := f.Type.(*iceberg.StructType)
	return values[f.ID] != nil || isStruct && slices.ContainsFunc(inner.FieldList, values.isWithin)
}
