package stream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Receipt is one writer's account of one attempt at a unit. It travels as JSON.
type Receipt struct {
	Attempt, Writer string
	Began           time.Time
	// Batches counts the batches that came in order, and Complete is set if these were all.
	Batches  int
	Complete bool

	// Tables has the new rows, by the name of their table. Rewritten are copies of the dead-letter files that the attempt read.
	Tables    map[string]NewFiles
	Rewritten []lake.DataFile
	// Report has the writer's error, and what it knows for the run's summary.
	Report batch.Report
	// Total is set only in the receipt of an attempt's tally.
	Total *Total
}

// NewFiles is files that were written for one table. They fit no other of its name.
type NewFiles struct {
	UUID  string
	Files []lake.DataFile
}

// Add notes files, if there are any.
func (r *Receipt) Add(t *lake.Table, files []lake.DataFile) {
	if len(files) == 0 {
		return
	}
	if r.Tables == nil {
		r.Tables = map[string]NewFiles{}
	}
	r.Tables[t.Name] = NewFiles{t.UUID(), append(r.Tables[t.Name].Files, files...)}
}

// Total is what an attempt has read, and what became of its events.
type Total struct {
	// Writers is how many other receipts the attempt has.
	Writers int
	Claim   []byte
	// Ranges has the counts of each range of the claim.
	Ranges  map[int]batch.Counts
	Deduped map[string]int64
}

// unit is an attempt whose receipts are all complete, and agree.
type unit struct {
	claim        ledger.Claim
	began, fence time.Time
	tables       map[string]NewFiles
	rewritten    []lake.DataFile
	report       batch.Report
	deduped      map[string]int64
	comparisons  map[string]*dedupe.Comparison
	// swaps is set for a backfill. It has, by table, the files whose rows it replaces.
	swaps map[string]ledger.Swap
}

// unitsOf puts receipts together. The report tells of the attempts that came to nothing.
func unitsOf(receipts []Receipt) (units []*unit, dropped batch.Report) {
	attempts := map[string]map[string]Receipt{}
	for _, r := range receipts {
		if attempts[r.Attempt] == nil {
			attempts[r.Attempt] = map[string]Receipt{}
		}
		attempts[r.Attempt][r.Writer] = r
	}
	for _, id := range slices.Sorted(maps.Keys(attempts)) {
		u, isComplete := newUnit(attempts[id])
		problem := cmp.Or(u.claim.Error, u.report.Error)
		isSound := problem == nil && isComplete && !u.claim.Stale && u.claim.SourceErrors == nil
		if isSound {
			units = append(units, u)
		} else {
			dropped.Add(batch.Report{Dropped: 1, Changes: u.report.Changes, SourceErrors: u.claim.SourceErrors, Error: problem})
		}
	}
	return units, dropped
}

// newUnit joins the receipts of one attempt. It is complete if each writer has seen the same batches, and these were all.
func newUnit(byWriter map[string]Receipt) (u *unit, isComplete bool) {
	u, isComplete = &unit{tables: map[string]NewFiles{}, comparisons: map[string]*dedupe.Comparison{}}, true
	var total *Total
	batches := 0
	for _, writer := range slices.Sorted(maps.Keys(byWriter)) {
		r := byWriter[writer]
		batches = cmp.Or(batches, r.Batches)
		isComplete = isComplete && r.Complete && r.Batches == batches
		if u.began.IsZero() || r.Began.Before(u.began) {
			u.began = r.Began
		}
		maps.Copy(u.tables, r.Tables)
		u.rewritten = append(u.rewritten, r.Rewritten...)
		u.report.Add(r.Report)
		total = cmp.Or(total, r.Total)
	}
	if total == nil {
		return u, false
	}
	if err := json.Unmarshal(total.Claim, &u.claim); err != nil {
		u.claim.Error = fault.From(fault.Permanentf("cannot read a unit's claim: %w", err))
	}
	for i, counts := range total.Ranges {
		u.report.Counts.Add(counts)
		if i < len(u.claim.Ranges) {
			u.claim.Ranges[i].Counts = counts
		}
	}
	u.deduped = total.Deduped
	return u, isComplete && len(byWriter) == total.Writers+1
}

// checkRows compares what Parse counted with what the files hold.
func (u *unit) checkRows(deadLetters string) error {
	letters := lake.Rows(u.tables[deadLetters].Files)
	facts := lake.Rows(u.newFiles()) - letters
	if facts != u.report.Facts || letters != u.report.DeadLetters {
		return fmt.Errorf("a unit had %d facts and %d dead letters, but its files hold %d and %d",
			u.report.Facts, u.report.DeadLetters, facts, letters)
	}
	return nil
}

// newFiles lists the files of new rows, for all tables.
func (u *unit) newFiles() (files []lake.DataFile) {
	for _, t := range u.tables {
		files = append(files, t.Files...)
	}
	return files
}
