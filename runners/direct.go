package runners

import (
	"context"
	"runtime"
	"sync"

	beamdirect "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // deprecated, but alone in opening no port

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/schemas/batch"
)

// direct gives each unit a pipeline, and so a commit, of its own. Beam's direct
// runner has one thread, so one pipeline runs on each core.
type direct struct{}

func (direct) Workers() int { return runtime.GOMAXPROCS(0) }

func (d direct) Run(ctx context.Context, graph Graph, units []batch.Unit) batch.Report {
	queue := make(chan batch.Unit, len(units))
	for _, u := range units {
		queue <- u
	}
	close(queue)
	reports := openMailbox()
	var workers sync.WaitGroup
	for range min(d.Workers(), len(units)) {
		workers.Go(func() {
			for u := range queue {
				if reports.hasError() {
					reports.add(batch.Report{Dropped: 1})
				} else if _, err := beamdirect.Execute(ctx, reports.build(graph, []batch.Unit{u})); err != nil {
					reports.add(batch.Report{Dropped: 1, Error: fault.From(fault.Lastingf("the pipeline failed: %w", err))})
				}
			}
		})
	}
	workers.Wait()
	return reports.close()
}
