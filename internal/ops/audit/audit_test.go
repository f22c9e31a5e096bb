package audit_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/integration/harness"
)

func TestAnAuditAccountsForAllThatSluiceDoes(t *testing.T) {
	for _, more := range []string{"", "lineage: true\nunknown: keep"} {
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + "skip: {seven: event.order_id == 7}\nmax_record_bytes: 300\n" + more)
		s.Says(0, []string{"nothing was ever ingested"}, "audit")
		s.Write("in/a", harness.Orders(0, 30)+`{"order_id":31,"user_id":"u","tot`)
		s.Write("in/b.gz", harness.Gzipped("["+strings.ReplaceAll(strings.TrimSpace(harness.Orders(40, 60)), "\n", ",")+"]"))
		s.Stdin = harness.Orders(60, 80) + strings.Replace(harness.Order(81), "{", `{"pad":"`+strings.Repeat("x", 400)+`",`, 1)
		s.Command(0, "ingest", s.Path("in"), "-")
		s.Balances()
		s.Append("in/a", `al":1,"event_ts":1700000000000}`+"\n")
		s.Says(0, []string{"Lag: ", "bytes of files"}, "audit", s.Path("in"))
		s.Command(0, "ingest", s.Path("in"))
		s.Command(0, "dlq discard", "--id", s.Rows("dlq")[3].Text("id"), "--reason", "r")
		s.Command(0, "replay", "--all", "--replace", `"total"`, "--with", `"total"`, "--jq", `del(.pad) | .user_id //= "; x"`)
		s.Says(0, []string{"+ 0 open dead letters", "72 events read again", "All agrees"}, "audit", "--deep")
	}
}

func TestAnAuditNamesWhatIsWrong(t *testing.T) {
	remove := func(text string, i int) func(*harness.Fixture) {
		return func(s *harness.Fixture) { s.Must(os.Remove(s.Stored(text)[i])) }
	}
	for want, harm := range map[string]func(*harness.Fixture){
		"is gone, with 4 rows of shop.facts":         remove("facts/data/event_time_day=2023-11-14", 0),
		"rows of shop.dlq":                           remove("dlq/data", 0),
		"no such file":                               remove("ledger/data", 0),
		"all of an oversize dead letter":             remove("_oversize", 0),
		"has no second copy":                         remove(".segment", 0),
		"has 8 rows, and should have 9: 1 missing":   func(s *harness.Fixture) { s.Tamper("facts", false) },
		"has 1 open dead letters, and should have 2": func(s *harness.Fixture) { s.Tamper("dlq", false) },
		"bytes and should have":                      func(s *harness.Fixture) { s.Must(os.Truncate(s.Stored("facts/data")[0], 10)) },
		"the table shop.facts was dropped or made anew": func(s *harness.Fixture) {
			s.SQL("DELETE FROM iceberg_tables WHERE table_name = 'facts'")
		},
	} {
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + "max_record_bytes: 300")
		s.Stdin = harness.Orders(0, 10) + strings.Repeat("x", 400)
		s.Ingest(9, 2, "-")
		harm(s)
		s.Says(3, []string{want, `"ok":false`}, "audit", "--json")
	}
}

func TestADeepAuditFindsALostRowThatADoubleHides(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(strings.Replace(harness.OrdersYAML, "partition", "# ", 1))
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Tamper("facts", true)
	s.Command(0, "audit")
	s.Says(3, []string{fmt.Sprintf("the event at offset %d of file://%s has no row",
		len(harness.Orders(0, 2)), s.Path("in")), "1 rows that no event gave"}, "audit", "--deep")
}

func TestADeepAuditAllowsForWhatAnEarlierContractSkipped(t *testing.T) {
	unpartitioned := strings.Replace(harness.OrdersYAML, "partition", "# ", 1)
	for _, removed := range []string{"skip: {sevens: event.order_id == 7}", "dedupe: {key: [order_id], time: event_time, within: 1d}"} {
		for _, isHiddenByADouble := range []bool{false, true} {
			s := harness.NewFixture(t)
			s.Contract(unpartitioned + removed)
			s.Command(0, "ingest", s.Write("in", harness.Orders(0, 10)+strings.Repeat(harness.Order(7), 3)))
			s.Contract(unpartitioned)
			if isHiddenByADouble {
				s.Balances()
			} else {
				s.ForgetContracts()
				s.Says(0, []string{"skipped when they came", "not all could be checked"}, "audit", "--deep")
			}
			s.Tamper("facts", isHiddenByADouble)
			s.Says(3, []string{fmt.Sprintf("the event at offset %d of", len(harness.Orders(0, 2)))}, "audit", "--deep")
		}
	}
}

func TestADeepAuditFindsDamageWithinAFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(900, 100, s.Write("in", harness.Orders(0, 1000)))
	content, err := os.ReadFile(s.Stored("facts/data")[0])
	s.Must(err)
	content[100] ^= 1
	s.Must(os.WriteFile(s.Stored("facts/data")[0], content, 0o666))
	s.Says(3, []string{"cannot read"}, "audit", "--deep")
}

func TestAnAuditTellsLagFromLoss(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	topic.SendOrders(0, 10)
	s.Ingest(9, 1, topic.URL)
	topic.SendOrders(10, 30)
	s.Says(0, []string{"Lag: 20 offsets", "10 events read again"}, "audit", topic.URL, "--deep")
	topic.DeleteBefore(0, 15)
	s.Says(3, []string{"lost: ", "10 to 14", "Lag: 15 offsets"}, "audit", topic.URL)
	s.Command(1, "ingest", topic.URL)
	s.Says(3, []string{"lost: the offsets 10 to 14"}, "audit")
	s.Says(0, []string{"accepted: lost"}, "audit", "--accept")
	s.Says(0, []string{"accepted loss", "not compared", "0 to 9", "15 events read again"}, "audit", topic.URL, "--deep")
}

func TestASegmentThatNeverLandedIsALoss(t *testing.T) {
	s := harness.NewFixture(t)
	s.Stdin = harness.Orders(0, 10)
	s.Command(0, "collect", "-")
	segment := s.Stored(".segment")[0]
	s.Says(0, []string{"bytes of archive"}, "audit")
	s.Must(os.Rename(segment, strings.Replace(segment, "0.segment", "1.segment", 1)))
	s.Ingest(9, 1)
	s.Says(3, []string{"lost: " + segment, "had not landed"}, "audit")
	s.Command(0, "audit", "--accept")
	s.Balances()
}

func TestAnAuditAllowsForOtherStreamsAndAcceptedDeletes(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("a", harness.Orders(0, 10)))
	s.Write("c.yaml", strings.Replace(harness.TablesYAML, "orders", "other", 1)+harness.OrdersYAML)
	s.Ingest(18, 2, s.Write("b", harness.Orders(10, 30)))
	s.Balances()
	s.Contract(harness.OrdersYAML + "rules: {big: order_id > 1}")
	s.Balances()
	s.Tamper("facts", false)
	s.Command(3, "audit")
	s.Command(0, "audit", "--accept")
	s.Ingest(9, 1, s.Write("c", harness.Orders(30, 40)))
	s.Command(0, "audit")
}

func TestAnAuditAgreesOnlyWithWhatItHasRead(t *testing.T) {
	s := harness.NewFixture(t)
	isHedged := func(why string) {
		t.Helper()
		if said, _ := s.Command(0, "audit", "--deep"); !strings.Contains(said, "Not checked: "+why) ||
			strings.Contains(said, "All agrees") {
			t.Errorf("it said %s", said)
		}
	}
	isHedged("nothing was ever ingested")
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Must(os.Remove(s.Path("in")))
	isHedged("not compared")
}

func TestADeepAuditComparesAllValuesUnderEachVersionOfTheContract(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long, note: {type: string, optional: true}}")
	s.Ingest(1, 0, s.Write("in", `{"id":1,"note":"a","n":1}`+"\n"))
	s.Contract("fields: {id: long, note: {type: string, optional: true, from: remark}, n: {type: int, optional: true}}")
	s.Ingest(1, 0, s.Append("in", `{"id":2,"remark":"b","n":2}`+"\n"))
	s.Balances()
	s.Alter("facts", func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).DeleteColumn([]string{"n"}).Commit()
	})
	s.Ingest(0, 0, s.Path("in")) // which adds it again, empty
	s.Says(3, []string{"has no row, or one with other values"}, "audit", "--deep")
}
