package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
)

const (
	consoleToken = "0123456789abcdef"
	ordersRoute  = "/api/streams/orders"
	endlessJQ    = "def f: f; f"
)

// served is a stream whose console runs.
type served struct {
	*harness.Fixture
	server *harness.Process
	url    string
	client http.Client
}

var consoleURL = regexp.MustCompile(`(?:"url": ?"|The console is at )([^"\n]+)["\n]`)

func console(s *harness.Fixture, args ...string) *served {
	s.Helper()
	return consoleOf(s, s.Start("serve", append(args, "--listen", "127.0.0.1:0", "--json")...))
}

func consoleOf(s *harness.Fixture, server *harness.Process) *served {
	s.Helper()
	c := &served{Fixture: s, server: server}
	s.Eventually("the console listens", func() bool {
		select {
		case <-c.server.Done:
			s.Fatalf("the console ended:\n%s", &c.server.Said)
		default:
		}
		if match := consoleURL.FindStringSubmatch(c.server.Said.String()); match != nil {
			c.url = match[1]
		}
		return c.url != ""
	})
	return c
}

// consoleOnOrders serves 90 facts and 10 dead letters.
func consoleOnOrders(t *testing.T, args ...string) *served {
	t.Helper()
	s := harness.NewFixture(t)
	s.Ingest(90, 10, s.Write("in.jsonl", harness.Orders(0, 100)))
	return console(s, args...)
}

// ask expects a status. With a body it is a POST. Headers are pairs of a name and a value.
func (c *served) ask(status int, path, body string, headers ...string) (string, http.Header) {
	c.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(c.Context(), method, c.url+path, strings.NewReader(body))
	c.Must(err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host") // only the header: the connection still goes to c.url
	response, err := c.client.Do(request)
	c.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.Must(err)
	if response.StatusCode != status {
		c.Fatalf("%s %s %.200s %q: status %d, not %d: %s", method, path, body, headers, response.StatusCode, status, text)
	}
	return string(text), response.Header
}

func (c *served) refuses(status int, words, path, body string, headers ...string) {
	c.Helper()
	if text, _ := c.ask(status, path, body, headers...); !strings.Contains(text, words) {
		c.Fatalf("%s %.200s %q said %s, and not %q", path, body, headers, text, words)
	}
}

// answered is the JSON of a route.
type answered struct {
	*testing.T
	value any
}

func (c *served) answer(path, body string) answered {
	c.Helper()
	text, _ := c.ask(http.StatusOK, path, body)
	return answered{c.T, map[string]any(c.Decode(text))}
}

// at follows keys and positions with dots between them. It gives a string as it is, and any other value as JSON.
func (a answered) at(path string) string {
	v := a.value
	for step := range strings.SplitSeq(path, ".") {
		members, _ := v.(map[string]any)
		if items, isList := v.([]any); isList {
			members = map[string]any{}
			for i, item := range items {
				members[fmt.Sprint(i)] = item
			}
		}
		v = members[step]
	}
	if text, isText := v.(string); isText {
		return text
	}
	text, _ := json.Marshal(v) // it was decoded from JSON
	return string(text)
}

// is takes pairs of a path and its value.
func (a answered) is(pairs ...string) answered {
	a.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := a.at(pairs[i]); got != pairs[i+1] {
			a.Fatalf("%s is %s, not %s, in %v", pairs[i], got, pairs[i+1], a.value)
		}
	}
	return a
}

func (a answered) holds(path, text string) {
	a.Helper()
	if got := a.at(path); !strings.Contains(got, text) {
		a.Fatalf("%s is %s, without %s", path, got, text)
	}
}

func (a answered) sum(path string) (sum int) {
	var counts []int
	if err := json.Unmarshal([]byte(a.at(path)), &counts); err != nil {
		a.Fatal(err)
	}
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (c *served) startRun(format string, args ...any) (route string) {
	c.Helper()
	return "/api/runs/" + c.answer(ordersRoute+"/runs", fmt.Sprintf(format, args...)).at("id")
}

func (c *served) outcome(route string) (run answered) {
	c.Helper()
	c.Eventually("the run ends", func() bool {
		run = c.answer(route, "")
		return run.at("state") != "running"
	})
	return run
}

func previewOf(jq string) string { return fmt.Sprintf(`{"repair":{"jq":%q}}`, jq) }

func TestConsoleShowsStreamsGroupsAndLetters(t *testing.T) {
	s := harness.NewFixture(t)
	other := s.Write("other.yaml", "name: other\ntables: {facts: shop.other, dead_letters: shop.other_dlq}\nfields: {id: long}\n")
	c := console(s, other)
	c.answer(ordersRoute, "").is("stream.open", "0", "summary.groups", "[]", "history", "[]")
	if s.Lines("facts") != nil {
		t.Fatal("a look made the tables")
	}

	s.Ingest(90, 11,
		s.Write("in.jsonl", harness.Orders(0, 100)+`{"order_id":9007199254740993,"userId":"a","total":1.10,"event_ts":"soon"}`+"\n"))
	c.answer("/api/streams", "").is("streams.0.name", "orders", "streams.0.open", "11",
		"streams.0.totals.facts", "90", "streams.1.name", "other", "streams.1.open", "0")
	for _, query := range []string{"", "?range=1h", "?range=720h"} {
		page := c.answer(ordersRoute+query, "").is("group_count", "2", "summary.groups.0.count", "10", "summary.groups.1.count", "1")
		if facts, failures := page.sum("stream.chart.facts"), page.sum("stream.chart.failures"); facts != 90 || failures != 11 {
			t.Fatalf("the chart of %q has %d facts and %d failures", query, facts, failures)
		}
	}
	fingerprint := c.answer(ordersRoute, "").at("summary.groups.1.fingerprint")
	group := c.answer(ordersRoute+"/groups/"+fingerprint, "").is("summary.open", "1", "actions.pick.fingerprint", fingerprint)
	preview := c.answer(ordersRoute+"/preview", fmt.Sprintf(`{"pick":%s,"repair":{"jq":%q},"index":18446744073709551615}`,
		group.at("actions.pick"), `.user_id = .userId | .event_ts = 1700000000000`)).is("recovers", "1", "index", "0")
	preview.holds("row.lines", "9007199254740993")
	preview.holds("command", "--fingerprint "+fingerprint)
	letter := c.answer(ordersRoute+"/letters/"+preview.at("letters.0.id"), "").is("status", "open", "fingerprint", fingerprint)
	letter.is("payload.lines.3.parts.0", `  "total": 1.10,`, "payload.lines.4.parts.1", `"soon"`).holds("payload.lines.4.notes",
		"$.event_ts")

	c.refuses(http.StatusNotFound, "no such stream", "/api/streams/nope", "")
	c.refuses(http.StatusNotFound, "no such run", "/api/runs/nope", "")
	c.refuses(http.StatusNotFound, "no such route", "/api/nope", "")
	c.refuses(http.StatusNotFound, "no open dead letter", ordersRoute+"/preview", `{"pick":{"id":"nope"}}`)
	c.refuses(http.StatusBadRequest, "no dead letter", ordersRoute+"/letters/nope", "")
	c.refuses(http.StatusBadRequest, "duration", ordersRoute+"?range=soon", "")

	s.Write("other.yaml", "name: [")
	c.answer("/api/streams", "").is("streams.0.open", "11").holds("streams.1.error", "other.yaml")
}

func TestConsoleReplaysAndDiscards(t *testing.T) {
	c := consoleOnOrders(t)
	page := c.answer(ordersRoute, "")
	pick, id := page.at("actions.pick"), c.answer(ordersRoute+"/preview", "{}").is("recovers", "0").at("letters.0.id")
	for body, words := range map[string]string{
		`{"action":"erase"}`:                                        "replay or discard",
		`{"action":"discard","reason":"r"}`:                         "needs a pick",
		`{"action":"replay","repair":{"jq":"."}}`:                   "needs a pick",
		`{"action":"discard","pick":{"id":"a"},"reason":" "}`:       "needs a reason",
		`{"action":"replay","pick":{"ids":["a"]}}`:                  "unknown field",
		`{"action":"replay","pick":{"id":"a"},"repair":{"jq":"("}}`: "jq expression",
		`{"reason":"` + strings.Repeat("a", 1<<20) + `"}`:           "too large",
	} {
		c.refuses(http.StatusBadRequest, words, ordersRoute+"/runs", body)
	}
	c.outcome(c.startRun(`{"action":"discard","pick":{"id":""},"reason":"r"}`)).is("state", "done", "discarded", "0")
	c.HoldsOrders(100, false)

	c.Ingest(9, 1, c.Write("later.jsonl", harness.Orders(100, 110))) // the page did not show this one, so its pick must leave it
	c.outcome(c.startRun(`{"action":"discard","pick":{"id":%q},"reason":"a test order"}`, id)).is("state", "done", "discarded", "1")
	c.outcome(c.startRun(`{"action":"replay","pick":%s,"repair":{"jq":%q}}`, pick, harness.AddUser)).is("state",
		"done", "recovered", "9", "failed", "0")
	if facts := len(c.Rows("facts")); facts != 108 {
		t.Fatalf("%d facts, not 108", facts)
	}
	c.Has("dlq", "status", strings.Fields("open discarded"+strings.Repeat(" recovered", 9))...)

	page = c.answer(ordersRoute, "").is("stream.open", "1", "history.0.recovered", "9", "history.1.discarded", "1")
	page.holds("history.0.text", harness.AddUser)
	page.holds("history.1.text", "a test order")
	c.answer(ordersRoute+"/letters/"+id, "").is("status", "discarded").holds("history.1.text", "a test order")
	c.answer(ordersRoute+"/preview", "{}").is("letters.1", "null")

	c.Must(c.server.Process.Signal(syscall.SIGTERM))
	c.Exits(c.server, 0)
}

func TestConsoleRunsOneChangeAtATimeAndCancels(t *testing.T) {
	c := consoleOnOrders(t)
	pick := c.answer(ordersRoute, "").at("actions.pick")
	run := c.startRun(`{"action":"replay","pick":%s,"repair":{"jq":%q}}`, pick, endlessJQ)
	time.Sleep(time.Second) // for jq to begin; it would take 5 s over each of the ten
	began := time.Now()
	c.refuses(http.StatusConflict, "under way", ordersRoute+"/runs", `{"action":"replay"}`)
	c.answer(run+"/cancel", "{}")
	c.outcome(run).is("state", "cancelled", "recovered", "0")
	if took := time.Since(began); took > 40*time.Second {
		t.Fatalf("the run went on for %s", took)
	}
	c.answer(ordersRoute, "").is("actions.running", "null")
	c.HoldsOrders(100, false)
	c.outcome(c.startRun(`{"action":"replay","pick":%s,"repair":{"jq":%q}}`, pick, harness.AddUser)).is("state", "done")
	c.HoldsOrders(100, true)
}

func TestConsoleConfinesJQ(t *testing.T) {
	const secret = "kept-from-jq"
	t.Setenv("CONSOLE_TEST_SECRET", secret)
	c := consoleOnOrders(t)
	for _, jq := range []string{"env", "$ENV"} {
		c.answer(ordersRoute+"/preview", previewOf(harness.AddUser+" | .seen = ("+jq+" | length)")).is("recovers",
			"10").holds("after.lines", `\"seen\": 0`)
	}
	c.Write("secret.json", `"`+secret+`"`)
	c.Write("secret.jq", `def secret: "`+secret+`";`)
	for _, jq := range []string{
		"input", "[inputs]", "input_filename", fmt.Sprintf("import %q as $s; $s", c.Path("secret")),
		fmt.Sprintf("include %q; secret", c.Path("secret")),
	} {
		c.refuses(http.StatusBadRequest, "cannot use the jq expression", ordersRoute+"/preview", previewOf(jq))
	}

	began := time.Now()
	c.refuses(http.StatusBadRequest, "took more than 3s", ordersRoute+"/preview", previewOf(endlessJQ))
	if took := time.Since(began); took > 20*time.Second {
		t.Fatalf("an endless jq ran for %s", took)
	}
	c.answer(ordersRoute+"/preview", previewOf("halt_error")).is("recovers", "0")
	c.answer(ordersRoute+"/preview", previewOf(harness.AddUser)).is("recovers", "10")
	c.HoldsOrders(100, false)
}

func TestConsoleAnswersOnlyItsOwnPage(t *testing.T) {
	c := consoleOnOrders(t)
	_, header := c.ask(http.StatusOK, "/", "")
	if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") ||
		!strings.Contains(policy, "frame-ancestors 'none'") {
		t.Fatalf("the page's policy is %q", policy)
	}
	c.ask(http.StatusNotFound, "/types.d.ts", "")
	c.ask(http.StatusOK, ordersRoute, "", "Host", "localhost:1234", "Origin", "http://localhost:1234")
	c.ask(http.StatusOK, ordersRoute, "", "Origin", c.url, "Sec-Fetch-Site", "same-origin")
	c.ask(http.StatusOK, "/", "", "Sec-Fetch-Site", "cross-site") // a link in a chat

	discard := fmt.Sprintf(`{"action":"discard","pick":%s,"reason":"r"}`, c.answer(ordersRoute, "").at("actions.pick"))
	for path, body := range map[string]string{ordersRoute: "", ordersRoute + "/runs": discard} {
		for _, host := range []string{"other.test", "localhost.other.test", "192.0.2.1:8080"} {
			c.refuses(http.StatusForbidden, "--allow-host", path, body, "Host", host)
		}
		for _, origin := range []string{"http://other.test", "null", "http://127.0.0.1:1"} {
			c.refuses(http.StatusForbidden, "other sites", path, body, "Origin", origin)
		}
		c.refuses(http.StatusForbidden, "other sites", path, body, "Sec-Fetch-Site", "same-site")
	}
	for _, kind := range []string{"", "text/plain", "application/x-www-form-urlencoded"} {
		c.refuses(http.StatusUnsupportedMediaType, "application/json", ordersRoute+"/runs", discard, "Content-Type", kind)
	}
	c.answer(ordersRoute, "").is("actions.running", "null")
	c.HoldsOrders(100, false)
}

func TestConsoleWithATokenAndReadOnly(t *testing.T) {
	t.Setenv("SLUICE_CONSOLE_TOKEN", consoleToken+"\n")
	c := consoleOnOrders(t, "--read-only", "--allow-host", "sluice.test")
	const authorization, bearer = "Authorization", "Bearer " + consoleToken
	c.ask(http.StatusOK, "/", "") // the page asks for the token
	for _, given := range []string{"", "Bearer ", bearer + "0", consoleToken} {
		c.refuses(http.StatusUnauthorized, "token", ordersRoute, "", authorization, given)
		c.refuses(http.StatusUnauthorized, "token", ordersRoute+"/preview", "{}", authorization, given)
	}
	c.ask(http.StatusOK, ordersRoute, "", authorization, bearer, "Host", "sluice.test")
	c.ask(http.StatusOK, ordersRoute+"/preview", "{}", authorization, bearer, "Origin", "https://sluice.test") // as through a proxy
	c.refuses(http.StatusForbidden, "--allow-host", ordersRoute, "", authorization, bearer, "Host", "other.test")
	c.refuses(http.StatusForbidden, "read-only", ordersRoute+"/runs", `{"action":"replay"}`, authorization, bearer)
	if strings.Contains(c.server.Said.String(), consoleToken) {
		t.Fatal("the console printed its token")
	}
}

func TestConsoleServesHTTPS(t *testing.T) {
	s := harness.NewFixture(t)
	pem, config := s.Certificate("console.pem")
	c := console(s, "--tls-cert", pem, "--tls-key", pem)
	c.client.Transport = &http.Transport{TLSClientConfig: config}
	c.answer("/api/streams", "").is("streams.0.name", "orders")
	if !strings.HasPrefix(c.url, "https://") {
		t.Fatalf("the console is at %s", c.url)
	}
}

func TestConsoleRefusesToStart(t *testing.T) {
	s := harness.NewFixture(t)
	// Were the guard broken, the missing certificate would still end the command before it binds.
	noCertificate := "--tls-cert=" + os.DevNull
	for _, token := range []string{"", "short"} {
		t.Setenv("SLUICE_CONSOLE_TOKEN", token)
		for _, flag := range []string{"--listen=:0", "--listen=0.0.0.0:0", "--listen=[::]:0", "--allow-host=sluice.test"} {
			s.Fails(2, "SLUICE_CONSOLE_TOKEN", "serve", flag, noCertificate)
		}
	}
	t.Setenv("SLUICE_CONSOLE_TOKEN", "")
	s.Fails(2, "HOST:PORT", "serve", "--listen=8080", noCertificate)
	s.Fails(2, "both name the stream", "serve", s.Write("copy.yaml", harness.TablesYAML+"fields: {id: string}"), noCertificate)
	s.Fails(2, "--tls-key", "serve", "--listen=127.0.0.1:0", noCertificate)
}

func TestConsoleRefusesALetterThatCameLateIntoWhatWasShown(t *testing.T) {
	s := harness.NewFixture(t)
	s.LeaveOldLetters(harness.Order(10))
	s.Ingest(0, 0, s.Write("in", ""))
	c := console(s)
	pick := c.answer(ordersRoute, "").is("stream.open", "1").at("actions.pick")
	files, _, err := s.Table("dlq").Copy(t.Context(), s.Files("dlq"), nil)
	s.Must(err)
	s.Must(s.Table("dlq").Commit(t.Context(), lake.Change{Add: files}))
	c.refuses(http.StatusPreconditionFailed, "2 match now", ordersRoute+"/runs",
		fmt.Sprintf(`{"action":"discard","pick":%s,"reason":"r"}`, pick))
}

func TestConsoleTellsTheLastLandingFromTheLastCommit(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	c := console(s)
	before := c.answer(ordersRoute, "")
	s.Command(0, "dlq discard", "--all", "--reason", "r")
	after := c.answer(ordersRoute, "").is("stream.last_landing", before.at("stream.last_landing"), "stream.open", "0")
	if after.at("stream.last_commit") == before.at("stream.last_commit") || after.at("version") == before.at("version") {
		t.Errorf("the discard does not show in %v", after.value)
	}
}

func TestOthersDeadLettersCountAsOpenInARunsLastLine(t *testing.T) {
	s := harness.NewFixture(t)
	s.LeaveOldLetters(harness.Order(10), harness.Order(20))
	s.Says(0, []string{"11 events = 9 facts + 2 open dead letters"}, "ingest", s.Write("in", harness.Orders(1, 10)))
}
