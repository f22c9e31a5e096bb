//go:build integration

package integration

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"

	"github.com/sluice/sluice/integration/harness"
)

const flinkPort = "18099"

var onFlink = []string{"--runner", "flink", "--runner-option", "endpoint=localhost:" + flinkPort}

func TestWithFlink(t *testing.T) {
	server := &harness.Fixture{T: t}
	t.Setenv("FLINK_PORT", flinkPort)
	server.Script("servers/flink.sh", "start")
	t.Cleanup(func() { server.Script("servers/flink.sh", "stop") })
	for name, check := range map[string]func(*harness.Fixture){
		"the tables are those of the direct runner": func(s *harness.Fixture) { s.GivesTheTablesOfDirect(onFlink...) },
		"a worker is killed in a batch job":         func(s *harness.Fixture) { s.OutlastsAKilledWorker(false, onFlink...) },
		"a worker is killed in a streaming job":     func(s *harness.Fixture) { s.OutlastsAKilledWorker(true, onFlink...) },
		"routes make tables and columns":            func(s *harness.Fixture) { s.RoutesAndGrows(onFlink...) },
		"a current state follows":                   func(s *harness.Fixture) { s.KeepsStates(onFlink...) },
		"a backfill":                                func(s *harness.Fixture) { s.CorrectsADay(onFlink...) },
		"so do both in a streaming job":             routesInAStreamingJob,
		"a detached job has names and counters":     hasNamesAndCounters,
		"Beam's boot loader runs the staged binary": bootsTheStagedBinary,
		"the library lands a topic": func(s *harness.Fixture) {
			landsThroughTheLibrary(s, "flink", "endpoint=localhost:"+flinkPort)
		},
	} {
		t.Run(name, func(t *testing.T) { check(harness.NewFixture(t)) })
	}
	// This comes last, since the job server cannot cancel its job.
	t.Run("the library follows a topic", func(t *testing.T) {
		followsThroughTheLibrary(harness.NewFixture(t), "flink", "endpoint=localhost:"+flinkPort)
	})
}

func hasNamesAndCounters(s *harness.Fixture) {
	stdout, _ := s.Command(0, "ingest", append([]string{s.Write("in", harness.Orders(0, 100)+"{\n"), "--detach", "--json"}, onFlink...)...)
	id := s.Decode(stdout)["jobs"].([]any)[0].(string)
	connection, err := grpcx.Dial(s.Context(), "localhost:"+flinkPort, time.Minute)
	s.Must(err)
	defer connection.Close()
	jobs := jobpb.NewJobServiceClient(connection)
	s.Eventually("the job is done", func() bool {
		state, err := jobs.GetState(s.Context(), &jobpb.GetJobStateRequest{JobId: id})
		s.Must(err)
		return state.GetState() == jobpb.JobState_DONE
	})
	s.Ingest(0, 0, s.Path("in"))

	metrics, err := jobs.GetJobMetrics(s.Context(), &jobpb.GetJobMetricsRequest{JobId: id})
	s.Must(err)
	counters := map[string]uint64{}
	for _, m := range metrics.GetMetrics().GetAttempted() {
		if n, _ := binary.ReadUvarint(bytes.NewReader(m.GetPayload())); m.GetLabels()["NAMESPACE"] == "sluice" {
			counters[m.GetLabels()["NAME"]] += n
		}
	}
	if counters["events"] != 101 || counters["facts"] != 90 ||
		counters["dead_letters_SCHEMA_VIOLATION"] != 10 || counters["dead_letters_PARSE_ERROR"] != 1 {
		s.Errorf("the counters are %v", counters)
	}
	model, err := jobs.GetPipeline(s.Context(), &jobpb.GetJobPipelineRequest{JobId: id})
	s.Must(err)
	for _, step := range []string{"Plan", "Spread", "ReadFiles", "Parse", "WriteFacts", "WriteDeadLetters", "Commit"} {
		if !strings.Contains(model.String(), fmt.Sprintf("unique_name:%q", step)) {
			s.Errorf("no step is named %s", step)
		}
	}
}

// bootsTheStagedBinary starts workers as Beam's containers do.
func bootsTheStagedBinary(s *harness.Fixture) {
	outputOf(s, exec.CommandContext(s.Context(), "go", "build", "-o", s.Path("boot"), "github.com/apache/beam/sdks/v2/go/container"))
	// A container's end takes the loader's child with it, and so does this.
	boot := s.Program("worker", fmt.Sprintf(
		`cd "$(mktemp -d -p %[2]q)" || exit; setsid %[1]q --semi_persist_dir="$PWD" "$@" & trap "kill -9 -$!" TERM; wait`,
		s.Path("boot"), s.Dir))
	s.Write("in/a", harness.Orders(0, 10))
	p := s.Start("ingest", append([]string{s.Path("in"), "--follow", "--commit-every", "1s", "--runner-option", "parallelism=1",
		"--runner-option", fmt.Sprintf(`environment_config={"command":%q}`, boot)}, onFlink...)...)
	s.Write("in/b.zip", "PK\x03\x04")
	s.Eventually("the worker's log is in Flink's", func() bool {
		log, err := os.ReadFile(harness.Tool(s.T, "flink-on-"+flinkPort+"/log"))
		return err == nil && strings.Contains(string(log), "cannot read "+s.Path("in/b.zip"))
	})
	s.Must(p.Process.Signal(syscall.SIGTERM))
	s.Exits(p, 1)
	if !strings.Contains(p.Said.String(), "Ingested 10 events") {
		s.Errorf("it said:\n%s", &p.Said)
	}
}

func routesInAStreamingJob(s *harness.Fixture) {
	s.Routed(harness.RoutedYAML)
	p := s.Start("ingest",
		append([]string{s.Write("in", harness.TypedOrders(0, 30)), "--follow", "--commit-every", "500ms"}, onFlink...)...)
	s.Eventually("the first have landed", func() bool { return len(s.Lines("dlq")) == 3 })
	s.Append("in", harness.TypedOrders(30, 600))
	s.Eventually("all has landed", func() bool { return len(s.Lines("dlq")) == 60 })
	s.Stops(p, "Ingested 600 events")
	s.HoldsTypedOrders(600, false)

	s = harness.NewFixture(s.T)
	s.Contract(harness.StatesYAML)
	p = s.Follower(append([]string{s.Write("in", harness.States(0, 100)), "--commit-every", "500ms"}, onFlink...)...)
	s.Eventually("the state is there", func() bool {
		now, _ := s.Lake().Find(s.Context(), "shop.now")
		return now != nil && len(s.Lines("now")) > 0
	})
	s.Stops(p, "Ingested 100 events")
	s.HoldsStates(100, false)
}
