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

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// releaseFolder has the last release's source and its binary, which `make integration` builds from git.
const releaseFolder = "release-199b970"

// startRelease starts a command of the release on the stream.
func (s *fixture) startRelease(command string, args ...string) *process {
	s.Helper()
	return s.launch(exec.CommandContext(s.Context(), tool(s.T, releaseFolder+"/bin/sluice"), s.args(command, args)...))
}

func (s *fixture) release(code int, command string, args ...string) (said string) {
	s.Helper()
	p := s.startRelease(command, args...)
	s.exits(p, code)
	return p.said.String()
}

// letterOf returns the id of an order's dead letter.
func (s *fixture) letterOf(n int) string {
	s.Helper()
	letters := s.rows("dlq")
	i := slices.IndexFunc(letters, func(r row) bool { return strings.TrimSpace(r.text("payload"))+"\n" == order(n) })
	if i < 0 {
		s.Fatalf("order %d is no dead letter", n)
	}
	return letters[i].text("id")
}

// killReleaseHalfway leaves an entry in the ledger that the fact table lacks.
func (s *fixture) killReleaseHalfway(args ...string) {
	s.Helper()
	events, facts := s.ledgerSum("events"), len(s.lines("facts"))
	s.sql(`create trigger stuck before update on iceberg_tables when new.table_name = 'facts' begin select raise(abort, 'stuck'); end`)
	p := s.startRelease("ingest", append(args, "--retry-for", "10m")...)
	s.eventually("the release has decided", func() bool { return s.ledgerSum("events") > events })
	p.kill()
	s.sql("drop trigger stuck")
	if len(s.lines("facts")) != facts {
		s.Fatal("the release has finished its commit")
	}
}

func TestWithTheReleaseItsWarehouseGoesOn(t *testing.T) {
	for name, more := range map[string]string{"plain": "", "lineage": "lineage: true\n"} {
		t.Run(name, func(t *testing.T) { newFixture(t).upgrades(dedupeYAML + "archive: true\n" + more) })
	}
}

func (s *fixture) upgrades(contractText string) {
	s.contract(contractText)
	topic, in := fakeBroker(s.T).topic(2), s.path("in")
	s.write("in/old.gz", gzipped(orders(0, 20)))
	for n := 20; n < 200; n += 20 { // with those below, the ledger passes a checkpoint
		s.append("in/app.log", orders(n, n+20))
		s.release(0, "ingest", in)
	}
	for n := 200; n < 300; n += 20 {
		topic.sendOrders(n, n+20)
		topic.send(order(n - 99)) // a duplicate of an order in the log
		s.release(0, "ingest", topic.url)
	}
	s.release(0, "replay", "--id", s.letterOf(10), "--id", s.letterOf(210), "--jq", `.user_id = "mended"`)
	s.release(0, "dlq discard", "--id", s.letterOf(20), "--reason", "a test order")
	s.release(0, "maintain")

	// The archive has a segment that has landed, and one that its killed receiver has left open.
	for _, command := range []string{"ingest", "collect"} {
		e := s.endpointOf(s.startRelease(command, "--listen", "127.0.0.1:0"))
		first := map[string]int{"ingest": 300, "collect": 350}[command]
		s.postsOrders(e, first, first+50, http.StatusOK)
		if command == "ingest" {
			s.stops(e.process, "")
		}
		e.kill()
	}
	s.append("in/app.log", orders(400, 450))
	s.killReleaseHalfway(in)
	topic.sendOrders(450, 500)
	topic.send(order(401), order(1))
	s.append("in/app.log", orders(500, 520))

	s.ingest(18, 2, in)
	s.dedupes(45, 2, "ingest", topic.url)
	s.ingest(45, 5, "--archive")
	s.ingest(0, 0, in, topic.url)
	s.balances(in, topic.url)
	s.replay(49, 0, "--all", "--jq", addUser)
	s.run(0, "maintain")
	s.balances(in, topic.url)
	var want []string
	for n := range 520 {
		if n != 20 {
			want = append(want, fmt.Sprint(n))
		}
	}
	s.has("facts", "order_id", want...)
	if versions := slices.Compact(s.column("dlq", "contract_version")); len(versions) != 1 {
		s.Errorf("one contract has the versions %q", versions)
	}

	s.run(0, "rebuild", in, topic.url)
	s.has("facts_rebuilt", "order_id", want...)
	s.has("facts_rebuilt", "user_id", s.column("facts", "user_id")...)

	s.append("in/app.log", order(521))
	if said := s.release(1, "ingest", in); !strings.Contains(said, fmt.Sprintf("format version %d", ledger.FormatVersion)) {
		s.Errorf("the release does not refuse today's ledger by name: %s", said)
	}
	s.ingest(1, 0, in)
}

// Today's sluice reads some events otherwise than the release did. What the release made of them is no loss.
func TestWithTheReleaseItsVerdictsPassADeepAudit(t *testing.T) {
	for _, lineage := range []bool{false, true} {
		s := newFixture(t)
		s.contract(fmt.Sprintf("fields: {id: long, at: timestamp}\nenvelope: {payload: event}\nunknown: keep\nlineage: %t\n", lineage))
		in := s.write("in", `{"event":{"id":1,"at":1714557600000,"more":1},"sent_by":"app"}
{"event":{"id":2,"at":"2024-05-01 12:00:00+02"}}
{"event":{"id":3,"at":1714557600000}}{"event":{"id":4,"at":1714557600000}}
`)
		s.release(0, "ingest", in)
		s.balances()
		s.run(0, "replay", "--type", "SCHEMA_VIOLATION")
		s.has("facts", "id", "1", "2")
		s.balances()
	}
}

func TestWithTheReleaseItsExampleContractsMeanTheSame(t *testing.T) {
	files, err := filepath.Glob(tool(t, releaseFolder+"/examples/*/*.yaml"))
	if err != nil || len(files) < 8 {
		t.Fatalf("the release has the examples %q (%v)", files, err)
	}
	t.Setenv("GITHUB_WEBHOOK_SECRET", "a secret")
	for _, file := range slices.DeleteFunc(files, func(f string) bool { return strings.Contains(f, "/prometheus/") }) {
		s := newFixture(t)
		s.must(os.CopyFS(s.dir, os.DirFS(filepath.Dir(file))))
		// Without its topic, a contract is checked by itself.
		s.write("c.yaml", regexp.MustCompile(`(?m)^source: kafka:.*$`).ReplaceAllString(s.read(filepath.Base(file)), ""))
		s.deployment = nil
		c, err := contract.Load(s.path("c.yaml"))
		s.must(err)
		command := exec.CommandContext(t.Context(), tool(t, releaseFolder+"/bin/sluice"), s.args("check", []string{"--json"})...)
		printed, _ := command.Output() // the exit code is compared below
		var then, now report
		stdout, _ := s.run(command.ProcessState.ExitCode(), "check", "--json")
		s.must(json.Unmarshal(printed, &then))
		s.must(json.Unmarshal([]byte(stdout), &now))
		if fmt.Sprint(then) != fmt.Sprint(now) || then.Events == 0 && len(c.Sources) > 0 || !slices.Contains([]int{0, 3}, command.ProcessState.ExitCode()) {
			t.Errorf("%s gave %+v, and now gives %+v", file, then, now)
		}
	}
}

// The release's examples of the library are laid over today's module, compiled and run.
func TestWithTheReleaseItsLibraryExamplesRun(t *testing.T) {
	s := newFixture(t)
	root, err := filepath.Abs("..")
	s.must(err)
	page, err := os.ReadFile(tool(t, releaseFolder+"/docs/library.md"))
	s.must(err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		root + "/example_test.go":      tool(t, releaseFolder+"/example_test.go"),
		root + "/broker_test.go":       tool(t, releaseFolder+"/broker_test.go"),
		root + "/cmd/released/main.go": s.write("main.go", regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(string(page))[1]),
	}})
	s.must(err)
	flag := "-overlay=" + s.write("overlay.json", string(overlay))
	s.in(root, nil, "go", "build", flag, "-ldflags=-s -w", "-o", s.path("program"), "./cmd/released")
	if said := s.in(root, nil, "go", "test", flag, "-vet=off", "-v", "-run", "^Example", "."); strings.Count(said, "--- PASS: Example") < 3 {
		t.Error(said)
	}
}

func TestWithTheReleaseAnErasureReachesItsOtherStreams(t *testing.T) {
	s := newFixture(t)
	own, err := os.ReadFile(s.path("c.yaml"))
	s.must(err)
	s.write("c.yaml", strings.NewReplacer("name: orders", "name: other", "shop.dlq", "shop.other_dlq").Replace(string(own)))
	s.release(0, "ingest", s.write("b", order(1)+theirs(100, "userId")))
	s.write("c.yaml", string(own))
	s.release(0, "ingest", s.write("a", order(2)+theirs(101, "user_id")))
	if s.erase("--where", "user_id=zz-person"); s.holders() != nil {
		t.Errorf("they are still in %q", s.holders())
	}
	s.has("facts", "order_id", "1", "2")
}
