package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/maintain"
)

func (s *fixture) maintain(args ...string) (r maintain.Report) {
	s.Helper()
	stdout, _ := s.run(0, "maintain", append(args, "--json")...)
	s.must(json.Unmarshal([]byte(stdout), &r))
	return r
}

// age makes all files in the warehouse older than any work that may yet be committed.
func (s *fixture) age() {
	then := time.Now().Add(-4 * 24 * time.Hour)
	for _, path := range s.stored("") {
		s.must(os.Chtimes(path, then, then))
	}
}

func (s *fixture) ingestInSteps(n int) {
	for k := range n {
		s.ingest(9, 1, s.append("in", orders(10*k, 10*k+10)))
	}
}

func TestMaintainMergesFilesAndKeepsEveryValue(t *testing.T) {
	for _, partition := range everyPartition {
		s := newFixture(t)
		s.contract(everyTypeYAML + "unknown: keep\npartition: " + partition)
		s.ingest(3, 1, s.append("in", everyTypeEvents))
		files := len(s.files("facts"))
		s.ingest(3, 1, s.append("in", everyTypeEvents))
		before, all := slices.Concat(s.lines("facts"), s.lines("dlq")), s.stored("")
		if r := s.maintain("--dry-run"); r.Merged != 2*files+2 || !slices.Equal(all, s.stored("")) {
			t.Fatalf("%s: a dry run gave %+v", partition, r)
		}
		s.maintain()
		if len(s.files("facts")) != files || len(s.files("dlq")) != 1 || !slices.Equal(before, slices.Concat(s.lines("facts"), s.lines("dlq"))) {
			t.Fatalf("%s: %d files of %d, with %q", partition, len(s.files("facts")), files, s.lines("facts"))
		}
		if operation := s.table("dlq").CurrentSnapshot().Summary.Operation; operation != "replace" || s.maintain().Merged != 0 {
			t.Errorf("a merge is an %s, or is done twice", operation)
		}
		s.balances()
	}
}

func TestMaintainDeletesOnlyWhatNothingNeeds(t *testing.T) {
	for _, catalog := range []string{"", "hadoop"} {
		s := newFixture(t)
		if catalog != "" {
			s.useCatalog(catalog, s.path("warehouse"))
		}
		s.contract(ordersYAML + "retention: {snapshots: 1ms}")
		s.ingestInSteps(25)
		old := s.write("warehouse/"+s.namespace+"/facts/data/old.parquet", "x")
		s.age()
		young := s.write("warehouse/"+s.namespace+"/facts/data/young.parquet", "x")
		s.maintain()
		if data := s.stored("facts/data"); len(data) != 3 || slices.Contains(data, old) || !slices.Contains(data, young) || len(s.stored("facts/metadata")) > 32 {
			t.Errorf("there are %q and %q", data, s.stored("facts/metadata"))
		}
		s.ingest(9, 1, s.append("in", orders(250, 260)))
		s.holdsOrders(260, false)
		s.balances()
	}
}

func TestMaintainSparesTheFilesOfAnotherStreamsUnappliedEntry(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.append("in", orders(10, 20))
	_, err := s.intercepted(func(name string, run func() error) error {
		if strings.HasPrefix(name, "commit") && !strings.Contains(name, "ledger") {
			return errInjected
		}
		return run()
	}, 0, s.ingestJob)
	s.says(0, []string{"entry 2 of the ledger is not yet in both tables"}, "audit")
	s.write("c.yaml", strings.Replace(tablesYAML, "orders", "other", 1)+ordersYAML)
	s.ingest(0, 0, s.write("empty", ""))
	s.age()
	s.maintain()
	s.contract(ordersYAML)
	if s.ingest(0, 0, s.path("in")); err == nil {
		t.Error("the entry was applied at once")
	}
	s.holdsOrders(20, false)
}

func TestRetentionRemovesWhatIsAskedAndStillBalances(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "max_record_bytes: 300")
	s.stdin = orders(0, 30) + strings.Repeat("x", 400)
	s.ingest(27, 4, "-")
	s.replay(1, 3, "--all", "--jq", "select(.order_id == 0) | "+addUser)
	s.run(0, "dlq discard", "--type", "SIZE_VIOLATION", "--reason", "r")
	s.contract(ordersYAML + "max_record_bytes: 300\nretention: {closed_dead_letters: 1h, archive: 1h}")
	if r := s.maintain(); r.Closed+r.Open != 0 || r.Segments != 0 {
		t.Fatalf("%+v", r)
	}
	s.contract(ordersYAML + "max_record_bytes: 300\nretention: {closed_dead_letters: 1ms}")
	if r := s.maintain(); r.Closed != 2 || len(s.stored("dlq/data")) != 1 {
		t.Fatalf("%+v left %q", r, s.stored("dlq/data"))
	}
	s.has("dlq", "status", "open", "open")
	s.says(0, []string{"31 events read again", "removed 0 facts and 2 closed", "All agrees"}, "audit", "--deep")
	s.stdin = orders(30, 40)
	s.run(0, "collect", "-")
	s.age()
	s.contract(ordersYAML + "max_record_bytes: 300\nretention: {open_dead_letters: 1ms, archive: 1d}")
	if r := s.maintain(); r.Open != 2 || r.Segments != 1 || len(s.stored(".segment")) != 1 {
		t.Fatalf("%+v; what has not landed must stay", r)
	}
	s.ingest(9, 1)
	s.says(0, []string{"41 events = 37 facts + 1 open dead letter + 3 discarded", "No problem was found"}, "audit", "--deep")
	s.age()
	if s.maintain(); s.stored("_archive") != nil || s.stored("_oversize") != nil {
		t.Errorf("%q is left", s.stored("/_"))
	}
}

func (s *fixture) maintainJob(run *driver.Run) error {
	_, err := maintain.Run(s.Context(), run, maintain.Options{})
	return err
}

func TestMaintainLosesRacesSafely(t *testing.T) {
	for name, rival := range map[string]func(*fixture){
		"a replay":   func(s *fixture) { s.replay(3, 0, "--all", "--jq", addUser) },
		"an ingest":  func(s *fixture) { s.ingest(0, 0, s.path("in")) },
		"its double": func(s *fixture) { s.maintain() },
	} {
		for _, table := range []string{"orders_ledger", "dlq", "facts"} {
			s := newFixture(t)
			s.ingestInSteps(3)
			_, err := s.intercepted(s.before("commit", table, func(string) { rival(s) }), 0, s.maintainJob)
			s.must(err)
			s.holdsOrders(30, name == "a replay")
			s.balances()
		}
	}
}

func TestRetentionIsAppliedByIDAfterAnotherEngineRewroteItsFile(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "retention: {closed_dead_letters: 1ms}")
	s.ingest(27, 3, s.write("in", orders(0, 30)))
	s.replay(1, 2, "--all", "--jq", "select(.order_id == 10) | "+addUser)
	_, err := s.intercepted(s.before("commit", "dlq", func(string) {
		_, err := s.table("dlq").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("source_offset"), int64(0)), nil)
		s.must(err)
	}), 0, s.maintainJob)
	s.must(err)
	s.has("dlq", "source_offset", fmt.Sprint(len(orders(0, 20))))
}

func TestARetentionThatLostToAReplayKeepsNoEventOutOfARebuild(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "retention: {open_dead_letters: 1ms}")
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	_, err := s.intercepted(s.before("commit", "orders_ledger", func(string) {
		s.contract(strings.Replace(ordersYAML, "user_id: string", "user_id: {type: string, default: u}", 1))
		s.replay(1, 0, "--all")
	}), 0, s.maintainJob)
	s.must(err)
	s.rebuilds(10, 0, 0)
}

func TestUpkeepSparesARenamedTableInTheSameFolder(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 0, s.write("in", theirs(1, "user_id")))
	content, err := os.ReadFile(s.stored("facts/data")[0])
	s.must(err)
	data := s.write("warehouse/shop/facts/data/renamed.parquet", string(content))
	s.write("warehouse/shop/facts/metadata/00007-a.metadata.json", `{"table-uuid": "another"}`)
	s.age()
	s.says(0, []string{"is another table's"}, "maintain")
	s.says(0, []string{"is another table's"}, "erase", "--text", "zz-person", "--reason", "r")
	if left := s.stored("facts/data"); !slices.Equal(left, []string{data}) {
		t.Errorf("%q is left", left)
	}
}
