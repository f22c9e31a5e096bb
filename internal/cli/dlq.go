package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

func (a *app) dlqCommand() *cobra.Command {
	command := &cobra.Command{Use: "dlq", Short: "Find the causes and cures of dead letters, look at them, or discard them"}
	command.AddCommand(a.dlqSummaryCommand(), a.dlqListCommand(), a.dlqShowCommand(), a.dlqDiscardCommand())
	return command
}

// forLooking is the setup of a command that only reads the tables.
var forLooking = setup{rehearsal: rehearsal{dryRun: true}, mode: stream.Update}

// pickedFlags are the flags of a command on picked dead letters.
type pickedFlags struct {
	setup
	pickFlags
}

// withPick opens a contract's stream, once check, which may be nil, has accepted the pick.
func (a *app) withPick(
	command *cobra.Command, f *pickedFlags, file string, check func(*deadletter.Pick) error, use func(context.Context, *driver.Run, deadletter.Pick) error,
) error {
	c, err := loadContract(command, &f.deployment, file)
	if err != nil {
		return err
	}
	pick, err := f.pick(command)
	if err == nil && check != nil {
		err = check(&pick)
	}
	if err != nil {
		return err
	}
	return a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, run *driver.Run) error { return use(ctx, run, pick) })
}
