package erase

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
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
	// enriched has the hashes of the facts that match, if lookups may have given them what their events lack.
	enriched map[uint64]bool
	mu       sync.Mutex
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
	if err := s.searchEnriched(ctx, m.Facts, facts); err != nil {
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

// searchEnriched reads the table, since a lookup need not answer as it once did.
func (s *search) searchEnriched(ctx context.Context, t *lake.Table, tasks []lake.Task) (err error) {
	c, fields := s.stream.Contract, t.Schema().Fields()
	if c.Enrich == nil || s.subject.texts == nil || !s.identity.IsSameContract && !s.identity.HasIDs {
		return nil
	}
	s.enriched = map[uint64]bool{}
	rows, hasher := s.subject.inRowsOf(fields), past.Hasher{Identity: s.identity}
	for i := 0; i < len(tasks) && err == nil; i++ {
		err = t.Read(ctx, tasks[i], lake.Query{Fields: fields}, func(b *lake.Batch) error {
			err := b.Load()
			for row := 0; row < b.Len && err == nil; row++ {
				if rows.matches(b.Vectors, row) {
					s.enriched[hasher.OfStored(fields, b.Vectors, row)] = true
				}
			}
			return err
		})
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
		hits, err := finder.find(ctx, records)
		if err != nil {
			return err
		}
		facts, dead := parser.Parse(ctx, withoutErasures(records))
		if dead.Void != nil {
			return dead.Void
		}
		var live, erased []uint64
		row, failNow := 0, 0
		for i, verdict := range dead.Verdicts {
			for end := row + int(verdict.Facts); row < end; row++ {
				if rows.matches(facts.Columns, row) || len(s.enriched) > 0 && s.enriched[hasher.OfFact(facts.Columns, row)] {
					_, _, index := past.PlaceOf(facts.Columns, row)
					hits[i].add(index)
				} else if !hits[i].isAny() {
					continue
				} else if _, _, index := past.PlaceOf(facts.Columns, row); hits[i].has(index) && wasErased(records, i, index) {
					erased = append(erased, hasher.OfFact(facts.Columns, row))
				} else if hits[i].has(index) {
					live = append(live, hasher.OfFact(facts.Columns, row))
				}
			}
			if verdict.Letters > 0 && hits[i].isAny() && !wasErased(records, i, anyIndex) {
				failNow++
			}
		}
		s.note(records, hits, live, erased, failNow)
		return nil
	}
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

func (s *search) note(records *batch.Records, hits []hit, live, erased []uint64, failNow int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failNow += failNow
	for _, hash := range live {
		s.hashes[hash]++
	}
	for _, hash := range slices.Concat(live, erased) {
		s.everHashes[hash]++
	}
	for i, h := range hits {
		if !h.isAny() {
			continue
		}
		r := records.Items[i]
		origin := records.Origins[r.Origin]
		if h.note(s.erased, records, r); h.isWhole {
			h.indexes = []int{failure.NoIndex}
		}
		if s.places[place{origin.Key, r.Offset}] = h.indexes; !strings.HasPrefix(origin.Key, archive.KeyPrefix) && !strings.HasPrefix(origin.Key, "pubsub:") {
			s.outside[origin.URI]++
		}
	}
}

func (e *erasure) fromWaitingArchive(ctx context.Context, m icebergio.Moment) error {
	a, err := e.job.Archive(ctx)
	if err != nil || e.dryRun { // which counts all of the archive at once
		return err
	}
	segments, err := a.List(m.State)
	if err == nil {
		_, err = a.Seal(ctx, segments)
	}
	if err != nil {
		return err
	}
	return e.fromArchive(ctx, m.State)
}

func (e *erasure) fromLandedArchive(ctx context.Context, _ icebergio.Moment) error {
	return e.fromArchive(ctx, ledger.NewState())
}

// fromArchive rewrites the segments and copies that a state lacks.
func (e *erasure) fromArchive(ctx context.Context, state *ledger.State) error {
	a, err1 := e.job.Archive(ctx)
	copies, err2 := e.job.Copies(ctx)
	segments, err3 := a.List(state)
	all, err4 := copies.List("")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	for _, c := range all {
		if state.Tracks[c.Key].Gaps(c.Start, c.End) != nil {
			segments = append(segments, archive.Segment{URI: c.URI, Key: c.Key})
		}
	}
	for _, s := range segments {
		if s.IsOpen { // it began after the erasure did
			continue
		}
		changed, err := archive.Rewrite(a.Storage, s.URI, s.Key, e.dryRun, func(one *batch.Records) (bool, error) { return e.finder.edit(ctx, one) })
		if errors.As(err, new(*framing.Unreadable)) {
			e.unreachablef("%s could not be searched: %v", lake.LocalPath(s.URI), err)
		} else if e.Archived += changed; err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (e *erasure) eachOversize(ctx context.Context, visit func(lake.Storage, lake.Stored) error) error {
	a, err := e.job.Archive(ctx)
	if err != nil || a.Storage == nil {
		return err
	}
	warehouse, c := e.stream.Sink.Lake.Warehouse, e.stream.Contract
	for _, folder := range slices.Compact([]string{icebergio.SideFolder(warehouse, c, "oversize"), icebergio.OversizeFolder(warehouse, c)}) {
		files, err := lake.List(a.Storage, folder)
		for i := 0; i < len(files) && err == nil; i++ {
			err = visit(a.Storage, files[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findOversize searches each file in pieces, which overlap by more than any match is long.
func (e *erasure) findOversize(ctx context.Context, _ icebergio.Moment) error {
	const piece, overlap = 8 << 20, 64 << 10
	return e.eachOversize(ctx, func(storage lake.Storage, f lake.Stored) error {
		file, err := storage.Open(f.URI)
		if err != nil {
			return err
		}
		defer file.Close()
		room := make([]byte, min(f.Size, piece+overlap))
		for at := int64(0); at < f.Size; at += piece {
			text := room[:min(int64(len(room)), f.Size-at)]
			if n, err := file.ReadAt(text, at); n < len(text) {
				return err
			} else if e.subject.isInBytes(text) {
				e.oversize[path.Base(f.URI)] = true
				break
			}
		}
		return nil
	})
}

func (e *erasure) deleteOversize(ctx context.Context, _ icebergio.Moment) error {
	return e.eachOversize(ctx, func(storage lake.Storage, f lake.Stored) error {
		if !e.oversize[path.Base(f.URI)] || e.deleted[f.URI] {
			return nil
		} else if e.Oversize, e.deleted[f.URI] = e.Oversize+1, true; e.dryRun {
			return nil
		}
		return lake.Delete(storage, f.URI)
	})
}
