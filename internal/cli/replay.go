package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

type replayFlags struct {
	pickedFlags
	repair            repair.Repair
	all, allowReorder bool
}

func (a *app) replayCommand() *cobra.Command {
	f := replayFlags{pickedFlags: pickedFlags{setup: setup{mode: stream.Update}}}
	command := &cobra.Command{
		Use:   "replay CONTRACT",
		Short: "Parse open dead letters again and land those that now pass",
		Long: `Parse open dead letters again, with the contract as it is now, and land those
that pass. Each row is updated in place: no event lands twice, and one that
fails again stays one dead letter.

A repair changes a copy of the payload first; the original is kept. What it
lands cannot be taken back, so it needs a pick or --all. Try it with --dry-run.`,
		Example: `  sluice replay orders.yaml
  sluice replay orders.yaml --since 2h --type SCHEMA_VIOLATION
  sluice replay orders.yaml --fingerprint 3fa85f64c2b1 --jq '.event_ts *= 1000' --dry-run --show 3
  sluice replay orders.yaml --type PARSE_ERROR --replace ',\s*}$' --with '}'`,
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.replay(command, &f, args[0]) },
	}
	f.registerRunner(command)
	f.registerDryRun(command)
	f.registerShow(command)
	f.registerPicks(command)
	flags := command.Flags()
	flags.BoolVar(&f.all, "all", false, "let a repair apply to every open dead letter")
	flags.BoolVar(&f.allowReorder, "allow-reorder", false, "land also the events that the contract's entity would hold back")
	flags.StringVar(&f.repair.JQ, "jq", "", "repair each payload with a jq `EXPR`")
	flags.StringVar(&f.repair.Replace, "replace", "", "repair each payload by replacing a `REGEX` (Go's syntax), before any --jq")
	flags.StringVar(&f.repair.With, "with", "", "the `TEXT` for --replace; $1 is its first group")
	return command
}

func (f *replayFlags) check(command *cobra.Command, pick deadletter.Pick) error {
	given := command.Flags().Changed
	switch {
	case given("replace") != given("with"):
		return fault.Usagef("--replace and --with go together; to delete what matches, give --with ''")
	case given("replace") && f.repair.Replace == "", given("jq") && f.repair.JQ == "":
		return fault.Usagef("the repair is empty")
	case f.repair.IsSet() && !pick.IsSet() && !f.all && !f.dryRun:
		return fault.Usagef("a repair cannot be undone, so say what it is for: %s", pickChoices)
	}
	if _, err := f.repair.Compile(); err != nil {
		return fault.Usagef("%w", err)
	}
	return nil
}

func (a *app) replay(command *cobra.Command, f *replayFlags, file string) error {
	check := func(pick *deadletter.Pick) error { return f.check(command, *pick) }
	return a.withPick(command, &f.pickedFlags, file, check, func(ctx context.Context, run *driver.Run, pick deadletter.Pick) error {
		s := a.newSummary(command, run, &f.setup)
		hide := a.showProgress(ctx, run, true)
		err := replay.Run(ctx, run, deadletter.Request{Pick: pick, Repair: f.repair, AllowReorder: f.allowReorder})
		hide()
		return errors.Join(err, s.ofReplay(ctx, err))
	})
}
