package harness

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
)

// Endpoint is a process that takes HTTP.
type Endpoint struct {
	*Process
	URL    string
	Client *http.Client
}

var listeningAt = regexp.MustCompile(`Listening at (\S+)\s`)

func (s *Fixture) StartEndpoint(command string, args ...string) *Endpoint {
	s.Helper()
	return s.EndpointOf(s.Start(command, append(args, "--listen", "127.0.0.1:0")...))
}

func (s *Fixture) EndpointOf(p *Process) *Endpoint {
	s.Helper()
	e := &Endpoint{Process: p, Client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	s.Eventually("it listens", func() bool { return listeningAt.MatchString(e.Said.String()) })
	e.URL = listeningAt.FindStringSubmatch(e.Said.String())[1]
	return e
}

// Ask returns the status, or 0 if there is no answer. Headers are names and values in turn.
func (e *Endpoint) Ask(method, path, body string, headers ...string) int {
	request, err := http.NewRequest(method, e.URL+path, strings.NewReader(body))
	if err != nil {
		return 0
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer, err := e.Client.Do(request)
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

func (s *Fixture) PostsOrders(e *Endpoint, from, to, status int, headers ...string) {
	s.Helper()
	headers = append(headers, "Content-Type", "application/x-ndjson", "Content-Encoding", "gzip")
	if got := e.Ask("POST", "/in?code=hush", Gzipped(Orders(from, to)), headers...); got != status {
		s.Fatalf("the answer is %d, not %d\n%s", got, status, &e.Said)
	}
}

func (s *Fixture) AwaitFacts(n int) {
	s.Helper()
	s.Eventually(fmt.Sprint(n, " facts have landed"), func() bool { return len(s.Lines("facts")) == n })
}

// Follower returns once it heeds signals, for a test in which it may never land anything.
func (s *Fixture) Follower(args ...string) *Process {
	s.Helper()
	p := s.Start("ingest", append(args, "--follow", "--metrics", "127.0.0.1:0")...)
	s.AwaitText(&p.Said, "/metrics")
	return p
}

func (s *Fixture) Stops(follower *Process, saying string) {
	s.Helper()
	s.Must(follower.Process.Signal(syscall.SIGTERM))
	s.Exits(follower, 0)
	if !strings.Contains(follower.Said.String(), saying) {
		s.Errorf("it did not say %q:\n%s", saying, &follower.Said)
	}
}

// AlertHook is a webhook that redirects while it is down.
type AlertHook struct {
	Got    Output
	IsDown atomic.Bool
}

func (s *Fixture) AlertHook(alerts string) *AlertHook {
	h := &AlertHook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.IsDown.Load() && r.URL.Path == "/s3cret" {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body) // the test misses what is cut short
		_, _ = h.Got.Write(body)
	}))
	s.Cleanup(server.Close)
	s.Env = append(s.Env, "TEST_HOOK="+server.URL+"/s3cret")
	s.Contract(OrdersYAML + "alerts: {webhook_env: TEST_HOOK, " + alerts + "}\n")
	return h
}

func (s *Fixture) AwaitText(in *Output, text string) {
	s.Helper()
	s.Eventually(text, func() bool { return strings.Contains(in.String(), text) })
}

func (s *Fixture) Watched(args ...string) *Process {
	return s.Start("ingest", append(args, "--follow", "--commit-every", "100ms", "--metrics", "127.0.0.1:0")...)
}

func (s *Fixture) EndWatched(p *Process) {
	s.Helper()
	s.Must(p.Process.Signal(syscall.SIGTERM))
	s.Exits(p, 0)
}

// AwaitRoute returns a route's text once that has all that is wanted.
func (s *Fixture) AwaitRoute(p *Process, route string, wanted ...string) (text string) {
	s.Helper()
	s.AwaitText(&p.Said, "/metrics")
	address := regexp.MustCompile(`(http://[\d.:]+)/metrics`).FindStringSubmatch(p.Said.String())[1]
	for _, want := range wanted {
		s.Eventually(want, func() bool {
			response, err := http.Get(address + route)
			if err != nil {
				s.Fatalf("%v\n%s", err, &p.Said)
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			s.Must(err)
			text = string(body)
			return strings.Contains(text, want)
		})
	}
	return text
}
