package icebergio

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

func init() {
	register.DoFn3x1[context.Context, batch.Facts, func(int, []byte), error](&writeFactsFn{})
	register.DoFn3x1[context.Context, batch.DeadLetters, func(int, []byte), error](&writeLettersFn{})
	register.DoFn3x2[context.Context, int, func(*[]byte) bool, batch.Report, error](&commitFn{})
	register.Emitter2[int, []byte]()
	register.Iter1[[]byte]()
}

// Write lands both outputs of parse.Events, and returns a PCollection with a
// batch.Report for each commit. Trouble with storage or the catalog does not
// fail the pipeline: it is in the report, and its units are not committed.
func Write(s beam.Scope, sink Sink, facts, deadLetters beam.PCollection) beam.PCollection {
	receipts := beam.Flatten(s,
		beam.ParDo(s.Scope("WriteFacts"), &writeFactsFn{Sink: sink}, facts),
		beam.ParDo(s.Scope("WriteDeadLetters"), &writeLettersFn{Sink: sink}, deadLetters))
	s = s.Scope("Commit")
	return beam.ParDo(s, &commitFn{Sink: sink}, beam.GroupByKey(s, receipts))
}

// attempt is a writer's work on the attempt in hand. A runner hands a writer
// one attempt's batches in a row; if it does not, the receipt is incomplete.
type attempt struct {
	receipt
	inOrder bool
}

// next notes a batch. It calls drop if the batch begins another attempt, and reports whether to write it.
func (a *attempt) next(stamp batch.Stamp, drop func()) bool {
	if stamp.Attempt != a.Attempt {
		drop()
		*a = attempt{receipt: receipt{Attempt: stamp.Attempt, Began: time.Now(), Tallies: map[int]batch.Counts{}}, inOrder: true}
	}
	if a.inOrder = a.inOrder && stamp.Seq == a.Batches; a.inOrder {
		a.Batches++
	}
	a.Report.Error = cmp.Or(a.Report.Error, stamp.Void)
	return a.inOrder && a.Report.Error == nil
}

// send emits the receipt under one key, so that one step gets them all.
func (a *attempt) send(emit func(int, []byte)) error {
	a.Complete = a.inOrder
	encoded, err := json.Marshal(a.receipt)
	if err == nil {
		emit(0, encoded)
	}
	*a = attempt{}
	return err
}

type writeFactsFn struct {
	Sink Sink

	attempt attempt
	writer  *lake.Writer
}

func (fn *writeFactsFn) ProcessElement(ctx context.Context, in batch.Facts, emit func(int, []byte)) error {
	if fn.attempt.next(in.Stamp, fn.Teardown) {
		fn.attempt.Report.Error = fault.From(fn.write(ctx, in))
	}
	if !in.Last() {
		return nil
	}
	fn.Teardown()
	return fn.attempt.send(emit)
}

func (fn *writeFactsFn) write(ctx context.Context, in batch.Facts) error {
	s, err := attach(ctx, fn.Sink)
	if err != nil {
		return err
	}
	for row, shown := 0, &fn.attempt.Report.Rows; row < in.Rows && len(*shown) < fn.Sink.Show; row++ {
		*shown = append(*shown, string(column.AppendRowJSON(nil, tables.Facts(s.Contract).Fields, in.Columns, row)))
	}
	if fn.writer == nil && in.Rows > 0 && !fn.Sink.DryRun {
		t, err := s.table(ctx, &s.facts, s.Contract.Tables.Facts)
		if err != nil {
			return err
		}
		if fn.writer, err = t.NewWriter(tables.Facts(s.Contract)); err != nil {
			return err
		}
	}
	if fn.writer == nil {
		return nil
	}
	if in.Rows > 0 {
		err = fn.writer.Append(in.Columns, in.Rows)
	}
	if err == nil && in.Last() {
		fn.attempt.Files, err = fn.writer.Close()
	}
	return err
}

func (fn *writeFactsFn) Teardown() {
	if fn.writer != nil {
		fn.writer.Abort()
		fn.writer = nil
	}
}

type writeLettersFn struct {
	Sink Sink

	attempt attempt
	// New letters get files of their own, apart from the copy of what a replay read.
	fresh     letterWriter
	rewritten amender
}

func (fn *writeLettersFn) ProcessElement(ctx context.Context, in batch.DeadLetters, emit func(int, []byte)) error {
	if fn.attempt.next(in.Stamp, fn.Teardown) {
		fn.count(&in)
		if !fn.Sink.DryRun {
			fn.attempt.Report.Error = fault.From(fn.write(ctx, &in))
		}
	}
	if !in.Last() {
		return nil
	}
	fn.Teardown()
	fn.attempt.OfLetters, fn.attempt.Claim = true, in.Claim
	return fn.attempt.send(emit)
}

func (fn *writeLettersFn) count(in *batch.DeadLetters) {
	fn.attempt.Deduped = cmp.Or(fn.attempt.Deduped, in.Deduped)
	for _, tally := range in.Tallies {
		tally.Add(fn.attempt.Tallies[tally.Range])
		fn.attempt.Tallies[tally.Range] = tally.Counts
	}
	var groups []batch.Group
	var last *failure.Diagnosis
	index, places := 0, map[*failure.Diagnosis]int{}
	note := func(d *failure.Diagnosis, source string, offset int64) {
		if isKnown := d == last; !isKnown {
			if index, isKnown = places[d]; !isKnown {
				index, places[d] = len(groups), len(groups)
				groups = append(groups, batch.Group{Fingerprint: d.Fingerprint, Type: d.Type, Message: d.Message, Source: source, Offset: offset})
			}
		}
		last = d
		groups[index].Count++
	}
	for i := range in.Letters {
		l := &in.Letters[i]
		note(l.Diagnosis, l.Source, l.SourceOffset)
	}
	for _, g := range groups {
		batch.Count(&fn.attempt.Report.Types, string(g.Type), g.Count)
	}
	if len(in.Letters) > 0 && in.Letters[0].FailureTime.Before(fn.attempt.Began) { // the first batch was parsed before it came here
		fn.attempt.Began = in.Letters[0].FailureTime
	}
	for _, d := range in.Failures {
		note(d, "", 0)
	}
	for _, g := range groups {
		fn.attempt.Report.AddGroup(g)
	}
	fn.attempt.Report.Add(batch.Report{Failed: int64(len(in.Failures)), Held: in.Held, Skips: in.Skips, Repairs: in.Repairs, Duplicates: in.Duplicates})
}

func (fn *writeLettersFn) write(ctx context.Context, in *batch.DeadLetters) error {
	if fn.fresh.table == nil {
		s, err := attach(ctx, fn.Sink)
		if err != nil {
			return err
		}
		if fn.fresh.table, err = s.DeadLetterTable(ctx); err != nil {
			return err
		}
		fn.rewritten.stream, fn.rewritten.merged.table = s, fn.fresh.table
	}
	err := fn.fresh.append(in.Letters)
	if err == nil {
		err = fn.rewritten.take(ctx, in)
	}
	if err == nil && in.Last() {
		if fn.attempt.Files, err = fn.fresh.close(); err == nil {
			fn.attempt.Rewritten, err = fn.rewritten.close(ctx)
		}
	}
	return err
}

func (fn *writeLettersFn) Teardown() {
	fn.fresh.abort()
	fn.rewritten.merged.abort()
	fn.fresh, fn.rewritten = letterWriter{}, amender{}
}

type commitFn struct {
	Sink Sink
}

func (fn *commitFn) ProcessElement(ctx context.Context, _ int, next func(*[]byte) bool) (batch.Report, error) {
	var receipts []receipt
	for encoded := []byte(nil); next(&encoded); {
		var r receipt
		if err := json.Unmarshal(encoded, &r); err != nil {
			return batch.Report{}, err
		}
		receipts = append(receipts, r)
	}
	units, report := pair(receipts, fn.Sink.DryRun)
	s, err := attach(ctx, fn.Sink)
	for err == nil && len(units) > 0 {
		n := entryShare(units)
		landed := s.commit(ctx, units[:n])
		report.Add(landed)
		units, err = units[n:], landed.Err()
	}
	report.Add(batch.Report{Dropped: len(units), Error: fault.From(err)})
	return report, nil
}
