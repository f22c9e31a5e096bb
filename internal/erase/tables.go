package erase

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// factPicker returns what picks the subject's rows of a table. It takes as many of each hash as left has, and counts that down.
func (e *erasure) factPicker(t *lake.Table, left map[uint64]int) func(*lake.Batch, int) bool {
	fields := t.Schema().Fields()
	rows, hasher := e.subject.inRowsOf(fields), past.Hasher{Identity: e.identity}
	return func(b *lake.Batch, row int) bool {
		if rows.matches(b.Vectors, row) {
			return true
		} else if e.identity == nil || len(left) == 0 {
			return false
		}
		hash := hasher.OfStored(fields, b.Vectors, row)
		if left[hash] == 0 {
			return false
		}
		left[hash]--
		return true
	}
}

// asStored is a task without its deletes, since the bytes of a deleted row are still in its file.
func asStored(task lake.Task) lake.Task {
	return lake.Task{File: task.File, Length: task.Length}
}

func (e *erasure) countFacts(ctx context.Context, t *lake.Table, task lake.Task, left map[uint64]int) (rows int64, err error) {
	picks := e.factPicker(t, left)
	err = t.Read(ctx, task, lake.Query{Fields: t.Schema().Fields()}, func(b *lake.Batch) error {
		err := b.Load()
		for row := 0; row < b.Len && err == nil; row++ {
			if picks(b, row) {
				rows++
			}
		}
		return err
	})
	return rows, err
}

// fromFacts makes one commit, which also counts the rows for the audit.
func (e *erasure) fromFacts(ctx context.Context, m icebergio.Moment) error {
	if !hasTables(m) {
		return nil
	}
	for t := m.Facts; ; {
		err := e.swapFacts(ctx, t)
		if !errors.Is(err, lake.ErrChanged) {
			return err
		} else if t, err = t.Latest(ctx); err != nil {
			return err
		}
	}
}

func (e *erasure) swapFacts(ctx context.Context, t *lake.Table) error {
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return err
	}
	var old []lake.Task
	var change lake.Change
	var dropped int64
	left := maps.Clone(e.hashes)
	for _, task := range tasks {
		if e.searched[task.File.FilePath()] {
			continue
		}
		rows, err := e.countFacts(ctx, t, asStored(task), maps.Clone(left))
		if e.searched[task.File.FilePath()] = rows == 0 && len(e.hashes) == 0; err != nil {
			return err
		} else if rows == 0 {
			continue
		}
		var files []lake.DataFile
		if e.dryRun {
			rows, err = e.countFacts(ctx, t, task, left)
		} else {
			files, rows, err = t.Copy(ctx, []lake.Task{task}, e.factPicker(t, left))
		}
		if old, change.Add, dropped = append(old, task), append(change.Add, files...), dropped+rows; err != nil {
			return err
		}
	}
	if old != nil && !e.dryRun {
		err = t.Swap(ctx, old, change, func(now *lake.Table) iceberg.Properties {
			before := int64(now.Properties().GetInt(icebergio.ErasedRowsKey, 0))
			return iceberg.Properties{icebergio.ErasedRowsKey: strconv.FormatInt(before+dropped, 10)}
		})
	}
	if err == nil {
		e.Facts += dropped
	}
	return err
}

// fromFactsAgain leaves the hashes out: those rows are gone, and an equal one is another person's.
func (e *erasure) fromFactsAgain(ctx context.Context, m icebergio.Moment) error {
	if e.dryRun {
		return nil
	}
	hashes := e.hashes
	defer func() { e.hashes = hashes }()
	e.hashes = nil
	return e.fromFacts(ctx, m)
}

// lettersIn returns the ids of the subject's dead letters in a file, and notes their places.
func (e *erasure) lettersIn(ctx context.Context, t *lake.Table, task lake.Task) (ids map[string]bool, err error) {
	ids = map[string]bool{}
	err = e.stream.EachOwn(ctx, t, task, nil, func(l *failure.Letter) error {
		isTheirs, err := e.finder.hasLetter(ctx, l)
		if !isTheirs {
			return err
		}
		if ids[l.ID] = true; l.PayloadRef != "" {
			e.oversize[path.Base(l.PayloadRef)] = true
		}
		if l.Status == failure.Open { // other people's events may have come out of a closed wrapper
			e.erased.AddLetter(l, past.Erased)
		} else if _, isPlaced := e.places[place{l.SourceKey, l.SourceOffset}]; !l.Unwrapped && e.stream.Contract.Envelope != nil || !isPlaced {
			e.erased.AddLetter(l, "")
		}
		return nil
	})
	return ids, err
}

// fromLetters first saves the past, which must be whole before what it is made from goes.
func (e *erasure) fromLetters(ctx context.Context, m icebergio.Moment) error {
	for isDone := !hasTables(m); !isDone; {
		tasks, err := m.Letters.Tasks(ctx, nil)
		if err != nil {
			return err
		}
		var holders []lake.Task
		all := map[string]bool{}
		for _, task := range slices.DeleteFunc(tasks, func(task lake.Task) bool { return e.searched[task.File.FilePath()] }) {
			ids, err := e.lettersIn(ctx, m.Letters, task)
			deleted := ids
			if err == nil && len(lake.Deletes(task)) > 0 {
				deleted, err = e.lettersIn(ctx, m.Letters, asStored(task))
			}
			if e.searched[task.File.FilePath()] = len(deleted) == 0; err != nil {
				return err
			} else if maps.Copy(all, ids); len(deleted) > 0 {
				holders = append(holders, task)
			}
		}
		if isDone = e.dryRun || holders == nil; !e.dryRun {
			err = past.StoreOf(e.stream).Save(ctx, e.erased)
		}
		if !isDone && err == nil {
			isDone, err = e.stream.MergeLetters(ctx, m.Letters, holders, func(l *failure.Letter) bool { return all[l.ID] })
		}
		if isDone && err == nil {
			e.DeadLetters += int64(len(all))
		} else if err == nil {
			m, err = e.stream.Moment(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
