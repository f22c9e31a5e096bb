// Package tables gives the Iceberg columns of the fact and dead-letter tables.
package tables

import (
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/schemas/contract"
)

var types = iceberg.PrimitiveTypes

// Layout is what sluice wants of a table. Its fields have no ids: a table gives those.
type Layout struct {
	Fields []iceberg.NestedField
	// Partition is nil if the table may keep the partitioning that it has.
	Partition []contract.Partition
	// Private names columns whose values must not be copied into statistics.
	Private []string
}

// Required returns a column that has no nulls.
func Required(name string, t iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{Name: name, Type: t, Required: true}
}

// Optional returns a column that may have nulls.
func Optional(name string, t iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{Name: name, Type: t}
}

// Facts returns a contract's fields, then _unknown and the lineage columns if it asks for them.
func Facts(c *contract.Contract) Layout {
	layout := Layout{Fields: fieldsOf(c.Fields), Partition: c.Partition}
	if c.Unknown == contract.Keep {
		layout.Fields = append(layout.Fields, Optional(contract.UnknownColumn, types.String))
		layout.Private = []string{contract.UnknownColumn}
	}
	if c.Lineage {
		lineageTypes := []iceberg.Type{types.String, types.String, types.Int64, types.Int32, types.String, types.TimestampTz}
		for i, name := range contract.LineageColumns() {
			layout.Fields = append(layout.Fields, Optional(name, lineageTypes[i]))
		}
	}
	return layout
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
	switch f.Type {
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
