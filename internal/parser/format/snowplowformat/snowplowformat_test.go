package snowplowformat_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func described(name, data string) string {
	return fmt.Sprintf(`{"schema":"iglu:v/%s/jsonschema/1-0-0","data":%s}`, name, data)
}

func encoded(data string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(described("wrapper", data)))
}

func TestEachEventOfABatchLandsOrFailsByItself(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("iglu/v/cart/jsonschema/1-0-0", `{"properties":{"qty":{"minimum":1}}}`)
	s.Contract("listen: {protocol: snowplow}\njson_schema: {iglu: iglu}\n" +
		"fields: {name: string, derived_time: timestamp, qty: {type: int, from: data.qty, optional: true}}")
	own := func(event, contexts string) string {
		return fmt.Sprintf(`{"e":"ue","ttm":"1000","ue_px":%q,"cx":%q}`, encoded(event), encoded("["+contexts+"]"))
	}
	good, bad := described("cart", `{"qty":2,"by":"zz-person"}`), described("cart", `{"qty":0}`)
	e := s.StartEndpoint("ingest")
	batch := []string{
		`{"e":"pv","ttm":"0"}`, own(good, good), own(bad, ""), own(good, bad), own(described("other", "{}"), ""),
		`{"e":"ue","ue_px":"*"}`, `{"e":"xx"}`, "7",
	}
	if e.Ask("POST", "/v/1", `{"data":[`+strings.Join(batch, ",")+"]}") != 200 || e.Ask("POST", "/v/1", `{"data":[{"e"`) != 200 {
		t.Fatal("a request was refused")
	}
	s.Stops(e.Process, "")
	s.SameRows(s.Lines("facts"), []string{
		`{"name":"cart","derived_time":"1970-01-01T00:00:01Z","qty":2}`,
		`{"name":"page_view","derived_time":"1970-01-01T00:00:00Z","qty":null}`,
	})
	s.Has("dlq", "error_type", "PARSE_ERROR", "PARSE_ERROR", "PARSE_ERROR",
		"SCHEMA_NOT_FOUND", "SCHEMA_VIOLATION", "SCHEMA_VIOLATION", "SCHEMA_VIOLATION")
	s.Replay(0, 3, "--type", "PARSE_ERROR", "--replace", "none", "--with", "x")
	s.Replay(2, 1, "--type", "SCHEMA_VIOLATION", "--jq", ".data.qty = 5 | .contexts = []")
	s.Balances()
	if r := s.Erase("--text", "zz-person"); r.Facts != 2 {
		t.Errorf("erased %+v", r)
	}
	s.Has("facts", "qty", "5", "<nil>")
}

func TestTheDerivedTimeCorrectsTheDevicesClock(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("format: snowplow\nfields: {derived_time: timestamp}")
	const event = `{"e":"pv","collector_time":"2024-05-01T10:00:00Z","dtm":"%d","stm":"9000"}` + "\n"
	s.Ingest(2, 0, s.Write("in", fmt.Sprintf(event, 4000)+fmt.Sprintf(event, 10_000)))
	s.Has("facts", "derived_time", "2024-05-01T09:59:55Z", "2024-05-01T10:00:00Z")
}
