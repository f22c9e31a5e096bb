package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/stream"
)

type checkFlags struct {
	setup
	sourceFlags
}

// withoutTables is the setup of a command that reads only sources.
var withoutTables = setup{rehearsal: rehearsal{dryRun: true}, mode: stream.Offline}

func (a *app) checkCommand() *cobra.Command {
	f := checkFlags{setup: withoutTables}
	command := &cobra.Command{
		Use:   "check CONTRACT [SOURCE...]",
		Short: "Give ingest's verdicts and write nothing; exit 3 if any event fails",
		Long: `Parse all of the sources as ingest would, and write nothing. It needs no tables
and ignores what has been ingested, so it suits CI and trying out a change.
So it does not know the columns that earlier events have added, as ingest --dry-run does.
Any dead letter is exit 3. With no source named or set, it checks only the contract.`,
		Example: `  sluice check orders.yaml testdata/
  sluice check orders.yaml kafka://localhost:9092/orders --start 1h --show 3`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.check(command, &f, args[0], args[1:]) },
	}
	f.register(command)
	f.registerShow(command)
	f.registerSources(command)
	return command
}

func (a *app) check(command *cobra.Command, f *checkFlags, file string, names []string) error {
	c, err := loadContract(command, &f.deployment, file)
	if err != nil {
		return err
	}
	inputs, err := f.inputs(a, c, sourcesOf(c, names, ""), &f.setup)
	if err != nil {
		return err
	}
	return a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, run *driver.Run) (err error) {
		s := a.newSummary(command, run, &f.setup)
		if len(inputs.Names) > 0 {
			inputs.Remarks = &s.files
			hide := a.showProgress(ctx, run, true)
			err = ingest.Run(ctx, run, ingest.Options{Inputs: inputs})
			hide()
		}
		err = errors.Join(joinSourceErrors(run.Report.SourceErrors), err)
		if err = errors.Join(err, s.ofIngest(ctx, len(inputs.Names) == 0, err)); err == nil && run.Report.DeadLetters > 0 {
			return fault.Checkf("%s would fail", counted(run.Report.DeadLetters, "event"))
		}
		return err
	})
}
