package runners

import (
	"context"
	"crypto/rand"
	"runtime"
	"sync"

	beamdirect "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // deprecated, but alone in opening no port

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// Direct gives each unit a pipeline, and so a commit, of its own. Beam's direct
// runner has one thread, so one pipeline runs on each core.
type Direct struct {
	// InTurn runs one unit at a time, in order.
	InTurn bool
}

// Workers is the number of cores, unless units take turns.
func (d Direct) Workers() int {
	if d.InTurn {
		return 1
	}
	return runtime.GOMAXPROCS(0)
}

// InProcess is true.
func (Direct) InProcess() bool { return true }

// Run begins no more units after an error.
func (d Direct) Run(ctx context.Context, p Pipeline, units []batch.Unit) batch.Report {
	queue := make(chan batch.Unit, len(units))
	for _, u := range units {
		queue <- u
	}
	close(queue)
	round := rand.Text()
	reports := p.Mailbox.Open(round)
	var workers sync.WaitGroup
	for range min(d.Workers(), len(units)) {
		workers.Go(func() {
			for u := range queue {
				if sum, _ := reports.peek(); sum.Error != nil {
					reports.add(batch.Report{Dropped: 1})
				} else if _, err := beamdirect.Execute(ctx, p.bounded(round, []batch.Unit{u})); err != nil {
					reports.add(batch.Report{Dropped: 1, Error: fault.From(fault.Lastingf("the pipeline failed: %w", err))})
				}
			}
		})
	}
	workers.Wait()
	return reports.Close()
}
