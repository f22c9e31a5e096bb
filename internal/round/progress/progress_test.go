package progress

import (
	"testing"

	"github.com/sluice/sluice/internal/batch"
)

func TestAUnitStopsAtItsLimitOrWithItsCommand(t *testing.T) {
	command := &Run{}
	ctx := With(t.Context(), command)
	limited, free := From(Reading(ctx, batch.Unit{Most: 2})), From(Reading(ctx, batch.Unit{}))
	limited.Advance(10, 2)
	free.Advance(10, 2)
	if !limited.Stopping() || free.Stopping() || command.Records.Load() != 4 {
		t.Error("only the unit with a limit should stop")
	}
	command.Stop()
	if !free.Stopping() || From(t.Context()).Stopping() {
		t.Error("a stop should reach the command's units, and no others")
	}
}
