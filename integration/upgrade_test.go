//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// releaseFolder has the last release's source and its binary, which `make integration` builds from git.
const releaseFolder = "release-199b970"

// startRelease starts a command of the release on the stream.
func startRelease(s *harness.Fixture, command string, args ...string) *harness.Process {
	s.Helper()
	return s.Launch(exec.CommandContext(s.Context(), harness.Tool(s.T, releaseFolder+"/bin/sluice"), s.Args(command, args)...))
}

func release(s *harness.Fixture, code int, command string, args ...string) (said string) {
	s.Helper()
	p := startRelease(s, command, args...)
	s.Exits(p, code)
	return p.Said.String()
}

// letterOf returns the id of an order's dead letter.
func letterOf(s *harness.Fixture, n int) string {
	s.Helper()
	letters := s.Rows("dlq")
	i := slices.IndexFunc(letters, func(r harness.Row) bool { return strings.TrimSpace(r.Text("payload"))+"\n" == harness.Order(n) })
	if i < 0 {
		s.Fatalf("order %d is no dead letter", n)
	}
	return letters[i].Text("id")
}

// killReleaseHalfway leaves an entry in the ledger that the fact table lacks.
func killReleaseHalfway(s *harness.Fixture, args ...string) {
	s.Helper()
	events, facts := s.LedgerSum("events"), len(s.Lines("facts"))
	s.SQL(`create trigger stuck before update on iceberg_tables when new.table_name = 'facts' begin select raise(abort, 'stuck'); end`)
	p := startRelease(s, "ingest", append(args, "--retry-for", "10m")...)
	s.Eventually("the release has decided", func() bool { return s.LedgerSum("events") > events })
	p.Kill()
	s.SQL("drop trigger stuck")
	if len(s.Lines("facts")) != facts {
		s.Fatal("the release has finished its commit")
	}
}

func TestWithTheReleaseItsWarehouseGoesOn(t *testing.T) {
	for name, more := range map[string]string{"plain": "", "lineage": "lineage: true\n"} {
		t.Run(name, func(t *testing.T) { upgrades(harness.NewFixture(t), harness.DedupeYAML+"archive: true\n"+more) })
	}
}

func upgrades(s *harness.Fixture, contractText string) {
	s.Contract(contractText)
	topic, in := harness.FakeBroker(s.T).Topic(2), s.Path("in")
	s.Write("in/old.gz", harness.Gzipped(harness.Orders(0, 20)))
	for n := 20; n < 200; n += 20 { // with those below, the ledger passes a checkpoint
		s.Append("in/app.log", harness.Orders(n, n+20))
		release(s, 0, "ingest", in)
	}
	for n := 200; n < 300; n += 20 {
		topic.SendOrders(n, n+20)
		topic.Send(harness.Order(n - 99)) // a duplicate of an order in the log
		release(s, 0, "ingest", topic.URL)
	}
	release(s, 0, "replay", "--id", letterOf(s, 10), "--id", letterOf(s, 210), "--jq", `.user_id = "mended"`)
	release(s, 0, "dlq discard", "--id", letterOf(s, 20), "--reason", "a test order")
	release(s, 0, "maintain")

	// The archive has a segment that has landed, and one that its killed receiver has left open.
	for _, command := range []string{"ingest", "collect"} {
		e := s.EndpointOf(startRelease(s, command, "--listen", "127.0.0.1:0"))
		first := map[string]int{"ingest": 300, "collect": 350}[command]
		s.PostsOrders(e, first, first+50, http.StatusOK)
		if command == "ingest" {
			s.Stops(e.Process, "")
		}
		e.Kill()
	}
	s.Append("in/app.log", harness.Orders(400, 450))
	killReleaseHalfway(s, in)
	topic.SendOrders(450, 500)
	topic.Send(harness.Order(401), harness.Order(1))
	s.Append("in/app.log", harness.Orders(500, 520))

	s.Ingest(18, 2, in)
	s.Dedupes(45, 2, "ingest", topic.URL)
	s.Ingest(45, 5, "--archive")
	s.Ingest(0, 0, in, topic.URL)
	s.Balances(in, topic.URL)
	s.Replay(49, 0, "--all", "--jq", harness.AddUser)
	s.Command(0, "maintain")
	s.Balances(in, topic.URL)
	var want []string
	for n := range 520 {
		if n != 20 {
			want = append(want, fmt.Sprint(n))
		}
	}
	s.Has("facts", "order_id", want...)
	if versions := slices.Compact(s.Column("dlq", "contract_version")); len(versions) != 1 {
		s.Errorf("one contract has the versions %q", versions)
	}

	s.Command(0, "rebuild", in, topic.URL)
	s.Has("facts_rebuilt", "order_id", want...)
	s.Has("facts_rebuilt", "user_id", s.Column("facts", "user_id")...)

	s.Append("in/app.log", harness.Order(521))
	if said := release(s, 1, "ingest", in); !strings.Contains(said, fmt.Sprintf("format version %d", ledger.FormatVersion)) {
		s.Errorf("the release does not refuse today's ledger by name: %s", said)
	}
	s.Ingest(1, 0, in)
}

// Today's sluice reads some events otherwise than the release did. What the release made of them is no loss.
func TestWithTheReleaseItsVerdictsPassADeepAudit(t *testing.T) {
	for _, lineage := range []bool{false, true} {
		s := harness.NewFixture(t)
		s.Contract(fmt.Sprintf("fields: {id: long, at: timestamp}\nenvelope: {payload: event}\nunknown: keep\nlineage: %t\n", lineage))
		in := s.Write("in", `{"event":{"id":1,"at":1714557600000,"more":1},"sent_by":"app"}
{"event":{"id":2,"at":"2024-05-01 12:00:00+02"}}
{"event":{"id":3,"at":1714557600000}}{"event":{"id":4,"at":1714557600000}}
`)
		release(s, 0, "ingest", in)
		s.Balances()
		s.Command(0, "replay", "--type", "SCHEMA_VIOLATION")
		s.Has("facts", "id", "1", "2")
		s.Balances()
	}
}

func TestWithTheReleaseItsExampleContractsMeanTheSame(t *testing.T) {
	files, err := filepath.Glob(harness.Tool(t, releaseFolder+"/examples/*/*.yaml"))
	if err != nil || len(files) < 8 {
		t.Fatalf("the release has the examples %q (%v)", files, err)
	}
	t.Setenv("GITHUB_WEBHOOK_SECRET", "a secret")
	for _, file := range slices.DeleteFunc(files, func(f string) bool { return strings.Contains(f, "/prometheus/") }) {
		s := harness.NewFixture(t)
		s.Must(os.CopyFS(s.Dir, os.DirFS(filepath.Dir(file))))
		// Without its topic, a contract is checked by itself.
		s.Write("c.yaml", regexp.MustCompile(`(?m)^source: kafka:.*$`).ReplaceAllString(read(s, filepath.Base(file)), ""))
		s.Deployment = nil
		c, err := contract.Load(s.Path("c.yaml"))
		s.Must(err)
		command := exec.CommandContext(t.Context(), harness.Tool(t, releaseFolder+"/bin/sluice"), s.Args("check", []string{"--json"})...)
		printed, _ := command.Output() // the exit code is compared below
		var then, now harness.Report
		stdout, _ := s.Command(command.ProcessState.ExitCode(), "check", "--json")
		s.Must(json.Unmarshal(printed, &then))
		s.Must(json.Unmarshal([]byte(stdout), &now))
		if fmt.Sprint(then) != fmt.Sprint(now) || then.Events == 0 && len(c.Sources) > 0 ||
			!slices.Contains([]int{0, 3}, command.ProcessState.ExitCode()) {
			t.Errorf("%s gave %+v, and now gives %+v", file, then, now)
		}
	}
}

// The release's examples of the library are laid over today's module, compiled and run.
func TestWithTheReleaseItsLibraryExamplesRun(t *testing.T) {
	s := harness.NewFixture(t)
	root, err := filepath.Abs("..")
	s.Must(err)
	page, err := os.ReadFile(harness.Tool(t, releaseFolder+"/docs/library.md"))
	s.Must(err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		root + "/example_test.go":      harness.Tool(t, releaseFolder+"/example_test.go"),
		root + "/broker_test.go":       harness.Tool(t, releaseFolder+"/broker_test.go"),
		root + "/cmd/released/main.go": s.Write("main.go", regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(string(page))[1]),
	}})
	s.Must(err)
	flag := "-overlay=" + s.Write("overlay.json", string(overlay))
	in(s, root, nil, "go", "build", flag, "-ldflags=-s -w", "-o", s.Path("program"), "./cmd/released")
	if said := in(s, root, nil, "go", "test", flag, "-vet=off", "-v", "-run",
		"^Example", "."); strings.Count(said, "--- PASS: Example") < 3 {
		t.Error(said)
	}
}

func TestWithTheReleaseAnErasureReachesItsOtherStreams(t *testing.T) {
	s := harness.NewFixture(t)
	own, err := os.ReadFile(s.Path("c.yaml"))
	s.Must(err)
	s.Write("c.yaml", strings.NewReplacer("name: orders", "name: other", "shop.dlq", "shop.other_dlq").Replace(string(own)))
	release(s, 0, "ingest", s.Write("b", harness.Order(1)+harness.Theirs(100, "userId")))
	s.Write("c.yaml", string(own))
	release(s, 0, "ingest", s.Write("a", harness.Order(2)+harness.Theirs(101, "user_id")))
	s.Erase("--where", "user_id=zz-person")
	if s.Holders() != nil {
		t.Errorf("they are still in %q", s.Holders())
	}
	s.Has("facts", "order_id", "1", "2")
}
