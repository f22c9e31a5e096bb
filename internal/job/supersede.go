package job

import (
	"context"
	"log/slog"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/ledger"
)

var errSuperseded = fault.Lastingf("an ingest that started later lands this stream with another version of the contract, so this one has stopped; " +
	"run it again with the contract that should hold")

// standsDown reports whether this ingest lands nothing more, since a later one has another contract. That is for good.
func (j *Job) standsDown(ctx context.Context, state *ledger.State) bool {
	if j.isSuperseded || !state.Last.Writer.Supersedes(j.Stream.Sink.Writer) {
		return j.isSuperseded
	}
	j.isSuperseded = true
	if j.Follow {
		slog.WarnContext(ctx, "standing down: an ingest that started later has committed with another version of the contract. "+
			"This follower lands nothing more, and keeps receiving into the archive. Stop it, or start it again to roll back",
			"contract_version", j.Stream.Contract.Version())
	}
	return true
}
