package integration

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
)

// forgetContracts leaves the warehouse as a sluice that kept no contract would.
func (s *fixture) forgetContracts() {
	for _, path := range s.stored("/_contracts/") {
		s.must(os.Remove(path))
	}
}

// hasNoTrace checks the bytes of every file, and the name of every folder.
func (s *fixture) hasNoTrace() {
	s.Helper()
	left := s.holders()
	s.must(filepath.WalkDir(s.path("warehouse"), func(path string, _ fs.DirEntry, err error) error {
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
		s := newFixture(t)
		s.contract("fields: {id: long, user_id: {type: string, optional: true}}")
		s.stdin = fmt.Sprintf(`{"id":1,"user_id":%[1]q}
{"id":2,"total":5,"browser":"chrome","referrer":{"user_id":17}}
{"id":3,"userId":%[1]q}
{"id":"no number","referrer":{"user_id":%[1]q}}
{"id":5,"referrer":{"user_id":%[1]q},"cut
{"id":6,"user_id":%[1]q,"cut
{"id":7,"user_id":"other"}
`, value)
		s.ingest(4, 3, "-")
		r := s.erase("--where", "user_id="+value)
		if r.Facts != 1 || r.DeadLetters != 1 || r.Archived != 2 || r.NearMatches != 4 || len(r.NearPlaces) != 4 {
			t.Errorf("%s: it did %+v", value, r)
		}
		s.has("facts", "id", "2", "3", "7")
		s.says(0, []string{"Left     4 events", "--text"}, "erase", "--where", "user_id="+value, "--reason", "r")
		s.rebuilds(3, 2, 2)
	}
}

func TestEraseTakesADeadLetterThatHasTheFieldUnderAnotherSpellingOfItsOwn(t *testing.T) {
	s := newFixture(t)
	s.ingest(0, 4, s.write("in", `{"userId":"17"}`+"\n"+`{"data":{"user_id":17}}`+"\n"+`{"referrer":{"user_id":"17"}}`+"\n"+`{"friends":[{"user_id":17}]}`))
	if r := s.erase("--where", "user_id=17"); r.DeadLetters != 2 || r.NearMatches != 2 {
		t.Errorf("it did %+v", r)
	}
	s.has("dlq", "payload", `{"referrer":{"user_id":"17"}}`, `{"friends":[{"user_id":17}]}`)
}

func TestEraseTakesARecoveredDeadLetterWhoseSourceIsGone(t *testing.T) {
	s := newFixture(t)
	s.ingest(0, 1, s.write("in", theirs(1, "buyer")))
	s.replay(1, 0, "--all", "--jq", ".user_id = .buyer")
	s.must(os.Remove(s.path("in")))
	s.erase("--where", "user_id=zz-person")
	s.hasNoTrace()
}

func TestErasingASkippedDuplicateLeavesTheOthersFact(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "dedupe: {key: [order_id], time: event_time, within: 1d}")
	mailed := func(n int) string { return strings.Replace(order(n), "{", `{"mail":"zz-person",`, 1) }
	s.stdin = order(1) + mailed(1) + mailed(2) + mailed(2)
	s.ingest(2, 0, "-")
	if r := s.erase("--text", "zz-person"); r.Facts != 1 || r.Archived != 3 {
		t.Errorf("it did %+v", r)
	}
	s.has("facts", "order_id", "1")
	s.balances()
}

func TestEraseFindsRecordsByTheContractThatLandedThem(t *testing.T) {
	const now = "fields: {id: long, user_id: string}\n"
	for old, events := range map[string]string{
		now + `repairs: {r: '.user_id = "zz-" + .who'}`:                 `{"id":1,"who":"person","mail":"zz-person"}` + "\n" + `{"id":2,"who":"else"}`,
		"fields: {id: long, user_id: {type: string, from: uid}}":        `{"id":1,"uid":"zz-person"}` + "\n" + `{"id":2,"uid":"else"}`,
		"fields: {id: long, user_id: string}\nenvelope: {payload: all}": `{"all":[{"id":1,"user_id":"zz-person"},{"id":2,"user_id":"else"}]}`,
	} {
		for _, match := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-person"}} {
			s := newFixture(t)
			s.contract(old)
			s.stdin = events
			s.ingest(2, 0, "-")
			s.contract(now)
			s.stdin = `{"id":3,"user_id":"third"}`
			s.ingest(1, 0, "-")
			if r := s.erase(match...); r.Facts != 1 || r.Archived != 1 || len(r.Unreachable) != 1 {
				t.Errorf("%s, %s: it did %+v", old, match, r)
			}
			s.has("facts", "id", "2", "3")
			s.hasNoTrace()
			s.balances()
		}
	}
}

func TestEraseLeavesAPartitionsValueNowhere(t *testing.T) {
	for _, partition := range []string{"[user_id]", `["truncate(20, user_id)", days(event_time)]`} {
		s := newFixture(t)
		s.contract(strings.Replace(ordersYAML, "partition:", "partition: "+partition+" #", 1))
		for n := 1; n < 4; n++ {
			s.stdin = order(n) + theirs(100+n, "user_id")
			s.ingest(2, 0, "-")
		}
		s.maintain()
		s.write(strings.TrimPrefix(filepath.Dir(s.stored("zz-person")[0]), s.dir)+"/.gone.parquet.crc", "")
		s.erase("--where", "user_id=zz-person")
		s.hasNoTrace()
		s.has("facts", "order_id", "1", "2", "3")
		s.balances()
	}
}

func TestEraseTakesTheDeleteFilesThatNameThem(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {order_id: long, user_id: string}\npartition: []")
	s.stdin = order(1) + order(2) + order(3)
	s.ingest(3, 0, "-")
	s.setProperties(iceberg.Properties{"write.delete.mode": "merge-on-read"})
	user, _ := s.table("facts").Schema().FindFieldByName("user_id")
	deleteUser := func(name string) {
		s.alter("facts", func(tx *table.Transaction) error {
			schema, err := table.SchemaToArrowSchema(iceberg.NewSchema(0, user), nil, true, false)
			s.must(err)
			keys, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"user_id":"`+name+`"}]`))
			s.must(err)
			files, err := tx.WriteEqualityDeletes(t.Context(), []int{user.ID}, func(yield func(arrow.RecordBatch, error) bool) { yield(keys, nil) })
			s.must(err)
			return tx.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context())
		})
	}
	deleteUser("zz-person")
	s.stdin = order(4) + order(5)
	s.ingest(2, 0, "-")
	deleteUser("u4")
	s.erase("--where", "user_id=zz-person")
	s.hasNoTrace()
	s.has("facts", "order_id", "1", "2", "3", "5")
}

func TestEraseReachesTheStreamsThatShareTheFactTable(t *testing.T) {
	for _, isKept := range []bool{true, false} {
		s := newFixture(t)
		other := strings.Replace(tablesYAML, "orders", "other", 1) + ordersYAML
		s.write("c.yaml", other)
		s.stdin = order(2) + theirs(3, "user_id") + theirs(4, "userId") + order(10)
		s.ingest(2, 2, "-")
		if !isKept {
			s.forgetContracts()
		}
		s.contract(ordersYAML)
		s.stdin = order(1) + theirs(5, "user_id")
		s.ingest(2, 0, "-")
		dry := s.erase("--where", "user_id=zz-person", "--dry-run")
		r := s.erase("--where", "user_id=zz-person")
		if r.Facts != 2 || r.DeadLetters != 1 || r.Archived != 3 || dry.Rows != r.Rows || strings.Contains(fmt.Sprint(r.Unreachable), "kept none") == isKept {
			t.Errorf("it did %+v, after a dry run of %+v", r, dry)
		}
		s.hasNoTrace()
		s.balances()
		s.write("c.yaml", other)
		s.balances()
	}
}

func TestEraseNamesAStreamThatSharesOnlyTheDeadLetters(t *testing.T) {
	s := newFixture(t)
	s.write("c.yaml", strings.NewReplacer("orders", "other", "shop.facts", "shop.others").Replace(tablesYAML)+ordersYAML)
	s.ingest(0, 1, s.write("a", theirs(4, "userId")))
	s.contract(ordersYAML)
	s.ingest(1, 1, s.write("b", theirs(5, "user_id")+order(10)))
	s.says(0, []string{"of the stream other, which has a fact table of its own"}, "erase", "--where", "user_id=zz-person", "--reason", "r")
}

func TestEraseReachesARebuildAndItsOriginal(t *testing.T) {
	for _, through := range []string{tablesYAML, rebuiltYAML} {
		s := newFixture(t)
		s.stdin = order(1) + strings.Replace(order(2), "{", `{"mail":"zz-person",`, 1) + theirs(3, "userId")
		s.ingest(2, 1, "-")
		s.rebuilds(2, 1, 0)
		s.write("c.yaml", through+ordersYAML)
		s.stdin = strings.Replace(order(4), "{", `{"mail":"zz-person",`, 1)
		s.ingest(1, 0, "-")
		r := s.erase("--text", "zz-person")
		if len(r.OtherTables) != 1 || r.Facts != 2 || r.Archived != 3 || slices.ContainsFunc(r.Unreachable, func(line string) bool { return strings.Contains(line, "ledger") }) {
			t.Errorf("it did %+v", r)
		}
		s.hasNoTrace()
		for _, tables := range []string{tablesYAML, rebuiltYAML} {
			s.write("c.yaml", tables+ordersYAML)
			s.balances()
		}
		s.has("facts", "order_id", "1")
		s.has("facts_rebuilt", "order_id", "1")
	}
}

func TestEraseNamesAWrapperThatOthersFactsKeep(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "unknown: keep\nenvelope: {payload: batch}")
	s.stdin = batched(`"sender":"zz-person",`, "batch", order(1), order(10), theirs(100, "user_id"))
	s.ingest(2, 1, "-")
	if r := s.erase("--where", "user_id=zz-person"); r.Facts != 1 || r.NearMatches != 1 {
		t.Errorf("it did %+v", r)
	}
	s.balances()
	s.erase("--text", "zz-person")
	s.hasNoTrace()
	s.balances()
}
