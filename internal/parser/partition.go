package parser

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
)

// floor is the least value of a column that has a partition.
type floor struct {
	*tables.Floor
	column   *column.Vector
	path     string
	mismatch *value.Mismatch
}

// addFloors makes a dead letter of each event whose partition value would not fit its type.
func (r *route) addFloors(partitions []contract.Partition) {
	for _, partition := range partitions {
		transform, err := iceberg.ParseTransform(partition.Transform)
		field, vector, path := r.columnAt(strings.Split(partition.Column, "."))
		if err != nil || field == nil {
			continue
		}
		if least := tables.FloorOf(transform, schemas.TypeOf(field)); least != nil {
			message := "expected at least " + least.String() +
				", which is the least that the partition " + partition.Transform + " can hold"
			r.floors = append(r.floors, floor{least, vector, path, &value.Mismatch{Code: failure.CodeRange, Message: message}})
		}
	}
}

// columnAt follows the names of a column and the structs around it. It also returns the path in the event.
// The field is nil if there is none.
func (r *route) columnAt(names []string) (field *contract.Field, vector *column.Vector, path string) {
	fields, vectors := slices.Concat(r.spec.Fields, r.spec.Added), r.columns
	path = "$"
	for _, name := range names {
		i := contract.IndexOf(fields, name)
		if i < 0 {
			return nil, nil, ""
		}
		field, vector = &fields[i], vectors[i]
		fields, vectors = field.Fields, vector.Children
		if paths := field.Paths(); len(paths) > 0 {
			path += paths[0].String()[1:]
		}
	}
	return field, vector, path
}

// checkFloors notes a problem for each column of the row in hand that is below its floor.
func (p *Parser) checkFloors() {
	for _, f := range p.floors {
		if f.IsAbove(f.column, p.rows) {
			p.problems.add(f.path, f.mismatch)
		}
	}
}
