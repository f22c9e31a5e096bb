// Package cli is the sluice command: a file for each subcommand, and what they share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/cli/terminal"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/runners"
)

// The exit codes.
const (
	exitDone = iota
	exitUnfinished
	exitUsage
	exitCheck
)

// version is set by the linker.
var version string

// Env is what a command takes from its process.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Stop is closed when the user asks the command to end.
	Stop <-chan struct{}
}

// app is one run of the command.
type app struct {
	Env
	// errors is status, but for the level of its lines in a JSON log.
	status, errors *terminal.Status
	// running is set once flags and arguments have been accepted.
	running bool
	// isQuiet is set for one stream of several, which tells of itself only in the log.
	isQuiet bool
}

// Main runs the process's command line and returns its exit code.
func Main() int {
	runners.Version = buildVersion()
	if runners.IsWorker(os.Args[1:]) {
		if err := runners.Work(context.Background(), os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, "sluice:", err)
			return exitUnfinished
		}
		return exitDone
	}
	beam.Init()
	signals, stop := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		close(stop)
		<-signals // the user will not wait, and ending at any moment is safe
		os.Exit(exitUnfinished)
	}()
	return Run(context.Background(), os.Args[1:], Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Stop: stop})
}

// Run runs a command line and returns its exit code. Beam must have been initialized.
func Run(ctx context.Context, args []string, env Env) int {
	a := &app{Env: env, status: terminal.NewStatus(env.Stderr)}
	a.errors = a.status
	slog.SetDefault(slog.New(terminal.NewLogHandler(a.status)))
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	mistake, inContract := errors.AsType[*contract.Error](err)
	for line := range strings.Lines(err.Error()) {
		if line = display.Escape(strings.TrimSpace(line)); line == "" {
			continue
		} else if !inContract || line != display.Escape(mistake.Error()) {
			line = "sluice: " + line
		}
		a.errors.Println(line)
	}
	switch {
	case !a.running:
		a.status.Println(fmt.Sprintf("Run '%s --help' for its use.", command.CommandPath()))
		return exitUsage
	case fault.ClassOf(err) == fault.Usage:
		return exitUsage
	case fault.ClassOf(err) == fault.Check:
		return exitCheck
	}
	return exitUnfinished
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Land raw event streams in Apache Iceberg, exactly once",
		Long: `sluice lands raw event streams in Apache Iceberg. Every event becomes one fact
or one dead letter, exactly once, and dead letters can be replayed once their
cause is fixed. A YAML contract describes each stream.

Exit codes: 0 done (dead letters are a result, not an error); 1 could not
finish, and a rerun does the rest; 2 bad flags or contract; 3 the data failed
a check.`,
		Example: `  sluice init events/ > orders.yaml
  sluice ingest orders.yaml events/
  sluice dlq summary orders.yaml
  sluice replay orders.yaml --all --jq '.event_ts *= 1000' --dry-run --show 3`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			a.running = true
			return a.chooseLogFormat(command)
		},
	}
	root.PersistentFlags().String("log-format", "text", "the `FORMAT` of what goes to standard error: text or json")
	completeWith(root, "log-format", []string{"text", "json"})
	root.SetVersionTemplate("sluice {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(a.ingestCommand(), a.replayCommand(), a.dlqCommand(), a.checkCommand(), a.initCommand(), a.serveCommand(),
		a.runCommand(), a.statusCommand(), a.contractCommand(), a.findCommand(), a.waitCommand(), a.backfillCommand(),
		a.collectCommand(), a.auditCommand(), a.maintainCommand(), a.rebuildCommand(), a.eraseCommand(), a.schemaCommand())
	root.InitDefaultCompletionCmd()
	for _, group := range root.Commands() {
		if group.HasSubCommands() { // cobra would answer a misspelt one with help and exit 0
			group.Args, group.RunE = knownSubcommand, func(command *cobra.Command, _ []string) error { return command.Help() }
		}
	}
	return root
}

func knownSubcommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, command := range group.Commands() {
		names = append(names, command.Name())
	}
	return fmt.Errorf("unknown command %q; %s", args[0], hint.For(args[0], names))
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}
