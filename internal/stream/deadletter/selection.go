package deadletter

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
)

// LetterSet is some dead letters, as the sorted hashes of their ids.
type LetterSet []uint64

// Selection says which dead letters a pick matches. A range of failure times cannot say that, since a letter may be committed
// after one that failed later.
type Selection struct {
	// Digest stands for the letters of every status. It changes when one comes or goes, and not when one is closed.
	Digest string
	// Open is never nil.
	Open LetterSet
}

// Select reads the ids of a pick's letters, in the dead-letter table.
func (t Table) Select(ctx context.Context, pick Pick) (Selection, error) {
	var count, sum uint64
	open := LetterSet{}
	pick.Statuses = failure.Statuses()
	err := t.eachPicked(ctx, pick, []int{tables.ID, tables.Status}, func(v []*column.Vector, rows []int32) {
		for _, row := range rows {
			hash := xxh3.Hash(v[tables.ID].Bytes(int(row)))
			count++
			sum += hash
			if string(v[tables.Status].Bytes(int(row))) == string(failure.Open) {
				open = append(open, hash)
			}
		}
	})
	slices.Sort(open)
	return Selection{Digest: fmt.Sprintf("%d-%016x", count, sum), Open: open}, err
}

// StillOpen counts the letters of a set that are open. The pick that made the set only spares it files.
func (t Table) StillOpen(ctx context.Context, pick Pick, set LetterSet) (int64, error) {
	pick.Types, pick.Fingerprints, pick.Routes = nil, nil, nil // a replay may have changed these
	inside, _, err := t.compare(ctx, pick, set)
	return inside, err
}

// checkWithin refuses a pick that matches an open letter beyond its Within.
func (t Table) checkWithin(ctx context.Context, pick Pick) error {
	if pick.Within == nil {
		return nil
	}
	_, outside, err := t.compare(ctx, pick, pick.Within)
	if err == nil && outside > 0 {
		return fault.Permanentf(
			"%d more dead letters match than were shown, so it stopped before it took any of those; look at them again", outside)
	}
	return err
}

// compare counts the picked letters that are in a set, and those that are not.
func (t Table) compare(ctx context.Context, pick Pick, set LetterSet) (inside, outside int64, err error) {
	err = t.eachPicked(ctx, pick, []int{tables.ID}, func(v []*column.Vector, rows []int32) {
		for _, row := range rows {
			if _, isIn := slices.BinarySearch(set, xxh3.Hash(v[tables.ID].Bytes(int(row)))); isIn {
				inside++
			} else {
				outside++
			}
		}
	})
	return inside, outside, err
}

// Version names this version of the table. It is empty if there is no such table.
func (t Table) Version() string {
	if t.Table == nil {
		return ""
	}
	return t.MetadataLocation()
}
