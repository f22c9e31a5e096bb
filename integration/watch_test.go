package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/lake"
)

// alertHook is a webhook that redirects while it is down.
type alertHook struct {
	got    output
	isDown atomic.Bool
}

func (s *fixture) alertHook(alerts string) *alertHook {
	h := &alertHook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.isDown.Load() && r.URL.Path == "/s3cret" {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body) // the test misses what is cut short
		_, _ = h.got.Write(body)
	}))
	s.Cleanup(server.Close)
	s.env = append(s.env, "TEST_HOOK="+server.URL+"/s3cret")
	s.contract(ordersYAML + "alerts: {webhook_env: TEST_HOOK, " + alerts + "}\n")
	return h
}

func (s *fixture) awaitText(in *output, text string) {
	s.Helper()
	s.eventually(text, func() bool { return strings.Contains(in.String(), text) })
}

func (s *fixture) watched(args ...string) *process {
	return s.start("ingest", append(args, "--follow", "--commit-every", "100ms", "--metrics", "127.0.0.1:0")...)
}

func (s *fixture) endWatched(p *process) {
	s.Helper()
	s.must(p.Process.Signal(syscall.SIGTERM))
	s.exits(p, 0)
}

// awaitRoute returns a route's text once that has all that is wanted.
func (s *fixture) awaitRoute(p *process, route string, wanted ...string) (text string) {
	s.Helper()
	s.awaitText(&p.said, "/metrics")
	address := regexp.MustCompile(`(http://[\d.:]+)/metrics`).FindStringSubmatch(p.said.String())[1]
	for _, want := range wanted {
		s.eventually(want, func() bool {
			response, err := http.Get(address + route)
			if err != nil {
				s.Fatalf("%v\n%s", err, &p.said)
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			s.must(err)
			text = string(body)
			return strings.Contains(text, want)
		})
	}
	return text
}

func TestWatchTellsAnIncidentOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	hook := s.alertHook("new_fingerprint: true, failure_rate: {above: 8%}")
	hook.isDown.Store(true)
	in := s.write("in", orders(0, 100))
	p := s.watched(in, "--log-format", "json")
	s.awaitRoute(p, "/metrics", `sluice_alerts_undelivered{stream="orders"} 2`, `sluice_dead_letters_total{error_type="SCHEMA_VIOLATION",stream="orders"} 10`)
	s.awaitRoute(p, "/readyz", "ok")
	s.endWatched(p)
	for line := range strings.Lines(p.said.String()) {
		if strings.Contains(line, "s3cret") || strings.Contains(line, "Stopping") && !json.Valid([]byte(line)) {
			t.Fatalf("it logged %s", line)
		}
	}
	hook.isDown.Store(false)
	p = s.watched(in)
	s.append("in", strings.Repeat(order(1), 100))
	s.awaitText(&hook.got, "resolved")
	s.endWatched(p)
	if !regexp.MustCompile(`^{[^{]*"failure_rate","status":"firing"[^{]*{[^{]*"new_fingerprint"[^{]*{[^{]*{[^{]*"failure_rate","status":"resolved"[^{]*$`).MatchString(hook.got.String()) {
		t.Fatalf("the webhook got %s", &hook.got)
	}
}

func TestWatchTellsOfACatalogThatIsDownFromTheStart(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	hook := s.alertHook("stalled_commit: 1s")
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	s.deployment = append(s.deployment, "--catalog", down.URL)
	p := s.watched(s.write("in", orders(0, 10)))
	s.awaitText(&hook.got, `"stalled_commit","status":"firing"`)
	s.awaitRoute(p, "/readyz", "cannot be read")
	s.awaitRoute(p, "/healthz", "ok")
}

func TestWatchMergesAuditsAndSeesSilence(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	hook := s.alertHook("stalled_source: 1s")
	for i := range 12 {
		s.ingest(9, 1, s.append("in", orders(10*i, 10*i+10)))
	}
	before := len(s.files("facts"))
	p := s.watched(s.append("in", `{"order_id":`), "--maintain-every", "300ms", "--audit-every", "300ms")
	s.awaitRoute(p, "/metrics", `sluice_audit_ok{stream="orders"} 1`, "sluice_last_upkeep", `sluice_lag_bytes{source="files",stream="orders"} 0`)
	s.awaitText(&hook.got, `"stalled_source","status":"firing"`)
	s.endWatched(p)
	files := s.files("facts")
	if s.holdsOrders(120, false); len(files) >= before {
		t.Fatalf("%d files have become %d", before, len(files))
	}
	file := lake.LocalPath(files[0].File.FilePath())
	s.must(os.Rename(file, s.path("away")))
	p = s.start("audit", "--follow", "--audit-every", "100ms")
	s.awaitText(&hook.got, `"failed_audit","status":"firing"`)
	s.must(os.Rename(s.path("away"), file))
	s.awaitText(&hook.got, `"failed_audit","status":"resolved"`)
	s.endWatched(p)
}

func TestWatchedTopicIsBufferedBeyondItsRetention(t *testing.T) {
	t.Parallel()
	s, topic := newFixture(t), fakeBroker(t).topic(1)
	s.alertHook("failure_rate: {above: 5%, on_breach: buffer}")
	topic.sendOrders(0, 100)
	p := s.watched(topic.url)
	s.awaitText(&p.said, "buffering=true")
	topic.sendOrders(100, 200)
	s.awaitRoute(p, "/metrics", `sluice_buffering{stream="orders"} 1`)
	s.endWatched(p) // its last round copies what there is
	s.holdsOrders(100, false)
	topic.deleteBefore(0, 200)
	s.alertHook("failure_rate: {above: 5%, on_breach: buffer, buffer_for: 1s}")
	p = s.watched(topic.url)
	s.awaitRoute(p, "/metrics", `sluice_events_total{stream="orders"} 200`)
	s.endWatched(p)
	s.holdsOrders(200, false)
}

func TestWatchedThrottleHoldsABacklogBack(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.alertHook("failure_rate: {above: 5%, on_breach: throttle, throttle_to: 1}")
	s.ingest(90, 10, s.write("in/a", orders(0, 100)))
	s.write("in/b", orders(100, 1000))
	s.write("in/c", orders(1000, 1100))
	p := s.watched(s.path("in"))
	s.awaitRoute(p, "/metrics", `sluice_throttled{stream="orders"} 1`, `sluice_events_total{stream="orders"} 1000`)
	s.endWatched(p)
	s.ingest(1100*9/10-len(s.rows("facts")), 110-len(s.rows("dlq")), s.path("in"), "--max-rate", "1000")
	s.holdsOrders(1100, false)
}

func TestWatchFlagsAndLimits(t *testing.T) {
	s := newFixture(t)
	s.write("in/a", orders(0, 100))
	s.write("in/b", orders(100, 200))
	in := s.path("in")
	s.alertHook("format: slack")
	s.fails(2, "TEST_HOOK is not set", "ingest", in, "--follow")
	s.fails(2, "needs --follow", "ingest", in, "--metrics", "127.0.0.1:0")
	s.fails(2, "text or json", "audit", "--log-format", "xml")
	s.fails(3, `"level":"ERROR"`, "ingest", in, "--max-failure-rate", "5%", "--log-format", "json")
	s.holdsOrders(0, false)
	s.ingest(180, 20, in, "--max-failure-rate", "10%", "--max-rate", "100")
	if entries := len(s.files("orders_ledger")); entries < 2 {
		t.Fatalf("two seconds' worth of events came in %d commit", entries)
	}
}
