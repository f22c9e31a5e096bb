package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/audit"
)

type auditFlags struct {
	setup
	watchFlags
	deep, accept bool
}

func (a *app) auditCommand() *cobra.Command {
	f := auditFlags{setup: forLooking}
	command := &cobra.Command{
		Use:   "audit CONTRACT [SOURCE...]",
		Short: "Prove that sources, archive, ledger and tables agree; exit 3 if not",
		Long: `Check that the ledger's ranges have no gap or overlap, that its counts add up,
that every file is there, and that the tables hold the rows that it says. What
has yet to land and is still there is lag, and no problem. It writes nothing.

The ledger knows where files are. Name a topic, here or in the contract, to have it checked too.

--follow is for a stream that a detached job ingests. It also does upkeep, unless --maintain-every is 0.`,
		Example: `  sluice audit orders.yaml
  sluice audit orders.yaml kafka://localhost:9092/orders --deep`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.audit(command, &f, args[0], args[1:]) },
	}
	f.register(command)
	f.registerWatch(command)
	command.Flags().BoolVar(&f.follow, "follow", false,
		"keep watching until interrupted: audits, upkeep, alerts and metrics, as beside an ingest")
	command.Flags().BoolVar(&f.deep, "deep", false, "also read the sources again, and look for each event's row")
	command.Flags().BoolVar(&f.accept, "accept", false,
		"record the losses and differences that it finds, so that later audits tell only of new ones")
	return command
}

func (a *app) audit(command *cobra.Command, f *auditFlags, file string, names []string) error {
	c, inputs, err := a.loadWithSources(command, &f.setup, file, names)
	if err := cmp.Or(err, f.checkWatch(command, &f.setup)); err != nil {
		return err
	} else if f.follow {
		return a.followAudit(command.Context(), f, c, inputs)
	}
	var report *audit.Report
	// Outages are retried out here, since a file that is gone is an answer.
	retryFor := f.retryFor
	f.command = []string{"audit", "--accept"}
	f.dryRun, f.acceptsDrops, f.retryFor = !f.accept, f.accept, min(f.retryFor, 0)
	err = fault.Retry(command.Context(), retryFor, func() error {
		err := a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, run *driver.Run) (err error) {
			report, err = a.auditOnce(ctx, run, f, inputs)
			return err
		})
		if damaged := audit.OfError(err); damaged != nil {
			report, err = damaged, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if f.json {
		err = a.printJSON(report)
	} else {
		_, err = fmt.Fprint(a.Stdout, describeAudit(report, len(inputs.Names) > 0))
	}
	if err == nil && !report.OK {
		return fault.Checkf("the audit of %s has failed", c.Name)
	}
	return err
}

func (a *app) auditOnce(ctx context.Context, run *driver.Run, f *auditFlags, inputs sources.Inputs) (*audit.Report, error) {
	report, err := a.runAudit(ctx, run, inputs, f.deep)
	if err != nil || !f.accept || report.OK && !report.HasUntracedDeletes() {
		return report, err
	}
	found := report.Problems
	if err := report.Accept(ctx); err != nil {
		return nil, err
	}
	if report, err = audit.Quick(ctx, run, inputs); err != nil {
		return nil, err
	}
	if f.deep || report.HasUntracedDeletes() {
		hide := a.showProgress(ctx, run, true)
		err = report.AcceptRows(ctx, inputs)
		hide()
		if err != nil {
			return nil, err
		}
		if report, err = a.runAudit(ctx, run, inputs, f.deep); err != nil {
			return nil, err
		}
	}
	for _, problem := range found {
		if !slices.Contains(report.Problems, problem) {
			report.Notes = append(report.Notes, "accepted: "+problem)
		}
	}
	return report, nil
}

func (a *app) runAudit(ctx context.Context, run *driver.Run, inputs sources.Inputs, isDeep bool) (*audit.Report, error) {
	report, err := audit.Quick(ctx, run, inputs)
	if err != nil || !isDeep {
		return report, err
	}
	defer a.showProgress(ctx, run, true)()
	return report, report.Deep(ctx, inputs)
}

func describeAudit(r *audit.Report, hasSources bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s = %s + %s + %s discarded + %s skipped\n", counted(r.Events, "event"), counted(r.Facts, "fact"),
		counted(r.Open, "open dead letter"), humanize.Comma(r.Discarded), humanize.Comma(r.Skipped))
	if r.Erased+r.Removed > 0 {
		fmt.Fprintf(&out, "Erasure and retention have removed %s and %s.\n",
			counted(r.Erased, "fact"), counted(r.Removed, "closed dead letter"))
	}
	for _, lag := range r.Lag {
		fmt.Fprintf(&out, "Lag: %s %s of %s have yet to land, and are still there.\n",
			humanize.Comma(lag.Amount), lag.Unit, display.Escape(lag.Source))
	}
	listLines(&out, "Note: ",
		slices.DeleteFunc(slices.Clone(r.Notes), func(note string) bool { return slices.Contains(r.Unchecked, note) }))
	listLines(&out, "Not checked: ", r.Unchecked)
	listLines(&out, "PROBLEM: ", r.Problems)
	if !r.OK {
		return out.String()
	}
	verdict := "All agrees."
	if r.IsPartial {
		verdict = "No problem was found, but not all could be checked."
	}
	if !hasSources {
		out.WriteString("No source was named, so this covers what has landed or was received. Name the sources to learn what has not.\n")
	}
	fmt.Fprintf(&out, "%s %s checked", verdict, counted(int64(r.Files), "file"))
	if r.Compared > 0 {
		fmt.Fprintf(&out, ", and %s read again", counted(r.Compared, "event"))
	}
	return out.String() + ".\n"
}
