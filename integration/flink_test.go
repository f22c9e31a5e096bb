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
)

const flinkPort = "18099"

var onFlink = []string{"--runner", "flink", "--runner-option", "endpoint=localhost:" + flinkPort}

func TestWithFlink(t *testing.T) {
	server := &fixture{T: t}
	t.Setenv("FLINK_PORT", flinkPort)
	server.script("servers/flink.sh", "start")
	t.Cleanup(func() { server.script("servers/flink.sh", "stop") })
	for name, check := range map[string]func(*fixture){
		"the tables are those of the direct runner": func(s *fixture) { s.givesTheTablesOfDirect(onFlink...) },
		"a worker is killed in a batch job":         func(s *fixture) { s.outlastsAKilledWorker(false, onFlink...) },
		"a worker is killed in a streaming job":     func(s *fixture) { s.outlastsAKilledWorker(true, onFlink...) },
		"a detached job has names and counters":     hasNamesAndCounters,
		"Beam's boot loader runs the staged binary": bootsTheStagedBinary,
		"the library lands a topic":                 func(s *fixture) { s.landsThroughTheLibrary("flink", "endpoint=localhost:"+flinkPort) },
	} {
		t.Run(name, func(t *testing.T) { check(newFixture(t)) })
	}
	// This comes last, since the job server cannot cancel its job.
	t.Run("the library follows a topic", func(t *testing.T) { newFixture(t).followsThroughTheLibrary("flink", "endpoint=localhost:"+flinkPort) })
}

func hasNamesAndCounters(s *fixture) {
	stdout, _ := s.run(0, "ingest", append([]string{s.write("in", orders(0, 100)+"{\n"), "--detach", "--json"}, onFlink...)...)
	id := s.decode(stdout)["jobs"].([]any)[0].(string)
	connection, err := grpcx.Dial(s.Context(), "localhost:"+flinkPort, time.Minute)
	s.must(err)
	defer connection.Close()
	jobs := jobpb.NewJobServiceClient(connection)
	s.eventually("the job is done", func() bool {
		state, err := jobs.GetState(s.Context(), &jobpb.GetJobStateRequest{JobId: id})
		s.must(err)
		return state.GetState() == jobpb.JobState_DONE
	})
	s.ingest(0, 0, s.path("in"))

	metrics, err := jobs.GetJobMetrics(s.Context(), &jobpb.GetJobMetricsRequest{JobId: id})
	s.must(err)
	counters := map[string]uint64{}
	for _, m := range metrics.GetMetrics().GetAttempted() {
		if n, _ := binary.ReadUvarint(bytes.NewReader(m.GetPayload())); m.GetLabels()["NAMESPACE"] == "sluice" {
			counters[m.GetLabels()["NAME"]] += n
		}
	}
	if counters["events"] != 101 || counters["facts"] != 90 || counters["dead_letters_SCHEMA_VIOLATION"] != 10 || counters["dead_letters_PARSE_ERROR"] != 1 {
		s.Errorf("the counters are %v", counters)
	}
	model, err := jobs.GetPipeline(s.Context(), &jobpb.GetJobPipelineRequest{JobId: id})
	s.must(err)
	for _, step := range []string{"Plan", "Spread", "ReadFiles", "Parse", "WriteFacts", "WriteDeadLetters", "Commit"} {
		if !strings.Contains(model.String(), fmt.Sprintf("unique_name:%q", step)) {
			s.Errorf("no step is named %s", step)
		}
	}
}

// bootsTheStagedBinary starts workers as Beam's containers do.
func bootsTheStagedBinary(s *fixture) {
	s.output(exec.CommandContext(s.Context(), "go", "build", "-o", s.path("boot"), "github.com/apache/beam/sdks/v2/go/container"))
	// A container's end takes the loader's child with it, and so does this.
	boot := s.program("worker", fmt.Sprintf(`cd "$(mktemp -d -p %[2]q)" || exit; setsid %[1]q --semi_persist_dir="$PWD" "$@" & trap "kill -9 -$!" TERM; wait`, s.path("boot"), s.dir))
	s.write("in/a", orders(0, 10))
	p := s.start("ingest", append([]string{s.path("in"), "--follow", "--commit-every", "1s", "--runner-option", "parallelism=1",
		"--runner-option", fmt.Sprintf(`environment_config={"command":%q}`, boot)}, onFlink...)...)
	s.write("in/b.zip", "PK\x03\x04")
	s.eventually("the worker's log is in Flink's", func() bool {
		log, err := os.ReadFile(tool(s.T, "flink-on-"+flinkPort+"/log"))
		return err == nil && strings.Contains(string(log), "cannot read "+s.path("in/b.zip"))
	})
	s.must(p.Process.Signal(syscall.SIGTERM))
	if s.exits(p, 1); !strings.Contains(p.said.String(), "Ingested 10 events") {
		s.Errorf("it said:\n%s", &p.said)
	}
}
