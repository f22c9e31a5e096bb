package cli

import (
	"context"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/cli/terminal"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/metrics"
	"github.com/sluice/sluice/internal/ops/watch"
)

// firstAudit is soon enough for a follower that is often restarted to be audited at all.
const firstAudit = 30 * time.Second

// watchFlags say what runs beside a follower.
type watchFlags struct {
	metrics                   string
	auditEvery, maintainEvery time.Duration
}

func (f *watchFlags) registerWatch(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.metrics, "metrics", "", "while following, serve /metrics, /healthz and /readyz at an `ADDR`")
	flags.DurationVar(&f.auditEvery, "audit-every", 5*time.Minute, "while following, how often to run the quick audit; 0 for never")
	flags.DurationVar(&f.maintainEvery, "maintain-every", 15*time.Minute, "while following, how often to do upkeep; 0 for never")
}

func (f *watchFlags) checkWatch(command *cobra.Command, s *setup) error {
	for _, name := range []string{"metrics", "audit-every", "maintain-every"} {
		switch {
		case !command.Flags().Changed(name):
		case !s.follow:
			return fault.Usagef("--%s needs --follow", name)
		case s.detach:
			return fault.Usagef("--%s needs a command that stays; run 'sluice audit --follow' beside a detached job", name)
		}
	}
	if f.auditEvery < 0 || f.maintainEvery < 0 {
		return fault.Usagef("--audit-every and --maintain-every cannot be negative; 0 turns them off")
	}
	if _, _, err := net.SplitHostPort(f.metrics); err != nil && f.metrics != "" {
		return fault.Usagef("cannot serve --metrics at %q; give HOST:PORT, such as 127.0.0.1:9464", f.metrics)
	}
	return nil
}

// serveMetrics serves at --metrics, if that is given.
func (f *watchFlags) serveMetrics(ctx context.Context, routes *metrics.Server) (end func(), err error) {
	if f.metrics == "" {
		return func() {}, nil
	}
	server, err := (&listenFlags{listen: f.metrics}).bind(ctx)
	if err != nil {
		return nil, err
	}
	server.Handler = routes
	go func() { _ = server.Serve(server.listener) }() // it ends when it is closed
	slog.InfoContext(ctx, "serving metrics", "url", server.url+"/metrics")
	return func() { _ = server.Close() }, nil // a scrape under way is of no use any more
}

// newWatch does all that can fail, so that it comes before anything is received or written.
// With no server to share, the watch's metrics get one of their own.
func (a *app) newWatch(
	ctx context.Context, f *watchFlags, options watch.Options, shared *metrics.Server,
) (w *watch.Watch, end func(), err error) {
	options.AuditEvery, options.MaintainEvery, options.Stop = f.auditEvery, f.maintainEvery, a.Stop
	if w, err = watch.New(options); err != nil {
		return nil, nil, err
	}
	if shared != nil {
		return w, shared.Add(w.Metrics), nil
	}
	own := metrics.NewServer()
	own.Add(w.Metrics)
	end, err = f.serveMetrics(ctx, own)
	return w, end, err
}

// followAudit watches a stream that another process or a detached job ingests.
func (a *app) followAudit(ctx context.Context, f *auditFlags, c *contract.Contract, inputs sources.Inputs) error {
	if f.deep || f.accept || f.json {
		return fault.Usagef("--follow runs the quick audit and logs its results, so it cannot go with --deep, --accept or --json")
	}
	spec, err := f.spec(c)
	if err != nil {
		return err
	}
	w, end, err := a.newWatch(ctx, &f.watchFlags, watch.Options{Spec: spec, Contract: c, Inputs: inputs, LookEvery: 5 * time.Second}, nil)
	if err != nil {
		return err
	}
	defer end()
	defer w.Start(ctx, false)()
	select {
	case err = <-w.Refused:
	case <-a.Stop:
	case <-ctx.Done():
	}
	return err
}

// chooseLogFormat makes each line on standard error JSON, if the flag or the environment asks for that.
func (a *app) chooseLogFormat(command *cobra.Command) error {
	name, flag := "--log-format", command.Flag("log-format")
	format := flag.Value.String()
	if set := os.Getenv("SLUICE_LOG_FORMAT"); set != "" && !flag.Changed {
		name, format = "SLUICE_LOG_FORMAT", set
	}
	switch format {
	case "text":
	case "json":
		log := terminal.NewJSONLog(a.Stderr)
		slog.SetDefault(slog.New(log))
		a.status, a.errors = log.Status(slog.LevelInfo), log.Status(slog.LevelError)
	default:
		return fault.Usagef("%s must be text or json", name)
	}
	return nil
}
