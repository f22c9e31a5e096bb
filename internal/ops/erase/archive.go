package erase

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// fromWaitingArchive leaves what any of the kin has landed, since that leads to its rows.
func (e *erasure) fromWaitingArchive(ctx context.Context, m stream.Snapshot) error {
	a, err := sources.Archive(e.driver)
	if err != nil || e.kin == nil || e.dryRun { // which counts all of the archive at once
		return err
	}
	segments, err := a.List(m.State)
	if err == nil {
		_, err = a.Seal(ctx, segments)
	}
	if err == nil {
		segments, err = e.segmentsBeyond(m.State)
	}
	for i := 1; i < len(e.kin) && err == nil; i++ {
		segments, err = e.kin[i].lacking(ctx, segments)
	}
	if err != nil {
		return err
	}
	return e.fromSegments(ctx, segments, segments)
}

// lacking returns the segments that have yet to land.
func (e *erasure) lacking(ctx context.Context, segments []archive.Segment) ([]archive.Segment, error) {
	m, err := e.stream.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	waiting, err := e.segmentsBeyond(m.State)
	isWaiting := urisOf(waiting)
	return slices.DeleteFunc(segments, func(s archive.Segment) bool { return !isWaiting[s.URI] }), err
}

func urisOf(segments []archive.Segment) map[string]bool {
	uris := map[string]bool{}
	for _, s := range segments {
		uris[s.URI] = true
	}
	return uris
}

func (e *erasure) fromLandedArchive(ctx context.Context, _ stream.Snapshot) error {
	if e.kin == nil {
		return nil
	}
	segments, err1 := e.segmentsBeyond(ledger.NewState())
	unsearched, err2 := e.segmentsBeyond(e.searchedState)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	return e.fromSegments(ctx, segments, unsearched)
}

// segmentsBeyond lists the segments and copies that a state lacks.
func (e *erasure) segmentsBeyond(state *ledger.State) ([]archive.Segment, error) {
	a, err1 := sources.Archive(e.driver)
	copies, err2 := sources.Copies(e.driver)
	segments, err3 := a.List(state)
	all, err4 := copies.List("")
	for _, c := range all {
		if state.Tracks[c.Key].Gaps(c.Start, c.End) != nil {
			segments = append(segments, archive.Segment{URI: c.URI, Key: c.Key})
		}
	}
	return segments, errors.Join(err1, err2, err3, err4)
}

// fromSegments parses each record of those that are unsearched. Of the others, places tells which records to look at.
func (e *erasure) fromSegments(ctx context.Context, segments, unsearched []archive.Segment) error {
	isUnsearched := urisOf(unsearched)
	a, err := sources.Archive(e.driver)
	if err != nil {
		return err
	}
	for _, s := range segments {
		if s.IsOpen { // it began after the erasure did
			continue
		}
		isSearched := !isUnsearched[s.URI]
		changed, err := archive.Rewrite(a.Storage, s.URI, s.Key, e.dryRun, func(one *batch.Records) (bool, error) {
			if isSearched && e.places[placeOf(one, 0)] == nil {
				return false, nil
			}
			return e.finder.edit(ctx, one)
		})
		e.Archived += changed
		if errors.As(err, new(*framing.Unreadable)) {
			e.unreachablef("not all of %s could be searched: %v", lake.LocalPath(s.URI), err)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (e *erasure) eachOversize(visit func(lake.Storage, lake.Stored) error) error {
	a, err := sources.Archive(e.driver)
	if err != nil || a.Storage == nil {
		return err
	}
	warehouse, c := e.stream.Spec().Lake.Warehouse, e.stream.Contract
	for _, folder := range slices.Compact([]string{stream.SideFolder(warehouse, c, "oversize"), stream.OversizeFolder(warehouse, c)}) {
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
func (e *erasure) findOversize(context.Context, stream.Snapshot) error {
	const piece, overlap = 8 << 20, 64 << 10
	return e.eachOversize(func(storage lake.Storage, f lake.Stored) error {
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

func (e *erasure) deleteOversize(context.Context, stream.Snapshot) error {
	return e.eachOversize(func(storage lake.Storage, f lake.Stored) error {
		if !e.oversize[path.Base(f.URI)] || e.deleted[f.URI] {
			return nil
		} else if e.Oversize, e.deleted[f.URI] = e.Oversize+1, true; e.dryRun {
			return nil
		}
		return lake.Delete(storage, f.URI)
	})
}
