package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/ops/alert"
	"github.com/sluice/sluice/internal/ops/fleet"
	"github.com/sluice/sluice/internal/ops/metrics"
	"github.com/sluice/sluice/internal/parser/enrich"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source/pipe"
	"github.com/sluice/sluice/runners"
)

func (a *app) runCommand() *cobra.Command {
	f := ingestFlags{setup: setup{follow: true}}
	var web serveFlags
	command := &cobra.Command{
		Use:   "run PATH...",
		Short: "Follow many streams in one process, and take up changes to their contracts",
		Long: `Follow the source and the listen.address of each contract. A PATH is a contract,
or a folder of .yaml files. A contract that is added, changed or removed takes
effect within seconds, or at SIGHUP. One that is broken is logged and holds up
no other, and its last good version goes on.`,
		Example: `  sluice run streams/ --metrics 127.0.0.1:9464 --console 127.0.0.1:8080
  sluice run orders.yaml payments.yaml --catalog prod --commit-every 1s`,
		Args: somePaths,
		RunE: func(command *cobra.Command, paths []string) error { return a.runFleet(command, &f, &web, paths) },
	}
	f.registerRunner(command)
	f.registerFollowing(command)
	f.registerTLS(command)
	command.Flags().StringVar(&web.listen, "console", "", "serve the web console at an `ADDR`")
	web.registerConsole(command)
	must(command.Flags().MarkHidden("detach"))
	return command
}

func somePaths(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name contracts or their folder, as in '%s streams/'", command.CommandPath())
	}
	return nil
}

func (a *app) runFleet(command *cobra.Command, f *ingestFlags, web *serveFlags, paths []string) (err error) {
	if err := cmp.Or(f.read(command), f.check(command)); err != nil {
		return err
	}
	if f.detach {
		return fault.Usagef("run must stay to see contracts change; for a detached job, use 'sluice ingest --follow --detach'")
	}
	if _, err := f.lakeConfig(); err != nil {
		return err
	}
	if f.sharedRunner, err = runners.New(f.runner, f.runnerOptions); err != nil {
		return err
	}
	if f.runner == "direct" {
		f.sharedRunner = round.NewPool().Direct()
	}
	h := &host{app: a, flags: *f, landed: map[string]batch.Counts{}, acceptsGaps: map[string]bool{}}
	files, _ := fleet.Files(paths) // Run has the error
	for _, file := range files {
		h.acceptsGaps[file] = f.acceptGap
	}
	streams := &fleet.Fleet{Paths: paths, Host: h}
	h.metrics = metrics.NewServer()
	h.metrics.AddContracts(streams.Contracts)
	ctx := command.Context()
	closeMetrics, err := f.serveMetrics(ctx, h.metrics)
	if err != nil {
		return err
	}
	defer closeMetrics()
	web.deployment, web.certificate, web.key = f.deployment, f.certificate, f.key
	closeConsole, err := a.serveFleet(ctx, web, streams)
	if err != nil {
		return err
	}
	defer closeConsole()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	err = streams.Run(ctx, a.Stop, reload)
	return errors.Join(err, h.printLanded())
}

// host runs the followers of a fleet, each as `ingest --follow` would.
type host struct {
	*app
	flags   ingestFlags
	metrics *metrics.Server
	ports   ports

	mu     sync.Mutex
	landed map[string]batch.Counts
	// acceptsGaps has the contracts whose first follower gets --accept-gap. A later follower must tell of a later loss.
	acceptsGaps map[string]bool
}

// flagsFor returns the flags and the options of one stream's ingest.
func (h *host) flagsFor(c *contract.Contract) (*ingestFlags, ingest.Options, error) {
	f, names := h.flags, sourcesOf(c, nil, "")
	f.listen = c.Listen.Address
	if slices.ContainsFunc(names, pipe.Is) {
		return nil, ingest.Options{}, fault.Usagef("a pipe cannot be followed beside other streams; give it to 'sluice ingest'")
	}
	options, err := f.options(h.app, c, names)
	return &f, options, err
}

func (h *host) Check(ctx context.Context, c *contract.Contract) error {
	f, _, err := h.flagsFor(c)
	if err != nil {
		return err
	}
	if err := cmp.Or(f.compile(c), c.CheckSecrets(), alert.Check(c), h.checkAddress(ctx, f, c)); err != nil {
		return err
	}
	trial := f.setup
	trial.follow, trial.dryRun, trial.retryFor = false, true, 0
	if err := trial.open(ctx, c, nil, func(context.Context, *driver.Run) error { return nil }); err != nil {
		return fault.StillOut(err)
	}
	return fault.StillOut(enrich.Check(ctx, c))
}

func (h *host) checkAddress(ctx context.Context, f *ingestFlags, c *contract.Contract) error {
	if f.listen == "" {
		return nil
	}
	if _, err := f.newReceiver(c); err != nil {
		return err
	}
	return h.ports.reserve(ctx, c.File, f.listen)
}

func (h *host) Follow(ctx context.Context, c *contract.Contract, stop <-chan struct{}) error {
	f, options, err := h.flagsFor(c)
	if err != nil {
		return err
	}
	if f.listener, err = h.ports.lend(ctx, c.File, f.listen); err != nil {
		return err
	}
	if f.listener != nil {
		defer f.listener.Close()
	}
	h.mu.Lock()
	options.AcceptGaps, h.acceptsGaps[c.File] = h.acceptsGaps[c.File], false
	h.mu.Unlock()
	own := *h.app
	own.Stop, own.isQuiet = stop, true
	return own.follow(ctx, f, c, options, h.metrics, func(_ context.Context, r *driver.Run, land func() error) error {
		err := land()
		h.mu.Lock()
		defer h.mu.Unlock()
		r.Report.Counts.Add(h.landed[c.Name])
		h.landed[c.Name] = r.Report.Counts
		return errors.Join(joinSourceErrors(r.Report.SourceErrors), err)
	})
}

func (h *host) Release(file string, except *contract.Contract) {
	keep := ""
	if except != nil {
		keep = except.Listen.Address
	}
	h.ports.release(file, keep)
}

// printLanded says what this process has landed of each stream.
func (h *host) printLanded() error {
	type landed struct {
		Name        string `json:"name"`
		Events      int64  `json:"events"`
		Facts       int64  `json:"facts"`
		DeadLetters int64  `json:"dead_letters"`
		Skipped     int64  `json:"skipped"`
	}
	all := []landed{}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(h.landed)) {
		n := h.landed[name]
		all = append(all, landed{name, n.Events, n.Facts, n.DeadLetters, n.Skipped})
		fmt.Fprintf(&text, "%s: %s = %s + %s + %s skipped\n",
			name, counted(n.Events, "event"), counted(n.Facts, "fact"), counted(n.DeadLetters, "dead letter"), humanize.Comma(n.Skipped))
	}
	return h.printReport(&h.flags.setup, map[string]any{"streams": all}, text.String())
}
