package outcomes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

// Table is the part of an Identity for one fact table.
type Table struct {
	*lake.Table
	Tasks []lake.Task
	// Fields are the columns that are hashed.
	Fields []iceberg.NestedField

	hasIDs, isExact bool
	// hasAdded is set if columns were added for keys, which until then were null if they held nothing but nulls.
	hasAdded bool
	// stored has the table's columns, by their names in lower case.
	stored map[string]iceberg.NestedField
	// views are in the order of the readings.
	views []*view
}

// view is a table as one reading fills it.
type view struct {
	table     *Table
	contract  *contract.Contract
	hasLanded bool
	// parts says where each column is, by its name in lower case. It lacks those whose values the table cannot have.
	parts map[string]part
	// unsure has the columns with additions that its events need not have filled.
	unsure []string
}

func (id *Identity) newTable(ctx context.Context, stored *lake.Table) (t *Table, err error) {
	t = &Table{Table: stored, stored: map[string]iceberg.NestedField{}}
	if t.Tasks, err = stored.Tasks(ctx, nil); err != nil {
		return nil, err
	}
	for _, f := range stored.Schema().Fields() {
		t.stored[strings.ToLower(f.Name)] = f
	}
	idField, exists := t.stored["_id"]
	t.hasIDs = exists && !slices.ContainsFunc(t.Tasks, func(task lake.Task) bool { return stored.MayHaveNulls(task, idField.ID) })
	for _, r := range id.Readings {
		if own := r.Contract.ForTable(t.Name); own != nil {
			r.tables[t.Name] = t.addView(r, own)
		}
	}
	return t, nil
}

func (t *Table) addView(r *Reading, own *contract.Contract) *view {
	added := r.Added[t.Name]
	v := &view{table: t, contract: own.With(added), hasLanded: r.HasLanded, parts: map[string]part{}}
	// A key may have come before its column did, if the table was full then or has lost that column since.
	if added != nil && (added.Overflows || t.HasLostColumns()) {
		for _, f := range v.contract.ReadFields() {
			if f.HasAdded() {
				v.unsure = append(v.unsure, f.Name)
			}
		}
		v.contract = own
		delete(r.Added, t.Name)
	}
	t.hasAdded = t.hasAdded || added != nil
	for i, f := range schemas.Facts(v.contract).Fields {
		name := t.storedName(f.Name)
		if stored, exists := t.stored[name]; exists {
			if p, isAlike := t.align(stored.Type, f.Type, i); isAlike {
				v.parts[name] = p
			}
		}
	}
	t.views = append(t.views, v)
	return v
}

// storedName returns the name that a version's column has in the table now, in lower case.
func (t *Table) storedName(name string) string {
	if _, exists := t.stored[strings.ToLower(name)]; !exists {
		name = cmp.Or(t.RenamedTo(name), name)
	}
	return strings.ToLower(name)
}

// align finds the parts of a stored type in a parsed one, whose vector has an index. It reports whether a value has the same key in both.
func (t *Table) align(stored, parsed iceberg.Type, index int) (p part, isAlike bool) {
	p.index = index
	switch parsed := parsed.(type) {
	case iceberg.NestedType:
		if stored.Type() != parsed.Type() {
			return p, false
		}
		found := 0
		for _, f := range stored.(iceberg.NestedType).Fields() {
			child := part{index: -1}
			isIt := func(own iceberg.NestedField) bool { return strings.EqualFold(own.Name, f.Name) }
			i := slices.IndexFunc(parsed.Fields(), isIt)
			if i < 0 {
				i = slices.IndexFunc(parsed.Fields(), func(own iceberg.NestedField) bool { return t.WasNamed(f.ID, own.Name) })
			}
			if i >= 0 {
				if child, isAlike = t.align(f.Type, parsed.Fields()[i].Type, i); !isAlike {
					return p, false
				}
				found++
			}
			p.children = append(p.children, child)
		}
		return p, found == len(parsed.Fields())
	case iceberg.DecimalType:
		decimal, isDecimal := stored.(iceberg.DecimalType)
		return p, isDecimal && decimal.Scale() == parsed.Scale()
	case iceberg.Int32Type, iceberg.Int64Type:
		return p, stored.Equals(iceberg.PrimitiveTypes.Int32) || stored.Equals(iceberg.PrimitiveTypes.Int64)
	case iceberg.TimestampTzType:
		return p, stored.Equals(parsed) || stored.Equals(iceberg.PrimitiveTypes.Timestamp)
	}
	return p, stored.Equals(parsed)
}

// hashAll takes each column that a version has read from events, less some that lookups have also filled.
// It reports false if the table has lost a column, since another may then have its values.
func (t *Table) hashAll(lookedUp []string) bool {
	var names []string
	fits, unsure := map[string]bool{}, slices.Clone(lookedUp)
	for _, v := range t.views {
		if !v.hasLanded {
			continue
		}
		unsure = append(unsure, v.unsure...)
		for _, f := range v.contract.ReadFields() {
			name := t.storedName(f.Name)
			if _, exists := t.stored[name]; !exists {
				return false
			}
			if _, isListed := fits[name]; !isListed {
				names, fits[name] = append(names, name), true
			}
			_, isAlike := v.parts[name]
			fits[name] = fits[name] && isAlike
		}
	}
	for _, name := range unsure {
		fits[t.storedName(name)] = false
	}
	all := len(names)
	names = slices.DeleteFunc(names, func(name string) bool { return !fits[name] })
	t.isExact = len(names) == all && len(unsure) == len(lookedUp)
	if t.hasIDs {
		names = append(names, "_id")
	}
	t.hash(names)
	return len(names) > 0 || len(t.Tasks) == 0
}

func (t *Table) hashLess(isSameContract bool) {
	if t.isExact = false; t.hasIDs {
		t.hash([]string{"_id"})
		return
	}
	var all, required []string
	for _, v := range t.views[:min(1, len(t.views))] {
		for _, f := range v.contract.EventFields() {
			name := t.storedName(f.Name)
			if _, isAlike := v.parts[name]; !isAlike || slices.Contains(v.unsure, f.Name) {
				continue
			}
			all = append(all, name)
			if _, isNested := t.stored[name].Type.(iceberg.NestedType); t.stored[name].Required && !isNested {
				required = append(required, name)
			}
		}
	}
	if required == nil || isSameContract {
		required = all
	}
	t.hash(required)
}

func (t *Table) hash(names []string) {
	t.Fields = nil
	for _, name := range names {
		t.Fields = append(t.Fields, t.stored[name])
	}
}

// Hasher returns a hasher of vectors that were read as some of the table's fields.
func (t *Table) Hasher(fields []iceberg.NestedField) *Hasher {
	return t.hasher(func(f iceberg.NestedField) part {
		return partOf(f.Type, slices.IndexFunc(fields, func(read iceberg.NestedField) bool { return read.ID == f.ID }))
	})
}

func (t *Table) hasher(find func(iceberg.NestedField) part) *Hasher {
	h := &Hasher{seed: xxh3.HashString(t.Name), takesHollowForNull: t.hasAdded}
	for _, f := range t.Fields {
		h.parts = append(h.parts, find(f))
	}
	return h
}

// EachStored visits the hash of each row of a file.
func (t *Table) EachStored(ctx context.Context, task lake.Task, visit func(uint64)) error {
	h := t.Hasher(t.Fields)
	return t.Read(ctx, task, lake.Query{Fields: t.Fields}, func(b *lake.Batch) error {
		err := b.Load()
		for row := 0; row < b.Len && err == nil; row++ {
			visit(h.Of(b.Vectors, row))
		}
		return err
	})
}
