package reread_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
)

func TestARebuildCorrectsValuesAndRepeatsThePast(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		s := harness.NewFixture(t)
		s.Contract(strings.Replace(harness.OrdersYAML, "decimal(18,2)",
			"{type: 'decimal(18,0)', round: half_up}", 1) + "retention: {closed_dead_letters: 1ms}")
		s.Stdin = harness.Orders(20, 40)
		s.Ingest(36, 5, s.Write("in", harness.Orders(0, 20)+`{"order_id":4`), "-")
		s.Replay(1, 4, "--all", "--jq", `select(.order_id == 0) | .user_id = "first"`)
		s.Maintain() // the first repair is now known only from the past
		s.Replay(1, 3, "--all", "--replace", `"order_id":20,`, "--with", `"order_id":20,"user_id":"second",`)
		s.Command(0, "dlq discard", "--id", s.Rows("dlq")[1].Text("id"), "--reason", "r")
		old := s.Lines("facts")
		s.Contract(harness.OrdersYAML)
		s.Fails(2, "total", "ingest", s.Path("in"))
		s.Rebuilds(38, 2, 1, "--dry-run")
		s.Rebuilds(38, 2, 1, "--runner", runner)
		s.Says(0, []string{"Nothing new", strings.Split(harness.RebuiltYAML, "\n")[1]}, "rebuild")
		s.Has("facts_rebuilt", "total", slices.Repeat([]string{"12.50"}, 38)...)
		if users := s.Column("facts_rebuilt", "user_id"); !slices.Equal(users, s.Column("facts", "user_id")) ||
			!slices.Equal(old, s.Lines("facts")) {
			t.Errorf("the users are %q, or the old table has changed", users)
		}
		s.Write("c.yaml", harness.RebuiltYAML+harness.OrdersYAML)
		s.Ingest(1, 0, s.Append("in", `1,"user_id":"u","total":1,"event_ts":1700000000000}`+"\n"))
		s.Ingest(0, 0)
		s.Says(0, []string{"+ 1 open dead letter", "All agrees"}, "audit", "--deep")
	}
}

func TestARebuildRefusesByNameWhatIsGone(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	topic.SendOrders(0, 10)
	s.Stdin = harness.Orders(20, 30)
	s.Ingest(27, 3, topic.URL, s.Write("in/a", harness.Orders(10, 20)), "-")
	s.Write("elsewhere/x", "")
	s.Rename("in/a", "elsewhere/b")
	s.Fails(1, s.Path("in/a")+": the file with its 10 events is gone", "rebuild", topic.URL)
	s.Fails(1, "the offsets 0 to 9 have no copy", "rebuild", s.Path("elsewhere"))
	s.Rebuilds(27, 3, 0, topic.URL, s.Path("elsewhere"), "--suffix", "_2")
	topic.DeleteBefore(0, 4)
	s.Must(os.Remove(s.Stored(".segment")[0]))
	s.Says(1, []string{"the offsets 0 to 3 are gone from the topic", "0000000000.segment: it is gone"},
		"rebuild", topic.URL, s.Path("elsewhere"))
	if s.Lines("facts_rebuilt") != nil {
		t.Error("something was rebuilt")
	}
	s.Says(0, []string{"LEFT OUT: kafka://", "have 16 of the old ones' 30 events"},
		"rebuild", topic.URL, s.Path("elsewhere"), "--accept-gap")
	s.Write("c.yaml", harness.RebuiltYAML+harness.OrdersYAML)
	s.Command(0, "audit", topic.URL)
	s.Ingest(0, 0, topic.URL)
}

func TestARebuildGoesOnAfterAnErasureOnlyIfThatReachedIt(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Rebuilds(9, 1, 0)
	s.Says(0, []string{"1 fact and 0 dead letters of the stream with the table shop.facts_rebuilt"},
		"erase", "--where", "order_id=1", "--reason", "r")
	s.Rebuilds(0, 0, 0)
	s.SQL("UPDATE iceberg_tables SET table_name = 'away' WHERE table_name = 'orders_rebuilt_ledger'")
	s.Says(0, []string{"the tables of shop.orders_rebuilt_ledger"}, "erase", "--where", "order_id=2", "--reason", "r")
	s.SQL("UPDATE iceberg_tables SET table_name = 'orders_rebuilt_ledger' WHERE table_name = 'away'")
	s.Fails(1, "begun before the last erasure", "rebuild")
	s.Rebuilds(7, 1, 2, "--suffix", "_2")
}

func TestARebuildRefusesToDropOtherRows(t *testing.T) {
	for name, addRows := range map[string]func(*harness.Fixture){
		"another stream": func(s *harness.Fixture) {
			s.Write("c.yaml", strings.Replace(harness.TablesYAML, "orders", "other", 1)+harness.OrdersYAML)
			s.Ingest(9, 1, s.Write("other", harness.Orders(10, 20)))
			s.Contract(harness.OrdersYAML)
		},
		"another engine": func(s *harness.Fixture) {
			files, _, err := s.Table("facts").Copy(s.Context(), s.Files("facts"), nil)
			s.Must(err)
			s.Must(s.Table("facts").Commit(s.Context(), lake.Change{Add: files}))
		},
	} {
		s := harness.NewFixture(t)
		s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
		addRows(s)
		s.Fails(1, "would lack 9 rows that other streams or programs put into shop.facts", "rebuild")
		if s.Lines("facts_rebuilt") != nil {
			t.Errorf("%s: something was rebuilt", name)
		}
		s.Says(0, []string{"LEFT OUT: 9 rows"}, "rebuild", "--sources-only")
	}
}

func TestARebuildRefusesToDropAdoptedDeadLetters(t *testing.T) {
	s := harness.NewFixture(t)
	s.LeaveOldLetters(harness.Order(100), harness.Order(110))
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Fails(1, "2 open dead letters that another program", "rebuild")
}

func TestAnAcceptedDeleteStaysDeleted(t *testing.T) {
	for _, more := range []string{"", "lineage: true"} {
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + more)
		s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
		s.Tamper("facts", false)
		s.Command(0, "audit", "--accept")
		s.Balances()
		s.Rebuilds(8, 1, 1)
		s.Has("facts_rebuilt", "order_id", s.Column("facts", "order_id")...)
	}
}

func TestARemovedRepairStillMendsTheEventsThatItLanded(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + `repairs: {guest: '.user_id = "guest"'}`)
	s.Ingest(10, 0, s.Write("in", harness.Orders(0, 10)))
	s.Contract(harness.OrdersYAML)
	s.Ingest(9, 1, s.Append("in", harness.Orders(10, 20)))
	s.Balances()
	s.Rebuilds(19, 1, 0)
	s.Has("facts_rebuilt", "user_id", s.Column("facts", "user_id")...)
	s.Contract(harness.OrdersYAML + "repairs: {guest: .}")
	s.Rebuilds(18, 2, 0, "--suffix", "_withdrawn")
	s.Write("c.yaml", harness.RebuiltYAML+harness.OrdersYAML)
	s.Balances()
}

func TestTheArchiveStandsInForATopic(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(2)
	topic.SendOrders(0, 10)
	s.Contract(harness.OrdersYAML + "archive: true")
	s.Ingest(0, 0, topic.URL, "--start", "latest")
	topic.SendOrders(10, 30)
	s.Ingest(18, 2, topic.URL)
	topic.SendOrders(30, 50)
	s.Says(0, []string{"Collected 20 records"}, "collect", topic.URL)
	topic.DeleteBefore(0, 25)
	topic.DeleteBefore(1, 20)
	s.Ingest(18, 2, topic.URL)
	s.Says(0, []string{"40 events read again", "All agrees"}, "audit", "--deep")
	s.Rebuilds(36, 4, 0)
	s.Write("c.yaml", harness.RebuiltYAML+harness.OrdersYAML)
	topic.SendOrders(50, 60)
	s.Ingest(9, 1, topic.URL)
}

func TestWhatIsCollectedOfATopicLandsOnce(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(3)
	s.Contract(harness.OrdersYAML + "retention: {archive: 1ms}")
	for k := range 3 {
		topic.SendOrders(10*k, 10*k+10)
		s.Says(0, []string{"Collected 10 records"}, "collect", topic.URL)
		s.Ingest(9, 1)
		if s.Maintain().Segments < 3 {
			t.Error("retention left the copies")
		}
	}
	s.Ingest(0, 0, topic.URL)
	s.HoldsOrders(30, false)
}

func TestARebuildThatCatchesUpRepeatsLaterReplaysAndDiscards(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
	s.Ingest(1, 3, s.Write("in", harness.Batched("", "batch", harness.Order(1), harness.Order(10),
		harness.Order(20))+"\n"+harness.Batched("", "events", harness.Order(2), harness.Order(30), harness.Order(40))))
	s.Rebuilds(1, 3, 0)
	s.Command(0, "replay", "--type", "ENVELOPE_ERROR", "--jq", ".batch = .events")
	s.Replay(2, 2, "--all", "--jq", "select(.order_id % 20 == 10) | "+harness.AddUser)
	for _, letter := range s.Rows("dlq") {
		if letter.Text("status") == "open" && strings.Contains(letter.Text("payload"), `"order_id":40`) {
			s.Command(0, "dlq discard", "--id", letter.Text("id"), "--reason", "r")
		}
	}
	s.Says(0, []string{"3 dead letters recovered and 1 discarded"}, "rebuild")
	s.Has("facts_rebuilt", "order_id", "1", "2", "10", "30")
	s.Has("dlq_rebuilt", "status", "recovered", "recovered", "recovered", "discarded", "open")
}
