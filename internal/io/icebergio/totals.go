package icebergio

import (
	"context"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

// LastMoment is Moment as this process last saw it, with no request to the catalog.
func (s *Stream) LastMoment() Moment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Moment{s.ledger.Clone(), s.facts.Load(), s.letters.Load(), s.ledger.Table}
}

// AllTime returns the ledger's totals, with what other programs have done to the dead-letter table.
// A row that they wrote is an event and an open dead letter, as it will be once it is adopted.
// An open letter that they closed or deleted counts as discarded, once an audit has accepted that.
func (m Moment) AllTime(ctx context.Context) (batch.Counts, error) {
	totals := m.Totals
	unadopted, err := m.countUnadopted(ctx)
	accepted := m.Balance().Accepted.Open()
	added := unadopted + max(accepted, 0)
	totals.Add(batch.Counts{Events: added, DeadLetters: added, Discarded: max(-accepted, 0)})
	return totals, err
}

// OtherFacts is the rows of the fact table that are not the stream's own, less those of its own that another program has deleted.
func (m Moment) OtherFacts() int64 {
	balance := m.Balance()
	if m.Facts == nil || m.Facts.CurrentSnapshot() == nil || m.Facts.CurrentSnapshot().Summary == nil {
		return balance.Others
	}
	summary := m.Facts.CurrentSnapshot().Summary.Properties
	rows, err := strconv.ParseInt(summary["total-records"], 10, 64)
	if err != nil || summary.Get("total-delete-files", "0") != "0" { // only an audit reads delete files
		return balance.Others
	}
	return rows - balance.Own + balance.Erased
}

// countUnadopted counts the rows without a status. A table that has just the ledger's rows has none, and none of its files is opened.
func (m Moment) countUnadopted(ctx context.Context) (rows int64, err error) {
	t := m.Letters
	if t == nil || t.CurrentSnapshot() == nil {
		return 0, nil
	}
	summary := t.CurrentSnapshot().Summary
	if summary != nil && summary.Properties["total-records"] == strconv.FormatInt(m.Balance().Letters.DeadLetters, 10) {
		return 0, nil
	}
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return 0, err
	}
	// The ledger has counted the rows of the files that its last entry replaces, though the table may still have these.
	replaced := map[string]bool{}
	for _, swap := range m.Last.DeadLetters.Swaps {
		for _, old := range swap.Old {
			replaced[old.Path] = true
		}
	}
	tasks = slices.DeleteFunc(tasks, func(task lake.Task) bool { return replaced[task.File.FilePath()] || !MayBeAdopted(t, task) })
	return countOpen(ctx, t, tasks, func(status, _ []byte) bool { return len(status) == 0 })
}

// CountOpen counts the stream's open letters in the dead-letter table as this process last saw it, whatever the ledger says.
func (s *Stream) CountOpen(ctx context.Context) (int64, error) {
	t := s.letters.Load()
	if t == nil {
		return 0, nil
	}
	tasks, err := Pick{}.files(ctx, t)
	if err != nil {
		return 0, err
	}
	return countOpen(ctx, t, tasks, func(status, stream []byte) bool {
		return len(status) == 0 || string(status) == string(failure.Open) && string(stream) == s.Contract.Name
	})
}

// countOpen counts the rows whose status and stream pass a test. It opens only the files whose statistics cannot tell.
func countOpen(ctx context.Context, t *lake.Table, tasks []lake.Task, isOpen func(status, stream []byte) bool) (rows int64, err error) {
	q := lake.Query{Fields: tables.DeadLetters().Fields, Only: []int{tables.Status, tables.Stream}}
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
