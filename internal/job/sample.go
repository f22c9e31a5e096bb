package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
)

func init() {
	register.DoFn3x1[context.Context, batch.Records, func(batch.Report), error](&tapFn{})
	register.Emitter1[batch.Report]()
}

type tapKey struct{}

// Sample reads the inputs as an ingest would, in order, and hands their records to visit until that returns false.
// The job's stream must be a dry run's.
func (j *Job) Sample(ctx context.Context, in Inputs, visit func(*batch.Records) (more bool)) error {
	enough, stop := context.WithCancel(ctx)
	defer stop()
	go func(interrupted <-chan struct{}) {
		select {
		case <-interrupted:
			stop()
		case <-enough.Done():
		}
	}(j.Stop)
	j.Runner, j.Stop = runners.Direct{InTurn: true}, enough.Done()
	j.land = tap
	hasEnough := false
	err := j.IngestInputs(context.WithValue(ctx, tapKey{}, func(records *batch.Records) {
		if hasEnough = hasEnough || !visit(records); hasEnough {
			live.From(ctx).Stop()
			stop()
		}
	}), in)
	if hasEnough && errors.Is(err, ErrInterrupted) {
		return nil
	}
	return err
}

func tap(s beam.Scope, source Source, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &tapFn{}, source.Read(s, units))
}

// tapFn ends a pipeline that runs in this process, with the function that its context carries.
type tapFn struct{}

func (*tapFn) ProcessElement(ctx context.Context, records batch.Records, emit func(batch.Report)) error {
	if ctx.Value(tapKey{}).(func(*batch.Records))(&records); !records.Last() {
		return nil
	}
	var claim ledger.Claim
	err := json.Unmarshal(records.Claim, &claim)
	if claim.Stale {
		claim.Error = fault.From(fault.Lastingf("a source changed while it was read; run this again"))
	}
	emit(batch.Report{Troubles: claim.Troubles, Error: cmp.Or(claim.Error, records.Void)})
	return err
}
