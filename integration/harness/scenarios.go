package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// LivesItsLife goes through all that sluice asks of a catalog and its store.
func (s *Fixture) LivesItsLife() {
	s.Contract(OrdersYAML + "max_record_bytes: 200")
	s.Ingest(9, 1, s.Write("in", Orders(0, 10)), "--dry-run")
	for n := 0; n < 200; n += 10 { // past the ledger's checkpoint and the expiry of its snapshots
		s.Ingest(9, 1, s.Write(fmt.Sprint("in", n), Orders(n, n+10)))
	}
	if kept := len(s.Table("orders_ledger").Metadata().Snapshots()); kept > 11 {
		s.Errorf("the ledger has %d snapshots", kept)
	}
	s.Stdin = strings.Replace(Order(200), "{", "{"+strings.Repeat(" ", 500), 1)
	s.Ingest(0, 1, "-")
	s.Contract(strings.NewReplacer("  total:", "  note: {type: string, optional: true}\n  total:",
		"days(event_time)", "hours(event_time)").Replace(OrdersYAML))
	s.Replay(21, 0, "--all", "--jq", AddUser, "--runner", "prism", "--runner-option", "environment_type=PROCESS")
	s.HoldsOrders(201, true)
	s.Contract(strings.NewReplacer("  total:", "  note: {type: string, optional: true}\n  total:").Replace(OrdersYAML) +
		"retention: {snapshots: 1ms}")
	if r := s.Maintain(); r.Merged < 40 || r.Snapshots < 20 || r.Deleted < 40 {
		s.Errorf("upkeep did %+v", r)
	}
	if r := s.Erase("--where", "order_id=200"); r.Facts != 1 || r.DeadLetters != 1 || r.Oversize != 1 || r.Files == 0 {
		s.Errorf("an erasure did %+v", r)
	}
	s.Balances()
	s.Rebuilds(200, 0, 1)
}

const DedupeYAML = OrdersYAML + "dedupe: {key: [order_id], time: event_time, within: 1h}\n"

func OrderAt(id int, millis int64) string {
	return fmt.Sprintf(`{"order_id":%d,"user_id":"u","total":1,"event_ts":%d}`+"\n", id, 1_700_000_000_000+millis)
}

func (s *Fixture) Dedupes(facts, duplicates int, command string, args ...string) {
	s.Helper()
	if r := s.Report(command, args...); r.Facts != facts || r.Duplicates != duplicates || r.Skipped != duplicates {
		s.Fatalf("%s %q gave %+v, not %d facts and %d duplicates", command, args, r, facts, duplicates)
	}
}

// everyTypeThrough ingests and replays one input, in batch or following, and returns what must be the same on every runner.
func (s *Fixture) everyTypeThrough(warehouse string, follow bool, runner ...string) []string {
	s.UseWarehouse(warehouse)
	if follow {
		p := s.Start("ingest", slices.Concat([]string{s.Path("in"), "--follow", "--commit-every", "200ms"}, runner)...)
		s.Eventually("all has landed", func() bool { return len(s.Lines("facts")) == 3003 && len(s.Lines("dlq")) == 1001 })
		s.Stops(p, "Ingested 4,004 events")
	} else {
		s.Ingest(3003, 1001, append([]string{s.Path("in")}, runner...)...)
	}
	s.Replay(1001, 0, append([]string{"--since", "1h", "--jq", ".i = 0"}, runner...)...)
	return slices.Concat(s.Lines("facts"), s.Column("dlq", "id"),
		s.Column("dlq", "resolution"), s.Column("dlq", "errors"), s.Column("dlq", "payload"))
}

func (s *Fixture) GivesTheTablesOfDirect(runner ...string) {
	s.Contract(EveryTypeYAML)
	s.Write("in/a", EveryTypeEvents)
	s.Write("in/b.gz", Gzipped(strings.Repeat(strings.Repeat(" ", 500)+EveryTypeEvents, 1000)))
	want := s.everyTypeThrough("direct", false)
	for _, follow := range []bool{false, true} {
		if got := s.everyTypeThrough(fmt.Sprint("follow-", follow), follow, runner...); !slices.Equal(got, want) {
			s.Errorf("the tables differ from the direct runner's (following: %t)", follow)
		}
	}
}

func (s *Fixture) Program(name, body string) string {
	s.Must(os.Chmod(s.Write(name, "#!/bin/sh\n"+body+"\n"), 0o755))
	return s.Path(name)
}

// OutlastsAKilledWorker kills every worker once the first data file has been begun.
func (s *Fixture) OutlastsAKilledWorker(follow bool, runner ...string) {
	const n = 300_000
	for k := range 3 {
		s.Write(fmt.Sprint("in/", k), strings.ReplaceAll(Orders(k*n/3, (k+1)*n/3), "\n", strings.Repeat(" ", 100)+"\n"))
	}
	self, err := os.Executable()
	s.Must(err)
	worker := s.Program("worker", fmt.Sprintf(`echo $$ >>%q; exec %q "$@"`, s.Path("workers"), self))
	args := append([]string{
		s.Path("in"), "--runner-option", "environment_type=PROCESS", "--runner-option", "environment_config=" + worker,
	}, runner...)
	if follow {
		args = append(args, "--follow", "--commit-every", "1s")
	}
	p := s.Start("ingest", args...)
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if files, _ := filepath.Glob(s.Path("warehouse/shop/facts/data/*/*")); len(files) > 0 {
			break
		} else if time.Since(began) > time.Minute {
			s.Fatalf("no worker began:\n%s", &p.Said)
		}
	}
	workers := func() []string {
		listed, err := os.ReadFile(s.Path("workers"))
		s.Must(err)
		return strings.Fields(string(listed))
	}
	killed := workers()
	for _, id := range killed {
		pid, _ := strconv.Atoi(id)
		s.Must(syscall.Kill(pid, syscall.SIGKILL))
	}
	if s.LedgerSum("events") == n {
		s.Fatal("the workers were done before they were killed")
	}
	if follow {
		s.Eventually("all has landed", func() bool { return s.LedgerSum("events") >= n })
		s.Must(p.Process.Signal(syscall.SIGTERM))
	}
	s.Exits(p, 0)
	s.HoldsOrders(n, false)
	if len(workers()) == len(killed) {
		s.Error("no worker took over")
	}
}
