package past

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

// Identity tells which row of the fact table an event became, by a hash of the columns that parsing it again must give alike.
type Identity struct {
	// Contract is the stream's with lineage, so that each fact says where its event is.
	Contract *contract.Contract
	// IsSameContract is set if no other has landed events. Without that or HasIDs, two events may hash alike.
	IsSameContract, HasIDs bool

	// fields are the table's, and columns their places among Contract's.
	fields  []iceberg.NestedField
	columns []int
}

// NewIdentity takes a moment with a fact table, and its files.
func NewIdentity(c *contract.Contract, m icebergio.Moment, tasks []lake.Task) *Identity {
	id := &Identity{Contract: c.ForComparing(), IsSameContract: slices.Equal(m.Last.Versions, []string{c.Version()})}
	id.Contract.Lineage = true
	idField, exists := m.Facts.Schema().FindFieldByName("_id")
	id.HasIDs = exists && !slices.ContainsFunc(tasks, func(task lake.Task) bool {
		nulls, isKnown := task.File.NullValueCounts()[idField.ID]
		return !isKnown || nulls > 0
	})
	own := len(c.EventFields())
	pick := func(takes func(i int, stored iceberg.NestedField) bool) {
		for i, f := range tables.Facts(id.Contract).Fields {
			if stored, exists := m.Facts.Schema().FindFieldByNameCaseInsensitive(f.Name); exists && takes(i, stored) {
				id.fields, id.columns = append(id.fields, stored), append(id.columns, i)
			}
		}
	}
	pick(func(i int, stored iceberg.NestedField) bool {
		if _, isNested := stored.Type.(iceberg.NestedType); i < own && !id.IsSameContract { // older rows lack what was added since
			return !id.HasIDs && stored.Required && !isNested
		}
		return i < own || id.HasIDs && stored.ID == idField.ID
	})
	if id.fields == nil {
		pick(func(i int, _ iceberg.NestedField) bool { return i < own })
	}
	return id
}

// Hasher is an Identity for one goroutine.
type Hasher struct {
	*Identity
	key []byte
}

// OfFact hashes a row of Parse's columns.
func (h *Hasher) OfFact(columns []*column.Vector, row int) uint64 {
	h.key = h.key[:0]
	for _, i := range h.columns {
		h.key = columns[i].AppendKey(h.key, row)
	}
	return xxh3.Hash(h.key)
}

// OfStored hashes a row of vectors that were read as fields.
func (h *Hasher) OfStored(fields []iceberg.NestedField, vectors []*column.Vector, row int) uint64 {
	h.key = h.key[:0]
	for _, own := range h.fields {
		h.key = vectors[slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == own.ID })].AppendKey(h.key, row)
	}
	return xxh3.Hash(h.key)
}

// EachStored visits the hash of each row of a file.
func (id *Identity) EachStored(ctx context.Context, t *lake.Table, task lake.Task, visit func(uint64)) error {
	h := Hasher{Identity: id}
	return t.Read(ctx, task, lake.Query{Fields: id.fields}, func(b *lake.Batch) error {
		err := b.Load()
		for row := 0; row < b.Len && err == nil; row++ {
			visit(h.OfStored(id.fields, b.Vectors, row))
		}
		return err
	})
}

// PlaceOf returns where the event is of a row of Parse's columns, with lineage.
func PlaceOf(columns []*column.Vector, row int) (source string, offset int64, index int) {
	lineage := columns[len(columns)-len(contract.LineageColumns()):]
	if index = failure.NoIndex; !lineage[3].IsNull(row) {
		index = int(lineage[3].Ints[row])
	}
	return string(lineage[1].Bytes(row)), lineage[2].Ints[row], index
}
