package deadletter

import "github.com/sluice/sluice/internal/parser/repair"

// Request says which dead letters a replay takes, and how.
type Request struct {
	Pick   Pick
	Repair repair.Repair
	// AllowReorder also lands what the contract's `entity` would hold back.
	AllowReorder bool
}

// Purpose says what the replay must read.
func (r Request) Purpose() Purpose {
	if r.Repair.IsSet() {
		return ForRepair
	}
	return ForReplay
}

// Args spells the request as the flags of a replay.
func (r Request) Args() []string {
	args := r.Pick.Args()
	if r.Repair.IsSet() && !r.Pick.IsSet() {
		args = append(args, "--all")
	}
	args = append(args, r.Repair.Args()...)
	if r.AllowReorder {
		args = append(args, "--allow-reorder")
	}
	return args
}
