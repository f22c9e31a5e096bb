package stream

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
)

// A sample of facts has up to sampledFacts rows, from the first batch of each of up to sampledFiles files.
const sampledFacts, sampledFiles = 2000, 16

var errEnoughRows = errors.New("enough rows")

// SampleFacts visits some rows of a fact table, each as a JSON object of those of the named columns that the table has.
func (s *Stream) SampleFacts(ctx context.Context, table string, names []string, visit func(row []byte)) error {
	t, err := s.lake.Find(ctx, table)
	if t == nil {
		return err
	}
	var fields []iceberg.NestedField
	for _, name := range names {
		if stored, exists := t.Schema().FindFieldByNameCaseInsensitive(name); exists && !s.Mask().Hides(name) {
			fields = append(fields, stored)
		}
	}
	tasks, err := t.Tasks(ctx, nil)
	if err != nil || fields == nil {
		return err
	}
	tasks = slices.DeleteFunc(tasks, func(task lake.Task) bool { return task.File.FileFormat() != iceberg.ParquetFile })
	files := min(len(tasks), sampledFiles)
	var text []byte
	for i := range files {
		err := t.Read(ctx, tasks[i*len(tasks)/files], lake.Query{Fields: fields}, func(b *lake.Batch) error {
			if err := b.Load(); err != nil {
				return err
			}
			rows := min(b.Len, sampledFacts/files)
			for n := range rows {
				text = column.AppendRowJSON(text[:0], fields, b.Vectors, n*b.Len/rows)
				visit(text)
			}
			return errEnoughRows
		})
		if err != nil && !errors.Is(err, errEnoughRows) {
			return err
		}
	}
	return nil
}
