package erase_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/integration/harness"
)

// hasNoTrace checks the bytes of every file, and the name of every folder.
func hasNoTrace(s *harness.Fixture) {
	s.Helper()
	left := s.Holders()
	s.Must(filepath.WalkDir(s.Path("warehouse"), func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(path, "zz-person") {
			left = append(left, path)
		}
		return err
	}))
	if left != nil {
		s.Fatalf("they are still in %q", left)
	}
}

func TestEraseLeavesAndListsNearMatches(t *testing.T) {
	for _, value := range []string{"total", "chrome", "17"} {
		s := harness.NewFixture(t)
		s.Contract("fields: {id: long, user_id: {type: string, optional: true}}")
		s.Stdin = fmt.Sprintf(`{"id":1,"user_id":%[1]q}
{"id":2,"total":5,"browser":"chrome","referrer":{"user_id":17}}
{"id":3,"userId":%[1]q}
{"id":"no number","referrer":{"user_id":%[1]q}}
{"id":5,"referrer":{"user_id":%[1]q},"cut
{"id":6,"user_id":%[1]q,"cut
{"id":7,"user_id":"other"}
`, value)
		s.Ingest(4, 3, "-")
		r := s.Erase("--where", "user_id="+value)
		if r.Facts != 1 || r.DeadLetters != 1 || r.Archived != 2 || r.NearMatches != 4 || len(r.NearPlaces) != 4 {
			t.Errorf("%s: it did %+v", value, r)
		}
		s.Has("facts", "id", "2", "3", "7")
		s.Says(0, []string{"Left     4 events", "--text"}, "erase", "--where", "user_id="+value, "--reason", "r")
		s.Rebuilds(3, 2, 2)
	}
}

func TestEraseTakesADeadLetterThatHasTheFieldUnderAnotherSpellingOfItsOwn(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 4, s.Write("in",
		`{"userId":"17"}`+"\n"+`{"data":{"user_id":17}}`+"\n"+`{"referrer":{"user_id":"17"}}`+"\n"+`{"friends":[{"user_id":17}]}`))
	if r := s.Erase("--where", "user_id=17"); r.DeadLetters != 2 || r.NearMatches != 2 {
		t.Errorf("it did %+v", r)
	}
	s.Has("dlq", "payload", `{"referrer":{"user_id":"17"}}`, `{"friends":[{"user_id":17}]}`)
}

func TestEraseTakesARecoveredDeadLetterWhoseSourceIsGone(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 1, s.Write("in", harness.Theirs(1, "buyer")))
	s.Replay(1, 0, "--all", "--jq", ".user_id = .buyer")
	s.Must(os.Remove(s.Path("in")))
	s.Erase("--where", "user_id=zz-person")
	hasNoTrace(s)
}

func TestErasingASkippedDuplicateLeavesTheOthersFact(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "dedupe: {key: [order_id], time: event_time, within: 1d}")
	mailed := func(n int) string { return strings.Replace(harness.Order(n), "{", `{"mail":"zz-person",`, 1) }
	s.Stdin = harness.Order(1) + mailed(1) + mailed(2) + mailed(2)
	s.Ingest(2, 0, "-")
	if r := s.Erase("--text", "zz-person"); r.Facts != 1 || r.Archived != 3 {
		t.Errorf("it did %+v", r)
	}
	s.Has("facts", "order_id", "1")
	s.Balances()
}

func TestEraseFindsRecordsByTheContractThatLandedThem(t *testing.T) {
	const now = "fields: {id: long, user_id: string}\n"
	for old, events := range map[string]string{
		now + `repairs: {r: '.user_id = "zz-" + .who'}`: `{"id":1,"who":"person","mail":"zz-person"}` +
			"\n" + `{"id":2,"who":"else"}`,
		"fields: {id: long, user_id: {type: string, from: uid}}":        `{"id":1,"uid":"zz-person"}` + "\n" + `{"id":2,"uid":"else"}`,
		"fields: {id: long, user_id: string}\nenvelope: {payload: all}": `{"all":[{"id":1,"user_id":"zz-person"},{"id":2,"user_id":"else"}]}`,
	} {
		for _, match := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-person"}} {
			s := harness.NewFixture(t)
			s.Contract(old)
			s.Stdin = events
			s.Ingest(2, 0, "-")
			s.Contract(now)
			s.Stdin = `{"id":3,"user_id":"third"}`
			s.Ingest(1, 0, "-")
			if r := s.Erase(match...); r.Facts != 1 || r.Archived != 1 || len(r.Unreachable) != 1 {
				t.Errorf("%s, %s: it did %+v", old, match, r)
			}
			s.Has("facts", "id", "2", "3")
			hasNoTrace(s)
			s.Balances()
		}
	}
}

func TestEraseLeavesAPartitionsValueNowhere(t *testing.T) {
	for _, partition := range []string{"[user_id]", `["truncate(20, user_id)", days(event_time)]`} {
		s := harness.NewFixture(t)
		s.Contract(strings.Replace(harness.OrdersYAML, "partition:", "partition: "+partition+" #", 1))
		for n := 1; n < 4; n++ {
			s.Stdin = harness.Order(n) + harness.Theirs(100+n, "user_id")
			s.Ingest(2, 0, "-")
		}
		s.Maintain()
		s.Write(strings.TrimPrefix(filepath.Dir(s.Stored("zz-person")[0]), s.Dir)+"/.gone.parquet.crc", "")
		s.Erase("--where", "user_id=zz-person")
		hasNoTrace(s)
		s.Has("facts", "order_id", "1", "2", "3")
		s.Balances()
	}
}

func TestEraseTakesTheDeleteFilesThatNameThem(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {order_id: long, user_id: string}\npartition: []")
	s.Stdin = harness.Order(1) + harness.Order(2) + harness.Order(3)
	s.Ingest(3, 0, "-")
	s.SetProperties(iceberg.Properties{"write.delete.mode": "merge-on-read"})
	user, _ := s.Table("facts").Schema().FindFieldByName("user_id")
	deleteUser := func(name string) {
		s.Alter("facts", func(tx *table.Transaction) error {
			schema, err := table.SchemaToArrowSchema(iceberg.NewSchema(0, user), nil, true, false)
			s.Must(err)
			keys, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"user_id":"`+name+`"}]`))
			s.Must(err)
			files, err := tx.WriteEqualityDeletes(t.Context(), []int{user.ID},
				func(yield func(arrow.RecordBatch, error) bool) { yield(keys, nil) })
			s.Must(err)
			return tx.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context())
		})
	}
	deleteUser("zz-person")
	s.Stdin = harness.Order(4) + harness.Order(5)
	s.Ingest(2, 0, "-")
	deleteUser("u4")
	s.Erase("--where", "user_id=zz-person")
	hasNoTrace(s)
	s.Has("facts", "order_id", "1", "2", "3", "5")
}

func TestEraseReachesTheStreamsThatShareTheFactTable(t *testing.T) {
	for _, isKept := range []bool{true, false} {
		s := harness.NewFixture(t)
		other := strings.Replace(harness.TablesYAML, "orders", "other", 1) + harness.OrdersYAML
		s.Write("c.yaml", other)
		s.Stdin = harness.Order(2) + harness.Theirs(3, "user_id") + harness.Theirs(4, "userId") + harness.Order(10)
		s.Ingest(2, 2, "-")
		if !isKept {
			s.ForgetContracts()
		}
		s.Contract(harness.OrdersYAML)
		s.Stdin = harness.Order(1) + harness.Theirs(5, "user_id")
		s.Ingest(2, 0, "-")
		dry := s.Erase("--where", "user_id=zz-person", "--dry-run")
		r := s.Erase("--where", "user_id=zz-person")
		if r.Facts != 2 || r.DeadLetters != 1 || r.Archived != 3 || dry.Rows != r.Rows ||
			strings.Contains(fmt.Sprint(r.Unreachable), "kept none") == isKept {
			t.Errorf("it did %+v, after a dry run of %+v", r, dry)
		}
		hasNoTrace(s)
		s.Balances()
		s.Write("c.yaml", other)
		s.Balances()
	}
}

func TestEraseNamesAStreamThatSharesOnlyTheDeadLetters(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("c.yaml", strings.NewReplacer("orders", "other", "shop.facts", "shop.others").Replace(harness.TablesYAML)+harness.OrdersYAML)
	s.Ingest(0, 1, s.Write("a", harness.Theirs(4, "userId")))
	s.Contract(harness.OrdersYAML)
	s.Ingest(1, 1, s.Write("b", harness.Theirs(5, "user_id")+harness.Order(10)))
	s.Says(0, []string{"of the stream other, which has a fact table of its own"}, "erase", "--where", "user_id=zz-person", "--reason", "r")
}

func TestEraseReachesARebuildAndItsOriginal(t *testing.T) {
	for _, through := range []string{harness.TablesYAML, harness.RebuiltYAML} {
		s := harness.NewFixture(t)
		s.Stdin = harness.Order(1) + strings.Replace(harness.Order(2), "{", `{"mail":"zz-person",`, 1) + harness.Theirs(3, "userId")
		s.Ingest(2, 1, "-")
		s.Rebuilds(2, 1, 0)
		s.Write("c.yaml", through+harness.OrdersYAML)
		s.Stdin = strings.Replace(harness.Order(4), "{", `{"mail":"zz-person",`, 1)
		s.Ingest(1, 0, "-")
		r := s.Erase("--text", "zz-person")
		if len(r.OtherTables) != 1 || r.Facts != 2 || r.Archived != 3 ||
			slices.ContainsFunc(r.Unreachable, func(line string) bool { return strings.Contains(line, "ledger") }) {
			t.Errorf("it did %+v", r)
		}
		hasNoTrace(s)
		for _, tables := range []string{harness.TablesYAML, harness.RebuiltYAML} {
			s.Write("c.yaml", tables+harness.OrdersYAML)
			s.Balances()
		}
		s.Has("facts", "order_id", "1")
		s.Has("facts_rebuilt", "order_id", "1")
	}
}

func TestEraseNamesAWrapperThatOthersFactsKeep(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "unknown: keep\nenvelope: {payload: batch}")
	s.Stdin = harness.Batched(`"sender":"zz-person",`, "batch", harness.Order(1), harness.Order(10), harness.Theirs(100, "user_id"))
	s.Ingest(2, 1, "-")
	if r := s.Erase("--where", "user_id=zz-person"); r.Facts != 1 || r.NearMatches != 1 {
		t.Errorf("it did %+v", r)
	}
	s.Balances()
	s.Erase("--text", "zz-person")
	hasNoTrace(s)
	s.Balances()
}
