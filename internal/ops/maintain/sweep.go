package maintain

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream"
)

func (u *upkeep) deleteAll(storage lake.Storage, files []lake.Stored, count *int) error {
	var deletions errgroup.Group
	deletions.SetLimit(16)
	for _, f := range files {
		*count, u.Bytes = *count+1, u.Bytes+f.Size
		if u.dryRun {
			continue
		} else if strings.HasSuffix(f.URI, ".json") { // a Hadoop catalog needs its oldest versions to go first
			if err := lake.Delete(storage, f.URI); err != nil {
				return errors.Join(err, deletions.Wait())
			}
			continue
		}
		deletions.Go(func() error { return lake.Delete(storage, f.URI) })
	}
	return deletions.Wait()
}

func (u *upkeep) sweepTables(ctx context.Context, m stream.Snapshot) error {
	retention := u.stream.Contract.Retention
	states, err := u.currentTables(ctx, m)
	if err != nil {
		return err
	}
	for _, t := range append(m.Tables(), states...) {
		if !t.MayDelete() {
			u.notef("%s has gc.enabled=false, so none of its snapshots or files were removed", t.Name)
			continue
		}
		before := t.SnapshotsKeptFrom()
		if retention.Snapshots > 0 {
			before = u.now.Add(-retention.Snapshots)
		}
		for _, age := range []time.Duration{retention.Closed, retention.Open} {
			// Else snapshots would keep what retention has removed for longer again.
			if t == m.Letters && age > 0 && age < u.now.Sub(before) {
				before = u.now.Add(-age)
			}
		}
		if err := u.sweep(ctx, t, before); err != nil {
			return err
		}
	}
	return nil
}

// sweep expires a table's snapshots. It deletes the files that only those had, and old ones that nothing names.
// iceberg-go's PlanOrphanFiles would also take the files of an entry that is not yet applied, the side
// folders, and a renamed table's files.
func (u *upkeep) sweep(ctx context.Context, t *lake.Table, before time.Time) error {
	data, metadata, err := t.Stored()
	if err != nil {
		return err
	}
	// The ledgers come first: a file leaves their last entry only once it is in the table.
	pending, err := u.stream.Pending(ctx, t)
	if err != nil {
		return err
	}
	var had, needs map[string]bool
	var expired []int64
	err = t.OnLatest(ctx, func(now *lake.Table) (err error) {
		if expired = now.Expirable(before); expired != nil {
			if had, err = now.Reach(nil); err != nil {
				return err
			}
		}
		if u.dryRun {
			needs, err = now.Reach(expired)
			return err
		}
		return now.Expire(ctx, expired)
	})
	if err == nil && !u.dryRun {
		err = t.OnLatest(ctx, func(now *lake.Table) (err error) {
			needs, err = now.Reach(nil)
			return err
		})
	}
	if err != nil {
		return err
	}
	u.Snapshots += len(expired)
	for _, uri := range pending {
		needs[path.Base(uri)] = true
	}
	unneeded := slices.DeleteFunc(slices.Concat(data, metadata), func(f lake.Stored) bool {
		name := path.Base(f.URI)
		return needs[name] || needs[strings.TrimSuffix(strings.TrimPrefix(name, "."), ".crc")] ||
			!had[name] && u.now.Sub(f.Modified) < orphanAge
	})
	if isOrphan := func(f lake.Stored) bool { return !had[path.Base(f.URI)] }; slices.ContainsFunc(unneeded, isOrphan) {
		if foreign, err := t.Foreign(metadata); err != nil {
			return err
		} else if foreign != "" {
			u.notef("the files that %s does not name stay, since %s is another table's; if that was dropped, delete its metadata files",
				t.Name, lake.LocalPath(foreign))
			unneeded = slices.DeleteFunc(unneeded, isOrphan)
		}
	}
	slices.SortStableFunc(unneeded, func(a, b lake.Stored) int { return a.Modified.Compare(b.Modified) })
	return u.deleteAll(t.Storage(), unneeded, &u.Deleted)
}

// sweepSideFolders deletes old drafts, and the oversize records that nothing refers to.
func (u *upkeep) sweepSideFolders(ctx context.Context, m stream.Snapshot) error {
	c, warehouse := u.stream.Contract, u.stream.Spec().Lake.Warehouse
	a, err := sources.Archive(u.run)
	if err != nil {
		return err
	}
	var unneeded []lake.Stored
	receivedBefore := u.now
	for _, kind := range []string{"archive", "topics", "past"} {
		files, err := lake.List(a.Storage, stream.SideFolder(warehouse, c, kind))
		if err != nil {
			return err
		}
		for _, f := range files {
			if strings.HasSuffix(f.URI, lake.DraftSuffix) && u.now.Sub(f.Modified) > orphanAge {
				unneeded = append(unneeded, f)
			} else if kind == "archive" && f.Modified.Before(receivedBefore) {
				receivedBefore = f.Modified
			}
		}
	}
	oversize, err := lake.List(a.Storage, stream.OversizeFolder(warehouse, c))
	if err != nil {
		return err
	}
	oversize = slices.DeleteFunc(oversize, func(f lake.Stored) bool { // a pipe's may belong to any segment that is still there
		return u.now.Sub(f.Modified) < orphanAge ||
			path.Base(path.Dir(f.URI)) == sources.ReceivedFolder && receivedBefore.Sub(f.Modified) < orphanAge
	})
	if len(oversize) > 0 {
		refs := map[string]bool{}
		tasks, err := m.Letters.Tasks(ctx, nil)
		if err == nil {
			_, err = u.stream.DeadLettersAt(m.Letters).CountLetters(ctx, tasks, func(ref string) { refs[path.Base(ref)] = true })
		}
		if err != nil || !m.IsSettled() {
			return err
		}
		unneeded = append(unneeded, slices.DeleteFunc(oversize, func(f lake.Stored) bool { return refs[path.Base(f.URI)] })...)
	}
	if err := u.deleteAll(a.Storage, unneeded, &u.Deleted); err != nil || u.dryRun {
		return err
	}
	if err := a.DeleteLandedMarks(m.State); err != nil || !lake.IsLocal(a.Folder) {
		return err
	}
	for _, t := range m.Sorted(archive.KeyPrefix) {
		if folder := filepath.Dir(lake.LocalPath(a.URI(t.Key, 0))); t.Expired == t.End() {
			_ = os.Remove(folder) // which fails unless it is empty; a receiver that lives makes it again
		}
	}
	return nil
}
