package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/cli"
)

const igluSchema = `{"$schema":"http://iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/jsonschema/1-0-0#",
	"type":"object","properties":{"id":{"type":"integer","minimum":1}},"required":["id"]}`

func selfDescribing(name string, id int) string {
	return fmt.Sprintf(`{"schema":"iglu:com.acme/%s/jsonschema/1-0-0","data":{"id":%d}}`, name, id)
}

func TestJSONSchemaViolationsStandBesideThoseOfFields(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long}\njson_schema: schemas/order.json\nenvelope: {payload: batch}\nskip: {bot: has(event.bot)}")
	s.Write("schemas/order.json",
		`{"properties":{"id":{"type":"integer"},"items":{"items":{"$ref":"item.json"}}},"additionalProperties":false}`)
	s.Write("schemas/item.json", "{\n\"properties\":{\"qty\":{\"minimum\":\"one\"}}}")
	in := s.Write("in", `{"batch":[{"id":1},{"bot":true},{"id":true,"items":[{"qty":1},{"qty":0}]}]}`+"\n")
	s.Fails(2, s.Path("schemas/item.json")+":2:", "ingest", in)
	s.Write("schemas/item.json", `{"properties":{"qty":{"minimum":1}}}`)
	s.Ingest(1, 1, in)
	s.Has("dlq", "error_type", "SCHEMA_VIOLATION")
	s.Has("dlq", "error_message", "$.id: expected a long, found a boolean; $.items[1].qty: expected at least 1")
	s.Command(0, "dlq summary")
	s.Replay(1, 0, "--all", "--jq", ".id = 2 | .items[1].qty = 1")
}

func TestJSONSchemasReachWorkerProcesses(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: {type: long, from: data.id}}\njson_schema: {file: event.json, iglu: iglu, self_describing: [$, contexts]}")
	s.Write("event.json", `{"$ref":"keys.json"}`)
	s.Write("keys.json", `{"maxProperties":3}`)
	s.Write("iglu/schemas/com.acme/order/jsonschema/1-0-0", igluSchema)
	in := s.Write("in", strings.Join([]string{
		selfDescribing("order", 1), selfDescribing("order", 0), `{"a":1,"b":2,` + selfDescribing("order", 2)[1:],
		`{"contexts":[` + selfDescribing("user", 1) + "]," + selfDescribing("order", 3)[1:], "",
	}, "\n"))
	s.Ingest(1, 3, in, "--runner", "prism", "--runner-option", "environment_type=PROCESS")
	s.Has("dlq", "error_type", "SCHEMA_VIOLATION", "SCHEMA_VIOLATION", "SCHEMA_NOT_FOUND")
	s.Write("iglu/schemas/com.acme/user/jsonschema/1-0-0", igluSchema)
	s.Replay(1, 2)
	s.Has("facts", "id", "1", "3")
}

func TestJSONSchemasFromARegistry(t *testing.T) {
	var hasUser atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Apikey") != "right":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/api/schemas/com.acme/order/jsonschema/1-0-0" || hasUser.Load():
			_, _ = fmt.Fprint(w, igluSchema)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	s := harness.NewFixture(t)
	s.Contract("fields: {id: {type: long, from: data.id}}\njson_schema: {iglu: {url: '" + server.URL + "/api', api_key_env: IGLU_KEY}}")
	in := s.Write("in", selfDescribing("order", 1)+"\n"+selfDescribing("user", 2)+"\n")
	s.Fails(2, "IGLU_KEY", "ingest", in)
	t.Setenv("IGLU_KEY", "wrong")
	s.Fails(1, "it answered 401", "ingest", in, "--retry-for", "50ms")
	s.Has("dlq", "id")
	t.Setenv("IGLU_KEY", "right")
	s.Ingest(1, 1, in)
	s.Has("dlq", "error_type", "SCHEMA_NOT_FOUND")
	hasUser.Store(true)
	s.Replay(1, 0)
	server.Close()
	s.Fails(1, "the Iglu registry at", "ingest", s.Write("more", selfDescribing("order", 3)+"\n"), "--retry-for", "50ms")
	s.Has("facts", "id", "1", "2")
	s.Has("dlq", "status", "recovered")
}

func TestJSONSchemaOfAvroEvents(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {order_id: long}\nformat: avro\nschema: order.avsc\njson_schema: order.json")
	s.Write("order.avsc", harness.OrderSchema)
	s.Write("order.json", `{"properties":{"user_id":{"type":"string"},"total":{"const":12.5}}}`)
	s.Write("in/a", harness.Datum(1))
	s.Write("in/b", harness.Datum(10))
	s.Ingest(1, 1, s.Path("in"), "--framing", "whole")
	s.Has("dlq", "error_message", "$.user_id: expected string, found null")
}

// initFrom makes the stream's contract of a schema, and expects some texts in it.
func initFrom(s *harness.Fixture, file string, want ...string) {
	s.Helper()
	var out, errs harness.Output
	if code := cli.Run(s.Context(), []string{"init", file}, cli.Env{Stdout: &out, Stderr: &errs}); code != 0 {
		s.Fatalf("init: exit %d\n%s", code, &errs)
	}
	s.Log(&out)
	for _, text := range want {
		if !strings.Contains(out.String(), text) {
			s.Errorf("the contract lacks %q", text)
		}
	}
	s.Write("c.yaml", out.String())
}

func TestInitFromAJSONSchema(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("item.json", `{"type":"object","required":["sku"],"properties":{"sku":{"type":"string"},"part":{"$ref":"#"}}}`)
	initFrom(s, s.Write("order.json", `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","required":["id","at","note"],
		"properties":{
			"id":{"type":"integer","description":"the\norder"}, "at":{"type":"string","format":"date-time"}, "note":{"type":["string","null"]},
			"total":{"type":"number","multipleOf":0.01}, "big":{"type":"integer","minimum":0,"maximum":18446744073709551615},
			"items":{"type":"array","items":{"$ref":"item.json"}}, "a.b":{"enum":[1,"x"]}, "_id":true, "untyped":{"properties":{"a":{}}},
			"tags":{"type":"object","additionalProperties":{"anyOf":[{"type":"null"},{"type":"boolean"}]}},
			"pair":{"type":"array","items":[{"type":"string"}]}},
		"oneOf":[{"properties":{"kind":{"const":"a"},"x":{"type":"string"}},"required":["kind","x"]},{"properties":{"kind":{"const":"b"}},"required":["kind"]}]}`),
		"fields:\n  id: long  # the order", "at: timestamp", "decimal(38,2)", "kind: string", "sku: string", "type: map", "days(at)")
	const start = `{"id":1.0,"at":"2024-01-01T00:00:00+01:00","note":null,`
	s.Ingest(3, 1, s.Write("in", start+`"kind":"a","x":"x","total":1.25,"big":18446744073709551615,"a.b":1,"_id":null,"untyped":3}
`+start+`"kind":"b","x":[1],"items":[{"sku":"s","part":{"sku":"t"}}],"tags":{"a":null,"b":true},"pair":["a",null,{}]}
`+start+`"kind":"b"}
`+start+`"kind":"c"}
`))
}

func TestInitFromAnAvroSchema(t *testing.T) {
	s := harness.NewFixture(t)
	initFrom(s, s.Write("list.json", `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]},{"name":"either","type":["int","string"]},
		{"name":"m","type":{"type":"map","values":{"type":"array","items":["null","bytes"]}}},
		{"name":"local","type":{"type":"long","logicalType":"local-timestamp-millis"}}]}`),
		"next: {type: json, optional: true}", "either: json", "type: binary", "local: string")
	initFrom(s, s.Write("order.avsc", harness.OrderSchema), "format: avro", "total: decimal(18,2)", "days(event_ts)")
	s.Write("in/a", harness.Datum(1))
	s.Write("in/b", harness.Datum(10))
	s.Ingest(2, 0, s.Path("in"), "--framing", "whole")
}

func TestARenamedKeyIsCuredUnderAClosedSchema(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("s.json", `{"properties":{"user_id":{"type":"string"}},"required":["user_id"],"additionalProperties":false}`)
	s.Contract("json_schema: s.json\nfields: {user_id: string}")
	s.IngestBroken("in", `{"userId":"u"}`)
	s.Lands(s.OnlyGroup().Suggestion, `{"user_id":"u"}`)
}
