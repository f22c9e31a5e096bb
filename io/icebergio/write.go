// Package icebergio has the Beam steps that write a stream's tables, commit, and read dead letters back for a replay.
//
// Each writer sends a receipt for each attempt at a unit, and one step commits the units whose receipts agree.
// An error of storage or the catalog does not fail the pipeline: it is in the report, and its units are not committed.
package icebergio

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

func init() {
	register.DoFn3x1[context.Context, batch.Facts, func(int, []byte), error](&writeFactsFn{})
	register.DoFn3x1[context.Context, batch.DeadLetters, func(int, []byte), error](&writeLettersFn{})
	register.DoFn3x1[context.Context, batch.Amendments, func(int, []byte), error](&amendFn{})
	register.Emitter2[int, []byte]()
}

// WriteFacts writes a PCollection of batch.Facts to data files, and returns receipts for Commit.
func WriteFacts(s beam.Scope, spec stream.Spec, facts beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("WriteFacts"), &writeFactsFn{Spec: spec}, facts)
}

// WriteDeadLetters writes a PCollection of batch.DeadLetters to data files, and returns receipts for Commit.
func WriteDeadLetters(s beam.Scope, spec stream.Spec, deadLetters beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("WriteDeadLetters"), &writeLettersFn{Spec: spec}, deadLetters)
}

// Amend copies the dead-letter files that a PCollection of batch.Amendments changes, and returns receipts for Commit.
func Amend(s beam.Scope, spec stream.Spec, amendments beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Amend"), &amendFn{Spec: spec}, amendments)
}

type writeLettersFn struct {
	Spec stream.Spec

	attempt attempt
	table   *lake.Table
	writer  *deadletter.Writer
}

func (fn *writeLettersFn) ProcessElement(ctx context.Context, in batch.DeadLetters, emit func(int, []byte)) error {
	fn.attempt.take(in.Stamp, fn.Teardown, func() error { return fn.write(ctx, &in) })
	return fn.attempt.end("dead letters", in.Stamp, fn.Teardown, emit)
}

func (fn *writeLettersFn) write(ctx context.Context, in *batch.DeadLetters) (err error) {
	fn.count(in.Letters)
	if fn.writer == nil && len(in.Letters) > 0 && !fn.Spec.IsDryRun() {
		t, err := stream.DeadLettersOf(ctx, fn.Spec)
		if err != nil {
			return err
		}
		fn.table, fn.writer = t.Table, t.NewWriter()
	}
	if fn.writer == nil {
		return nil
	}
	if err = fn.writer.Append(in.Letters); err != nil || !in.Last() {
		return err
	}
	files, err := fn.writer.Close()
	fn.attempt.Add(fn.table, files)
	return err
}

func (fn *writeLettersFn) count(letters []failure.DeadLetter) {
	var groups groupCounter
	for i := range letters {
		groups.add(letters[i].Diagnosis, letters[i].Source, letters[i].SourceOffset)
	}
	for _, g := range groups.all {
		fn.attempt.Report.AddGroup(g)
		batch.Count(&fn.attempt.Report.Types, string(g.Type), g.Count)
	}
	if len(letters) > 0 && letters[0].FailureTime.Before(fn.attempt.Began) { // the first batch was parsed before it came here
		fn.attempt.Began = letters[0].FailureTime
	}
}

func (fn *writeLettersFn) Teardown() {
	if fn.writer != nil {
		fn.writer.Abort()
		fn.writer = nil
	}
}

type amendFn struct {
	Spec stream.Spec

	attempt attempt
	copier  *deadletter.Copier
}

func (fn *amendFn) ProcessElement(ctx context.Context, in batch.Amendments, emit func(int, []byte)) error {
	fn.attempt.take(in.Stamp, fn.Teardown, func() error { return fn.write(ctx, &in) })
	return fn.attempt.end("amendments", in.Stamp, fn.Teardown, emit)
}

func (fn *amendFn) write(ctx context.Context, in *batch.Amendments) (err error) {
	if fn.Spec.IsDryRun() {
		return nil
	}
	if fn.copier == nil {
		t, err := stream.DeadLettersOf(ctx, fn.Spec)
		if err != nil {
			return err
		}
		fn.copier = t.NewCopier()
	}
	if err = fn.copier.Take(ctx, in); err == nil && in.Last() {
		fn.attempt.Rewritten, err = fn.copier.Close(ctx)
	}
	return err
}

func (fn *amendFn) Teardown() {
	if fn.copier != nil {
		fn.copier.Abort()
		fn.copier = nil
	}
}
