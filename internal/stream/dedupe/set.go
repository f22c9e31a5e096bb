package dedupe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
)

const (
	// mostRecent leaves room for a batch in a table of 12 MiB.
	mostRecent = 350_000
	// runsPerMerge runs of one tier become one of the next, so that a look meets few.
	runsPerMerge = 4
)

// Set is some occurrences. It keeps the latest in memory, and the others in sorted runs on disk.
// HasNear may be called side by side.
type Set struct {
	within     int64
	mostRecent int
	recent     recent
	runs       []*run
}

// NewSet returns an empty set, which should be closed.
func (k *Keys) NewSet() *Set { return &Set{within: k.within, mostRecent: mostRecent} }

// Add notes an occurrence, in memory until Spill.
func (s *Set) Add(seen Occurrence) { s.recent.add(seen) }

// Remove takes back the latest Add since Spill, which was of an occurrence that the set did not have.
func (s *Set) Remove(seen Occurrence) { s.recent.remove(seen) }

// Len counts the occurrences.
func (s *Set) Len() (n int) {
	for _, r := range s.runs {
		n += r.count
	}
	return n + s.recent.count
}

// HasNear reports whether the set has the key at a time within the window, both ends included.
func (s *Set) HasNear(seen Occurrence) (has bool, err error) {
	first, last := seen.Time-s.within, seen.Time+s.within
	// The filters come first: their branches are predictable, so the cache misses overlap.
	for i := 0; i < len(s.runs) && !has && err == nil; i++ {
		if r := s.runs[i]; r.mayHave(seen.Key) && r.first <= last && first <= r.last {
			has, err = r.hasBetween(seen.Key, first, last)
		}
	}
	return has || s.recent.hasBetween(seen.Key, first, last), err
}

// AddAll adds some occurrences, and spills.
func (s *Set) AddAll(some []Occurrence) error {
	for _, seen := range some {
		s.Add(seen)
	}
	return s.Spill()
}

// Spill moves what is in memory to disk, if that is much. After an error the set lacks occurrences, and may only be closed.
func (s *Set) Spill() (err error) {
	if s.recent.count < s.mostRecent {
		return nil
	}
	var next *run
	s.recent.drain(func(sorted []Occurrence) { next, err = writeRun(sorted) })
	for err == nil {
		s.runs = append(s.runs, next)
		from := len(s.runs) - runsPerMerge
		if from < 0 || s.runs[from].tier != next.tier {
			return nil
		}
		next, err = merge(s.runs[from:])
		closeRuns(s.runs[from:])
		s.runs = slices.Delete(s.runs, from, len(s.runs))
	}
	if errors.Is(err, fs.ErrNotExist) { // which must not pass for the loss of a data file
		return fault.Permanentf("`dedupe` keeps its keys in the temporary folder, but there is no %s; make it, or set TMPDIR", os.TempDir())
	}
	return fmt.Errorf("cannot keep the keys of `dedupe` in the temporary folder, which TMPDIR names: %w", err)
}

// Close frees the disk. A nil Set has nothing.
func (s *Set) Close() {
	if s != nil {
		closeRuns(s.runs)
		s.runs, s.recent = nil, recent{}
	}
}
