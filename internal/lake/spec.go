package lake

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/tables"
)

var notInAvroName = regexp.MustCompile(`^[0-9]|[^A-Za-z0-9_]`)

// specFor builds a layout's partition spec. A field that an earlier spec had keeps its id and name.
func specFor(
	layout tables.Layout, schema *iceberg.Schema, earlier []iceberg.PartitionSpec, specID, lastID int,
) (iceberg.PartitionSpec, error) {
	var known, fields []iceberg.PartitionField
	find := byName(schema.Fields())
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
		source := schema.Field(find(p.Column))
		isSame := func(f iceberg.PartitionField) bool { return f.SourceID() == source.ID && f.Transform.Equals(transform) }
		if i := slices.IndexFunc(known, isSame); i >= 0 {
			fields = append(fields, known[i])
			continue
		}
		name := source.Name
		if p.Transform != "identity" {
			name += "_" + strings.TrimSuffix(p.Transform, "]")
		}
		name = notInAvroName.ReplaceAllString(name, "_")
		isTaken := func(f iceberg.PartitionField) bool { return f.Name == name }
		for slices.ContainsFunc(known, isTaken) || name != source.Name && find(name) >= 0 {
			name += "_"
		}
		lastID++
		field := iceberg.PartitionField{SourceIDs: []int{source.ID}, FieldID: lastID, Name: name, Transform: transform}
		fields, known = append(fields, field), append(known, field)
	}
	spec := iceberg.NewPartitionSpecID(specID, fields...)
	return spec, checkSpec(spec, schema)
}

// checkSpec refuses a spec whose manifests cannot be written. It is better to know now than when an entry has been decided.
func checkSpec(spec iceberg.PartitionSpec, schema *iceberg.Schema) error {
	if _, err := iceberg.NewManifestWriter(formatVersion, io.Discard, spec, schema, 0); err != nil {
		return fault.Usagef("iceberg-go cannot write this partitioning (%w); of decimals it takes only one type: "+
			"partition by fewer, or by their buckets", err)
	}
	return nil
}

// repartition adds what gives the table a layout's partitioning, and returns the spec that new files will have.
func (t *Table) repartition(a *Alteration, layout tables.Layout, schema *iceberg.Schema) (iceberg.PartitionSpec, error) {
	current, metadata := t.Spec(), t.Metadata()
	if layout.Partition == nil {
		return current, nil
	}
	specs, lastID := metadata.PartitionSpecs(), iceberg.PartitionDataIDStart-1
	if id := metadata.LastPartitionSpecID(); id != nil {
		lastID = *id
	}
	latest := slices.MaxFunc(specs, func(a, b iceberg.PartitionSpec) int { return a.ID() - b.ID() })
	spec, err := specFor(layout, schema, specs, latest.ID()+1, lastID)
	if err != nil || spec.CompatibleWith(&current) {
		return spec, err
	}
	if known := slices.IndexFunc(specs, func(other iceberg.PartitionSpec) bool { return spec.CompatibleWith(&other) }); known >= 0 {
		a.updates = append(a.updates, table.NewSetDefaultSpecUpdate(specs[known].ID()))
	} else {
		a.updates = append(a.updates, table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(-1))
	}
	a.changef("partition new files by %s, in place of %s", specText(spec, schema), specText(current, schema))
	return spec, nil
}

// checkPartitionNames refuses a new column that has the name of a partition field, since Java's Iceberg could not open the table.
func checkPartitionNames(spec iceberg.PartitionSpec, added []Column) *Conflict {
	for _, f := range spec.Fields() {
		for _, c := range added {
			if c.Name() == f.Name && c.ID != f.SourceID() {
				return &Conflict{Column: c.Path, Problem: "cannot be added, since a partition field has that name", Advice: renameAdvice}
			}
		}
	}
	return nil
}

func partitionsOf(spec iceberg.PartitionSpec, schema *iceberg.Schema) (partitions []contract.Partition) {
	for _, f := range spec.Fields() {
		name, _ := schema.FindColumnName(f.SourceID())
		partitions = append(partitions, contract.Partition{Transform: f.Transform.String(), Column: name})
	}
	return partitions
}

// Partitions describes how the table partitions new files. A column in a struct has a dotted name.
func (t *Table) Partitions() []contract.Partition { return partitionsOf(t.Spec(), t.Schema()) }

func specText(spec iceberg.PartitionSpec, schema *iceberg.Schema) string {
	var texts []string
	for _, p := range partitionsOf(spec, schema) {
		if p.Transform == "identity" {
			texts = append(texts, p.Column)
		} else {
			texts = append(texts, p.Transform+"("+p.Column+")")
		}
	}
	return cmp.Or(strings.Join(texts, ", "), "nothing")
}
