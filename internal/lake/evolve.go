package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/tables"
)

const formatVersion = 2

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
	all := iceberg.Properties{"format-version": strconv.Itoa(formatVersion), table.ParquetCompressionKey: "zstd", table.MetadataPreviousVersionsMaxKey: "20"}
	if l.catalog.CatalogType() != catalog.Hadoop {
		all[table.MetadataDeleteAfterCommitEnabledKey] = "true"
	}
	for _, private := range layout.Private {
		if f, _ := schema.FindFieldByName(private); isPrimitive(f.Type) {
			all[table.MetricsModeColumnConfPrefix+"."+private] = "counts"
		}
	}
	maps.Copy(all, properties)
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
	Column     []string
	Has, Wants iceberg.Type
}

func (c *Conflict) Error() string {
	return fmt.Sprintf("the column %s of %s is %s, and Iceberg cannot change it to %s",
		strings.Join(c.Column, "."), c.Table, typeName(c.Has), typeName(c.Wants))
}

func typeName(t iceberg.Type) string {
	if isPrimitive(t) {
		return t.String()
	}
	return t.Type()
}

// Alteration is what brings a table in line with a layout.
type Alteration struct {
	updates []table.Update
}

// Needed reports whether the table differs from the layout.
func (a Alteration) Needed() bool { return len(a.updates) > 0 }

// Compare works out how to make the table take rows of a layout: columns are
// added, widened or made optional, and never removed. It may return a *Conflict.
func (t *Table) Compare(layout tables.Layout) (Alteration, error) {
	metadata := t.Metadata()
	if metadata.Version() != formatVersion {
		return Alteration{}, fault.Usagef("the table %s has Iceberg format %d; sluice writes format %d: upgrade it, or name another table", t.Name, metadata.Version(), formatVersion)
	}
	e := evolution{lastID: metadata.LastColumnID()}
	schema := t.Schema()
	fields := e.fields(schema.Fields(), layout.Fields, nil)
	if e.conflict != nil {
		e.conflict.Table = t.Name
		return Alteration{}, e.conflict
	}
	var a Alteration
	if e.changed {
		latest := slices.MaxFunc(metadata.Schemas(), func(a, b *iceberg.Schema) int { return a.ID - b.ID })
		schema = iceberg.NewSchemaWithIdentifiers(latest.ID+1, schema.IdentifierFieldIDs, fields...)
		a.updates = append(a.updates, table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(-1))
	}
	if layout.Partition == nil {
		return a, nil
	}
	specs, lastID := metadata.PartitionSpecs(), iceberg.PartitionDataIDStart-1
	if id := metadata.LastPartitionSpecID(); id != nil {
		lastID = *id
	}
	latest := slices.MaxFunc(specs, func(a, b iceberg.PartitionSpec) int { return a.ID() - b.ID() })
	spec, err := specFor(layout, schema, specs, latest.ID()+1, lastID)
	current := t.Spec()
	switch known := slices.IndexFunc(specs, func(other iceberg.PartitionSpec) bool { return spec.CompatibleWith(&other) }); {
	case err != nil || spec.CompatibleWith(&current):
	case known >= 0:
		a.updates = append(a.updates, table.NewSetDefaultSpecUpdate(specs[known].ID()))
	default:
		a.updates = append(a.updates, table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(-1))
	}
	return a, err
}

// Alter commits an alteration that Compare worked out for this version.
func (t *Table) Alter(ctx context.Context, a Alteration) error {
	m := t.Metadata()
	return t.commit(ctx, a.updates, table.AssertCurrentSchemaID(m.CurrentSchema().ID),
		table.AssertLastAssignedFieldID(m.LastColumnID()), table.AssertDefaultSpecID(m.DefaultPartitionSpec()))
}

// evolution merges the fields that are wanted into those that a table has.
type evolution struct {
	lastID   int
	changed  bool
	conflict *Conflict
}

func (e *evolution) fields(has, wants []iceberg.NestedField, path []string) []iceberg.NestedField {
	merged := slices.Clone(has)
	for i, f := range has {
		if indexOf(wants, f.Name) < 0 && f.Required {
			merged[i].Required, e.changed = false, true
		}
	}
	for _, want := range wants {
		if i := indexOf(has, want.Name); i >= 0 {
			merged[i] = e.field(has[i], want, append(slices.Clone(path), want.Name))
			continue
		}
		want.Required, e.changed = false, true // old rows lack it
		merged = append(merged, e.numbered([]iceberg.NestedField{want})...)
	}
	return merged
}

// indexOf ignores case, as most engines do.
func indexOf(fields []iceberg.NestedField, name string) int {
	return slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
}

func (e *evolution) field(has, want iceberg.NestedField, path []string) iceberg.NestedField {
	if has.Required && !want.Required {
		has.Required, e.changed = false, true
	}
	hasParts, isNested := has.Type.(iceberg.NestedType)
	switch {
	case isNested && has.Type.Type() == want.Type.Type():
		has.Type = withFields(hasParts, e.fields(hasParts.Fields(), want.Type.(iceberg.NestedType).Fields(), path))
	case holds(has.Type, want.Type):
	case widens(has.Type, want.Type):
		has.Type, e.changed = want.Type, true
	case e.conflict == nil:
		e.conflict = &Conflict{Column: path, Has: has.Type, Wants: want.Type}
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

// project returns the table's own fields for those wanted, in their order.
func project(has, wants []iceberg.NestedField) ([]iceberg.NestedField, error) {
	projected := make([]iceberg.NestedField, len(wants))
	for k, want := range wants {
		i := indexOf(has, want.Name)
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

var notInAvroName = regexp.MustCompile(`^[0-9]|[^A-Za-z0-9_]`)

// specFor builds a layout's partition spec. A field that an earlier spec had keeps its id and name.
func specFor(layout tables.Layout, schema *iceberg.Schema, earlier []iceberg.PartitionSpec, specID, lastID int) (iceberg.PartitionSpec, error) {
	var known, fields []iceberg.PartitionField
	for _, spec := range earlier {
		for _, f := range spec.Fields() {
			known = append(known, f)
		}
	}
	for _, p := range layout.Partition {
		transform, err := iceberg.ParseTransform(p.Transform)
		if err != nil {
			return iceberg.PartitionSpec{}, err
		}
		source := schema.Field(indexOf(schema.Fields(), p.Column))
		if i := slices.IndexFunc(known, func(f iceberg.PartitionField) bool { return f.SourceID() == source.ID && f.Transform.Equals(transform) }); i >= 0 {
			fields = append(fields, known[i])
			continue
		}
		name := source.Name
		if p.Transform != "identity" {
			name += "_" + strings.TrimSuffix(p.Transform, "]")
		}
		name = notInAvroName.ReplaceAllString(name, "_")
		isTaken := func(f iceberg.PartitionField) bool { return f.Name == name }
		for slices.ContainsFunc(known, isTaken) || name != source.Name && indexOf(schema.Fields(), name) >= 0 {
			name += "_"
		}
		lastID++
		field := iceberg.PartitionField{SourceIDs: []int{source.ID}, FieldID: lastID, Name: name, Transform: transform}
		fields, known = append(fields, field), append(known, field)
	}
	spec := iceberg.NewPartitionSpecID(specID, fields...)
	// Better to know now than when an entry has been decided and cannot be applied.
	if _, err := iceberg.NewManifestWriter(formatVersion, io.Discard, spec, schema, 0); err != nil {
		return spec, fault.Usagef("iceberg-go cannot write this partitioning (%w); of decimals it takes only one type: partition by fewer, or by their buckets", err)
	}
	return spec, nil
}
