package outcomes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/schemas"
)

// Identity tells which row of the fact table an event became, by a hash of the columns that parsing it again must give alike.
// The ledger does not say which version of the contract landed an event, so each version gives a hash.
type Identity struct {
	// Readings has the contract as it is now, and then the other versions that have landed events.
	Readings []*Reading
	// Kept has all versions that are kept, for their repairs.
	Kept []contract.Kept
	// IsSameContract is set if no other version has landed events, and IsKnown if each that has is among the Readings.
	IsSameContract, IsKnown bool
	// HasIDs is set if each row has an _id. IsExact is set if the hash covers all that a row has of its event.
	HasIDs, IsExact bool
	// Fields are the table's columns that are hashed.
	Fields []iceberg.NestedField

	// stored has the table's columns, by their names in lower case.
	stored map[string]iceberg.NestedField
	table  *lake.Table
}

// Reading is a version of the contract by which to parse events again.
type Reading struct {
	// Contract has lineage, so that each fact says where its event is.
	Contract  *contract.Contract
	Version   string
	HasLanded bool

	// places has the index of each column, by its name in lower case. It lacks those whose values the table cannot have.
	places map[string]int
	// columns has the place of each of the identity's Fields, or -1.
	columns []int
}

// NewIdentity takes a snapshot with a fact table, and its files.
func NewIdentity(opened *stream.Stream, m stream.Snapshot, tasks []lake.Task) (*Identity, error) {
	kept, err := opened.KeptContracts(m)
	if err != nil {
		return nil, err
	}
	c, own, versions := opened.Contract, opened.Contract.Version(), m.Last.Versions
	id := &Identity{Kept: kept, IsSameContract: slices.Equal(versions, []string{own}), stored: map[string]iceberg.NestedField{}}
	id.table = m.Facts
	for _, f := range m.Facts.Schema().Fields() {
		id.stored[strings.ToLower(f.Name)] = f
	}
	idField, exists := id.stored["_id"]
	id.HasIDs = exists && !slices.ContainsFunc(tasks, func(task lake.Task) bool { return m.Facts.MayHaveNulls(task, idField.ID) })
	hasLanded := func(version string) bool { return slices.Contains(versions, version) || m.Last.MayHaveOlderVersions() }
	id.addReading(c.ForComparing(), own, hasLanded(own))
	id.IsKnown = !m.Last.MayHaveOlderVersions() || len(kept) > len(versions)
	var added []string
	for _, k := range kept {
		if !hasLanded(k.Version) {
			continue
		}
		added = append(added, k.Added...)
		if k.Version != own {
			id.addReading(k.Contract, k.Version, true)
		}
		// A check that is not kept may have called for a repair.
		if k.IsPartial && k.Contract.Repairs != nil && (k.Version != own || c.IsKept()) {
			id.IsKnown = false
		}
	}
	for _, version := range versions {
		id.IsKnown = id.IsKnown && slices.ContainsFunc(id.Readings, func(r *Reading) bool { return r.Version == version })
	}
	if !id.IsKnown || !id.hashAll(added) {
		id.HashLess()
	}
	return id, nil
}

func (id *Identity) addReading(c *contract.Contract, version string, hasLanded bool) {
	own := *c
	own.Lineage = true
	r := &Reading{Contract: &own, Version: version, HasLanded: hasLanded, places: map[string]int{}}
	for i, f := range schemas.Facts(&own).Fields {
		name := id.storedName(f.Name)
		if stored, exists := id.stored[name]; exists && id.keysAlike(stored.Type, f.Type) {
			r.places[name] = i
		}
	}
	id.Readings = append(id.Readings, r)
}

// storedName returns the name that a version's column has in the table now, in lower case.
func (id *Identity) storedName(name string) string {
	if _, exists := id.stored[strings.ToLower(name)]; !exists {
		name = cmp.Or(id.table.RenamedTo(name), name)
	}
	return strings.ToLower(name)
}

// keysAlike reports whether a value has the same column.Vector.AppendKey in both types.
func (id *Identity) keysAlike(stored, parsed iceberg.Type) bool {
	switch parsed := parsed.(type) {
	case iceberg.NestedType:
		nested, isNested := stored.(iceberg.NestedType)
		return isNested && slices.EqualFunc(nested.Fields(), parsed.Fields(), func(a, b iceberg.NestedField) bool {
			return (strings.EqualFold(a.Name, b.Name) || id.table.WasNamed(a.ID, b.Name)) && id.keysAlike(a.Type, b.Type)
		})
	case iceberg.DecimalType:
		decimal, isDecimal := stored.(iceberg.DecimalType)
		return isDecimal && decimal.Scale() == parsed.Scale()
	case iceberg.Int32Type, iceberg.Int64Type:
		return stored.Equals(iceberg.PrimitiveTypes.Int32) || stored.Equals(iceberg.PrimitiveTypes.Int64)
	case iceberg.TimestampTzType:
		return stored.Equals(parsed) || stored.Equals(iceberg.PrimitiveTypes.Timestamp)
	}
	return stored.Equals(parsed)
}

// hashAll takes each column that a version has read from events, less some that lookups have also filled.
// It reports false if the table has lost a column, since another may then have its values.
func (id *Identity) hashAll(added []string) bool {
	var names []string
	fits := map[string]bool{}
	for _, r := range id.Readings {
		if !r.HasLanded {
			continue
		}
		for _, f := range r.Contract.EventFields() {
			name := id.storedName(f.Name)
			if _, exists := id.stored[name]; !exists {
				return false
			}
			if _, isListed := fits[name]; !isListed {
				names, fits[name] = append(names, name), true
			}
			_, isAlike := r.places[name]
			fits[name] = fits[name] && isAlike
		}
	}
	for _, name := range added {
		fits[id.storedName(name)] = false
	}
	all := len(names)
	names = slices.DeleteFunc(names, func(name string) bool { return !fits[name] })
	id.IsExact = len(names) == all
	if id.HasIDs {
		names = append(names, "_id")
	}
	id.hash(names)
	return len(names) > 0
}

// HashLess takes only what no version can have left out: the _id, or else the required columns.
func (id *Identity) HashLess() {
	id.IsExact = false
	if id.HasIDs {
		id.hash([]string{"_id"})
		return
	}
	var all, required []string
	for _, f := range id.Readings[0].Contract.EventFields() {
		name := strings.ToLower(f.Name)
		if _, isAlike := id.Readings[0].places[name]; !isAlike {
			continue
		}
		all = append(all, name)
		if _, isNested := id.stored[name].Type.(iceberg.NestedType); id.stored[name].Required && !isNested {
			required = append(required, name)
		}
	}
	if required == nil || id.IsSameContract {
		required = all
	}
	id.hash(required)
}

func (id *Identity) hash(names []string) {
	id.Fields = nil
	for _, r := range id.Readings {
		r.columns = nil
	}
	for _, name := range names {
		id.Fields = append(id.Fields, id.stored[name])
		for _, r := range id.Readings {
			place, has := r.places[name]
			if !has {
				place = -1
			}
			r.columns = append(r.columns, place)
		}
	}
}

// Hasher hashes rows of one layout. It is for one goroutine.
type Hasher struct {
	// Columns has the place of each of the identity's Fields in that layout, or -1 for one that is null.
	Columns []int
	key     []byte
}

// Hasher returns a hasher of Parse's columns.
func (r *Reading) Hasher() *Hasher { return &Hasher{Columns: r.columns} }

// Hasher returns a hasher of vectors that were read as some of the table's fields.
func (id *Identity) Hasher(fields []iceberg.NestedField) *Hasher {
	places := make(map[int]int, len(fields))
	for i, f := range fields {
		places[f.ID] = i
	}
	h := &Hasher{}
	for _, f := range id.Fields {
		place, has := places[f.ID]
		if !has {
			place = -1
		}
		h.Columns = append(h.Columns, place)
	}
	return h
}

// Of hashes a row.
func (h *Hasher) Of(vectors []*column.Vector, row int) uint64 {
	h.key = h.key[:0]
	for _, i := range h.Columns {
		if i < 0 {
			h.key = append(h.key, 0) // the key of a null
		} else {
			h.key = vectors[i].AppendKey(h.key, row)
		}
	}
	return xxh3.Hash(h.key)
}

// EachStored visits the hash of each row of a file.
func (id *Identity) EachStored(ctx context.Context, t *lake.Table, task lake.Task, visit func(uint64)) error {
	h := id.Hasher(id.Fields)
	return t.Read(ctx, task, lake.Query{Fields: id.Fields}, func(b *lake.Batch) error {
		err := b.Load()
		for row := 0; row < b.Len && err == nil; row++ {
			visit(h.Of(b.Vectors, row))
		}
		return err
	})
}

// IndexOf returns the place in its envelope of the event that a row of Parse's columns, with lineage, comes from.
func IndexOf(columns []*column.Vector, row int) int {
	const indexFromEnd = 3
	if indexes := columns[len(columns)-indexFromEnd]; !indexes.IsNull(row) {
		return int(indexes.Ints[row])
	}
	return failure.NoIndex
}
