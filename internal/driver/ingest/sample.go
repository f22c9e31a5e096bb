package ingest

import (
	"context"
	"errors"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/transforms"
)

// Sample reads the inputs as an ingest would, in order, and hands their records to visit until that returns false.
// The run's stream must be a dry run's.
func Sample(ctx context.Context, r *driver.Run, in sources.Inputs, visit func(*batch.Records) (wantsMore bool)) error {
	enough, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-r.Stop:
			stop()
		case <-enough.Done():
		}
	}()
	hasEnough := false
	take := func(records *batch.Records) {
		hasEnough = hasEnough || !visit(records)
		if hasEnough {
			progress.From(ctx).Stop()
			stop()
		}
	}
	own := &driver.Run{Stream: r.Stream, Runner: round.Direct().InTurn(), Stop: enough.Done()}
	g := newIngester(own, Options{Inputs: in})
	g.graph = func(reader source.Reader) round.Graph {
		return func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return transforms.Visit(s, r.Stream.Spec().Run, "sample", take, reader.Read(s, units))
		}
	}
	err := g.run(ctx)
	r.Note(own.Report)
	if hasEnough && errors.Is(err, driver.ErrInterrupted) {
		return nil
	}
	return err
}
