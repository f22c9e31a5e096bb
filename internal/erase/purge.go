package erase

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/io/icebergio"

	"github.com/sluice/sluice/internal/lake"
)

// purge deletes the files that still have the subject's rows: those of older snapshots, of snapshots long expired, and of killed runs.
func (e *erasure) purge(ctx context.Context, m icebergio.Moment) error {
	if !hasTables(m) {
		return nil
	}
	for _, t := range []*lake.Table{m.Facts, m.Letters} {
		holders, err := e.formerHolders(ctx, m, t)
		if err == nil && holders != nil {
			err = e.purgeTable(ctx, t, holders)
		}
		if err != nil {
			return err
		}
	}
	// The ledger's older entries have the bounds of those files' columns, even if a killed run has deleted the files.
	data, err := e.filesOf(ctx, m.Ledger)
	if err != nil {
		return err
	}
	live, err := namesIn(ctx, m.Ledger)
	older := slices.DeleteFunc(data, func(f lake.Stored) bool { return live[path.Base(f.URI)] || !f.Modified.Before(m.Last.Time) })
	if err != nil {
		return err
	}
	return e.purgeTable(ctx, m.Ledger, older)
}

// filesOf lists the Parquet files in a table's own folder, and those that its snapshots have elsewhere.
func (e *erasure) filesOf(ctx context.Context, t *lake.Table) ([]lake.Stored, error) {
	listed, metadata, err := t.Stored()
	var named []lake.Stored
	var foreign string
	if err == nil {
		foreign, err = t.Foreign(metadata)
	}
	if err == nil {
		err = t.OnLatest(ctx, func(now *lake.Table) (err error) {
			named, err = now.EverLive()
			return err
		})
	}
	if foreign != "" {
		e.unreachablef("the files in its folder that %s does not name, since %s is another table's; if that was dropped, delete its metadata files and run this again", t.Name, lake.LocalPath(foreign))
		return named, err
	} else if folder := t.Properties()[table.WriteDataPathKey]; folder != "" && strings.TrimSuffix(folder, "/") != strings.TrimSuffix(t.Location(), "/")+"/data" {
		e.unreachablef("the files in %s that no snapshot of %s names any more, since other tables may share that folder", folder, t.Name)
	}
	isListed := map[string]bool{}
	listed = slices.DeleteFunc(listed, func(f lake.Stored) bool { return !strings.HasSuffix(f.URI, ".parquet") })
	for _, f := range listed {
		isListed[path.Base(f.URI)] = true
	}
	return append(listed, slices.DeleteFunc(named, func(f lake.Stored) bool { return isListed[path.Base(f.URI)] })...), err
}

// namesIn has those of a table's current data and delete files.
func namesIn(ctx context.Context, t *lake.Table) (names map[string]bool, err error) {
	err = t.OnLatest(ctx, func(now *lake.Table) (err error) {
		var others []int64
		for _, s := range now.Metadata().Snapshots() {
			if current := now.CurrentSnapshot(); current == nil || s.SnapshotID != current.SnapshotID {
				others = append(others, s.SnapshotID)
			}
		}
		names, err = now.Reach(others)
		return err
	})
	return names, err
}

var ownFileName = regexp.MustCompile(`^[0-9a-f-]{36}\.parquet$`)

// formerHolders returns the files outside a table's current snapshot that have the subject's rows, or are torn and so may.
func (e *erasure) formerHolders(ctx context.Context, m icebergio.Moment, t *lake.Table) (holders []lake.Stored, err error) {
	data, err1 := e.filesOf(ctx, t)
	pending, err2 := e.stream.Pending(ctx, t)
	live, err3 := namesIn(ctx, t)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	for _, uri := range pending {
		live[path.Base(uri)] = true
	}
	for _, f := range data {
		if live[path.Base(f.URI)] || e.searched[f.URI] || f.Modified.After(m.Last.Fence) && !e.dryRun {
			continue
		}
		holds, err := e.holds(ctx, m, t, f.URI)
		switch {
		case errors.As(err, new(lake.Damage)) && ownFileName.MatchString(path.Base(f.URI)) && f.Size > 0, holds:
			holders = append(holders, f)
		case errors.As(err, new(lake.Damage)), errors.Is(err, fs.ErrNotExist): // another engine is writing it, or upkeep was first
		case err != nil:
			return nil, err
		}
	}
	return holders, nil
}

func (e *erasure) holds(ctx context.Context, m icebergio.Moment, t *lake.Table, uri string) (bool, error) {
	task, err := t.TaskAt(uri)
	if err != nil {
		return false, err
	}
	if t == m.Facts {
		rows, err := e.countFacts(ctx, t, task, maps.Clone(e.everHashes))
		return rows > 0, err
	}
	ids, err := e.lettersIn(ctx, t, task)
	return len(ids) > 0, err
}

// purgeTable expires all snapshots but the current one, and deletes some files with the manifests that describe them.
func (e *erasure) purgeTable(ctx context.Context, t *lake.Table, holders []lake.Stored) error {
	if !t.MayDelete() {
		e.unreachablef("%d older files of %s, which has gc.enabled=false", len(holders), t.Name)
		return nil
	} else if e.dryRun {
		e.Files += len(holders)
		return nil
	}
	// The commit also makes any other fail that has written manifests by now.
	_, metadata, err := t.Stored()
	if err == nil {
		err = t.OnLatest(ctx, func(now *lake.Table) error { return now.Commit(ctx, lake.Change{Forget: true, SameRows: true}) })
	}
	if err == nil {
		err = t.OnLatest(ctx, func(now *lake.Table) error {
			older := now.Older(time.Now().Add(time.Hour), 1)
			err := now.Expire(ctx, older)
			if err == nil {
				e.Snapshots += len(older)
			}
			return err
		})
	}
	var needs map[string]bool
	if err == nil {
		err = t.OnLatest(ctx, func(now *lake.Table) (err error) {
			needs, err = now.Reach(nil)
			return err
		})
	}
	if err != nil {
		return err
	}
	doomed := map[string]bool{}
	for _, f := range holders {
		if doomed[path.Base(f.URI)] = !needs[path.Base(f.URI)]; !doomed[path.Base(f.URI)] {
			e.unreachablef("%s, which a tag or branch of %s keeps; drop that and run this again", lake.LocalPath(f.URI), t.Name)
		}
	}
	// Manifests go first, since a second run finds them by their files.
	for _, f := range slices.Concat(metadata, holders) {
		name := path.Base(f.URI)
		if !doomed[name] && (needs[name] || !strings.HasSuffix(name, ".avro") || strings.HasPrefix(name, "snap-") || !t.Describes(f, doomed)) {
			continue
		}
		if e.Files++; err == nil {
			err = lake.Delete(t.Storage(), f.URI)
		}
	}
	return err
}
