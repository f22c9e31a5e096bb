package erase

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// search is one reading of all that has landed.
type search struct {
	*erasure
	identity *outcomes.Identity
	trace
	mu sync.Mutex
	// unmatched has the subject's facts that do not match themselves, each as the hashes that the versions of the contract give it.
	unmatched [][]uint64
	// theirs counts all the subject's events by each such hash.
	theirs map[uint64]int
	// outside counts the subject's records in each source that is not the archive.
	outside map[string]int
	// failNow counts those that have no open dead letter, and fail each known version of the contract.
	failNow int
	// shut counts the wrappers that were left, since only a version that is not kept can open them.
	shut int
}

// searchSources finds the places of the subject's events, and the facts that they became, which need not hold what matched.
func (e *erasure) searchSources(ctx context.Context, m stream.Snapshot) error {
	if !m.HasTables() {
		return nil
	}
	s, err := e.newSearch(ctx, m)
	if err != nil {
		return err
	}
	if err := s.traceFacts(ctx); err != nil {
		return err
	}
	gone, err := reread.Visit(ctx, e.driver, m.State, e.inputs, s.known, func() func(*batch.Records) error { return s.newVisitor(ctx) })
	if err != nil {
		return err
	}
	if len(gone) == 0 {
		e.searchedState = m.State
	}
	untraced := s.takeCandidates()
	if id := s.identity; id.HasIDs || id.IsSameContract || id.IsKnown && id.IsExact {
		e.identity = id
		err = s.pair(ctx, m)
	} else if len(s.unmatched) > 0 {
		e.unreachablef("up to %d facts whose columns hold nothing that matches: the contract has changed, and has no lineage to tell them by",
			len(s.unmatched))
	}
	s.listLeft(untraced, gone)
	return err
}

func (e *erasure) newSearch(ctx context.Context, m stream.Snapshot) (s *search, err error) {
	s = &search{erasure: e, theirs: map[uint64]int{}, outside: map[string]int{}}
	if s.identity, err = outcomes.NewIdentity(ctx, e.stream, m); err != nil {
		return nil, err
	} else if s.identity.HasIDs { // a row is theirs even if an engine has changed it
		s.identity.HashLess()
	}
	for _, reading := range s.identity.Readings[1:] {
		if e.earlier[reading.Version], err = e.newFinder(reading.Contract); err != nil {
			return nil, err
		}
	}
	if s.known, err = outcomes.StoreOf(e.stream).Load(); err != nil {
		return nil, err
	}
	letters, err := m.Letters.Tasks(ctx, nil)
	for i := 0; i < len(letters) && err == nil; i++ {
		err = e.stream.DeadLettersAt(m.Letters).EachOwn(ctx, letters[i], outcomes.Columns(), func(l *failure.DeadLetter) error {
			s.known.AddLetter(l, outcomes.Open)
			return nil
		})
	}
	s.known.Sort()
	return s, err
}

func (s *search) listLeft(untraced int, gone []batch.SourceError) {
	if s.failNow > 0 && !s.identity.IsSameContract {
		s.unreachablef("the facts of %d records that fail the contract as it is now, if their columns hold nothing that matches", s.failNow)
	}
	if lost := untraced + s.shut; lost > 0 {
		s.unreachablef("records that the contract as it is now cannot open or tell from others (%d), which a rebuild would bring back; "+
			"erase with the contract that landed them too, or by what the events themselves hold", lost)
	}
	if s.traced.Len() > 0 && s.stream.Contract.HasDedupe() {
		s.unreachablef(
			"any duplicates that were skipped of the facts whose events do not match themselves; erase by the key of `dedupe` too")
	}
	for _, source := range slices.Sorted(maps.Keys(s.outside)) {
		s.unreachablef("%s has %d of the records; sluice will not read them again", source, s.outside[source])
	}
	for _, t := range gone {
		if !strings.Contains(t.Message, "gone from the") { // those do not come back
			s.unreachablef("%s was not searched (%s); if it can be read again, run this again before a rebuild", t.Source, t.Message)
		}
	}
}

// note takes in what a visitor has found in a batch.
func (s *search) note(records *batch.Records, hits []hit, found finds) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range found.events {
		switch {
		case e.wasErased:
		case e.hashes == nil:
			s.failNow++
		case e.isMatched:
			s.given = append(s.given, e.matched)
		default:
			s.unmatched = append(s.unmatched, e.hashes)
		}
		for _, hash := range e.hashes {
			if !e.wasErased {
				s.theirs[hash]++
			}
			if !e.isMatched {
				s.everHashes[hash]++
			}
		}
	}
	s.candidates = slices.AppendSeq(s.candidates, maps.Values(found.candidates))
	for i, h := range hits {
		r := records.Items[i]
		if h.isSpared && h.reopened == nil && h.by == nil {
			s.shut++
		}
		s.take(placeOf(records, i), records.Origins[r.Origin].URI, h, records.DetailOf(r))
		for _, index := range h.near {
			if s.kin != nil && !h.has(index) && !wasErased(records, i, index) {
				s.noteNear(records.Origins[r.Origin].URI, r.Offset, index)
			}
		}
	}
}

func placeOf(records *batch.Records, item int) place {
	r := records.Items[item]
	return place{records.Origins[r.Origin].Key, r.Offset}
}

// take notes the subject's part of a record.
func (s *search) take(at place, uri string, h hit, detail *batch.Detail) {
	if h.isAny() && s.places[at] == nil && !strings.HasPrefix(at.key, archive.KeyPrefix) && !sources.IsSubscription(at.key) {
		s.outside[uri]++
	}
	at.note(s.erased, h.events())
	at.note(s.traced, h.traced)
	h.addLeftOver(detail)
	if h.isAny() {
		s.places[at] = append(s.places[at], h.events()...)
	}
	if h.isSpared || h.isAny() && (h.reopened != nil || h.by != nil) {
		s.judged[at] = h.opening
	}
}
