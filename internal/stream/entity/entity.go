// Package entity tells whether the fact table has a newer state of an event's entity.
package entity

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

// State is what `entity` knows a fact by.
type State struct {
	Key xxh3.Uint128
	// Order sorts as the column's values do. It is empty if the order or a part of the key is null.
	Order string
}

// Entities reads the states of facts.
type Entities struct {
	// fields are the key's columns, and then the order's.
	fields []iceberg.NestedField
	// columns has their places among the contract's.
	columns []int
	scratch []byte
}

// NewEntities takes a contract with an `entity`.
func NewEntities(c *contract.Contract) *Entities {
	e, all := &Entities{}, schemas.Facts(c).Fields
	for _, name := range append(slices.Clone(c.Entity.Key), c.Entity.Order) {
		i := slices.IndexFunc(all, func(f iceberg.NestedField) bool { return f.Name == name })
		e.fields, e.columns = append(e.fields, all[i]), append(e.columns, i)
	}
	return e
}

// StateOf returns the state in a row of the contract's columns.
func (e *Entities) StateOf(columns []*column.Vector, row int) State {
	vectors := make([]*column.Vector, 0, 4)
	for _, i := range e.columns {
		vectors = append(vectors, columns[i])
	}
	key, order := e.state(vectors, row)
	return State{key, string(order)}
}

// state takes the vectors of fields. The order is good until the next call.
func (e *Entities) state(vectors []*column.Vector, row int) (key xxh3.Uint128, order []byte) {
	e.scratch = e.scratch[:0]
	last := len(vectors) - 1
	for i, v := range vectors {
		if v.IsNull(row) {
			return key, nil
		}
		if i == last {
			key, e.scratch = xxh3.Hash128(e.scratch), append(e.scratch[:0], 0) // so that an empty text is an order
		}
		start := len(e.scratch)
		e.scratch = appendSortable(e.scratch, v, row, e.fields[i].Type)
		if i < last {
			e.scratch = binary.AppendUvarint(e.scratch, uint64(len(e.scratch)-start))
		}
	}
	return key, e.scratch
}

// appendSortable appends bytes that sort as a value does, and stay the same when its column is widened.
func appendSortable(out []byte, v *column.Vector, row int, t iceberg.Type) []byte {
	if v.Kind == column.Bytes || v.Kind == column.Constant {
		return append(out, v.Bytes(row)...)
	}
	high, low := v.Unscaled(row)
	if _, isDouble := t.(iceberg.Float64Type); isDouble && high < 0 {
		low ^= math.MaxInt64
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(out, uint64(high)^1<<63), low)
}

// each calls visit with the state of each row of some fact files that has one.
func (e *Entities) each(ctx context.Context, t *lake.Table, tasks []lake.Task, visit func(key xxh3.Uint128, order []byte)) error {
	var names []string
	for _, f := range e.fields {
		names = append(names, f.Name)
	}
	return t.ReadColumns(ctx, tasks, names, func(vectors []*column.Vector, row int) {
		if key, order := e.state(vectors, row); order != nil {
			visit(key, order)
		}
	})
}

// notBefore is a filter for the facts whose order may be at or after a state's, if that is a whole number or a time.
func (e *Entities) notBefore(t *lake.Table, order string) iceberg.BooleanExpression {
	field, exists := t.Schema().FindFieldByNameCaseInsensitive(e.fields[len(e.fields)-1].Name)
	// iceberg-go cannot compare a long with the bounds of files from when it was an int.
	wasOther := slices.ContainsFunc(t.Metadata().Schemas(), func(earlier *iceberg.Schema) bool {
		then, had := earlier.FindFieldByID(field.ID)
		return exists && had && !then.Type.Equals(field.Type)
	})
	if exists && !wasOther && slices.Contains([]string{"int", "long", "date", "timestamp", "timestamptz"}, field.Type.Type()) {
		least := int64(binary.BigEndian.Uint64([]byte(order[len(order)-8:])))
		if field.Type.Type() == "date" {
			return iceberg.GreaterThanEqual(iceberg.Reference(field.Name), iceberg.Date(least))
		} else if field.Type.Type() != "int" || int64(int32(least)) == least {
			return iceberg.GreaterThanEqual(iceberg.Reference(field.Name), least)
		}
	}
	return nil
}

// Judge finds which states the fact table has overtaken, all against one version of it.
type Judge struct {
	*Entities
	Facts *lake.Table // nil if there is none
}

// Sequence names the version of the fact table, for a claim's Judged.
func (j *Judge) Sequence() int64 {
	if j.Facts == nil {
		return 0
	}
	return j.Facts.Sequence()
}

// Overtaken reports, for each state, whether the table has one of its entity that is the same or later.
func (j *Judge) Overtaken(ctx context.Context, states []State) ([]bool, error) {
	overtaken, latest, least := make([]bool, len(states)), map[xxh3.Uint128]string{}, ""
	for _, s := range states {
		if s.Order != "" {
			latest[s.Key] = ""
			if least == "" || s.Order < least {
				least = s.Order
			}
		}
	}
	if j.Facts == nil || least == "" {
		return overtaken, nil
	}
	tasks, err := j.Facts.Tasks(ctx, j.notBefore(j.Facts, least))
	if err != nil {
		return nil, err
	}
	err = j.each(ctx, j.Facts, tasks, func(key xxh3.Uint128, order []byte) {
		if known, matters := latest[key]; matters && string(order) > known {
			latest[key] = string(order)
		}
	})
	for i, s := range states {
		overtaken[i] = s.Order != "" && latest[s.Key] >= s.Order
	}
	return overtaken, err
}

// Overtakes reports whether a fact in some added files is as late as a fact of the same entity in a unit's own files.
func (e *Entities) Overtakes(ctx context.Context, facts *lake.Table, added, own []lake.Task) (overtaken bool, err error) {
	earliest := map[xxh3.Uint128]string{}
	err = e.each(ctx, facts, own, func(key xxh3.Uint128, order []byte) {
		if known, isKnown := earliest[key]; !isKnown || string(order) < known {
			earliest[key] = string(order)
		}
	})
	if err != nil {
		return false, err
	}
	err = e.each(ctx, facts, added, func(key xxh3.Uint128, order []byte) {
		known, isKnown := earliest[key]
		overtaken = overtaken || isKnown && string(order) >= known
	})
	return overtaken, err
}
