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
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/metrics"
	"github.com/sluice/sluice/internal/ops/watch"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
)

type ingestFlags struct {
	setup
	sourceFlags
	listenFlags
	watchFlags
	commitEvery     time.Duration
	reingestChanged bool
	allowDoubles    bool
	acceptGap       bool
	archive         bool
	maxFailureRate  string
	maxRate         uint32
}

func (a *app) ingestCommand() *cobra.Command {
	var f ingestFlags
	command := &cobra.Command{
		Use:   "ingest CONTRACT [SOURCE...]",
		Short: "Land events: good ones as facts, the rest as dead letters",
		Long: `Land events: good ones in the fact table, the rest in the dead-letter table.

A SOURCE is a file, a folder or a glob (local, s3:// or gs://),
kafka://HOST:PORT/TOPIC (which may be a glob too), pubsub://PROJECT/SUBSCRIPTION, or - for standard input.
--listen takes HTTP. Files may be JSON Lines, an array or values one after another, plain, gzip or zstd, or Avro containers. What
was ingested before is passed over, so it is always safe to run this again, to
kill it, or to run it twice at once.

With no SOURCE, the contract's is used, and with none there, the archive.`,
		Example: `  sluice ingest orders.yaml events/
  sluice ingest orders.yaml 'logs/**/*.jsonl.gz' --dry-run --show 5
  sluice ingest orders.yaml /var/log/shop --follow --commit-every 5s
  sluice ingest orders.yaml kafka://localhost:9092/orders --follow --start latest
  sluice ingest orders.yaml s3://logs/orders/ --catalog prod --runner flink
  sluice ingest orders.yaml --listen 127.0.0.1:8080
  zcat dump.gz | sluice ingest orders.yaml -`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.ingest(command, &f, args[0], args[1:]) },
	}
	f.registerRunner(command)
	f.registerDryRun(command)
	f.registerShow(command)
	f.registerFollowing(command)
	flags := command.Flags()
	flags.BoolVar(&f.follow, "follow", false, "keep going as the sources grow, until interrupted")
	flags.BoolVar(&f.archive, "archive", false, "take what the archive holds, and not the contract's source")
	flags.StringVar(&f.maxFailureRate, "max-failure-rate", "",
		"exit 3 rather than make a commit with a larger `SHARE` of dead letters, such as 5%")
	f.registerListen(command, "", "take HTTP at an `ADDR`, until interrupted")
	return command
}

// registerFollowing adds the flags that `run` has too.
func (f *ingestFlags) registerFollowing(command *cobra.Command) {
	f.registerSources(command)
	f.registerWatch(command)
	flags := command.Flags()
	flags.DurationVar(&f.commitEvery, "commit-every", 10*time.Second, "how often a follower commits")
	flags.BoolVar(&f.reingestChanged, "reingest-changed", false, "take a file that was rewritten or shortened as a new one")
	flags.BoolVar(&f.allowDoubles, "allow-doubles", false, "take a changed or joined file even if some of its records have landed")
	flags.BoolVar(&f.acceptGap, "accept-gap", false, "accept that a topic has deleted offsets before they were read")
	flags.Uint32Var(&f.maxRate, "max-rate", 0, "take at most `N` events a second, on average")
}

func (f *ingestFlags) check(command *cobra.Command) error {
	switch {
	case f.commitEvery <= 0:
		return fault.Usagef("--commit-every must be a duration above 0, such as 10s")
	case command.Flags().Changed("commit-every") && !f.follow:
		return fault.Usagef("--commit-every needs --follow; without it, each unit of work is committed as it ends")
	case f.follow && f.dryRun:
		return fault.Usagef("--dry-run keeps no position, so it cannot --follow or --listen")
	case f.follow && command.Flags().Changed("max-failure-rate"):
		return fault.Usagef("--max-failure-rate would end a follower; set `alerts: {failure_rate: {above: 5%%}}` in the contract")
	case f.maxRate > 0 && f.detach && !f.follow:
		return fault.Usagef("a detached batch job cannot keep to --max-rate; leave out --detach")
	}
	return f.checkWatch(command, &f.setup)
}

func (a *app) ingest(command *cobra.Command, f *ingestFlags, file string, names []string) error {
	c, err := loadContract(command, &f.deployment, file)
	if err != nil {
		return err
	}
	f.follow = f.follow || f.listen != ""
	if !f.archive {
		names = sourcesOf(c, names, f.listen)
	} else if len(names) > 0 {
		return fault.Usagef("--archive takes the place of a SOURCE")
	}
	options, err := f.options(a, c, names)
	if err := cmp.Or(err, f.check(command)); err != nil {
		return err
	}
	if (len(f.sources) < len(options.Names) || f.listen != "") && (f.detach || f.dryRun && f.runner != "direct" && f.runner != "prism") {
		return fault.Usagef(
			"a pipe, Pub/Sub and HTTP are received by this command, so it cannot --detach, or hand them to a cluster in a dry run; run 'sluice collect', and ingest with --archive")
	}
	if f.follow {
		return a.follow(command.Context(), f, c, options, nil, func(ctx context.Context, r *driver.Run, land func() error) error {
			return a.summarize(ctx, command, f, r, options, land)
		})
	}
	f.prepare = func(_ context.Context, spec *stream.Spec) error { return f.complete(spec, c) }
	return a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, r *driver.Run) error {
		return a.summarize(ctx, command, f, r, options, func() error { return ingest.Run(ctx, r, options) })
	})
}

// options checks the sources, and says how they are to be read.
func (f *ingestFlags) options(a *app, c *contract.Contract, names []string) (ingest.Options, error) {
	inputs, err := f.inputs(a, c, names, &f.setup)
	inputs.ReingestChanged, inputs.AllowDoubles, inputs.AcceptGaps = f.reingestChanged, f.allowDoubles, f.acceptGap
	inputs.Remarks = &source.Remarks{}
	options := ingest.Options{Inputs: inputs, MaxRate: int(f.maxRate)}
	// A run on a part of the stream's sources cannot say how far it is complete. Nor can one whose sender may hold events back.
	own := sources.Inputs{Names: sourcesOf(c, nil, "")}
	if isAll := own.Names == nil || own.Key() == inputs.Key(); isAll &&
		!slices.ContainsFunc(slices.Concat(names, own.Names), sources.IsReceived) &&
		(c.Listen.Line == 0 || f.listen != "" || len(names) == 0) {
		options.SourcesKey = inputs.Key()
	} else if c.Listen.Line == 0 && own.HasOnlyFiles() {
		options.AllFiles = own.Names
	}
	return options, err
}

// complete adds what only an ingest has to a spec.
func (f *ingestFlags) complete(spec *stream.Spec, c *contract.Contract) error {
	if !f.dryRun {
		spec.Writer = stream.NewWriter(c)
	}
	return limitFailures(spec, f.maxFailureRate)
}

// limitFailures takes the text of --max-failure-rate, which may be empty.
func limitFailures(spec *stream.Spec, text string) error {
	if text == "" {
		return nil
	}
	share, err := contract.ParseShare(text)
	if err != nil {
		return fault.Usagef("cannot read --max-failure-rate; %w", err)
	}
	spec.MaxFailureRate = &share
	return nil
}

// follow runs a follower with its watch. Around calls land, and reports on that.
func (a *app) follow(
	ctx context.Context, f *ingestFlags, c *contract.Contract, options ingest.Options, shared *metrics.Server,
	around func(ctx context.Context, r *driver.Run, land func() error) error,
) error {
	options.CommitEvery = f.commitEvery
	follower := &ingest.Follower{Options: options}
	endMetrics := func() {}
	defer func() {
		follower.Close()
		endMetrics()
	}()
	f.prepare = func(ctx context.Context, spec *stream.Spec) error {
		if err := f.complete(spec, c); err != nil {
			return err
		}
		if !f.detach {
			watched := watch.Options{
				Spec: *spec, Contract: c, Inputs: options.Inputs, IsListening: f.listen != "",
				LookEvery: f.commitEvery, FirstAudit: firstAudit,
			}
			watched.Inputs.Remarks = nil
			w, end, err := a.newWatch(ctx, &f.watchFlags, watched, shared)
			if err != nil {
				return err
			}
			follower.Watcher, endMetrics = w, end
		} else if c.Alerts != nil {
			slog.WarnContext(ctx, "a detached job sends no alerts; run 'sluice audit --follow' beside it")
		}
		if err := a.takeHTTP(ctx, &f.listenFlags, c, &follower.Inputs); err != nil {
			return err
		}
		return follower.Start(ctx, *spec, c, a.Stop)
	}
	return a.withRun(ctx, c, &f.setup, func(ctx context.Context, r *driver.Run) error {
		return around(ctx, r, func() error { return follower.Run(ctx, r) })
	})
}

// summarize shows an ingest's progress, and then its summary.
func (a *app) summarize(
	ctx context.Context, command *cobra.Command, f *ingestFlags, r *driver.Run, options ingest.Options, land func() error,
) error {
	s := a.newSummary(command, r, &f.setup)
	hide := a.showProgress(ctx, r, !f.follow)
	err := land()
	hide()
	s.files = *options.Remarks
	err = errors.Join(joinSourceErrors(r.Report.SourceErrors), err)
	return errors.Join(err, s.ofIngest(ctx, len(options.Names) == 0 && f.listen == "", err))
}
