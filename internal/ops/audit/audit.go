// Package audit proves that a stream's sources, archive, ledger and tables agree. It writes nothing, unless asked to accept what it found.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Report is what an audit found. Its texts name places, and hold no payload.
type Report struct {
	OK bool `json:"ok"`
	// Problems are losses, doubles and damage. Notes are what a person should know, and is none of these.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
	// Lag is what has yet to land, and is still there to be read.
	Lag []batch.Lag `json:"lag"`

	// Events = Facts + Open + Discarded + Skipped, over the stream's whole life.
	Events    int64 `json:"events"`
	Facts     int64 `json:"facts"`
	Open      int64 `json:"open"`
	Discarded int64 `json:"discarded"`
	Skipped   int64 `json:"skipped"`
	// Erased facts and Removed dead letters are among those, and no longer in their tables.
	Erased  int64 `json:"erased_facts"`
	Removed int64 `json:"removed_dead_letters"`
	// Files counts those that were found whole, and Compared the events that a deep audit read again.
	Files    int   `json:"files"`
	Compared int64 `json:"compared"`
	// IsPartial is set if something could not be read or matched. Unchecked has the notes that say what.
	IsPartial bool     `json:"partial"`
	Unchecked []string `json:"unchecked"`

	run      *driver.Run
	snapshot stream.Snapshot
	// What Accept records.
	notes       []ledger.Range
	moreFacts   map[string]int64
	moreLetters batch.Counts
	untold      int
	// isDamaged is set if a table cannot be read.
	isDamaged bool
	// adopted counts the facts and open dead letters that came as another program's dead letters, and so have no source.
	adopted batch.Counts
	// openingRows counts those of the fact tables to which no stream has committed yet.
	openingRows int64
}

// problemsListed bounds a report in which all is wrong.
const problemsListed = 100

func newReport(run *driver.Run) *Report {
	return &Report{OK: true, Problems: []string{}, Notes: []string{}, Unchecked: []string{}, Lag: []batch.Lag{}, run: run}
}

func (r *Report) problemf(format string, args ...any) {
	r.OK = false
	if len(r.Problems) < problemsListed {
		r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
		return
	}
	r.untold++
	r.Problems = append(r.Problems[:problemsListed], fmt.Sprintf("and %d more", r.untold))
}

func (r *Report) notef(format string, args ...any) {
	if len(r.Notes) < problemsListed {
		r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
	}
}

// uncheckedf notes something that the audit could not read or match, and that need be no problem.
func (r *Report) uncheckedf(format string, args ...any) {
	r.notef(format, args...)
	r.IsPartial = true
	if len(r.Unchecked) < problemsListed {
		r.Unchecked = append(r.Unchecked, fmt.Sprintf(format, args...))
	}
}

// OfError returns a failed audit if an error, such as one from opening the tables, is damage. For an outage it returns nil.
func OfError(err error) *Report {
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ledger.ErrDamaged) && !errors.As(err, new(stream.Mismatch)) {
		return nil
	}
	r := newReport(nil)
	r.isDamaged = true
	r.problemf("%v", err)
	return r
}

// Quick reads no source's records, no fact and no payload. An error means that it could not tell.
func Quick(ctx context.Context, run *driver.Run, in sources.Inputs) (r *Report, err error) {
	// Upkeep beside it may remove what it has just been told of, so a problem must be there twice.
	for range 2 {
		if r, err = quick(ctx, run, in); err == nil && r.OK {
			break
		}
	}
	if damaged := OfError(err); damaged != nil {
		return damaged, nil
	}
	return r, err
}

func (r *Report) setSnapshot(m stream.Snapshot) {
	t := m.Totals
	r.snapshot, r.Removed = m, m.Last.Removed.DeadLetters
	r.Events, r.Facts, r.Open, r.Discarded, r.Skipped = t.Events, t.Facts, t.Open(), t.Discarded, t.Skipped
}

func quick(ctx context.Context, run *driver.Run, in sources.Inputs) (*Report, error) {
	m, err := run.Stream.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	r := newReport(run)
	r.setSnapshot(m)
	if sum := r.Facts + r.Open + r.Discarded + r.Skipped; sum != r.Events {
		r.problemf("the ledger has %d events, but its facts, dead letters and skips add up to %d", r.Events, sum)
	}
	if r.snapshot.Ledger == nil {
		r.uncheckedf("nothing was ever ingested here")
	}
	for _, check := range []func(context.Context) error{r.checkRanges, r.checkArchive, r.checkTables, r.checkCurrent} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	return r, r.checkSources(ctx, in)
}

// Accept records the losses and differences that a quick audit found, so that later ones tell only of new ones.
// Its run must be one that writes.
func (r *Report) Accept(ctx context.Context) error {
	if r.run == nil || r.snapshot.Ledger == nil {
		return nil
	}
	return errors.Join(r.run.Stream.Note(ctx, r.notes), r.snapshot.Accept(ctx, r.moreFacts, r.moreLetters))
}

// unaccepted counts the rows that the fact tables have too many, and too few.
func (r *Report) unaccepted() (added, missing int64) {
	for _, more := range r.moreFacts {
		added, missing = added+max(0, more), missing+max(0, -more)
	}
	return added, missing
}
