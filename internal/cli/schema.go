package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/format"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the contract's JSON Schema, for editors",
		Example: "  sluice schema > contract.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := a.Stdout.Write(contract.EditorSchema(format.Names()))
			return err
		},
	}
}
