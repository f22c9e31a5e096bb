package runners

import (
	"context"
	"flag"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"
	beamprism "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/schemas/batch"
)

// prism runs one job for all units on Beam's portable runner, within this
// process. Every DoFn and element goes through its serialized form.
type prism struct{}

func newPrism(options []string) (Runner, error) {
	return prism{}, setBeamFlags(options)
}

func setBeamFlags(options []string) error {
	for _, option := range options {
		key, value, hasValue := strings.Cut(strings.TrimLeft(option, "-"), "=")
		if !hasValue {
			return fault.Usagef("--runner-option takes KEY=VALUE, such as job_name=orders")
		}
		if err := flag.Set(key, value); err != nil {
			return fault.Usagef("cannot use --runner-option %s: %w", key, err)
		}
	}
	return nil
}

func (prism) Workers() int { return runtime.GOMAXPROCS(0) }

// Beam keeps a job's options in globals, so jobs take turns.
var portableJob sync.Mutex

func (prism) Run(ctx context.Context, graph Graph, units []batch.Unit) batch.Report {
	portableJob.Lock()
	defer portableJob.Unlock()
	reports := openMailbox()
	err := startPrism(ctx)
	if err == nil {
		_, err = beamprism.Execute(ctx, reports.build(graph, units))
	}
	if err != nil {
		reports.add(batch.Report{Dropped: len(units), Error: fault.From(fault.Lastingf("the job failed: %w", err))})
	}
	return reports.close()
}

// startPrism starts the job server, once, unless the options name another.
func startPrism(ctx context.Context) error {
	if *jobopts.Endpoint != "" {
		return nil
	}
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	port := probe.Addr().(*net.TCPAddr).Port
	if err := probe.Close(); err != nil {
		return err
	}
	if _, err := beamprism.CreateJobServer(context.WithoutCancel(ctx), beamprism.Options{Port: port}); err != nil {
		return err
	}
	*jobopts.Endpoint, *jobopts.EnvironmentType = fmt.Sprintf("localhost:%d", port), "LOOPBACK"
	return confineToLoopback(ctx, port)
}
