package triage_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/ops/triage"
)

var curable = []harness.Incident{
	{Name: "seconds for milliseconds", Fields: "ts: timestamp",
		Events:    `{"ts":1700000000}` + "\n" + `{"ts":1700000000.25}`,
		Unsampled: `{"ts":86400000}`,
		Want:      `{"ts":"2023-11-14T22:13:20Z"}` + "\n" + `{"ts":"2023-11-14T22:13:20.25Z"}`},
	{Name: "microseconds, and a number that stands for never", Fields: "ts: timestamp",
		Events:    `{"ts":1700000000123456}`,
		Unsampled: `{"ts":253402300799000}`,
		Want:      `{"ts":"2023-11-14T22:13:20.123456Z"}`},
	{Name: "several units", Fields: "ts: timestamp",
		Events: `{"ts":"1700000000"}
			{"ts":1700000001000000999}
			{"ts":0}`,
		Want: `{"ts":"2023-11-14T22:13:20Z"}` + "\n" + `{"ts":"2023-11-14T22:13:21Z"}`},

	{Name: "a recased key", Fields: harness.TwoIDs,
		Events: `{"id":9007199254740993,"userId":"a"}` + "\n" + `{"id":2,"USER-ID":"b"}`, Unsampled: `{"id":3}`,
		Want: `{"id":9007199254740993,"user_id":"a"}` + "\n" + `{"id":2,"user_id":"b"}`},
	{Name: "a moved key", Fields: harness.TwoIDs, Keys: "unknown: keep",
		Events: `{"id":1,"data":{"context":{"user_id":"a"}}}`,
		Want:   `{"id":1,"user_id":"a","_unknown":null}`},
	{Name: "a key that became an object", Fields: harness.TwoIDs,
		Events: `{"id":1,"user":{"id":"a"}}`, Want: `{"id":1,"user_id":"a"}`},
	{Name: "a recased key in some items", Fields: "items: {type: list, of: {type: struct, fields: {qty: int}}}", Keys: "unknown: keep",
		Events: `{"items":[{"Qty":1},{"qty":2,"Qty":3}]}`,
		Want:   `{"items":[{"qty":1},{"qty":2}],"_unknown":"{\"items\":[null,{\"Qty\":3}]}"}`},
	{Name: "a rare optional key is recased too", Fields: harness.WithCoupon,
		Events: `{"id":1,"userId":"a"}`, Unsampled: `{"id":2,"userId":"b","couponCode":"c"}`,
		Want: `{"id":1,"user_id":"a","coupon_code":null}` + "\n" + `{"id":2,"user_id":"b","coupon_code":"c"}`},
	{Name: "false is a value", Fields: "user_id: string \n is_gift: {type: boolean, optional: true}",
		Events: `{"userId":"a","isGift":true}`, Unsampled: `{"userId":"b","is_gift":false}`,
		Want: `{"user_id":"a","is_gift":true}` + "\n" + `{"user_id":"b","is_gift":false}`},
	{Name: "a second path is a value", Fields: "user_id: string \n note: {type: string, from: [note, memo], optional: true}",
		Events: `{"userId":"a","Note":"n"}`, Unsampled: `{"userId":"b","Note":"n","memo":"m"}`,
		Want: `{"user_id":"a","note":"n"}` + "\n" + `{"user_id":"b","note":"m"}`},
	{Name: "a rejected key is an optional one, recased", Fields: harness.WithCoupon, Keys: "unknown: reject",
		Events: `{"id":1,"user_id":"a","couponCode":"c"}`, Want: `{"id":1,"user_id":"a","coupon_code":"c"}`},
	{Name: "an optional key is recased beside another fault", Fields: "ts: timestamp \n promo_code: {type: string, optional: true}",
		Events: `{"ts":1700000000,"promoCode":"X"}`, Want: `{"ts":"2023-11-14T22:13:20Z","promo_code":"X"}`},
	{Name: "an optional key is recased in items, and needs a cure itself",
		Fields: "ts: timestamp \n items: {type: list, of: {type: struct, fields: {unit_price: {type: 'decimal(9,2)', optional: true}}}}",
		Events: `{"ts":1700000000,"items":[{"unitPrice":"1,50"},{}]}`,
		Want:   `{"ts":"2023-11-14T22:13:20Z","items":[{"unit_price":1.50},{"unit_price":null}]}`},
	{Name: "a flattened struct", Fields: harness.DriverFields, Keys: "unknown: keep",
		Events: `{"id":1,"driver_id":"d","driverName":"n"}`, Want: `{"id":1,"driver":{"id":"d","name":"n"},"_unknown":null}`},
	{Name: "a key flattened out of its struct", Fields: harness.DriverFields,
		Events:    `{"id":1,"driver_id":"d","driver":{"name":"n"}}`,
		Unsampled: `{"id":2,"driver":{}}`, Want: `{"id":1,"driver":{"id":"d","name":"n"}}`},
	{Name: "a flattened optional struct beside another fault",
		Fields: "ts: timestamp \n driver: {type: struct, optional: true, fields: {id: string}}",
		Events: `{"ts":1700000000,"driver_id":"d"}`, Want: `{"ts":"2023-11-14T22:13:20Z","driver":{"id":"d"}}`},
	{Name: "odd keys", Fields: `a: {type: long, from: '["it''s \"a.b\" \\(1)"]'}` + "\n" + `b: {type: long, from: '["end\u200f"]'}`,
		Events: `{"IT'S \"a_b\" \\(1)":1,"END\u200f":2}`, Want: `{"a":1,"b":2}`},

	{Name: "a decimal comma", Fields: harness.Total,
		Events:    `{"total":"12,50"}` + "\n" + `{"total":"-1.234,5"}` + "\n" + `{"total":"1 234,56"}`,
		Unsampled: `{"total":"1,230"}` + "\n" + `{"total":"1,2,3"}`,
		Want:      `{"total":12.50}` + "\n" + `{"total":-1234.50}` + "\n" + `{"total":1234.56}`},
	{Name: "a currency", Fields: harness.Total,
		Events:    `{"total":"$12.50"}` + "\n" + `{"total":"-$1,234.50"}`,
		Unsampled: `{"total":"€3.00"}` + "\n" + `{"total":"$1.200"}` + "\n" + `{"total":"$5k"}`,
		Want:      `{"total":12.50}` + "\n" + `{"total":-1234.50}`},
	{Name: "a currency that the event names too", Fields: harness.Total,
		Events: `{"total":"$1.50","currency":"USD"}` + "\n" +
			`{"total":"$2.50","currency":"cad"}` + "\n" + `{"total":"$3.50","currency":"EUR"}`,
		Unsampled: `{"total":"$4.50","currency":"GBP"}`,
		Want:      `{"total":1.50}` + "\n" + `{"total":2.50}`},
	{Name: "a currency that each item names", Fields: "items: {type: list, of: {type: struct, fields: {price: 'decimal(9,2)'}}}",
		Events:    `{"items":[{"price":"€1.50","ccy":"EUR"}]}`,
		Unsampled: `{"items":[{"price":"€2.50","ccy":"USD"}]}`, Want: `{"items":[{"price":1.50}]}`},

	{Name: "dates with one reading", Fields: "day: date",
		Events:    `{"day":"00/00/0000"}` + "\n" + `{"day":"25/12/2024"}` + "\n" + `{"day":"Mar 4, 2024"}`,
		Unsampled: `{"day":"03/04/2024"}`,
		Want:      `{"day":"2024-12-25"}` + "\n" + `{"day":"2024-03-04"}`},
	{Name: "times in other layouts", Fields: "times: {type: list, of: timestamp}",
		Events: `{"times":["Tue, 14 Nov 2023 22:13:20 GMT","2023-11-14T22:13:21Z","2023/11/14 23:13:22.5 +01:00","20231114T221323Z"]}`,
		Want:   `{"times":["2023-11-14T22:13:20Z","2023-11-14T22:13:21Z","2023-11-14T22:13:22.5Z","2023-11-14T22:13:23Z"]}`},

	{Name: "JSON encoded twice", Fields: "id: long",
		Events: `"{\"id\":9007199254740993}"` + "\n" + `"\"{\\\"id\\\":2}\""`, Unsampled: `[{"id":3},{"id":4}]`,
		Want: `{"id":9007199254740993}` + "\n" + `{"id":2}`},
	{Name: "a wrapper", Fields: harness.WithCoupon,
		Events:    `{"data":{"id":1,"user_id":"a"}}`,
		Unsampled: `{"coupon_code":"c","data":{"id":2,"user_id":"b"}}`,
		Want:      `{"id":1,"user_id":"a","coupon_code":null}`},
	{Name: "a wrapper with an array and a string", Fields: harness.TwoIDs,
		Events:    `{"a | []":[{"body":"{\"id\":1,\"user_id\":\"a\"}"}]}`,
		Unsampled: `{"a | []":[{"body":"{\"id\":2,\"user_id\":\"a\"}"},{"body":"{\"id\":3,\"user_id\":\"a\"}"}]}`,
		Want:      `{"id":1,"user_id":"a"}`},
	{Name: "an item without its array", Fields: "items: {type: list, of: {type: struct, fields: {sku: {type: string, optional: true}}}}",
		Events: `{"items":{"sku":"a"}}`, Unsampled: `{"items":{"0":{"sku":"b"}}}`, Want: `{"items":[{"sku":"a"}]}`},
	{Name: "a log's prefix", Fields: "id: long",
		Events: `12:00 [info] {"id":1}`, Unsampled: `[{"id":2}`, Want: `{"id":1}`},

	{Name: "several faults at once", Fields: "user_id: string \n ts: timestamp \n" + harness.Total,
		Events:    `{"payload":{"userId":"a","ts":1700000000,"total":"12,50 €"}}`,
		Unsampled: `{"payload":{"user_id":"b","ts":1700000001000,"total":7}}`,
		Want: `{"user_id":"a","ts":"2023-11-14T22:13:20Z","total":12.50}
			{"user_id":"b","ts":"2023-11-14T22:13:21Z","total":7.00}`},
	{Name: "a fault within a wrapper makes no struct",
		Fields: "id: long \n ship: {type: struct, optional: true, fields: {day: {type: date, optional: true}}}",
		Events: `{"data":{"id":1,"ship":{"day":"2024/03/04"}}}`, Unsampled: `{"data":{"id":2}}`,
		Want: `{"id":1,"ship":{"day":"2024-03-04"}}` + "\n" + `{"id":2,"ship":null}`},
}

func TestASuggestionLandsTheRightValues(t *testing.T) {
	for _, c := range curable {
		t.Run(c.Name, func(t *testing.T) {
			s, advice := c.Happen(t)
			s.Lands(advice.Suggestion, c.Want)
		})
	}
}

func TestWhatNowPassesNeedsNoRepair(t *testing.T) {
	s, _ := harness.Incident{Fields: "id: int", Events: `{"id":3000000000}`}.Happen(t)
	s.Contract("fields: {id: long}")
	g := s.OnlyGroup()
	s.Lands(g.Suggestion, `{"id":3000000000}`)
	if cure := g.Suggestion; !slices.Equal(cure.Args, []string{"--fingerprint", g.Fingerprint}) || cure.Recovers != 1 || cure.Tried != 1 {
		t.Errorf("the suggestion is %+v", cure)
	}
}

// In each of these, want has what the choices land, one after the other and parted by "or".
var doubtful = []harness.Incident{
	{Name: "a comma before three digits", Fields: "total: decimal(18,3)", Events: `{"total":"1,234"}`,
		Want: `{"total":1234.000} or {"total":1.234}`},
	{Name: "day or month", Fields: "day: date", Events: `{"day":"03/04/2024"}`,
		Want: `{"day":"2024-04-03"} or {"day":"2024-03-04"}`},
	{Name: "day or month in two fields", Fields: "a: date \n b: date", Events: `{"a":"03/04/2024","b":"05/06/2024"}`,
		Want: `{"a":"2024-04-03","b":"2024-06-05"} or {"a":"2024-03-04","b":"2024-05-06"}`},
	{Name: "two currencies", Fields: harness.Total, Events: `{"total":"$1.50"}` + "\n" + `{"total":"€2.50"}`,
		Want: `{"total":1.50} or {"total":2.50}`},
	{
		Name: "a sign that the event contradicts", Fields: harness.Total,
		Events: `{"total":"$2,243.17","currency":"EUR"}`, Want: `{"total":2243.17}`,
	},
	{Name: "two flattened keys that disagree", Fields: harness.DriverFields, Events: `{"id":1,"driverId":"a","driver_id":"b"}`,
		Want: `{"id":1,"driver":{"id":"a","name":null}} or {"id":1,"driver":{"id":"b","name":null}}`},
	{Name: "two keys that disagree", Fields: "user_id: string", Events: `{"UserID":"a","userId":"b"}`,
		Want: `{"user_id":"a"} or {"user_id":"b"}`},
	{Name: "someone else's key", Fields: harness.TwoIDs + "\n n: long", Events: `{"id":1,"n":1,"referrer":{"user_id":"a"}}`},
	{Name: "a key outside the object that gives it its meaning",
		Fields: "country: {type: string, from: shipping.country}", Events: `{"country":"DE"}`,
		Want: `{"country":"DE"}`},
	{Name: "a key with another sign", Fields: "tax: long", Events: `{"tax%":19}`, Want: `{"tax":19}`},
	{Name: "an event that is only mentioned", Fields: harness.TwoIDs, Events: `{"id":2,"replaces":{"id":1,"user_id":"a"}}`,
		Want: `{"id":1,"user_id":"a"}`},
	{Name: "the state before a deletion", Fields: harness.TwoIDs, Events: `{"before":{"id":1,"user_id":"a"},"after":null}`,
		Want: `{"id":1,"user_id":"a"}`},
	{Name: "cents", Fields: harness.Total, Events: `{"total":"50¢"}`},
	{Name: "a unit", Fields: harness.Total, Events: `{"total":"5k"}`},
	{Name: "a year without its century", Fields: "day: date", Events: `{"day":"25/12/24"}`},
	{Name: "a value that is nowhere", Fields: harness.TwoIDs, Events: `{"id":1}`},
	{Name: "a record that was cut short", Fields: "id: long", Events: `{"id":12`},
}

func TestNothingIsGuessed(t *testing.T) {
	for _, c := range doubtful {
		t.Run(c.Name, func(t *testing.T) {
			s, advice := c.Happen(t)
			readings := harness.LinesOf(strings.ReplaceAll(c.Want, " or ", "\n"))
			if advice.Suggestion != nil || len(advice.Choices) != len(readings) {
				t.Fatalf("the suggestion is %+v, beside %d choices", advice.Suggestion, len(advice.Choices))
			}
			for i, cure := range advice.Choices {
				var rows []string
				for _, row := range s.Report("replay", append(cure.Args, "--dry-run", "--show", "9")...).Rows {
					rows = append(rows, strings.Join(strings.Fields(string(row)), ""))
				}
				s.CuresToSameRows(cure, rows, readings[i])
			}
		})
	}
}

func TestOptionalIsNotOfferedForAValueThatIsThere(t *testing.T) {
	for _, c := range []harness.Incident{
		{Fields: harness.TwoIDs, Events: `{"id":1,"UserID":"a","userId":"b"}`},
		{Fields: harness.DriverFields, Events: `{"id":1,"driverId":"a","driver_id":"b"}`},
		{Fields: harness.DriverFields, Events: `{"id":1,"driver":{"name":"n"},"driverId":"a","driver_id":"b"}`},
	} {
		if _, advice := c.Happen(t); advice.ContractChange != nil {
			t.Errorf("%s gave %+v", c.Events, advice.ContractChange)
		}
	}
}

func TestThePrintedRepairsMendNewEvents(t *testing.T) {
	const fields, event = "user_id: string \n ts: timestamp", `{"userId":"a","ts":1700000000}`
	s, _ := harness.Incident{Fields: fields, Events: event}.Happen(t)
	// The second has the name that the summary would give.
	body := "fields: {user_id: string, ts: timestamp}\nrepairs:\n      seconds: .ts *= 1000\n      fix_" +
		s.OnlyGroup().Fingerprint[:6] + ": .user_id //= .userId\n"
	s.Contract(body)
	stdout, _ := s.Command(0, "dlq summary")
	lines := regexp.MustCompile(`(?m)^ +fix_.*\n`).FindAllString(stdout, -1)
	if len(lines) != 1 {
		t.Fatalf("not one new line:\n%s", stdout)
	}
	s.Contract(body + lines[0])
	s.Ingest(1, 0, s.Write("new", event+"\n"), "--framing", "lines")
}

func TestASummaryAndAReplayTellOfHeldEvents(t *testing.T) {
	s, advice := harness.Incident{
		Fields: "id: long \n ts: timestamp", Keys: "entity: {key: [id], order: ts}", Events: `{"id":1,"ts":1700000000}`,
	}.Happen(t)
	s.Ingest(1, 0, s.Write("later", `{"id":1,"ts":1700000001000}`+"\n"), "--framing", "lines")
	if stdout, _ := s.Command(0, "dlq summary"); !strings.Contains(stdout, "may hold some back") {
		t.Errorf("the summary is\n%s", stdout)
	}
	if stdout, _ := s.Command(0, "replay", advice.Suggestion.Args...); !strings.Contains(stdout, "1  held") ||
		strings.Contains(stdout, "0  still open") {
		t.Errorf("the replay printed\n%s", stdout)
	}
}

func TestAnEditOfTheContractRecoversItsGroup(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, c := range []harness.Incident{
		{Name: "optional", Fields: harness.TwoIDs, Events: `{"id":1}`, Want: `{"id":1,"user_id":null}`},
		{Name: "round", Fields: harness.Total, Events: `{"total":0.125}`, Want: `{"total":0.12}`},
		{Name: "zone", Fields: "ts: timestamp", Events: `{"ts":"2024-03-04 10:00:00"}`, Want: `{"ts":"2024-03-04T10:00:00Z"}`},
		{Name: "layout and zone", Fields: "ts: timestamp", Events: `{"ts":"2024-03-04"}`, Want: `{"ts":"2024-03-04T00:00:00Z"}`},
		{Name: "long", Fields: `n: {type: int, from: '["$"]', default: 1}`, Events: `{"$":3000000000}`, Want: `{"n":3000000000}`},
		{Name: "a wider decimal", Fields: "total: decimal(4,2)", Events: `{"total":123.45}`, Want: `{"total":123.45}`},
		{Name: "a repair and an edit", Fields: harness.Total, Events: `{"total":"0,1251"}`, Want: `{"total":0.13}`},
		{Name: "unknown", Fields: "id: long", Keys: "unknown: reject", Events: `{"id":1,"x":2}`, Want: `{"id":1,"_unknown":"{\"x\":2}"}`},
		{Name: "max_record_bytes", Fields: "id: long", Keys: "max_record_bytes: 100", Events: fmt.Sprintf(`{"id":1,"x":%q}`,
			long), Want: `{"id":1}`},
	} {
		t.Run(c.Name, func(t *testing.T) {
			s, advice := c.Happen(t)
			if advice.Suggestion != nil {
				t.Errorf("the suggestion is %+v", advice.Suggestion)
			}
			s.Edit(cmp.Or(advice.ContractChange, &triage.Cure{}).Edits)
			s.Lands(advice.ContractChange, c.Want)
		})
	}
}
