package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/decode"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
)

func init() {
	register.DoFn3x0[context.Context, batch.Records, func(batch.Records)](&repairFn{})
	register.Emitter1[batch.Records]()
}

// Payloads applies a repair to a PCollection of batch.Records that were read
// from dead letters. It sees an Avro event as JSON. A payload that it cannot repair leaves the batch, and is
// listed among its Passed.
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

	repairer *Repairer
}

func (fn *repairFn) Setup() error {
	c, err := contract.FromBundle(fn.Contract)
	if err == nil {
		fn.repairer, err = NewRepairer(c, fn.Registry, fn.Repair)
	}
	return err
}

func (fn *repairFn) ProcessElement(ctx context.Context, in batch.Records, emit func(batch.Records)) {
	emit(*fn.repairer.Repair(ctx, &in))
}

// Repairer is the work of Payloads, for one batch at a time.
type Repairer struct {
	decoder *decode.Decoder
	program *Program
	out     batch.Records
	replay  batch.Replay
}

// NewRepairer compiles a repair for the dead letters of a contract.
func NewRepairer(c *contract.Contract, registry decode.Options, r Repair) (*Repairer, error) {
	decoder, err := decode.New(c, registry)
	if err != nil {
		return nil, err
	}
	program, err := r.Compile()
	return &Repairer{decoder: decoder, program: program}, err
}

// Repair returns the repaired batch, which is good until the next call.
func (r *Repairer) Repair(ctx context.Context, in *batch.Records) *batch.Records {
	if in.Replay == nil {
		return in
	}
	stamp := in.Stamp
	if r.out.Attempt == in.Attempt {
		stamp.Void = cmp.Or(stamp.Void, r.out.Void)
	}
	r.out.Next()
	r.out.Stamp, r.out.Replay = stamp, &r.replay
	r.replay = batch.Replay{File: in.Replay.File, Picked: r.replay.Picked[:0], Passed: slices.Clone(in.Replay.Passed)}
	for i, record := range in.Items {
		payload, detail, picked := in.Payload(record), in.DetailOf(record), in.Replay.Picked[i]
		if (detail == nil || detail.Oversize == nil) && r.out.Void == nil {
			var err error
			if r.decoder.IsEncoded(payload) && (detail == nil || !detail.Unwrapped) {
				detail = cmp.Or(detail, &batch.Detail{})
				payload, err = r.applyDecoded(ctx, payload, in.Origins[record.Origin].URI, detail)
			} else {
				payload, err = r.program.Apply(ctx, payload)
			}
			if err != nil {
				r.replay.Passed = append(r.replay.Passed, batch.Passed{Picked: picked, Why: err.Error()})
				continue
			}
		}
		r.out.Add(payload, in.Origins[record.Origin], record.Offset, detail)
		r.replay.Picked = append(r.replay.Picked, picked)
	}
	return &r.out
}

// applyDecoded repairs the JSON that a payload stands for or, if it does not decode, its bytes.
func (r *Repairer) applyDecoded(ctx context.Context, payload []byte, source string, detail *batch.Detail) ([]byte, error) {
	text, diagnosis, outage := r.decoder.AppendJSON(ctx, nil, payload, source, &detail.Meta)
	if r.out.Void = fault.From(outage); outage != nil || diagnosis != nil {
		text = payload
	}
	repaired, err := r.program.Apply(ctx, text)
	detail.IsJSON = diagnosis == nil || jsonscan.Valid(repaired)
	return repaired, err
}
