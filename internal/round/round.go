// Package round says what the driver needs of a runner. A round is one plan's units, run through a pipeline.
package round

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/batch"
)

// Graph is a pipeline from a PCollection of batch.Unit to one of batch.Report.
type Graph func(s beam.Scope, units beam.PCollection) beam.PCollection

// Pipeline is a graph with a name for its jobs, and a way for its reports to come back.
type Pipeline struct {
	Name    string
	Graph   Graph
	Mailbox Mailbox
	// Overlaps lets units begin while earlier ones are being committed.
	Overlaps bool
}

// Runner runs pipelines.
type Runner interface {
	// Workers is how many units it works on at once.
	Workers() int
	// InProcess reports whether all work is done in this process.
	InProcess() bool
	// InTurn returns the runner that takes one unit at a time, in order. A cluster cannot, and returns itself.
	InTurn() Runner
	// Run passes units through a pipeline, and returns its reports added up, with any error of the runner's own.
	Run(ctx context.Context, p Pipeline, units []batch.Unit) batch.Report
}

// bounded returns the job that passes units through a pipeline, and reports them as a round.
func (p Pipeline) bounded(round string, units []batch.Unit) *beam.Pipeline {
	job, s := beam.NewPipelineWithRoot()
	p.Build(s, round, beam.CreateList(s.Scope("Plan"), units))
	return job
}

// Build spreads units over the workers, and delivers the graph's reports. With no round, each window is a round.
func (p Pipeline) Build(s beam.Scope, round string, units beam.PCollection) {
	reports := p.Graph(s, beam.Reshuffle(s.Scope("Spread"), units))
	beam.ParDo0(s.Scope("Report"), &deliverFn{Mailbox: p.Mailbox, Round: round}, reports)
}
