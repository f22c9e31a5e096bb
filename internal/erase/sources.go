package erase

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
	"github.com/sluice/sluice/internal/transforms/parse"
)

// search is one reading of all that has landed.
type search struct {
	*erasure
	identity *past.Identity
	trace
	mu sync.Mutex
	// outside counts the subject's records in each source that is not the archive.
	outside map[string]int
	// failNow counts those that have no open dead letter, and fail the contract as it is now.
	failNow int
}

// searchSources finds the places of the subject's events, and the facts that they became, which need not hold what matched.
func (e *erasure) searchSources(ctx context.Context, m icebergio.Moment) error {
	if !hasTables(m) {
		return nil
	}
	known, err := past.StoreOf(e.stream).Load(ctx)
	if err != nil {
		return err
	}
	letters, err := m.Letters.Tasks(ctx, nil)
	for i := 0; i < len(letters) && err == nil; i++ {
		err = e.stream.EachOwn(ctx, m.Letters, letters[i], past.Columns(), func(l *failure.Letter) error {
			known.AddLetter(l, past.Open)
			return nil
		})
	}
	facts, factsErr := m.Facts.Tasks(ctx, nil)
	if known.Sort(); err != nil || factsErr != nil {
		return errors.Join(err, factsErr)
	}
	s := &search{erasure: e, identity: past.NewIdentity(e.stream.Contract, m, facts), outside: map[string]int{}}
	if err := s.traceFacts(ctx, m.Facts, facts); err != nil {
		return err
	}
	gone, err := e.job.Reread(ctx, m.State, e.inputs, known, func() func(*batch.Records) error { return s.newVisitor(ctx) })
	if s.identity.IsSameContract || s.identity.HasIDs {
		e.identity = s.identity
	} else if len(e.hashes) > 0 {
		e.unreachablef("up to %d facts whose columns hold nothing that matches: the contract has changed, and has no lineage to tell them by", len(e.hashes))
	}
	if s.failNow > 0 && !s.identity.IsSameContract {
		e.unreachablef("the facts of %d records that fail the contract as it is now, if their columns hold nothing that matches", s.failNow)
	}
	if lost := s.untraced(); lost > 0 {
		e.unreachablef("the records of facts that no event gives under the contract as it is now (%d), in the archive or the source; erase with the contract that landed them too, or a rebuild brings them back", lost)
	}
	for _, source := range slices.Sorted(maps.Keys(s.outside)) {
		e.unreachablef("%s has %d of the records; sluice will not read them again", source, s.outside[source])
	}
	for _, t := range gone {
		if !strings.Contains(t.Message, "gone from the") { // those do not come back
			e.unreachablef("%s was not searched (%s); if it can be read again, run this again before a rebuild", t.Source, t.Message)
		}
	}
	return err
}

func (s *search) newVisitor(ctx context.Context) func(*batch.Records) error {
	finder, err := s.newFinder()
	parser, parserErr := parse.NewParser(s.identity.Contract, parse.RegistryOf(s.stream.Sink))
	rows, hasher := s.subject.inRowsOf(tables.Facts(s.identity.Contract).Fields), past.Hasher{Identity: s.identity}
	return func(records *batch.Records) error {
		if err := errors.Join(err, parserErr); err != nil {
			return err
		}
		hits, err := finder.findLanded(ctx, records)
		if err != nil {
			return err
		}
		facts, dead := parser.Parse(ctx, withoutErasures(records))
		if dead.Void != nil {
			return dead.Void
		}
		var found finds
		row := 0
		for i, verdict := range dead.Verdicts {
			h := &hits[i]
			for end := row + int(verdict.Facts); row < end; row++ {
				matches := rows.matches(facts.Columns, row)
				if !matches && !h.isAny() && s.matching == nil {
					continue
				}
				_, _, index := past.PlaceOf(facts.Columns, row)
				switch hash := hasher.OfFact(facts.Columns, row); {
				case s.isOnlyTheirs(hash):
					h.addTraced(index)
					found.matching = append(found.matching, hash)
				case matches:
					h.add(index)
					found.matching = append(found.matching, hash)
				case h.has(index) && wasErased(records, i, index):
					found.erased = append(found.erased, hash)
				case h.has(index):
					found.live = append(found.live, hash)
				}
			}
			if verdict.Letters > 0 && h.isAny() && !wasErased(records, i, anyIndex) {
				found.failNow++
			}
		}
		s.note(records, hits, found)
		return nil
	}
}

// finds has the hashes of the subject's facts in a batch: those that match themselves, and of the others, those that are live or were erased.
type finds struct {
	matching, live, erased []uint64
	failNow                int
}

// withoutErasures is withVerdicts, and has Parse take the events that were erased before.
func withoutErasures(records *batch.Records) *batch.Records {
	own := withVerdicts(records)
	own.Details = slices.Clone(own.Details)
	for i := range own.Details {
		own.Details[i].Past = slices.DeleteFunc(slices.Clone(own.Details[i].Past), func(p batch.Past) bool { return p.Skip == past.Erased })
	}
	return own
}

const anyIndex = math.MinInt

func wasErased(records *batch.Records, item, index int) bool {
	detail := records.DetailOf(records.Items[item])
	return detail != nil && slices.ContainsFunc(detail.Past, func(p batch.Past) bool {
		return p.Skip == past.Erased && (!p.Unwrapped || p.EventIndex == index || index == anyIndex)
	})
}

func (s *search) note(records *batch.Records, hits []hit, found finds) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failNow += found.failNow
	for _, hash := range found.live {
		s.hashes[hash]++
	}
	for _, hash := range slices.Concat(found.live, found.erased) {
		s.everHashes[hash]++
	}
	s.given = append(append(s.given, found.matching...), found.live...)
	for i, h := range hits {
		r := records.Items[i]
		origin := records.Origins[r.Origin]
		if h.isAny() && !strings.HasPrefix(origin.Key, archive.KeyPrefix) && !strings.HasPrefix(origin.Key, "pubsub:") {
			s.outside[origin.URI]++
		}
		at := place{origin.Key, r.Offset}
		at.note(s.erased, h.events())
		at.note(s.traced, h.traced)
		if h.addLeftOver(records.DetailOf(r)); h.isAny() {
			s.places[at] = h.events()
		}
		if h.isAny() && !h.isWhole && h.reopened != nil {
			s.reopened[at] = h.reopened
		}
	}
}
