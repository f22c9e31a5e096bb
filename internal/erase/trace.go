package erase

import (
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// A fact may match where its event does not: a lookup, or a repair that has since
// left the contract, gave it the value. Its record is then found by way of the fact.

// trace is what the facts that match say of their events.
type trace struct {
	// matching counts them by hash. It is nil if parsing their events again must match too.
	matching map[uint64]int
	// shared has the hashes that other people's facts have too, and given those that the subject's events gave.
	shared map[uint64]bool
	given  []uint64
	// candidates do not match, but give one of the hashes. They count only without lineage.
	candidates []candidate
}

type candidate struct {
	hash     uint64
	at       place
	uri      string
	index    int
	reopened []byte
}

func (s *search) traceFacts(ctx context.Context, t *lake.Table, tasks []lake.Task) error {
	if s.identity.IsSameContract && (s.stream.Contract.Enrich == nil || s.subject.texts == nil) {
		return nil
	}
	fields := t.Schema().Fields()
	rows, hasher := s.subject.inRowsOf(fields), past.Hasher{Identity: s.identity}
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	id := slices.Index(names, "_id")
	s.matching, s.shared = map[uint64]int{}, map[uint64]bool{}
	err := t.ReadColumns(ctx, tasks, names, func(vectors []*column.Vector, row int) {
		if !rows.matches(vectors, row) {
			return
		}
		if s.matching[hasher.OfStored(fields, vectors, row)]++; id >= 0 && !vectors[id].IsNull(row) {
			s.ids[string(vectors[id].Bytes(row))] = true
		}
	})
	if err != nil || s.identity.HasIDs || len(s.matching) == 0 {
		return err
	}
	return t.ReadColumns(ctx, tasks, names, func(vectors []*column.Vector, row int) {
		if hash := hasher.OfStored(fields, vectors, row); s.matching[hash] > 0 && !rows.matches(vectors, row) {
			s.shared[hash] = true
		}
	})
}

// takeCandidates takes those that can be no other person's, and returns the number of matching facts that are left without a record.
func (s *search) takeCandidates() (untraced int) {
	if s.identity.HasIDs {
		return 0
	}
	left, offered := maps.Clone(s.matching), map[uint64]int{}
	for _, hash := range s.given {
		if left[hash] > 0 {
			left[hash]--
		}
	}
	for _, c := range s.candidates {
		offered[c.hash]++
	}
	// An earlier contract may have skipped another person's event that hashes alike. Under one contract, more are only duplicates.
	isSure := func(hash uint64) bool {
		return !s.shared[hash] && (s.identity.IsSameContract || offered[hash] <= left[hash])
	}
	for _, c := range s.candidates {
		if h := (hit{reopened: c.reopened}); isSure(c.hash) {
			h.addTraced(c.index)
			s.take(c.at, c.uri, h, nil)
		}
	}
	for hash, n := range left {
		if isSure(hash) {
			n = max(0, n-offered[hash])
		}
		untraced += n
	}
	return max(0, untraced-s.failNow)
}

// saveTraced comes before those facts go, after which nothing else would lead a second run to their records.
func (e *erasure) saveTraced(ctx context.Context, _ icebergio.Moment) error {
	if e.dryRun {
		return nil
	}
	return past.StoreOf(e.stream).Save(ctx, e.traced)
}

// addLeftOver adds the events that an earlier run noted as erased, and may have been killed before it took them out.
func (h *hit) addLeftOver(detail *batch.Detail) {
	if detail == nil || detail.Skip {
		return
	}
	for _, p := range detail.Past {
		if p.Skip == past.Erased {
			h.add(p.EventIndex)
		}
	}
}
