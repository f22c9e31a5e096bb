package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/job"
)

type checkFlags struct {
	setup
	sourceFlags
}

// withoutTables is the setup of a command that reads only sources.
var withoutTables = setup{rehearsal: rehearsal{dryRun: true}, noTables: true}

func (a *app) checkCommand() *cobra.Command {
	f := checkFlags{setup: withoutTables}
	command := &cobra.Command{
		Use:   "check CONTRACT [SOURCE...]",
		Short: "Give ingest's verdicts and write nothing; exit 3 if any event fails",
		Long: `Parse all of the sources as ingest would, and write nothing. It needs no tables
and ignores what has been ingested, so it suits CI and trying out a change.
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
	return a.withJob(command, c, &f.setup, func(ctx context.Context, j *job.Job) (err error) {
		s := a.newSummary(command, j, &f.setup)
		if len(inputs.Names) > 0 {
			inputs.Remarks = &s.files
			hide := a.showProgress(ctx, j, true)
			err = j.IngestInputs(ctx, inputs)
			hide()
		}
		err = errors.Join(troubleError(j.Report.Troubles), err)
		if err = errors.Join(err, s.ofIngest(ctx, len(inputs.Names) == 0, err)); err == nil && j.Report.DeadLetters > 0 {
			return fault.Checkf("%s would fail", counted(j.Report.DeadLetters, "event"))
		}
		return err
	})
}
