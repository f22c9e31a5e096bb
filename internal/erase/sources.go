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
	// shut counts the wrappers that were left, since only an earlier contract can open them.
	shut int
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
	untraced := s.takeCandidates()
	if s.identity.IsSameContract || s.identity.HasIDs {
		e.identity = s.identity
	} else if len(e.hashes) > 0 {
		e.unreachablef("up to %d facts whose columns hold nothing that matches: the contract has changed, and has no lineage to tell them by", len(e.hashes))
	}
	if s.failNow > 0 && !s.identity.IsSameContract {
		e.unreachablef("the facts of %d records that fail the contract as it is now, if their columns hold nothing that matches", s.failNow)
	}
	if lost := untraced + s.shut; lost > 0 {
		e.unreachablef("records that the contract as it is now cannot open or tell from others (%d), which a rebuild would bring back; erase with the contract that landed them too, or by what the events themselves hold", lost)
	}
	if e.traced.Len() > 0 && e.stream.Contract.Dedupe != nil {
		e.unreachablef("any duplicates that were skipped of the facts whose events do not match themselves; erase by the key of `dedupe` too")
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
	// A lookup need not answer as it once did, so its columns count only in the table.
	rows, hasher := s.subject.inRowsOf(tables.Facts(s.identity.Contract).Fields[:len(s.identity.Contract.EventFields())]), past.Hasher{Identity: s.identity}
	return func(records *batch.Records) error {
		if err := errors.Join(err, parserErr); err != nil {
			return err
		}
		hits, err := finder.findLanded(ctx, records, s.identity.IsSameContract)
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
				hash := hasher.OfFact(facts.Columns, row)
				if matches {
					h.add(index)
				}
				switch {
				case wasErased(records, i, index):
					if h.has(index) {
						found.erased = append(found.erased, hash)
					}
				case !h.has(index):
					if s.matching[hash] > 0 {
						found.candidates = append(found.candidates, candidate{hash, placeOf(records, i), records.Origins[records.Items[i].Origin].URI, index, h.reopened})
					}
				case s.matching[hash] > 0 && (matches || slices.Contains(h.traced, index)), matches && s.identity.IsSameContract:
					found.matching = append(found.matching, hash)
				default: // its row need not match, as when the column is younger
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
	candidates             []candidate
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
	s.given, s.candidates = append(append(s.given, found.matching...), found.live...), append(s.candidates, found.candidates...)
	for i, h := range hits {
		r := records.Items[i]
		if h.isSpared && h.reopened == nil {
			s.shut++
		}
		s.take(placeOf(records, i), records.Origins[r.Origin].URI, h, records.DetailOf(r))
	}
}

func placeOf(records *batch.Records, item int) place {
	r := records.Items[item]
	return place{records.Origins[r.Origin].Key, r.Offset}
}

// take notes the subject's part of a record.
func (s *search) take(at place, uri string, h hit, detail *batch.Detail) {
	if h.isAny() && s.places[at] == nil && !strings.HasPrefix(at.key, archive.KeyPrefix) && !strings.HasPrefix(at.key, "pubsub:") {
		s.outside[uri]++
	}
	at.note(s.erased, h.events())
	at.note(s.traced, h.traced)
	if h.addLeftOver(detail); h.isAny() {
		s.places[at] = append(s.places[at], h.events()...)
	}
	if h.isSpared || h.isAny() && h.reopened != nil {
		s.judged[at] = h.reopened
	}
}
