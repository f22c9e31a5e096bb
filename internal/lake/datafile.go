package lake

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/parquet"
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
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, f.Path, iceberg.ParquetFile, partition, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	sizes, counts, nulls := map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for _, c := range f.Columns {
		sizes[c.ID], counts[c.ID], nulls[c.ID] = c.Size, f.Rows, c.Nulls
		if c.Lower != nil {
			lower[c.ID] = c.Lower
		}
		if c.Upper != nil {
			upper[c.ID] = c.Upper
		}
	}
	builder.ColumnSizes(sizes).ValueCounts(counts).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper)
	return builder.SplitOffsets(f.Splits).Build(), nil
}

// TasksOf returns the tasks that read files which need not be in the table yet.
func (t *Table) TasksOf(files []DataFile) (tasks []Task, err error) {
	for _, f := range files {
		spec, err := t.spec(f.SpecID)
		if err != nil {
			return nil, err
		}
		file, err := f.forManifest(spec, t.Schema())
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, Task{File: file, Length: f.Size})
	}
	return tasks, nil
}
