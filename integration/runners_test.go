package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// everyTypeThrough ingests and replays one input, in batch or following, and returns what must be the same on every runner.
func (s *fixture) everyTypeThrough(warehouse string, follow bool, runner ...string) []string {
	s.useWarehouse(warehouse)
	if follow {
		p := s.start("ingest", slices.Concat([]string{s.path("in"), "--follow", "--commit-every", "200ms"}, runner)...)
		s.eventually("all has landed", func() bool { return len(s.lines("facts")) == 3003 && len(s.lines("dlq")) == 1001 })
		s.stops(p, "Ingested 4,004 events")
	} else {
		s.ingest(3003, 1001, append([]string{s.path("in")}, runner...)...)
	}
	s.replay(1001, 0, append([]string{"--since", "1h", "--jq", ".i = 0"}, runner...)...)
	return slices.Concat(s.lines("facts"), s.column("dlq", "id"), s.column("dlq", "resolution"), s.column("dlq", "errors"), s.column("dlq", "payload"))
}

// follower returns once it heeds signals, for a test in which it may never land anything.
func (s *fixture) follower(args ...string) *process {
	s.Helper()
	p := s.start("ingest", append(args, "--follow", "--metrics", "127.0.0.1:0")...)
	s.awaitText(&p.said, "/metrics")
	return p
}

func (s *fixture) stops(follower *process, saying string) {
	s.Helper()
	s.must(follower.Process.Signal(syscall.SIGTERM))
	if s.exits(follower, 0); !strings.Contains(follower.said.String(), saying) {
		s.Errorf("it did not say %q:\n%s", saying, &follower.said)
	}
}

func (s *fixture) givesTheTablesOfDirect(runner ...string) {
	s.contract(everyTypeYAML)
	s.write("in/a", everyTypeEvents)
	s.write("in/b.gz", gzipped(strings.Repeat(strings.Repeat(" ", 500)+everyTypeEvents, 1000)))
	want := s.everyTypeThrough("direct", false)
	for _, follow := range []bool{false, true} {
		if got := s.everyTypeThrough(fmt.Sprint("follow-", follow), follow, runner...); !slices.Equal(got, want) {
			s.Errorf("the tables differ from the direct runner's (following: %t)", follow)
		}
	}
}

func TestPrismGivesTheSameTables(t *testing.T) {
	newFixture(t).givesTheTablesOfDirect("--runner", "prism")
}

func TestPrismGivesTheSameTablesFromWorkerProcesses(t *testing.T) {
	newFixture(t).givesTheTablesOfDirect("--runner", "prism", "--runner-option", "environment_type=PROCESS")
}

func TestAStreamingJobFollowsATopicFilesAndAPipe(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(2)
	topic.sendOrders(0, 100)
	s.write("in", orders(100, 200))
	s.must(syscall.Mkfifo(s.path("pipe"), 0o666))
	p := s.start("ingest", topic.url, s.path("in"), s.path("pipe"), "--follow", "--commit-every", "100ms", "--runner", "prism")
	pipe, err := os.OpenFile(s.path("pipe"), os.O_WRONLY, 0)
	s.must(err)
	defer pipe.Close()
	_, err = pipe.WriteString(orders(200, 300))
	s.must(err)
	s.eventually("the first events have landed", func() bool { return len(s.lines("facts")) == 270 })
	topic.sendOrders(300, 400)
	s.append("in", orders(400, 500))
	s.eventually("all has landed", func() bool { return len(s.lines("facts")) == 450 })
	s.stops(p, "Ingested 500 events")
	s.holdsOrders(500, false)
}

func TestAStreamingJobTellsTheCommandWhyItEnded(t *testing.T) {
	s := newFixture(t)
	p := s.start("ingest", s.write("in", orders(0, 10)), "--follow", "--commit-every", "100ms", "--runner", "prism")
	s.eventually("all has landed", func() bool { return len(s.lines("facts")) == 9 })
	s.sql("DELETE FROM iceberg_tables WHERE table_name = 'facts'")
	if s.exits(p, 1); !strings.Contains(p.said.String(), "sluice: the table shop.facts was dropped") {
		t.Errorf("it said:\n%s", &p.said)
	}
}

func TestWhatARunnerCannotDoIsExit2(t *testing.T) {
	const elsewhere = "--runner flink --runner-option endpoint=jobs.invalid:8099 "
	s := newFixture(t)
	s.write("in", orders(0, 10))
	for says, args := range map[string]string{
		"cannot use a SQLite catalog":     elsewhere,
		"cannot reach " + s.path("in"):    elsewhere + "--catalog hadoop --runner-option shared_folders=" + s.path("warehouse"),
		"cannot reach " + s.path("wareh"): elsewhere + "--catalog hadoop --runner-option shared_folders=" + s.path("in") + "," + s.path("ware"),
		`did you mean "parallelism"?`:     "--runner flink --runner-option paralelism=2",
		"parallelism must be a number":    "--runner flink --runner-option parallelism=many",
		"unknown environment_type":        "--runner flink --runner-option environment_type=pod",
		"Dataflow needs --runner-option":  "--runner dataflow --runner-option project=p",
		"--detach needs workers":          "--detach",
		"cannot go with --dry-run":        "--runner flink --detach --dry-run",
		"received by this command":        "--runner flink --detach -",
		"give --detach in place":          "--runner flink --runner-option async=true",
	} {
		s.fails(2, says, "ingest", append(strings.Fields(args), s.path("in"))...)
	}
	if _, err := os.Stat(s.path("warehouse")); err == nil {
		t.Error("something was written")
	}
}

func (s *fixture) program(name, body string) string {
	s.must(os.Chmod(s.write(name, "#!/bin/sh\n"+body+"\n"), 0o755))
	return s.path(name)
}

// outlastsAKilledWorker kills every worker once the first data file has been begun.
func (s *fixture) outlastsAKilledWorker(follow bool, runner ...string) {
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

func TestPrismOutlastsAKilledWorker(t *testing.T) {
	for _, follow := range []bool{false, true} {
		newFixture(t).outlastsAKilledWorker(follow, "--runner", "prism")
	}
}
