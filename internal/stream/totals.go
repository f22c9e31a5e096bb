package stream

import (
	"context"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// AllTime returns the ledger's totals, with what other programs have done to the dead-letter table.
// A row that they wrote is an event and an open dead letter, as it will be once it is adopted.
// An open letter that they closed or deleted counts as discarded, once an audit has accepted that.
func (m Snapshot) AllTime(ctx context.Context) (batch.Counts, error) {
	totals := m.Totals
	unadopted, err := m.countUnadopted(ctx)
	accepted := m.Balance().Accepted.Open()
	added := unadopted + max(accepted, 0)
	totals.Add(batch.Counts{Events: added, DeadLetters: added, Discarded: max(-accepted, 0)})
	return totals, err
}

// OtherFacts is the rows of the fact tables that are not the stream's own, less those of its own that another program has deleted.
func (m Snapshot) OtherFacts() int64 {
	others := -m.Last.DroppedFacts
	for _, t := range m.Facts {
		others += otherFactsIn(t, m.BalanceOf(t))
	}
	return others
}

func otherFactsIn(t *lake.Table, balance FactBalance) int64 {
	if t.CurrentSnapshot() == nil || t.CurrentSnapshot().Summary == nil {
		return balance.Others
	}
	summary := t.CurrentSnapshot().Summary.Properties
	rows, err := strconv.ParseInt(summary["total-records"], 10, 64)
	if err != nil || summary.Get("total-delete-files", "0") != "0" { // only an audit reads delete files
		return balance.Others
	}
	return rows - balance.Own + balance.Erased
}

// countUnadopted counts the rows without a status. A table that has just the ledger's rows has none, and none of its files is opened.
func (m Snapshot) countUnadopted(ctx context.Context) (rows int64, err error) {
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
	for _, swap := range m.Last.Changes[ledger.DeadLetters].Swaps {
		for _, old := range swap.Old {
			replaced[old.Path] = true
		}
	}
	tasks = slices.DeleteFunc(tasks, func(task lake.Task) bool {
		return replaced[task.File.FilePath()] || !deadletter.MayBeAdopted(t, task)
	})
	return deadletter.CountOpen(ctx, t, tasks, func(status, _ []byte) bool { return len(status) == 0 })
}

// Totals returns the counts of the stream's whole life, with the dead letters that another program wrote.
func (s *Stream) Totals(ctx context.Context) (batch.Counts, error) {
	m, err := s.SnapshotAfter(ctx, Snapshot{})
	if err != nil {
		return batch.Counts{}, err
	}
	return m.AllTime(ctx)
}
