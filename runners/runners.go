// Package runners starts a pipeline on each of the runners that sluice supports.
package runners

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/hint"
	"github.com/sluice/sluice/schemas/batch"
)

func init() {
	register.DoFn1x1[batch.Report, error](&deliverFn{})
}

// Graph is a pipeline from a PCollection of batch.Unit to one of batch.Report.
type Graph func(s beam.Scope, units beam.PCollection) beam.PCollection

// Runner runs graphs.
type Runner interface {
	// Workers is how many units it works on at once.
	Workers() int
	// Run passes units through a graph, and returns its reports added up, with any error of the runner's own.
	Run(ctx context.Context, graph Graph, units []batch.Unit) batch.Report
}

// Names lists the runners.
func Names() []string { return []string{"direct", "prism"} }

// New returns the runner of a name. Options are Beam's own flags, as KEY=VALUE.
func New(name string, options []string) (Runner, error) {
	beamlog.SetLogger(quietLog{})
	switch name {
	case "direct":
		if len(options) > 0 {
			return nil, fault.Usagef("the direct runner has no options; remove --runner-option, or choose a --runner")
		}
		return direct{}, nil
	case "prism":
		return newPrism(options)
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

// mailbox gathers the reports of pipelines that run in this process.
type mailbox struct {
	address string
	mu      sync.Mutex
	sum     batch.Report
}

var mailboxes sync.Map

func openMailbox() *mailbox {
	m := &mailbox{address: rand.Text()}
	mailboxes.Store(m.address, m)
	return m
}

func (m *mailbox) add(report batch.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sum.Add(report)
}

func (m *mailbox) hasError() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sum.Error != nil
}

func (m *mailbox) close() batch.Report {
	mailboxes.Delete(m.address)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sum
}

// build returns a pipeline whose reports come to the mailbox.
func (m *mailbox) build(graph Graph, units []batch.Unit) *beam.Pipeline {
	p, s := beam.NewPipelineWithRoot()
	spread := beam.Reshuffle(s.Scope("Spread"), beam.CreateList(s.Scope("Plan"), units))
	beam.ParDo0(s.Scope("Report"), &deliverFn{Address: m.address}, graph(s, spread))
	return p
}

type deliverFn struct {
	Address string
}

func (fn *deliverFn) ProcessElement(report batch.Report) error {
	found, ok := mailboxes.Load(fn.Address)
	if !ok {
		return fmt.Errorf("no run in this process waits for the report %s", fn.Address)
	}
	found.(*mailbox).add(report)
	return nil
}
