package job

import (
	"context"
	"log/slog"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// firstPlan returns a plan for a job that this process will not see to its end.
// Units that read nothing are committed here, as the rest may depend on them.
func (j *Job) firstPlan(ctx context.Context, w *work) (units []batch.Unit, err error) {
	err = fault.Retry(ctx, j.Stream.Sink.Patience, func() error {
		for {
			var troubles []batch.Trouble
			var err error
			units, troubles, err = w.plan(ctx)
			if j.note(ctx, batch.Report{Troubles: troubles}); err != nil || len(units) == 0 || !runners.IsBookkeeping(units) {
				return err
			}
			report := runners.Direct{}.Run(ctx, j.pipeline(w), units)
			err, report.Error, units = report.Err(), nil, nil
			if j.note(ctx, report); !w.ran(report) && report.Dropped == 0 || err != nil {
				return err
			}
		}
	})
	return units, err
}

// detach submits a job for one plan, and does not wait.
func (j *Job) detach(ctx context.Context, w *work) error {
	units, err := j.firstPlan(ctx, w)
	if err != nil || len(units) == 0 {
		return err
	}
	id, taken, err := j.Runner.(*runners.Cluster).Detach(ctx, j.pipeline(w), units)
	if err != nil {
		return err
	}
	if j.Submitted = append(j.Submitted, id); taken < len(units) {
		slog.WarnContext(ctx, "there is more than one job can take; run this again once it has ended", "units", len(units), "taken", taken)
	}
	return nil
}
