// Package pipelines wires sluice's two pipelines. Each takes a PCollection of
// batch.Unit and returns one of batch.Report, and both have the same middle:
//
//	                 ┌ facts ──────── write ┐
//	read ─── Parse ──┤                      ├── commit
//	                 └ dead letters ─ write ┘
package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/schemas/contract"
	"github.com/sluice/sluice/transforms/parse"
	"github.com/sluice/sluice/transforms/repair"
	"github.com/sluice/sluice/transforms/resolve"
)

// Read is a source's transform from units to batch.Records.
type Read func(s beam.Scope, units beam.PCollection) beam.PCollection

// Ingest lands the events of a source's units.
func Ingest(s beam.Scope, c *contract.Contract, sink icebergio.Sink, read Read, units beam.PCollection) beam.PCollection {
	records := read(s, units)
	facts, deadLetters := parse.Events(s, c, registry(sink), records)
	return icebergio.Write(s, sink, facts, deadLetters)
}

// Replay parses picked dead letters again, lands those that now pass, and updates their rows.
func Replay(s beam.Scope, c *contract.Contract, sink icebergio.Sink, pick icebergio.Pick, fix repair.Repair, units beam.PCollection) beam.PCollection {
	records := icebergio.ReadDeadLetters(s, sink, pick, fix.IsSet(), units)
	records = repair.Payloads(s, c, registry(sink), fix, records)
	facts, deadLetters := parse.Events(s, c, registry(sink), records)
	deadLetters = resolve.Letters(s, sink.Run, fix.String(), deadLetters)
	return icebergio.Write(s, sink, facts, deadLetters)
}

func registry(sink icebergio.Sink) parse.Registry {
	return parse.Registry{Properties: sink.Properties, Run: sink.Run, Patience: sink.Patience}
}
