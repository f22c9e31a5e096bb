package integration

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// example copies one to the stream's folder. Its tables are in a namespace.
func example(t *testing.T, name, namespace string) *fixture {
	s := newFixture(t)
	s.must(os.CopyFS(s.dir, os.DirFS("../examples/"+name)))
	s.namespace = namespace
	return s
}

func (s *fixture) read(name string) string {
	s.Helper()
	text, err := os.ReadFile(s.path(name))
	s.must(err)
	return string(text)
}

func (s *fixture) use(contract string) { s.write("c.yaml", s.read(contract)) }

func TestTheSegmentExample(t *testing.T) {
	s, topic := example(t, "segment", "segment"), fakeBroker(t).topic(2)
	topic.send(slices.Collect(strings.Lines(s.read("events.jsonl")))...)
	s.use("payments.yaml")
	s.ingest(2, 0, topic.url)
	s.has("payment_info_added", "user_id", "u-17", "a-5f2")
	s.use("orders.yaml")
	s.ingest(2, 1, topic.url)
	s.has("dead_letters", "error_message", "$: the rule known_event expects event == 'Order Completed'")
	s.replay(1, 0, "--all", "--jq", `select(.event == "Order Complted") | .event = "Order Completed"`)
	s.has("order_completed", "total", "49.90", "25.00", "12.45")
	s.balances(topic.url)
}

func TestTheGitHubExample(t *testing.T) {
	s := example(t, "github", "github")
	s.use("contract.yaml")
	s.env = []string{"GITHUB_WEBHOOK_SECRET=the secret"}
	e := s.startEndpoint("ingest")
	for _, d := range []struct {
		id, secret, body string
		status           int
	}{
		{"1", "the secret", `{"zen":"Keep it simple."}`, http.StatusOK},
		{"2", "the secret", s.read("push.json"), http.StatusOK},
		{"2", "the secret", s.read("push.json"), http.StatusOK},
		{"3", "a guess", s.read("push.json"), http.StatusUnauthorized},
		{"4", "the secret", s.read("push.json"), http.StatusOK},
	} {
		mac := hmac.New(sha256.New, []byte(d.secret))
		mac.Write([]byte(d.body))
		if status := e.ask(http.MethodPost, "/", d.body, "X-GitHub-Delivery", d.id, "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil))); status != d.status {
			t.Errorf("delivery %s got %d", d.id, status)
		}
	}
	s.stops(e.process, "1 duplicate")
	s.has("pushes", "delivery", "2", "4")
	s.has("pushes", "commits", "[90c1e55 b7e42d1]", "[90c1e55 b7e42d1]")
	s.balances()
}

func TestTheDebeziumExample(t *testing.T) {
	s, topic := example(t, "debezium", "cdc"), fakeBroker(t).topic(1)
	topic.send(slices.Collect(strings.Lines(s.read("events.jsonl")))...)
	topic.produce(&kgo.Record{Key: []byte(`{"id":1}`)})
	s.use("contract.yaml")
	s.ingest(3, 2, topic.url)
	s.write("c.yaml", strings.Replace(s.read("contract.yaml"), "'team'", "'team', 'business'", 1))
	if r := s.report("replay"); r.Recovered != 1 || r.Held != 1 {
		t.Errorf("the deleted account must stay deleted: %+v", r)
	}
	s.has("account_changes", "lsn", "1000", "1010", "1030", "1040")
	s.has("account_changes", "balance", "0.00", "49.90", "999.50", "<nil>")
}

func TestTheSnowplowExample(t *testing.T) {
	s := example(t, "snowplow", "web")
	s.use("contract.yaml")
	s.ingest(2, 3)
	s.has("dead_letters", "error_type", "SCHEMA_VIOLATION", "ENRICHMENT_FAILURE", "SCHEMA_NOT_FOUND")
	const versions = "iglu/schemas/com.example/add_to_cart/jsonschema/"
	s.write(versions+"1-0-1", strings.Replace(s.read(versions+"1-0-0"), `"version": "1-0-0"`, `"version": "1-0-1"`, 1))
	s.append("products.csv", "pot,kitchen,31.00\n")
	s.replay(2, 1)
	s.has("add_to_cart", "list_price", "12.45", "25.00", "31.00", "12.45")
	s.balances()
}
