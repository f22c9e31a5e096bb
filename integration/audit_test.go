package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake"
)

func (s *fixture) balances(args ...string) {
	s.Helper()
	stdout, _ := s.run(0, "audit", append(args, "--deep")...)
	if !strings.Contains(stdout, "All agrees") {
		s.Fatal(stdout)
	}
}

// stored lists the files under the warehouse whose paths have a text.
func (s *fixture) stored(text string) (paths []string) {
	s.Helper()
	s.must(filepath.WalkDir(s.path("warehouse"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(strings.TrimPrefix(path, s.dir), text) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// tamper does to a table's first file what another program might: it leaves out one row, and perhaps has another file twice.
func (s *fixture) tamper(name string, doubles bool) {
	s.Helper()
	t, tasks := s.table(name), s.files(name)
	files, _, err := t.Copy(s.Context(), tasks[:1], func(b *lake.Batch, row int) bool { return b.First+int64(row) == 1 })
	s.must(err)
	if doubles {
		again, _, err := t.Copy(s.Context(), tasks[:1], func(b *lake.Batch, row int) bool { return b.First+int64(row) != 0 })
		s.must(err)
		files = append(files, again...)
	}
	s.must(t.Swap(s.Context(), tasks[:1], lake.Change{Add: files}, nil))
}

func TestAnAuditAccountsForAllThatSluiceDoes(t *testing.T) {
	for _, more := range []string{"", "lineage: true\nunknown: keep"} {
		s := newFixture(t)
		s.contract(ordersYAML + "skip: {seven: event.order_id == 7}\nmax_record_bytes: 300\n" + more)
		s.says(0, []string{"nothing was ever ingested"}, "audit")
		s.write("in/a", orders(0, 30)+`{"order_id":31,"user_id":"u","tot`)
		s.write("in/b.gz", gzipped("["+strings.ReplaceAll(strings.TrimSpace(orders(40, 60)), "\n", ",")+"]"))
		s.stdin = orders(60, 80) + strings.Replace(order(81), "{", `{"pad":"`+strings.Repeat("x", 400)+`",`, 1)
		s.run(0, "ingest", s.path("in"), "-")
		s.balances()
		s.append("in/a", `al":1,"event_ts":1700000000000}`+"\n")
		s.says(0, []string{"Lag: ", "bytes of files"}, "audit", s.path("in"))
		s.run(0, "ingest", s.path("in"))
		s.run(0, "dlq discard", "--id", s.rows("dlq")[3].text("id"), "--reason", "r")
		s.run(0, "replay", "--all", "--replace", `"total"`, "--with", `"total"`, "--jq", `del(.pad) | .user_id //= "; x"`)
		s.says(0, []string{"+ 0 open dead letters", "72 events read again", "All agrees"}, "audit", "--deep")
	}
}

func TestAnAuditNamesWhatIsWrong(t *testing.T) {
	remove := func(text string, i int) func(*fixture) {
		return func(s *fixture) { s.must(os.Remove(s.stored(text)[i])) }
	}
	for want, harm := range map[string]func(*fixture){
		"is gone, with 4 rows of shop.facts":            remove("facts/data/event_time_day=2023-11-14", 0),
		"rows of shop.dlq":                              remove("dlq/data", 0),
		"no such file":                                  remove("ledger/data", 0),
		"all of an oversize dead letter":                remove("_oversize", 0),
		"has no second copy":                            remove(".segment", 0),
		"has 8 rows, and should have 9: 1 missing":      func(s *fixture) { s.tamper("facts", false) },
		"has 1 open dead letters, and should have 2":    func(s *fixture) { s.tamper("dlq", false) },
		"bytes and should have":                         func(s *fixture) { s.must(os.Truncate(s.stored("facts/data")[0], 10)) },
		"the table shop.facts was dropped or made anew": func(s *fixture) { s.sql("DELETE FROM iceberg_tables WHERE table_name = 'facts'") },
	} {
		s := newFixture(t)
		s.contract(ordersYAML + "max_record_bytes: 300")
		s.stdin = orders(0, 10) + strings.Repeat("x", 400)
		s.ingest(9, 2, "-")
		harm(s)
		s.says(3, []string{want, `"ok":false`}, "audit", "--json")
	}
}

func TestADeepAuditFindsALostRowThatADoubleHides(t *testing.T) {
	s := newFixture(t)
	s.contract(strings.Replace(ordersYAML, "partition", "# ", 1))
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.tamper("facts", true)
	s.run(0, "audit")
	s.says(3, []string{fmt.Sprintf("the event at offset %d of file://%s has no row", len(orders(0, 2)), s.path("in")), "1 rows that no event gave"}, "audit", "--deep")
}

func TestADeepAuditAllowsForWhatAnEarlierContractSkipped(t *testing.T) {
	unpartitioned := strings.Replace(ordersYAML, "partition", "# ", 1)
	for _, removed := range []string{"skip: {sevens: event.order_id == 7}", "dedupe: {key: [order_id], time: event_time, within: 1d}"} {
		for _, isHiddenByADouble := range []bool{false, true} {
			s := newFixture(t)
			s.contract(unpartitioned + removed)
			s.run(0, "ingest", s.write("in", orders(0, 10)+strings.Repeat(order(7), 3)))
			s.contract(unpartitioned)
			if isHiddenByADouble {
				s.balances()
			} else {
				s.forgetContracts()
				s.says(0, []string{"skipped when they came", "not all could be checked"}, "audit", "--deep")
			}
			s.tamper("facts", isHiddenByADouble)
			s.says(3, []string{fmt.Sprintf("the event at offset %d of", len(orders(0, 2)))}, "audit", "--deep")
		}
	}
}

func TestADeepAuditFindsDamageWithinAFile(t *testing.T) {
	s := newFixture(t)
	s.ingest(900, 100, s.write("in", orders(0, 1000)))
	content, err := os.ReadFile(s.stored("facts/data")[0])
	s.must(err)
	content[100] ^= 1
	s.must(os.WriteFile(s.stored("facts/data")[0], content, 0o666))
	s.says(3, []string{"cannot read"}, "audit", "--deep")
}

func TestAnAuditTellsLagFromLoss(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(1)
	topic.sendOrders(0, 10)
	s.ingest(9, 1, topic.url)
	topic.sendOrders(10, 30)
	s.says(0, []string{"Lag: 20 offsets", "10 events read again"}, "audit", topic.url, "--deep")
	topic.deleteBefore(0, 15)
	s.says(3, []string{"lost: ", "10 to 14", "Lag: 15 offsets"}, "audit", topic.url)
	s.run(1, "ingest", topic.url)
	s.says(3, []string{"lost: the offsets 10 to 14"}, "audit")
	s.says(0, []string{"accepted: lost"}, "audit", "--accept")
	s.says(0, []string{"accepted loss", "not compared", "0 to 9", "15 events read again"}, "audit", topic.url, "--deep")
}

func TestASegmentThatNeverLandedIsALoss(t *testing.T) {
	s := newFixture(t)
	s.stdin = orders(0, 10)
	s.run(0, "collect", "-")
	segment := s.stored(".segment")[0]
	s.says(0, []string{"bytes of archive"}, "audit")
	s.must(os.Rename(segment, strings.Replace(segment, "0.segment", "1.segment", 1)))
	s.ingest(9, 1)
	s.says(3, []string{"lost: " + segment, "had not landed"}, "audit")
	s.run(0, "audit", "--accept")
	s.balances()
}

func TestAnAuditAllowsForOtherStreamsAndAcceptedDeletes(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("a", orders(0, 10)))
	s.write("c.yaml", strings.Replace(tablesYAML, "orders", "other", 1)+ordersYAML)
	s.ingest(18, 2, s.write("b", orders(10, 30)))
	s.balances()
	s.contract(ordersYAML + "rules: {big: order_id > 1}")
	s.balances()
	s.tamper("facts", false)
	s.run(3, "audit")
	s.run(0, "audit", "--accept")
	s.ingest(9, 1, s.write("c", orders(30, 40)))
	s.run(0, "audit")
}

func TestAnAuditAgreesOnlyWithWhatItHasRead(t *testing.T) {
	s := newFixture(t)
	isHedged := func(why string) {
		t.Helper()
		if said, _ := s.run(0, "audit", "--deep"); !strings.Contains(said, "Not checked: "+why) || strings.Contains(said, "All agrees") {
			t.Errorf("it said %s", said)
		}
	}
	isHedged("nothing was ever ingested")
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.must(os.Remove(s.path("in")))
	isHedged("not compared")
}

func TestADeepAuditComparesAllValuesUnderEachVersionOfTheContract(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {id: long, note: {type: string, optional: true}}")
	s.ingest(1, 0, s.write("in", `{"id":1,"note":"a","n":1}`+"\n"))
	s.contract("fields: {id: long, note: {type: string, optional: true, from: remark}, n: {type: int, optional: true}}")
	s.ingest(1, 0, s.append("in", `{"id":2,"remark":"b","n":2}`+"\n"))
	s.balances()
	s.alter("facts", func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).DeleteColumn([]string{"n"}).Commit()
	})
	s.ingest(0, 0, s.path("in")) // which adds it again, empty
	s.says(3, []string{"has no row, or one with other values"}, "audit", "--deep")
}
