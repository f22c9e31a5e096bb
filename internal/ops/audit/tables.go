package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

func (r *Report) checkTables(ctx context.Context) error {
	m := r.snapshot
	if !m.HasTables() {
		return nil
	}
	balance := m.Balance()
	r.Erased = balance.Erased
	if !m.IsSettled() {
		r.notef("entry %d of the ledger is not yet in all its tables; any run that writes finishes it", m.Last.Number)
		for role, change := range m.Last.Changes {
			t := m.Table(role.TableIn(m.Ledger))
			for _, f := range change.Files() {
				if _, err := r.isWhole(t.Storage(), nil, f.Path, f.Size, f.Rows, "the ledger's last entry"); err != nil {
					return err
				}
			}
		}
	}
	for _, t := range m.Facts {
		if err := r.checkFacts(ctx, t); err != nil {
			return err
		}
	}
	letters, whole, err := r.checkFiles(ctx, m.Letters)
	if !whole {
		return err
	}
	return r.checkLetters(ctx, letters, balance.Letters)
}

func (r *Report) checkFacts(ctx context.Context, t *lake.Table) error {
	tasks, areWhole, err := r.checkFiles(ctx, t)
	if !areWhole {
		return err
	}
	rows, err := t.CountRows(ctx, tasks)
	switch balance := r.snapshot.BalanceOf(t); {
	case err != nil:
	case !balance.HasFacts:
		r.openingRows += rows
	case rows != balance.Facts:
		batch.Count(&r.moreFacts, t.Name, rows-balance.Facts)
		r.problemf("%s has %d rows, and should have %d: %s", t.Name, rows, balance.Facts, difference(rows-balance.Facts))
	}
	return err
}

func difference(more int64) string {
	if more < 0 {
		return fmt.Sprintf("%d missing, unless another program deleted them", -more)
	}
	return fmt.Sprintf("%d too many, unless another program added them", more)
}

func (r *Report) checkLetters(ctx context.Context, tasks []lake.Task, want batch.Counts) error {
	t, refs := r.snapshot.Letters, []string{}
	has, err := r.run.Stream.DeadLettersAt(t).CountLetters(ctx, tasks, func(ref string) { refs = append(refs, ref) })
	if err != nil {
		return err
	}
	r.moreLetters = batch.Counts{
		DeadLetters: has.DeadLetters - want.DeadLetters,
		Recovered:   has.Recovered - want.Recovered, Discarded: has.Discarded - want.Discarded,
	}
	for _, status := range []struct {
		name      string
		has, want int64
	}{{"open", has.Open(), want.Open()}, {"recovered", has.Recovered, want.Recovered}, {"discarded", has.Discarded, want.Discarded}} {
		if status.has != status.want {
			r.problemf("%s has %d %s dead letters, and should have %d: %s",
				t.Name, status.has, status.name, status.want, difference(status.has-status.want))
		}
	}
	for _, ref := range refs {
		storage, err := r.run.Stream.Spec().Lake.StorageAt(ref)
		if err == nil {
			_, err = lake.Size(storage, ref)
		}
		r.Files++
		if errors.Is(err, fs.ErrNotExist) {
			r.problemf("%s is gone, which had all of an oversize dead letter", lake.LocalPath(ref))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// checkFiles returns a table's tasks, and whether all their files are there. A listing spares a request for each.
func (r *Report) checkFiles(ctx context.Context, t *lake.Table) (tasks []lake.Task, areWhole bool, err error) {
	if tasks, err = t.Tasks(ctx, nil); err != nil {
		return nil, false, err
	}
	listed, err := lake.List(t.Storage(), strings.TrimSuffix(t.Location(), "/")+"/data")
	if err != nil {
		return nil, false, err
	}
	sizes, seen := map[string]int64{}, map[string]bool{}
	for _, f := range listed {
		sizes[f.URI] = f.Size
	}
	areWhole = true
	for _, task := range tasks {
		for _, f := range slices.Concat([]iceberg.DataFile{task.File}, task.DeleteFiles, task.EqualityDeleteFiles) {
			if seen[f.FilePath()] {
				continue
			}
			isWhole, err := r.isWhole(t.Storage(), sizes, f.FilePath(), f.FileSizeBytes(), f.Count(), t.Name)
			areWhole, seen[f.FilePath()] = areWhole && isWhole, true
			if err != nil {
				return nil, false, err
			}
		}
	}
	return tasks, areWhole, nil
}

func (r *Report) isWhole(storage lake.Storage, sizes map[string]int64, uri string, size, rows int64, of string) (_ bool, err error) {
	has, isListed := sizes[uri]
	if !isListed {
		has, err = lake.Size(storage, uri)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.problemf("%s is gone, with %d rows of %s", lake.LocalPath(uri), rows, of)
	case err != nil:
		return false, err
	case has != size:
		r.problemf("%s has %d bytes and should have %d, for %d rows of %s", lake.LocalPath(uri), has, size, rows, of)
	default:
		r.Files++
		return true, nil
	}
	r.isDamaged = true
	return false, nil
}
