package integration

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/lake"
)

const rebuiltYAML = "name: orders\ntables: {facts: shop.facts_rebuilt, dead_letters: shop.dlq_rebuilt, ledger: shop.orders_rebuilt_ledger}\n"

func (s *fixture) rebuilds(facts, deadLetters, skipped int, args ...string) {
	s.Helper()
	if r := s.report("rebuild", args...); r.Facts != facts || r.DeadLetters != deadLetters || r.Skipped != skipped {
		s.Fatalf("rebuild %q gave %+v", args, r)
	}
}

func TestARebuildCorrectsValuesAndRepeatsThePast(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		s := newFixture(t)
		s.contract(strings.Replace(ordersYAML, "decimal(18,2)", "{type: 'decimal(18,0)', round: half_up}", 1) + "retention: {closed_dead_letters: 1ms}")
		s.stdin = orders(20, 40)
		s.ingest(36, 5, s.write("in", orders(0, 20)+`{"order_id":4`), "-")
		s.replay(1, 4, "--all", "--jq", `select(.order_id == 0) | .user_id = "first"`)
		s.maintain() // the first repair is now known only from the past
		s.replay(1, 3, "--all", "--replace", `"order_id":20,`, "--with", `"order_id":20,"user_id":"second",`)
		s.run(0, "dlq discard", "--id", s.rows("dlq")[1].text("id"), "--reason", "r")
		old := s.lines("facts")
		s.contract(ordersYAML)
		s.fails(2, "total", "ingest", s.path("in"))
		s.rebuilds(38, 2, 1, "--dry-run")
		s.rebuilds(38, 2, 1, "--runner", runner)
		s.says(0, []string{"Nothing new", strings.Split(rebuiltYAML, "\n")[1]}, "rebuild")
		s.has("facts_rebuilt", "total", slices.Repeat([]string{"12.50"}, 38)...)
		if users := s.column("facts_rebuilt", "user_id"); !slices.Equal(users, s.column("facts", "user_id")) || !slices.Equal(old, s.lines("facts")) {
			t.Errorf("the users are %q, or the old table has changed", users)
		}
		s.write("c.yaml", rebuiltYAML+ordersYAML)
		s.ingest(1, 0, s.append("in", `1,"user_id":"u","total":1,"event_ts":1700000000000}`+"\n"))
		s.ingest(0, 0)
		s.says(0, []string{"+ 1 open dead letter", "All agrees"}, "audit", "--deep")
	}
}

func TestARebuildRefusesByNameWhatIsGone(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(1)
	topic.sendOrders(0, 10)
	s.stdin = orders(20, 30)
	s.ingest(27, 3, topic.url, s.write("in/a", orders(10, 20)), "-")
	s.write("elsewhere/x", "")
	s.rename("in/a", "elsewhere/b")
	s.fails(1, s.path("in/a")+": the file with its 10 events is gone", "rebuild", topic.url)
	s.fails(1, "the offsets 0 to 9 have no copy", "rebuild", s.path("elsewhere"))
	s.rebuilds(27, 3, 0, topic.url, s.path("elsewhere"), "--suffix", "_2")
	topic.deleteBefore(0, 4)
	s.must(os.Remove(s.stored(".segment")[0]))
	s.says(1, []string{"the offsets 0 to 3 are gone from the topic", "0000000000.segment: it is gone"}, "rebuild", topic.url, s.path("elsewhere"))
	if s.lines("facts_rebuilt") != nil {
		t.Error("something was rebuilt")
	}
	s.says(0, []string{"LEFT OUT: kafka://", "have 16 of the old ones' 30 events"}, "rebuild", topic.url, s.path("elsewhere"), "--accept-gap")
	s.write("c.yaml", rebuiltYAML+ordersYAML)
	s.run(0, "audit", topic.url)
	s.ingest(0, 0, topic.url)
}

func TestARebuildGoesOnAfterAnErasureOnlyIfThatReachedIt(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.rebuilds(9, 1, 0)
	s.says(0, []string{"1 fact of shop.facts_rebuilt"}, "erase", "--where", "order_id=1", "--reason", "r")
	s.rebuilds(0, 0, 0)
	s.sql("UPDATE iceberg_tables SET table_name = 'away' WHERE table_name = 'orders_rebuilt_ledger'")
	s.says(0, []string{"the tables of shop.orders_rebuilt_ledger"}, "erase", "--where", "order_id=2", "--reason", "r")
	s.sql("UPDATE iceberg_tables SET table_name = 'orders_rebuilt_ledger' WHERE table_name = 'away'")
	s.fails(1, "begun before the last erasure", "rebuild")
	s.rebuilds(7, 1, 2, "--suffix", "_2")
}

func TestARebuildRefusesToDropOtherRows(t *testing.T) {
	for name, addRows := range map[string]func(*fixture){
		"another stream": func(s *fixture) {
			s.write("c.yaml", strings.Replace(tablesYAML, "orders", "other", 1)+ordersYAML)
			s.ingest(9, 1, s.write("other", orders(10, 20)))
			s.contract(ordersYAML)
		},
		"another engine": func(s *fixture) {
			files, _, err := s.table("facts").Copy(s.Context(), s.files("facts"), nil)
			s.must(err)
			s.must(s.table("facts").Commit(s.Context(), lake.Change{Add: files}))
		},
	} {
		s := newFixture(t)
		s.ingest(9, 1, s.write("in", orders(0, 10)))
		addRows(s)
		s.fails(1, "would lack 9 rows that other streams or programs put into shop.facts", "rebuild")
		if s.lines("facts_rebuilt") != nil {
			t.Errorf("%s: something was rebuilt", name)
		}
		s.says(0, []string{"LEFT OUT: 9 rows"}, "rebuild", "--sources-only")
	}
}

func TestARebuildRefusesToDropAdoptedDeadLetters(t *testing.T) {
	s := newFixture(t)
	s.leaveOldLetters(order(100), order(110))
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.fails(1, "2 open dead letters that another program", "rebuild")
}

func TestAnAcceptedDeleteStaysDeleted(t *testing.T) {
	for _, more := range []string{"", "lineage: true"} {
		s := newFixture(t)
		s.contract(ordersYAML + more)
		s.ingest(9, 1, s.write("in", orders(0, 10)))
		s.tamper("facts", false)
		s.run(0, "audit", "--accept")
		s.balances()
		s.rebuilds(8, 1, 1)
		s.has("facts_rebuilt", "order_id", s.column("facts", "order_id")...)
	}
}

func TestARemovedRepairStillMendsTheEventsThatItLanded(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + `repairs: {guest: '.user_id = "guest"'}`)
	s.ingest(10, 0, s.write("in", orders(0, 10)))
	s.contract(ordersYAML)
	s.ingest(9, 1, s.append("in", orders(10, 20)))
	s.balances()
	s.rebuilds(19, 1, 0)
	s.has("facts_rebuilt", "user_id", s.column("facts", "user_id")...)
	s.contract(ordersYAML + "repairs: {guest: .}")
	s.rebuilds(18, 2, 0, "--suffix", "_withdrawn")
	s.write("c.yaml", rebuiltYAML+ordersYAML)
	s.balances()
}

func TestTheArchiveStandsInForATopic(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(2)
	topic.sendOrders(0, 10)
	s.contract(ordersYAML + "archive: true")
	s.ingest(0, 0, topic.url, "--start", "latest")
	topic.sendOrders(10, 30)
	s.ingest(18, 2, topic.url)
	topic.sendOrders(30, 50)
	s.says(0, []string{"Collected 20 records"}, "collect", topic.url)
	topic.deleteBefore(0, 25)
	topic.deleteBefore(1, 20)
	s.ingest(18, 2, topic.url)
	s.says(0, []string{"40 events read again", "All agrees"}, "audit", "--deep")
	s.rebuilds(36, 4, 0)
	s.write("c.yaml", rebuiltYAML+ordersYAML)
	topic.sendOrders(50, 60)
	s.ingest(9, 1, topic.url)
}

func TestWhatIsCollectedOfATopicLandsOnce(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(3)
	s.contract(ordersYAML + "retention: {archive: 1ms}")
	for k := range 3 {
		topic.sendOrders(10*k, 10*k+10)
		s.says(0, []string{"Collected 10 records"}, "collect", topic.url)
		if s.ingest(9, 1); s.maintain().Segments < 3 {
			t.Error("retention left the copies")
		}
	}
	s.ingest(0, 0, topic.url)
	s.holdsOrders(30, false)
}

func TestARebuildThatCatchesUpRepeatsLaterReplaysAndDiscards(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: batch}")
	s.ingest(1, 3, s.write("in", batched("", "batch", order(1), order(10), order(20))+"\n"+batched("", "events", order(2), order(30), order(40))))
	s.rebuilds(1, 3, 0)
	s.run(0, "replay", "--type", "ENVELOPE_ERROR", "--jq", ".batch = .events")
	s.replay(2, 2, "--all", "--jq", "select(.order_id % 20 == 10) | "+addUser)
	for _, letter := range s.rows("dlq") {
		if letter.text("status") == "open" && strings.Contains(letter.text("payload"), `"order_id":40`) {
			s.run(0, "dlq discard", "--id", letter.text("id"), "--reason", "r")
		}
	}
	s.says(0, []string{"3 dead letters recovered and 1 discarded"}, "rebuild")
	s.has("facts_rebuilt", "order_id", "1", "2", "10", "30")
	s.has("dlq_rebuilt", "status", "recovered", "recovered", "recovered", "discarded", "open")
}
