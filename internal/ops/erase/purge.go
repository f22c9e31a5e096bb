package erase

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
)

// purge deletes the files that still have the subject's rows: those of older snapshots, of snapshots long expired, and of killed runs.
func (e *erasure) purge(ctx context.Context, m stream.Snapshot) error {
	if !m.HasTables() {
		return nil
	}
	for _, t := range append(slices.Clone(m.Facts), m.Letters) {
		if t != m.Letters && e.sharersOf(t) == nil {
			continue
		}
		holders, err := e.formerHolders(ctx, m, t)
		if err == nil && holders != nil {
			err = e.purgeTable(ctx, t, holders)
		}
		if err == nil && t != m.Letters && t.MayDelete() && !e.dryRun {
			err = t.DeleteEmptyFolders(func(folder string) bool { return e.subject.namesFolder(t, folder) })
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
		e.unreachablef("the files in its folder that %s does not name, since %s is another table's; if that was dropped, delete its metadata files and run this again",
			t.Name, lake.LocalPath(foreign))
		return named, err
	} else if folder := t.Properties()[table.WriteDataPathKey]; folder != "" &&
		strings.TrimSuffix(folder, "/") != strings.TrimSuffix(t.Location(), "/")+"/data" {
		e.unreachablef("the files in %s that no snapshot of %s names any more, since other tables may share that folder", folder, t.Name)
	}
	isListed := map[string]bool{}
	listed = slices.DeleteFunc(listed, func(f lake.Stored) bool { return !strings.HasSuffix(f.URI, ".parquet") })
	for _, f := range listed {
		isListed[path.Base(f.URI)] = true
	}
	return append(listed, slices.DeleteFunc(named, func(f lake.Stored) bool { return isListed[path.Base(f.URI)] })...), err
}

// namesIn has the names of a table's current data files, and of the delete files that apply to any.
func namesIn(ctx context.Context, t *lake.Table) (names map[string]bool, err error) {
	err = t.OnLatest(ctx, func(now *lake.Table) error {
		tasks, err := now.Tasks(ctx, nil)
		names = map[string]bool{}
		for _, task := range tasks {
			for _, uri := range append(lake.Deletes(task), task.File.FilePath()) {
				names[path.Base(uri)] = true
			}
		}
		return err
	})
	return names, err
}

var ownFileName = regexp.MustCompile(`^[0-9a-f-]{36}\.parquet$`)

// formerHolders returns the files outside a table's current snapshot that have the subject's rows, or are torn and so may.
func (e *erasure) formerHolders(ctx context.Context, m stream.Snapshot, t *lake.Table) (holders []lake.Stored, err error) {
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

func (e *erasure) holds(ctx context.Context, m stream.Snapshot, t *lake.Table, uri string) (bool, error) {
	task, err := t.TaskAt(uri)
	if err != nil {
		return false, err
	}
	if t != m.Letters && e.subject.namesFolder(t, strings.TrimPrefix(path.Dir(uri), path.Clean(t.Location()))) {
		return true, nil // its rows need not have the partition's column
	} else if t != m.Letters {
		_, holds, err := e.countFacts(ctx, t, task, e.quotasOf(t, true))
		return holds, err
	}
	ids, err := e.lettersIn(ctx, t, task, false)
	return len(ids) > 0, err
}

// purgeTable expires all snapshots but the current one, and deletes some files with the metadata that describes them.
func (e *erasure) purgeTable(ctx context.Context, t *lake.Table, holders []lake.Stored) error {
	if !t.MayDelete() {
		e.unreachablef("%d older files of %s, which has gc.enabled=false", len(holders), t.Name)
		return nil
	} else if e.dryRun {
		return e.deleteFiles(t, holders)
	}
	// The commit that follows makes any other fail that has written manifests by now.
	var descriptions []lake.Stored
	var needs map[string]bool
	for _, step := range []func(*lake.Table) error{
		func(now *lake.Table) (err error) {
			descriptions, err = now.Descriptions()
			return err
		},
		func(now *lake.Table) error { return now.Forget(ctx) },
		func(now *lake.Table) error { return e.expire(ctx, now) },
		func(now *lake.Table) (err error) {
			needs, err = now.Reach(nil)
			return err
		},
	} {
		if err := t.OnLatest(ctx, step); err != nil {
			return err
		}
	}
	holders = slices.DeleteFunc(slices.Clone(holders), func(f lake.Stored) bool {
		if needs[path.Base(f.URI)] {
			e.unreachablef("a file of %s that a tag or branch keeps (%s); drop that and run this again", t.Name, path.Base(f.URI))
		}
		return needs[path.Base(f.URI)]
	})
	outdated, err := t.Outdated(descriptions, needs, holders)
	if err != nil {
		return err
	}
	return e.deleteFiles(t, slices.Concat(outdated, holders)) // the holders go last, since a second run begins with them
}

func (e *erasure) expire(ctx context.Context, t *lake.Table) error {
	older := t.Older(time.Now().Add(time.Hour), 1)
	if err := t.Expire(ctx, older); err != nil {
		return err
	}
	e.Snapshots += len(older)
	for range t.Metadata().PartitionStatistics() {
		e.unreachablef("the partition statistics of %s, if its partitions name people; drop or compute them again", t.Name)
	}
	return nil
}

func (e *erasure) deleteFiles(t *lake.Table, files []lake.Stored) error {
	for _, f := range files {
		if !e.deleted[f.URI] {
			e.Files, e.deleted[f.URI] = e.Files+1, true
		}
		if e.dryRun {
			continue
		}
		if err := lake.Delete(t.Storage(), f.URI); err != nil {
			return err
		}
	}
	return nil
}
