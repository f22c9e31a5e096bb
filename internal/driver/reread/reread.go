// Package reread drives the runs that read what a ledger has, and not what it lacks: a rebuild, a deep audit and an erasure.
package reread

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/internal/stream/outcomes"
	"github.com/sluice/sluice/transforms"
)

// lookAt returns readers of all that a ledger has, which write nothing.
func lookAt(r *driver.Run, of *ledger.State, in sources.Inputs) ([]source.Reader, error) {
	o := in.Options(r)
	o.Spec.Mode = stream.DryRun
	return in.Reread(of, o)
}

// Visitor takes batches whose records have their past. It is called by one goroutine at a time.
type Visitor = func(*batch.Records) error

// Visit reads all that a ledger has, in this process, and returns what of it is gone. Each of several workers gets a visitor of its own.
func Visit(
	ctx context.Context, r *driver.Run, of *ledger.State, in sources.Inputs, known *outcomes.Set, newVisitor func() Visitor,
) (gone []batch.SourceError, err error) {
	readers, err := lookAt(r, of, in)
	if err != nil {
		return nil, err
	}
	visitors := make(chan Visitor, round.Direct().Workers())
	for range cap(visitors) {
		visitors <- newVisitor()
	}
	var failed sync.Once
	var visitErr error
	visit := func(records *batch.Records) {
		visitor, own := <-visitors, *records
		defer func() { visitors <- visitor }()
		known.Recall(&own)
		if err := visitor(&own); err != nil {
			failed.Do(func() { visitErr = err })
		}
	}
	run := stream.NewRun()
	defer resources.Close(run)
	for _, reader := range readers {
		plan, err := planFor(ctx, r, reader, ledger.NewState())
		if err != nil {
			return nil, err
		}
		graph := func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return transforms.Visit(s, run, "reread", visit, reader.Read(s, units))
		}
		progress.From(ctx).Expect(plan.Units)
		report := round.Direct().Run(ctx, r.Pipeline(&driver.Work{Name: "reread", Graph: graph}), plan.Units)
		if err := cmp.Or(visitErr, report.Err()); err != nil {
			return nil, err
		}
		if progress.From(ctx).Stopping() {
			return nil, driver.ErrInterrupted
		}
		gone = slices.Concat(gone, plan.Errors, report.SourceErrors)
	}
	return gone, nil
}

// Stage runs a graph that commits nothing over all that a ledger has, on the run's runner, and adds its files to some.
func Stage(
	ctx context.Context, r *driver.Run, of *ledger.State, in sources.Inputs, graph func(source.Reader) round.Graph, to *stream.Staged,
) error {
	o := in.Options(r)
	o.AtOnce = true
	readers, err := in.Reread(of, o)
	for i := 0; i < len(readers) && err == nil; i++ {
		var plan source.Plan
		if plan, err = planFor(ctx, r, readers[i], ledger.NewState()); err != nil || len(plan.Units) == 0 {
			continue
		}
		progress.From(ctx).Expect(plan.Units)
		report := r.Runner.Run(ctx, r.Pipeline(&driver.Work{Name: "backfill", Graph: graph(readers[i])}), plan.Units)
		if err = cmp.Or(report.Err(), r.Stream.Stage(to, report.Receipts)); err == nil && progress.From(ctx).Stopping() {
			err = driver.ErrInterrupted
		}
	}
	return err
}

func planFor(ctx context.Context, r *driver.Run, reader source.Reader, state *ledger.State) (plan source.Plan, err error) {
	err = fault.Retry(ctx, r.Stream.Spec().RetryFor, func() (err error) {
		plan, err = reader.Plan(ctx, state)
		return err
	})
	return plan, err
}

// Gone returns what another ledger has, the run's own lacks, and no source has any more.
func Gone(ctx context.Context, r *driver.Run, of *ledger.State, in sources.Inputs) (gone []batch.SourceError, err error) {
	readers, readersErr := lookAt(r, of, in)
	own, err := r.Stream.Snapshot(ctx)
	if err := cmp.Or(readersErr, err); err != nil {
		return nil, err
	}
	for _, reader := range readers {
		plan, err := planFor(ctx, r, reader, own.State)
		if err != nil {
			return nil, err
		}
		gone = append(gone, plan.Errors...)
	}
	return gone, nil
}
