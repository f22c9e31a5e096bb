package lake

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake/parquet"
)

// DataFile is a written file with all that a manifest says of it. Its JSON is
// part of the ledger's format.
type DataFile struct {
	Path   string `json:"path"`
	SpecID int    `json:"spec_id"`
	// Partition has each field's value in Iceberg's binary form, or nil for null.
	Partition [][]byte `json:"partition"`
	parquet.Summary
}

// Rows adds up the rows of files.
func Rows(files []DataFile) (rows int64) {
	for _, f := range files {
		rows += f.Rows
	}
	return rows
}

func (t *Table) spec(id int) (iceberg.PartitionSpec, error) {
	if spec := t.Metadata().PartitionSpecByID(id); spec != nil {
		return *spec, nil
	}
	return iceberg.PartitionSpec{}, fmt.Errorf("the table %s has no partition spec %d", t.Name, id)
}

// schemaFor returns the latest schema that has all of a spec's columns. One may have been dropped since the spec was replaced.
func (t *Table) schemaFor(spec iceberg.PartitionSpec) *iceberg.Schema {
	hasAll := func(schema *iceberg.Schema) bool {
		for _, f := range spec.Fields() {
			if _, exists := schema.FindTypeByID(f.SourceID()); !exists {
				return false
			}
		}
		return true
	}
	current := t.Schema()
	if hasAll(current) {
		return current
	}
	for _, schema := range slices.Backward(t.Metadata().Schemas()) {
		if hasAll(schema) {
			return schema
		}
	}
	return current
}

// describe returns the files as a manifest has them. The metrics modes may have become stricter since they were written.
func (t *Table) describe(files []DataFile) ([]iceberg.DataFile, error) {
	if len(files) == 0 {
		return nil, nil
	}
	described, modes := make([]iceberg.DataFile, len(files)), t.metricsModes()
	var spec iceberg.PartitionSpec
	var schema *iceberg.Schema
	for i, f := range files {
		var err error
		if i == 0 || f.SpecID != spec.ID() {
			if spec, err = t.spec(f.SpecID); err != nil {
				return nil, err
			}
			schema = t.schemaFor(spec)
		}
		f.Columns = modes.limit(f.Columns)
		if described[i], err = f.forManifest(spec, schema); err != nil {
			return nil, err
		}
	}
	return described, nil
}

func (f DataFile) forManifest(spec iceberg.PartitionSpec, schema *iceberg.Schema) (iceberg.DataFile, error) {
	partition := map[int]any{}
	for i, field := range spec.Fields() {
		source, _ := schema.FindTypeByID(field.SourceID())
		value, err := partitionValue(field, source, f.Partition[i])
		if err != nil {
			return nil, err
		}
		partition[field.FieldID] = value
	}
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData,
		f.Path, iceberg.ParquetFile, partition, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	sizes, counts, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for _, c := range f.Columns {
		sizes[c.ID], counts[c.ID], nulls[c.ID] = c.Size, f.Rows, c.Nulls
		if c.NaNs != nil {
			nans[c.ID] = *c.NaNs
		}
		if c.Lower != nil {
			lower[c.ID] = c.Lower
		}
		if c.Upper != nil {
			upper[c.ID] = c.Upper
		}
	}
	builder.ColumnSizes(sizes).ValueCounts(counts).NullValueCounts(nulls).NaNValueCounts(nans)
	return builder.LowerBoundValues(lower).UpperBoundValues(upper).SplitOffsets(f.Splits).Build(), nil
}

// TasksOf returns the tasks that read files which need not be in the table yet.
func (t *Table) TasksOf(files []DataFile) (tasks []Task, err error) {
	described, err := t.describe(files)
	for _, file := range described {
		tasks = append(tasks, Task{File: file, Length: file.FileSizeBytes()})
	}
	return tasks, err
}
