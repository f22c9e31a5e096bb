package round

import (
	"context"
	"crypto/rand"
	"runtime"
	"sync"

	beamdirect "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // deprecated, but alone in opening no port

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round/cores"
)

// Direct returns the runner that gives each unit a pipeline of its own.
// Beam's direct runner has one thread, so one pipeline runs on each core.
func Direct() Runner { return direct{} }

type direct struct {
	inTurn bool
	pool   *Pool
}

func (d direct) InTurn() Runner { return direct{inTurn: true, pool: d.pool} }

// Workers is the number of cores, unless units take turns.
func (d direct) Workers() int {
	if d.inTurn {
		return 1
	}
	return runtime.GOMAXPROCS(0)
}

func (direct) InProcess() bool { return true }

// Run begins no more units after an error.
func (d direct) Run(ctx context.Context, p Pipeline, units []batch.Unit) batch.Report {
	queue := make(chan batch.Unit, len(units))
	for _, u := range units {
		queue <- u
	}
	close(queue)
	round := rand.Text()
	reports := p.Mailbox.Open(round)
	var workers sync.WaitGroup
	var pipelines overlap
	if p.Overlaps && !d.inTurn {
		pipelines.committing = d.pool.committingTokens()
	}
	taken := make(chan struct{}) // closed once no unit is left for a worker that waits
	allTaken := sync.OnceFunc(func() { close(taken) })
	runNext := func(isFirst bool) (hasRun bool) {
		defer d.pool.await(ctx, isFirst, taken)()
		u, hasRun := <-queue
		if len(queue) == 0 {
			allTaken()
		}
		if !hasRun {
			return false
		}
		defer cores.Take()()
		if sum, _ := reports.peek(); sum.Error != nil || sum.IsSuperseded {
			reports.add(batch.Report{Dropped: 1})
			return true
		}
		pipelines.run(ctx, func(ctx context.Context) {
			if _, err := beamdirect.Execute(ctx, p.bounded(round, []batch.Unit{u})); err != nil {
				reports.add(batch.Report{Dropped: 1, Error: fault.From(fault.Permanentf("the pipeline failed: %w", err))})
			}
		})
		return true
	}
	for i := range min(d.Workers(), len(units)) {
		workers.Go(func() {
			for hasRun := true; hasRun; {
				hasRun = runNext(i == 0)
			}
		})
	}
	workers.Wait()
	pipelines.Wait()
	return reports.Close()
}
