package integration

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
)

const dedupeYAML = ordersYAML + "dedupe: {key: [order_id], time: event_time, within: 1h}\n"

func orderAt(id int, millis int64) string {
	return fmt.Sprintf(`{"order_id":%d,"user_id":"u","total":1,"event_ts":%d}`+"\n", id, 1_700_000_000_000+millis)
}

const hour = 3_600_000

func (s *fixture) dedupes(facts, duplicates int, command string, args ...string) {
	s.Helper()
	if r := s.report(command, args...); r.Facts != facts || r.Duplicates != duplicates || r.Skipped != duplicates {
		s.Fatalf("%s %q gave %+v, not %d facts and %d duplicates", command, args, r, facts, duplicates)
	}
}

func TestDedupeHoldsWithinItsWindowAcrossRunsAndSources(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		s := newFixture(t)
		s.contract(dedupeYAML)
		s.write("a", orderAt(1, 0)+orderAt(1, 0)+orderAt(2, 0)+orderAt(1, 3*hour))
		s.dedupes(3, 1, "check", s.path("a"))
		s.dedupes(3, 1, "ingest", s.path("a"), "--runner", runner)
		s.stdin = orderAt(1, hour) + orderAt(1, -hour) + orderAt(1, 2*hour) + orderAt(2, hour+1) + orderAt(3, 0)
		s.dedupes(2, 3, "ingest", "-", "--dry-run")
		s.dedupes(2, 3, "ingest", "-", "--runner", runner)
		s.has("facts", "order_id", "1", "1", "2", "2", "3")
		s.balances()
		s.dedupes(5, 4, "rebuild")
	}
}

func TestDedupeTakesDatesAndLeavesNulls(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {a: {type: string, optional: true}, b: string, day: date}\ndedupe: {key: [a, b], time: day, within: 1d}")
	event := func(a, b, day string) string { return fmt.Sprintf(`{"a":%s,"b":%q,"day":%q}`+"\n", a, b, day) }
	s.dedupes(3, 0, "ingest", s.write("a", event(`"x"`, "yz", "1969-12-31")+event("null", "", "1970-01-01")+event("null", "", "1970-01-01")))
	s.dedupes(2, 1, "ingest", s.write("b", event(`"x"`, "yz", "1970-01-01")+event(`"xy"`, "z", "1970-01-01")+event(`"x"`, "yz", "1969-12-29")))
}

func TestAReplayLandsNoDuplicate(t *testing.T) {
	s := newFixture(t)
	s.contract(dedupeYAML)
	s.ingest(1, 3, s.write("in", order(0)+orderAt(0, 5)+order(10)+order(10)))
	s.replay(3, 0, "--all", "--jq", addUser)
	s.has("facts", "order_id", "0", "10")
	if resolutions := strings.Join(s.column("dlq", "resolution"), "\n"); strings.Count(resolutions, "skipped: a duplicate") != 2 {
		t.Error(resolutions)
	}
	s.balances()
}

func TestDedupeHoldsAgainstARivalAndBetweenUnits(t *testing.T) {
	s := newFixture(t)
	s.contract(dedupeYAML)
	s.write("in", orderAt(1, 0)+orderAt(2, 0))
	rival := s.before("commit", "orders_ledger", func(string) { s.dedupes(1, 0, "ingest", s.write("other", orderAt(2, 9))) })
	if report, err := s.intercepted(rival, 0, s.ingestJob); err != nil || report.Facts != 1 || report.Duplicates != 1 {
		t.Fatalf("%+v, %v", report, err)
	}
	defer setCores(2)()
	for k, runner := range []string{"direct", "prism"} {
		padded := strings.ReplaceAll(orderAt(10+2*k, 0)+orderAt(11+2*k, 0), "\n", strings.Repeat(" ", 100_000)+"\n")
		s.dedupes(2, 198, "ingest", s.write(runner, strings.Repeat(padded, 100)), "--runner", runner)
	}
	s.has("facts", "order_id", "1", "2", "10", "11", "12", "13")
}

func TestAFollowerForgetsWhatWasErased(t *testing.T) {
	s := newFixture(t)
	s.contract(dedupeYAML)
	p := s.start("ingest", s.write("in", orderAt(1, 0)), "--follow", "--commit-every", "50ms")
	s.eventually("it has landed", func() bool { return s.ledgerSum("events") == 1 })
	s.append("in", orderAt(1, 1))
	s.eventually("its duplicate is skipped", func() bool { return s.ledgerSum("skipped") == 1 })
	s.erase("--where", "order_id=1")
	s.append("in", orderAt(1, 2))
	s.eventually("it lands again", func() bool { return s.ledgerSum("facts") == 2 })
	s.stops(p, "1 duplicate")
}

func TestDedupeReadsTheWindowAndNotTheTable(t *testing.T) {
	s, days := newFixture(t), ""
	s.contract(dedupeYAML)
	for day := range int64(50) {
		days += orderAt(1, day*24*hour)
	}
	s.dedupes(50, 0, "ingest", s.write("old", days))
	s.write("in", orderAt(1, 20*24*hour+1))
	var opened atomic.Int64
	report, err := s.intercepted(func(name string, run func() error) error {
		if strings.HasPrefix(name, "open ") && strings.Contains(name, "facts/data") {
			opened.Add(1)
		}
		return run()
	}, 0, s.ingestJob)
	if err != nil || report.Duplicates != 1 || opened.Load() != 1 {
		t.Errorf("it opened %d files for %+v (%v)", opened.Load(), report, err)
	}
}
