// Package pipelines wires sluice's pipelines. Each takes a PCollection of
// batch.Unit and returns one of batch.Report, and ingest and replay have the same middle:
//
//	                 ┌ facts ──────── write ┐
//	read ─── Parse ──┤                      ├── commit
//	                 └ dead letters ─ write ┘
package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/transforms/hold"
	"github.com/sluice/sluice/internal/transforms/parse"
	"github.com/sluice/sluice/internal/transforms/repair"
	"github.com/sluice/sluice/internal/transforms/resolve"
)

// Read is a source's transform from units to batch.Records.
type Read func(s beam.Scope, units beam.PCollection) beam.PCollection

// Ingest lands the events of a source's units.
func Ingest(s beam.Scope, sink icebergio.Sink, read Read, units beam.PCollection) beam.PCollection {
	records := read(s, units)
	facts, deadLetters := parse.Events(s, sink, records)
	return icebergio.Write(s, sink, facts, deadLetters)
}

// Past is what was done to a stream's events.
type Past struct {
	Store past.Store
	// Earlier has the versions of the contract with repairs that it no longer has.
	Earlier []contract.Kept
}

// Rebuild is Ingest for sources that were ingested before, with what was done to their events since.
func Rebuild(s beam.Scope, sink icebergio.Sink, done Past, limit framing.SizeLimit, read Read, units beam.PCollection) beam.PCollection {
	records := past.Recall(s, done.Store, sink.Run, limit, read(s, units))
	facts, deadLetters := parse.Events(s, sink, records, done.Earlier...)
	return icebergio.Write(s, sink, facts, deadLetters)
}

// Cure says which dead letters a replay takes, and how.
type Cure struct {
	Pick   icebergio.Pick
	Repair repair.Repair
	// AllowReorder lands also what the contract's `entity` would hold back.
	AllowReorder bool
}

// Args spells the cure as the flags of a replay.
func (cure Cure) Args() []string {
	args := cure.Pick.Args()
	if cure.Repair.IsSet() && !cure.Pick.IsSet() {
		args = append(args, "--all")
	}
	if args = append(args, cure.Repair.Args()...); cure.AllowReorder {
		args = append(args, "--allow-reorder")
	}
	return args
}

// Replay parses picked dead letters again, lands those that now pass, and updates their rows.
func Replay(s beam.Scope, c *contract.Contract, sink icebergio.Sink, cure Cure, units beam.PCollection) beam.PCollection {
	purpose := icebergio.ForReplay
	if cure.Repair.IsSet() {
		purpose = icebergio.ForRepair
	}
	records := icebergio.ReadDeadLetters(s, sink, cure.Pick, purpose, units)
	records = repair.Payloads(s, c, parse.RegistryOf(sink), cure.Repair, records)
	if c.Entity != nil && !cure.AllowReorder {
		records = hold.Overtaken(s, sink, parse.RegistryOf(sink), records)
	}
	facts, deadLetters := parse.Events(s, sink, records)
	deadLetters = resolve.Letters(s, sink.Run, cure.Repair.String(), deadLetters)
	return icebergio.Write(s, sink, facts, deadLetters)
}

// Discard closes picked dead letters, and keeps their rows.
func Discard(s beam.Scope, sink icebergio.Sink, pick icebergio.Pick, reason string, units beam.PCollection) beam.PCollection {
	records := icebergio.ReadDeadLetters(s, sink, pick, icebergio.ForDiscard, units)
	noFacts, deadLetters := resolve.Discard(s, reason, records)
	return icebergio.Write(s, sink, noFacts, deadLetters)
}
