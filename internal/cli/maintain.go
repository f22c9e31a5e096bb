package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/maintain"
	"github.com/sluice/sluice/internal/stream"
)

func (a *app) maintainCommand() *cobra.Command {
	s := setup{mode: stream.Update}
	command := &cobra.Command{
		Use:   "maintain CONTRACT",
		Short: "Merge small files, expire snapshots, delete orphans and apply retention",
		Long: `Merge each partition's small files, apply the contract's retention, expire old
snapshots, and delete the files that nothing needs. It is safe beside running
ingests and replays. An ingest with --follow or --listen does it by itself.`,
		Example:           "  sluice maintain orders.yaml --dry-run",
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			c, err := loadContract(command, &s.deployment, args[0])
			if err != nil {
				return err
			}
			return a.withRun(command.Context(), c, &s, func(ctx context.Context, run *driver.Run) error {
				report, err := maintain.Run(ctx, run, maintain.Options{})
				return errors.Join(err, a.printReport(&s, report, describeUpkeep(report)))
			})
		},
	}
	s.register(command)
	s.registerDryRun(command)
	return command
}

func describeUpkeep(r *maintain.Report) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Merged     %s into %s\n", counted(int64(r.Merged), "file"), humanize.Comma(int64(r.Written)))
	fmt.Fprintf(&out, "Retention  %s closed and %s, %s of the archive\n",
		humanize.Comma(r.Closed), counted(r.Open, "open dead letter"), counted(int64(r.Segments), "segment"))
	fmt.Fprintf(&out, "Expired    %s\n", counted(int64(r.Snapshots), "snapshot"))
	fmt.Fprintf(&out, "Deleted    %s; %s in all\n", counted(int64(r.Deleted), "unneeded file"), humanize.IBytes(uint64(r.Bytes)))
	listLines(&out, "Note: ", r.Notes)
	return out.String()
}
