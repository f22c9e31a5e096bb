package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/round/progress"
)

type collectFlags struct {
	setup
	sourceFlags
	listenFlags
	commitEvery time.Duration
}

func (a *app) collectCommand() *cobra.Command {
	var f collectFlags
	command := &cobra.Command{
		Use:   "collect CONTRACT [SOURCE...]",
		Short: "Receive events into the archive only; it needs no catalog",
		Long: `Receive HTTP, Pub/Sub, a topic or standard input into the archive, and land
nothing. It goes on while the catalog is down. An ingest with no source lands
what the archive holds.`,
		Example: `  sluice collect orders.yaml --listen 127.0.0.1:8080
  sluice collect orders.yaml pubsub://shop/orders --follow --warehouse gs://lake/warehouse`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.collect(command, &f, args[0], args[1:]) },
	}
	f.register(command)
	f.registerSources(command)
	f.registerListen(command, "", "take HTTP at an `ADDR`, until interrupted")
	command.Flags().BoolVar(&f.follow, "follow", false, "keep going until interrupted")
	command.Flags().DurationVar(&f.commitEvery, "commit-every", 10*time.Second, "how often to seal a segment, or to copy a topic")
	return command
}

func (a *app) collect(command *cobra.Command, f *collectFlags, file string, names []string) error {
	c, err := loadContract(command, &f.deployment, file)
	if err != nil {
		return err
	}
	f.follow, f.ArchiveOnly = f.follow || f.listen != "", true
	inputs, err := f.inputs(a, c, sourcesOf(c, names, f.listen), &f.setup)
	switch {
	case err != nil:
		return err
	case f.commitEvery <= 0:
		return fault.Usagef("--commit-every must be a duration above 0, such as 10s")
	case len(inputs.Names) == 0 && f.listen == "":
		return fault.Usagef(
			"name what to collect: --listen ADDR, pubsub://PROJECT/SUBSCRIPTION, kafka://HOST:PORT/TOPIC, or - for standard input")
	case inputs.HasFiles():
		return fault.Usagef("files can be read again, so they need no archive; ingest them")
	}
	spec, err := f.spec(c)
	if err != nil {
		return err
	} else if spec.Lake.Warehouse == "" {
		return fault.Usagef("without its catalog, collect cannot know where the archive is; give --warehouse, and the same to ingest")
	}
	ctx, cancel := context.WithCancel(progress.With(command.Context(), &progress.Run{}))
	defer cancel()
	go a.windDown(ctx, cancel, f.follow)
	if err := a.takeHTTP(ctx, &f.listenFlags, c, &inputs); err != nil {
		return err
	}
	records, sourceErrors, err := ingest.Collect(ctx, spec, c, ingest.Options{Inputs: inputs, CommitEvery: f.commitEvery}, a.Stop)
	err = errors.Join(joinSourceErrors(sourceErrors), err)
	if f.json {
		return errors.Join(err, a.printJSON(map[string]int64{"records": records}))
	}
	_, printErr := fmt.Fprintf(a.Stdout, "Collected %s. To land what the archive holds:\n  %s\n",
		counted(records, "record"), f.CommandLine(c, "ingest", "--archive"))
	return errors.Join(err, printErr)
}
