package outcomes

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
)

// Identity tells which row of which fact table an event became, by a hash of the columns that parsing it again must give alike.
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
	// Tables are in the order of the snapshot's.
	Tables []*Table
}

// Reading is a version of the contract by which to parse events again.
type Reading struct {
	// Contract has lineage, so that each fact says where its event is.
	Contract  *contract.Contract
	Version   string
	HasLanded bool
	// Added has the additions with which to parse each table's events.
	Added map[string]*contract.Additions

	// tables has its view of each table that it has events for.
	tables map[string]*view
}

// NewIdentity lists the files of a snapshot's fact tables.
func NewIdentity(ctx context.Context, opened *stream.Stream, m stream.Snapshot) (*Identity, error) {
	kept, err := opened.KeptContracts(m)
	if err != nil {
		return nil, err
	}
	id := &Identity{Kept: kept, HasIDs: true, IsExact: true}
	lookedUp := id.addReadings(opened.Contract, m)
	for _, stored := range m.Facts {
		t, err := id.newTable(ctx, stored)
		if err != nil {
			return nil, err
		}
		if !id.IsKnown || !t.hashAll(lookedUp) {
			t.hashLess(id.IsSameContract)
		}
		id.Tables, id.HasIDs, id.IsExact = append(id.Tables, t), id.HasIDs && t.hasIDs, id.IsExact && t.isExact
	}
	return id, nil
}

// addReadings returns the names of the columns that lookups have filled.
func (id *Identity) addReadings(c *contract.Contract, m stream.Snapshot) (lookedUp []string) {
	own, versions := c.Version(), m.Last.Versions
	add := func(c *contract.Contract, version string, hasLanded bool) {
		withLineage := *c
		withLineage.Lineage = true
		id.Readings = append(id.Readings, &Reading{
			Contract: &withLineage, Version: version, HasLanded: hasLanded, Added: m.AddedBy(c), tables: map[string]*view{},
		})
	}
	hasLanded := func(version string) bool { return slices.Contains(versions, version) || m.Last.MayHaveOlderVersions() }
	add(c.ForComparing(), own, hasLanded(own))
	id.IsSameContract = slices.Equal(versions, []string{own}) || len(versions) == 0 && len(m.Facts) == 0
	id.IsKnown = !m.Last.MayHaveOlderVersions() || len(id.Kept) > len(versions)
	for _, k := range id.Kept {
		if !hasLanded(k.Version) {
			continue
		}
		lookedUp = append(lookedUp, k.Added...)
		if k.Version != own {
			add(k.Contract, k.Version, true)
		}
		// A check that is not kept may have called for a repair.
		if k.IsPartial && len(k.Contract.AllRepairs()) > 0 && (k.Version != own || c.IsKept()) {
			id.IsKnown = false
		}
	}
	for _, version := range versions {
		id.IsKnown = id.IsKnown && slices.ContainsFunc(id.Readings, func(r *Reading) bool { return r.Version == version })
	}
	return lookedUp
}

// HashLess takes only what no version can have left out: the _id, or else the required columns.
func (id *Identity) HashLess() {
	id.IsExact = false
	for _, t := range id.Tables {
		t.hashLess(id.IsSameContract)
	}
}

// Table returns the part for a table of a name, or nil.
func (id *Identity) Table(name string) *Table {
	if i := slices.IndexFunc(id.Tables, func(t *Table) bool { return t.Name == name }); i >= 0 {
		return id.Tables[i]
	}
	return nil
}

// Hasher returns a hasher of the columns that Parse gives for a table. No row has the hashes of a table that is not there.
func (r *Reading) Hasher(table string) *Hasher {
	v := r.tables[table]
	if v == nil {
		return &Hasher{seed: xxh3.HashString("gone " + table)}
	}
	return v.table.hasher(func(f iceberg.NestedField) part {
		if p, has := v.parts[strings.ToLower(f.Name)]; has {
			return p
		}
		return part{index: -1}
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
