package icebergio

import (
	"context"
	"reflect"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/growth"
)

// writeFactsFn has a writer for each table that the attempt in hand has rows for.
type writeFactsFn struct {
	Spec stream.Spec

	attempt attempt
	group   lake.Writers
	writers map[string]*factWriter
}

type factWriter struct {
	*lake.Writer
	table *lake.Table
	added *contract.Additions
}

func (fn *writeFactsFn) ProcessElement(ctx context.Context, in batch.Facts, emit func(int, []byte)) error {
	fn.attempt.take(in.Stamp, fn.Teardown, func() error { return fn.write(ctx, &in) })
	return fn.attempt.end("facts", in.Stamp, fn.Teardown, emit)
}

func (fn *writeFactsFn) write(ctx context.Context, in *batch.Facts) error {
	s, err := stream.Attach(ctx, fn.Spec)
	if err != nil {
		return err
	}
	report := &fn.attempt.Report
	for n := 0; len(report.Rows) < fn.Spec.Show && n < in.Len(); n++ {
		rows, row := in.At(n)
		report.Rows = append(report.Rows, string(s.Mask().Row(column.AppendRowJSON(nil, s.LayoutOf(rows).Fields, rows.Columns, row))))
	}
	for i := range in.Tables {
		rows := &in.Tables[i]
		batch.Count(&report.FactsByTable, rows.Table, int64(rows.Len))
		if fn.Spec.IsDryRun() {
			continue
		}
		w, err := fn.writerFor(ctx, s, rows)
		if err == nil {
			err = w.Append(rows.Columns, rows.Len)
		}
		if err != nil {
			return err
		}
	}
	if in.Last() {
		return fn.closeAll()
	}
	return fn.group.KeepToBudget()
}

// writerFor begins new files when a table has got more columns.
func (fn *writeFactsFn) writerFor(ctx context.Context, s *stream.Stream, rows *batch.Rows) (*factWriter, error) {
	w := fn.writers[rows.Table]
	if w != nil && (w.added == rows.Added || reflect.DeepEqual(w.added, rows.Added)) {
		return w, nil
	}
	if w != nil {
		if err := fn.close(w); err != nil {
			return nil, err
		}
	}
	t, layout, err := s.FactTable(ctx, rows)
	if err != nil {
		return nil, err
	}
	if w != nil && w.table.UUID() != t.UUID() {
		return nil, growth.Dropped(t.Name)
	}
	w = &factWriter{table: t, added: rows.Added}
	if w.Writer, err = fn.group.Add(t, layout); err != nil {
		return nil, err
	}
	if fn.writers == nil {
		fn.writers = map[string]*factWriter{}
	}
	fn.writers[rows.Table] = w
	return w, nil
}

func (fn *writeFactsFn) close(w *factWriter) error {
	files, err := fn.group.Close(w.Writer)
	fn.attempt.Add(w.table, files)
	return err
}

func (fn *writeFactsFn) closeAll() error {
	if err := fn.group.Finish(); err != nil {
		return err
	}
	for _, w := range fn.writers {
		if err := fn.close(w); err != nil {
			return err
		}
	}
	return nil
}

func (fn *writeFactsFn) Teardown() {
	fn.group.Abort()
	fn.writers = nil
}
