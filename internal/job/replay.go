package job

import (
	"context"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/pipelines"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// Replay parses each picked dead letter once more.
func (j *Job) Replay(ctx context.Context, cure pipelines.Cure) error {
	if _, isDirect := j.Runner.(runners.Direct); isDirect && j.Stream.Contract.Entity != nil && !cure.AllowReorder {
		j.Runner = runners.Direct{InTurn: true} // side by side, a later unit could land first and have an earlier one held
	}
	j.Stream.Sink.Command = append([]string{"replay"}, cure.Args()...)
	return j.amend(ctx, "replay", cure.Pick, func(s beam.Scope, units beam.PCollection) beam.PCollection {
		return pipelines.Replay(s, j.Stream.Contract, j.Stream.Sink, cure, units)
	})
}

// Discard closes each picked dead letter.
func (j *Job) Discard(ctx context.Context, pick icebergio.Pick, reason string) error {
	args := pick.Args()
	if !pick.IsSet() {
		args = []string{"--all"}
	}
	j.Stream.Sink.Command = slices.Concat([]string{"dlq", "discard"}, args, []string{"--reason", reason})
	return j.amend(ctx, "discard", pick, func(s beam.Scope, units beam.PCollection) beam.PCollection {
		return pipelines.Discard(s, j.Stream.Sink, pick, reason, units)
	})
}

func (j *Job) amend(ctx context.Context, name string, pick icebergio.Pick, graph runners.Graph) error {
	w := &work{
		name: name, graph: graph, ran: func(batch.Report) bool { return false },
		plan: func(ctx context.Context) ([]batch.Unit, []batch.Trouble, error) {
			units, err := j.Stream.PlanReplay(ctx, pick, j.Runner.Workers())
			return units, nil, err
		},
	}
	err := j.withPublisher(ctx, func() error { return j.drain(ctx, w) })
	if err == nil && j.isStopped() {
		return ErrInterrupted
	}
	return err
}
