package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/enrich"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/io/kafkaio"
	"github.com/sluice/sluice/runners"
)

const (
	// lastReadGrace lets a follower that is told to stop take what has just come.
	lastReadGrace = 2 * time.Second
	// outageGrace is how long a command that is told to stop goes on retrying an outage.
	outageGrace = 10 * time.Second
)

// loadContract reads the environment's flags and the contract, and checks all that can be without the tables.
func loadContract(command *cobra.Command, d *deployment, file string) (*contract.Contract, error) {
	if err := d.read(command); err != nil {
		return nil, err
	}
	c, err := d.Load(file)
	// The other commands must work on a machine that has neither the lookups' files nor their secrets.
	if err == nil && slices.Contains([]string{"ingest", "check", "replay", "rebuild", "backfill"}, command.Name()) {
		err = cmp.Or(c.CheckSecrets(), enrich.Check(command.Context(), c))
	}
	return c, err
}

// Load reads and compiles a contract.
func (d *deployment) Load(file string) (*contract.Contract, error) {
	c, err := contract.Load(file)
	if err != nil && !errors.As(err, new(*contract.Error)) {
		return nil, fault.Usagef("%w", err)
	}
	if err != nil {
		return nil, err
	}
	return c, d.compile(c)
}

// compile finds the mistakes that the loader cannot.
func (d *deployment) compile(c *contract.Contract) error {
	if c.DeadLetterTopic != "" {
		if _, err := kafkaio.ParseURL(c.DeadLetterTopic, d.kafkaConfig, ""); err != nil {
			return err
		}
	}
	return parser.Check(c, decode.Options{Properties: d.kafkaConfig})
}

// setup is what a command needs to open its stream.
type setup struct {
	deployment
	rehearsal
	// mode holds unless --dry-run is given.
	mode stream.Mode
	// command is what the stream's history says of the run.
	command      []string
	follow       bool
	acceptsDrops bool
	// sources are the locations that workers will read.
	sources []string
	// sharedRunner, if set, takes the place of the one that the flags name.
	sharedRunner round.Runner
	// prepare, if set, is called once the flags have been accepted, before the tables are opened.
	prepare func(context.Context, *stream.Spec) error
}

// checkRunner refuses what the runner cannot do, or its workers cannot reach.
func (s *setup) checkRunner(runner round.Runner, config lake.Config, locations ...string) error {
	cluster, isCluster := runner.(*round.Cluster)
	switch {
	case s.detach && (!isCluster || !cluster.CanDetach()):
		return fault.Usagef("--detach needs workers that outlive this command; choose --runner flink or dataflow")
	case s.detach && (s.dryRun || s.show > 0):
		return fault.Usagef("--detach waits for no report, so it cannot go with --dry-run or --show")
	case isCluster:
		return cluster.CheckReach(config, locations...)
	}
	return nil
}

// withRun opens a stream and calls run with a driver.Run on it.
func (a *app) withRun(ctx context.Context, c *contract.Contract, s *setup, run func(context.Context, *driver.Run) error) error {
	ctx, cancel := context.WithCancel(progress.With(ctx, &progress.Run{}))
	defer cancel()
	go a.windDown(ctx, cancel, s.follow)
	return s.open(ctx, c, a.Stop, run)
}

func (s *setup) spec(c *contract.Contract) (stream.Spec, error) {
	config, err := s.lakeConfig()
	spec := stream.Spec{
		Lake: config, Contract: c.Bundle(), Properties: s.kafkaConfig, Mode: s.mode, Show: int(s.show), RetryFor: s.retryFor,
		Command: s.command, Run: stream.NewRun(), AcceptsDrops: s.acceptsDrops, Reveal: s.reveal,
	}
	if s.dryRun && !spec.IsDryRun() {
		spec.Mode = stream.DryRun
	}
	if s.follow {
		spec.RetryFor = fault.Forever
	}
	return spec, err
}

func (s *setup) open(ctx context.Context, c *contract.Contract, stop <-chan struct{}, run func(context.Context, *driver.Run) error) error {
	spec, err := s.spec(c)
	if err != nil {
		return err
	}
	runner := s.sharedRunner
	if runner == nil {
		if runner, err = runners.New(s.runner, s.runnerOptions); err != nil {
			return err
		}
	}
	if err := s.checkRunner(runner, spec.Lake, slices.Concat(s.sources, c.SharedFiles(), []string{s.kafkaConfig})...); err != nil {
		return err
	}
	if s.prepare != nil {
		if err := s.prepare(ctx, &spec); err != nil {
			return err
		}
	}
	opened, err := stream.Open(ctx, spec)
	if err != nil {
		return err
	}
	if s.mode == stream.Update && opened.DeadLetters().Table == nil {
		slog.WarnContext(ctx, "nothing was ever ingested here", "stream", c.Name, "warehouse", spec.Lake.Warehouse)
	}
	if opened.Spec().Lake.Warehouse == "" && !runner.InProcess() {
		err = fault.Usagef(
			"workers have nowhere to leave their report until the tables exist; give --warehouse, or try it on the direct runner")
	} else if err = s.checkRunner(runner, opened.Spec().Lake, opened.Locations()...); err == nil {
		err = run(ctx, &driver.Run{Stream: opened, Runner: runner, Stop: stop, Detach: s.detach})
	}
	return errors.Join(err, opened.Close())
}

// windDown turns the user's request to stop into an end of reading, and later of waiting.
func (a *app) windDown(ctx context.Context, cancel func(), follow bool) {
	after := func(d time.Duration) bool {
		select {
		case <-time.After(d):
			return true
		case <-ctx.Done():
			return false
		}
	}
	select {
	case <-a.Stop:
	case <-ctx.Done():
		return
	}
	if !a.isQuiet {
		a.status.Println("Stopping after one more commit. Interrupt again to end now, which is safe too.")
	}
	if !follow || after(lastReadGrace) {
		progress.From(ctx).Stop()
	}
	if after(outageGrace) {
		cancel()
	}
}

// showProgress has nothing to show of workers in other processes.
func (a *app) showProgress(ctx context.Context, run *driver.Run, hasEnd bool) (hide func()) {
	if !run.Runner.InProcess() {
		return func() {}
	}
	return a.status.ShowProgress(progress.From(ctx), hasEnd)
}
