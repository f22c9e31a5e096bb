package parser

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/round/progress"
)

const (
	// ExactDriftEvents is how many of a run's first events have their drift counted exactly.
	ExactDriftEvents = 10_000
	// After those, that is done for eventsPerSecond. Beyond that, one in driftSample is looked at.
	eventsPerSecond, driftSample = 1000, 512
	// A run that will clearly have more than ExactDriftEvents begins to sample after exactBytes, since large events cost more to look at.
	exactBytes, bytesPerSecond = 16 << 20, 1 << 20
)

// DriftBudget says whether the parsers of one run may count drift exactly. It is safe for concurrent use, and its zero value is full.
type DriftBudget struct {
	mu sync.Mutex
	// events and bytes were looked at, less what the time until refilled has paid for.
	events, bytes float64
	refilled      time.Time
}

func (b *DriftBudget) allows(ctx context.Context) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	seconds := time.Since(b.refilled).Seconds()
	b.events, b.bytes = max(0, b.events-seconds*eventsPerSecond), max(0, b.bytes-seconds*bytesPerSecond)
	b.refilled = time.Now()
	return b.events < ExactDriftEvents && (b.bytes < exactBytes || progress.From(ctx).ExpectedRecords() < 2*ExactDriftEvents)
}

func (b *DriftBudget) spend(events int64, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events, b.bytes = b.events+float64(events), b.bytes+float64(bytes)
}
