package transforms

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/entity"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func init() {
	register.DoFn3x1[context.Context, batch.Records, func(batch.Records), error](&holdFn{})
	register.Emitter1[batch.Records]()
}

// Hold keeps a replay from putting an old state of an entity after a newer one. It takes out the records
// whose entity has the same or a later state in the fact table, and lists them as held. It stands before
// Parse, whose outputs part for good, and so it parses each record once more.
func Hold(s beam.Scope, spec stream.Spec, records beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Hold"), &holdFn{Spec: spec}, records)
}

// waitingBytes is how much is gathered for one look at the fact table.
const waitingBytes = 64 << 20

type holdFn struct {
	Spec stream.Spec

	parser *parser.Parser
	holdAttempt
}

// holdAttempt is the batches of one that wait for their verdict.
type holdAttempt struct {
	id    string
	judge *entity.Judge
	abort *fault.Error

	waiting []batch.Records
	bytes   int
	// states has the entity states of the waiting records' facts, and facts says how many each record has.
	states []entity.State
	facts  []int32
}

func (fn *holdFn) Setup() error {
	c, err := contract.FromBundle(fn.Spec.Contract)
	if err == nil {
		fn.parser, err = parser.New(c, fn.Spec.ParserOptions())
	}
	return err
}

func (fn *holdFn) ProcessElement(ctx context.Context, in batch.Records, emit func(batch.Records)) (err error) {
	if in.Attempt != fn.id {
		judge, err := stream.NewJudge(ctx, fn.Spec)
		fn.holdAttempt = holdAttempt{id: in.Attempt, judge: judge, abort: fault.From(err)}
	}
	if fn.abort == nil && in.Replay != nil {
		facts, _, tally := fn.parser.Parse(ctx, &in)
		for row := range facts.Rows {
			fn.states = append(fn.states, fn.judge.StateOf(facts.Columns, row))
		}
		for _, verdict := range tally.Verdicts {
			fn.facts = append(fn.facts, verdict.Facts)
		}
		fn.abort = tally.Abort
	}
	if in.Last() && fn.abort == nil {
		var claim ledger.Claim
		if err := json.Unmarshal(in.Claim, &claim); err != nil {
			return err
		}
		claim.Judged = new(fn.judge.Sequence())
		in.Claim = claim.Encode()
	}
	fn.waiting, fn.bytes = append(fn.waiting, clone(in)), fn.bytes+len(in.Data)+recordOverhead*len(in.Items)
	if in.Last() || fn.bytes >= waitingBytes {
		fn.release(ctx, emit)
	}
	return nil
}

// recordOverhead is about what a waiting record takes beside its payload.
const recordOverhead = 200

func clone(b batch.Records) batch.Records {
	b.Data, b.Items, b.Origins, b.Details = slices.Clone(b.Data), slices.Clone(b.Items), slices.Clone(b.Origins), slices.Clone(b.Details)
	if r := b.Replay; r != nil {
		b.Replay = &batch.Replay{File: r.File, Picked: slices.Clone(r.Picked), Passed: slices.Clone(r.Passed)}
	}
	return b
}

func (a *holdAttempt) release(ctx context.Context, emit func(batch.Records)) {
	var overtaken []bool
	if a.abort == nil {
		var err error
		overtaken, err = a.judge.Overtaken(ctx, a.states)
		a.abort = fault.From(err)
	}
	for _, b := range a.waiting {
		if b.Abort = cmp.Or(b.Abort, a.abort); b.Abort == nil && b.Replay != nil {
			items, picked := b.Items, b.Replay.Picked
			b.Items, b.Replay.Picked = items[:0], picked[:0]
			for i := range items {
				// A wrapper is one dead letter, so it is held whole.
				if slices.Contains(overtaken[:a.facts[i]], true) {
					b.Replay.Passed = append(b.Replay.Passed, batch.Passed{Picked: picked[i], IsHeld: true})
				} else {
					b.Items, b.Replay.Picked = append(b.Items, items[i]), append(b.Replay.Picked, picked[i])
				}
				overtaken = overtaken[a.facts[i]:]
			}
			a.facts = a.facts[len(items):]
		}
		emit(b)
	}
	a.waiting, a.bytes, a.states, a.facts = nil, 0, nil, nil
}
