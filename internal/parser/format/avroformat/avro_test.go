package avroformat_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/integration/harness"
)

// container returns a file's header, and then blocks of ten orders each.
func container(s *harness.Fixture, codec string, blocks int) (parts []string) {
	var out bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &out, Codec: harness.OrderCodec, CompressionName: codec})
	s.Must(err)
	for block := 0; ; block++ {
		parts = append(parts, string(out.Next(out.Len())))
		if block == blocks {
			return parts
		}
		var values []any
		for n := range 10 {
			values = append(values, harness.AvroOrder(10*block+n))
		}
		s.Must(w.Append(values))
	}
}

func TestAvroContainers(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy"} {
		t.Run(codec, func(t *testing.T) {
			s := harness.NewFixture(t)
			whole := strings.Join(container(s, codec, 3), "")
			s.Fails(1, "add `format: avro`", "ingest", s.Write("in", whole[:len(whole)-30]))
			s.Contract(harness.OrdersYAML + "format: avro\nlineage: true")
			s.Ingest(18, 3, s.Path("in"))
			s.Ingest(9, 1, s.Write("in", whole))
			s.Has("dlq", "status", "open", "open", "open", "discarded")
			s.Replay(3, 0, "--all", "--jq", harness.AddUser)
			if offsets := slices.Compact(s.Column("facts", "_source_offset")); len(offsets) != 30 {
				t.Errorf("30 facts have %d offsets", len(offsets))
			}
			s.UseWarehouse("piped")
			s.Stdin = harness.Gzipped(whole)
			s.Ingest(27, 3, "-")
			s.Replay(3, 0, "--all", "--jq", harness.AddUser)
			s.HoldsOrders(30, true)
		})
	}
}

func TestADamagedAvroBlockCostsOnlyThatBlock(t *testing.T) {
	for name, position := range map[string]func(size int) int{
		"count": func(int) int { return 0 }, "length": func(int) int { return 1 }, "data": func(size int) int {
			return size / 2
		}, "marker": func(size int) int { return size - 3 },
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Contract(harness.OrdersYAML + "format: avro")
			parts := container(s, "snappy", 3)
			damaged := []byte(parts[2])
			damaged[position(len(damaged))] ^= 0x04
			parts[2] = string(damaged)
			s.Ingest(18, 3, s.Write("in", strings.Join(parts, "")))
			if !slices.Contains(s.Column("dlq", "payload_bytes"), base64.StdEncoding.EncodeToString(damaged)) {
				t.Error("no dead letter has the block's bytes")
			}
			s.Replay(2, 1, "--all", "--jq", harness.AddUser)
		})
	}
}

func TestAvroWithSchemaFiles(t *testing.T) {
	s := harness.NewFixture(t)
	const fingerprint = "\x85\x75\x46\xe0\x0d\x5f\x6f\x42" // as fastavro computes it
	s.Write("in/single", "\xc3\x01"+fingerprint+harness.Datum(1))
	s.Write("in/bare", harness.Datum(2))
	s.Write("order.avsc", harness.OrderSchema)
	s.Write("other.avsc", `"string"`)
	s.Contract(harness.OrdersYAML + "format: avro\nschema: other.avsc")
	s.Fails(1, "no Avro container", "ingest", s.Path("in"))
	s.Ingest(0, 2, s.Path("in"), "--framing", "whole")
	s.Has("dlq", "error_type", "PARSE_ERROR", "SCHEMA_NOT_FOUND")
	s.Contract(harness.OrdersYAML + "format: avro\nschema: [other.avsc, order.avsc]")
	s.Replay(2, 0, "--runner", "prism")
	s.Has("facts", "total", "12.50", "12.50")
}

// registry speaks the part of Confluent's API that readers use.
type registry struct {
	*httptest.Server
	mu       sync.Mutex
	answers  map[string]map[string]any
	failures []int // statuses to answer with first
	auth     string
	requests int
}

func serveRegistry(s *harness.Fixture) *registry {
	r := &registry{answers: map[string]map[string]any{"/schemas/ids/1": {"schema": harness.OrderSchema}}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests++
		answer := r.answers[request.URL.Path]
		if inContext := r.answers[request.URL.RequestURI()]; inContext != nil {
			answer = inContext
		}
		switch {
		case len(r.failures) > 0:
			w.WriteHeader(r.failures[0])
			r.failures, answer = r.failures[1:], map[string]any{"message": "no backend"}
		case request.Header.Get("Authorization")+request.Header.Get("Target-Sr-Cluster") != r.auth:
			w.WriteHeader(http.StatusUnauthorized)
		case answer == nil:
			w.WriteHeader(http.StatusNotFound)
			answer = map[string]any{"error_code": 40403}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	s.Cleanup(r.Close)
	s.Contract(harness.OrdersYAML + "format: avro\nregistry: " + r.URL)
	return r
}

func (r *registry) change(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func TestASchemaIsAskedForInItsTopicsContext(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	r, topic := serveRegistry(s), b.Topic(1)
	r.answers["/schemas/ids/1?subject="+topic.TopicName+"-value"] = r.answers["/schemas/ids/1"]
	r.answers["/schemas/ids/1"] = map[string]any{"schema": `"string"`}
	topic.Send(harness.Framed(1, harness.Datum(1)), harness.Framed(1, harness.Datum(10)))
	s.Ingest(1, 1, topic.URL)
	s.Replay(1, 0, "--all", "--jq", harness.AddUser)
}

func TestARegistryTakesTheTokensOfAnIssuer(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"for-%s","token_type":"bearer"}`, secret)
	}))
	defer issuer.Close()
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	r, topic := serveRegistry(s), b.Topic(1)
	r.auth = "Bearer for-hush" + "lsrc-1"
	topic.Send(harness.Framed(1, harness.Datum(1)))
	s.Ingest(1, 0, topic.URL, "--retry-for", "0s", s.Settings("bearer.auth.credentials.source=OAUTHBEARER", "bearer.auth.issuer.endpoint.url="+
		issuer.URL,
		"bearer.auth.client.id=tester", "bearer.auth.client.secret=hush", "bearer.auth.logical.cluster=lsrc-1"))
}

func TestAvroFromARegistry(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	r, topic := serveRegistry(s), b.Topic(1)
	r.failures = []int{503, 401, 404}
	r.answers["/schemas/ids/3"] = map[string]any{"schema": "{}", "schemaType": "JSON"}
	r.answers["/schemas/ids/4"] = map[string]any{"schema": "syntax", "schemaType": "PROTOBUF"}
	wrapped := `{"type":"record","name":"Later","fields":[{"name":"note","type":"Note"},` + strings.SplitN(harness.OrderSchema, "[", 2)[1]
	topic.Send(harness.Framed(1, harness.Datum(1)), harness.Framed(2, "\x00"+harness.Datum(2)), harness.Framed(1, harness.Datum(3)),
		harness.Framed(3, harness.Order(4)), harness.Framed(4, "x"), harness.Order(5), "\x00\x00", harness.Framed(1, harness.Datum(10)))
	s.Ingest(3, 5, topic.URL)
	if r.requests != 3+4+1 {
		t.Errorf("%d requests for four schemas, of which one is lacking, and three failures", r.requests)
	}
	s.Has("dlq", "error_message",
		"$: the registry lacks the schema 2, or one that it refers to", "$: the schema 4 is PROTOBUF, not Avro or JSON", "$.user_id: required, but null",
		"$: expected the magic byte 0 and a schema id of four bytes, found what looks like JSON",
		"$: expected the magic byte 0 and a schema id of four bytes, found too few bytes")
	if listed, _ := s.Command(0, "dlq list"); !strings.Contains(listed,
		`{"order_id":10,"user_id":null,"total":12.50,"event_ts":"2023-11-14T22:13:20Z"}`) {
		t.Errorf("an Avro event is not shown as JSON:\n%s", listed)
	}
	r.change(func() {
		r.answers["/schemas/ids/2"] = map[string]any{
			"schema": wrapped, "references": []any{map[string]any{"name": "Note", "subject": "a/note", "version": 7}},
		}
		r.answers["/subjects/a/note/versions/7"] = map[string]any{"schema": `{"type":"enum","name":"Note","symbols":["A"]}`}
	})
	s.Replay(1, 4)
	s.Replay(2, 2, "--all", "--jq", harness.AddUser)
	s.Has("facts", "order_id", "1", "2", "3", "4", "5", "10")
}

func TestARegistryThatRefusesOrIsDownMakesNoDeadLetter(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	r, topic := serveRegistry(s), b.Topic(1)
	topic.Send(harness.Framed(1, harness.Datum(1)))
	r.auth = "Basic " + base64.StdEncoding.EncodeToString([]byte("user:secret"))
	s.Fails(1, "it answered 401", "ingest", topic.URL, "--retry-for", "50ms")
	s.Ingest(1, 0, topic.URL, "--kafka-config", s.Write("basic", "basic.auth.user.info=user:secret"))
	topic.Send(harness.Framed(1, harness.Datum(2)))
	r.change(func() { r.auth = "Bearer token" })
	t.Setenv("SLUICE_KAFKA_BEARER_AUTH_TOKEN", "token")
	s.Ingest(1, 0, topic.URL)
	topic.Send(harness.Framed(1, harness.Datum(3)))
	r.Close()
	s.Fails(1, "the schema registry at", "ingest", topic.URL, "--retry-for", "50ms")
	s.Has("dlq", "id")
}

func TestJSONWithARegistrysHeader(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Contract(harness.OrdersYAML + "registry: " + serveRegistry(s).URL)
	topic.Send(harness.Framed(9, harness.Order(1)), harness.Order(2), harness.Framed(9, harness.Order(10)))
	s.Ingest(2, 1, topic.URL)
	s.Has("dlq", "payload_bytes", base64.StdEncoding.EncodeToString([]byte(harness.Framed(9, harness.Order(10)))))
	s.Replay(1, 0, "--all", "--jq", harness.AddUser)
}

func TestARepairOfADatumsBytesOutlastsARebuild(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("order.avsc", harness.OrderSchema)
	s.Contract(harness.OrdersYAML + "format: avro\nschema: order.avsc")
	s.Ingest(0, 1, s.Write("in", harness.Datum(1)+"JUNK"), "--framing", "whole")
	s.Replay(1, 0, "--all", "--replace", "JUNK$", "--with", "")
	s.Balances()
	s.Rebuilds(1, 0, 0)
}
