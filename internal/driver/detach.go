package driver

import (
	"context"
	"log/slog"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
)

// FirstPlan returns the units for a job that this process will not see to its end.
// Units that read nothing are committed here, as the rest may depend on them.
func (r *Run) FirstPlan(ctx context.Context, w *Work) (units []batch.Unit, err error) {
	err = fault.Retry(ctx, r.Stream.Spec().RetryFor, func() error {
		for {
			plan, err := w.Plan(ctx)
			r.Note(batch.Report{SourceErrors: plan.Errors})
			if err != nil || len(plan.Units) == 0 || !round.IsBookkeeping(plan.Units) {
				units = plan.Units
				return err
			}
			report := round.Direct().Run(ctx, r.Pipeline(w), plan.Units)
			if hasMore, err := r.finish(ctx, w, plan, report); err != nil || !hasMore && report.Dropped == 0 {
				return err
			}
		}
	})
	return units, err
}

// detach submits a job for one plan, and does not wait.
func (r *Run) detach(ctx context.Context, w *Work) error {
	units, err := r.FirstPlan(ctx, w)
	if err != nil || len(units) == 0 {
		return err
	}
	id, taken, err := r.Runner.(*round.Cluster).Detach(ctx, r.Pipeline(w), units)
	if err != nil {
		return err
	}
	r.Submitted = append(r.Submitted, id)
	if taken < len(units) {
		slog.WarnContext(ctx, "there is more than one job can take; run this again once it has ended", "units", len(units), "taken", taken)
	}
	return nil
}
