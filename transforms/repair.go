package transforms

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/repair"
)

func init() {
	register.DoFn3x0[context.Context, batch.Records, func(batch.Records)](&repairFn{})
	register.Emitter1[batch.Records]()
}

// RepairPayloads applies a repair to a PCollection of batch.Records that were read
// from dead letters. It sees an Avro event as JSON. A payload that it cannot repair leaves the batch, and is
// listed among its Passed.
func RepairPayloads(
	s beam.Scope, c *contract.Contract, options decode.Options, r repair.Repair, records beam.PCollection,
) beam.PCollection {
	if !r.IsSet() {
		return records
	}
	return beam.ParDo(s.Scope("Repair"), &repairFn{Repair: r, Contract: c.Bundle(), Options: options}, records)
}

type repairFn struct {
	Repair   repair.Repair
	Contract string
	Options  decode.Options

	repairer *repair.Repairer
}

func (fn *repairFn) Setup() error {
	c, err := contract.FromBundle(fn.Contract)
	if err == nil {
		fn.repairer, err = repair.NewRepairer(c, fn.Options, fn.Repair)
	}
	return err
}

func (fn *repairFn) ProcessElement(ctx context.Context, in batch.Records, emit func(batch.Records)) {
	emit(*fn.repairer.Repair(ctx, &in))
}
