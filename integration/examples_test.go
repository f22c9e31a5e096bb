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

	"github.com/sluice/sluice/integration/harness"
)

// example copies one to the stream's folder. Its tables are in a namespace.
func example(t *testing.T, name, namespace string) *harness.Fixture {
	s := harness.NewFixture(t)
	s.Must(os.CopyFS(s.Dir, os.DirFS("../examples/"+name)))
	s.Namespace = namespace
	return s
}

func read(s *harness.Fixture, name string) string {
	s.Helper()
	text, err := os.ReadFile(s.Path(name))
	s.Must(err)
	return string(text)
}

func use(s *harness.Fixture) { s.Write("c.yaml", read(s, "contract.yaml")) }

func TestTheSegmentExample(t *testing.T) {
	s, topic := example(t, "segment", "segment"), harness.FakeBroker(t).Topic(2)
	topic.Send(slices.Collect(strings.Lines(read(s, "events.jsonl")))...)
	use(s)
	s.Ingest(5, 1, topic.URL)
	s.Has("payment_info_added", "user_id", "u-17", "a-5f2")
	s.Has("identifies", "traits", "map[plan:team seats:4]")
	s.Has("dead_letters", "route", "Order Complted")
	s.Says(0, []string{`--jq '.event = "Order Completed"'`}, "dlq summary")
	s.Replay(1, 0, "--route", "Order Complted", "--jq", `.event = "Order Completed"`)
	s.Has("order_completed", "total", "49.90", "25.00", "12.45")
	s.Balances(topic.URL)
}

func TestTheGitHubExample(t *testing.T) {
	s := example(t, "github", "github")
	use(s)
	s.Env = []string{"GITHUB_WEBHOOK_SECRET=the secret"}
	e := s.StartEndpoint("ingest")
	for _, d := range []struct {
		id, kind, secret, body string
		status                 int
	}{
		{"1", "ping", "the secret", `{"zen":"Keep it simple."}`, http.StatusOK},
		{"2", "push", "the secret", read(s, "push.json"), http.StatusOK},
		{"2", "push", "the secret", read(s, "push.json"), http.StatusOK},
		{"3", "push", "a guess", read(s, "push.json"), http.StatusUnauthorized},
		{"4", "push", "the secret", read(s, "push.json"), http.StatusOK},
		{"5", "star", "the secret", read(s, "star.json"), http.StatusOK},
	} {
		mac := hmac.New(sha256.New, []byte(d.secret))
		mac.Write([]byte(d.body))
		if status := e.Ask(http.MethodPost, "/", d.body, "X-GitHub-Delivery", d.id, "X-GitHub-Event", d.kind,
			"X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil))); status != d.status {
			t.Errorf("delivery %s got %d", d.id, status)
		}
	}
	s.Stops(e.Process, "1 duplicate")
	s.Has("star", "action", "created")
	s.Has("pushes", "delivery", "2", "4")
	s.Has("pushes", "commits", "[90c1e55 b7e42d1]", "[90c1e55 b7e42d1]")
	s.Balances()
}

func TestTheSnowplowExample(t *testing.T) {
	s := example(t, "snowplow", "web")
	use(s)
	s.Ingest(2, 3)
	s.Has("dead_letters", "error_type", "SCHEMA_VIOLATION", "ENRICHMENT_FAILURE", "SCHEMA_NOT_FOUND")
	const versions = "iglu/schemas/com.example/add_to_cart/jsonschema/"
	s.Write(versions+"1-0-1", strings.Replace(read(s, versions+"1-0-0"), `"version": "1-0-0"`, `"version": "1-0-1"`, 1))
	s.Append("products.csv", "pot,kitchen,31.00\n")
	s.Replay(2, 1)
	s.Has("add_to_cart", "list_price", "12.45", "25.00", "31.00", "12.45")
	s.Balances()
}
