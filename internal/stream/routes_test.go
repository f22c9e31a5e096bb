package stream_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/integration/harness"
)

const onDemand = "fields: {id: long}\nroute:\n  by: type\n  others: 'shop.{route}'\n"

// typed writes an event for each type, with ids from 0.
func typed(s *harness.Fixture, name string, types ...string) string {
	var text strings.Builder
	for id, each := range types {
		fmt.Fprintf(&text, `{"id":%d,"type":%s}`+"\n", id, each)
	}
	return s.Write(name, text.String())
}

func hasCodes(s *harness.Fixture, want ...string) {
	s.Helper()
	var got []string
	for _, letter := range s.Rows("dlq") {
		if letter.Text("status") == "open" {
			problems, _ := letter["errors"].([]any)
			first, _ := problems[0].(map[string]any)
			got = append(got, fmt.Sprintf("%q", letter.Text("error_type")+" "+harness.Row(first).Text("code")))
		}
	}
	for i := range want {
		want[i] = fmt.Sprintf("%q", want[i])
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Errorf("open are %s, not %s", got, want)
	}
}

func hasTable(s *harness.Fixture, name string) bool {
	t, err := s.Lake().Find(s.Context(), s.Namespace+"."+name)
	s.Must(err)
	return t != nil
}

func TestRoutesThatShareATableHaveTheColumnsOfAll(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(`fields: {id: long}
route:
  by: [event, type]
  to:
    paid: {table: shop.money, fields: {total: long}, rules: {positive: total > 0}}
    refunded: {table: shop.money, fields: {reason: string}}
    7: shop.sevens
    ping: skip
`)
	s.Ingest(3, 4, s.Write("in", `{"id":1,"event":"paid","type":"ping","total":5,"reason":"unread"}
{"id":2,"event":null,"type":"refunded","reason":"late"}
{"id":3,"type":7}
{"type":"ping"}
{"id":4,"type":"paid","total":0}
{"id":5,"type":"Paid"}
{"id":6,"type":{}}
{"id":
`))
	s.SameRows(s.Lines("money"), []string{`{"id":1,"total":5,"reason":null}`, `{"id":2,"total":null,"reason":"late"}`})
	s.Has("sevens", "id", "3")
	hasCodes(s, "RULE_VIOLATION positive", "NO_ROUTE unlisted", "NO_ROUTE missing", "PARSE_ERROR syntax")
	s.Replay(1, 0, "--route", "Paid", "--jq", `.type = "paid" | .total = 1`)
	s.Has("money", "id", "1", "2", "5")
	s.Balances()
}

func TestASenderReachesNoForeignTableAndNoEndOfTables(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("c.yaml", "name: other\ntables: {facts: shop.theirs, dead_letters: shop.dlq2}\nfields: {id: long}")
	s.Ingest(1, 0, typed(s, "theirs", "1"))
	s.Routed(onDemand + "  max_tables: 2\n  to: {Listed: shop.mine}")
	s.Ingest(2, 8, typed(s, "in", `"Theirs"`, `"DLQ"`, `"orders_ledger"`, `"other ledger"`, `"mine"`, `"!!"`,
		`"`+strings.Repeat("x", 101)+`"`, `"A b"`, `"a-B"`), s.Write("bad", `{"id":"x","type":"failing"}`+"\n"))
	s.Ingest(1, 1, typed(s, "more", `"second"`, `"third"`))
	const taken, name = "NO_ROUTE taken", "NO_ROUTE name"
	hasCodes(s, taken, taken, taken, taken, taken, name, name, "SCHEMA_VIOLATION format", "NO_ROUTE limit")
	s.Has("theirs", "id", "0")
	s.Has("a_b", "id", "7", "8")
	if hasTable(s, "failing") || hasTable(s, "third") {
		t.Error("a dead letter has made a table")
	}
	s.Routed(onDemand + "  max_tables: 3")
	s.Replay(1, 0, "--route", "third")
	s.Has("third", "id", "1")
	s.Balances()
}

func TestRivalsKeepToTheLimitOfTables(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(onDemand + "  max_tables: 3")
	var rivals []*harness.Process
	for _, name := range []string{"a", "b", "c"} {
		rivals = append(rivals, s.Start("ingest", typed(s, name, `"`+name+`1"`, `"`+name+`2"`)))
	}
	for _, p := range rivals {
		s.Exits(p, 0)
	}
	hasCodes(s, "NO_ROUTE limit", "NO_ROUTE limit", "NO_ROUTE limit")
	s.Balances()
}

func TestACommitTouchesOnlyTheTablesThatGotRows(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(onDemand)
	s.Ingest(2, 0, typed(s, "first", `"a"`, `"b"`))
	before := s.Table("b").MetadataLocation()
	s.Ingest(1, 0, typed(s, "second", `"a"`))
	if s.Table("b").MetadataLocation() != before {
		t.Error("a table without new rows has changed")
	}
}

func TestADryRunMakesNoTable(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(onDemand + "unknown: add\n")
	s.Ingest(1, 0, typed(s, "first", `"a"`))
	before, in := s.Stored(""), s.Write("in", `{"id":1,"type":"b"}`+"\n"+`{"id":2,"type":"a","new":1}`+"\n")
	s.Says(0, []string{"shop.b", "add the column new"}, "ingest", in, "--dry-run")
	if after := s.Stored(""); !slices.Equal(before, after) {
		t.Errorf("the warehouse had %s, and has %s", before, after)
	}
}

func TestAStreamGainsAndLosesRoutes(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long}")
	in := typed(s, "in", `"a"`, `"b"`)
	s.Ingest(2, 0, in)
	s.Routed(onDemand)
	s.Ingest(1, 0, s.Append("in", `{"id":2,"type":"a"}`+"\n"))
	s.Balances()
	s.Routed("fields: {id: long}\nroute: {by: type, to: {a: shop.moved}}")
	s.Ingest(1, 1, s.Append("in", `{"id":3,"type":"a"}`+"\n"+`{"id":4,"type":"b"}`+"\n"))
	s.Has("facts", "id", "0", "1")
	s.Has("a", "id", "2")
	s.Has("moved", "id", "3")
	s.Balances()
	s.Erase("--where", "id=2")
	s.Has("a", "id")
	s.Rebuilds(2, 2, 1)
	s.Has("moved_rebuilt", "id", "0", "3")
}

func TestADroppedTableStopsTheStreamUntilThatIsAccepted(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(onDemand)
	s.Ingest(2, 0, typed(s, "in", `"a"`, `"junk"`))
	s.SQL("DELETE FROM iceberg_tables WHERE table_name = 'junk'")
	s.Fails(1, "audit --accept", "ingest", typed(s, "more", `"a"`, `"junk"`))
	s.Command(3, "audit")
	s.Command(0, "audit", "--accept")
	s.Ingest(2, 0, s.Path("more"))
	s.Has("a", "id", "0", "0")
	s.Has("junk", "id", "1")
	s.Command(0, "audit")
}

func TestDedupeAndEntityGoByTable(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(`fields: {id: long, at: timestamp}
dedupe: {key: [id], time: at, within: 1h}
route:
  by: type
  to:
    state: {table: shop.states, fields: {n: long}, entity: {key: [id], order: n}, dedupe: {key: [id, n], time: at, within: 1h}}
  others: 'shop.{route}'
`)
	events := func(texts ...string) string {
		return `{"id":1,"at":1700000000000,` + strings.Join(texts, "}\n"+`{"id":1,"at":1700000000000,`) + "}\n"
	}
	s.Dedupes(4, 1, "ingest",
		s.Write("in", events(`"type":"a"`, `"type":"b"`, `"type":"a"`, `"type":"state","n":2`, `"type":"state","n":3`)))
	s.Dedupes(1, 2, "ingest", s.Write("more", events(`"type":"b"`, `"type":"c"`, `"type":"state","n":3`)))
	s.Ingest(0, 1, s.Write("late", events(`"type":"state","N":1`)))
	if r := s.Report("replay", "--all", "--jq", ".n = .N"); r.Held != 1 {
		t.Errorf("an old state was not held: %+v", r)
	}
	s.Balances()
}

func TestAHeaderPicksTheRouteInAReplayToo(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Routed("fields: {id: long}\nroute: {by: {meta: headers.kind}, others: 'shop.{route}'}")
	kind := []kgo.RecordHeader{{Key: "Kind", Value: []byte("Paid")}}
	topic.Produce(&kgo.Record{Value: []byte(`{"id":1}`), Headers: kind}, &kgo.Record{Value: []byte(`{"ID":2}`), Headers: kind},
		&kgo.Record{Value: []byte(`{"id":3}`)})
	s.Ingest(1, 2, topic.URL)
	s.Replay(1, 0, "--route", "Paid", "--jq", ".id = .ID")
	s.Has("paid", "id", "1", "2")
	hasCodes(s, "NO_ROUTE missing")
}

func TestUpkeepReachesEveryRoute(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(harness.RoutedYAML)
	for k := range 10 {
		s.Ingest(27, 3, s.Append("in", harness.TypedOrders(30*k, 30*k+30)))
	}
	s.Maintain()
	for _, name := range harness.TypedTables() {
		if files := s.Files(name); len(files) != 1 {
			t.Errorf("%s has %d files", name, len(files))
		}
	}
	s.HoldsTypedOrders(300, false)

	theirs := `{"type":%q,"order_id":1000,"user_id":"zz-person","total":%s}` + "\n"
	s.Ingest(2, 1, s.Write("theirs", fmt.Sprintf(theirs, "T0", "1")+fmt.Sprintf(theirs, "T2", "1")+fmt.Sprintf(theirs, "T0", "true")))
	if r := s.Erase("--where", "user_id=zz-person"); r.Facts != 2 || r.DeadLetters != 1 || s.Holders() != nil {
		t.Errorf("%+v, and the name is in %s", r, s.Holders())
	}
	s.Balances()
	s.Rebuilds(270, 30, 3)
	s.SameRows(s.Lines("t2_rebuilt"), s.Lines("t2"))

	s.Tamper("t1", false)
	s.Says(3, []string{"shop.t1"}, "audit")
}

func TestAFieldReadsTheWrapperInAReplayToo(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(`envelope: {payload: batch}
fields: {id: long, app: {type: string, meta: wrapper.context.app}}
route: {by: {meta: wrapper.kind}, others: 'shop.{route}'}
`)
	s.Ingest(1, 1, s.Write("in", `{"kind":"Tap","context":{"app":"ios"},"batch":[{"id":1},{"ID":2}]}`+"\n"))
	s.Replay(1, 0, "--all", "--jq", ".id = .ID")
	s.SameRows(s.Lines("tap"), []string{`{"id":1,"app":"ios"}`, `{"id":2,"app":"ios"}`})
	s.Balances()
}

func TestAnErasureGoesByEachRoutesOwnKey(t *testing.T) {
	for _, orders := range []string{"shop.orders", "shop.users"} {
		s := harness.NewFixture(t)
		s.Routed(`fields: {n: long}
route:
  by: type
  to:
    user: {table: shop.users, fields: {user_id: {type: long, from: data.id}}}
    order: {table: ` + orders + `, fields: {user_id: {type: long, from: data.buyer}}}
`)
		s.Ingest(3, 1, s.Write("in", `{"n":1,"type":"user","data":{"id":17}}
{"n":2,"type":"order","data":{"id":17,"buyer":99}}
{"n":3,"type":"order","data":{"id":5,"buyer":17}}
{"n":4,"type":"refund","data":{"id":17}}
`))
		if r := s.Erase("--where", "user_id=17"); r.Facts != 2 || r.DeadLetters != 0 {
			t.Errorf("%+v", r)
		}
		s.Has(strings.TrimPrefix(orders, "shop."), "n", "2")
		s.Balances()
	}
}

func TestAnErasureKnowsAColumnThatWasOnceAdded(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(onDemand + "unknown: add")
	s.Ingest(1, 0, s.Write("in", `{"id":1,"type":"a","user_id":"zz-person"}`+"\n"))
	s.Routed(onDemand)
	if r := s.Erase("--where", "user_id=zz-person"); r.Facts != 1 {
		t.Errorf("%+v", r)
	}
}

func TestASendersTableIsNoOtherStreamsAndNoRebuilds(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("c.yaml", "name: other\ntables: {facts: shop.b_v2, dead_letters: shop.dlq2}\nfields: {id: long}")
	s.Ingest(1, 0, typed(s, "theirs", "1"))
	s.Routed(onDemand)
	s.Ingest(3, 0, typed(s, "in", `"a"`, `"a_rebuilt"`, `"b"`))
	s.Fails(2, "another --suffix", "rebuild")
	s.Fails(2, "another --suffix", "rebuild", "--suffix", "_v2")
	s.Rebuilds(3, 0, 0, "--suffix", "_v3")
	s.Rebuilds(0, 0, 0, "--suffix", "_v3")
	s.Write("c.yaml", "name: third\ntables: {facts: shop.a, dead_letters: shop.dlq}\nfields: {id: long}")
	s.Fails(2, "its senders choose", "ingest", s.Path("in"))
}
