package driver

import (
	"cmp"
	"context"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// WorkOn returns the work of giving a graph all that a reader has and the stream's ledger lacks.
func (r *Run) WorkOn(reader source.Reader, graph round.Graph) *Work {
	return &Work{
		Name: "ingest", Graph: graph, Backoff: fault.Backoff{RetryFor: r.Stream.Spec().RetryFor},
		Plan: func(ctx context.Context) (plan source.Plan, err error) {
			// The source's outage is not View's to retry, with the stream locked.
			viewErr := r.Stream.View(ctx, func(state *ledger.State) error {
				plan, err = reader.Plan(ctx, state)
				return nil
			})
			return plan, cmp.Or(viewErr, err)
		},
		Done: func(ctx context.Context, report batch.Report) bool {
			r.Stream.Peek(func(state *ledger.State) { reader.Done(ctx, state, report) })
			return false
		},
	}
}
