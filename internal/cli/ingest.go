package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/schemas/batch"
)

type ingestFlags struct {
	setup
	sourceFlags
	commitEvery     time.Duration
	reingestChanged bool
	acceptGap       bool
}

func (a *app) ingestCommand() *cobra.Command {
	var f ingestFlags
	command := &cobra.Command{
		Use:   "ingest CONTRACT [SOURCE...]",
		Short: "Land events: good ones as facts, the rest as dead letters",
		Long: `Land events: good ones in the fact table, the rest in the dead-letter table.

A SOURCE is a file, a folder or a glob (local, s3:// or gs://),
kafka://HOST:PORT/TOPIC, or - for standard input. Files may be JSON Lines, an
array or values one after another, plain, gzip or zstd, or Avro containers. What
was ingested before is passed over, so it is always safe to run this again, to
kill it, or to run it twice at once.

With no SOURCE, the contract's is used, and with none there, the archive.`,
		Example: `  sluice ingest orders.yaml events/
  sluice ingest orders.yaml 'logs/**/*.jsonl.gz' --dry-run --show 5
  sluice ingest orders.yaml /var/log/shop --follow --commit-every 5s
  sluice ingest orders.yaml kafka://localhost:9092/orders --follow --start latest
  sluice ingest orders.yaml s3://logs/orders/ --catalog prod --runner flink
  zcat dump.gz | sluice ingest orders.yaml -`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.ingest(command, &f, args[0], args[1:]) },
	}
	f.registerRunner(command)
	f.registerDryRun(command)
	f.registerShow(command)
	f.sourceFlags.register(command)
	flags := command.Flags()
	flags.BoolVar(&f.follow, "follow", false, "keep going as the sources grow, until interrupted")
	flags.DurationVar(&f.commitEvery, "commit-every", 10*time.Second, "with --follow, how often to commit")
	flags.BoolVar(&f.reingestChanged, "reingest-changed", false, "take a file that was rewritten or shortened as a new one")
	flags.BoolVar(&f.acceptGap, "accept-gap", false, "accept that a topic has deleted offsets before they were read")
	return command
}

func (f *ingestFlags) check(command *cobra.Command) error {
	switch {
	case f.commitEvery <= 0:
		return fault.Usagef("--commit-every must be a duration above 0, such as 10s")
	case command.Flags().Changed("commit-every") && !f.follow:
		return fault.Usagef("--commit-every needs --follow; without it, each unit of work is committed as it ends")
	case f.follow && f.dryRun:
		return fault.Usagef("--dry-run keeps no position, so it cannot --follow")
	}
	return nil
}

func (a *app) ingest(command *cobra.Command, f *ingestFlags, file string, names []string) error {
	c, err := loadContract(command, &f.deployment, file)
	if err != nil {
		return err
	}
	inputs, err := f.inputs(a, c, sourcesOf(c, names), &f.setup)
	if err := cmp.Or(err, f.check(command)); err != nil {
		return err
	}
	inputs.ReingestChanged, inputs.AcceptGaps = f.reingestChanged, f.acceptGap
	if len(f.sources) < len(inputs.Names) && (f.detach || f.dryRun && f.runner != "direct" && f.runner != "prism") {
		return fault.Usagef("only this command can read a pipe, so it cannot --detach, or hand it to a cluster in a dry run; write it to a file first")
	}
	return a.withJob(command, c, &f.setup, func(ctx context.Context, j *job.Job) error {
		s := a.newSummary(command, j, &f.setup)
		if j.CommitEvery = f.commitEvery; f.follow {
			j.Committed = func(r batch.Report) {
				slog.InfoContext(ctx, "committed", "facts", r.Facts, "dead_letters", r.DeadLetters, "skipped", r.Skipped)
			}
		}
		hide := a.showProgress(ctx, j, !f.follow)
		err := j.IngestInputs(ctx, inputs)
		hide()
		troubles := j.Report.Troubles
		if f.follow { // it has logged them, and a file's may have passed
			troubles = slices.DeleteFunc(slices.Clone(troubles), func(t batch.Trouble) bool { return !t.IsLoss })
		}
		err = errors.Join(troubleError(troubles), err)
		return errors.Join(err, s.ofIngest(ctx, len(inputs.Names) == 0, err))
	})
}
