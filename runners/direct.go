package runners

import (
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/round"
)

// newDirect returns the runner that needs no set-up: Beam's direct runner, on each core of this process.
func newDirect(given map[string]string) (round.Runner, error) {
	if len(given) > 0 {
		return nil, fault.Usagef("the direct runner has no options; remove --runner-option, or choose a --runner")
	}
	return round.Direct(), nil
}
