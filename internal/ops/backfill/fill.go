package backfill

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/schemas"
)

// filler gives the null columns of kept rows the values that their _unknown has. It parses that as if it were the event.
type filler struct {
	table  *lake.Table
	parser *parser.Parser
	// columns has the table's index for each of the parser's fields, and unknown and source are those of its own columns, or -1.
	columns         []int
	unknown, source int
	// hashers has one for each hashed column, by its index.
	hashers map[int]*parser.Hasher
	// isOwn is nil if no other stream or program has written to the table.
	isOwn map[string]bool
}

// newFiller returns nil if there is nothing to fill from.
func newFiller(opened *stream.Stream, m stream.Snapshot, t *lake.Table) (f *filler, err error) {
	indexOf := func(name string) int {
		return slices.IndexFunc(t.Schema().Fields(), func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
	}
	f = &filler{table: t, unknown: indexOf(contract.UnknownColumn), source: indexOf("_source")}
	own, balance := opened.Contract.ForTable(t.Name), m.BalanceOf(t)
	if balance.Others+balance.Missing > 0 {
		f.isOwn = map[string]bool{}
		for _, track := range m.Tracks {
			f.isOwn[track.URI] = true
		}
	}
	if own == nil || f.unknown < 0 && !own.HasPrivate() || f.isOwn != nil && f.source < 0 {
		return nil, nil //nolint:nilnil // no filler is needed
	}
	f.hashers = map[int]*parser.Hasher{}
	for _, field := range own.Fields {
		if at := indexOf(field.Name); field.HashWith != "" && at >= 0 {
			if f.hashers[at], err = parser.NewHasher(&field); err != nil {
				return nil, err
			}
		}
	}
	c := &contract.Contract{Tables: own.Tables, Format: contract.JSONFormat, Unknown: contract.Keep, MaxRecordBytes: own.MaxRecordBytes}
	for _, field := range own.With(m.AddedBy(opened.Contract)[t.Name]).ReadFields() {
		at := indexOf(field.Name)
		isWhole := slices.ContainsFunc(field.From, func(p contract.Path) bool { return len(p) == 0 })
		// A column that a dry run has not added counts as null.
		if field.From != nil && !isWhole && (at < 0 || hasShape(t.Schema().Field(at).Type, schemas.TypeOf(&field))) {
			field.Optional, field.Default = true, ""
			c.Fields, f.columns = append(c.Fields, field), append(f.columns, at)
		}
	}
	f.parser, err = parser.New(c, opened.Spec().ParserOptions())
	return f, err
}

// hasShape reports whether a stored type has the parts of a parsed one, in their order.
func hasShape(stored, parsed iceberg.Type) bool {
	a, isNested := stored.(iceberg.NestedType)
	b, isToo := parsed.(iceberg.NestedType)
	if !isNested || !isToo {
		return stored.Equals(parsed)
	}
	return slices.EqualFunc(a.Fields(), b.Fields(), func(a, b iceberg.NestedField) bool {
		return a.Name == b.Name && hasShape(a.Type, b.Type)
	})
}

// count returns how many of some rows of a file would be filled.
func (f *filler) count(ctx context.Context, task lake.Task, rows *roaring.Bitmap) (filled int64, err error) {
	err = f.table.Read(ctx, task, lake.Query{Fields: f.table.Schema().Fields()}, func(b *lake.Batch) error {
		if err := b.Load(); err != nil {
			return err
		}
		n, err := f.fill(ctx, slices.Clone(b.Vectors), b.Len, func(row int) bool { return rows.Contains(uint32(b.First) + uint32(row)) })
		filled += n
		return err
	})
	return filled, err
}

// fill replaces vectors of all the table's columns.
func (f *filler) fill(ctx context.Context, vectors []*column.Vector, length int, isKept func(row int) bool) (filled int64, err error) {
	mayFill := func(row int) bool {
		return isKept(row) && (f.isOwn == nil || f.isOwn[string(vectors[f.source].Bytes(row))])
	}
	hashed := f.hashClearValues(vectors, length, mayFill)
	if f.unknown >= 0 {
		filled, err = f.fillFromUnknown(ctx, vectors, length, mayFill)
	}
	return max(filled, hashed), err
}

// hashClearValues is for rows that landed before their column was hashed.
func (f *filler) hashClearValues(vectors []*column.Vector, length int, mayFill func(row int) bool) (rows int64) {
	for index, hasher := range f.hashers {
		in, out, hashed := vectors[index], column.For(iceberg.PrimitiveTypes.String), int64(0)
		for row := range length {
			if mayFill(row) && !in.IsNull(row) && !contract.IsHash(in.Bytes(row)) {
				hasher.Append(out, in, row)
				hashed++
			} else {
				out.AppendRow(in, row)
			}
		}
		vectors[index], rows = out, max(rows, hashed)
	}
	return rows
}

// fillFromUnknown leaves a row as it is if its _unknown does not fit the contract.
func (f *filler) fillFromUnknown(
	ctx context.Context, vectors []*column.Vector, length int, mayFill func(row int) bool,
) (filled int64, err error) {
	in, unknown := batch.Records{Stamp: batch.Stamp{Attempt: rand.Text()}, Replay: &batch.Replay{}}, vectors[f.unknown]
	for row := range length {
		if mayFill(row) && !unknown.IsNull(row) {
			in.Add(unknown.Bytes(row), batch.Origin{}, int64(row), nil)
		}
	}
	facts, _, tally := f.parser.Parse(ctx, &in)
	if tally.Abort != nil {
		return 0, tally.Abort
	} else if facts.Len() == 0 {
		return 0, nil
	}
	parsedAt := map[int]int{}
	for i, verdict := range tally.Verdicts {
		if verdict.Facts > 0 {
			parsedAt[int(in.Items[i].Offset)] = len(parsedAt)
		}
	}
	out := column.ForFields(f.table.Schema().Fields())
	for row := range length {
		for i, v := range out {
			v.AppendRow(vectors[i], row)
		}
		if at, isParsed := parsedAt[row]; isParsed && f.fillRow(out, row, facts.Tables[0].Columns, at) {
			filled++
		}
	}
	copy(vectors, out)
	return filled, nil
}

// fillRow changes the last row of out. Its _unknown loses the keys that were read, unless a column already had a value for one.
func (f *filler) fillRow(out []*column.Vector, row int, parsed []*column.Vector, at int) (isFilled bool) {
	set := func(index int, from *column.Vector) {
		out[index].Truncate(row)
		out[index].AppendRow(from, at)
	}
	tookAll := true
	for i, index := range f.columns {
		switch {
		case parsed[i].IsNull(at):
		case index < 0:
			isFilled = true
		case out[index].IsNull(row):
			set(index, parsed[i])
			isFilled = true
		default:
			tookAll = false
		}
	}
	if isFilled && tookAll {
		set(f.unknown, parsed[len(f.columns)])
	}
	return isFilled
}
