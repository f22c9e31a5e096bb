package round

import (
	"context"
	"runtime"
	"time"

	"github.com/sluice/sluice/internal/round/progress"
)

// stalledAfter is how long a stream may read nothing before its unit gives its worker back, and goes on waiting without one.
const stalledAfter = time.Second

// Pool bounds the units that all streams of a process work on at once, and so their memory.
type Pool struct {
	// shared has a worker for each core. reserve has more, of which a stream may hold one, so that backlogs hold up no small commit.
	shared, reserve chan struct{}
	// committing bounds the units that have given their worker back.
	committing chan struct{}
}

// NewPool returns a pool for this machine's cores.
func NewPool() *Pool {
	cores := runtime.GOMAXPROCS(0)
	return &Pool{make(chan struct{}, cores), make(chan struct{}, 2*cores), newCommittingTokens()}
}

// Direct returns the direct runner, with the pool's workers.
func (p *Pool) Direct() Runner { return direct{pool: p} }

// committingTokens gives a run without a pool some of its own.
func (p *Pool) committingTokens() chan struct{} {
	if p == nil {
		return newCommittingTokens()
	}
	return p.committing
}

// await waits for a worker, unless that is no longer needed. Release must follow. A nil pool has no limit.
func (p *Pool) await(ctx context.Context, mayUseReserve bool, needless <-chan struct{}) (release func()) {
	if p == nil {
		return func() {}
	}
	var reserve chan struct{}
	if mayUseReserve {
		reserve = p.reserve
	}
	taken := p.shared
	select {
	case p.shared <- struct{}{}:
	case reserve <- struct{}{}:
		taken = reserve
	case <-needless:
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		whileReading(progress.From(ctx), done)
		<-taken
	}()
	return func() { close(done) }
}

// whileReading returns once done is closed, or the run has stalled, as it does in an outage.
func whileReading(run *progress.Run, done <-chan struct{}) {
	for records := int64(-1); run != nil && run.Records.Load() != records; {
		records = run.Records.Load()
		select {
		case <-done:
			return
		case <-time.After(stalledAfter):
		}
	}
}
