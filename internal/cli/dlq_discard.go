package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

type discardFlags struct {
	pickedFlags
	all    bool
	reason string
}

func (a *app) dlqDiscardCommand() *cobra.Command {
	f := discardFlags{pickedFlags: pickedFlags{setup: setup{mode: stream.Update}}}
	command := &cobra.Command{
		Use:   "discard CONTRACT",
		Short: "Close dead letters that will never be facts",
		Long: `Close open dead letters for good. Their rows and payloads stay, with the reason,
but no replay takes them. That cannot be undone, so it needs a pick or --all.`,
		Example:           `  sluice dlq discard orders.yaml --fingerprint 3fa85f64c2b1 --reason 'a crawler' --dry-run`,
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			return a.withPick(command, &f.pickedFlags, args[0], f.check, func(ctx context.Context, run *driver.Run, pick deadletter.Pick) error {
				s := a.newSummary(command, run, &f.setup)
				hide := a.showProgress(ctx, run, true)
				err := replay.Discard(ctx, run, pick, strings.ToValidUTF8(f.reason, "\ufffd"))
				hide()
				return errors.Join(err, s.ofDiscard(ctx, err))
			})
		},
	}
	f.registerRunner(command)
	f.registerDryRun(command)
	f.registerPicks(command)
	command.Flags().BoolVar(&f.all, "all", false, "discard every open dead letter")
	command.Flags().StringVar(&f.reason, "reason", "", "the `TEXT` that their rows get as their resolution")
	return command
}

func (f *discardFlags) check(pick *deadletter.Pick) error {
	switch {
	case !pick.IsSet() && !f.all:
		return fault.Usagef("a discard cannot be undone, so say what it is for: %s", pickChoices)
	case strings.TrimSpace(f.reason) == "":
		return fault.Usagef("say why, with --reason; each row keeps it")
	}
	return nil
}
