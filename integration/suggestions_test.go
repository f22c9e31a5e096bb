package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/cli/terminal"
	"github.com/sluice/sluice/internal/ops/triage"
)

// incident is one group of dead letters. Its texts have an event or a fact on each line.
type incident struct {
	name string
	// fields are those of the contract, and keys its other lines.
	fields, keys string
	events       string
	// unsampled join the group after the advice was given, and so stand for those that its sample lacks.
	unsampled string
	want      string
}

func linesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *fixture) ingestBroken(name, events string) {
	s.Helper()
	if lines := linesOf(events); lines != nil {
		s.ingest(0, len(lines), s.write(name, strings.Join(lines, "\n")+"\n"), "--framing", "lines")
	}
}

func (s *fixture) onlyGroup() *triage.Group {
	s.Helper()
	var summary triage.Summary
	stdout, _ := s.run(0, "dlq summary", "--json")
	if s.must(json.Unmarshal([]byte(stdout), &summary)); len(summary.Groups) != 1 {
		s.Fatalf("not one group: %s", stdout)
	}
	return summary.Groups[0]
}

func (c incident) happen(t *testing.T) (*fixture, triage.Advice) {
	t.Helper()
	s := newFixture(t)
	s.contract("fields:\n  " + strings.Join(linesOf(c.fields), "\n  ") + "\n" + c.keys)
	s.ingestBroken("sampled", c.events)
	advice := s.onlyGroup().Advice
	if c.unsampled != "" {
		s.ingestBroken("unsampled", c.unsampled)
		s.onlyGroup()
	}
	return s, advice
}

// lands runs a cure, and expects exactly some facts.
func (s *fixture) lands(cure *triage.Cure, want string) {
	s.Helper()
	if cure == nil {
		s.Fatal("there is no such cure")
	}
	if args := strings.Join(cure.Args, " "); terminal.Escape(args) != args {
		s.Errorf("a terminal would show another command than %q", args)
	}
	s.report("replay", cure.Args...)
	s.curesToSameRows(cure, s.lines("facts"), want)
}

func (s *fixture) curesToSameRows(cure *triage.Cure, got []string, want string) {
	s.Helper()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(linesOf(want)))) {
		s.Errorf("replay %q gave\n%s\nand not\n%s", cure.Args, strings.Join(got, "\n"), strings.Join(linesOf(want), "\n"))
	}
}

const (
	twoIDs       = "id: long \n user_id: string"
	withCoupon   = twoIDs + "\n coupon_code: {type: string, optional: true}"
	driverFields = "id: long \n driver: {type: struct, fields: {id: string, name: {type: string, optional: true}}}"
	total        = "total: decimal(18,2)"
)

var curable = []incident{
	{name: "seconds for milliseconds", fields: "ts: timestamp",
		events:    `{"ts":1700000000}` + "\n" + `{"ts":1700000000.25}`,
		unsampled: `{"ts":86400000}`,
		want:      `{"ts":"2023-11-14T22:13:20Z"}` + "\n" + `{"ts":"2023-11-14T22:13:20.25Z"}`},
	{name: "microseconds, and a number that stands for never", fields: "ts: timestamp",
		events:    `{"ts":1700000000123456}`,
		unsampled: `{"ts":253402300799000}`,
		want:      `{"ts":"2023-11-14T22:13:20.123456Z"}`},
	{name: "several units", fields: "ts: timestamp",
		events: `{"ts":"1700000000"}
			{"ts":1700000001000000999}
			{"ts":0}`,
		want: `{"ts":"2023-11-14T22:13:20Z"}` + "\n" + `{"ts":"2023-11-14T22:13:21Z"}`},

	{name: "a recased key", fields: twoIDs,
		events: `{"id":9007199254740993,"userId":"a"}` + "\n" + `{"id":2,"USER-ID":"b"}`, unsampled: `{"id":3}`,
		want: `{"id":9007199254740993,"user_id":"a"}` + "\n" + `{"id":2,"user_id":"b"}`},
	{name: "a moved key", fields: twoIDs, keys: "unknown: keep",
		events: `{"id":1,"data":{"context":{"user_id":"a"}}}`,
		want:   `{"id":1,"user_id":"a","_unknown":null}`},
	{name: "a key that became an object", fields: twoIDs,
		events: `{"id":1,"user":{"id":"a"}}`, want: `{"id":1,"user_id":"a"}`},
	{name: "a recased key in some items", fields: "items: {type: list, of: {type: struct, fields: {qty: int}}}", keys: "unknown: keep",
		events: `{"items":[{"Qty":1},{"qty":2,"Qty":3}]}`,
		want:   `{"items":[{"qty":1},{"qty":2}],"_unknown":"{\"items\":[null,{\"Qty\":3}]}"}`},
	{name: "a rare optional key is recased too", fields: withCoupon,
		events: `{"id":1,"userId":"a"}`, unsampled: `{"id":2,"userId":"b","couponCode":"c"}`,
		want: `{"id":1,"user_id":"a","coupon_code":null}` + "\n" + `{"id":2,"user_id":"b","coupon_code":"c"}`},
	{name: "false is a value", fields: "user_id: string \n is_gift: {type: boolean, optional: true}",
		events: `{"userId":"a","isGift":true}`, unsampled: `{"userId":"b","is_gift":false}`,
		want: `{"user_id":"a","is_gift":true}` + "\n" + `{"user_id":"b","is_gift":false}`},
	{name: "a second path is a value", fields: "user_id: string \n note: {type: string, from: [note, memo], optional: true}",
		events: `{"userId":"a","Note":"n"}`, unsampled: `{"userId":"b","Note":"n","memo":"m"}`,
		want: `{"user_id":"a","note":"n"}` + "\n" + `{"user_id":"b","note":"m"}`},
	{name: "a rejected key is an optional one, recased", fields: withCoupon, keys: "unknown: reject",
		events: `{"id":1,"user_id":"a","couponCode":"c"}`, want: `{"id":1,"user_id":"a","coupon_code":"c"}`},
	{name: "an optional key is recased beside another fault", fields: "ts: timestamp \n promo_code: {type: string, optional: true}",
		events: `{"ts":1700000000,"promoCode":"X"}`, want: `{"ts":"2023-11-14T22:13:20Z","promo_code":"X"}`},
	{name: "an optional key is recased in items, and needs a cure itself",
		fields: "ts: timestamp \n items: {type: list, of: {type: struct, fields: {unit_price: {type: 'decimal(9,2)', optional: true}}}}",
		events: `{"ts":1700000000,"items":[{"unitPrice":"1,50"},{}]}`, want: `{"ts":"2023-11-14T22:13:20Z","items":[{"unit_price":1.50},{"unit_price":null}]}`},
	{name: "a flattened struct", fields: driverFields, keys: "unknown: keep",
		events: `{"id":1,"driver_id":"d","driverName":"n"}`, want: `{"id":1,"driver":{"id":"d","name":"n"},"_unknown":null}`},
	{name: "a key flattened out of its struct", fields: driverFields,
		events: `{"id":1,"driver_id":"d","driver":{"name":"n"}}`, unsampled: `{"id":2,"driver":{}}`, want: `{"id":1,"driver":{"id":"d","name":"n"}}`},
	{name: "a flattened optional struct beside another fault", fields: "ts: timestamp \n driver: {type: struct, optional: true, fields: {id: string}}",
		events: `{"ts":1700000000,"driver_id":"d"}`, want: `{"ts":"2023-11-14T22:13:20Z","driver":{"id":"d"}}`},
	{name: "odd keys", fields: `a: {type: long, from: '["it''s \"a.b\" \\(1)"]'}` + "\n" + `b: {type: long, from: '["end\u200f"]'}`,
		events: `{"IT'S \"a_b\" \\(1)":1,"END\u200f":2}`, want: `{"a":1,"b":2}`},

	{name: "a decimal comma", fields: total,
		events:    `{"total":"12,50"}` + "\n" + `{"total":"-1.234,5"}` + "\n" + `{"total":"1 234,56"}`,
		unsampled: `{"total":"1,230"}` + "\n" + `{"total":"1,2,3"}`,
		want:      `{"total":12.50}` + "\n" + `{"total":-1234.50}` + "\n" + `{"total":1234.56}`},
	{name: "a currency", fields: total,
		events:    `{"total":"$12.50"}` + "\n" + `{"total":"-$1,234.50"}`,
		unsampled: `{"total":"€3.00"}` + "\n" + `{"total":"$1.200"}` + "\n" + `{"total":"$5k"}`,
		want:      `{"total":12.50}` + "\n" + `{"total":-1234.50}`},
	{name: "a currency that the event names too", fields: total,
		events:    `{"total":"$1.50","currency":"USD"}` + "\n" + `{"total":"$2.50","currency":"cad"}` + "\n" + `{"total":"$3.50","currency":"EUR"}`,
		unsampled: `{"total":"$4.50","currency":"GBP"}`,
		want:      `{"total":1.50}` + "\n" + `{"total":2.50}`},
	{name: "a currency that each item names", fields: "items: {type: list, of: {type: struct, fields: {price: 'decimal(9,2)'}}}",
		events: `{"items":[{"price":"€1.50","ccy":"EUR"}]}`, unsampled: `{"items":[{"price":"€2.50","ccy":"USD"}]}`, want: `{"items":[{"price":1.50}]}`},

	{name: "dates with one reading", fields: "day: date",
		events:    `{"day":"00/00/0000"}` + "\n" + `{"day":"25/12/2024"}` + "\n" + `{"day":"Mar 4, 2024"}`,
		unsampled: `{"day":"03/04/2024"}`,
		want:      `{"day":"2024-12-25"}` + "\n" + `{"day":"2024-03-04"}`},
	{name: "times in other layouts", fields: "times: {type: list, of: timestamp}",
		events: `{"times":["Tue, 14 Nov 2023 22:13:20 GMT","2023-11-14T22:13:21Z","2023/11/14 23:13:22.5 +01:00","20231114T221323Z"]}`,
		want:   `{"times":["2023-11-14T22:13:20Z","2023-11-14T22:13:21Z","2023-11-14T22:13:22.5Z","2023-11-14T22:13:23Z"]}`},

	{name: "JSON encoded twice", fields: "id: long",
		events: `"{\"id\":9007199254740993}"` + "\n" + `"\"{\\\"id\\\":2}\""`, unsampled: `[{"id":3},{"id":4}]`,
		want: `{"id":9007199254740993}` + "\n" + `{"id":2}`},
	{name: "a wrapper", fields: withCoupon,
		events:    `{"data":{"id":1,"user_id":"a"}}`,
		unsampled: `{"coupon_code":"c","data":{"id":2,"user_id":"b"}}`,
		want:      `{"id":1,"user_id":"a","coupon_code":null}`},
	{name: "a wrapper with an array and a string", fields: twoIDs,
		events:    `{"a | []":[{"body":"{\"id\":1,\"user_id\":\"a\"}"}]}`,
		unsampled: `{"a | []":[{"body":"{\"id\":2,\"user_id\":\"a\"}"},{"body":"{\"id\":3,\"user_id\":\"a\"}"}]}`,
		want:      `{"id":1,"user_id":"a"}`},
	{name: "an item without its array", fields: "items: {type: list, of: {type: struct, fields: {sku: {type: string, optional: true}}}}",
		events: `{"items":{"sku":"a"}}`, unsampled: `{"items":{"0":{"sku":"b"}}}`, want: `{"items":[{"sku":"a"}]}`},
	{name: "a log's prefix", fields: "id: long",
		events: `12:00 [info] {"id":1}`, unsampled: `[{"id":2}`, want: `{"id":1}`},

	{name: "several faults at once", fields: "user_id: string \n ts: timestamp \n" + total,
		events:    `{"payload":{"userId":"a","ts":1700000000,"total":"12,50 €"}}`,
		unsampled: `{"payload":{"user_id":"b","ts":1700000001000,"total":7}}`,
		want: `{"user_id":"a","ts":"2023-11-14T22:13:20Z","total":12.50}
			{"user_id":"b","ts":"2023-11-14T22:13:21Z","total":7.00}`},
	{name: "a fault within a wrapper makes no struct", fields: "id: long \n ship: {type: struct, optional: true, fields: {day: {type: date, optional: true}}}",
		events: `{"data":{"id":1,"ship":{"day":"2024/03/04"}}}`, unsampled: `{"data":{"id":2}}`,
		want: `{"id":1,"ship":{"day":"2024-03-04"}}` + "\n" + `{"id":2,"ship":null}`},
}

func TestASuggestionLandsTheRightValues(t *testing.T) {
	for _, c := range curable {
		t.Run(c.name, func(t *testing.T) {
			s, advice := c.happen(t)
			s.lands(advice.Suggestion, c.want)
		})
	}
}

func TestWhatNowPassesNeedsNoRepair(t *testing.T) {
	s, _ := incident{fields: "id: int", events: `{"id":3000000000}`}.happen(t)
	s.contract("fields: {id: long}")
	g := s.onlyGroup()
	s.lands(g.Suggestion, `{"id":3000000000}`)
	if cure := g.Suggestion; !slices.Equal(cure.Args, []string{"--fingerprint", g.Fingerprint}) || cure.Recovers != 1 || cure.Tried != 1 {
		t.Errorf("the suggestion is %+v", cure)
	}
}

// In each of these, want has what the choices land, one after the other and parted by "or".
var doubtful = []incident{
	{name: "a comma before three digits", fields: "total: decimal(18,3)", events: `{"total":"1,234"}`,
		want: `{"total":1234.000} or {"total":1.234}`},
	{name: "day or month", fields: "day: date", events: `{"day":"03/04/2024"}`,
		want: `{"day":"2024-04-03"} or {"day":"2024-03-04"}`},
	{name: "day or month in two fields", fields: "a: date \n b: date", events: `{"a":"03/04/2024","b":"05/06/2024"}`,
		want: `{"a":"2024-04-03","b":"2024-06-05"} or {"a":"2024-03-04","b":"2024-05-06"}`},
	{name: "two currencies", fields: total, events: `{"total":"$1.50"}` + "\n" + `{"total":"€2.50"}`,
		want: `{"total":1.50} or {"total":2.50}`},
	{name: "a sign that the event contradicts", fields: total, events: `{"total":"$2,243.17","currency":"EUR"}`, want: `{"total":2243.17}`},
	{name: "two flattened keys that disagree", fields: driverFields, events: `{"id":1,"driverId":"a","driver_id":"b"}`,
		want: `{"id":1,"driver":{"id":"a","name":null}} or {"id":1,"driver":{"id":"b","name":null}}`},
	{name: "two keys that disagree", fields: "user_id: string", events: `{"UserID":"a","userId":"b"}`,
		want: `{"user_id":"a"} or {"user_id":"b"}`},
	{name: "someone else's key", fields: twoIDs + "\n n: long", events: `{"id":1,"n":1,"referrer":{"user_id":"a"}}`},
	{name: "a key outside the object that gives it its meaning", fields: "country: {type: string, from: shipping.country}", events: `{"country":"DE"}`,
		want: `{"country":"DE"}`},
	{name: "a key with another sign", fields: "tax: long", events: `{"tax%":19}`, want: `{"tax":19}`},
	{name: "an event that is only mentioned", fields: twoIDs, events: `{"id":2,"replaces":{"id":1,"user_id":"a"}}`,
		want: `{"id":1,"user_id":"a"}`},
	{name: "the state before a deletion", fields: twoIDs, events: `{"before":{"id":1,"user_id":"a"},"after":null}`,
		want: `{"id":1,"user_id":"a"}`},
	{name: "cents", fields: total, events: `{"total":"50¢"}`},
	{name: "a unit", fields: total, events: `{"total":"5k"}`},
	{name: "a year without its century", fields: "day: date", events: `{"day":"25/12/24"}`},
	{name: "a value that is nowhere", fields: twoIDs, events: `{"id":1}`},
	{name: "a record that was cut short", fields: "id: long", events: `{"id":12`},
}

func TestNothingIsGuessed(t *testing.T) {
	for _, c := range doubtful {
		t.Run(c.name, func(t *testing.T) {
			s, advice := c.happen(t)
			readings := linesOf(strings.ReplaceAll(c.want, " or ", "\n"))
			if advice.Suggestion != nil || len(advice.Choices) != len(readings) {
				t.Fatalf("the suggestion is %+v, beside %d choices", advice.Suggestion, len(advice.Choices))
			}
			for i, cure := range advice.Choices {
				var rows []string
				for _, row := range s.report("replay", append(cure.Args, "--dry-run", "--show", "9")...).Rows {
					rows = append(rows, strings.Join(strings.Fields(string(row)), ""))
				}
				s.curesToSameRows(cure, rows, readings[i])
			}
		})
	}
}

func TestOptionalIsNotOfferedForAValueThatIsThere(t *testing.T) {
	for _, c := range []incident{
		{fields: twoIDs, events: `{"id":1,"UserID":"a","userId":"b"}`},
		{fields: driverFields, events: `{"id":1,"driverId":"a","driver_id":"b"}`},
		{fields: driverFields, events: `{"id":1,"driver":{"name":"n"},"driverId":"a","driver_id":"b"}`},
	} {
		if _, advice := c.happen(t); advice.ContractChange != nil {
			t.Errorf("%s gave %+v", c.events, advice.ContractChange)
		}
	}
}

func TestThePrintedRepairsMendNewEvents(t *testing.T) {
	const fields, event = "user_id: string \n ts: timestamp", `{"userId":"a","ts":1700000000}`
	s, _ := incident{fields: fields, events: event}.happen(t)
	// The second has the name that the summary would give.
	body := "fields: {user_id: string, ts: timestamp}\nrepairs:\n      seconds: .ts *= 1000\n      fix_" + s.onlyGroup().Fingerprint[:6] + ": .user_id //= .userId\n"
	s.contract(body)
	stdout, _ := s.run(0, "dlq summary")
	lines := regexp.MustCompile(`(?m)^ +fix_.*\n`).FindAllString(stdout, -1)
	if len(lines) != 1 {
		t.Fatalf("not one new line:\n%s", stdout)
	}
	s.contract(body + lines[0])
	s.ingest(1, 0, s.write("new", event+"\n"), "--framing", "lines")
}

func TestASummaryAndAReplayTellOfHeldEvents(t *testing.T) {
	s, advice := incident{fields: "id: long \n ts: timestamp", keys: "entity: {key: [id], order: ts}", events: `{"id":1,"ts":1700000000}`}.happen(t)
	s.ingest(1, 0, s.write("later", `{"id":1,"ts":1700000001000}`+"\n"), "--framing", "lines")
	if stdout, _ := s.run(0, "dlq summary"); !strings.Contains(stdout, "may hold some back") {
		t.Errorf("the summary is\n%s", stdout)
	}
	if stdout, _ := s.run(0, "replay", advice.Suggestion.Args...); !strings.Contains(stdout, "1  held") || strings.Contains(stdout, "0  still open") {
		t.Errorf("the replay printed\n%s", stdout)
	}
}

// edit changes the contract as a user would who follows the advice.
func (s *fixture) edit(edits []triage.Edit) {
	s.Helper()
	text, err := os.ReadFile(s.path("c.yaml"))
	s.must(err)
	lines := strings.Split(string(text), "\n")
	for _, e := range edits {
		if key, _, _ := strings.Cut(e.YAML, ":"); e.Line == 0 {
			lines = append(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+":") }), e.YAML)
		} else {
			lines[e.Line-1] = "  " + e.YAML
		}
	}
	s.write("c.yaml", strings.Join(lines, "\n"))
}

func TestAnEditOfTheContractRecoversItsGroup(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, c := range []incident{
		{name: "optional", fields: twoIDs, events: `{"id":1}`, want: `{"id":1,"user_id":null}`},
		{name: "round", fields: total, events: `{"total":0.125}`, want: `{"total":0.12}`},
		{name: "zone", fields: "ts: timestamp", events: `{"ts":"2024-03-04 10:00:00"}`, want: `{"ts":"2024-03-04T10:00:00Z"}`},
		{name: "layout and zone", fields: "ts: timestamp", events: `{"ts":"2024-03-04"}`, want: `{"ts":"2024-03-04T00:00:00Z"}`},
		{name: "long", fields: `n: {type: int, from: '["$"]', default: 1}`, events: `{"$":3000000000}`, want: `{"n":3000000000}`},
		{name: "a wider decimal", fields: "total: decimal(4,2)", events: `{"total":123.45}`, want: `{"total":123.45}`},
		{name: "a repair and an edit", fields: total, events: `{"total":"0,1251"}`, want: `{"total":0.13}`},
		{name: "unknown", fields: "id: long", keys: "unknown: reject", events: `{"id":1,"x":2}`, want: `{"id":1,"_unknown":"{\"x\":2}"}`},
		{name: "max_record_bytes", fields: "id: long", keys: "max_record_bytes: 100", events: fmt.Sprintf(`{"id":1,"x":%q}`, long), want: `{"id":1}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, advice := c.happen(t)
			if advice.Suggestion != nil {
				t.Errorf("the suggestion is %+v", advice.Suggestion)
			}
			s.edit(cmp.Or(advice.ContractChange, &triage.Cure{}).Edits)
			s.lands(advice.ContractChange, c.want)
		})
	}
}
