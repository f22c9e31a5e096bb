// Package parse holds the one DoFn that judges events. Ingest and replay both
// go through it, so an event gets the same verdict wherever it is parsed.
package parse

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/decode"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
)

func init() {
	register.DoFn4x0[context.Context, batch.Records, func(batch.Facts), func(batch.DeadLetters)](&parseFn{})
	register.Emitter1[batch.Facts]()
	register.Emitter1[batch.DeadLetters]()
}

// Registry says how to reach the contract's schema registry, if it has one.
type Registry = decode.Options

// RegistryOf returns that of a run.
func RegistryOf(sink icebergio.Sink) Registry {
	return Registry{Properties: sink.Properties, Run: sink.Run, Patience: sink.Patience}
}

// Events parses a PCollection of batch.Records into one of batch.Facts and one
// of batch.DeadLetters. Every batch goes to both, even if it has no rows for
// one, so that a writer can tell when it has seen all of a unit.
// Records that have landed before also get the retired repairs of earlier versions of the contract.
func Events(s beam.Scope, sink icebergio.Sink, records beam.PCollection, earlier ...contract.Kept) (facts, deadLetters beam.PCollection) {
	fn := &parseFn{Sink: sink}
	for _, kept := range earlier {
		fn.Earlier = append(fn.Earlier, string(kept.Encode()))
	}
	return beam.ParDo2(s.Scope("Parse"), fn, records)
}

// Check compiles a contract's expressions, layouts, defaults and schemas. A mistake in
// one is a *contract.Error.
func Check(c *contract.Contract, registry Registry) error {
	_, err := NewParser(c, registry)
	return err
}

type parseFn struct {
	Sink    icebergio.Sink
	Earlier []string

	parser *Parser
}

func (fn *parseFn) Setup() error {
	c, err := contract.FromBundle(fn.Sink.Contract)
	if err != nil {
		return err
	}
	if fn.parser, err = NewParser(c, RegistryOf(fn.Sink)); err != nil {
		return err
	}
	fn.parser.Dedupe(fn.Sink)
	fn.parser.addFloors(fn.Sink.Partition)
	earlier := make([]contract.Kept, len(fn.Earlier))
	for i, text := range fn.Earlier {
		if earlier[i], err = contract.DecodeKept([]byte(text), c.Name, c.Tables); err != nil {
			return err
		}
	}
	return fn.parser.UseRetiredRepairs(earlier, RegistryOf(fn.Sink))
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

func (fn *parseFn) ProcessElement(ctx context.Context, records batch.Records, emitFacts func(batch.Facts), emitDead func(batch.DeadLetters)) {
	facts, dead := fn.parser.Parse(ctx, &records)
	count(ctx, &dead)
	emitFacts(facts)
	emitDead(dead)
}

func count(ctx context.Context, dead *batch.DeadLetters) {
	var total batch.Counts
	for _, tally := range dead.Tallies {
		total.Add(tally.Counts)
	}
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
