package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/publish"
	"github.com/sluice/sluice/internal/ops/backfill"
	"github.com/sluice/sluice/internal/stream"
)

type backfillFlags struct {
	setup
	since, until, maxFailureRate string
}

func (a *app) backfillCommand() *cobra.Command {
	f := backfillFlags{setup: setup{mode: stream.Update}}
	command := &cobra.Command{
		Use:   "backfill CONTRACT [SOURCE...]",
		Short: "Parse landed events again, and replace their rows in the same tables",
		Long: `Parse the stream's facts again from their sources, with the contract as it is now,
and replace their rows in one commit. An event that now fails becomes a dead
letter. Past repairs, erasures and other writers' rows stay. Where a source is
gone, a row is kept, and its null columns are filled from _unknown.

The ledger knows where files are. Name each topic, here or in the contract, and
the folder of any file that has moved.`,
		Example:           `  sluice backfill orders.yaml --since 2024-05-01 --until 2024-05-02 --dry-run`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.backfill(command, &f, args[0], args[1:]) },
	}
	f.registerRunner(command)
	f.registerDryRun(command)
	f.registerShow(command)
	must(command.Flags().MarkHidden("detach"))
	command.Flags().StringVar(&f.since, "since", "",
		"take the rows whose partition's column is at or after a `TIME`: a date (UTC), RFC 3339, or an age")
	command.Flags().StringVar(&f.until, "until", "", "take the rows before a `TIME`")
	command.Flags().StringVar(&f.maxFailureRate, "max-failure-rate", "",
		"exit 3 rather than make dead letters of a larger `SHARE` of the rows, such as 1%")
	return command
}

func (f *backfillFlags) within(command *cobra.Command) (r backfill.Range, err error) {
	f.command = []string{"backfill"}
	for _, bound := range []struct {
		flag, text string
		time       *time.Time
	}{{"since", f.since, &r.Since}, {"until", f.until, &r.Until}} {
		if !command.Flags().Changed(bound.flag) { // an empty one must not widen the range
			continue
		}
		if *bound.time, err = parseTime("--"+bound.flag, bound.text, time.Now()); err != nil {
			return r, err
		}
		f.command = append(f.command, "--"+bound.flag, instantText(*bound.time))
	}
	if !r.Until.IsZero() && !r.Since.Before(r.Until) {
		return r, fault.Usagef("--since must be before --until; for one day, give that day and the next")
	} else if f.detach {
		return r, fault.Usagef("a backfill commits once its job has ended, so it cannot --detach")
	}
	return r, nil
}

func (a *app) backfill(command *cobra.Command, f *backfillFlags, file string, names []string) error {
	within, err := f.within(command)
	if err != nil {
		return err
	}
	c, inputs, err := a.loadWithSources(command, &f.setup, file, names)
	if err != nil {
		return err
	}
	f.prepare = func(_ context.Context, spec *stream.Spec) error {
		spec.IsBackfill = true
		return limitFailures(spec, f.maxFailureRate)
	}
	return a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, run *driver.Run) error {
		s, hide := a.newSummary(command, run, &f.setup), a.showProgress(ctx, run, true)
		var r backfill.Report
		err := publish.During(ctx, run, false, func() (err error) {
			r, err = backfill.Run(ctx, run, inputs, within)
			return err
		})
		hide()
		return errors.Join(err, s.ofBackfill(ctx, r, err))
	})
}

func (s *summary) ofBackfill(ctx context.Context, kept backfill.Report, failure error) error {
	r := &s.run.Report
	if r.SourceErrors = kept.Gone; s.setup.json {
		return s.printJSON(struct {
			Replaced    int64 `json:"replaced"`
			DeadLetters int64 `json:"dead_letters"`
			Skipped     int64 `json:"skipped"`
			Kept        int64 `json:"kept"`
			Filled      int64 `json:"filled"`
			common
		}{r.Facts, r.DeadLetters, r.Skipped, kept.Kept, kept.Filled, s.common(failure)})
	}
	switch {
	case r.Events+kept.Kept == 0 && failure != nil: // that says it all
	case r.Events+kept.Kept == 0:
		s.printf("No row is in the range.\n")
	case failure == nil || r.Events > 0:
		s.headline("Backfilled", "Would backfill", r.Events+kept.Kept, "row")
		s.count(r.Facts, "replaced", s.factTables())
		s.factsByTable()
		s.count(r.DeadLetters, plural(r.DeadLetters, "dead letter"), s.run.Stream.Contract.Tables.DeadLetters)
		if r.Skipped > 0 {
			s.count(r.Skipped, "skipped", byName(s.run.Stream.Contract.Skips, r.Skips))
		}
		if kept.Kept > 0 {
			s.count(kept.Kept, "kept",
				"their events cannot be read again, or are another writer's; "+
					counted(kept.Filled, "row")+" filled from _unknown, or hashed")
		}
	}
	for _, gone := range kept.Gone[:min(len(kept.Gone), sourceErrorsShown)] {
		s.printf("Not read: %s: %s\n", display.Escape(gone.Source), display.Escape(gone.Message))
	}
	return s.finish(ctx, failure)
}
