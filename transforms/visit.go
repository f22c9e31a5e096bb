package transforms

import (
	"cmp"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func init() {
	register.DoFn2x1[batch.Records, func(batch.Report), error](&visitFn{})
	register.Emitter1[batch.Report]()
}

// Visit ends a pipeline that runs in this process: it hands each batch of a PCollection of batch.Records to a function,
// and returns a PCollection of batch.Report. The function is kept among the run's resources, since a DoFn can hold none.
func Visit(s beam.Scope, run, name string, visit func(*batch.Records), records beam.PCollection) beam.PCollection {
	visitorOf(run, name).Store(&visit)
	return beam.ParDo(s.Scope("Visit"), &visitFn{Run: run, Name: name}, records)
}

type visitor = atomic.Pointer[func(*batch.Records)]

func visitorOf(run, name string) *visitor {
	v, _ := resources.Shared(run, name, func() (*visitor, error) { return new(visitor), nil }, nil) // that cannot fail
	return v
}

type visitFn struct{ Run, Name string }

func (fn *visitFn) ProcessElement(records batch.Records, emit func(batch.Report)) error {
	visit := visitorOf(fn.Run, fn.Name).Load()
	if visit == nil {
		return errors.New("the visitor is in another process, or its run has ended")
	}
	(*visit)(&records)
	if !records.Last() {
		return nil
	}
	var claim ledger.Claim
	err := json.Unmarshal(records.Claim, &claim)
	if claim.Stale {
		claim.Error = fault.From(fault.Permanentf("a source changed while it was read; run this again"))
	}
	emit(batch.Report{SourceErrors: claim.SourceErrors, Error: cmp.Or(claim.Error, records.Abort)})
	return err
}
