package lake

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
	"github.com/sluice/sluice/internal/lake/tables"
)

// ErrNoPatch says that a file must be read and written whole.
var ErrNoPatch = errors.New("the file cannot be patched")

// Amender changes some columns of a file's rows.
type Amender interface {
	// Columns lists those that change in the rows from first up to end.
	Columns(first, end int64) []int
	// Amend changes the vectors of those columns, which hold the rows from first on.
	Amend(vectors []*column.Vector, first int64, rows int)
}

// Patch writes an amended copy of a data file. Columns that do not change are
// not even decompressed, which is what lets a replay keep up with an ingest.
func (t *Table) Patch(ctx context.Context, task Task, layout tables.Layout, amender Amender) ([]DataFile, error) {
	in, err := t.fs.Open(task.File.FilePath())
	if err != nil {
		return nil, cannotRead(task, err)
	}
	defer in.Close()
	file, err := parquet.Open(in)
	if err != nil {
		return nil, cannotRead(task, err)
	}
	w, err := t.NewWriter(layout)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	source, changed := file.As(w.schema), amender.Columns(0, task.File.Count())
	movesRows := slices.ContainsFunc(w.fields, func(f partitionField) bool { return slices.Contains(changed, f.column) })
	if source == nil || source.Groups() == 0 || !source.IsWhole() ||
		len(Deletes(task)) > 0 || int(task.File.SpecID()) != w.specID || movesRows {
		return nil, ErrNoPatch
	}
	var p *part
	err = newOwnReader(task, source, Query{Fields: layout.Fields, Rows: []int64{0}}).readGroup(ctx, 0, func(b *Batch) error {
		if err := b.Load(); err != nil {
			return err
		}
		p = w.partOf(b.Vectors, 0)
		p.file = parquet.NewWriter(w.schema, w.compressor)
		return w.create(p)
	})
	r := newOwnReader(task, source, Query{Fields: layout.Fields})
	for group := 0; group < source.Groups() && err == nil; group++ {
		if err = r.amendGroup(ctx, group, amender, p.file); err == nil {
			err = p.file.Patch(p.out, source, group)
		}
	}
	if err != nil {
		return nil, err
	}
	w.rows = task.File.Count()
	return w.Close()
}

// amendGroup appends to out the columns that change in a row group.
func (r *ownReader) amendGroup(ctx context.Context, group int, amender Amender, out *parquet.Writer) error {
	columns := amender.Columns(r.first, r.first+int64(r.source.Rows(group)))
	fresh, all := make([]*column.Vector, len(r.query.Fields)), []int32{}
	return r.readGroup(ctx, group, func(b *Batch) error {
		if columns == nil {
			return nil
		}
		if err := b.Load(columns...); err != nil {
			return err
		}
		amender.Amend(b.Vectors, b.First, b.Len)
		for _, i := range columns {
			fresh[i] = b.Vectors[i]
		}
		for len(all) < b.Len {
			all = append(all, int32(len(all)))
		}
		return out.Append(fresh, all[:b.Len])
	})
}
