package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/transforms"
)

// Backfill parses the events of a saved selection again, and writes their files. It commits nothing: all must take the place
// of the old rows at once, so its report has the receipts.
func Backfill(
	s beam.Scope, spec stream.Spec, selection string, earlier []contract.Kept, read Read, units beam.PCollection,
) beam.PCollection {
	facts, deadLetters, tally := transforms.Parse(s, spec, transforms.Select(s, spec, selection, read(s, units)), earlier...)
	return icebergio.Stage(s, tally,
		icebergio.WriteFacts(s, spec, facts),
		icebergio.WriteDeadLetters(s, spec, deadLetters))
}
