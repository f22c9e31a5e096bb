//go:build integration

package integration

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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
	server := &stream{T: t}
	t.Setenv("FLINK_PORT", flinkPort)
	server.script("servers/flink.sh", "start")
	t.Cleanup(func() { server.script("servers/flink.sh", "stop") })
	for name, check := range map[string]func(*stream){
		"the tables are those of the direct runner": func(s *stream) { s.givesTheTablesOfDirect(onFlink...) },
		"a worker is killed in a batch job":         func(s *stream) { s.outlastsAKilledWorker(false, onFlink...) },
		"a worker is killed in a streaming job":     func(s *stream) { s.outlastsAKilledWorker(true, onFlink...) },
		"a detached job has names and counters":     hasNamesAndCounters,
		"Beam's boot loader runs the staged binary": bootsTheStagedBinary,
	} {
		t.Run(name, func(t *testing.T) { check(newStream(t)) })
	}
}

func (s *stream) program(name, body string) string {
	s.must(os.Chmod(s.write(name, "#!/bin/sh\n"+body+"\n"), 0o755))
	return s.path(name)
}

// outlastsAKilledWorker kills every worker once the first data file has been begun.
func (s *stream) outlastsAKilledWorker(follow bool, runner ...string) {
	const n = 300_000
	for k := range 3 {
		s.write(fmt.Sprint("in/", k), strings.ReplaceAll(orders(k*n/3, (k+1)*n/3), "\n", strings.Repeat(" ", 100)+"\n"))
	}
	self, err := os.Executable()
	s.must(err)
	worker := s.program("worker", fmt.Sprintf(`echo $$ >>%q; exec %q "$@"`, s.path("workers"), self))
	args := append([]string{s.path("in"), "--runner-option", "environment_type=PROCESS", "--runner-option", "environment_config=" + worker}, runner...)
	if follow {
		args = append(args, "--follow", "--commit-every", "1s")
	}
	p := s.start("ingest", args...)
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if files, _ := filepath.Glob(s.path("warehouse/shop/facts/data/*/*")); len(files) > 0 {
			break
		} else if time.Since(began) > time.Minute {
			s.Fatalf("no worker began:\n%s", &p.said)
		}
	}
	workers := func() []string {
		listed, err := os.ReadFile(s.path("workers"))
		s.must(err)
		return strings.Fields(string(listed))
	}
	killed := workers()
	for _, id := range killed {
		pid, _ := strconv.Atoi(id)
		s.must(syscall.Kill(pid, syscall.SIGKILL))
	}
	if s.ledgerSum("events") == n {
		s.Fatal("the workers were done before they were killed")
	}
	if follow {
		s.eventually("all has landed", func() bool { return s.ledgerSum("events") >= n })
		s.must(p.Process.Signal(syscall.SIGTERM))
	}
	s.exits(p, 0)
	if s.holdsOrders(n, false); len(workers()) == len(killed) {
		s.Error("no worker took over")
	}
}

func hasNamesAndCounters(s *stream) {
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
func bootsTheStagedBinary(s *stream) {
	s.output(exec.CommandContext(s.Context(), "go", "build", "-o", s.path("boot"), "github.com/apache/beam/sdks/v2/go/container"))
	boot := s.program("worker", fmt.Sprintf(`exec %q --semi_persist_dir="$(mktemp -d -p %q)" "$@"`, s.path("boot"), s.dir))
	s.ingest(9, 1, append([]string{s.write("in", orders(0, 10)), "--runner-option", "parallelism=1", "--runner-option", fmt.Sprintf(`environment_config={"command":%q}`, boot)}, onFlink...)...)
}
