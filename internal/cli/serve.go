package cli

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/cli/console"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ops/fleet"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
)

const (
	tokenVariable = "SLUICE_CONSOLE_TOKEN"
	shortestToken = 16
	// shortestTimeout keeps a low --retry-for from failing every look at a slow catalog.
	shortestTimeout = 5 * time.Second
)

type serveFlags struct {
	deployment
	listenFlags
	consoleFlags
}

// consoleFlags are those that `run` has too.
type consoleFlags struct {
	hosts             []string
	readOnly, reveals bool
}

func (f *consoleFlags) registerConsole(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.hosts, "allow-host", nil, "a host `NAME` under which browsers reach the console; may be repeated")
	command.Flags().BoolVar(&f.readOnly, "read-only", false, "offer no replay and no discard in the console")
	command.Flags().BoolVar(&f.reveals, "reveal", false, "show the values of private fields in the console")
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use:   "serve PATH...",
		Short: "Serve the web console",
		Long: `Serve the web console: each stream's rate, lag and failures, a search, cures,
replay and discard. A PATH is a contract, or a folder of .yaml files. It shows
payloads, so on any address but loopback it needs a token in ` + tokenVariable + `.`,
		Example: `  sluice serve orders.yaml payments.yaml
  ` + tokenVariable + `=... sluice serve *.yaml --listen :8443 --tls-cert c.pem --tls-key k.pem --allow-host sluice.example.com`,
		Args: contractFirst(-1),
		RunE: func(command *cobra.Command, args []string) error { return a.serve(command, &f, args) },
	}
	f.register(command)
	f.registerListen(command, "127.0.0.1:8080", "the `ADDR` to listen on")
	f.registerConsole(command)
	return command
}

func (a *app) serve(command *cobra.Command, f *serveFlags, paths []string) error {
	if err := f.read(command); err != nil {
		return err
	}
	c, err := f.newConsole()
	if err != nil {
		return err
	}
	streams, err := f.streamsIn(paths)
	if err != nil {
		return err
	}
	c.Streams = func() []console.Stream { return slices.Clone(streams) }
	server, err := a.bindConsole(command.Context(), f)
	if err != nil {
		return err
	}
	defer c.Close()
	if f.json {
		if err := a.printJSON(map[string]string{"url": server.url}); err != nil {
			return err
		}
	}
	return server.serve(c.Handler(), a.Stop)
}

// newConsole returns one that has yet to get its streams.
func (f *serveFlags) newConsole() (*console.Console, error) {
	isLocal, err := isLoopback(f.listen)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(f.listen)
	token := strings.TrimSpace(os.Getenv(tokenVariable)) // a secret from a file ends in a newline, which no header can carry
	c := &console.Console{Deployment: f, ReadOnly: f.readOnly, Access: console.Access{Token: token, Hosts: f.hosts}}
	if !utf8.ValidString(token) || strings.ContainsFunc(token, unicode.IsControl) {
		return nil, fault.Usagef("%s has a character that cannot be typed; take one such as that of 'openssl rand -hex 16'", tokenVariable)
	}
	if isShared := !isLocal || f.hosts != nil; (isShared || token != "") && len(token) < shortestToken {
		return nil, fault.Usagef("the console shows payloads and changes tables, so beyond this machine it needs a token: "+
			"set %s to at least %d characters, such as those of 'openssl rand -hex 16'", tokenVariable, shortestToken)
	} else if !isLocal && host != "" {
		c.Access.Hosts = append(c.Access.Hosts, host)
	}
	config, err := f.lakeConfig()
	if err != nil {
		return nil, err
	}
	f.spellOut(config)
	c.Place, c.Timeout = placeOf(config), max(f.retryFor, shortestTimeout)
	return c, nil
}

func (f *serveFlags) streamsIn(paths []string) (streams []console.Stream, err error) {
	files, err := fleet.Files(paths)
	if err == nil && len(files) == 0 {
		err = fault.Usagef("there is no .yaml file in %s", strings.Join(paths, ", "))
	}
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		loaded, err := f.Load(file)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(streams, func(s console.Stream) bool { return s.Name == loaded.Name }); i >= 0 {
			return nil, fault.Usagef("%s and %s both name the stream %s", streams[i].File, file, loaded.Name)
		}
		streams = append(streams, console.Stream{Name: loaded.Name, File: file})
	}
	return streams, nil
}

func (a *app) bindConsole(ctx context.Context, f *serveFlags) (*server, error) {
	server, err := f.bind(ctx)
	if err != nil {
		return nil, err
	}
	a.status.Println("The console is at " + server.url)
	if isLocal, _ := isLoopback(f.listen); !isLocal && server.TLSConfig == nil {
		a.status.Println("Without --tls-cert, or a proxy that has it, " + tokenVariable + " and payloads cross the network in the clear.")
	}
	return server, nil
}

// serveFleet serves the console of a daemon, if it has an address, until end is called.
func (a *app) serveFleet(ctx context.Context, f *serveFlags, streams *fleet.Fleet) (end func(), err error) {
	if f.listen == "" {
		return func() {}, nil
	}
	c, err := f.newConsole()
	if err != nil {
		return nil, err
	}
	c.Streams = func() (all []console.Stream) {
		files, problems := streams.Streams()
		for _, file := range slices.Sorted(maps.Keys(problems)) {
			all = append(all, console.Stream{Name: filepath.Base(file), Problem: problems[file]})
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			file, _ := filepath.Abs(files[name]) // the file has been read
			all = append(all, console.Stream{Name: name, File: file})
		}
		return all
	}
	server, err := a.bindConsole(ctx, f)
	if err != nil {
		return nil, err
	}
	stop := make(chan struct{})
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.serve(c.Handler(), stop); err != nil {
			slog.ErrorContext(ctx, "the console has ended", "error", err)
		}
	})
	return func() {
		close(stop)
		serving.Wait()
		c.Close()
	}, nil
}

// Inputs returns the sources that a contract names.
func (f *serveFlags) Inputs(c *contract.Contract) (sources.Inputs, error) {
	inputs := sources.Inputs{Names: sourcesOf(c, nil, ""), Settings: source.Settings{Framing: framing.Auto}}
	return inputs, inputs.Check(c, f.kafkaConfig)
}

// spellOut makes the console's commands name its tables in full, since they are pasted in another folder and environment.
func (f *serveFlags) spellOut(config lake.Config) {
	named := f.deployment
	if config.IsEmbedded() || f.Warehouse != "" && config.Warehouse != "" {
		named.Warehouse = strings.TrimPrefix(config.Warehouse, "file://")
	}
	if strings.HasPrefix(f.Catalog, "sqlite") && config.IsSQLite() {
		named.Catalog = config.Properties["uri"]
	}
	named.given = nil
	named.noteGiven()
	f.given = named.given
}

// placeOf says where tables are looked for.
func placeOf(config lake.Config) string {
	warehouse := cmp.Or(strings.TrimPrefix(config.Warehouse, "file://"), config.Properties["warehouse"])
	if config.IsEmbedded() {
		return "the warehouse " + warehouse
	}
	place := "the catalog " + cmp.Or(config.Properties["uri"], config.Properties["type"])
	if warehouse != "" {
		place += ", with the warehouse " + warehouse
	}
	return place
}

// Open retries no outage for a page, since the page says what is wrong and can be loaded again.
func (f *serveFlags) Open(
	ctx context.Context, c *contract.Contract, stop <-chan struct{}, run func(context.Context, *driver.Run) error,
) error {
	s := setup{deployment: f.deployment, mode: stream.Update, rehearsal: rehearsal{reveal: f.reveals}}
	if stop == nil {
		s.dryRun, s.mode, s.retryFor = true, stream.DryRun, 0
	}
	return s.open(ctx, c, stop, run)
}
