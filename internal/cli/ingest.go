package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/watch"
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
kafka://HOST:PORT/TOPIC, pubsub://PROJECT/SUBSCRIPTION, or - for standard input.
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
	f.registerSources(command)
	f.registerWatch(command)
	flags := command.Flags()
	flags.BoolVar(&f.follow, "follow", false, "keep going as the sources grow, until interrupted")
	flags.DurationVar(&f.commitEvery, "commit-every", 10*time.Second, "with --follow or --listen, how often to commit")
	flags.BoolVar(&f.reingestChanged, "reingest-changed", false, "take a file that was rewritten or shortened as a new one")
	flags.BoolVar(&f.allowDoubles, "allow-doubles", false, "take a changed or joined file even if some of its records have landed")
	flags.BoolVar(&f.acceptGap, "accept-gap", false, "accept that a topic has deleted offsets before they were read")
	flags.BoolVar(&f.archive, "archive", false, "take what the archive holds, and not the contract's source")
	flags.StringVar(&f.maxFailureRate, "max-failure-rate", "", "exit 3 rather than make a commit with a larger `SHARE` of dead letters, such as 5%")
	flags.Uint32Var(&f.maxRate, "max-rate", 0, "take at most `N` events a second, on average")
	f.registerListen(command, "", "take HTTP at an `ADDR`, until interrupted")
	return command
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
	if f.follow = f.follow || f.listen != ""; !f.archive {
		names = sourcesOf(c, names, f.listen)
	} else if len(names) > 0 {
		return fault.Usagef("--archive takes the place of a SOURCE")
	}
	inputs, err := f.inputs(a, c, names, &f.setup)
	if err := cmp.Or(err, f.check(command)); err != nil {
		return err
	}
	inputs.ReingestChanged, inputs.AllowDoubles, inputs.AcceptGaps = f.reingestChanged, f.allowDoubles, f.acceptGap
	if (len(f.sources) < len(inputs.Names) || f.listen != "") && (f.detach || f.dryRun && f.runner != "direct" && f.runner != "prism") {
		return fault.Usagef("a pipe, Pub/Sub and HTTP are received by this command, so it cannot --detach, or hand them to a cluster in a dry run; run 'sluice collect', and ingest with --archive")
	}
	var w *watcher
	f.prepare = func(ctx context.Context, sink *icebergio.Sink) (err error) {
		if !f.dryRun {
			sink.Writer = icebergio.NewWriter(c)
		}
		if f.follow && !f.detach {
			options := watch.Options{Sink: *sink, Contract: c, Inputs: inputs, IsListening: f.listen != "", LookEvery: f.commitEvery, FirstAudit: firstAudit}
			if w, err = a.newWatcher(ctx, &f.watchFlags, options); err != nil {
				return err
			}
		} else if f.follow && c.Alerts != nil {
			slog.WarnContext(ctx, "a detached job sends no alerts; run 'sluice audit --follow' beside it")
		}
		if err = a.prepareIngest(ctx, f, c, sink, &inputs); err == nil {
			w.start(ctx, inputs.Receiver != nil)
		}
		return err
	}
	defer func() {
		w.close()
		if inputs.Receiver != nil {
			_ = inputs.Receiver.Close() // the job has closed it, unless the tables would not open
		}
	}()
	return a.withJob(command, c, &f.setup, func(ctx context.Context, j *job.Job) error {
		w.opened(j.Stream.Sink)
		s := a.newSummary(command, j, &f.setup)
		if j.MaxRate = int(f.maxRate); f.follow {
			j.CommitEvery = f.commitEvery
			j.Committed = func(r batch.Report) {
				slog.InfoContext(ctx, "committed", "facts", r.Facts, "dead_letters", r.DeadLetters, "skipped", r.Skipped)
				w.committed(r)
			}
		}
		inputs.Remarks = &s.files
		hide := a.showProgress(ctx, j, !f.follow)
		err := j.IngestInputs(ctx, inputs)
		hide()
		err = errors.Join(troubleError(j.Report.Troubles), err)
		return errors.Join(err, s.ofIngest(ctx, len(inputs.Names) == 0 && f.listen == "", err))
	})
}

// prepareIngest begins to receive, so that senders need not wait for a catalog that is down.
func (a *app) prepareIngest(ctx context.Context, f *ingestFlags, c *contract.Contract, sink *icebergio.Sink, inputs *job.Inputs) (err error) {
	if f.maxFailureRate != "" {
		share, err := contract.ParseShare(f.maxFailureRate)
		if sink.MaxFailureRate = &share; err != nil {
			return fault.Usagef("cannot read --max-failure-rate; %w", err)
		}
	}
	if err = a.takeHTTP(ctx, &f.listenFlags, c, inputs); err == nil && f.follow && inputs.HasSenders() && sink.Lake.Warehouse != "" {
		inputs.Receiver, err = job.Receive(ctx, *sink, c, *inputs, f.follow, a.Stop)
	}
	return err
}
