package current

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser/expr"
)

// sink takes the first rows of vectors that have a view's layout.
type sink func(vectors []*column.Vector, rows int) error

// eachElected gives a sink the rows that have won, but for those which say that their key is gone.
// A row that lacks values goes by way of a mender.
func (e *election) eachElected(ctx context.Context, m *mender, out sink) error {
	s, rows := selection{e.facts, slices.Clone(e.layout.Fields)}, column.ForFields(e.layout.Fields)
	var op, unavailable int
	if e.isMirror {
		op, unavailable = s.add(contract.OpColumn, types.String), s.add(contract.UnavailableColumn, unavailableType)
	}
	deleted, err := e.deletedRule(rows)
	if err != nil {
		return err
	}
	for i, task := range e.tasks {
		next := e.elected[i].Iterator()
		if !next.HasNext() {
			continue
		}
		err := e.facts.Read(ctx, task, lake.Query{Fields: s.fields}, func(b *lake.Batch) (err error) {
			column.Truncate(rows, 0)
			n := 0
			for next.HasNext() && int64(next.PeekNext()) < b.First+int64(b.Len) && err == nil {
				row := int(int64(next.Next()) - b.First)
				switch err = b.Load(); {
				case err != nil || e.isMirror && string(b.Vectors[op].Bytes(row)) == string(opDelete):
				case e.isMirror && lacks(b.Vectors[unavailable], row, ""):
					err = m.hold(ctx, b.Vectors, b.Vectors[unavailable], row)
				default:
					appendRow(rows, b.Vectors, row)
					if deleted != nil && deleted.Check(0, n) == expr.True {
						column.Truncate(rows, n)
					} else {
						n++
					}
				}
			}
			if err != nil || n == 0 {
				return err
			}
			return out(rows, n)
		})
		if err != nil {
			return err
		}
	}
	return m.mend(ctx)
}

func appendRow(to, from []*column.Vector, row int) {
	for i, v := range to {
		v.AppendRow(from[i], row)
	}
}

// deletedRule compiles `deleted` for vectors of the layout, or returns nil.
func (v *view) deletedRule(rows []*column.Vector) (*expr.Rules, error) {
	if v.Deleted == nil {
		return nil, nil //nolint:nilnil // there is no rule
	}
	c := *v.Contract
	c.Fields, c.Rules = nil, []contract.Expression{*v.Deleted}
	for _, f := range v.layout.Fields {
		c.Fields = append(c.Fields, fieldOf(f))
	}
	return expr.NewRules(&c, rows)
}

// fieldOf describes a column for CEL. The table's may be wider than the contract's, or have more parts.
func fieldOf(stored iceberg.NestedField) contract.Field {
	f := contract.Field{Name: stored.Name, Optional: true, Type: contract.Type(stored.Type.Type())}
	switch t := stored.Type.(type) {
	case iceberg.DecimalType:
		f.Type, f.Precision, f.Scale = contract.Decimal, t.Precision(), t.Scale()
	case iceberg.TimestampTzType:
		f.Type = contract.Timestamp
	case iceberg.Float32Type:
		f.Type = contract.Double
	case iceberg.FixedType, iceberg.UUIDType:
		f.Type = contract.Binary
	case *iceberg.StructType:
		for _, part := range t.FieldList {
			f.Fields = append(f.Fields, fieldOf(part))
		}
	case iceberg.NestedType:
		f.Of = new(fieldOf(t.Fields()[len(t.Fields())-1]))
	}
	return f
}
