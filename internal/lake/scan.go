package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
)

// scanner reads any program's Parquet file with arrow-go, a batch at a time.
type scanner struct {
	// vectors have the batch in hand, and rows is its length.
	vectors []*column.Vector
	rows    int

	fields []projection
	// records is nil if the file has none of the fields.
	records   pqarrow.RecordReader
	batchRows int
	left      int
}

// scan calls visit with batches of all rows that a data or delete file stores. The fields need their ids.
func (t *Table) scan(
	ctx context.Context, of iceberg.DataFile, file *parquet.File, fields []iceberg.NestedField, visit func(*scanner) error,
) error {
	s := &scanner{vectors: column.ForFields(fields), batchRows: batchRows(file)}
	if err := recovering(func() error { return s.begin(ctx, t, of, file, fields) }); err != nil {
		return cannotRead(Task{File: of}, err)
	}
	if s.records != nil {
		defer s.records.Release()
	}
	for s.left > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := recovering(s.next); err != nil {
			return cannotRead(Task{File: of}, err)
		}
		if err := visit(s); err != nil {
			return err
		}
	}
	return nil
}

// recovering turns arrow-go's panic over a damaged file into an error.
func recovering(read func() error) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("it is damaged: %v", failure)
		}
	}()
	return read()
}

func (s *scanner) begin(ctx context.Context, t *Table, of iceberg.DataFile, file *parquet.File, fields []iceberg.NestedField) error {
	reader, err := file.Arrow(ctx, s.batchRows)
	if err != nil {
		return err
	}
	if s.fields, err = t.projectFile(of, fields, reader.Manifest.Fields); err != nil {
		return err
	}
	for group := range file.Groups() {
		s.left += file.Rows(group)
	}
	// A record has only the columns that are read, in the order of their leaves.
	var leaves []int
	places := map[int]int{}
	for i := range s.fields {
		p := &s.fields[i]
		if p.index < 0 {
			continue
		}
		if _, isRead := places[p.index]; !isRead {
			places[p.index], leaves = len(places), appendLeaves(leaves, reader.Manifest.Fields[p.index])
		}
		p.index = places[p.index]
	}
	if leaves != nil && s.left > 0 {
		s.records, err = reader.GetRecordReader(ctx, leaves, nil)
	}
	return err
}

func appendLeaves(leaves []int, f pqarrow.SchemaField) []int {
	if len(f.Children) == 0 {
		return append(leaves, f.ColIndex)
	}
	for _, child := range f.Children {
		leaves = appendLeaves(leaves, child)
	}
	return leaves
}

func (s *scanner) next() error {
	for _, v := range s.vectors {
		v.Reset()
	}
	if s.records == nil {
		s.rows = min(s.left, s.batchRows)
		s.left -= s.rows
		return appendFields(s.vectors, s.fields, nil, 0, s.rows)
	}
	if !s.records.Next() {
		if err := s.records.Err(); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return fmt.Errorf("it is damaged: its last %d rows are missing", s.left)
	}
	record := s.records.RecordBatch()
	s.rows = int(record.NumRows())
	s.left -= s.rows
	return appendFields(s.vectors, s.fields, record.Column, 0, s.rows)
}

// readWithArrow reads what package parquet cannot: another engine's files, changed types, and deletes.
func (t *Table) readWithArrow(ctx context.Context, task Task, file *parquet.File, q Query, visit func(*Batch) error) error {
	fields := withIDs(t.Schema().Fields(), q.Fields)
	for i := range fields {
		if !q.wants(i) { // it reads as null
			fields[i] = iceberg.NestedField{ID: noID, Type: fields[i].Type}
		}
	}
	deleted, err := t.loadDeletes(ctx, task)
	if err != nil {
		return err
	}
	b, kept := &Batch{Path: task.File.FilePath()}, column.ForFields(fields)
	return t.scan(ctx, task.File, file, slices.Concat(fields, deleted.fields), func(s *scanner) error {
		b.First += int64(b.Len)
		b.Vectors, b.Len = s.vectors[:len(fields)], s.rows
		if live := deleted.liveRows(s.vectors[len(fields):], s.rows); len(live) < s.rows {
			for i, v := range kept {
				v.Reset()
				for _, row := range live {
					v.AppendRow(s.vectors[i], row)
				}
			}
			b.Vectors, b.Len = kept, len(live)
		}
		if b.Len == 0 {
			return nil
		}
		return visit(b)
	})
}
