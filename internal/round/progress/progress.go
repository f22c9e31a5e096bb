// Package progress connects readers that run in this process with the command that
// started them. A reader on another machine finds no Run, and works the same.
package progress

import (
	"context"
	"sync/atomic"

	"github.com/sluice/sluice/internal/batch"
)

// Run is what a command shares with its readers. A nil *Run does nothing.
type Run struct {
	// Planned and Read count bytes of the sources, and Records counts what was read.
	Planned, Read, Records atomic.Int64

	stopping atomic.Bool
	// The run of one unit has a parent, and ends at most records.
	parent *Run
	most   int64
}

type key struct{}

// With returns a context that carries r.
func With(ctx context.Context, r *Run) context.Context { return context.WithValue(ctx, key{}, r) }

// From returns the Run that ctx carries, or nil.
func From(ctx context.Context) *Run {
	r, _ := ctx.Value(key{}).(*Run)
	return r
}

// Expect notes units that are about to be read.
func (r *Run) Expect(units []batch.Unit) {
	if r != nil {
		r.Planned.Store(r.Read.Load() + batch.Bytes(units))
	}
}

// Advance notes a batch that was read.
func (r *Run) Advance(bytes int64, records int) {
	if r != nil {
		r.Read.Add(bytes)
		r.Records.Add(int64(records))
		r.parent.Advance(bytes, records)
	}
}

// Stop asks readers to end their units where they are, so that what they have read is committed.
func (r *Run) Stop() { r.stopping.Store(true) }

// Stopping reports whether Stop was called, or the unit is spent.
func (r *Run) Stopping() bool {
	return r != nil && (r.stopping.Load() || r.IsSpent() || r.parent.Stopping())
}

// IsSpent reports whether a unit has had the most records that it may.
func (r *Run) IsSpent() bool { return r != nil && r.most > 0 && r.Records.Load() >= r.most }

// Reading returns the context for reading a unit, whose Run also stops at the unit's Most.
func Reading(ctx context.Context, u batch.Unit) context.Context {
	return With(ctx, &Run{parent: From(ctx), most: u.Most})
}

// ExpectedRecords reckons how many records all that is planned has, from those read so far. It is 0 if that is not known.
func (r *Run) ExpectedRecords() float64 {
	if r == nil || r.Read.Load() == 0 {
		return 0
	}
	return float64(r.Records.Load()) * float64(r.Planned.Load()) / float64(r.Read.Load())
}
