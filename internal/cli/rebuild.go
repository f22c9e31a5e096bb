package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/audit"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

type rebuildFlags struct {
	setup
	suffix                 string
	acceptGap, sourcesOnly bool
}

func (a *app) rebuildCommand() *cobra.Command {
	var f rebuildFlags
	command := &cobra.Command{
		Use:   "rebuild CONTRACT [SOURCE...]",
		Short: "Make new tables from the sources or the archive",
		Long: `Read all that the stream has landed again, with the contract as it is now, into
new tables beside the old ones. Past repairs, discards, erasures and accepted
deletes are applied again. It refuses if a range is gone, or if the tables have
rows of other streams or programs. The old tables stay as they are; run it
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
	command.Flags().BoolVar(&f.sourcesOnly, "sources-only", false, "go on without the rows of other streams and programs")
	return command
}

func (a *app) rebuild(command *cobra.Command, f *rebuildFlags, file string, names []string) error {
	c, inputs, err := a.loadWithSources(command, &f.setup, file, names)
	switch {
	case err != nil:
		return err
	case !contract.IsSuffix(f.suffix):
		return fault.Usagef("--suffix becomes part of a table's name; use letters, digits, _ and -")
	case f.detach:
		return fault.Usagef("a rebuild compares its result with the old ledger, so it cannot --detach")
	}
	// A wrong type is one reason for a rebuild.
	old := setup{deployment: f.deployment, rehearsal: rehearsal{dryRun: true}, mode: stream.Inspect}
	old.runner, old.runnerOptions = "direct", nil
	return a.withRun(command.Context(), c, &old, func(ctx context.Context, run *driver.Run) error {
		m, err := run.Stream.Snapshot(ctx)
		switch {
		case err != nil:
			return err
		case m.Last.Number == 0:
			return fault.Permanentf("the stream %s has landed nothing here, so there is nothing to rebuild", c.Name)
		case !m.IsSettled() && !m.IsStuck():
			return fault.Permanentf("the ledger's last entry is not yet in all its tables; run an ingest or this again")
		}
		return a.rebuildFrom(ctx, command, f, run, m, inputs)
	})
}

func (a *app) rebuildFrom(
	ctx context.Context, command *cobra.Command, f *rebuildFlags, old *driver.Run, m stream.Snapshot, inputs sources.Inputs,
) error {
	c, store, original := old.Stream.Contract.Rebuilt(f.suffix), outcomes.StoreOf(old.Stream), old.Stream.Contract.Ledger()
	f.prepare = func(_ context.Context, spec *stream.Spec) error {
		spec.Lake, spec.RebuildOf = old.Stream.Spec().Lake, original
		return nil
	}
	if err := checkRebuild(ctx, a.Stop, f, c, m, inputs); err != nil {
		return err
	}
	hide := a.showProgress(ctx, old, true)
	changes, err := audit.FindChanges(ctx, old, m, inputs)
	hide()
	if err != nil {
		return err
	}
	if err := refusalOf(changes, m); err != nil && !f.sourcesOnly {
		return err
	}
	if f.dryRun {
		scratch, err := os.MkdirTemp("", "sluice-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		known, err := store.Load()
		if err != nil {
			return err
		}
		changes.Deleted.AddAll(known)
		store.Folder = "file://" + scratch
	} else if err := m.NoteRebuild(ctx, c.Ledger()); err != nil {
		return err
	}
	done, err := savePast(ctx, old.Stream, m, store, changes.Deleted)
	if err != nil {
		return err
	}
	return f.open(ctx, c, a.Stop, func(ctx context.Context, run *driver.Run) error {
		s := a.newSummary(command, run, &f.setup)
		hide := a.showProgress(ctx, run, true)
		err := reread.Rebuild(ctx, run, m.State, inputs, done)
		hide()
		if err == nil && !f.acceptGap {
			err = errors.Join(joinSourceErrors(run.Report.SourceErrors), checkCompaction(run, m.State))
		}
		if err == nil {
			err = errors.Join(reread.AcceptGaps(ctx, run, m.State), checkNoErasureSince(ctx, old, m))
		}
		return errors.Join(err, s.ofRebuild(ctx, m, changes, err))
	})
}

// savePast puts all that was done to the stream's events into a store, where a rebuild's workers find it.
func savePast(
	ctx context.Context, old *stream.Stream, m stream.Snapshot, store outcomes.Store, more *outcomes.Set,
) (outcomes.History, error) {
	kept, err := old.KeptContracts(m)
	if err != nil {
		return outcomes.History{}, err
	}
	done := outcomes.History{Store: store, Earlier: old.Contract.WithRetiredRepairs(kept)}
	tasks, err := m.LetterFiles(ctx)
	if err != nil {
		return done, err
	}
	ifOpen := ""
	if len(done.Earlier) > 0 {
		ifOpen = outcomes.Failed
	}
	return done, errors.Join(store.Save(more), store.SaveLetters(ctx, old, m.Letters, tasks, ifOpen))
}

// ofRebuild is ofIngest, with the way to the new tables.
func (s *summary) ofRebuild(ctx context.Context, old stream.Snapshot, changes audit.Changes, failure error) error {
	c := s.run.Stream.Contract
	s.tables = map[string]string{"facts": c.Tables.Facts, "dead_letters": c.Tables.DeadLetters, "ledger": c.Ledger()}
	if c.Routing != nil {
		s.tables["facts"] = c.Routing.DefaultTable
	}
	s.tables["suffix"] = c.Tables.Suffix
	maps.DeleteFunc(s.tables, func(_, name string) bool { return name == "" })
	if err := s.ofIngest(ctx, false, failure); err != nil || failure != nil || s.setup.json || s.setup.dryRun {
		return err
	}
	s.text.Reset()
	if r := &s.run.Report; r.Recovered+r.Discarded > 0 {
		s.printf("As in the old tables since the last rebuild, %s recovered and %s discarded.\n",
			counted(r.Recovered, "dead letter"), humanize.Comma(r.Discarded))
	}
	for _, t := range s.run.Report.SourceErrors {
		s.printf("LEFT OUT: %s: %s\n", display.Escape(t.Source), display.Escape(t.Message))
	}
	for _, line := range leftOut(changes, old) {
		s.printf("LEFT OUT: %s\n", line)
	}
	if totals, err := s.run.Stream.Totals(ctx); err == nil && totals.Events < old.Totals.Events {
		s.printf("The new tables have %s of the old ones' %s.\n", humanize.Comma(totals.Events), counted(old.Totals.Events, "event"))
	}
	var keys []string
	for _, key := range []string{"facts", "dead_letters", "ledger", "suffix"} {
		if s.tables[key] != "" {
			keys = append(keys, key+": "+s.tables[key])
		}
	}
	s.printf("\nTo go on with the new tables, stop the ingest, run this once more, and write in %s:\n  tables: {%s}\n",
		display.Escape(c.File), strings.Join(keys, ", "))
	return s.print()
}
