package audit

import (
	"slices"

	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream/dedupe"
)

// judge sorts what a comparison found into problems, notes, and what it could not check.
func (c *comparison) judge() {
	if !c.identity.IsExact {
		c.uncheckedf("rows were matched by some of their columns, and not by all values, since the contract or the table has changed")
	}
	if c.failNow > 0 {
		c.uncheckedf("%d events with no open dead letter fail the contract as it is now, so their rows were not looked for", c.failNow)
	}
	if c.mayBeCompacted() && !c.isAnyGone && c.surplus > c.otherRows() {
		c.uncheckedf("a topic gave fewer events than it once did, as if it was compacted")
	}
	c.judgeSurplus()
	c.judgeMissing()
}

// otherRows is how many rows of the fact tables came from other streams and programs.
func (r *Report) otherRows() int64 {
	balance := r.snapshot.Balance()
	return balance.Others + balance.Missing + r.adopted.Facts
}

// mayBeCompacted reports whether a topic has given fewer events than it once did.
func (c *comparison) mayBeCompacted() bool {
	return len(sources.Logs(c.snapshot.State)) > 0 && c.events < c.Events
}

// hasSeenAll reports whether each row of the stream must have come from an event that was read again.
func (c *comparison) hasSeenAll() bool {
	return !c.isAnyGone && c.failNow == 0 && c.identity.IsKnown && !c.mayBeCompacted() && !c.mayBeMispaired()
}

// mayBeMispaired reports whether an event may have taken the row that a like one became under another version.
func (c *comparison) mayBeMispaired() bool {
	return c.contested > 0 && !c.identity.IsSameContract && !c.identity.HasIDs
}

func (c *comparison) judgeSurplus() {
	name, others := c.snapshot.FactsName(), c.otherRows()
	switch {
	case c.surplus == 0:
	case c.surplus <= others:
		c.notef("%s also has %d rows of other streams or programs, which were only counted", name, c.surplus)
	case !c.hasSeenAll():
		c.uncheckedf("%s has %d rows that no event which was read again gave; they were only counted", name, c.surplus-others)
	case c.holders == nil:
		c.problemf("%s has %d rows that no event gave, or that stand twice", name, c.surplus-others)
	default:
		for _, holder := range c.holders {
			c.problemf("%s that no event gave, or that stand twice", holder)
		}
	}
}

// mayHaveSkippedMore reports whether an unknown contract, or the duplicate of a fact since erased, may account for an event without a row.
func (c *comparison) mayHaveSkippedMore() bool {
	hasDedupe := slices.ContainsFunc(c.occurrences, func(indexes map[string]*dedupe.Index) bool { return len(indexes) > 0 })
	return !c.identity.IsKnown || hasDedupe && c.Erased > 0
}

func (c *comparison) judgeMissing() {
	accepted, tell := c.snapshot.UntracedDeletes(), c.problemf
	switch {
	case c.missingCount <= accepted:
		tell = c.notef
	case len(c.moreFacts) > 0:
	case c.mayHaveSkippedMore() && c.surplus <= c.otherRows() && c.missingCount <= accepted+c.Skipped:
		tell = c.uncheckedf
		tell("the rows add up, so the events below that have none were most likely skipped when they came; a rebuild would land them")
	case c.mayBeMispaired() && c.missingCount-c.contested <= accepted:
		tell = c.uncheckedf
		tell("the rows add up, but events that are alike under some versions of the contract could not all be paired with theirs")
	}
	if c.missingCount > 0 && c.identity.Readings[0].Contract.Enrich != nil {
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
