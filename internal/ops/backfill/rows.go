package backfill

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// rows reads those of one table that are in the range.
type rows struct {
	*outcomes.Table
	// fields has all that is read. time, offset and landed are indexes of it, or -1.
	fields               []iceberg.NestedField
	time, offset, landed int
	// first and end bound the range, in the unit of its column.
	first, end int64
	filter     iceberg.BooleanExpression
}

const dayMicros = 24 * 60 * 60 * 1_000_000

func (r Range) rowsOf(t *outcomes.Table) (*rows, error) {
	own := &rows{Table: t, fields: slices.Clone(t.Fields), time: -1, first: math.MinInt64, end: math.MaxInt64}
	own.offset, own.landed = own.add("_source_offset"), own.add("_ingest_time")
	if r == (Range{}) {
		return own, nil
	}
	for _, p := range t.Partitions() {
		f, _ := t.Schema().FindFieldByName(p.Column)
		if f.Type != nil && slices.Contains([]string{"timestamptz", "timestamp", "date"}, f.Type.Type()) && own.time < 0 {
			own.time = own.add(p.Column)
		}
	}
	if own.time < 0 {
		return nil, fault.Usagef("%s is not partitioned by a time, so --since and --until have no column; leave them out", t.Name)
	}
	column := own.fields[own.time]
	bound := func(micros int64, operation iceberg.Operation) int64 {
		var literal iceberg.Literal = iceberg.TimestampLiteral(micros)
		if column.Type.Type() == "date" { // a day counts by its start
			micros = int64(math.Ceil(float64(micros) / dayMicros))
			literal = iceberg.DateLiteral(micros)
		}
		own.filter = iceberg.NewAnd(cmp.Or[iceberg.BooleanExpression](own.filter, iceberg.AlwaysTrue{}),
			iceberg.LiteralPredicate(operation, iceberg.Reference(column.Name), literal))
		return micros
	}
	if !r.Since.IsZero() {
		own.first = bound(r.Since.UnixMicro(), iceberg.OpGTEQ)
	}
	if !r.Until.IsZero() {
		own.end = bound(r.Until.UnixMicro(), iceberg.OpLT)
	}
	return own, nil
}

// add returns the index of a top-level column among the fields, or -1 if the table lacks it.
func (r *rows) add(name string) int {
	isIt := func(f iceberg.NestedField) bool { return f.Name == name }
	if at := slices.IndexFunc(r.Schema().Fields(), isIt); at >= 0 && !slices.ContainsFunc(r.fields, isIt) {
		r.fields = append(r.fields, r.Schema().Field(at))
	}
	return slices.IndexFunc(r.fields, isIt)
}

// addUnread returns the indexes of the table's columns that the contract has no field for. Those that sluice makes itself do not count.
func (r *rows) addUnread(c *contract.Contract, m stream.Snapshot) (indexes []int) {
	own := c.ForTable(r.Name)
	if own == nil { // its route is gone, so its rows go elsewhere
		return nil
	}
	own = own.With(m.AddedBy(c)[r.Name])
	for _, stored := range r.Schema().Fields() {
		isIt := func(f contract.Field) bool {
			return strings.EqualFold(f.Name, stored.Name) || strings.EqualFold(f.RenamedFrom, stored.Name)
		}
		if !strings.HasPrefix(stored.Name, "_") && !slices.ContainsFunc(slices.Concat(own.Fields, own.Added), isIt) {
			indexes = append(indexes, r.add(stored.Name))
		}
	}
	return indexes
}

func (r *rows) holds(times *column.Vector, row int) bool {
	return !times.IsNull(row) && times.Ints[row] >= r.first && times.Ints[row] < r.end
}

// each visits the rows of a file that are in the range, with the hash of each.
func (r *rows) each(ctx context.Context, t *lake.Table, task lake.Task, visit func(b *lake.Batch, row int, hash uint64)) error {
	h := r.Hasher(r.fields)
	return t.Read(ctx, task, lake.Query{Fields: r.fields}, func(b *lake.Batch) error {
		err := b.Load()
		for row := 0; row < b.Len && err == nil; row++ {
			if r.time < 0 || r.holds(b.Vectors[r.time], row) {
				visit(b, row, h.Of(b.Vectors, row))
			}
		}
		return err
	})
}
