package runners

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/apache/beam/sdks/v2/go/container/tools"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/harness"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/harness/init" // makes beam.Init a worker's main
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"
)

// Version is the program's. A worker that was installed, and not staged, must have the same as its job.
var Version string

const versionVariable = "SLUICE_JOB_VERSION"

// IsWorker reports whether a runner started this process, with these arguments, to work for a job.
func IsWorker(args []string) bool {
	return len(args) > 0 && (args[0] == "--worker=true" || strings.HasPrefix(args[0], "--id="))
}

// Work serves the job that started this process, until that ends.
func Work(ctx context.Context, args []string) error {
	// Beam's boot loader passes the first form. In the second, this process stands in for the loader.
	provision := flag.String("provision_endpoint", "", "")
	flag.String("artifact_endpoint", "", "")
	if err := flag.CommandLine.Parse(args); err != nil {
		return err
	}
	beam.Init()
	if wanted := os.Getenv(versionVariable); wanted != "" && wanted != Version {
		return fmt.Errorf("the job is from sluice %s, and this worker is %s; install the same on both", wanted, Version)
	}
	given := func(name string) string { return flag.Lookup(name).Value.String() }
	ctx = grpcx.WriteWorkerID(ctx, given("id"))
	info, err := tools.ProvisionInfo(ctx, *provision)
	if err != nil {
		return err
	}
	return harness.MainWithOptions(ctx,
		cmp.Or(info.GetLoggingEndpoint().GetUrl(), given("logging_endpoint")), cmp.Or(info.GetControlEndpoint().GetUrl(), given("control_endpoint")),
		harness.Options{StatusEndpoint: info.GetStatusEndpoint().GetUrl(), RunnerCapabilities: info.GetRunnerCapabilities()})
}
