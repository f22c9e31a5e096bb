package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
)

// Query says what to read of a data file.
type Query struct {
	// Fields are found by name, and a decimal among them must have the table's precision. One that the table lacks is all null.
	Fields []iceberg.NestedField
	// Only, if set, has the indexes of the Fields that may be loaded. The others are all null.
	Only []int
	// Rows, if set, are the only ones that matter, in order. Batches may hold others too.
	Rows []int64
	// WithArrow has arrow-go read even sluice's own files, for a second opinion.
	WithArrow bool
}

func (q *Query) wants(index int) bool { return q.Only == nil || slices.Contains(q.Only, index) }

// Batch is a stretch of a data file's rows. It is good until the function that got it returns.
type Batch struct {
	// Path is that of the file.
	Path string
	// First is the number of its first row, among those that are not deleted.
	First int64
	Len   int
	// Vectors hold the query's fields. Each is good once it has been loaded, and may be a column.Constant.
	Vectors []*column.Vector

	load   func(index int) error // nil if all is loaded
	loaded []bool
}

// Load reads some columns or, if none is named, all.
func (b *Batch) Load(columns ...int) error {
	for i := range b.loaded {
		if !b.loaded[i] && (columns == nil || slices.Contains(columns, i)) {
			if err := b.load(i); err != nil {
				return err
			}
			b.loaded[i] = true
		}
	}
	return nil
}

const maxBatchRows, batchBytes = 8192, 2 << 20

// Damage is the error for a data file whose storage gives bytes that cannot be read.
type Damage struct{ error }

func (d Damage) Unwrap() error { return d.error }

func cannotRead(task Task, err error) error {
	if !errors.As(err, new(*fs.PathError)) && !errors.Is(err, context.Canceled) {
		err = Damage{err}
	}
	return fmt.Errorf("cannot read %s: %w", task.File.FilePath(), err)
}

// withFile opens a data or delete file for use.
func (t *Table) withFile(of iceberg.DataFile, use func(*parquet.File) error) error {
	task := Task{File: of}
	if of.FileFormat() != iceberg.ParquetFile {
		return fault.Permanentf("cannot read %s: it is %s, and sluice reads Parquet; have your engine rewrite the table's files as that",
			of.FilePath(), of.FileFormat())
	}
	in, err := t.fs.Open(of.FilePath())
	if err != nil {
		return cannotRead(task, err)
	}
	defer in.Close()
	file, err := parquet.Open(in)
	if err != nil {
		return cannotRead(task, err)
	}
	return use(file)
}

// Read calls visit with batches of a task's rows, of which it loads the columns that it needs.
// A column that the file lacks has the value that Iceberg's column projection gives it.
func (t *Table) Read(ctx context.Context, task Task, q Query, visit func(*Batch) error) error {
	return t.withFile(task.File, func(file *parquet.File) error {
		source, whyArrow := t.sourceOf(task, file, q)
		if whyArrow != nil {
			slog.DebugContext(ctx, "reading with arrow-go", "file", task.File.FilePath(), "reason", whyArrow)
			return t.readWithArrow(ctx, task, file, q, visit)
		}
		r := newOwnReader(task, source, q)
		for group := range source.Groups() {
			if err := r.readGroup(ctx, group, visit); err != nil {
				return err
			}
		}
		return nil
	})
}

// batchRows goes by the file's widest row group, since a row may be a payload of many megabytes.
func batchRows(file *parquet.File) int { return int(min(maxBatchRows, file.RowsWithin(batchBytes))) }

// sourceOf opens a file for package parquet, or says why arrow-go must read it.
func (t *Table) sourceOf(task Task, file *parquet.File, q Query) (*parquet.Source, error) {
	if q.WithArrow {
		return nil, errors.New("the query asks for it")
	}
	if len(Deletes(task)) > 0 {
		return nil, errors.New("it has delete files")
	}
	stored, err := project(t.Schema().Fields(), q.Fields)
	if err != nil {
		return nil, err
	}
	schema, err := parquet.NewSchema(stored, nil)
	if err != nil {
		return nil, err
	}
	source := file.As(schema)
	if source == nil {
		return nil, errors.New("another program wrote it, or a column's type has changed since")
	}
	if absent := source.Absent(); absent != nil && slices.ContainsFunc(absent, t.partitionValuesOf(task.File).fills) {
		return nil, errors.New("it lacks a column that is not null")
	}
	return source, nil
}

// ownReader reads a file that sluice wrote, a row group after the other.
type ownReader struct {
	task   Task
	source *parquet.Source
	query  Query
	batch  Batch
	// first is the number of the first row of the group in hand.
	first int64
}

func newOwnReader(task Task, source *parquet.Source, q Query) *ownReader {
	return &ownReader{
		task: task, source: source, query: q,
		batch: Batch{Path: task.File.FilePath(), Vectors: column.ForFields(q.Fields), loaded: make([]bool, len(q.Fields))},
	}
}

func (r *ownReader) readGroup(ctx context.Context, group int, visit func(*Batch) error) error {
	b, reader, size := &r.batch, r.source.Reader(group), int64(batchRows(r.source.File))
	first, end := r.first, r.first+int64(r.source.Rows(group))
	r.first = end
	b.load = func(index int) error {
		if !r.query.wants(index) {
			b.Vectors[index].Reset()
			b.Vectors[index].AppendNulls(b.Len)
		} else if err := reader.Read(index, b.Vectors[index], int(b.First-first), b.Len); err != nil {
			return cannotRead(r.task, err)
		}
		return nil
	}
	for b.First = first; b.First < end; b.First += int64(b.Len) {
		b.Len = int(min(size, end-b.First))
		if rows := r.query.Rows; rows != nil {
			next, _ := slices.BinarySearch(rows, b.First)
			if next == len(rows) || rows[next] >= end {
				break
			}
			b.First, b.Len = rows[next], 1
		}
		clear(b.loaded)
		if err := visit(b); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// ReadColumns calls visit with each row of some tasks, and vectors in the order of names.
// It reads nothing if the table lacks one of them, as it may in a dry run.
func (t *Table) ReadColumns(ctx context.Context, tasks []Task, names []string, visit func(vectors []*column.Vector, row int)) error {
	var q Query
	places, vectors := make([]int, len(names)), make([]*column.Vector, len(names))
	for i, name := range names {
		stored, exists := t.Schema().FindFieldByNameCaseInsensitive(name)
		if !exists {
			return nil
		}
		if places[i] = slices.IndexFunc(q.Fields, stored.Equals); places[i] < 0 {
			places[i], q.Fields = len(q.Fields), append(q.Fields, stored)
		}
	}
	for _, task := range tasks {
		err := t.Read(ctx, task, q, func(b *Batch) error {
			err := b.Load()
			for i, place := range places {
				vectors[i] = b.Vectors[place]
			}
			for row := 0; row < b.Len && err == nil; row++ {
				visit(vectors, row)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
