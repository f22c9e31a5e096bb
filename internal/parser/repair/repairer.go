package repair

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format"
)

// Repairer is the work of Payloads, for one batch at a time.
type Repairer struct {
	hasPrivate bool
	format     contract.Format
	decoder    decode.Decoder
	program    *Program
	out        batch.Records
	replay     batch.Replay
}

// NewRepairer compiles a repair for the dead letters of a contract.
func NewRepairer(c *contract.Contract, options decode.Options, r Repair) (*Repairer, error) {
	decoder, err := format.NewDecoder(c, options)
	if err != nil {
		return nil, err
	}
	program, err := r.Compile()
	return &Repairer{decoder: decoder, format: c.Format, hasPrivate: c.HasPrivate(), program: program}, err
}

var errUnsaid = errors.New("the repair failed, or gave no single value; its error is left out, since it may quote a private value")

// Repair returns the repaired batch, which is good until the next call.
func (r *Repairer) Repair(ctx context.Context, in *batch.Records) *batch.Records {
	if in.Replay == nil {
		return in
	}
	stamp := in.Stamp
	if r.out.Attempt == in.Attempt {
		stamp.Abort = cmp.Or(stamp.Abort, r.out.Abort)
	}
	r.out.Next()
	r.out.Stamp, r.out.Replay = stamp, &r.replay
	r.replay = batch.Replay{File: in.Replay.File, Picked: r.replay.Picked[:0], Passed: slices.Clone(in.Replay.Passed)}
	for i, record := range in.Items {
		payload, detail, picked := in.Payload(record), in.DetailOf(record), in.Replay.Picked[i]
		if (detail == nil || detail.Oversize == nil) && r.out.Abort == nil {
			var err error
			if r.decoder.IsEncoded(payload) && (detail == nil || !detail.Unwrapped) {
				detail = cmp.Or(detail, &batch.Detail{})
				payload, err = r.applyDecoded(ctx, payload, in.Origins[record.Origin].URI, detail)
			} else {
				payload, err = r.program.Apply(ctx, payload)
			}
			if err != nil && r.hasPrivate {
				err = errUnsaid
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
	r.out.Abort = fault.From(outage)
	if outage != nil || diagnosis != nil {
		text = payload
	}
	repaired, err := r.program.Apply(ctx, text)
	detail.IsJSON = diagnosis == nil || r.format.TakesPlainJSON() && jsonscan.Valid(repaired)
	return repaired, err
}
