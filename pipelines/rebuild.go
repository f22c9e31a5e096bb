package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/transforms"
)

// Rebuild is Ingest for sources that were ingested before, with what was done to their events since.
func Rebuild(
	s beam.Scope, spec stream.Spec, done outcomes.History, limit framing.SizeLimit, read Read, units beam.PCollection,
) beam.PCollection {
	records := transforms.Recall(s, done.Store, spec.Run, limit, read(s, units))
	facts, deadLetters, tally := transforms.Parse(s, spec, records, done.Earlier...)
	return icebergio.Commit(s, spec, tally,
		icebergio.WriteFacts(s, spec, facts),
		icebergio.WriteDeadLetters(s, spec, deadLetters))
}
