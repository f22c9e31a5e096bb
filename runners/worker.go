package runners

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/apache/beam/sdks/v2/go/container/tools"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/harness"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/harness/init" // makes beam.Init a worker's main
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/hooks"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"
)

// Version is the program's. A worker that was installed, and not staged, must have the same as its job.
var Version string

const versionVariable = "SLUICE_JOB_VERSION"

const logHook = "sluice_log"

// A hook is the only code that runs in a staged worker between Beam's set-up of logging and the first element.
func init() {
	hooks.RegisterHook(logHook, func([]string) hooks.Hook {
		return hooks.Hook{Init: func(ctx context.Context) (context.Context, error) {
			slog.SetDefault(slog.New(slog.NewTextHandler(runnerLog{}, nil)))
			return ctx, nil
		}}
	})
}

// remoteLogging is the options, which a staged worker gets from its job, that send its log to the runner.
var remoteLogging = map[string]string{"hooks": "{}", "hookOrder": fmt.Sprintf("[%q,%q]", harness.DefaultRemoteLoggingHook, logHook)}

// runnerLog hands lines to Beam, since a runner drops what a worker prints.
type runnerLog struct{}

func (runnerLog) Write(line []byte) (int, error) {
	severity := beamlog.SevInfo
	if !bytes.Contains(line, []byte(" level=INFO ")) {
		severity = beamlog.SevWarn
	}
	beamlog.Output(context.Background(), severity, 1, string(bytes.TrimSpace(line)))
	return len(line), nil
}

// IsWorker reports whether a runner started this process, with these arguments, to work for a job.
func IsWorker(args []string) bool {
	return len(args) > 0 && (args[0] == "--worker=true" || strings.HasPrefix(args[0], "--id="))
}

// Work serves the job that started this process, until that ends.
func Work(ctx context.Context, args []string) error {
	// Beam's boot loader passes the first form. In the second, this process stands in for the loader.
	flag.String("provision_endpoint", "", "")
	flag.String("artifact_endpoint", "", "")
	if err := flag.CommandLine.Parse(args); err != nil {
		return err
	}
	if err := hooks.EnableHook(logHook); err != nil {
		return err
	}
	hooks.SerializeHooksToOptions()
	beam.Init()
	if wanted := os.Getenv(versionVariable); wanted != "" && wanted != Version {
		return fmt.Errorf("the job is from sluice %s, and this worker is %s; install the same on both", wanted, Version)
	}
	given := func(name string) string { return strings.Trim(flag.Lookup(name).Value.String(), "'") } // Prism quotes them
	ctx = grpcx.WriteWorkerID(ctx, given("id"))
	info, err := tools.ProvisionInfo(ctx, given("provision_endpoint"))
	if err != nil {
		return err
	}
	return harness.MainWithOptions(ctx,
		cmp.Or(info.GetLoggingEndpoint().GetUrl(),
			given("logging_endpoint")), cmp.Or(info.GetControlEndpoint().GetUrl(), given("control_endpoint")),
		harness.Options{StatusEndpoint: info.GetStatusEndpoint().GetUrl(), RunnerCapabilities: info.GetRunnerCapabilities()})
}
