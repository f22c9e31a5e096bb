package maintain_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/integration/harness"
)

// age makes all files in the warehouse older than any work that may yet be committed.
func age(s *harness.Fixture) {
	then := time.Now().Add(-4 * 24 * time.Hour)
	for _, path := range s.Stored("") {
		s.Must(os.Chtimes(path, then, then))
	}
}

func TestMaintainMergesFilesAndKeepsEveryValue(t *testing.T) {
	for _, partition := range harness.EveryPartition {
		s := harness.NewFixture(t)
		s.Contract(harness.EveryTypeYAML + "unknown: keep\npartition: " + partition)
		s.Ingest(3, 1, s.Append("in", harness.EveryTypeEvents))
		files := len(s.Files("facts"))
		s.Ingest(3, 1, s.Append("in", harness.EveryTypeEvents))
		before, all := slices.Concat(s.Lines("facts"), s.Lines("dlq")), s.Stored("")
		if r := s.Maintain("--dry-run"); r.Merged != 2*files+2 || !slices.Equal(all, s.Stored("")) {
			t.Fatalf("%s: a dry run gave %+v", partition, r)
		}
		s.Maintain()
		if len(s.Files("facts")) != files || len(s.Files("dlq")) != 1 ||
			!slices.Equal(before, slices.Concat(s.Lines("facts"), s.Lines("dlq"))) {
			t.Fatalf("%s: %d files of %d, with %q", partition, len(s.Files("facts")), files, s.Lines("facts"))
		}
		if operation := s.Table("dlq").CurrentSnapshot().Summary.Operation; operation != "replace" || s.Maintain().Merged != 0 {
			t.Errorf("a merge is an %s, or is done twice", operation)
		}
		s.Balances()
	}
}

func TestMaintainDeletesOnlyWhatNothingNeeds(t *testing.T) {
	for _, catalog := range []string{"", "hadoop"} {
		s := harness.NewFixture(t)
		if catalog != "" {
			s.UseCatalog(catalog, s.Path("warehouse"))
		}
		s.Contract(harness.OrdersYAML + "retention: {snapshots: 1ms}")
		s.IngestInSteps(25)
		old := s.Write("warehouse/"+s.Namespace+"/facts/data/old.parquet", "x")
		age(s)
		young := s.Write("warehouse/"+s.Namespace+"/facts/data/young.parquet", "x")
		s.Maintain()
		if data := s.Stored("facts/data"); len(data) != 3 || slices.Contains(data, old) ||
			!slices.Contains(data, young) || len(s.Stored("facts/metadata")) > 32 {
			t.Errorf("there are %q and %q", data, s.Stored("facts/metadata"))
		}
		s.Ingest(9, 1, s.Append("in", harness.Orders(250, 260)))
		s.HoldsOrders(260, false)
		s.Balances()
	}
}

func TestMaintainSparesTheFilesOfAnotherStreamsUnappliedEntry(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Append("in", harness.Orders(10, 20))
	_, err := s.Intercepted(func(name string, run func() error) error {
		if strings.HasPrefix(name, "commit") && !strings.Contains(name, "ledger") {
			return harness.ErrInjected
		}
		return run()
	}, 0, s.IngestJob)
	s.Says(0, []string{"entry 2 of the ledger is not yet in all its tables"}, "audit")
	s.Write("c.yaml", strings.Replace(harness.TablesYAML, "orders", "other", 1)+harness.OrdersYAML)
	s.Ingest(0, 0, s.Write("empty", ""))
	age(s)
	s.Maintain()
	s.Contract(harness.OrdersYAML)
	s.Ingest(0, 0, s.Path("in"))
	if err == nil {
		t.Error("the entry was applied at once")
	}
	s.HoldsOrders(20, false)
}

func TestRetentionRemovesWhatIsAskedAndStillBalances(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "max_record_bytes: 300")
	s.Stdin = harness.Orders(0, 30) + strings.Repeat("x", 400)
	s.Ingest(27, 4, "-")
	s.Replay(1, 3, "--all", "--jq", "select(.order_id == 0) | "+harness.AddUser)
	s.Command(0, "dlq discard", "--type", "SIZE_VIOLATION", "--reason", "r")
	s.Contract(harness.OrdersYAML + "max_record_bytes: 300\nretention: {closed_dead_letters: 1h, archive: 1h}")
	if r := s.Maintain(); r.Closed+r.Open != 0 || r.Segments != 0 {
		t.Fatalf("%+v", r)
	}
	s.Contract(harness.OrdersYAML + "max_record_bytes: 300\nretention: {closed_dead_letters: 1ms}")
	if r := s.Maintain(); r.Closed != 2 || len(s.Stored("dlq/data")) != 1 {
		t.Fatalf("%+v left %q", r, s.Stored("dlq/data"))
	}
	s.Has("dlq", "status", "open", "open")
	s.Says(0, []string{"31 events read again", "removed 0 facts and 2 closed", "All agrees"}, "audit", "--deep")
	s.Stdin = harness.Orders(30, 40)
	s.Command(0, "collect", "-")
	age(s)
	s.Contract(harness.OrdersYAML + "max_record_bytes: 300\nretention: {open_dead_letters: 1ms, archive: 1d}")
	if r := s.Maintain(); r.Open != 2 || r.Segments != 1 || len(s.Stored(".segment")) != 1 {
		t.Fatalf("%+v; what has not landed must stay", r)
	}
	s.Ingest(9, 1)
	s.Says(0, []string{"41 events = 37 facts + 1 open dead letter + 3 discarded", "No problem was found"}, "audit", "--deep")
	age(s)
	s.Maintain()
	if s.Stored("_archive") != nil || s.Stored("_oversize") != nil {
		t.Errorf("%q is left", s.Stored("/_"))
	}
}

func TestMaintainLosesRacesSafely(t *testing.T) {
	for name, rival := range map[string]func(*harness.Fixture){
		"a replay":   func(s *harness.Fixture) { s.Replay(3, 0, "--all", "--jq", harness.AddUser) },
		"an ingest":  func(s *harness.Fixture) { s.Ingest(0, 0, s.Path("in")) },
		"its double": func(s *harness.Fixture) { s.Maintain() },
	} {
		for _, table := range []string{"orders_ledger", "dlq", "facts"} {
			s := harness.NewFixture(t)
			s.IngestInSteps(3)
			_, err := s.Intercepted(s.Before("commit", table, func(string) { rival(s) }), 0, s.MaintainJob)
			s.Must(err)
			s.HoldsOrders(30, name == "a replay")
			s.Balances()
		}
	}
}

func TestRetentionIsAppliedByIDAfterAnotherEngineRewroteItsFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "retention: {closed_dead_letters: 1ms}")
	s.Ingest(27, 3, s.Write("in", harness.Orders(0, 30)))
	s.Replay(1, 2, "--all", "--jq", "select(.order_id == 10) | "+harness.AddUser)
	_, err := s.Intercepted(s.Before("commit", "dlq", func(string) {
		_, err := s.Table("dlq").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("source_offset"), int64(0)), nil)
		s.Must(err)
	}), 0, s.MaintainJob)
	s.Must(err)
	s.Has("dlq", "source_offset", fmt.Sprint(len(harness.Orders(0, 20))))
}

func TestARetentionThatLostToAReplayKeepsNoEventOutOfARebuild(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "retention: {open_dead_letters: 1ms}")
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	_, err := s.Intercepted(s.Before("commit", "orders_ledger", func(string) {
		s.Contract(strings.Replace(harness.OrdersYAML, "user_id: string", "user_id: {type: string, default: u}", 1))
		s.Replay(1, 0, "--all")
	}), 0, s.MaintainJob)
	s.Must(err)
	s.Rebuilds(10, 0, 0)
}

func TestUpkeepSparesARenamedTableInTheSameFolder(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 0, s.Write("in", harness.Theirs(1, "user_id")))
	content, err := os.ReadFile(s.Stored("facts/data")[0])
	s.Must(err)
	data := s.Write("warehouse/shop/facts/data/renamed.parquet", string(content))
	s.Write("warehouse/shop/facts/metadata/00007-a.metadata.json", `{"table-uuid": "another"}`)
	age(s)
	s.Says(0, []string{"is another table's"}, "maintain")
	s.Says(0, []string{"is another table's"}, "erase", "--text", "zz-person", "--reason", "r")
	if left := s.Stored("facts/data"); !slices.Equal(left, []string{data}) {
		t.Errorf("%q is left", left)
	}
}
