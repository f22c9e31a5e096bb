package cli

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/terminal"
)

type rebuildFlags struct {
	setup
	suffix    string
	acceptGap bool
}

func (a *app) rebuildCommand() *cobra.Command {
	var f rebuildFlags
	command := &cobra.Command{
		Use:   "rebuild CONTRACT [SOURCE...]",
		Short: "Make a new fact table from the sources or the archive",
		Long: `Read all that the stream has landed again, with the contract as it is now, into
new tables beside the old ones. Past repairs, discards and erasures are applied
again. It refuses if a range is gone. The old tables stay as they are; run it
again to catch up with them, and then name the new ones in the contract.

The ledger knows where files are. Name each topic, here or in the contract, and
the folder of any file that has moved.`,
		Example: `  sluice rebuild orders.yaml
  sluice rebuild orders.yaml kafka://localhost:9092/orders --suffix _v2`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.rebuild(command, &f, args[0], args[1:]) },
	}
	f.registerRunner(command)
	f.registerDryRun(command)
	f.registerShow(command)
	must(command.Flags().MarkHidden("detach"))
	command.Flags().StringVar(&f.suffix, "suffix", "_rebuilt", "the `TEXT` that the new tables' names end with")
	command.Flags().BoolVar(&f.acceptGap, "accept-gap", false, "go on without the ranges that are gone")
	return command
}

var tableSuffix = regexp.MustCompile(`^[\pL\pN_-]+$`)

func (a *app) rebuild(command *cobra.Command, f *rebuildFlags, file string, names []string) error {
	c, inputs, err := a.loadWithSources(command, &f.setup, file, names)
	switch {
	case err != nil:
		return err
	case !tableSuffix.MatchString(f.suffix):
		return fault.Usagef("--suffix becomes part of a table's name; use letters, digits, _ and -")
	case f.detach:
		return fault.Usagef("a rebuild compares its result with the old ledger, so it cannot --detach")
	}
	old := setup{deployment: f.deployment, rehearsal: rehearsal{dryRun: true}}
	old.runner, old.runnerOptions = "direct", nil
	old.prepare = func(_ context.Context, sink *icebergio.Sink) error {
		sink.AsItIs = true // a wrong type is one reason for a rebuild
		return nil
	}
	return a.withJob(command, c, &old, func(ctx context.Context, j *job.Job) error {
		m, err := j.Stream.Moment(ctx)
		switch {
		case err != nil:
			return err
		case m.Last.Number == 0:
			return fault.Lastingf("the stream %s has landed nothing here, so there is nothing to rebuild", c.Name)
		case !m.IsSettled():
			return fault.Lastingf("the ledger's last entry is not yet in both tables; run an ingest or this again")
		}
		return a.rebuildFrom(ctx, command, f, j, m, inputs)
	})
}

func (a *app) rebuildFrom(ctx context.Context, command *cobra.Command, f *rebuildFlags, old *job.Job, m icebergio.Moment, inputs job.Inputs) error {
	c, store := new(*old.Stream.Contract), past.StoreOf(old.Stream)
	original := c.Ledger()
	c.Tables.Facts, c.Tables.DeadLetters, c.Tables.Ledger = c.Tables.Facts+f.suffix, c.Tables.DeadLetters+f.suffix, strings.TrimSuffix(original, "_ledger")+f.suffix+"_ledger"
	f.prepare = func(_ context.Context, sink *icebergio.Sink) error {
		sink.Lake, sink.RebuildOf = old.Stream.Sink.Lake, original
		return nil
	}
	look := f.setup
	look.dryRun = true
	err := look.open(ctx, c, a.Stop, func(ctx context.Context, j *job.Job) error {
		if err := checkErasures(j, m); err != nil {
			return err
		}
		gone, err := j.Gone(ctx, m.State, inputs)
		if err == nil && gone != nil && !f.acceptGap {
			return errors.Join(troubleError(gone), fault.Lastingf("nothing was rebuilt, since the new table would lack those events; --accept-gap goes on without them"))
		}
		return err
	})
	if err != nil {
		return err
	}
	if f.dryRun {
		scratch, err := os.MkdirTemp("", "sluice-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		known, err := store.Load(ctx)
		if store.Folder = "file://" + scratch; err == nil {
			err = store.Save(ctx, known)
		}
		if err != nil {
			return err
		}
	} else if err := m.Ledger.SetProperties(ctx, iceberg.Properties{icebergio.RelativePrefix + c.Ledger(): "rebuild"}); err != nil {
		return err
	}
	if err := store.SaveClosed(ctx, old.Stream, m.Letters); err != nil {
		return err
	}
	return f.open(ctx, c, a.Stop, func(ctx context.Context, j *job.Job) error {
		s := a.newSummary(command, j, &f.setup)
		hide := a.showProgress(ctx, j, true)
		err := j.Rebuild(ctx, m.State, inputs, store)
		hide()
		if err == nil && !f.acceptGap {
			err = errors.Join(troubleError(j.Report.Troubles), checkCompaction(j, m.State))
		}
		return errors.Join(err, s.ofRebuild(ctx, m.Totals, err))
	})
}

// checkErasures refuses to go on with new tables that may have events which were erased since they were begun.
func checkErasures(j *job.Job, old icebergio.Moment) (err error) {
	j.Stream.Peek(func(state *ledger.State) {
		if state.Last.Number > 0 && state.Last.Began.Before(old.Last.Fence) {
			err = fault.Lastingf("%s was begun before the last erasure, so it may have those events; drop its three tables, and rebuild with another --suffix", j.Stream.Contract.Tables.Facts)
		}
	})
	return err
}

// checkCompaction notices a topic that has dropped records from within its offsets.
func checkCompaction(j *job.Job, of *ledger.State) (err error) {
	j.Stream.Peek(func(state *ledger.State) {
		for _, t := range of.Sorted("kafka://") {
			if own := state.Tracks[t.Key]; own != nil && !j.Stream.Sink.DryRun && own.Counts().Events < t.Counts().Events {
				err = errors.Join(err, fault.Lastingf("%s gave %d events, and once gave %d, as if it was compacted; --accept-gap accepts that", t.URI, own.Counts().Events, t.Counts().Events))
			}
		}
	})
	return err
}

// ofRebuild is ofIngest, with the way to the new tables.
func (s *summary) ofRebuild(ctx context.Context, old batch.Counts, failure error) error {
	c := s.job.Stream.Contract
	s.tables = map[string]string{"facts": c.Tables.Facts, "dead_letters": c.Tables.DeadLetters, "ledger": c.Ledger()}
	if err := s.ofIngest(ctx, false, failure); err != nil || failure != nil || s.setup.json || s.setup.dryRun {
		return err
	}
	s.text.Reset()
	if r := &s.job.Report; r.Recovered+r.Discarded > 0 {
		s.printf("As in the old tables since the last rebuild, %s recovered and %s discarded.\n", counted(r.Recovered, "dead letter"), humanize.Comma(r.Discarded))
	}
	for _, t := range s.job.Report.Troubles {
		s.printf("LEFT OUT: %s: %s\n", terminal.Escape(t.Source), terminal.Escape(t.Message))
	}
	if totals, err := s.job.Totals(ctx); err == nil && totals.Events < old.Events {
		s.printf("The new tables have %s of the old ones' %s.\n", humanize.Comma(totals.Events), counted(old.Events, "event"))
	}
	s.printf("\nTo go on with the new tables, stop the ingest, run this once more, and write in %s:\n  tables: {facts: %s, dead_letters: %s, ledger: %s}\n",
		terminal.Escape(c.File), c.Tables.Facts, c.Tables.DeadLetters, c.Ledger())
	return s.print()
}
