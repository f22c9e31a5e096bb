package repair

import (
	"context"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/schemas/batch"
)

func init() {
	register.DoFn3x0[context.Context, batch.Records, func(batch.Records)](&repairFn{})
	register.Emitter1[batch.Records]()
}

// Payloads applies a repair to a PCollection of batch.Records that were read
// from dead letters. A payload that it cannot repair leaves the batch, and is
// listed among its Unrepaired.
func Payloads(s beam.Scope, r Repair, records beam.PCollection) beam.PCollection {
	if !r.IsSet() {
		return records
	}
	return beam.ParDo(s.Scope("Repair"), &repairFn{Repair: r}, records)
}

type repairFn struct {
	Repair Repair

	program *Program
	out     batch.Records
}

func (fn *repairFn) Setup() (err error) {
	fn.program, err = fn.Repair.Compile()
	return err
}

func (fn *repairFn) ProcessElement(ctx context.Context, in batch.Records, emit func(batch.Records)) {
	if in.Replay == nil {
		emit(in)
		return
	}
	fn.out.Next()
	fn.out.Stamp = in.Stamp
	replay := &batch.Replay{Letters: in.Replay.Letters, Unrepaired: slices.Clone(in.Replay.Unrepaired)}
	for i, record := range in.Items {
		payload, detail, letter := in.Payload(record), &in.Details[record.Detail-1], in.Replay.Picked[i]
		if detail.Oversize == nil {
			var err error
			if payload, err = fn.program.Apply(ctx, payload); err != nil {
				replay.Unrepaired = append(replay.Unrepaired, batch.Unrepaired{Letter: letter, Why: err.Error()})
				continue
			}
		}
		fn.out.Add(payload, in.Origins[record.Origin], record.Offset, detail)
		replay.Picked = append(replay.Picked, letter)
	}
	fn.out.Replay = replay
	emit(fn.out)
}
