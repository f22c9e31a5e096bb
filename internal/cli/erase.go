package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/erase"
	"github.com/sluice/sluice/internal/stream"
)

type eraseFlags struct {
	setup
	values, texts []string
	reason        string
}

func (a *app) eraseCommand() *cobra.Command {
	f := eraseFlags{setup: setup{mode: stream.Update}}
	command := &cobra.Command{
		Use:   "erase CONTRACT [SOURCE...]",
		Short: "Remove one person's events from every copy that sluice keeps",
		Long: `Remove the events that have a column's value, or a text anywhere in their
payload, from facts, dead letters, the archive, oversize files and older
snapshots; also from a rebuild's tables, and from streams that share the fact
table. It reads the sources again, so that no rebuild brings them back, and
lists the copies that it cannot reach. It cannot be undone: try --dry-run first.

The ledger knows where files are. Name each topic, here or in the contract.`,
		Example:           `  sluice erase orders.yaml --where user_id=u-17 --text jo@example.com --reason 'request 4711' --dry-run`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.erase(command, &f, args[0], args[1:]) },
	}
	f.register(command)
	f.registerDryRun(command)
	command.Flags().StringArrayVar(&f.values, "where", nil, "erase the events with `COLUMN=VALUE`; may be repeated, and any match counts")
	command.Flags().StringArrayVar(&f.texts, "text", nil, "erase the events with `TEXT` in their payload, key or headers; may be repeated")
	command.Flags().StringVar(&f.reason, "reason", "", "the `TEXT` that the stream's history keeps; it should not name the person")
	return command
}

func (a *app) erase(command *cobra.Command, f *eraseFlags, file string, names []string) error {
	c, inputs, err := a.loadWithSources(command, &f.setup, file, names)
	if err != nil {
		return err
	}
	if strings.TrimSpace(f.reason) == "" {
		return fault.Usagef("say why, with --reason; the stream's history keeps it")
	}
	f.command = []string{"erase", "--reason", strings.ToValidUTF8(f.reason, "\ufffd")}
	return a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, run *driver.Run) error {
		subject, err := erase.NewSubject(c, run.Stream.LastSnapshot(), f.values, f.texts)
		if err == nil {
			err = subject.CheckErasable()
		}
		if err != nil {
			return err
		} else if subject.IsIn(f.reason) {
			return fault.Usagef("the reason is kept, so it must not hold what is to be erased")
		}
		hide := a.showProgress(ctx, run, true)
		r, err := erase.Run(ctx, run, inputs, subject, f.dryRun)
		hide()
		var out strings.Builder
		fmt.Fprintf(&out, "Erased   %s, %s, %s, %s\n", counted(r.Facts, "fact"), counted(r.DeadLetters, "dead letter"),
			counted(r.Archived, "archived record"), counted(int64(r.Oversize), "oversize file"))
		switch {
		case err == nil && r.Facts+r.DeadLetters+r.Archived == 0 && r.Oversize == 0 && len(r.OtherTables) == 0:
			out.WriteString("Nothing matched in the tables or the archive.\n")
		case f.dryRun:
			out.WriteString("Deleted  the older files that have them, and with those all snapshots of their table but the current one\n")
		}
		if !f.dryRun {
			fmt.Fprintf(&out, "Deleted  %s, and %s, those of the ledger included\n",
				counted(int64(r.Files), "older file"), counted(int64(r.Snapshots), "snapshot"))
		}
		for _, name := range slices.Sorted(maps.Keys(r.OtherTables)) {
			rows := r.OtherTables[name]
			fmt.Fprintf(&out, "Also     %s and %s of the stream with the table %s\n",
				counted(rows.Facts, "fact"), counted(rows.DeadLetters, "dead letter"), display.Escape(name))
		}
		if r.NearMatches > 0 {
			fmt.Fprintf(&out, "Left     %s with the value somewhere else than in its field; --text takes such events too\n",
				counted(r.NearMatches, "event"))
			listLines(&out, "         ", r.NearPlaces)
		}
		listLines(&out, "Out of reach: ", r.Unreachable)
		return errors.Join(err, a.printReport(&f.setup, r, out.String()))
	})
}
