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
// whose entity has the same or a later state in its fact table, and lists them as held. It stands before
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
	abort *fault.Error
	// judges has one for each table that has been met, which is nil if that has no `entity`.
	judges map[string]*entity.Judge

	waiting []batch.Records
	bytes   int
	// states has the entity states of the waiting records' facts, and facts says how many each record has.
	states []judgedState
	facts  []int32
}

func (fn *holdFn) Setup() error {
	c, err := contract.FromBundle(fn.Spec.Contract)
	if err == nil {
		fn.parser, err = parser.New(c, fn.Spec.ParserOptions())
	}
	return err
}

// judgedState has no judge if nothing can overtake it.
type judgedState struct {
	entity.State
	judge *entity.Judge
}

// takeStates parses a batch, with a rehearsal of the tables and columns that Parse will make.
func (fn *holdFn) takeStates(ctx context.Context, in *batch.Records) error {
	s, err := stream.Attach(ctx, fn.Spec)
	if err != nil {
		return err
	}
	if fn.judges == nil {
		fn.judges = map[string]*entity.Judge{}
		fn.parser.Use(s.Rehearsal())
	}
	facts, _, tally := fn.parser.Parse(ctx, in)
	if tally.Abort != nil {
		return tally.Abort
	}
	for n := range facts.Len() {
		rows, row := facts.At(n)
		judge, isKnown := fn.judges[rows.Table]
		if !isKnown {
			if judge, err = s.NewJudge(ctx, rows.Table); err != nil {
				return err
			}
			fn.judges[rows.Table] = judge
		}
		state := judgedState{judge: judge}
		if judge != nil {
			state.State = judge.StateOf(rows.Columns, row)
		}
		fn.states = append(fn.states, state)
	}
	for _, verdict := range tally.Verdicts {
		fn.facts = append(fn.facts, verdict.Facts)
	}
	return nil
}

// overtaken has an answer for each of the waiting states.
func (a *holdAttempt) overtaken(ctx context.Context) ([]bool, error) {
	all, places, states := make([]bool, len(a.states)), map[*entity.Judge][]int{}, map[*entity.Judge][]entity.State{}
	for i, s := range a.states {
		if s.judge != nil {
			places[s.judge], states[s.judge] = append(places[s.judge], i), append(states[s.judge], s.State)
		}
	}
	for judge, own := range states {
		overtaken, err := judge.Overtaken(ctx, own)
		if err != nil {
			return nil, err
		}
		for k, i := range places[judge] {
			all[i] = overtaken[k]
		}
	}
	return all, nil
}

func (fn *holdFn) ProcessElement(ctx context.Context, in batch.Records, emit func(batch.Records)) (err error) {
	if in.Attempt != fn.id {
		fn.holdAttempt = holdAttempt{id: in.Attempt}
	}
	if fn.abort == nil && in.Replay != nil {
		fn.abort = fault.From(fn.takeStates(ctx, &in))
	}
	if in.Last() && fn.abort == nil {
		var claim ledger.Claim
		if err := json.Unmarshal(in.Claim, &claim); err != nil {
			return err
		}
		for table, judge := range fn.judges {
			if judge != nil {
				batch.Count(&claim.Judged, table, judge.Sequence())
			}
		}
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
		overtaken, err = a.overtaken(ctx)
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
