package console

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// pick is an deadletter.Pick as the page has it.
type pick struct {
	Since       time.Time `json:"since,omitzero"`
	Until       time.Time `json:"until,omitzero"`
	Fingerprint *string   `json:"fingerprint,omitempty"`
	ID          *string   `json:"id,omitempty"`
	// Digest stands for the letters that matched when the page was made. A run is refused if others match now.
	Digest string `json:"digest,omitempty"`
}

func (p pick) forStream() (out deadletter.Pick) {
	if !p.Since.IsZero() {
		out.Since = deadletter.At(p.Since)
	}
	if !p.Until.IsZero() {
		out.Until = deadletter.At(p.Until)
	}
	if p.Fingerprint != nil {
		out.Fingerprints = []string{*p.Fingerprint}
	}
	if p.ID != nil {
		out.IDs = []string{*p.ID}
	}
	return out
}

// pickIn reads a request's range, which is a duration back from now.
func pickIn(r *http.Request) (p pick, err error) {
	if text := r.URL.Query().Get("range"); text != "" {
		age, err := contract.ParseDuration(text)
		if err != nil || age <= 0 {
			return p, fault.Usagef("the range cannot be %.40q; give a duration back from now, such as 30m, 6h or 7d", text)
		}
		p.Since = time.Now().Add(-age).UTC().Truncate(time.Second)
	}
	return p, nil
}

// pinned narrows a pick to the open letters that were counted, so that a confirmation holds for what it showed.
func (p pick) pinned(ctx context.Context, stream *stream.Stream, counted *deadletter.Outcomes) (pick, error) {
	if counted.InRange.Open() == 0 {
		p.Since, p.Until = time.Unix(0, 0).UTC(), time.Unix(0, 0).UTC()
		return p, nil
	}
	p.Since, p.Until = time.UnixMicro(counted.OpenInRange.First).UTC(), time.UnixMicro(counted.OpenInRange.Last+1).UTC()
	selection, err := stream.DeadLetters().Select(ctx, p.forStream())
	p.Digest = selection.Digest
	return p, err
}

// actions is what the page needs to offer a replay or a discard.
type actions struct {
	Pick     pick `json:"pick"`
	ReadOnly bool `json:"read_only"`
	// Contract is the version that a replay would parse with.
	Contract string `json:"contract"`
	// WhyHeld is set if the contract has an `entity`.
	WhyHeld string `json:"why_held,omitempty"`
	// HasDedupe is set if a replay may close a letter as a duplicate, which no trial can tell.
	HasDedupe bool `json:"has_dedupe,omitempty"`
	// Running is the id of a change that is under way.
	Running string `json:"running,omitempty"`
}

func (c *Console) actionsOn(stream *stream.Stream, p pick) actions {
	a := actions{Pick: p, ReadOnly: c.ReadOnly, Contract: stream.Contract.Version(), Running: c.runs.running()}
	a.HasDedupe = stream.Contract.HasDedupe()
	if stream.Contract.HasEntity() {
		a.WhyHeld = stream.Contract.WhyHeld()
	}
	return a
}
