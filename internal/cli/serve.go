package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/cli/console"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/lake"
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
	hosts    []string
	readOnly bool
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use:   "serve CONTRACT...",
		Short: "Serve the web console",
		Long: `Serve the web console: traffic, groups of failures and their cures, a repair
editor, replay and discard. It shows payloads, so on any address but loopback
it needs a token in ` + tokenVariable + `.`,
		Example: `  sluice serve orders.yaml payments.yaml
  ` + tokenVariable + `=... sluice serve *.yaml --listen :8443 --tls-cert c.pem --tls-key k.pem --allow-host sluice.example.com`,
		Args: contractFirst(-1),
		RunE: func(command *cobra.Command, args []string) error { return a.serve(command, &f, args) },
	}
	f.register(command)
	f.registerListen(command, "127.0.0.1:8080", "the `ADDR` to listen on")
	command.Flags().StringSliceVar(&f.hosts, "allow-host", nil, "a host `NAME` under which browsers reach it; may be repeated")
	command.Flags().BoolVar(&f.readOnly, "read-only", false, "offer no replay and no discard")
	return command
}

func (a *app) serve(command *cobra.Command, f *serveFlags, files []string) error {
	isLocal, err := isLoopback(f.listen)
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(f.listen)
	token := strings.TrimSpace(os.Getenv(tokenVariable)) // a secret from a file ends in a newline, which no header can carry
	c := &console.Console{Deployment: f, ReadOnly: f.readOnly, Access: console.Access{Token: token, Hosts: f.hosts}}
	if !utf8.ValidString(token) || strings.ContainsFunc(token, unicode.IsControl) {
		return fault.Usagef("%s has a character that cannot be typed; take one such as that of 'openssl rand -hex 16'", tokenVariable)
	}
	if isShared := !isLocal || f.hosts != nil; (isShared || token != "") && len(token) < shortestToken {
		return fault.Usagef("the console shows payloads and changes tables, so beyond this machine it needs a token: set %s to at least %d characters, such as those of 'openssl rand -hex 16'",
			tokenVariable, shortestToken)
	} else if !isLocal && host != "" {
		c.Access.Hosts = append(c.Access.Hosts, host)
	}
	if err := f.read(command); err != nil {
		return err
	}
	config, err := f.lakeConfig()
	if err != nil {
		return err
	}
	f.spellOut(config)
	c.Place, c.Timeout = placeOf(config), max(f.retryFor, shortestTimeout)
	for _, file := range files {
		if file, err = filepath.Abs(file); err != nil {
			return err
		}
		loaded, err := f.Load(file)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(c.Streams, func(s console.Stream) bool { return s.Name == loaded.Name }); i >= 0 {
			return fault.Usagef("%s and %s both name the stream %s", c.Streams[i].File, file, loaded.Name)
		}
		c.Streams = append(c.Streams, console.Stream{Name: loaded.Name, File: file})
	}
	server, err := f.bind(command.Context())
	if err != nil {
		return err
	}
	defer c.Close()
	a.status.Println("The console is at " + server.url)
	if !isLocal && server.TLSConfig == nil {
		a.status.Println(fmt.Sprintf("Without --tls-cert, or a proxy that has it, %s and payloads cross the network in the clear.",
			tokenVariable))
	}
	if f.json {
		if err := a.printJSON(map[string]string{"url": server.url}); err != nil {
			return err
		}
	}
	return server.serve(c.Handler(), a.Stop)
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
	s := setup{deployment: f.deployment, mode: stream.Update}
	if stop == nil {
		s.dryRun, s.mode, s.retryFor = true, stream.DryRun, 0
	}
	return s.open(ctx, c, stop, run)
}
