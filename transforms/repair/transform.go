package repair

import (
	"context"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/decode"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/schemas/batch"
	"github.com/sluice/sluice/schemas/contract"
)

func init() {
	register.DoFn3x0[context.Context, batch.Records, func(batch.Records)](&repairFn{})
	register.Emitter1[batch.Records]()
}

// Payloads applies a repair to a PCollection of batch.Records that were read
// from dead letters. It sees an Avro event as JSON. A payload that it cannot repair leaves the batch, and is
// listed among its Unrepaired.
func Payloads(s beam.Scope, c *contract.Contract, registry decode.Options, r Repair, records beam.PCollection) beam.PCollection {
	if !r.IsSet() {
		return records
	}
	return beam.ParDo(s.Scope("Repair"), &repairFn{Repair: r, Contract: c.Bundle(), Registry: registry}, records)
}

type repairFn struct {
	Repair   Repair
	Contract string
	Registry decode.Options

	decoder *decode.Decoder
	program *Program
	out     batch.Records
}

func (fn *repairFn) Setup() error {
	c, err := contract.FromBundle(fn.Contract)
	if err != nil {
		return err
	}
	if fn.decoder, err = decode.New(c, fn.Registry); err != nil {
		return err
	}
	fn.program, err = fn.Repair.Compile()
	return err
}

func (fn *repairFn) ProcessElement(ctx context.Context, in batch.Records, emit func(batch.Records)) {
	if in.Replay == nil {
		emit(in)
		return
	}
	if fn.out.Attempt == in.Attempt {
		in.Void = fn.out.Void
	}
	fn.out.Next()
	fn.out.Stamp = in.Stamp
	replay := &batch.Replay{Letters: in.Replay.Letters, Unrepaired: slices.Clone(in.Replay.Unrepaired)}
	for i, record := range in.Items {
		payload, detail, letter := in.Payload(record), in.Details[record.Detail-1], in.Replay.Picked[i]
		if detail.Oversize == nil && fn.out.Void == nil {
			var err error
			if payload, err = fn.apply(ctx, payload, &detail); err != nil {
				replay.Unrepaired = append(replay.Unrepaired, batch.Unrepaired{Letter: letter, Why: err.Error()})
				continue
			}
		}
		fn.out.Add(payload, in.Origins[record.Origin], record.Offset, &detail)
		replay.Picked = append(replay.Picked, letter)
	}
	fn.out.Replay = replay
	emit(fn.out)
}

// apply repairs the JSON that a payload stands for or, if it does not decode, its bytes.
func (fn *repairFn) apply(ctx context.Context, payload []byte, detail *batch.Detail) ([]byte, error) {
	if !fn.decoder.IsEncoded(payload) || detail.Unwrapped {
		return fn.program.Apply(ctx, payload)
	}
	text, diagnosis, outage := fn.decoder.AppendJSON(ctx, nil, payload, &detail.Meta)
	if fn.out.Void = fault.From(outage); outage != nil || diagnosis != nil {
		text = payload
	}
	repaired, err := fn.program.Apply(ctx, text)
	detail.IsJSON = diagnosis == nil || jsonscan.Valid(repaired)
	return repaired, err
}
