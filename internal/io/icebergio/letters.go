package icebergio

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

// readLetters calls visit with batches of a dead-letter file's rows, which are
// good until it returns. If only is given, other columns are left empty.
func readLetters(ctx context.Context, t *lake.Table, task lake.Task, only []int, visit func([]failure.Letter) error) error {
	var letters []failure.Letter
	return t.Read(ctx, task, lake.Query{Fields: tables.DeadLetters().Fields, Only: only}, func(b *lake.Batch) (err error) {
		if letters, err = lettersOf(b, letters); err != nil {
			return err
		}
		return visit(letters)
	})
}

// lettersOf returns a batch's rows, in the memory of room.
func lettersOf(b *lake.Batch, room []failure.Letter) ([]failure.Letter, error) {
	if err := b.Load(); err != nil {
		return nil, err
	}
	var reader tables.LetterReader
	room = room[:0]
	for row := range b.Len {
		room = append(room, reader.Letter(b.Vectors, row))
	}
	return room, nil
}

// checkRewritable refuses to copy rows whose values a copy would lack.
func checkRewritable(t *lake.Table) error {
	known := tables.DeadLetters().Fields
	for _, f := range t.Schema().Fields() {
		if !slices.ContainsFunc(known, func(k iceberg.NestedField) bool { return strings.EqualFold(k.Name, f.Name) }) {
			return fault.Lastingf("the table %s has a column %s that sluice does not know, and updating a dead letter would empty it; move it to a table of its own", t.Name, f.Name)
		}
	}
	return nil
}

// letterGroupsPerFile keeps dead-letter files small, since a change to one row rewrites its file.
const letterGroupsPerFile = 4

// letterWriter writes dead letters. It begins a file only when there is one.
type letterWriter struct {
	table  *lake.Table
	writer *lake.Writer
	rows   tables.LetterRows
}

func (w *letterWriter) appendRows(vectors []*column.Vector, rows int) (err error) {
	if w.writer == nil {
		if w.writer, err = w.table.NewWriter(tables.DeadLetters()); err != nil {
			return err
		}
		w.writer.GroupsPerFile = letterGroupsPerFile
	}
	return w.writer.Append(vectors, rows)
}

func (w *letterWriter) append(letters []failure.Letter) error {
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

func (w *letterWriter) close() ([]lake.DataFile, error) {
	if w.writer == nil {
		return nil, nil
	}
	return w.writer.Close()
}

func (w *letterWriter) abort() {
	if w.writer != nil {
		w.writer.Abort()
	}
}
