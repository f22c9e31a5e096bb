// Package pipelines wires sluice's Beam pipelines. Each takes a PCollection of batch.Unit, and returns one of batch.Report.
//
// Like transforms, schemas, io and runners, it takes internal types, and is no part of the library's API.
package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/transforms"
)

// Read is a source's transform from units to batch.Records.
type Read func(s beam.Scope, units beam.PCollection) beam.PCollection

// Ingest parses each payload of a source. Good events go to the fact table, and failures to the dead-letter table.
func Ingest(s beam.Scope, spec stream.Spec, read Read, units beam.PCollection) beam.PCollection {
	records := read(s, units)
	facts, deadLetters, tally := transforms.Parse(s, spec, records)
	return icebergio.Commit(s, spec, tally,
		icebergio.WriteFacts(s, spec, facts),
		icebergio.WriteDeadLetters(s, spec, deadLetters))
}
