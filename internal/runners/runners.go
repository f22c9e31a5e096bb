// Package runners starts a pipeline on each of the runners that sluice supports.
package runners

import (
	"context"
	"log/slog"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/hint"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// Graph is a pipeline from a PCollection of batch.Unit to one of batch.Report.
type Graph func(s beam.Scope, units beam.PCollection) beam.PCollection

// Pipeline is a graph with a name for its jobs, and a way for its reports to come back.
type Pipeline struct {
	Name    string
	Graph   Graph
	Mailbox Mailbox
}

// Runner runs pipelines.
type Runner interface {
	// Workers is how many units it works on at once.
	Workers() int
	// InProcess reports whether all work is done in this process.
	InProcess() bool
	// Run passes units through a pipeline, and returns its reports added up, with any error of the runner's own.
	Run(ctx context.Context, p Pipeline, units []batch.Unit) batch.Report
}

// Names lists the runners.
func Names() []string { return []string{"direct", "prism", "flink", "dataflow"} }

// New returns the runner of a name. Options are Beam's own flags, as KEY=VALUE.
func New(name string, options []string) (Runner, error) {
	beamlog.SetLogger(quietLog{})
	for key := range remoteLogging { // a worker within this process logs as the command does
		beam.PipelineOptions.Set(key, "null")
	}
	given := map[string]string{}
	for _, option := range options {
		key, value, hasValue := strings.Cut(strings.TrimLeft(option, "-"), "=")
		if !hasValue {
			return nil, fault.Usagef("--runner-option takes KEY=VALUE, such as job_name=orders")
		}
		if key == "async" || key == "execute_async" {
			return nil, fault.Usagef("give --detach in place of --runner-option %s", key)
		}
		given[key] = value
	}
	switch name {
	case "direct":
		if len(options) > 0 {
			return nil, fault.Usagef("the direct runner has no options; remove --runner-option, or choose a --runner")
		}
		return Direct{}, nil
	case "prism", "flink":
		return newPortable(name, given)
	case "dataflow":
		return newDataflow(given)
	}
	return nil, fault.Usagef("unknown runner %q; %s", name, hint.For(name, Names()))
}

// quietLog keeps Beam's narration, which has the whole job graph, out of the user's terminal.
type quietLog struct{}

func (quietLog) Log(ctx context.Context, severity beamlog.Severity, _ int, message string) {
	if severity >= beamlog.SevError {
		slog.DebugContext(ctx, message)
	}
}

// bounded returns the job that passes units through a pipeline, and reports them as a round.
func (p Pipeline) bounded(round string, units []batch.Unit) *beam.Pipeline {
	job, s := beam.NewPipelineWithRoot()
	p.Build(s, round, beam.CreateList(s.Scope("Plan"), units))
	return job
}

// Build spreads units over the workers, and delivers the graph's reports. With no round, each window is one.
func (p Pipeline) Build(s beam.Scope, round string, units beam.PCollection) {
	reports := p.Graph(s, beam.Reshuffle(s.Scope("Spread"), units))
	beam.ParDo0(s.Scope("Report"), &deliverFn{Mailbox: p.Mailbox, Round: round}, reports)
}
