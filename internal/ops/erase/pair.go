package erase

import (
	"context"
	"maps"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/ops/reparse"
	"github.com/sluice/sluice/internal/stream"
)

// pair settles which rows go for the subject's facts that do not match themselves.
// Without lineage, a row that another person's event gives as well stays: the subject's may have been skipped as its duplicate.
func (s *search) pair(ctx context.Context, m stream.Snapshot) error {
	spare := map[uint64]int{}
	for _, hashes := range s.unmatched {
		for _, hash := range hashes {
			spare[hash] = s.theirs[hash]
		}
	}
	if len(spare) > 0 && !s.identity.HasIDs {
		if err := s.takeOthers(ctx, m, spare); err != nil {
			return err
		}
		err := s.eachStored(ctx, func(r *storedRow) {
			hash := r.hash()
			if _, isSought := spare[hash]; isSought && !r.matches() {
				spare[hash]++
			}
		})
		if err != nil {
			return err
		}
	}
	for _, hashes := range s.unmatched {
		for _, hash := range hashes {
			if spare[hash] > 0 {
				spare[hash]--
				s.hashes[hash]++
				break
			}
		}
	}
	return nil
}

// takeOthers reads the sources once more, and counts some hashes down by each event that gives them.
func (s *search) takeOthers(ctx context.Context, m stream.Snapshot, spare map[uint64]int) error {
	type giving struct {
		reparse.Place
		hash uint64
	}
	sought := maps.Clone(spare)
	_, err := reread.Visit(ctx, s.driver, m.State, s.inputs, s.known, func() func(*batch.Records) error {
		parsers, err := reparse.New(s.identity, s.stream.Spec().ParserOptions())
		return func(records *batch.Records) error {
			given := map[giving]bool{}
			for _, p := range parsers {
				if err := p.Parse(ctx, records, nil); err != nil {
					return err
				}
				for _, e := range p.Events {
					if e.IsFact() && sought[p.Hash(e)] > 0 {
						given[giving{e.Place, p.Hash(e)}] = true
					}
				}
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			for each := range given {
				spare[each.hash]--
			}
			return err
		}
	})
	return err
}
