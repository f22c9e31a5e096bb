package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/stream"
)

func (a *app) contractCommand() *cobra.Command {
	s := setup{rehearsal: rehearsal{dryRun: true}, mode: stream.Inspect}
	command := &cobra.Command{
		Use:   "contract CONTRACT",
		Short: "Print the contract with the columns and routes that events have added",
		Long: `Print the contract with a field for each column that "unknown: add" has made, and
a route for each table that "others" has made. The text can replace the file, and
is then the place for rules and exact types. It writes nothing.`,
		Example:           "  sluice contract app.yaml > app.new && mv app.new app.yaml",
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			c, err := loadContract(command, &s.deployment, args[0])
			if err != nil {
				return err
			}
			return a.withRun(command.Context(), c, &s, func(_ context.Context, run *driver.Run) error {
				text, err := c.WrittenOut(run.Stream.LastSnapshot().GrownBy(c))
				switch {
				case err != nil:
					return err
				case s.json:
					return a.printJSON(map[string]string{"contract": text})
				}
				_, err = fmt.Fprint(a.Stdout, text)
				return err
			})
		},
	}
	s.register(command)
	return command
}
