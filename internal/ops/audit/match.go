package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/ops/reparse"
	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// matcher looks for the rows of a batch's events: by the contract as it is now, and for those without one by each earlier version.
// It is for one goroutine.
type matcher struct {
	*comparison
	parsers []*reparse.Parser
	keys    map[*dedupe.Index]*dedupe.Keys
	// lacking has the events of the batch in hand that have no row so far.
	lacking map[reparse.Place]*lack
}

// lack is what the readings say of an event without a row.
type lack struct {
	// isFact is set if one lands it, and isExcused if one skips it or takes it for a duplicate.
	isFact, isExcused        bool
	isContested, isUnwrapped bool
}

func (c *comparison) newVisitor(ctx context.Context) func(*batch.Records) error {
	parsers, err := reparse.New(c.identity, c.run.Stream.Spec().ParserOptions())
	if err != nil {
		return func(*batch.Records) error { return err }
	}
	m := &matcher{comparison: c, parsers: parsers, keys: map[*dedupe.Index]*dedupe.Keys{}, lacking: map[reparse.Place]*lack{}}
	return func(records *batch.Records) error { return m.match(ctx, records) }
}

func (m *matcher) match(ctx context.Context, records *batch.Records) error {
	clear(m.lacking)
	current := m.parsers[0]
	if err := current.Parse(ctx, records, nil); err != nil {
		return err
	}
	for _, e := range current.Events {
		if err := m.offer(ctx, 0, e, lack{}); err != nil {
			return err
		}
	}
	if len(m.parsers) > 1 {
		if err := m.matchEarlier(ctx, records); err != nil {
			return err
		}
	}
	m.note(records)
	return nil
}

// offer gives an event the row that a reading makes of it, or else adds to what is known of its lack.
func (m *matcher) offer(ctx context.Context, reading int, e reparse.Event, known lack) error {
	p := m.parsers[reading]
	if e.IsFact() {
		hash := p.Hash(e)
		isTaken, isThere := m.take(hash)
		if isTaken || !known.isFact && !m.isInPass(hash) {
			delete(m.lacking, e.Place)
			return nil
		}
		isDuplicate, err := m.isDuplicate(ctx, reading, e)
		if err != nil {
			return err
		}
		known.isFact, known.isContested, known.isExcused = true, known.isContested || isThere, known.isExcused || isDuplicate
	}
	if e.IsFact() || !known.isFact {
		known.isUnwrapped = p.Outcome(e.Item) == batch.Opened
	}
	m.lacking[e.Place] = new(known)
	return nil
}

// isDuplicate allows for `dedupe`, which may have kept any one of an event's copies.
func (m *matcher) isDuplicate(ctx context.Context, reading int, e reparse.Event) (bool, error) {
	index := m.occurrences[reading][e.Rows.Table]
	if index == nil {
		return false, nil
	}
	if m.keys[index] == nil {
		m.keys[index] = dedupe.NewKeys(m.parsers[reading].ContractOf(e))
	}
	if seen, ok := m.keys[index].Of(e.Rows.Columns, e.Row); ok {
		return index.HasNear(ctx, seen)
	}
	return false, nil
}

func (m *matcher) matchEarlier(ctx context.Context, records *batch.Records) error {
	current := m.parsers[0]
	items := m.doubtfulItems(records)
	if len(items) == 0 {
		return nil
	}
	seen := map[reparse.Place]bool{}
	for _, e := range current.Events {
		if _, isDoubtful := slices.BinarySearch(items, e.Item); isDoubtful {
			seen[e.Place] = true
		}
	}
	for reading := 1; reading < len(m.parsers); reading++ {
		if err := m.parsers[reading].Parse(ctx, records, items); err != nil {
			return err
		}
		if err := m.matchBy(ctx, reading, seen); err != nil {
			return err
		}
	}
	return nil
}

// doubtfulItems lists the records with an event that has no row, or that the contract skips and once may have landed.
func (m *matcher) doubtfulItems(records *batch.Records) (items []int) {
	current := m.parsers[0]
	for at := range m.lacking {
		items = append(items, at.Item)
	}
	for item := 0; item < len(records.Items) && current.Counts.Skipped > 0; item++ {
		if outcome := current.Outcome(item); outcome == batch.Skipped || outcome == batch.Opened {
			items = append(items, item)
		}
	}
	slices.Sort(items)
	return slices.Compact(items)
}

// matchBy offers the events of an earlier version's last parse. Seen has those that a later version did not skip.
func (m *matcher) matchBy(ctx context.Context, reading int, seen map[reparse.Place]bool) error {
	p, given, reopened := m.parsers[reading], map[reparse.Place]bool{}, map[int]bool{}
	for _, e := range p.Events {
		given[e.Place] = true
		whole := reparse.Place{Item: e.Item, Index: failure.NoIndex}
		if known := m.lacking[whole]; known != nil && !known.isUnwrapped && e.Index != failure.NoIndex {
			reopened[e.Item] = true // only this version's envelope opens it, so its events stand in for the record
			delete(m.lacking, whole)
		}
		known := m.lacking[e.Place]
		switch {
		case known == nil && seen[e.Place]:
			continue
		case known == nil:
			known, seen[e.Place] = &lack{isExcused: !reopened[e.Item]}, true
		}
		if err := m.offer(ctx, reading, e, *known); err != nil {
			return err
		}
	}
	for at, known := range m.lacking {
		isReadAlike := known.isUnwrapped == (p.Outcome(at.Item) == batch.Opened)
		known.isExcused = known.isExcused || !given[at] && (isReadAlike || p.Outcome(at.Item) == batch.Skipped)
	}
	return nil
}

func (m *matcher) note(records *batch.Records) {
	current := m.parsers[0]
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events += current.Counts.Events
	for at, known := range m.lacking {
		switch {
		case known.isExcused, !known.isFact && m.pass > 0:
		case known.isFact, m.identity.IsKnown && current.Contract.Enrich == nil: // a lookup may answer otherwise by now
			m.lacks(records, at, known)
		default:
			m.failNow++
		}
	}
}

func (c *comparison) lacks(records *batch.Records, at reparse.Place, known *lack) {
	record := records.Items[at.Item]
	origin := records.Origins[record.Origin]
	c.missingCount++
	if known.isContested {
		c.contested++
	}
	if c.deleted != nil {
		c.deleted.Add(origin.Key, record.Offset, batch.Past{Skip: outcomes.Deleted, Unwrapped: known.isUnwrapped, EventIndex: at.Index})
	}
	if len(c.missing) < problemsListed/2 {
		place := fmt.Sprintf("offset %d of %s", record.Offset, origin.URI)
		if at.Index != failure.NoIndex {
			place = fmt.Sprintf("index %d of %s", at.Index, place)
		}
		c.missing = append(c.missing, place)
	}
}
