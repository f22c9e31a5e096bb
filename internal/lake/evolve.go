package lake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake/tables"
)

// Create makes a table and its namespace. It is no error if a rival made them first.
func (l *Lake) Create(ctx context.Context, name string, layout tables.Layout, properties iceberg.Properties) error {
	identifier := strings.Split(name, ".")
	var namespaceErr error
	for depth := 1; depth < len(identifier); depth++ {
		if err := l.catalog.CreateNamespace(ctx, identifier[:depth], nil); !errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
			namespaceErr = cmp.Or(namespaceErr, err) // it may be there, and another's to create
		}
	}
	e := evolution{}
	schema := iceberg.NewSchema(0, e.numbered(layout.Fields)...)
	spec, err := specFor(layout, schema, nil, 0, iceberg.PartitionDataIDStart-1)
	if err != nil {
		return err
	}
	all := iceberg.Properties{
		"format-version": strconv.Itoa(formatVersion), table.ParquetCompressionKey: "zstd", table.MetadataPreviousVersionsMaxKey: "20",
	}
	if l.catalog.CatalogType() != catalog.Hadoop {
		all[table.MetadataDeleteAfterCommitEnabledKey] = "true"
	}
	maps.Copy(all, properties)
	maps.Copy(all, privateModes(layout, schema, all))
	_, err = l.catalog.CreateTable(ctx, identifier, schema, catalog.WithPartitionSpec(&spec), catalog.WithProperties(all))
	if err != nil && !errors.Is(err, catalog.ErrTableAlreadyExists) {
		return fmt.Errorf("cannot create the table %s: %w", name, cmp.Or(namespaceErr, err))
	}
	return nil
}

func isPrimitive(t iceberg.Type) bool {
	_, ok := t.(iceberg.PrimitiveType)
	return ok
}

// Conflict is a difference between a table and a layout that Iceberg cannot bridge.
type Conflict struct {
	Table string
	// Column is the path of the column, from the top.
	Column []string
	// Problem continues a sentence about the column. Advice says what to change in a contract.
	Problem, Advice string
	// IsIdentifier is set if the column would have become optional.
	IsIdentifier bool
}

const renameAdvice = "give the column a new name and read the same key with `from`"

func (c *Conflict) Error() string {
	return fmt.Sprintf("the column %s of %s %s", strings.Join(c.Column, "."), c.Table, c.Problem)
}

func typeName(t iceberg.Type) string {
	if isPrimitive(t) {
		return t.String()
	}
	return t.Type()
}

// Column is a field of a table, at any depth.
type Column struct {
	iceberg.NestedField
	Path []string
}

// Name is the column's dotted path.
func (c Column) Name() string { return strings.Join(c.Path, ".") }

// Alteration is what brings a table in line with a layout.
type Alteration struct {
	// Changes says what it does, each as the words after "would".
	Changes []string
	// Added has the new columns. Unfilled has those that the layout lacks, as they are before.
	Added, Unfilled []Column

	updates []table.Update
}

// Needed reports whether the table differs from the layout.
func (a Alteration) Needed() bool { return len(a.updates) > 0 }

// Set has it set properties too.
func (a *Alteration) Set(properties iceberg.Properties) {
	a.updates = append(a.updates, table.NewSetPropertiesUpdate(properties))
}

func (a *Alteration) changef(format string, args ...any) {
	a.Changes = append(a.Changes, fmt.Sprintf(format, args...))
}

// Compare works out how to make the table take rows of a layout: columns are
// added, renamed, widened or made optional, and never removed. It may return a *Conflict.
func (t *Table) Compare(layout tables.Layout) (Alteration, error) {
	metadata, schema := t.Metadata(), t.Schema()
	e := evolution{lastID: metadata.LastColumnID(), identifiers: schema.IdentifierFieldIDs}
	e.layout, e.table, e.renamed = layout, t, map[string]string{}
	fields, a := e.fields(schema.Fields(), layout.Fields, nil), &e.Alteration
	if e.conflict != nil {
		e.conflict.Table = t.Name
		return Alteration{}, e.conflict
	}
	if a.Changes != nil {
		latest := slices.MaxFunc(metadata.Schemas(), func(a, b *iceberg.Schema) int { return a.ID - b.ID })
		schema = iceberg.NewSchemaWithIdentifiers(latest.ID+1, schema.IdentifierFieldIDs, fields...)
		a.updates = append(a.updates, table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(-1))
	}
	spec, err := t.repartition(a, layout, schema)
	if err != nil {
		return Alteration{}, err
	}
	if conflict := checkPartitionNames(spec, slices.Concat(a.Added, e.renamedColumns(schema))); conflict != nil {
		conflict.Table = t.Name
		return Alteration{}, conflict
	}
	properties := privateModes(layout, schema, t.Properties())
	maps.Copy(properties, carriedOver(t.Properties(), e.renamed))
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		a.changef("set %s to %s", key, properties[key])
	}
	if mapping := metadata.NameMapping(); mapping != nil && a.Added != nil {
		text, err := json.Marshal(extendMapping(mapping, schema.NameMapping(), metadata.LastColumnID()))
		if err != nil {
			return Alteration{}, err
		}
		properties[table.DefaultNameMappingKey] = string(text)
	}
	if len(properties) > 0 {
		a.updates = append(a.updates, table.NewSetPropertiesUpdate(properties))
	}
	return *a, nil
}

// extendMapping adds the fields after lastID to a name mapping, so that other engines can still import files without ids.
// A name that is taken stays with its field, or a dropped column's values would show in the new one.
func extendMapping(mapping, all []iceberg.MappedField, lastID int) []iceberg.MappedField {
	for _, f := range all {
		known := slices.IndexFunc(mapping, func(m iceberg.MappedField) bool { return m.FieldID != nil && *m.FieldID == *f.FieldID })
		isTaken := slices.ContainsFunc(mapping, func(m iceberg.MappedField) bool { return slices.Contains(m.Names, f.Names[0]) })
		if known >= 0 {
			mapping[known].Fields = extendMapping(mapping[known].Fields, f.Fields, lastID)
		} else if *f.FieldID > lastID && !isTaken {
			mapping = append(mapping, f)
		}
	}
	return mapping
}

// RenamedTo returns the name that a column has today if an earlier schema had it under another, or else "".
func (t *Table) RenamedTo(earlier string) string {
	current := t.Schema()
	for _, schema := range slices.Backward(t.Metadata().Schemas()) {
		if f, had := schema.FindFieldByNameCaseInsensitive(earlier); had {
			name, _ := current.FindColumnName(f.ID)
			return name
		}
	}
	return ""
}

// Alter commits an alteration that Compare worked out for this version.
func (t *Table) Alter(ctx context.Context, a Alteration) error {
	m := t.Metadata()
	return t.commit(ctx, a.updates, table.AssertCurrentSchemaID(m.CurrentSchema().ID),
		table.AssertLastAssignedFieldID(m.LastColumnID()), table.AssertDefaultSpecID(m.DefaultPartitionSpec()))
}

// evolution merges the fields that are wanted into those that a table has.
// iceberg-go's UnionByNameWith leaves a column required that the contract has dropped, and takes a narrower type in silence.
type evolution struct {
	Alteration
	lastID      int
	identifiers []int
	conflict    *Conflict
	layout      tables.Layout
	table       *Table
	// renamed has the new dotted names of columns, by their old ones.
	renamed map[string]string
}

func (e *evolution) fields(has, wants []iceberg.NestedField, path []string) []iceberg.NestedField {
	has = e.rename(has, wants, path)
	merged, find, isWanted := slices.Clone(has), byName(has), make([]bool, len(has))
	for _, want := range wants {
		at := append(slices.Clone(path), want.Name)
		if i := find(want.Name); i >= 0 {
			merged[i], isWanted[i] = e.field(Column{has[i], at}, want), true
			continue
		}
		want.Required = false // old rows lack it
		added := Column{e.numbered([]iceberg.NestedField{want})[0], at}
		merged, e.Added = append(merged, added.NestedField), append(e.Added, added)
		e.changef("add the column %s (%s)", added.Name(), typeName(added.Type))
	}
	for i, f := range has {
		if !isWanted[i] {
			unfilled := Column{f, append(slices.Clone(path), f.Name)}
			merged[i], e.Unfilled = e.relax(unfilled, "the contract lacks it"), append(e.Unfilled, unfilled)
		}
	}
	return merged
}

// relax makes a column optional. Iceberg forbids that for an identifier field and the structs around it, and engines check it on loading.
func (e *evolution) relax(c Column, why string) iceberg.NestedField {
	isWithin := func(id int) bool { return pathTo([]iceberg.NestedField{c.NestedField}, id) != nil }
	switch {
	case !c.Required:
	case slices.ContainsFunc(e.identifiers, isWithin):
		e.conflict = cmp.Or(e.conflict, &Conflict{
			Column: c.Path, Problem: "is an identifier field and so must stay required, but " + why, IsIdentifier: true,
			Advice: "make it a required field, or drop it from the table's identifier fields with your engine",
		})
	default:
		c.Required = false
		e.changef("make the column %s optional, since %s", c.Name(), why)
	}
	return c.NestedField
}

func (e *evolution) field(c Column, want iceberg.NestedField) iceberg.NestedField {
	has := c.NestedField
	if !want.Required {
		has = e.relax(c, "the contract lets it be null")
	}
	hasParts, isNested := has.Type.(iceberg.NestedType)
	switch {
	case isNested && has.Type.Type() == want.Type.Type():
		has.Type = withFields(hasParts, e.fields(hasParts.Fields(), want.Type.(iceberg.NestedType).Fields(), c.Path))
	case holds(has.Type, want.Type):
	case widens(has.Type, want.Type):
		e.changef("widen the column %s from %s to %s", c.Name(), has.Type, want.Type)
		has.Type = want.Type
	default:
		e.conflict = cmp.Or(e.conflict, &Conflict{
			Column: c.Path, Problem: fmt.Sprintf("is %s, and Iceberg cannot change it to %s", typeName(has.Type), typeName(want.Type)),
			Advice: "keep the type, or " + renameAdvice,
		})
	}
	return has
}

// holds reports whether a column takes values of a type as they are. One for
// times without a zone, as Flink SQL makes them, gets UTC.
func holds(has, want iceberg.Type) bool {
	return has.Equals(want) || has.Equals(iceberg.PrimitiveTypes.Timestamp) && want.Equals(iceberg.PrimitiveTypes.TimestampTz)
}

func widens(has, want iceberg.Type) bool {
	switch has := has.(type) {
	case iceberg.Int32Type:
		return want.Equals(iceberg.PrimitiveTypes.Int64)
	case iceberg.Float32Type:
		return want.Equals(iceberg.PrimitiveTypes.Float64)
	case iceberg.DecimalType:
		want, ok := want.(iceberg.DecimalType)
		return ok && want.Scale() == has.Scale() && want.Precision() > has.Precision()
	}
	return false
}

// numbered gives new ids to fields and all within them.
func (e *evolution) numbered(fields []iceberg.NestedField) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		e.lastID++
		fields[i].ID = e.lastID
	}
	for i := range fields {
		if nested, ok := fields[i].Type.(iceberg.NestedType); ok {
			fields[i].Type = withFields(nested, e.numbered(nested.Fields()))
		}
	}
	return fields
}

// withFields returns a list, map or struct, as like is, of other fields.
func withFields(like iceberg.NestedType, f []iceberg.NestedField) iceberg.Type {
	switch like.(type) {
	case *iceberg.ListType:
		return &iceberg.ListType{ElementID: f[0].ID, Element: f[0].Type, ElementRequired: f[0].Required}
	case *iceberg.MapType:
		return &iceberg.MapType{KeyID: f[0].ID, KeyType: f[0].Type, ValueID: f[1].ID, ValueType: f[1].Type, ValueRequired: f[1].Required}
	}
	return &iceberg.StructType{FieldList: f}
}

// Takes reports whether the table has a column for each field of a layout.
func (t *Table) Takes(layout tables.Layout) bool {
	_, err := project(t.Schema().Fields(), layout.Fields)
	return err == nil
}

// project returns the table's own fields for those wanted, in their order.
func project(has, wants []iceberg.NestedField) ([]iceberg.NestedField, error) {
	projected, find := make([]iceberg.NestedField, len(wants)), byName(has)
	for k, want := range wants {
		i := find(want.Name)
		if i < 0 {
			return nil, fmt.Errorf("it has no column %s", want.Name)
		}
		projected[k] = has[i]
		if nested, ok := has[i].Type.(iceberg.NestedType); ok && has[i].Type.Type() == want.Type.Type() {
			inner, err := project(nested.Fields(), want.Type.(iceberg.NestedType).Fields())
			if err != nil {
				return nil, err
			}
			projected[k].Type = withFields(nested, inner)
		} else if !holds(has[i].Type, want.Type) && !widens(want.Type, has[i].Type) { // a newer contract may have widened it meanwhile
			return nil, fmt.Errorf("its column %s is %s, not %s", want.Name, typeName(has[i].Type), typeName(want.Type))
		}
	}
	return projected, nil
}
