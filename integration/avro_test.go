package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
)

const orderSchema = `{"type":"record","name":"Order","fields":[
	{"name":"order_id","type":"long"}, {"name":"user_id","type":["null","string"]},
	{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":18,"scale":2}},
	{"name":"event_ts","type":{"type":"long","logicalType":"timestamp-micros"}}]}`

var orderCodec, _ = goavro.NewCodec(orderSchema)

// avroOrder is order(n) as goavro takes it.
func avroOrder(n int) any {
	var user any
	if n%10 != 0 {
		user = goavro.Union("string", fmt.Sprint("u", n%97))
	}
	return map[string]any{"order_id": n, "user_id": user, "total": big.NewRat(25, 2), "event_ts": time.UnixMilli(1_700_000_000_000)}
}

func datum(n int) string {
	encoded, _ := orderCodec.BinaryFromNative(nil, avroOrder(n))
	return string(encoded)
}

func framed(id uint32, body string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, id)) + body
}

// container returns a file's header, and then blocks of ten orders each.
func (s *fixture) container(codec string, blocks int) (parts []string) {
	var out bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &out, Codec: orderCodec, CompressionName: codec})
	s.must(err)
	for block := 0; ; block++ {
		if parts = append(parts, string(out.Next(out.Len()))); block == blocks {
			return parts
		}
		var values []any
		for n := range 10 {
			values = append(values, avroOrder(10*block+n))
		}
		s.must(w.Append(values))
	}
}

func TestAvroContainers(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy"} {
		t.Run(codec, func(t *testing.T) {
			s := newFixture(t)
			whole := strings.Join(s.container(codec, 3), "")
			s.fails(1, "add `format: avro`", "ingest", s.write("in", whole[:len(whole)-30]))
			s.contract(ordersYAML + "format: avro\nlineage: true")
			s.ingest(18, 3, s.path("in"))
			s.ingest(9, 1, s.write("in", whole))
			s.has("dlq", "status", "open", "open", "open", "discarded")
			s.replay(3, 0, "--all", "--jq", addUser)
			if offsets := slices.Compact(s.column("facts", "_source_offset")); len(offsets) != 30 {
				t.Errorf("30 facts have %d offsets", len(offsets))
			}
			s.useWarehouse("piped")
			s.stdin = gzipped(whole)
			s.ingest(27, 3, "-")
			s.replay(3, 0, "--all", "--jq", addUser)
			s.holdsOrders(30, true)
		})
	}
}

func TestADamagedAvroBlockCostsOnlyThatBlock(t *testing.T) {
	for name, position := range map[string]func(size int) int{
		"count": func(int) int { return 0 }, "length": func(int) int { return 1 }, "data": func(size int) int { return size / 2 }, "marker": func(size int) int { return size - 3 },
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			s.contract(ordersYAML + "format: avro")
			parts := s.container("snappy", 3)
			damaged := []byte(parts[2])
			damaged[position(len(damaged))] ^= 0x04
			parts[2] = string(damaged)
			s.ingest(18, 3, s.write("in", strings.Join(parts, "")))
			if !slices.Contains(s.column("dlq", "payload_bytes"), base64.StdEncoding.EncodeToString(damaged)) {
				t.Error("no dead letter has the block's bytes")
			}
			s.replay(2, 1, "--all", "--jq", addUser)
		})
	}
}

func TestAvroWithSchemaFiles(t *testing.T) {
	s := newFixture(t)
	const fingerprint = "\x85\x75\x46\xe0\x0d\x5f\x6f\x42" // as fastavro computes it
	s.write("in/single", "\xc3\x01"+fingerprint+datum(1))
	s.write("in/bare", datum(2))
	s.write("order.avsc", orderSchema)
	s.write("other.avsc", `"string"`)
	s.contract(ordersYAML + "format: avro\nschema: other.avsc")
	s.fails(1, "no Avro container", "ingest", s.path("in"))
	s.ingest(0, 2, s.path("in"), "--framing", "whole")
	s.has("dlq", "error_type", "PARSE_ERROR", "SCHEMA_NOT_FOUND")
	s.contract(ordersYAML + "format: avro\nschema: [other.avsc, order.avsc]")
	s.replay(2, 0, "--runner", "prism")
	s.has("facts", "total", "12.50", "12.50")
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

func (s *fixture) registry() *registry {
	r := &registry{answers: map[string]map[string]any{"/schemas/ids/1": {"schema": orderSchema}}}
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
	s.contract(ordersYAML + "format: avro\nregistry: " + r.URL)
	return r
}

func (r *registry) change(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func TestASchemaIsAskedForInItsTopicsContext(t *testing.T) {
	s, b := newFixture(t), fakeBroker(t)
	r, topic := s.registry(), b.topic(1)
	r.answers["/schemas/ids/1?subject="+topic.name+"-value"] = r.answers["/schemas/ids/1"]
	r.answers["/schemas/ids/1"] = map[string]any{"schema": `"string"`}
	topic.send(framed(1, datum(1)), framed(1, datum(10)))
	s.ingest(1, 1, topic.url)
	s.replay(1, 0, "--all", "--jq", addUser)
}

func TestARegistryTakesTheTokensOfAnIssuer(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"for-%s","token_type":"bearer"}`, secret)
	}))
	defer issuer.Close()
	s, b := newFixture(t), fakeBroker(t)
	r, topic := s.registry(), b.topic(1)
	r.auth = "Bearer for-hush" + "lsrc-1"
	topic.send(framed(1, datum(1)))
	s.ingest(1, 0, topic.url, "--retry-for", "0s", s.settings("bearer.auth.credentials.source=OAUTHBEARER", "bearer.auth.issuer.endpoint.url="+issuer.URL,
		"bearer.auth.client.id=tester", "bearer.auth.client.secret=hush", "bearer.auth.logical.cluster=lsrc-1"))
}

func TestAvroFromARegistry(t *testing.T) {
	s, b := newFixture(t), fakeBroker(t)
	r, topic := s.registry(), b.topic(1)
	r.failures = []int{503, 401, 404}
	r.answers["/schemas/ids/3"] = map[string]any{"schema": "{}", "schemaType": "JSON"}
	r.answers["/schemas/ids/4"] = map[string]any{"schema": "syntax", "schemaType": "PROTOBUF"}
	wrapped := `{"type":"record","name":"Later","fields":[{"name":"note","type":"Note"},` + strings.SplitN(orderSchema, "[", 2)[1]
	topic.send(framed(1, datum(1)), framed(2, "\x00"+datum(2)), framed(1, datum(3)), framed(3, order(4)), framed(4, "x"), order(5), "\x00\x00", framed(1, datum(10)))
	s.ingest(3, 5, topic.url)
	if r.requests != 3+4+1 {
		t.Errorf("%d requests for four schemas, of which one is lacking, and three failures", r.requests)
	}
	s.has("dlq", "error_message",
		"$: the registry lacks the schema 2, or one that it refers to", "$: the schema 4 is PROTOBUF, not Avro or JSON", "$.user_id: required, but null",
		"$: expected the magic byte 0 and a schema id of four bytes, found what looks like JSON",
		"$: expected the magic byte 0 and a schema id of four bytes, found too few bytes")
	if listed, _ := s.run(0, "dlq list"); !strings.Contains(listed, `{"order_id":10,"user_id":null,"total":12.50,"event_ts":"2023-11-14T22:13:20Z"}`) {
		t.Errorf("an Avro event is not shown as JSON:\n%s", listed)
	}
	r.change(func() {
		r.answers["/schemas/ids/2"] = map[string]any{"schema": wrapped, "references": []any{map[string]any{"name": "Note", "subject": "a/note", "version": 7}}}
		r.answers["/subjects/a/note/versions/7"] = map[string]any{"schema": `{"type":"enum","name":"Note","symbols":["A"]}`}
	})
	s.replay(1, 4)
	s.replay(2, 2, "--all", "--jq", addUser)
	s.has("facts", "order_id", "1", "2", "3", "4", "5", "10")
}

func TestARegistryThatRefusesOrIsDownMakesNoDeadLetter(t *testing.T) {
	s, b := newFixture(t), fakeBroker(t)
	r, topic := s.registry(), b.topic(1)
	topic.send(framed(1, datum(1)))
	r.auth = "Basic " + base64.StdEncoding.EncodeToString([]byte("user:secret"))
	s.fails(1, "it answered 401", "ingest", topic.url, "--retry-for", "50ms")
	s.ingest(1, 0, topic.url, "--kafka-config", s.write("basic", "basic.auth.user.info=user:secret"))
	topic.send(framed(1, datum(2)))
	r.change(func() { r.auth = "Bearer token" })
	t.Setenv("SLUICE_KAFKA_BEARER_AUTH_TOKEN", "token")
	s.ingest(1, 0, topic.url)
	topic.send(framed(1, datum(3)))
	r.Close()
	s.fails(1, "the schema registry at", "ingest", topic.url, "--retry-for", "50ms")
	s.has("dlq", "id")
}

func TestJSONWithARegistrysHeader(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(1)
	s.contract(ordersYAML + "registry: " + s.registry().URL)
	topic.send(framed(9, order(1)), order(2), framed(9, order(10)))
	s.ingest(2, 1, topic.url)
	s.has("dlq", "payload_bytes", base64.StdEncoding.EncodeToString([]byte(framed(9, order(10)))))
	s.replay(1, 0, "--all", "--jq", addUser)
}
