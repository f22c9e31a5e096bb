package job

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/pipelines"
	"github.com/sluice/sluice/schemas/batch"
	"github.com/sluice/sluice/transforms/repair"
)

// Replay parses each picked dead letter once more.
func (j *Job) Replay(ctx context.Context, pick icebergio.Pick, fix repair.Repair) error {
	replay := &work{
		name: "replay",
		plan: func(ctx context.Context) ([]batch.Unit, []batch.Trouble, error) {
			units, err := j.Stream.PlanReplay(ctx, pick, j.Runner.Workers())
			return units, nil, err
		},
		graph: func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Replay(s, j.Stream.Contract, j.Stream.Sink, pick, fix, units)
		},
		ran: func(batch.Report) bool { return false },
	}
	err := j.withPublisher(ctx, func() error { return j.drain(ctx, replay) })
	if err == nil && j.isStopped() {
		return ErrInterrupted
	}
	return err
}
