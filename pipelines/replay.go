package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/transforms"
)

// Replay gives picked dead letters to the same parser again. Those that now pass go to the fact table, and each row gets its outcome.
func Replay(s beam.Scope, c *contract.Contract, spec stream.Spec, request deadletter.Request, units beam.PCollection) beam.PCollection {
	records := icebergio.ReadDeadLetters(s, spec, request.Pick, request.Purpose(), units)
	records = transforms.RepairPayloads(s, c, spec.ParserOptions(), request.Repair, records)
	if c.HasEntity() && !request.AllowReorder {
		records = transforms.Hold(s, spec, records)
	}
	facts, deadLetters, verdicts := transforms.Parse(s, spec, records)
	amendments, tally := transforms.Resolve(s, c, spec.Run, request.Repair.String(), verdicts)
	return icebergio.Commit(s, spec, tally,
		icebergio.WriteFacts(s, spec, facts),
		icebergio.WriteDeadLetters(s, spec, deadLetters),
		icebergio.Amend(s, spec, amendments))
}

// Discard closes picked dead letters, and keeps their rows.
func Discard(s beam.Scope, spec stream.Spec, pick deadletter.Pick, reason string, units beam.PCollection) beam.PCollection {
	records := icebergio.ReadDeadLetters(s, spec, pick, deadletter.ForDiscard, units)
	amendments, tally := transforms.Discard(s, reason, records)
	return icebergio.Commit(s, spec, tally, icebergio.Amend(s, spec, amendments))
}
