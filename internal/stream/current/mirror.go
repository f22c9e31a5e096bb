package current

import (
	"bytes"
	"context"

	"github.com/sluice/sluice/internal/lake"
)

// mirrorState is the part of a marker that tells when new changes are not enough to update a mirror.
type mirrorState struct {
	// Truncate is the last. No change before it counts.
	Truncate *version `json:"truncate,omitempty"`
	// Offsets has the last change of each source, by which one that was replayed shows.
	Offsets map[string]int64 `json:"offsets,omitempty"`
	// HasUnavailable is set once a change has lacked a value, and so took that of an earlier one.
	HasUnavailable bool `json:"unavailable,omitempty"`
	// Awaited is the order of the last change of key whose other half, the delete of the old key, had not landed.
	Awaited []byte `json:"awaited,omitempty"`
}

func (s *mirrorState) await(order []byte) {
	if bytes.Compare(order, s.Awaited) > 0 {
		s.Awaited = order
	}
}

// mirrorWatch looks at the changes of one update.
type mirrorWatch struct {
	*view
	before, after *mirrorState
	// isAll is set if they are all that there are.
	isAll, hasLate bool
}

func (w *mirrorWatch) see(c *change) error {
	if last, isKnown := w.before.Offsets[string(c.source)]; isKnown && c.offset <= last {
		w.hasLate = true
	}
	if last, isKnown := w.after.Offsets[string(c.source)]; !isKnown || c.offset > last {
		if w.after.Offsets == nil {
			w.after.Offsets = map[string]int64{}
		}
		w.after.Offsets[string(c.source)] = c.offset
	}
	w.after.HasUnavailable = w.after.HasUnavailable || lacks(c.unavailable, c.batchRow, "")
	switch {
	case w.isAll:
	case c.op == opTruncate && (w.before.Truncate == nil || w.isAfter(c.version, *w.before.Truncate)):
		return startOver("the database's table was truncated")
	case c.op == opDelete && bytes.Compare(c.Order, w.before.Awaited) <= 0:
		w.hasLate = true
	}
	return nil
}

// verdict follows the last change.
func (w *mirrorWatch) verdict() error {
	if w.hasLate && w.after.HasUnavailable {
		return startOver("a change has come late that may have the large values of later ones")
	}
	return nil
}

// lastTruncate returns nil if there is none.
func (v *view) lastTruncate(ctx context.Context, tasks []lake.Task) (last *version, err error) {
	if v.isMirror {
		err = v.eachChange(ctx, tasks, func(c *change) error {
			if c.op == opTruncate && (last == nil || v.isAfter(c.version, *last)) {
				last = new(c.clone())
			}
			return nil
		})
	}
	return last, err
}
