// Package runners starts a pipeline on each of the runners that sluice supports.
package runners

import (
	"context"
	"log/slog"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/round"
)

// Names lists the runners.
func Names() []string { return []string{"direct", "prism", "flink", "dataflow"} }

// New returns the runner of a name. Options are Beam's own flags, as KEY=VALUE.
func New(name string, options []string) (round.Runner, error) {
	beamlog.SetLogger(quietLog{})
	for key := range remoteLogging { // a worker within this process logs as the command does
		beam.PipelineOptions.Set(key, "null")
	}
	given := map[string]string{}
	for _, option := range options {
		key, value, hasValue := strings.Cut(strings.TrimLeft(option, "-"), "=")
		if !hasValue {
			return nil, fault.Usagef("--runner-option takes KEY=VALUE, such as job_name=orders")
		}
		if key == "async" || key == "execute_async" {
			return nil, fault.Usagef("give --detach in place of --runner-option %s", key)
		}
		given[key] = value
	}
	switch name {
	case "direct":
		return newDirect(given)
	case "prism", "flink":
		return newPortable(name, given)
	case "dataflow":
		return newDataflow(given)
	}
	return nil, fault.Usagef("unknown runner %q; %s", name, hint.For(name, Names()))
}

// quietLog keeps Beam's narration, which has the whole job graph, out of the user's terminal.
type quietLog struct{}

func (quietLog) Log(ctx context.Context, severity beamlog.Severity, _ int, message string) {
	if severity >= beamlog.SevError {
		slog.DebugContext(ctx, message)
	}
}
