package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/dedupe"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/transforms/parse"
)

// rowsPerPass bounds memory, at 12 bytes a row. A larger table has its sources read several times, for a share of the hashes each.
const rowsPerPass = 50_000_000

// comparison is a deep audit, in passes.
type comparison struct {
	*Report
	identity     *past.Identity
	pass, passes uint64
	sightings    *dedupe.Index // nil without `dedupe`
	// stored has the table's hashes in order. For the first of equal ones, taken counts the events that gave it.
	stored []uint64
	taken  []atomic.Int32

	mu sync.Mutex
	// missing names the first events that have no row.
	missing                       []string
	missingCount, failNow, events int64
	hasSurplus                    bool
}

// Deep adds to a quick audit: it reads and parses all that the ledger has again, with its past, and looks for each event's row.
func (r *Report) Deep(ctx context.Context, in job.Inputs) error {
	m := r.moment
	switch {
	case r.isDamaged || m.Ledger == nil || m.Facts == nil || m.Letters == nil:
		return nil
	case !m.IsSettled():
		return fault.Lastingf("the ledger's last entry is not yet in both tables, so rows cannot be compared; run an ingest or this again")
	}
	known, err := r.loadPast(ctx)
	var tasks []lake.Task
	if err == nil {
		tasks, err = m.Facts.Tasks(ctx, nil)
	}
	if err != nil {
		return r.orDamage(err)
	}
	identity, rows := past.NewIdentity(r.job.Stream.Contract, m, tasks), int64(0)
	for _, task := range tasks {
		rows += task.File.Count()
	}
	if !identity.IsSameContract {
		r.notef("another version of the contract has landed events, so rows were matched by _id or by their required columns, and not by all values")
	}
	c := &comparison{Report: r, identity: identity, passes: uint64(rows/rowsPerPass + 1)}
	for ; c.pass < c.passes && err == nil; c.pass++ {
		err = c.run(ctx, in, known, tasks)
	}
	if err == nil {
		c.judgeMissing()
	}
	return r.orDamage(err)
}

// orDamage makes a problem of a data file that is there and cannot be decoded.
func (r *Report) orDamage(err error) error {
	if errors.As(err, new(lake.Damage)) || OfError(err) != nil {
		r.problemf("%v", err)
		return nil
	}
	return err
}

func (r *Report) loadPast(ctx context.Context) (*past.Past, error) {
	t := r.moment.Letters
	// Beside adoption, only a wrapper that opens late adds events outside all ranges.
	r.hasAdopted = r.moment.Amended.Events > 0 && r.job.Stream.Contract.Envelope == nil
	known, err := past.StoreOf(r.job.Stream).Load(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := t.Tasks(ctx, nil)
	for i := 0; i < len(tasks) && err == nil; i++ { // every column is read, so that damage to a payload shows
		err = r.job.Stream.EachOwn(ctx, t, tasks[i], nil, func(l *failure.Letter) error {
			known.AddLetter(l, past.Open)
			r.hasAdopted = r.hasAdopted || l.Source == ""
			return nil
		})
	}
	known.Sort()
	return known, err
}

func (c *comparison) run(ctx context.Context, in job.Inputs, known *past.Past, tasks []lake.Task) error {
	c.stored, c.events = c.stored[:0], 0
	for _, task := range tasks {
		err := c.identity.EachStored(ctx, c.moment.Facts, task, func(hash uint64) {
			if hash%c.passes == c.pass {
				c.stored = append(c.stored, hash)
			}
		})
		if err != nil {
			return err
		}
	}
	if c.identity.Contract.Dedupe != nil {
		c.sightings = dedupe.NewIndex(c.identity.Contract)
		c.sightings.Advance(c.moment.Facts)
	}
	slices.Sort(c.stored)
	c.taken = make([]atomic.Int32, len(c.stored))
	gone, err := c.job.Reread(ctx, c.moment.State, in, known, func() func(*batch.Records) error { return c.newVisitor(ctx) })
	if err != nil {
		return err
	}
	for i := 0; i < len(gone) && c.pass == 0; i++ {
		c.notef("not compared: %s: %s", gone[i].Source, gone[i].Message)
	}
	c.Compared, c.IsPartial = c.events, len(gone) > 0
	return c.judgeSurplus(ctx, tasks, len(gone) > 0)
}

func (c *comparison) newVisitor(ctx context.Context) func(*batch.Records) error {
	parser, err := parse.NewParser(c.identity.Contract, parse.RegistryOf(c.job.Stream.Sink))
	hasher := past.Hasher{Identity: c.identity}
	var keys *dedupe.Keys
	if c.sightings != nil {
		keys = dedupe.NewKeys(c.identity.Contract)
	}
	return func(records *batch.Records) error {
		if err != nil {
			return err
		}
		facts, dead := parser.Parse(ctx, records)
		if dead.Void != nil {
			return dead.Void
		}
		var lacking []int
		for row := range facts.Rows {
			if hash := hasher.OfFact(facts.Columns, row); hash%c.passes == c.pass && !c.take(hash) {
				isDuplicate, err := c.isDuplicate(ctx, keys, facts.Columns, row)
				if err != nil {
					return err
				} else if !isDuplicate {
					lacking = append(lacking, row)
				}
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, row := range lacking {
			c.lacks(past.PlaceOf(facts.Columns, row))
		}
		for _, tally := range dead.Tallies {
			c.events += tally.Events
		}
		for i := 0; i < len(dead.Letters) && c.pass == 0; i++ {
			if l := &dead.Letters[i]; c.identity.IsSameContract && c.identity.Contract.Enrich == nil { // a lookup may answer otherwise by now
				c.lacks(l.Source, l.SourceOffset, l.EventIndex)
			} else {
				c.failNow++
			}
		}
		return nil
	}
}

// isDuplicate allows for `dedupe`, which may have kept any one of an event's copies.
func (c *comparison) isDuplicate(ctx context.Context, keys *dedupe.Keys, columns []*column.Vector, row int) (bool, error) {
	if keys == nil {
		return false, nil
	}
	if seen, ok := keys.Of(columns, row); ok {
		return c.sightings.HasNear(ctx, seen)
	}
	return false, nil
}

func (c *comparison) take(hash uint64) bool {
	first, isThere := slices.BinarySearch(c.stored, hash)
	if !isThere {
		return false
	}
	own := first + int(c.taken[first].Add(1)) - 1
	return own < len(c.stored) && c.stored[own] == hash
}

func (c *comparison) lacks(source string, offset int64, index int) {
	if c.missingCount++; len(c.missing) < problemsListed/2 {
		place := fmt.Sprintf("offset %d of %s", offset, source)
		if index != failure.NoIndex {
			place = fmt.Sprintf("index %d of %s", index, place)
		}
		c.missing = append(c.missing, place)
	}
}

// mayHaveSkippedMore reports whether an earlier contract, or the duplicate of a fact since erased, may account for an event without a row.
func (c *comparison) mayHaveSkippedMore() bool {
	return !c.identity.IsSameContract || c.sightings != nil && c.Erased > 0
}

func (c *comparison) judgeMissing() {
	if c.failNow > 0 {
		c.notef("%d events with no open dead letter fail the contract as it is now, so their rows were not looked for", c.failNow)
	}
	balance, tell := c.moment.Balance(), c.problemf
	if accepted := balance.Missing + max(0, -balance.Accepted.DeadLetters); c.missingCount <= accepted {
		tell = c.notef
	} else if c.mayHaveSkippedMore() && c.moreFacts == 0 && !c.hasSurplus && c.missingCount <= accepted+c.Skipped {
		tell = c.notef
		tell("the rows add up, so the events below that have none were most likely skipped when they came, or are accepted losses; a rebuild would land them")
	}
	if c.missingCount > 0 && c.identity.Contract.Enrich != nil {
		c.notef("`repairs` or `dedupe` had lookups made again; if their answers have changed, that alone may be why rows differ")
	}
	slices.Sort(c.missing)
	for _, place := range c.missing {
		tell("the event at %s has no row, or one with other values", place)
	}
	if more := c.missingCount - int64(len(c.missing)); more > 0 {
		tell("and %d more events have none", more)
	}
}

// judgeSurplus names the files with rows that no event gave, if every row must have come from one that was read.
func (c *comparison) judgeSurplus(ctx context.Context, tasks []lake.Task, isAnyGone bool) error {
	surplus := map[uint64]int{}
	for first, end := 0, 0; first < len(c.stored); first = end {
		for end = first + 1; end < len(c.stored) && c.stored[end] == c.stored[first]; {
			end++
		}
		if more := end - first - int(c.taken[first].Load()); more > 0 && len(surplus) < 1_000_000 {
			surplus[c.stored[first]] = more
		}
	}
	if c.hasSurplus = c.hasSurplus || len(surplus) > 0; len(surplus) == 0 {
		return nil
	}
	if balance := c.moment.Balance(); isAnyGone || c.failNow > 0 || balance.Others+balance.Missing > 0 || !c.identity.IsSameContract || c.hasAdopted || c.mayBeCompacted() {
		c.notef("%s has rows that no event which was read again gave; they may be of other sources, contracts or programs", c.moment.Facts.Name)
		return nil
	}
	for _, task := range tasks {
		rows := 0
		err := c.identity.EachStored(ctx, c.moment.Facts, task, func(hash uint64) {
			if surplus[hash] > 0 {
				surplus[hash]--
				rows++
			}
		})
		if err != nil {
			return err
		} else if rows > 0 {
			c.problemf("%s has %d rows that no event gave, or that stand twice", lake.LocalPath(task.File.FilePath()), rows)
		}
	}
	return nil
}

// mayBeCompacted reports whether a topic has given fewer events than it once did.
func (c *comparison) mayBeCompacted() bool {
	return c.moment.Sorted("kafka://") != nil && c.events < c.Events
}
