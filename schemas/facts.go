// Package schemas gives the Iceberg columns of a stream's tables: facts, dead letters and ledger.
//
// It takes internal types, and is no part of the library's API.
package schemas

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/tables"
)

var types = iceberg.PrimitiveTypes

// Facts returns the fields of a table's contract, then those added, and _unknown and the lineage columns if it asks for them.
func Facts(c *contract.Contract) tables.Layout {
	layout := tables.Layout{Fields: fieldsOf(slices.Concat(c.Fields, c.Added)), Partition: c.Partition, Renamed: map[string]string{}}
	for i := range c.Fields {
		noteRenames(layout.Renamed, c.Fields[i].Name, &c.Fields[i])
		if c.Fields[i].Private {
			layout.Private = appendLeaves(layout.Private, c.Fields[i].Name, &c.Fields[i])
		}
	}
	isPartial := c.TakesTombstones() || c.Mirror != nil // a fact may have only its key
	for i := range c.Fields {
		layout.Fields[i].Required = layout.Fields[i].Required && (!isPartial || c.Fields[i].IsInTombstones())
	}
	if c.KeepsUnread() {
		layout.Fields = append(layout.Fields, tables.Optional(contract.UnknownColumn, types.String))
		layout.Private = append(layout.Private, contract.UnknownColumn)
	}
	if c.Lineage {
		lineageTypes := []iceberg.Type{types.String, types.String, types.Int64, types.Int32, types.String, types.TimestampTz}
		for i, name := range contract.LineageColumns() {
			layout.Fields = append(layout.Fields, tables.Optional(name, lineageTypes[i]))
		}
	}
	return layout
}

// appendLeaves appends the dotted names of a column and of all its parts, since statistics are kept for each.
func appendLeaves(names []string, path string, f *contract.Field) []string {
	names = append(names, path)
	for _, part := range f.Parts() {
		names = appendLeaves(names, path+"."+cmp.Or(part.Name, "element"), &part)
	}
	return names
}

func noteRenames(renamed map[string]string, path string, f *contract.Field) {
	if f.RenamedFrom != "" {
		renamed[path] = f.RenamedFrom
	}
	switch f.Type {
	case contract.List:
		noteRenames(renamed, path+".element", f.Of)
	case contract.Map:
		noteRenames(renamed, path+".value", f.Of)
	default:
	}
	for i := range f.Fields {
		noteRenames(renamed, path+"."+f.Fields[i].Name, &f.Fields[i])
	}
}

func fieldsOf(fields []contract.Field) []iceberg.NestedField {
	columns := make([]iceberg.NestedField, len(fields))
	for i, f := range fields {
		columns[i] = iceberg.NestedField{Name: f.Name, Type: TypeOf(&f), Required: !f.Optional}
	}
	return columns
}

// TypeOf returns the Iceberg type of a field.
func TypeOf(f *contract.Field) iceberg.Type {
	switch f.Stored().Type {
	case contract.Int:
		return types.Int32
	case contract.Long:
		return types.Int64
	case contract.Decimal:
		return iceberg.DecimalTypeOf(f.Precision, f.Scale)
	case contract.Double:
		return types.Float64
	case contract.Boolean:
		return types.Bool
	case contract.Timestamp:
		return types.TimestampTz
	case contract.LocalTimestamp:
		return types.Timestamp
	case contract.Date:
		return types.Date
	case contract.Binary:
		return types.Binary
	case contract.List:
		return &iceberg.ListType{Element: TypeOf(f.Of), ElementRequired: !f.Of.Optional}
	case contract.Map:
		return &iceberg.MapType{KeyType: types.String, ValueType: TypeOf(f.Of), ValueRequired: !f.Of.Optional}
	case contract.Struct:
		return &iceberg.StructType{FieldList: fieldsOf(f.Fields)}
	default:
		return types.String
	}
}
