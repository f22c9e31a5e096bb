package watch_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
)

func TestWatchTellsAnIncidentOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	hook := s.AlertHook("new_fingerprint: true, failure_rate: {above: 8%}")
	hook.IsDown.Store(true)
	in := s.Write("in", harness.Orders(0, 100))
	p := s.Watched(in, "--log-format", "json")
	s.AwaitRoute(p, "/metrics", `sluice_alerts_undelivered{stream="orders"} 2`,
		`sluice_dead_letters_total{error_type="SCHEMA_VIOLATION",stream="orders"} 10`)
	s.AwaitRoute(p, "/readyz", "ok")
	s.EndWatched(p)
	for line := range strings.Lines(p.Said.String()) {
		if strings.Contains(line, "s3cret") || strings.Contains(line, "Stopping") && !json.Valid([]byte(line)) {
			t.Fatalf("it logged %s", line)
		}
	}
	hook.IsDown.Store(false)
	p = s.Watched(in)
	s.Append("in", strings.Repeat(harness.Order(1), 100))
	s.AwaitText(&hook.Got, "resolved")
	s.EndWatched(p)
	if !regexp.MustCompile(
		`^{[^{]*"failure_rate","status":"firing"[^{]*{[^{]*"new_fingerprint"[^{]*{[^{]*{[^{]*"failure_rate","status":"resolved"[^{]*$`).MatchString(
		hook.Got.String()) {
		t.Fatalf("the webhook got %s", &hook.Got)
	}
}

func TestWatchTellsOfACatalogThatIsDownFromTheStart(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	hook := s.AlertHook("stalled_commit: 1s")
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer down.Close()
	s.Deployment = append(s.Deployment, "--catalog", down.URL)
	p := s.Watched(s.Write("in", harness.Orders(0, 10)))
	s.AwaitText(&hook.Got, `"stalled_commit","status":"firing"`)
	s.AwaitRoute(p, "/readyz", "cannot be read")
	s.AwaitRoute(p, "/healthz", "ok")
}

func TestWatchMergesAuditsAndSeesSilence(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	hook := s.AlertHook("stalled_source: 1s")
	for i := range 12 {
		s.Ingest(9, 1, s.Append("in", harness.Orders(10*i, 10*i+10)))
	}
	before := len(s.Files("facts"))
	p := s.Watched(s.Append("in", `{"order_id":`), "--maintain-every", "300ms", "--audit-every", "300ms")
	s.AwaitRoute(p, "/metrics", `sluice_audit_ok{stream="orders"} 1`,
		"sluice_last_upkeep", `sluice_lag_bytes{source="files",stream="orders"} 0`)
	s.AwaitText(&hook.Got, `"stalled_source","status":"firing"`)
	s.EndWatched(p)
	files := s.Files("facts")
	s.HoldsOrders(120, false)
	if len(files) >= before {
		t.Fatalf("%d files have become %d", before, len(files))
	}
	file := lake.LocalPath(files[0].File.FilePath())
	s.Must(os.Rename(file, s.Path("away")))
	p = s.Start("audit", "--follow", "--audit-every", "100ms")
	s.AwaitText(&hook.Got, `"failed_audit","status":"firing"`)
	s.Must(os.Rename(s.Path("away"), file))
	s.AwaitText(&hook.Got, `"failed_audit","status":"resolved"`)
	s.EndWatched(p)
}

func TestWatchedTopicIsBufferedBeyondItsRetention(t *testing.T) {
	t.Parallel()
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.AlertHook("failure_rate: {above: 5%, on_breach: buffer}")
	topic.SendOrders(0, 100)
	p := s.Watched(topic.URL)
	s.AwaitText(&p.Said, "buffering=true")
	topic.SendOrders(100, 200)
	s.AwaitRoute(p, "/metrics", `sluice_buffering{stream="orders"} 1`)
	s.EndWatched(p) // its last round copies what there is
	s.HoldsOrders(100, false)
	topic.DeleteBefore(0, 200)
	s.AlertHook("failure_rate: {above: 5%, on_breach: buffer, buffer_for: 1s}")
	p = s.Watched(topic.URL)
	s.AwaitRoute(p, "/metrics", `sluice_events_total{stream="orders"} 200`)
	s.EndWatched(p)
	s.HoldsOrders(200, false)
}

func TestWatchedThrottleHoldsABacklogBack(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	s.AlertHook("failure_rate: {above: 5%, on_breach: throttle, throttle_to: 1}")
	s.Ingest(90, 10, s.Write("in/a", harness.Orders(0, 100)))
	s.Write("in/b", harness.Orders(100, 1000))
	s.Write("in/c", harness.Orders(1000, 1100))
	p := s.Watched(s.Path("in"))
	s.AwaitRoute(p, "/metrics", `sluice_throttled{stream="orders"} 1`, `sluice_events_total{stream="orders"} 1000`)
	s.EndWatched(p)
	s.Ingest(1100*9/10-len(s.Rows("facts")), 110-len(s.Rows("dlq")), s.Path("in"), "--max-rate", "1000")
	s.HoldsOrders(1100, false)
}

func TestWatchFlagsAndLimits(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/a", harness.Orders(0, 100))
	s.Write("in/b", harness.Orders(100, 200))
	in := s.Path("in")
	s.AlertHook("format: slack")
	s.Fails(2, "TEST_HOOK is not set", "ingest", in, "--follow")
	s.Fails(2, "needs --follow", "ingest", in, "--metrics", "127.0.0.1:0")
	s.Fails(2, "text or json", "audit", "--log-format", "xml")
	s.Fails(3, `"level":"ERROR"`, "ingest", in, "--max-failure-rate", "5%", "--log-format", "json")
	s.HoldsOrders(0, false)
	s.Ingest(180, 20, in, "--max-failure-rate", "10%", "--max-rate", "100")
	if entries := len(s.Files("orders_ledger")); entries < 2 {
		t.Fatalf("two seconds' worth of events came in %d commit", entries)
	}
}
