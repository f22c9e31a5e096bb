package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/runners"
)

// deployment is the flags that say where a command runs. They can be set as SLUICE_<FLAG>.
type deployment struct {
	lake.Choice
	detach        bool
	runner        string
	runnerOptions []string
	kafkaConfig   string
	retryFor      time.Duration
	json          bool
	// given is the flags on the command line that find the tables, less any secret.
	given []string
}

var deploymentFlags = []string{
	"warehouse", "catalog", "catalog-option", "catalog-config", "runner", "runner-option", "retry-for", "kafka-config",
}

// register adds the flags of a command that opens the tables.
func (d *deployment) register(command *cobra.Command) {
	d.runner = "direct"
	flags := command.Flags()
	flags.StringVar(&d.Warehouse, "warehouse", "",
		"the `DIR`, s3:// or gs:// URI that holds the tables (without --catalog: ./warehouse, with its catalog.db)")
	flags.StringVar(&d.Catalog, "catalog", "",
		"a `NAME` in .pyiceberg.yaml or .iceberg-go.yaml, a URI (https://, postgresql://), glue or hadoop")
	flags.StringArrayVar(&d.Options, "catalog-option", nil, "a property of the catalog or a store, as `KEY=VALUE`; may be repeated")
	flags.StringVar(&d.File, "catalog-config", "", "a `FILE` like .pyiceberg.yaml, which workers read too; may be on s3:// or gs://")
	flags.StringVar(&d.kafkaConfig, "kafka-config", "", "a properties `FILE` with the TLS and SASL settings of Kafka and its registry")
	flags.DurationVar(&d.retryFor, "retry-for", 30*time.Second, "how long to retry an outage before exit 1")
	flags.BoolVar(&d.json, "json", false, "print the result as one JSON object")
	must(command.MarkFlagDirname("warehouse"))
}

// registerRunner adds the flags of a command that runs a pipeline.
func (d *deployment) registerRunner(command *cobra.Command) {
	d.register(command)
	command.Flags().StringVar(&d.runner, "runner", d.runner, "the Beam runner: "+strings.Join(runners.Names(), ", "))
	command.Flags().StringArrayVar(&d.runnerOptions, "runner-option", nil, "one of Beam's own flags, as `KEY=VALUE`; may be repeated")
	command.Flags().BoolVar(&d.detach, "detach", false, "submit the job to Flink or Dataflow, print its id, and do not wait")
	completeWith(command, "runner", runners.Names())
}

// read completes the flags from the environment.
func (d *deployment) read(command *cobra.Command) error {
	d.noteGiven()
	if err := readEnvironment(command); err != nil {
		return err
	}
	return d.absolute()
}

// readEnvironment sets the deployment flags that the command line leaves unset.
func readEnvironment(command *cobra.Command) error {
	for _, name := range deploymentFlags {
		variable := "SLUICE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		flag, value := command.Flags().Lookup(name), os.Getenv(variable)
		if flag == nil || flag.Changed || value == "" {
			continue
		}
		values := []string{value}
		if flag.Value.Type() == "stringArray" {
			values = strings.Fields(value)
		}
		for _, v := range values {
			if err := command.Flags().Set(name, v); err != nil {
				return fault.Usagef("%s: %w", variable, err)
			}
		}
	}
	return nil
}

func (d *deployment) lakeConfig() (lake.Config, error) {
	if d.retryFor < 0 {
		return lake.Config{}, fault.Usagef("--retry-for cannot be negative")
	}
	return lake.Resolve(d.Choice)
}

func (d *deployment) noteGiven() {
	for _, flag := range [][2]string{
		{"--warehouse", d.Warehouse}, {"--catalog", lake.WithoutPassword(d.Catalog)}, {"--catalog-config", d.File},
	} {
		if flag[1] != "" {
			d.given = append(d.given, flag[:]...)
		}
	}
	for _, option := range d.Options {
		if key, value, _ := strings.Cut(option, "="); lake.IsPublic(key) {
			d.given = append(d.given, "--catalog-option", key+"="+lake.WithoutPassword(value))
		}
	}
}

// CommandLine spells a command on a contract and this deployment, ready to paste.
func (d *deployment) CommandLine(c *contract.Contract, subcommand string, args ...string) string {
	words := []string{c.File}
	if d.kafkaConfig != "" {
		words = append(words, "--kafka-config", d.kafkaConfig)
	}
	return "sluice " + subcommand + " " + display.ShellWords(slices.Concat(words, d.given, args)...)
}

// absolute makes the paths that workers read hold in any working folder.
func (d *deployment) absolute() (err error) {
	for _, file := range []*string{&d.kafkaConfig, &d.File} {
		if *file != "" && lake.IsLocal(*file) && err == nil {
			*file, err = filepath.Abs(*file)
		}
	}
	return err
}

// rehearsal is the flags that try a command out.
type rehearsal struct {
	reveal bool
	dryRun bool
	show   uint16
}

func (r *rehearsal) registerDryRun(command *cobra.Command) {
	command.Flags().BoolVar(&r.dryRun, "dry-run", false, "give the same report, and write nothing")
}

func (r *rehearsal) registerShow(command *cobra.Command) {
	command.Flags().Uint16Var(&r.show, "show", 0, "also print `N` of the resulting rows, as JSON")
	r.registerReveal(command)
}

func (r *rehearsal) registerReveal(command *cobra.Command) {
	command.Flags().BoolVar(&r.reveal, "reveal", false, "show the values of private fields")
}

func completeWith(command *cobra.Command, flag string, choices []string) {
	must(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// must is for cobra's errors about flags that do not exist, which any run shows.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// contractFirst accepts a contract and up to most more arguments, or any number if most is negative.
func contractFirst(most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("name the contract, as in '%s orders.yaml'", command.CommandPath())
		}
		if most >= 0 && len(args) > 1+most {
			return fmt.Errorf("%q is one argument too many", args[1+most])
		}
		return nil
	}
}

func completeContract(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
	}
	return nil, cobra.ShellCompDirectiveDefault
}

func explainFlagError(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if nearest, likely := hint.Nearest(unknown.GetSpecifiedName(), names); likely {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}
