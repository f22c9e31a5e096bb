//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/integration/harness"
)

func sendWith(s *harness.Fixture, script string, args ...string) {
	s.Helper()
	outputOf(s,
		exec.CommandContext(s.Context(), harness.Tool(s.T, "venv/bin/python"), append([]string{"-B", "python/" + script}, args...)...))
}

// trackInBrowser runs a script on a page of another origin than the receiver's, with the makers' libraries, until some facts have landed.
func trackInBrowser(s *harness.Fixture, library, script string, tables ...string) {
	s.Helper()
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(harness.Tool(s.T, "web/node_modules"))))
	routes.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><title>Shop</title><script src="/%s"></script><script>%s</script>`, library, script)
	})
	site := httptest.NewServer(routes)
	defer site.Close()
	s.Must(chromedp.Do(openTab(s.T, func(any) {}), chromedp.Navigate(site.URL+"/page")))
	for _, table := range tables {
		s.Eventually("a fact in "+table, func() bool { return s.Lines(table) != nil })
	}
}

func TestWithSnowplowsTrackers(t *testing.T) {
	s := harness.NewFixture(t)
	s.Init("--protocol", "snowplow")
	e := s.StartEndpoint("ingest", "--commit-every", "200ms")
	sendWith(s, "send.py", "snowplow", e.URL)
	trackInBrowser(s, "@snowplow/browser-tracker/dist/index.umd.min.js", fmt.Sprintf(`
		const sp = snowplowBrowserTracking;
		const kinds = {posted: {}, pixel: {eventMethod: "get"}, anonymous: {anonymousTracking: {withServerAnonymisation: true}}};
		for (const [name, options] of Object.entries(kinds)) {
			sp.newTracker(name, %q, {appId: "web", ...options});
			sp.trackSelfDescribingEvent({event: {schema: "iglu:org.example/" + name + "/jsonschema/1-0-0", data: {word: "ü?>"}}}, [name]);
		}`, e.URL), "posted", "pixel", "anonymous")
	s.Stops(e.Process, "")
	s.Has("page_view", "page_url", slices.Repeat([]string{"https://example.org/?q=ü"}, 3)...)
	s.Has("struct", "se_ac", "play", "play", "play")
	s.Has("add_to_cart", "data", slices.Repeat([]string{"map[qty:2]"}, 3)...)
	for _, row := range s.Lines("add_to_cart") {
		if !strings.Contains(row, "téam?") {
			t.Errorf("the context is not in %s", row)
		}
	}
	s.Has("pixel", "data", "map[word:ü?>]")
	s.Has("anonymous", "network_user_id", "00000000-0000-0000-0000-000000000000")
	s.Has("dlq", "error_message")
	s.Balances()
}

func TestWithSegmentsLibraries(t *testing.T) {
	const key = "zz-person-key"
	s := harness.NewFixture(t)
	t.Setenv("SEGMENT_WRITE_KEY", key)
	s.Write("c.yaml", strings.Replace(s.Init("--protocol", "segment"), "# secret_env", "secret_env", 1))
	e := s.StartEndpoint("ingest", "--commit-every", "200ms")
	sendWith(s, "send.py", "segment", e.URL, "another key")
	sendWith(s, "send.py", "segment", e.URL, key)
	trackInBrowser(s, "@segment/analytics-next/dist/umd/index.js", fmt.Sprintf(`
		const load = (options) => AnalyticsNext.AnalyticsBrowser.load({writeKey: %q, cdnURL: %q}, options);
		load().track("Single", {n: 1});
		load({integrations: {"Segment.io": {deliveryStrategy: {strategy: "batching", config: {size: 1}}}}}).track("Batched", {n: 2});`,
		key, e.URL), "single", "batched")
	s.Stops(e.Process, "")
	for _, table := range []string{"order_completed", "identify", "page", "screen", "group", "alias"} {
		s.Has(table, "user_id", "u1")
	}
	s.Has("batched", "properties", "map[n:2]")
	s.Has("dlq", "error_message")
	if holders := s.Holders(); holders != nil {
		t.Errorf("the key is in %s", holders)
	}
}

func brokerAndName(topic *harness.Topic) (broker, name string) {
	broker, name = path.Split(strings.TrimPrefix(topic.URL, "kafka://"))
	return strings.TrimSuffix(broker, "/"), name
}

func TestWithCloudEventsSDK(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Init("--protocol", "cloudevents")
	e := s.StartEndpoint("ingest")
	sendWith(s, "send.py", "cloudevents_http", e.URL)
	s.Stops(e.Process, "")
	s.Has("paid", "data", "map[n:1]", "map[n:2]")
	s.Has("paid", "subject", "é 100%", "é 100%")

	broker, name := brokerAndName(topic)
	sendWith(s, "send.py", "cloudevents_kafka", broker, name)
	s.UseWarehouse("kafka")
	s.Contract("format: cloudevents\nfields: {id: long, subject: string, n: {type: long, from: data.n}}")
	s.Ingest(2, 1, topic.URL)
	s.Replay(1, 0, "--all", "--jq", ".data.n = 3")
	s.Has("facts", "n", "1", "2", "3")
}

func TestWithStandardWebhooksLibrary(t *testing.T) {
	const secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"
	s := harness.NewFixture(t)
	t.Setenv("SECRET", secret)
	s.Contract("listen: {verify: standard-webhooks, secret_env: SECRET}\nfields: {id: long}")
	e := s.StartEndpoint("ingest")
	sendWith(s, "send.py", "webhook", e.URL, secret)
	s.Stops(e.Process, "")
	s.Has("facts", "id", "1", "1")
}

func TestWithConfluentsSerializers(t *testing.T) {
	for _, format := range []string{"protobuf", "avro", "json"} {
		t.Run(format, func(t *testing.T) {
			s, topic, registry := harness.NewFixture(t), harness.FakeBroker(t).Topic(1), harness.Registry(t)
			broker, name := brokerAndName(topic)
			sendWith(s, "serialize.py", format, registry, broker, name)
			head := "format: " + format + "\nregistry: " + registry
			s.Contract(head + "\nfields: {id: string, cents: long}")
			s.Ingest(0, 2, topic.URL)
			s.Contract(head + "\nfields: {id: string, cents: {type: long, from: total.cents}}")
			s.Replay(2, 0)
			s.SameRows(s.Lines("facts"), []string{`{"id":"header","cents":250}`, `{"id":"prefix","cents":250}`})
		})
	}
}
