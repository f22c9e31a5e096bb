package debezium_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/parser/debezium"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	mirrorYAML = `debezium: {to: "shop.{table}"}` + "\n"
	toast      = `"__debezium_unavailable_value"`
	idColumn   = `{"field":"id","type":"int32"}`
	notes      = `{"field":"n","type":"int32"},{"field":"notes","type":"string"}`
)

// connector writes changes of a table with the key id as Debezium does.
type connector struct {
	*harness.Fixture
	topic          *harness.Topic
	table, columns string
	lsn            int
}

func newConnector(t *testing.T, columns string) *connector {
	c := &connector{Fixture: harness.NewFixture(t), topic: harness.FakeBroker(t).Topic(2), table: "users", columns: columns}
	c.Routed(mirrorYAML)
	return c
}

func (c *connector) payload(op, row string) string {
	before, after := "null", row
	if op == "d" {
		before, after = row, "null"
	}
	return fmt.Sprintf(`{"before":%s,"after":%s,"op":%q,"source":{"db":"db","schema":"public","table":%q,"ts_us":%d,"lsn":%d,"sequence":"[\"%[6]d\",\"%[6]d\"]"}}`,
		before, after, op, c.table, 1_700_000_000_000_000+c.lsn, c.lsn)
}

// change takes the columns after the id as JSON.
func (c *connector) change(op string, id int, columns string) *kgo.Record {
	c.lsn++
	row := strings.TrimSuffix(fmt.Sprintf(`{"id":%d,%s`, id, columns), ",") + "}"
	r := &kgo.Record{
		Partition: int32(id % 2), Key: fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[%s]},"payload":{"id":%d}}`, idColumn, id),
	}
	if op == "t" {
		row, r.Key = "null", nil
	}
	r.Value = fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[%s,%s]}]},"payload":%s}`,
		idColumn, c.columns, c.payload(op, row))
	return r
}

// rekey is a delete and a create at one position.
func (c *connector) rekey(from, to int, columns string) []*kgo.Record {
	deleted := c.change("d", from, "")
	c.lsn--
	return []*kgo.Record{deleted, {Partition: deleted.Partition, Key: deleted.Key}, c.change("c", to, columns)}
}

func (c *connector) lands(deadLetters int, records ...*kgo.Record) {
	c.Helper()
	for i, r := range records {
		records[i] = &kgo.Record{Partition: r.Partition, Key: r.Key, Value: r.Value}
	}
	c.topic.Produce(records...)
	if r := c.Report("ingest", c.topic.URL); r.DeadLetters != deadLetters {
		c.Fatalf("%+v: %s", r, c.Column("dlq", "error_message"))
	}
}

func (c *connector) mirrors(rows ...string) {
	c.Helper()
	c.SameRows(c.Lines(c.table), rows)
}

func TestEveryLogicalTypeLandsExactly(t *testing.T) {
	named := func(plain, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, plain, name) }
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal",`+
			`"parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
	}
	hundreds, _ := new(big.Int).SetString("12300"+strings.Repeat("0", 2046), 10)
	cases := [][4]string{ // schema, value, column, row
		{decimal(12, 2), `"/wA="`, "decimal(12, 2)", "-2.56"},
		{decimal(12, 2), `1.5`, "decimal(12, 2)", "1.50"},
		{decimal(2, -3), `"DA=="`, "decimal(5, 0)", "12000"},
		{
			decimal(5, 2046), strconv.Quote(base64.StdEncoding.EncodeToString(append([]byte{0}, hundreds.Bytes()...))),
			"decimal(7, 0)", "12300",
		},
		{named("int32", "time.Date"), "2146033979", "date", `"9999-12-31"`},
		{decimal(65, 1), `"AQAAAAAAAAAAAAAAAAAAAAAA"`, "string", `"8711228593176024664662389950253266213273.6"`},
		{named("struct", "data.VariableScaleDecimal"), `{"scale":3,"value":"BOI="}`, "string", `"1.250"`},
		{named("int32", "time.Date"), "-1", "date", `"1969-12-31"`},
		{named("int32", "time.Date"), "-2147472692", "date", `"9999-12-31"`},
		{named("string", "time.IsoDate"), `"2024-02-29Z"`, "date", `"2024-02-29"`},
		{named("int32", "time.Time"), "45000500", "string", `"12:30:00.500000"`},
		{named("int64", "time.MicroTime"), "86400000000", "string", `"24:00:00"`},
		{named("int64", "time.MicroTime"), "-3020399000000", "string", `"-838:59:59"`},
		{named("int64", "time.Timestamp"), "-1", "timestamp", `"1969-12-31T23:59:59.999Z"`},
		{named("int64", "time.NanoTimestamp"), "1700000000123456789", "timestamp", `"2023-11-14T22:13:20.123456Z"`},
		{named("int64", "time.MicroTimestamp"), "9223372036825200000", "timestamp", `"9999-12-31T23:59:59.999999Z"`},
		{named("string", "time.IsoTimestamp"), `"2024-05-01T10:00:00Z"`, "timestamp", `"2024-05-01T10:00:00Z"`},
		{named("string", "time.ZonedTimestamp"), `"-infinity"`, "timestamptz", `"0001-01-01T00:00:00Z"`},
		{named("string", "time.ZonedTime"), `"10:00:00Z"`, "string", `"10:00:00Z"`},
		{named("int64", "time.MicroDuration"), "5", "long", "5"},
		{named("string", "data.Json"), `"{\"a\": 1}"`, "string", `"{\"a\": 1}"`},
		{named("bytes", "data.Bits"), `"BQ=="`, "binary", `"BQ=="`},
		{`"type":"double"`, `"NaN"`, "double", `"NaN"`},
		{`"type":"int16"`, "null", "int", "null"},
		{`"type":"array","items":{` + named("int32", "time.Date") + "}", "[0,null]", "list", `["1970-01-01",null]`},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`, `{"a":"b"}`, "map", `{"a":"b"}`},
		{`"type":"struct","fields":[{"field":"wkb","type":"bytes"},{"field":"srid","type":"int32"}]`, `{"wkb":"AQ==","srid":null}`,
			"struct", `{"wkb":"AQ==","srid":null}`},
	}
	var columns, values []string
	for i, each := range cases {
		columns, values = append(columns, fmt.Sprintf(`{"field":"c%d",%s}`, i, each[0])), append(values,
			fmt.Sprintf(`"c%d":%s`, i, each[1]))
	}
	c := newConnector(t, strings.Join(columns, ","))
	c.lands(0, c.change("r", 1, strings.Join(values, ",")))
	var row map[string]json.RawMessage
	c.Must(json.Unmarshal([]byte(c.Lines("users")[0]), &row))
	for i, each := range cases {
		name := fmt.Sprint("c", i)
		if column, _ := c.Table("users").Schema().FindTypeByName(name); string(row[name]) != each[3] ||
			column.String() != each[2] && column.Type() != each[2] {
			t.Errorf("%s of %s is the %v %s, not the %s %s", each[1], each[0], column, row[name], each[2], each[3])
		}
	}
	c.Balances(c.topic.URL)
}

// The model is the database. Its changes reach sluice with one partition ahead of the other, some broken, and some twice.
func TestAnyWayOfDeliveryGivesTheDatabasesRows(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, r := newConnector(t, notes), rand.New(rand.NewPCG(seed, 2))
			type row struct{ n, notes int }
			database, log := map[int]row{}, []*kgo.Record{}
			for n := range 150 {
				id, other := r.IntN(12), r.IntN(12)
				old, exists := database[id]
				_, isTaken := database[other]
				switch dice := r.IntN(40); {
				case dice == 0:
					clear(database)
					log = append(log, c.change("t", 0, ""))
				case !exists || dice < 8:
					database[id], log = row{n, n}, append(log,
						c.change(map[bool]string{true: "u", false: "c"}[exists], id, fmt.Sprintf(`"n":%d,"notes":"%[1]d"`, n)))
				case dice < 13:
					delete(database, id)
					log = append(log, c.change("d", id, `"notes":""`))
				case dice < 20 && !isTaken:
					delete(database, id)
					database[other], log = row{n, old.notes}, append(log, c.rekey(id, other, fmt.Sprintf(`"n":%d,"notes":%s`, n, toast))...)
				default:
					database[id], log = row{n, old.notes}, append(log, c.change("u", id, fmt.Sprintf(`"n":%d,"notes":%s`, n, toast)))
				}
			}
			deliver(c, r, log)
			var want []string
			for id, each := range database {
				want = append(want, fmt.Sprintf(`{"id":%d,"n":%d,"notes":"%d"}`, id, each.n, each.notes))
			}
			c.mirrors(want...)
			c.Balances(c.topic.URL)
		})
	}
}

func deliver(c *connector, r *rand.Rand, log []*kgo.Record) {
	var partitions [2][]*kgo.Record
	for at := 0; at < len(log); at++ {
		record := *log[at]
		if record.Value != nil && r.IntN(25) == 0 {
			record.Value = append([]byte("broken"), record.Value...)
		}
		if partitions[record.Partition] = append(partitions[record.Partition], &record); r.IntN(40) == 0 {
			at = max(at-r.IntN(15), -1) // a restart
		}
	}
	for len(partitions[0])+len(partitions[1]) > 0 {
		own := &partitions[r.IntN(2)]
		n := min(r.IntN(30), len(*own))
		c.topic.Produce((*own)[:n]...)
		*own = (*own)[n:]
		if c.Command(0, "ingest", c.topic.URL); r.IntN(5) == 0 {
			c.Maintain()
		}
	}
	c.Command(0, "replay", "--all", "--replace", "^broken", "--with", "")
}

func TestAChangeThatIsSentAgainUndoesNothingMeanwhile(t *testing.T) {
	c := newConnector(t, notes)
	created, truncated := c.change("c", 2, `"n":1`), c.change("t", 0, "")
	first, second := c.change("c", 2, `"n":2`), c.change("u", 2, `"n":3`)
	c.lands(0, created, truncated, first, second)
	for _, again := range []*kgo.Record{created, truncated, first} {
		c.lands(0, again)
		c.mirrors(`{"id":2,"n":3,"notes":null}`)
	}
}

func TestSnapshotsAndFailoversGoByTheTopic(t *testing.T) {
	c := newConnector(t, notes)
	c.lsn = 100
	snapshot := c.change("r", 2, `"n":1`)
	c.lsn = 50 // it began before the snapshot, and committed after
	c.lands(0, snapshot, c.change("u", 2, `"n":2`))
	c.mirrors(`{"id":2,"n":2,"notes":null}`)
	incremental := c.change("r", 2, `"n":3`)
	incremental.Value = []byte(strings.Replace(string(incremental.Value), `"lsn":52`, `"lsn":null`, 1))
	c.lands(0, incremental)
	c.mirrors(`{"id":2,"n":3,"notes":null}`)
	for n, file := range []string{"old.000009", "new.000001"} {
		change := c.change("u", 2, fmt.Sprintf(`"n":%d`, n))
		change.Value = []byte(strings.Replace(string(change.Value), `"lsn":`, `"file":"`+file+`","pos":`, 1))
		c.lands(0, change)
	}
	c.mirrors(`{"id":2,"n":1,"notes":null}`)
}

func TestEachKindOfPlaceholderKeepsItsValue(t *testing.T) {
	c := newConnector(t, `{"field":"b","type":"bytes"},{"field":"texts","type":"array","items":{"type":"string"}},`+
		`{"field":"ints","type":"array","items":{"type":"int32"}},{"field":"s","type":"string"}`)
	c.lands(0, c.change("r", 1, `"b":"AQ==","texts":["a"],"ints":[1],"s":`+toast))
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(strings.Trim(toast, `"`))), " ", ", ")
	c.lands(0, c.change("u", 1, `"b":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==","texts":[`+toast+`],"ints":`+numbers+`,"s":`+toast))
	c.mirrors(`{"id":1,"b":"AQ==","texts":["a"],"ints":[1],"s":` + toast + "}")
}

func TestColumnsFollowTheDatabaseAsFarAsIcebergCan(t *testing.T) {
	const money = `{"field":"m","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"%d"}}`
	c := newConnector(t, fmt.Sprintf(`{"field":"n","type":"int32"},`+money, 9))
	narrow := c.change("c", 1, `"n":1,"m":1`)
	c.columns = fmt.Sprintf(`{"field":"n","type":"int64"},`+money+`,{"field":"_op","type":"string"}`, 30)
	c.lands(0, narrow)
	c.lands(0, c.change("c", 2, `"n":5000000000,"m":1e20,"_op":"own"`))
	c.mirrors(`{"id":1,"n":1,"m":1.00,"_op_2":null}`, `{"id":2,"n":5000000000,"m":100000000000000000000.00,"_op_2":"own"}`)

	c.columns = `{"field":"n","type":"string"}`
	changed := []*kgo.Record{c.change("u", 1, `"n":"007"`), c.change("d", 2, "")}
	c.table = "other"
	c.lands(1, append(changed, c.change("c", 1, `"n":"x"`))...)
	status, _ := c.Command(0, "status")
	if isIncomplete := func(line string) bool { return strings.Contains(line, "incomplete") }; !slices.EqualFunc(
		slices.DeleteFunc(harness.LinesOf(status), func(line string) bool { return !isIncomplete(line) }),
		[]string{"shop.users "}, strings.HasPrefix) {
		t.Errorf("only the users are incomplete:\n%s", status)
	}
	if summary, _ := c.Command(0, "dlq summary"); strings.Contains(summary, "n_text") || !strings.Contains(summary, "and rebuild") {
		t.Errorf("the cure is no rebuild:\n%s", summary)
	}
	c.Balances(c.topic.URL)
	c.Routed(mirrorYAML + "route: {to: {users: {fields: {n: string}}}}")
	c.Rebuilds(5, 0, 0, c.topic.URL)
	c.Has("users_rebuilt", "n", "007")
}

func TestARouteAddsRulesThatDeletesNeedNotMeet(t *testing.T) {
	c := newConnector(t, notes)
	c.Routed(`debezium: {to: "shop.{schema}_{table}"}
route:
  to:
    public.users: {fields: {n: int, notes: string}, rules: {positive: n > 0, short: size(notes) < 9}}
    public.secrets: skip
`)
	changes := []*kgo.Record{
		c.change("c", 1, `"n":1,"notes":"a"`), c.change("u", 1, `"n":2,"notes":`+toast), c.change("c", 2, `"n":1,"notes":"a"`),
		c.change("d", 2, `"n":0`), c.change("c", 3, `"n":-1,"notes":"a"`),
	}
	c.table = "secrets"
	c.lands(1, append(changes, c.change("c", 1, ""))...)
	c.SameRows(c.Lines("public_users"), []string{`{"n":2,"notes":"a","id":1}`})
	c.Replay(1, 0, "--route", "public.users", "--jq", ".payload.after.n = 3")
	c.Has("public_users", "n", "2", "3")
}

func TestWhatIsNoChangeOfThisTableIsSkippedOrNamed(t *testing.T) {
	c := newConnector(t, notes)
	own, keyless, twin := c.change("c", 1, ""), c.change("c", 1, ""), c.change("c", 1, "")
	keyless.Key, keyless.Value = nil, []byte(strings.Replace(string(keyless.Value), "users", "log", 1))
	twin.Value = []byte(strings.Replace(string(twin.Value), "public", "archive", 1))
	value := func(text string) *kgo.Record { return &kgo.Record{Key: []byte(`{"id":2}`), Value: []byte(text)} }
	c.lands(0, own, keyless, value(`{"schema":{},"payload":{"ts_ms":1}}`),
		value(`{"status":"BEGIN","id":"7"}`), value(`{"source":{},"ddl":"x"}`))
	c.lands(3, twin, value(c.payload("c", `{"id":2}`)), value(`{"id":2}`))
	said := strings.Join(c.Column("dlq", "error_message"), "\n")
	for _, want := range []string{"{schema} or {db}", "value.converter.schemas.enable=true", "ExtractNewRecordState"} {
		if !strings.Contains(said, want) {
			t.Errorf("no dead letter says %s:\n%s", want, said)
		}
	}
	c.Has("log_changes", "id", "1")
	if log, err := c.Lake().Find(t.Context(), "shop.log"); log != nil || err != nil {
		t.Errorf("a table without a key has a mirror (%v)", err)
	}
}

func TestAMirrorNeverTakesAnotherTablesName(t *testing.T) {
	c := newConnector(t, notes)
	c.Write("c.yaml", "name: other\ntables: {facts: shop.users, dead_letters: shop.dlq2}\nfields: {id: long}")
	c.Ingest(1, 0, c.Write("in", `{"id":7}`))
	c.Routed(mirrorYAML)
	users := c.change("c", 1, "")
	c.table = "dlq"
	changes := []*kgo.Record{users, c.change("c", 2, "")}
	for _, c.table = range []string{"a_changes", "a", "b", "b_changes"} {
		changes = append(changes, c.change("c", 2, ""))
	}
	c.lands(4, changes...)
	if summary, _ := c.Command(0, "dlq summary"); strings.Contains(summary, "_changes}") {
		t.Errorf("a cure names a table of changes:\n%s", summary)
	}
	c.Routed(mirrorYAML + "route: {to: {users: shop.people, dlq: shop.queue, a: shop.a2, b_changes: shop.b2}}")
	c.Replay(4, 0)
	c.Has("people", "id", "1")
	c.Has("users", "id", "7")
}

func TestChangesOfKeyInACircleEnd(t *testing.T) {
	c := newConnector(t, notes)
	at := func(op string, id, lsn int) *kgo.Record {
		c.lsn = lsn
		r := c.change(op, id, `"notes":`+toast)
		r.Value = []byte(strings.Replace(string(r.Value), fmt.Sprint(1_700_000_000_000_001+lsn), fmt.Sprint(1_700_000_000_000_100-lsn), 1))
		return r
	}
	c.lands(0, at("c", 2, 50), at("d", 2, 60), at("c", 1, 60), at("d", 1, 50), at("c", 1, 60))
	c.mirrors(`{"id":1,"n":null,"notes":null}`)
}

func TestFieldsTakeThePlaceOfASchema(t *testing.T) {
	c := newConnector(t, "")
	c.Routed(mirrorYAML + "route: {to: {users: {fields: {id: long, day: {type: date, unit: days}, notes: string}}}}")
	bare := func(op, row string) *kgo.Record {
		c.lsn++
		return &kgo.Record{Key: []byte(`{"id":1}`), Value: []byte(c.payload(op, row))}
	}
	c.lands(0, bare("c", `{"id":1,"day":0,"notes":"a"}`), bare("u", `{"id":1,"day":1,"notes":`+toast+"}"))
	c.mirrors(`{"id":1,"day":"1970-01-02","notes":"a"}`)
	c.lands(0, bare("d", `{"id":1}`))
	c.mirrors()
}

func TestAnErasureReachesTheMirror(t *testing.T) {
	c := newConnector(t, notes)
	c.lands(0, c.change("c", 1, `"notes":"zz-person"`), c.change("c", 2, `"notes":"other"`))
	c.lands(0, c.change("u", 1, `"notes":`+toast))
	c.Erase("--where", "id=1", c.topic.URL)
	c.mirrors(`{"id":2,"n":null,"notes":"other"}`)
	if holders := c.Holders(); holders != nil {
		t.Errorf("the name is in %s", holders)
	}
	c.Balances(c.topic.URL)
}

func TestAvroHasTheSameTypes(t *testing.T) {
	schemas := []string{`{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`,
		`{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},
			{"name":"m","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2,"connect.name":"org.apache.kafka.connect.data.Decimal"}},
			{"name":"at","type":["null",{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}]},
			{"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}}]}]},
		{"name":"after","type":["null","Value"]}, {"name":"op","type":"string"},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"db","type":"string"},{"name":"table","type":"string"},
			{"name":"ts_ms","type":"long"},{"name":"file","type":"string"},{"name":"pos","type":"long"}]}}]}`}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": schemas[r.URL.Path[len(r.URL.Path)-1]-'1']})
	}))
	defer registry.Close()
	c := newConnector(t, "")
	c.Routed(mirrorYAML + "format: avro\nregistry: " + registry.URL)
	framed := func(id uint32, datum map[string]any) []byte {
		codec, err := goavro.NewCodec(schemas[id-1])
		c.Must(err)
		body, err := codec.BinaryFromNative(nil, datum)
		c.Must(err)
		return []byte(harness.Framed(id, string(body)))
	}
	change := func(op, side string, id int) *kgo.Record {
		c.lsn++
		datum := map[string]any{"before": nil, "after": nil, "op": op,
			"source": map[string]any{"db": "db", "table": "users", "ts_ms": 1_700_000_000_000, "file": "b.1", "pos": c.lsn}}
		datum[side] = goavro.Union("Value", map[string]any{"id": id, "m": big.NewRat(-5, 2), "at": goavro.Union("long", 1), "day": 1})
		return &kgo.Record{Key: framed(1, map[string]any{"id": id}), Value: framed(2, datum)}
	}
	c.lands(0, change("c", "after", 1), change("c", "after", 2), change("d", "before", 2))
	c.mirrors(`{"id":1,"m":-2.50,"at":"1970-01-01T00:00:00.000001Z","day":"1970-01-02"}`)
	c.Balances(c.topic.URL)
}

func FuzzRead(f *testing.F) {
	c := &connector{table: "t",
		columns: notes + `,{"field":"l","type":"array","items":{"type":"int64","name":"io.debezium.time.MicroTime"}},` +
			`{"field":"v","type":"struct","name":"io.debezium.data.VariableScaleDecimal"}`}
	for _, op := range []string{"c", "d", "t"} {
		record := c.change(op, 1, `"notes":`+toast+`,"l":[1,null],"v":{"scale":1,"value":"AQ=="}`)
		f.Add(record.Value, record.Key)
	}
	reader := debezium.NewReader()
	f.Fuzz(func(t *testing.T, value, key []byte) {
		change, _, problem := reader.Read(debezium.Record{Value: value, Key: key})
		if change != nil && problem == nil && len(change.Op) > 0 && !json.Valid(change.Row) {
			t.Errorf("the row is %s", change.Row)
		}
	})
}

func TestInitDraftsAMirror(t *testing.T) {
	c := newConnector(t, notes)
	c.topic.Produce(c.rekey(1, 2, `"n":1`)...)
	if draft := c.Init(c.topic.URL); !strings.Contains(draft, "debezium: {to: ") || strings.Contains(draft, "fields") {
		t.Errorf("the draft is no mirror:\n%s", draft)
	}
}
