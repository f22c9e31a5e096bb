// Package tables describes the layout that a table should have, and fills its columns.
package tables

import (
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
)

// Layout is what sluice wants of a table. Its fields have no ids: a table gives those.
type Layout struct {
	Fields []iceberg.NestedField
	// Partition is nil if the table may keep the partitioning that it has.
	Partition []contract.Partition
	// Private names columns whose values must not be copied into statistics.
	Private []string
	// Renamed has the earlier names of columns, by their dotted paths.
	Renamed map[string]string
}

// Required returns a column that has no nulls.
func Required(name string, t iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{Name: name, Type: t, Required: true}
}

// Optional returns a column that may have nulls.
func Optional(name string, t iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{Name: name, Type: t}
}
