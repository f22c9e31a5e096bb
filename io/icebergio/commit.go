package icebergio

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/stream"
)

func init() {
	register.DoFn2x1[batch.Tally, func(int, []byte), error](&tallyFn{})
	register.DoFn3x2[context.Context, int, func(*[]byte) bool, batch.Report, error](&commitFn{})
	register.Function2x1(stageFn)
	register.Iter1[[]byte]()
}

// Commit lands each unit for which a PCollection of batch.Tally agrees with the receipts of all writers.
// It returns a PCollection with a batch.Report for each window.
func Commit(s beam.Scope, spec stream.Spec, tally beam.PCollection, receipts ...beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Commit"), &commitFn{Spec: spec}, gather(s, tally, receipts))
}

// Stage is Commit for a caller that commits by itself. The report has the receipts.
func Stage(s beam.Scope, tally beam.PCollection, receipts ...beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Stage"), stageFn, gather(s, tally, receipts))
}

func gather(s beam.Scope, tally beam.PCollection, receipts []beam.PCollection) beam.PCollection {
	counted := beam.ParDo(s.Scope("Tally"), &tallyFn{Writers: len(receipts)}, tally)
	return beam.GroupByKey(s.Scope("Commit"), beam.Flatten(s, append(receipts, counted)...))
}

func stageFn(_ int, next func(*[]byte) bool) (report batch.Report) {
	for encoded := []byte(nil); next(&encoded); {
		report.Receipts = append(report.Receipts, bytes.Clone(encoded))
	}
	return report
}

// tallyFn adds up an attempt's tallies, and sends them as a receipt.
type tallyFn struct {
	Writers int

	attempt attempt
	total   stream.Total
}

func (fn *tallyFn) ProcessElement(in batch.Tally, emit func(int, []byte)) error {
	reset := func() {
		fn.total = stream.Total{Writers: fn.Writers, Ranges: map[int]batch.Counts{}, Deduped: map[string]int64{}}
	}
	fn.attempt.take(in.Stamp, reset, func() error {
		fn.add(&in)
		return nil
	})
	fn.total.Claim = in.Claim
	fn.attempt.Total = &fn.total
	return fn.attempt.end("tally", in.Stamp, func() {}, emit)
}

func (fn *tallyFn) add(in *batch.Tally) {
	maps.Copy(fn.total.Deduped, in.Deduped)
	for _, r := range in.Ranges {
		r.Add(fn.total.Ranges[r.Range])
		fn.total.Ranges[r.Range] = r.Counts
	}
	var groups groupCounter
	for _, d := range in.Failures {
		groups.add(d, "", 0)
	}
	for _, g := range groups.all {
		fn.attempt.Report.AddGroup(g)
	}
	fn.attempt.Report.Add(batch.Report{
		Failed: int64(len(in.Failures)), Held: in.Held, Skips: in.Skips, Repairs: in.Repairs, Duplicates: in.Duplicates, Drift: in.Drift,
		Routes: in.Routes, Overflows: in.Overflows, Changes: in.Changes,
	})
}

// lightReceiptBytes describe over a thousand files. A commit of more needs a core and much memory, so its unit keeps its worker.
const lightReceiptBytes = 1 << 20

type commitFn struct {
	Spec stream.Spec
}

func (fn *commitFn) ProcessElement(ctx context.Context, _ int, next func(*[]byte) bool) (batch.Report, error) {
	var receipts []stream.Receipt
	size := 0
	for encoded := []byte(nil); next(&encoded); size += len(encoded) {
		var r stream.Receipt
		if err := json.Unmarshal(encoded, &r); err != nil {
			return batch.Report{}, err
		}
		receipts = append(receipts, r)
	}
	if size <= lightReceiptBytes {
		round.Committing(ctx)
	}
	return stream.CommitUnits(ctx, fn.Spec, receipts), nil
}
