package runners_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestPrismGivesTheSameTables(t *testing.T) {
	harness.NewFixture(t).GivesTheTablesOfDirect("--runner", "prism")
}

func TestPrismGivesTheSameTablesFromWorkerProcesses(t *testing.T) {
	harness.NewFixture(t).GivesTheTablesOfDirect("--runner", "prism", "--runner-option", "environment_type=PROCESS")
}

func TestAStreamingJobFollowsATopicFilesAndAPipe(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(2)
	topic.SendOrders(0, 100)
	s.Write("in", harness.Orders(100, 200))
	s.Must(syscall.Mkfifo(s.Path("pipe"), 0o666))
	p := s.Start("ingest", topic.URL, s.Path("in"), s.Path("pipe"), "--follow", "--commit-every", "100ms", "--runner", "prism")
	pipe, err := os.OpenFile(s.Path("pipe"), os.O_WRONLY, 0)
	s.Must(err)
	defer pipe.Close()
	_, err = pipe.WriteString(harness.Orders(200, 300))
	s.Must(err)
	s.Eventually("the first events have landed", func() bool { return len(s.Lines("facts")) == 270 })
	topic.SendOrders(300, 400)
	s.Append("in", harness.Orders(400, 500))
	s.Eventually("all has landed", func() bool { return len(s.Lines("facts")) == 450 })
	s.Stops(p, "Ingested 500 events")
	s.HoldsOrders(500, false)
}

func TestAStreamingJobTellsTheCommandWhyItEnded(t *testing.T) {
	s := harness.NewFixture(t)
	p := s.Start("ingest", s.Write("in", harness.Orders(0, 10)), "--follow", "--commit-every", "100ms", "--runner", "prism")
	s.Eventually("all has landed", func() bool { return len(s.Lines("facts")) == 9 })
	s.SQL("DELETE FROM iceberg_tables WHERE table_name = 'facts'")
	s.Exits(p, 1)
	if !strings.Contains(p.Said.String(), "sluice: the table shop.facts was dropped") {
		t.Errorf("it said:\n%s", &p.Said)
	}
}

func TestWhatARunnerCannotDoIsExit2(t *testing.T) {
	const elsewhere = "--runner flink --runner-option endpoint=jobs.invalid:8099 "
	s := harness.NewFixture(t)
	s.Write("in", harness.Orders(0, 10))
	for says, args := range map[string]string{
		"cannot use a SQLite catalog":  elsewhere,
		"cannot reach " + s.Path("in"): elsewhere + "--catalog hadoop --runner-option shared_folders=" + s.Path("warehouse"),
		"cannot reach " + s.Path("wareh"): elsewhere +
			"--catalog hadoop --runner-option shared_folders=" + s.Path("in") + "," + s.Path("ware"),
		`did you mean "parallelism"?`:    "--runner flink --runner-option paralelism=2",
		"parallelism must be a number":   "--runner flink --runner-option parallelism=many",
		"unknown environment_type":       "--runner flink --runner-option environment_type=pod",
		"Dataflow needs --runner-option": "--runner dataflow --runner-option project=p",
		"--detach needs workers":         "--detach",
		"cannot go with --dry-run":       "--runner flink --detach --dry-run",
		"received by this command":       "--runner flink --detach -",
		"give --detach in place":         "--runner flink --runner-option async=true",
	} {
		s.Fails(2, says, "ingest", append(strings.Fields(args), s.Path("in"))...)
	}
	if _, err := os.Stat(s.Path("warehouse")); err == nil {
		t.Error("something was written")
	}
}

func TestPrismOutlastsAKilledWorker(t *testing.T) {
	for _, follow := range []bool{false, true} {
		harness.NewFixture(t).OutlastsAKilledWorker(follow, "--runner", "prism")
	}
}
