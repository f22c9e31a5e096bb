// Package replay drives the runs that change dead letters.
package replay

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/publish"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/pipelines"
)

// Run parses each picked dead letter once more.
func Run(ctx context.Context, r *driver.Run, request deadletter.Request) error {
	return RunAs(ctx, r, request, append([]string{"replay"}, request.Args()...))
}

// RunAs is Run under the command that the stream's history should have.
func RunAs(ctx context.Context, r *driver.Run, request deadletter.Request, command []string) error {
	c, spec := r.Stream.Contract, r.Stream.Spec()
	spec.Command = command
	return amend(ctx, r, request.Pick, &driver.Work{
		Name: command[0],
		// Side by side, a later unit could land first and have an earlier one held.
		InTurn: c.HasEntity() && !request.AllowReorder,
		Graph: func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Replay(s, c, spec, request, units)
		},
	})
}

// Discard closes each picked dead letter.
func Discard(ctx context.Context, r *driver.Run, pick deadletter.Pick, reason string) error {
	args := pick.Args()
	if !pick.IsSet() {
		args = []string{"--all"}
	}
	return DiscardAs(ctx, r, pick, reason, slices.Concat([]string{"dlq", "discard"}, args, []string{"--reason", reason}))
}

// DiscardAs is Discard under the command that the stream's history should have.
func DiscardAs(ctx context.Context, r *driver.Run, pick deadletter.Pick, reason string, command []string) error {
	spec := r.Stream.Spec()
	spec.Command = command
	return amend(ctx, r, pick, &driver.Work{
		Name: strings.Replace(command[0], "dlq", "discard", 1),
		Graph: func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Discard(s, spec, pick, reason, units)
		},
	})
}

func amend(ctx context.Context, r *driver.Run, pick deadletter.Pick, w *driver.Work) error {
	w.Plan = func(ctx context.Context) (plan source.Plan, err error) {
		err = r.Stream.View(ctx, func(*ledger.State) (err error) {
			plan.Units, err = r.Stream.DeadLetters().PlanReplay(ctx, pick, r.RunnerFor(w).Workers())
			return err
		})
		return plan, err
	}
	err := publish.During(ctx, r, false, func() error { return r.Drain(ctx, w) })
	if err == nil && r.IsStopped() {
		return driver.ErrInterrupted
	}
	return err
}
