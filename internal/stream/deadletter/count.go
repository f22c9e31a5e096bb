package deadletter

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/schemas"
)

// CountOpen counts the stream's open letters in the dead-letter table, whatever the ledger says.
func (t Table) CountOpen(ctx context.Context) (int64, error) {
	if t.Table == nil {
		return 0, nil
	}
	tasks, err := Pick{}.files(ctx, t.Table)
	if err != nil {
		return 0, err
	}
	return CountOpen(ctx, t.Table, tasks, func(status, stream []byte) bool {
		return len(status) == 0 || string(status) == string(failure.Open) && string(stream) == t.Contract.Name
	})
}

// CountOpen counts the rows whose status and stream pass a test. It opens only the files whose statistics cannot tell.
func CountOpen(ctx context.Context, t *lake.Table, tasks []lake.Task, isOpen func(status, stream []byte) bool) (rows int64, err error) {
	q := lake.Query{Fields: schemas.DeadLetters().Fields, Only: []int{tables.Status, tables.Stream}}
	for _, task := range tasks {
		status, hasOneStatus := soleValue(t, task, q.Fields[tables.Status].Name)
		stream, hasOneStream := soleValue(t, task, q.Fields[tables.Stream].Name)
		if hasOneStatus && hasOneStream && len(lake.Deletes(task)) == 0 {
			if isOpen(status, stream) {
				rows += task.File.Count()
			}
			continue
		}
		err := t.Read(ctx, task, q, func(b *lake.Batch) error {
			if err := b.Load(q.Only...); err != nil {
				return err
			}
			for row := range b.Len {
				if isOpen(b.Vectors[tables.Status].Bytes(row), b.Vectors[tables.Stream].Bytes(row)) {
					rows++
				}
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}

// soleValue returns the text that all rows of a file have in a column, or nil for null, if the file's statistics show that they share one.
func soleValue(t *lake.Table, task lake.Task, name string) (value []byte, isSole bool) {
	field, exists := t.Schema().FindFieldByNameCaseInsensitive(name)
	nulls, isCounted := task.File.NullValueCounts()[field.ID]
	if !exists || isCounted && nulls == task.File.Count() {
		return nil, true
	}
	lower, upper := task.File.LowerBoundValues()[field.ID], task.File.UpperBoundValues()[field.ID]
	return lower, isCounted && nulls == 0 && len(lower) > 0 && slices.Equal(lower, upper)
}
