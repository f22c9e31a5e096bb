// Package ingest drives the runs that land new records, once or as a follower.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/publish"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/pipelines"
)

// Options says what an ingest reads, and how fast.
type Options struct {
	sources.Inputs
	// CommitEvery is the pause between a follower's rounds.
	CommitEvery time.Duration
	// MaxRate, if set, bounds the events that are taken in a second.
	MaxRate int
	// SourcesKey is that of the inputs, if they are all of the stream's. Without it, no watermark is set.
	SourcesKey string
	// AllFiles names the stream's sources, if those are files and the inputs are only some of them.
	AllFiles []string
}

// ingester is one ingest on its way.
type ingester struct {
	*driver.Run
	Options
	// receiver is nil unless an input goes by way of the archive.
	receiver *sources.Receiver
	// graph returns the pipeline of a reader's units.
	graph   func(source.Reader) round.Graph
	readers []source.Reader
	works   []*driver.Work

	throttle
	isSuperseded bool
}

// Run lands all that the inputs have. If they are followed, it goes on until the run is stopped.
func Run(ctx context.Context, r *driver.Run, options Options) error {
	return newIngester(r, options).run(ctx)
}

func newIngester(r *driver.Run, options Options) *ingester {
	return &ingester{Run: r, Options: options, graph: func(reader source.Reader) round.Graph {
		return func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Ingest(s, r.Stream.Spec(), reader.Read, units)
		}
	}}
}

func (g *ingester) run(ctx context.Context) (err error) {
	if g.receiver == nil && g.NeedsReceiver() {
		if g.receiver, err = sources.Receive(ctx, g.Stream.Spec(), g.Stream.Contract, g.Inputs, g.Stop); err != nil {
			return err
		}
	}
	if g.receiver != nil {
		defer func() { err = errors.Join(err, g.receiver.Close()) }()
		g.Own, g.OnlyOwn = g.receiver.Own()
	}
	o := g.Inputs.Options(g.Run)
	if g.Follow {
		o.Remark = g.logNews(ctx)
	}
	if g.readers, err = g.Open(o, g.receiver); err != nil {
		return err
	}
	defer source.Close(g.readers)
	for i, reader := range g.readers {
		g.works = append(g.works, g.WorkOn(numbered{reader, i, g}, g.graph(reader)))
	}
	if cluster, isCluster := g.Runner.(*round.Cluster); isCluster && g.Follow {
		return g.followOn(ctx, cluster)
	}
	return g.landHere(ctx)
}

// numbered is a reader whose units say which it is, and which plans nothing once the ingest has stood down.
type numbered struct {
	source.Reader
	index    int
	ingester *ingester
}

func (n numbered) Plan(ctx context.Context, state *ledger.State) (source.Plan, error) {
	if n.ingester.standsDown(ctx, state) {
		if n.ingester.Follow {
			return source.Plan{}, nil
		}
		return source.Plan{}, errSuperseded
	}
	plan, err := n.Reader.Plan(ctx, state)
	for i := range plan.Units {
		plan.Units[i].Source = n.index
	}
	return plan, err
}

// logNews has a follower log its sources' errors, and returns what logs their remarks. Its summary may be months away.
func (g *ingester) logNews(ctx context.Context) func(source.Remarks) {
	g.Listen(func(news batch.Report) { logErrors(ctx, news.SourceErrors) })
	all := cmp.Or(g.Remarks, &source.Remarks{})
	return func(latest source.Remarks) {
		news := all.Add(latest)
		for _, line := range news.Lines() {
			slog.InfoContext(ctx, line)
		}
	}
}

func logErrors(ctx context.Context, unreadable []batch.SourceError) {
	for _, e := range unreadable {
		slog.ErrorContext(ctx, fmt.Sprintf("cannot read %s: %s", e.Source, e.Message))
	}
}

// landHere plans each round in this process.
func (g *ingester) landHere(ctx context.Context) error {
	earlier := slices.Clone(g.Report.SourceErrors)
	for i, w := range g.works {
		g.works[i] = g.throttled(w)
	}
	err := publish.During(ctx, g.Run, g.Follow, func() error { return g.loop(ctx) })
	if g.Follow {
		g.dropPassedErrors(earlier, g.readers)
	} else if err == nil && g.AllFiles != nil && !g.Detach {
		g.markIfNoneIsLeft(ctx)
	}
	return err
}

// dropPassedErrors leaves a follower's report with its losses, some errors to keep, and what some readers still cannot read.
func (g *ingester) dropPassedErrors(keep []batch.SourceError, readers []source.Reader) {
	left := slices.DeleteFunc(g.Report.SourceErrors, func(e batch.SourceError) bool { return !e.IsLoss && !slices.Contains(keep, e) })
	for _, reader := range readers {
		if lister, ok := reader.(source.ErrorLister); ok {
			left = append(left, lister.Errors()...)
		}
	}
	g.Report.SourceErrors = left
}

var errSuperseded = fault.Permanentf("an ingest that started later lands this stream with another version of the contract, " +
	"so this one has stopped; run it again with the contract that should hold")

// standsDown reports whether this ingest lands nothing more, since a later one has another contract. That is for good.
func (g *ingester) standsDown(ctx context.Context, state *ledger.State) bool {
	if g.isSuperseded || !state.Last.Writer.Supersedes(g.Stream.Spec().Writer) {
		return g.isSuperseded
	}
	g.isSuperseded = true
	if g.Follow {
		slog.WarnContext(ctx, "standing down: an ingest that started later has committed with another version of the contract. "+
			"This follower lands nothing more, and keeps receiving into the archive. Stop it, or start it again to roll back",
			"contract_version", g.Stream.Contract.Version())
	}
	return true
}
