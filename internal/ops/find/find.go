// Package find looks for events among a stream's facts and dead letters. It reads no source.
package find

import (
	"cmp"
	"context"
	"encoding/json"
	"runtime"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ops/erase"
	"github.com/sluice/sluice/internal/stream"
)

// Fact is a row of a table, as JSON.
type Fact struct {
	Table string
	Row   json.RawMessage
}

// Result has the newest matches first, with private values masked. Dead letters are of every status.
type Result struct {
	Facts   []Fact
	Letters []failure.DeadLetter
	// HasMore is set if the limit has left some out.
	HasMore bool
}

// Search returns at most limit facts, and as many dead letters. A limit of 0 is none.
func Search(ctx context.Context, opened *stream.Stream, m stream.Snapshot, subject *erase.Subject, limit int) (r Result, err error) {
	var facts, letters []file
	for _, t := range m.Facts {
		if facts, err = appendFiles(ctx, facts, t, subject.Filter(t)); err != nil {
			return r, err
		}
	}
	if m.Letters != nil {
		if letters, err = appendFiles(ctx, nil, m.Letters, nil); err != nil {
			return r, err
		}
	}
	s := search{opened, subject, limit}
	var moreLetters bool
	if r.Facts, r.HasMore, err = newestOf(facts, limit, func(f file) ([]Fact, error) { return s.factsIn(ctx, f) }); err == nil {
		r.Letters, moreLetters, err = newestOf(letters, limit, func(f file) ([]failure.DeadLetter, error) { return s.lettersIn(ctx, f) })
	}
	r.HasMore = r.HasMore || moreLetters
	return r, err
}

type file struct {
	table *lake.Table
	task  lake.Task
	// landed is when it was committed, in milliseconds, or 0 if its snapshot has expired.
	landed int64
}

func appendFiles(ctx context.Context, files []file, t *lake.Table, filter iceberg.BooleanExpression) ([]file, error) {
	tasks, err := t.Tasks(ctx, filter)
	if err != nil && filter != nil { // the value is none that the column's type has
		tasks, err = t.Tasks(ctx, nil)
	}
	times := map[int64]int64{}
	for _, snapshot := range t.Metadata().Snapshots() {
		times[snapshot.SequenceNumber] = snapshot.TimestampMs
	}
	slices.SortStableFunc(tasks, lake.ByArrival)
	for _, task := range slices.Backward(tasks) {
		files = append(files, file{t, task, times[*cmp.Or(task.DataSequenceNumber, new(int64))]})
	}
	return files, err
}

// newestOf reads files side by side, the latest first, until it has more than enough. Each gives its last matches, in order.
func newestOf[T any](files []file, limit int, read func(file) ([]T, error)) (all []T, hasMore bool, err error) {
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(b.landed, a.landed) })
	for step := 1; len(files) > 0 && (limit == 0 || len(all) <= limit); step = min(2*step, 64) {
		some := files[:min(len(files), step*runtime.GOMAXPROCS(0))]
		found := make([][]T, len(some))
		var reads errgroup.Group
		reads.SetLimit(runtime.GOMAXPROCS(0))
		for i, f := range some {
			reads.Go(func() (err error) {
				found[i], err = read(f)
				slices.Reverse(found[i])
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, false, err
		}
		all, files = append(all, slices.Concat(found...)...), files[len(some):]
	}
	if limit > 0 && len(all) > limit {
		return all[:limit], true, nil
	}
	return all, false, nil
}

type search struct {
	stream  *stream.Stream
	subject *erase.Subject
	limit   int
}

// lastOf keeps one more than the limit, by which it shows that there are more.
func lastOf[T any](found []T, limit int) []T {
	if limit == 0 {
		return found
	}
	return found[max(0, len(found)-limit-1):]
}

func (s search) factsIn(ctx context.Context, f file) (found []Fact, err error) {
	fields := f.table.Schema().Fields()
	matches, needed := s.subject.InFacts(fields)
	var rows []int
	err = f.table.Read(ctx, f.task, lake.Query{Fields: fields}, func(b *lake.Batch) error {
		if err := b.Load(append([]int{}, needed...)...); err != nil {
			return err
		}
		rows = rows[:0]
		for row := range b.Len {
			if matches(b, row) {
				rows = append(rows, row)
			}
		}
		for _, row := range lastOf(rows, s.limit) {
			if err := b.Load(); err != nil {
				return err
			}
			found = append(found, Fact{f.table.Name, s.stream.Mask().Row(column.AppendRowJSON(nil, fields, b.Vectors, row))})
		}
		found = lastOf(found, s.limit)
		return nil
	})
	return found, err
}

func (s search) lettersIn(ctx context.Context, f file) (found []failure.DeadLetter, err error) {
	matches, err := s.subject.InLetters(s.stream)
	if err != nil {
		return nil, err
	}
	err = s.stream.DeadLettersAt(f.table).EachOwn(ctx, f.task, nil, func(l *failure.DeadLetter) error {
		isMatch, err := matches(ctx, l)
		if isMatch {
			found = lastOf(append(found, l.Clone()), s.limit)
		}
		return err
	})
	for i := range found {
		found[i] = *s.stream.Mask().Letter(&found[i])
	}
	return found, err
}
