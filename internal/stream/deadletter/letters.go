package deadletter

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

// ReadLetters calls visit with batches of a dead-letter file's rows, which are
// good until it returns. If only is given, other columns are left empty.
func ReadLetters(ctx context.Context, t *lake.Table, task lake.Task, only []int, visit func([]failure.DeadLetter) error) error {
	var letters []failure.DeadLetter
	return t.Read(ctx, task, lake.Query{Fields: schemas.DeadLetters().Fields, Only: only}, func(b *lake.Batch) (err error) {
		if letters, err = lettersOf(b, letters); err != nil {
			return err
		}
		return visit(letters)
	})
}

// lettersOf returns a batch's rows, in the memory of room.
func lettersOf(b *lake.Batch, room []failure.DeadLetter) ([]failure.DeadLetter, error) {
	if err := b.Load(); err != nil {
		return nil, err
	}
	var reader LetterReader
	room = room[:0]
	for row := range b.Len {
		room = append(room, reader.Letter(b.Vectors, row))
	}
	return room, nil
}

// checkRewritable refuses to copy rows whose values a copy would lack.
func checkRewritable(t *lake.Table) error {
	known := schemas.DeadLetters().Fields
	for _, f := range t.Schema().Fields() {
		if !slices.ContainsFunc(known, func(k iceberg.NestedField) bool { return strings.EqualFold(k.Name, f.Name) }) {
			return fault.Permanentf("the table %s has a column %s that sluice does not know, and updating a dead letter would empty it; move it to a table of its own",
				t.Name, f.Name)
		}
	}
	return nil
}

// letterGroupsPerFile keeps dead-letter files small, since a change to one row rewrites its file.
const letterGroupsPerFile = 4

// Writer writes dead letters. It begins a file only when it has a dead letter.
type Writer struct {
	table  *lake.Table
	writer *lake.Writer
	rows   LetterRows
}

func (w *Writer) appendRows(vectors []*column.Vector, rows int) (err error) {
	if w.writer == nil {
		if w.writer, err = w.table.NewWriter(schemas.DeadLetters()); err != nil {
			return err
		}
		w.writer.GroupsPerFile = letterGroupsPerFile
	}
	return w.writer.Append(vectors, rows)
}

// NewWriter returns a writer of new dead letters.
func (t Table) NewWriter() *Writer { return &Writer{table: t.Table} }

// Append adds rows.
func (w *Writer) Append(letters []failure.DeadLetter) error {
	// A few rows at a time stay in the cache, and within a vector's 32-bit offsets.
	for rest := letters; len(rest) > 0; {
		rows := 0
		for size := 0; rows < len(rest) && size < 256<<10; rows++ {
			size += len(rest[rows].Payload) + 2*len(rest[rows].Message) + 200
		}
		w.rows.Fill(rest[:rows])
		if err := w.appendRows(w.rows.Vectors, rows); err != nil {
			return err
		}
		rest = rest[rows:]
	}
	return nil
}

// Close returns the files.
func (w *Writer) Close() ([]lake.DataFile, error) {
	if w.writer == nil {
		return nil, nil
	}
	return w.writer.Close()
}

// Abort deletes what has not been closed.
func (w *Writer) Abort() {
	if w.writer != nil {
		w.writer.Abort()
	}
}
