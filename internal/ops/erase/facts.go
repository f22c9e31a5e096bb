package erase

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// quota is how many rows of each hash are still to go, of one stream's facts that do not match themselves.
type quota struct {
	identity *outcomes.Table
	left     map[uint64]int
}

type quotas []quota

// quotasOf has one for each stream of a fact table that has such facts, now or ever.
func (e *erasure) quotasOf(t *lake.Table, ever bool) (all quotas) {
	for _, each := range e.sharersOf(t) {
		hashes := each.hashes
		if ever {
			hashes = each.everHashes
		}
		if each.identity != nil && each.identity.Table(t.Name) != nil && len(hashes) > 0 {
			all = append(all, quota{each.identity.Table(t.Name), maps.Clone(hashes)})
		}
	}
	return all
}

func (all quotas) clone() quotas {
	own := slices.Clone(all)
	for i := range own {
		own[i].left = maps.Clone(own[i].left)
	}
	return own
}

// factPicker returns what picks the subject's rows, as they are read with some fields. It counts the quotas down.
func (e *erasure) factPicker(fields []iceberg.NestedField, left quotas) func(*lake.Batch, int) bool {
	rows := e.subject.inRowsOf(fields)
	var hashers []*outcomes.Hasher
	for _, q := range left {
		hashers = append(hashers, q.identity.Hasher(fields))
	}
	return func(b *lake.Batch, row int) bool {
		if rows.matches(b.Vectors, row) {
			return true
		}
		for i, q := range left {
			if hash := hashers[i].Of(b.Vectors, row); q.left[hash] > 0 {
				q.left[hash]--
				return true
			}
		}
		return false
	}
}

// asStored is a task without its deletes, since the bytes of a deleted row are still in its file.
func asStored(task lake.Task) lake.Task {
	return lake.Task{File: task.File, Length: task.Length}
}

// countFacts counts the subject's rows in a file. The file may also hold the subject in the wrappers of other rows.
func (e *erasure) countFacts(ctx context.Context, t *lake.Table, task lake.Task, left quotas) (rows int64, holds bool, err error) {
	var hashed []iceberg.NestedField
	for _, q := range left {
		hashed = append(hashed, q.identity.Fields...)
	}
	fields := e.subject.fieldsToRead(t.Schema().Fields(), hashed)
	picks, wrappers := e.factPicker(fields, left), e.subject.wrapperColumn(fields)
	err = t.Read(ctx, task, lake.Query{Fields: fields}, func(b *lake.Batch) error {
		err := b.Load()
		for row := 0; row < b.Len && err == nil; row++ {
			if picks(b, row) {
				rows++
			}
			holds = holds || rows > 0 || wrappers >= 0 && e.subject.withoutWrapper(b.Vectors[wrappers].Bytes(row)) != nil
		}
		return err
	})
	return rows, holds, err
}

func (e *erasure) fromFacts(ctx context.Context, m stream.Snapshot) (err error) {
	for i := 0; i < len(m.Facts) && m.HasTables() && err == nil; i++ {
		t := m.Facts[i]
		err = e.dropFacts(ctx, t, e.quotasOf(t, false), e.quotasOf(t, true))
	}
	return err
}

// fromFactsAgain leaves the hashes out: those rows are gone, and an equal one is another person's.
func (e *erasure) fromFactsAgain(ctx context.Context, m stream.Snapshot) (err error) {
	for i := 0; i < len(m.Facts) && m.HasTables() && !e.dryRun && err == nil; i++ {
		err = e.dropFacts(ctx, m.Facts[i], nil, nil)
	}
	return err
}

// dropFacts makes one commit, which also counts the rows for the audit.
func (e *erasure) dropFacts(ctx context.Context, t *lake.Table, live, ever quotas) error {
	for e.sharersOf(t) != nil {
		err := e.swapFacts(ctx, t, live.clone(), ever)
		if !errors.Is(err, lake.ErrChanged) {
			return err
		} else if t, err = t.Latest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// needsRewrite reports whether a data file has the subject, or depends on an equality delete that has.
// Holding remembers that of each delete file.
func (e *erasure) needsRewrite(ctx context.Context, t *lake.Table, task lake.Task, left quotas, holding map[string]bool) (bool, error) {
	for _, f := range task.EqualityDeleteFiles {
		if _, isKnown := holding[f.FilePath()]; !isKnown {
			_, holds, err := e.countFacts(ctx, t, lake.Task{File: f, Length: f.FileSizeBytes()}, nil)
			if err != nil {
				return false, err
			}
			holding[f.FilePath()] = holds
		}
		if holding[f.FilePath()] {
			return true, nil
		}
	}
	if e.searched[task.File.FilePath()] {
		return false, nil
	}
	_, holds, err := e.countFacts(ctx, t, asStored(task), left.clone())
	return holds, err
}

func (e *erasure) swapFacts(ctx context.Context, t *lake.Table, left, ever quotas) error {
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return err
	}
	var old []lake.Task
	var change lake.Change
	var dropped int64
	holding, isByMatchAlone := map[string]bool{}, e.quotasOf(t, true) == nil
	for _, task := range tasks {
		sought := left
		if len(lake.Deletes(task)) > 0 {
			sought = ever
		}
		isHolder, err := e.needsRewrite(ctx, t, task, sought, holding)
		if err != nil {
			return err
		} else if !isHolder {
			e.searched[task.File.FilePath()] = isByMatchAlone
			continue
		}
		var files []lake.DataFile
		var rows int64
		if e.dryRun {
			rows, _, err = e.countFacts(ctx, t, task, left)
		} else {
			fields := t.Schema().Fields()
			files, rows, err = t.Copy(ctx, []lake.Task{task}, e.factPicker(fields, left),
				func(kept []*column.Vector) { e.subject.clearWrappers(fields, kept) })
		}
		if err != nil {
			return err
		}
		old, change.Add, dropped = append(old, task), append(change.Add, files...), dropped+rows
	}
	if old != nil && !e.dryRun {
		err = t.Swap(ctx, old, change, func(now *lake.Table) iceberg.Properties {
			before := int64(now.Properties().GetInt(stream.ErasedRowsKey, 0))
			return iceberg.Properties{stream.ErasedRowsKey: strconv.FormatInt(before+dropped, 10)}
		})
	}
	if err == nil {
		e.rows.Facts += dropped
	}
	return err
}
