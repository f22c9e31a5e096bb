package stream_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/integration/harness"
)

const adding = "fields: {id: long}\nunknown: add\n"

func hasTypes(s *harness.Fixture, want map[string]string) {
	s.Helper()
	for name, wanted := range want {
		got := "none"
		if t, has := s.Table("facts").Schema().FindTypeByName(name); has {
			got = t.String()
		}
		if got != wanted {
			s.Errorf("the column %s is %s, not %s", name, got, wanted)
		}
	}
}

func TestAColumnTakesTheTypeOfItsFirstValue(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(adding)
	s.Ingest(2, 0, s.Write("in", `{"id":1,"s":"x","at":"2024-05-01T12:00:00+02:00","local":"2024-05-01T12:00:00","b":true,"n":1,`+
		`"user_id":9007199254740993,"mixed":[1,"a"],"none":null,"empty":{},"items":[{"sku":"a"},{"qty":2}],"a.b":"dot"}
{"id":2,"n":2.5,"items":[],"S":"other case","o":{"deep":{"er":[true]}}}
`))
	hasTypes(s, map[string]string{
		"s": "string", "at": "timestamptz", "local": "string", "b": "boolean", "n": "double", "user_id": "long", "mixed.element": "string",
		"none": "none", "empty": "none", "items.element.sku": "string", "items.element.qty": "double", "a_b": "string",
		"o.deep.er.element": "boolean",
	})
	s.Has("facts", "user_id", "9007199254740993", "<nil>")
	s.Has("facts", "s", "<nil>", "x")
	s.Has("facts", "S_2", "<nil>", "other case")
	s.Balances()
}

func TestAValueThatDoesNotFitIsADeadLetterAndAddsNothing(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(adding)
	s.Ingest(2, 3, s.Write("in", `{"id":1,"n":1,"o":{"a":1}}
{"id":2,"n":9007199254740993}
{"id":3,"o":"text","lost":1}
{"lost":1}
{"id":5,"o":{"b":"x"}}
`))
	hasCodes(s, "SCHEMA_VIOLATION precision", "SCHEMA_VIOLATION type", "SCHEMA_VIOLATION missing")
	hasTypes(s, map[string]string{"lost": "none", "o.b": "string"})
	s.Balances()
}

func TestKeysPastTheLimitsGoToUnknown(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(adding + "max_columns: 3")
	s.Says(0, []string{"max_columns", "_unknown"}, "ingest", s.Write("in", `{"id":1,"a":"a","b":"b","c":"c"}`+"\n"+`{"id":2,"a":"a"}`+"\n"))
	s.SameRows(s.Lines("facts"),
		[]string{`{"id":1,"a":"a","b":"b","_unknown":"{\"c\":\"c\"}"}`, `{"id":2,"a":"a","b":null,"_unknown":null}`})
	s.Says(0, []string{"No problem was found"}, "audit", "--deep")

	s = harness.NewFixture(t)
	s.Contract(adding)
	var keys strings.Builder
	for n := range 3000 {
		fmt.Fprintf(&keys, `{"id":%d,"by_user":{"u%[1]d":1}}`+"\n", n)
	}
	deep := `{"id":1,"d":` + strings.Repeat(`{"d":`, 100) + "1" + strings.Repeat("}", 101) + "\n"
	s.Ingest(3001, 0, s.Write("in", deep+keys.String()))
	hasTypes(s, map[string]string{"d" + strings.Repeat(".d", 15): "string", "by_user.u497": "double", "by_user.u498": "none"})
	s.Says(0, []string{"No problem was found"}, "audit", "--deep")
}

func TestAColumnTakesTheTypeOfTheWritersSchema(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("format: avro\nfields: {order_id: long}\nunknown: add")
	var container strings.Builder
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &container, Schema: harness.OrderSchema})
	s.Must(err)
	s.Must(w.Append([]any{harness.AvroOrder(1)}))
	s.Ingest(1, 0, s.Write("in.avro", container.String()))
	hasTypes(s, map[string]string{"user_id": "string", "total": "decimal(18, 2)", "event_ts": "timestamptz"})
	s.Has("facts", "total", "12.50")
}

func TestRivalsAgreeOnOneType(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(adding)
	var rivals []*harness.Process
	for n, value := range []string{"true", "[1]", `{"a":1}`} {
		rivals = append(rivals, s.Start("ingest", s.Write(fmt.Sprint("in/", n), `{"id":1,"v":`+value+"}\n")))
	}
	for _, p := range rivals {
		s.Exits(p, 0)
	}
	hasCodes(s, "SCHEMA_VIOLATION type", "SCHEMA_VIOLATION type")
	s.Balances()
}

func TestTheKeyOfARemovedFieldKeepsItsColumn(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long, total: 'decimal(9,2)'}")
	s.Ingest(1, 0, s.Write("first", `{"id":1,"total":1.5}`+"\n"))
	s.Contract(adding)
	s.Ingest(1, 0, s.Write("second", `{"id":2,"total":2}`+"\n"))
	s.Has("facts", "total", "1.50", "2.00")
}

func TestTheWrittenOutContractReplacesTheFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed("# a comment\n" + harness.RoutedYAML)
	s.Ingest(27, 3, s.Write("in", harness.TypedOrders(0, 30)))
	printed, _ := s.Command(0, "contract")
	if !strings.Contains(printed, "# a comment") {
		t.Errorf("the comment is gone:\n%s", printed)
	}
	s.Write("c.yaml", strings.NewReplacer("\nunknown: add", "\n", "others:", "# others:").Replace(printed))
	before := s.Table("t1").Schema()
	s.Replay(3, 0, "--all", "--jq", harness.AddUser)
	s.Has("t1", "k4", "10", "13", "<nil>", "<nil>", "<nil>", "<nil>", "<nil>", "<nil>", "<nil>", "<nil>")
	if after := s.Table("t1").Schema(); !after.Equals(before) {
		t.Errorf("the table was %s, and is %s", before, after)
	}
}

func TestAnEventThatItsOwnColumnsWouldRefuseMakesNothing(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(onDemand + "unknown: add")
	s.Ingest(1, 4, s.Write("in", `{"id":1,"type":"a","n":1234567890123456789}
{"id":2,"type":"b","o":{"k":1,"k":2}}
{"id":3,"type":"c","l":[1e999]}
{"id":4,"type":"d","s":"\ud800"}
{"id":5,"type":"facts","mixed":[{},{"a":1e999,"a":1},3]}
`))
	hasCodes(s, "SCHEMA_VIOLATION precision", "SCHEMA_VIOLATION duplicate_key", "SCHEMA_VIOLATION range", "SCHEMA_VIOLATION encoding")
	if slices.ContainsFunc([]string{"a", "b", "c", "d"}, func(name string) bool { return hasTable(s, name) }) {
		t.Error("a dead letter has made a table")
	}
	hasTypes(s, map[string]string{"mixed.element": "string", "_unknown": "none"})
	s.Balances()
}

func TestAnEmptyValueOfAnotherKindIsNullOnceWrittenOutToo(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(adding)
	in := s.Write("in", `{"id":1,"p":{"x":1}}`+"\n"+`{"id":2,"p":[]}`+"\n")
	s.Ingest(2, 0, in)
	printed, _ := s.Command(0, "contract")
	s.Write("c.yaml", printed)
	s.Rebuilds(2, 0, 0)
}
