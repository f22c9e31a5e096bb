package erase

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// A fact may match where its event does not: a lookup, an earlier version of the contract, or a wrapper
// that an erasure has since made bare, gave it the value. Its record is then found by way of the fact.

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
	hash  uint64
	at    place
	uri   string
	index int
	opening
}

func (s *search) traceFacts(ctx context.Context) error {
	c := s.stream.Contract
	hasMore := c.Enrich != nil || c.Envelope != nil && c.HasUnknown(contract.Keep)
	if s.identity.IsSameContract && (!hasMore || s.subject.texts == nil) {
		return nil
	}
	s.matching, s.shared = map[uint64]int{}, map[uint64]bool{}
	err := s.eachStored(ctx, func(r *storedRow) {
		if !r.matches() {
			return
		}
		s.matching[r.hash()]++
		if r.id() != "" {
			s.ids[r.id()] = true
		}
	})
	if err != nil || s.identity.HasIDs || len(s.matching) == 0 {
		return err
	}
	return s.eachStored(ctx, func(r *storedRow) {
		if hash := r.hash(); s.matching[hash] > 0 && !r.matches() {
			s.shared[hash] = true
		}
	})
}

// storedRow is the row in hand of a fact table.
type storedRow struct {
	vectors []*column.Vector
	// idAt is the place of the column _id, or -1.
	row, idAt int
	rows      *rowMatcher
	hasher    *outcomes.Hasher
}

func (r *storedRow) matches() bool { return r.rows.matches(r.vectors, r.row) }

func (r *storedRow) hash() uint64 { return r.hasher.Of(r.vectors, r.row) }

func (r *storedRow) id() string {
	if r.idAt < 0 || r.vectors[r.idAt].IsNull(r.row) {
		return ""
	}
	return string(r.vectors[r.idAt].Bytes(r.row))
}

func (s *search) eachStored(ctx context.Context, visit func(*storedRow)) (err error) {
	for i := 0; i < len(s.identity.Tables) && err == nil; i++ {
		err = s.eachStoredIn(ctx, s.identity.Tables[i], visit)
	}
	return err
}

func (s *search) eachStoredIn(ctx context.Context, t *outcomes.Table, visit func(*storedRow)) error {
	more := slices.Clone(t.Fields)
	if id, exists := t.Schema().FindFieldByName("_id"); exists {
		more = append(more, id)
	}
	fields := s.subject.fieldsToRead(t.Schema().Fields(), more)
	r := &storedRow{rows: s.subject.inRowsOf(fields), hasher: t.Hasher(fields)}
	r.idAt = slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.Name == "_id" })
	for _, task := range t.Tasks {
		err := t.Read(ctx, task, lake.Query{Fields: fields}, func(b *lake.Batch) error {
			err := b.Load()
			for r.vectors, r.row = b.Vectors, 0; r.row < b.Len && err == nil; r.row++ {
				visit(r)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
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
		if h := (hit{opening: c.opening}); isSure(c.hash) {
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
func (e *erasure) saveTraced(context.Context, stream.Snapshot) error {
	if e.dryRun {
		return nil
	}
	return outcomes.StoreOf(e.stream).Save(e.traced)
}

// addLeftOver adds the events that an earlier run noted as erased, and may have been killed before it took them out.
func (h *hit) addLeftOver(detail *batch.Detail) {
	if detail == nil || detail.Skip {
		return
	}
	for _, p := range detail.Past {
		if p.Skip == outcomes.Erased {
			h.add(p.EventIndex)
		}
	}
}
