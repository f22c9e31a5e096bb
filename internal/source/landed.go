package source

import (
	"context"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Landed tells a source what has become of its records since they landed.
type Landed interface {
	// RecoveredTails returns the cut-off records that a replay has landed, by the ids of their dead letters.
	RecoveredTails(context.Context, []*ledger.Tail) (map[string]*RecoveredTail, error)
	// HasErasures reports whether events of the source with a key were erased.
	HasErasures(key string) (bool, error)
}

// RecoveredTail is what a replay made of a cut-off record: all of it or, if IsArray, the first Events of its envelope.
type RecoveredTail struct {
	IsArray bool `json:"is_array,omitempty"`
	Events  int  `json:"events,omitempty"`
	// WasValid is set if it needed no replay, as the start of a row or a line of text may not.
	WasValid bool `json:"was_valid,omitempty"`
}

// Detail skips that much of the whole record.
func (t *RecoveredTail) Detail() batch.Detail {
	if t.WasValid {
		return batch.Detail{Damage: "an earlier run landed the start of this record, before its writer had finished it; " +
			"delete that row, and replay this"}
	}
	d := batch.Detail{Skip: !t.IsArray}
	for index := range t.Events {
		d.Past = append(d.Past, batch.Past{Skip: "recovered", Unwrapped: true, EventIndex: index})
	}
	return d
}
