package dedupe_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

const hour = 3_600_000

func TestDedupeHoldsWithinItsWindowAcrossRunsAndSources(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		s := harness.NewFixture(t)
		s.Contract(harness.DedupeYAML)
		s.Write("a", harness.OrderAt(1, 0)+harness.OrderAt(1, 0)+harness.OrderAt(2, 0)+harness.OrderAt(1, 3*hour))
		s.Dedupes(3, 1, "check", s.Path("a"))
		s.Dedupes(3, 1, "ingest", s.Path("a"), "--runner", runner)
		s.Stdin = harness.OrderAt(1, hour) + harness.OrderAt(1, -hour) + harness.OrderAt(1,
			2*hour) + harness.OrderAt(2, hour+1) + harness.OrderAt(3, 0)
		s.Dedupes(2, 3, "ingest", "-", "--dry-run")
		s.Dedupes(2, 3, "ingest", "-", "--runner", runner)
		s.Has("facts", "order_id", "1", "1", "2", "2", "3")
		s.Balances()
		s.Dedupes(5, 4, "rebuild")
	}
}

func TestDedupeTakesDatesAndLeavesNulls(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {a: {type: string, optional: true}, b: string, day: date}\ndedupe: {key: [a, b], time: day, within: 1d}")
	event := func(a, b, day string) string { return fmt.Sprintf(`{"a":%s,"b":%q,"day":%q}`+"\n", a, b, day) }
	s.Dedupes(3, 0, "ingest",
		s.Write("a", event(`"x"`, "yz", "1969-12-31")+event("null", "", "1970-01-01")+event("null", "", "1970-01-01")))
	s.Dedupes(2, 1, "ingest",
		s.Write("b", event(`"x"`, "yz", "1970-01-01")+event(`"xy"`, "z", "1970-01-01")+event(`"x"`, "yz", "1969-12-29")))
}

func TestAReplayLandsNoDuplicate(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	s.Ingest(1, 3, s.Write("in", harness.Order(0)+harness.OrderAt(0, 5)+harness.Order(10)+harness.Order(10)))
	s.Replay(3, 0, "--all", "--jq", harness.AddUser)
	s.Has("facts", "order_id", "0", "10")
	if resolutions := strings.Join(s.Column("dlq", "resolution"), "\n"); strings.Count(resolutions, "skipped: a duplicate") != 2 {
		t.Error(resolutions)
	}
	s.Balances()
}

func TestDedupeHoldsAgainstARivalAndBetweenUnits(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	s.Write("in", harness.OrderAt(1, 0)+harness.OrderAt(2, 0))
	rival := s.Before("commit", "orders_ledger", func(string) { s.Dedupes(1, 0, "ingest", s.Write("other", harness.OrderAt(2, 9))) })
	if report, err := s.Intercepted(rival, 0, s.IngestJob); err != nil || report.Facts != 1 || report.Duplicates != 1 {
		t.Fatalf("%+v, %v", report, err)
	}
	defer harness.SetCores(2)()
	for k, runner := range []string{"direct", "prism"} {
		padded := strings.ReplaceAll(harness.OrderAt(10+2*k, 0)+harness.OrderAt(11+2*k, 0), "\n", strings.Repeat(" ", 100_000)+"\n")
		s.Dedupes(2, 198, "ingest", s.Write(runner, strings.Repeat(padded, 100)), "--runner", runner)
	}
	s.Has("facts", "order_id", "1", "2", "10", "11", "12", "13")
}

func TestAFollowerForgetsWhatWasErased(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	p := s.Start("ingest", s.Write("in", harness.OrderAt(1, 0)), "--follow", "--commit-every", "50ms")
	s.Eventually("it has landed", func() bool { return s.LedgerSum("events") == 1 })
	s.Append("in", harness.OrderAt(1, 1))
	s.Eventually("its duplicate is skipped", func() bool { return s.LedgerSum("skipped") == 1 })
	s.Erase("--where", "order_id=1")
	s.Append("in", harness.OrderAt(1, 2))
	s.Eventually("it lands again", func() bool { return s.LedgerSum("facts") == 2 })
	s.Stops(p, "1 duplicate")
}

func TestDedupeReadsTheWindowAndNotTheTable(t *testing.T) {
	s, days := harness.NewFixture(t), ""
	s.Contract(harness.DedupeYAML)
	for day := range int64(50) {
		days += harness.OrderAt(1, day*24*hour)
	}
	s.Dedupes(50, 0, "ingest", s.Write("old", days))
	s.Write("in", harness.OrderAt(1, 20*24*hour+1))
	var opened atomic.Int64
	report, err := s.Intercepted(func(name string, run func() error) error {
		if strings.HasPrefix(name, "open ") && strings.Contains(name, "facts/data") {
			opened.Add(1)
		}
		return run()
	}, 0, s.IngestJob)
	if err != nil || report.Duplicates != 1 || opened.Load() != 1 {
		t.Errorf("it opened %d files for %+v (%v)", opened.Load(), report, err)
	}
}
