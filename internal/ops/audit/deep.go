package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// rowsPerPass bounds memory, at 12 bytes a row. A larger table has its sources read several times, for a share of the hashes each.
const rowsPerPass = 50_000_000

// comparison is a deep audit, in passes.
type comparison struct {
	*Report
	identity     *outcomes.Identity
	pass, passes uint64
	// occurrences has, for each of the identity's readings, an index of each table with `dedupe`.
	occurrences []map[string]*dedupe.Index
	// stored has the tables' hashes in order. For the first of equal ones, taken counts the events that gave it.
	stored []uint64
	taken  []atomic.Int32

	// isAnyGone is set if a source could not be read again.
	isAnyGone bool
	// surplus counts the rows that no event gave, and holders names the files of some.
	surplus int64
	holders []string

	mu sync.Mutex
	// missing names the first events that have no row, and deleted, if it is not nil, has the places of all.
	missing []string
	deleted *outcomes.Set
	// contested counts the missing events whose row another event has taken. failNow counts those that no reading lands.
	missingCount, contested, failNow, events int64
}

// Deep adds to a quick audit: it reads and parses all that the ledger has again, with its past, and looks for each event's row.
func (r *Report) Deep(ctx context.Context, in sources.Inputs) error {
	c, err := r.compare(ctx, in, nil)
	if c != nil && err == nil {
		c.judge()
		err = r.compareCurrent(ctx)
	}
	return r.orDamage(err)
}

// compare returns nil if there are no tables, or they are damaged. It adds the events without a row to deleted, if that is not nil.
func (r *Report) compare(ctx context.Context, in sources.Inputs, deleted *outcomes.Set) (c *comparison, err error) {
	m := r.snapshot
	if r.isDamaged || !m.HasTables() {
		return c, nil
	}
	if !m.IsSettled() {
		return nil,
			fault.Permanentf(
				"the ledger's last entry is not yet in all its tables, so rows cannot be compared; run an ingest or this again")
	}
	known, err := r.loadPast(ctx)
	if err != nil {
		return nil, err
	}
	identity, err := outcomes.NewIdentity(ctx, r.run.Stream, m)
	if err != nil {
		return nil, err
	}
	var rows int64
	for _, t := range identity.Tables {
		for _, task := range t.Tasks {
			rows += task.File.Count()
		}
	}
	c = &comparison{Report: r, identity: identity, passes: uint64(rows/rowsPerPass + 1), deleted: deleted}
	if c.passes > 1 && !identity.IsSameContract { // an event's hashes must all fall in one pass
		identity.HashLess()
	}
	for ; c.pass < c.passes && err == nil; c.pass++ {
		err = c.compare(ctx, in, known)
	}
	return c, err
}

// orDamage makes a problem of a data file that is there and cannot be decoded.
func (r *Report) orDamage(err error) error {
	if errors.As(err, new(lake.Damage)) || OfError(err) != nil {
		r.isDamaged = true
		r.problemf("%v", err)
		return nil
	}
	return err
}

func (r *Report) loadPast(ctx context.Context) (*outcomes.Set, error) {
	known, err := outcomes.StoreOf(r.run.Stream).Load()
	if err != nil {
		return nil, err
	}
	// Every column is read, so that damage to a payload shows.
	err = r.eachLetter(ctx, nil, func(l *failure.DeadLetter) { known.AddLetter(l, outcomes.Open) })
	known.Sort()
	return known, err
}

// eachLetter visits the stream's dead letters, and counts those that another program wrote.
func (r *Report) eachLetter(ctx context.Context, columns []int, visit func(*failure.DeadLetter)) error {
	t := r.snapshot.Letters
	r.adopted = batch.Counts{}
	tasks, err := t.Tasks(ctx, nil)
	for i := 0; i < len(tasks) && err == nil; i++ {
		err = r.run.Stream.DeadLettersAt(t).EachOwn(ctx, tasks[i], columns, func(l *failure.DeadLetter) error {
			visit(l)
			switch {
			case l.Source != "":
			case l.Status == failure.Open:
				r.adopted.DeadLetters++
			case l.Status == failure.Recovered:
				r.adopted.Facts++
			}
			return nil
		})
	}
	// Without an envelope, only adoption gives facts that no dead letter of the sources accounts for.
	if amended := r.snapshot.Amended; r.run.Stream.Contract.Envelope == nil && r.snapshot.Last.Removed.Recovered > 0 {
		r.adopted.Facts = min(amended.Events, r.adopted.Facts+r.snapshot.Last.Removed.Recovered)
	}
	return err
}

// eachFile calls visit for each file of the fact tables, until it fails.
func (c *comparison) eachFile(visit func(*outcomes.Table, lake.Task) error) error {
	for _, t := range c.identity.Tables {
		for _, task := range t.Tasks {
			if err := visit(t, task); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *comparison) indexesOf(reading *outcomes.Reading) map[string]*dedupe.Index {
	indexes := map[string]*dedupe.Index{}
	for _, t := range c.identity.Tables {
		if own := reading.Contract.ForTable(t.Name); own != nil && own.Dedupe != nil && (reading.HasLanded || !c.identity.IsKnown) {
			indexes[t.Name] = dedupe.NewIndex(own)
			indexes[t.Name].Advance(t.Table)
		}
	}
	return indexes
}

func (c *comparison) compare(ctx context.Context, in sources.Inputs, known *outcomes.Set) error {
	c.stored, c.events, c.occurrences = c.stored[:0], 0, nil
	err := c.eachFile(func(t *outcomes.Table, task lake.Task) error {
		return t.EachStored(ctx, task, func(hash uint64) {
			if c.isInPass(hash) {
				c.stored = append(c.stored, hash)
			}
		})
	})
	if err != nil {
		return err
	}
	for _, reading := range c.identity.Readings {
		c.occurrences = append(c.occurrences, c.indexesOf(reading))
	}
	slices.Sort(c.stored)
	c.taken = make([]atomic.Int32, len(c.stored))
	gone, err := reread.Visit(ctx, c.run, c.snapshot.State, in, known, func() func(*batch.Records) error { return c.newVisitor(ctx) })
	if err != nil {
		return err
	}
	for i := 0; i < len(gone) && c.pass == 0; i++ {
		c.uncheckedf("not compared: %s: %s", gone[i].Source, gone[i].Message)
	}
	c.Compared, c.isAnyGone = c.events, len(gone) > 0
	return c.countSurplus(ctx)
}

func (c *comparison) isInPass(hash uint64) bool { return hash%c.passes == c.pass }

// take gives an event a row of a hash. If it cannot, isThere says whether other events have taken all such rows.
func (c *comparison) take(hash uint64) (isTaken, isThere bool) {
	first, isThere := slices.BinarySearch(c.stored, hash)
	if !isThere {
		return false, false
	}
	own := first + int(c.taken[first].Add(1)) - 1
	return own < len(c.stored) && c.stored[own] == hash, true
}

// countSurplus counts the rows that no event gave. If nothing can account for any, it names their files.
func (c *comparison) countSurplus(ctx context.Context) error {
	surplus := map[uint64]int{}
	for first, end := 0, 0; first < len(c.stored); first = end {
		for end = first + 1; end < len(c.stored) && c.stored[end] == c.stored[first]; {
			end++
		}
		more := max(0, end-first-int(c.taken[first].Load()))
		c.surplus += int64(more)
		if more > 0 && len(surplus) < 1_000_000 {
			surplus[c.stored[first]] = more
		}
	}
	if len(surplus) == 0 || !c.hasSeenAll() || c.otherRows() > 0 {
		return nil
	}
	return c.eachFile(func(t *outcomes.Table, task lake.Task) error {
		rows := 0
		err := t.EachStored(ctx, task, func(hash uint64) {
			if surplus[hash] > 0 {
				surplus[hash]--
				rows++
			}
		})
		if rows > 0 {
			c.holders = append(c.holders, fmt.Sprintf("%s has %d rows", lake.LocalPath(task.File.FilePath()), rows))
		}
		return err
	})
}
