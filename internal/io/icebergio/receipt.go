package icebergio

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/dedupe"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// receipt is one writer's account of one attempt at a unit. It travels as JSON.
type receipt struct {
	Attempt   string    `json:"attempt"`
	OfLetters bool      `json:"of_letters"`
	Began     time.Time `json:"began"`
	// Batches counts those that came in order, and Complete is set if these were all.
	Batches  int  `json:"batches"`
	Complete bool `json:"complete"`

	Files     []lake.DataFile `json:"files"`
	Rewritten []lake.DataFile `json:"rewritten"`
	// Report has the writer's error, and what it knows for the run's summary.
	Report batch.Report `json:"report"`

	// Only the writer of dead letters fills these.
	Claim   json.RawMessage      `json:"claim,omitempty"`
	Tallies map[int]batch.Counts `json:"tallies"`
	Deduped *int64               `json:"deduped,omitempty"`
}

// unit is an attempt of which both receipts are complete, and agree.
type unit struct {
	claim                     ledger.Claim
	began, fence              time.Time
	facts, letters, rewritten []lake.DataFile
	report                    batch.Report
	deduped                   *int64
	comparison                *dedupe.Comparison
}

// pair puts receipts together. The report tells of the attempts that came to nothing.
func pair(receipts []receipt, dryRun bool) (units []*unit, void batch.Report) {
	type both struct{ facts, letters receipt }
	attempts := map[string]*both{}
	for _, r := range receipts {
		if attempts[r.Attempt] == nil {
			attempts[r.Attempt] = &both{}
		}
		if r.OfLetters {
			attempts[r.Attempt].letters = r
		} else {
			attempts[r.Attempt].facts = r
		}
	}
	for _, id := range slices.Sorted(maps.Keys(attempts)) {
		facts, letters := attempts[id].facts, attempts[id].letters
		u, err := newUnit(facts, letters)
		if err == nil && !dryRun {
			err = u.checkRows()
		}
		problem := cmp.Or(u.claim.Error, facts.Report.Error, letters.Report.Error)
		isComplete := facts.Complete && letters.Complete && facts.Batches == letters.Batches
		if problem == nil && isComplete && !u.claim.Stale && u.claim.Troubles == nil {
			if problem = fault.From(err); err == nil {
				units = append(units, u)
				continue
			}
		}
		void.Add(batch.Report{Dropped: 1, Troubles: u.claim.Troubles, Error: problem})
	}
	return units, void
}

func newUnit(facts, letters receipt) (*unit, error) {
	u := &unit{began: letters.Began, facts: facts.Files, letters: letters.Files, rewritten: letters.Rewritten, report: letters.Report, deduped: letters.Deduped}
	u.report.Rows = facts.Report.Rows
	if err := json.Unmarshal(letters.Claim, &u.claim); err != nil {
		return u, fault.Lastingf("cannot read a unit's claim: %w", err)
	}
	for i, counts := range letters.Tallies {
		if u.report.Counts.Add(counts); i < len(u.claim.Ranges) {
			u.claim.Ranges[i].Counts = counts
		}
	}
	return u, nil
}

// checkRows compares what Parse counted with what the files hold.
func (u *unit) checkRows() error {
	if facts, letters := lake.Rows(u.facts), lake.Rows(u.letters); facts != u.report.Facts || letters != u.report.DeadLetters {
		return fmt.Errorf("a unit had %d facts and %d dead letters, but its files hold %d and %d", u.report.Facts, u.report.DeadLetters, facts, letters)
	}
	return nil
}
