// Package transforms has the Beam steps between a source and the writers. It is no part of the library's API.
package transforms

import (
	"cmp"
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/round/cores"
	"github.com/sluice/sluice/internal/stream"
)

func init() {
	register.DoFn5x0[context.Context, batch.Records, func(batch.Facts), func(batch.DeadLetters), func(batch.Tally)](&parseFn{})
	register.Emitter1[batch.Facts]()
	register.Emitter1[batch.DeadLetters]()
	register.Emitter1[batch.Tally]()
}

// Parse is the one DoFn that judges events. It turns a PCollection of batch.Records into one each of batch.Facts,
// batch.DeadLetters and batch.Tally. Every batch goes to all three, even if it has no rows for one, so that a
// writer can tell when it has seen all of a unit.
//
// Records that have landed before also get the retired repairs of earlier versions of the contract.
func Parse(
	s beam.Scope, spec stream.Spec, records beam.PCollection, earlier ...contract.Kept,
) (facts, deadLetters, tally beam.PCollection) {
	fn := &parseFn{Spec: spec}
	for _, kept := range earlier {
		fn.Earlier = append(fn.Earlier, string(kept.Encode()))
	}
	return beam.ParDo3(s.Scope("Parse"), fn, records)
}

type parseFn struct {
	Spec    stream.Spec
	Earlier []string

	// hasLanes is false where an event's verdict depends on those before it, or a lookup's cache would be filled twice.
	hasLanes bool
	parser   *parser.Parser
	lanes    lanes
}

func (fn *parseFn) Setup() error {
	c, err := contract.FromBundle(fn.Spec.Contract)
	if err != nil {
		return err
	}
	isOnDemand := c.Routing != nil && c.Routing.Others != nil && c.Routing.Others.IsOnDemand()
	fn.hasLanes = !c.HasDedupe() && !c.HasUnknown(contract.Add) && c.Mirror == nil && !c.HasLookups() && !isOnDemand
	fn.parser, err = fn.newParser(c)
	return err
}

func (fn *parseFn) newParser(c *contract.Contract) (*parser.Parser, error) {
	p, err := parser.New(c, fn.Spec.ParserOptions())
	if err != nil {
		return nil, err
	}
	budget, err := resources.Shared(fn.Spec.Run, "drift budget",
		func() (*parser.DriftBudget, error) { return &parser.DriftBudget{}, nil }, nil)
	if err != nil {
		return nil, err
	}
	p.CountDrift(budget)
	earlier := make([]contract.Kept, len(fn.Earlier))
	for i, text := range fn.Earlier {
		if earlier[i], err = contract.DecodeKept([]byte(text), c.Name, c.Tables); err != nil {
			return nil, err
		}
	}
	return p, p.UseRetiredRepairs(earlier, fn.Spec.ParserOptions())
}

const metricsNamespace = "sluice"

var (
	eventCounter   = beam.NewCounter(metricsNamespace, "events")
	factCounter    = beam.NewCounter(metricsNamespace, "facts")
	skippedCounter = beam.NewCounter(metricsNamespace, "skipped")
	letterCounters = func() map[failure.Type]beam.Counter {
		counters := map[failure.Type]beam.Counter{}
		for _, t := range failure.Types() {
			counters[t] = beam.NewCounter(metricsNamespace, "dead_letters_"+string(t))
		}
		return counters
	}()
)

func (fn *parseFn) ProcessElement(
	ctx context.Context, records batch.Records, emitFacts func(batch.Facts), emitDead func(batch.DeadLetters), emitTally func(batch.Tally),
) {
	emit := func(p parsed) {
		count(ctx, &p.dead, p.tally.Total())
		if p.tally.Replay != nil {
			p.dead.Letters = newLetters(p.dead.Letters, p.tally.Verdicts, fn.Spec.Run)
		}
		emitFacts(p.facts)
		emitDead(p.dead)
		emitTally(p.tally)
	}
	s, err := stream.Attach(ctx, fn.Spec)
	// A unit's last batch waits for all others.
	if err == nil && fn.hasLanes && cores.Spare() > 0 && !records.Last() && records.Replay == nil {
		fn.lanes.drain(min(cores.Spare(), mostLanes-1), emit)
		if err = fn.lanes.start(ctx, &records, s.Catalog(), fn.newLaneParser); err == nil {
			return
		}
	}
	if fn.lanes.drain(0, emit); records.Last() {
		fn.lanes = lanes{} // the unit may wait long for its commit
	}
	if err != nil {
		records.Abort = cmp.Or(records.Abort, fault.From(err))
	} else if fn.parser.Use(s.Catalog()); !fn.Spec.IsBackfill {
		fn.parser.Dedupe(s.FactIndex, fn.Spec.IsDryRun())
	}
	facts, dead, tally := fn.parser.Parse(ctx, &records)
	emit(parsed{facts, dead, tally})
}

// newLaneParser loads a contract of its own, since a contract fills caches as it is used.
func (fn *parseFn) newLaneParser() (*parser.Parser, error) {
	c, err := contract.FromBundle(fn.Spec.Contract)
	if err != nil {
		return nil, err
	}
	return fn.newParser(c)
}

// newLetters keeps those dead letters of a replay that came out of a wrapper which has now opened.
// A record that fails again is a dead letter already.
func newLetters(letters []failure.DeadLetter, verdicts []batch.Verdict, run string) (kept []failure.DeadLetter) {
	for _, verdict := range verdicts {
		if verdict.Outcome != batch.Failed {
			kept = append(kept, letters[:verdict.Letters]...)
		}
		letters = letters[verdict.Letters:]
	}
	for i := range kept {
		kept[i].Replays = []string{run}
	}
	return kept
}

func count(ctx context.Context, dead *batch.DeadLetters, total batch.Counts) {
	eventCounter.Inc(ctx, total.Events)
	factCounter.Inc(ctx, total.Facts)
	skippedCounter.Inc(ctx, total.Skipped)
	byType := map[failure.Type]int64{}
	for i := range dead.Letters {
		byType[dead.Letters[i].Type]++
	}
	for t, n := range byType {
		letterCounters[t].Inc(ctx, n)
	}
}
