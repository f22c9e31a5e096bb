package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// endpoint is a process that takes HTTP.
type endpoint struct {
	*process
	url    string
	client *http.Client
}

var listeningAt = regexp.MustCompile(`Listening at (\S+)\n`)

func (s *fixture) startEndpoint(command string, args ...string) *endpoint {
	s.Helper()
	return s.endpointOf(s.start(command, append(args, "--listen", "127.0.0.1:0")...))
}

func (s *fixture) endpointOf(p *process) *endpoint {
	s.Helper()
	e := &endpoint{process: p, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	s.eventually("it listens", func() bool { return listeningAt.MatchString(e.said.String()) })
	e.url = listeningAt.FindStringSubmatch(e.said.String())[1]
	return e
}

// ask returns the status, or 0 if there is no answer. Headers are names and values in turn.
func (e *endpoint) ask(method, path, body string, headers ...string) int {
	request, err := http.NewRequest(method, e.url+path, strings.NewReader(body))
	if err != nil {
		return 0
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer, err := e.client.Do(request)
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

func (s *fixture) postsOrders(e *endpoint, from, to, status int, headers ...string) {
	s.Helper()
	headers = append(headers, "Content-Type", "application/x-ndjson", "Content-Encoding", "gzip")
	if got := e.ask("POST", "/in?code=hush", gzipped(orders(from, to)), headers...); got != status {
		s.Fatalf("the answer is %d, not %d\n%s", got, status, &e.said)
	}
}

func TestHTTPLosesNothingAcknowledgedWhenWritesFailAndItIsKilled(t *testing.T) {
	s := newFixture(t)
	s.env = []string{flakyArchive + "=" + s.dir}
	var acknowledged sync.Map
	var sent, kept, refused atomic.Int64
	for round := range 6 {
		e := s.startEndpoint([]string{"ingest", "collect"}[round%2], "--commit-every", "50ms")
		var senders sync.WaitGroup
		for range 8 {
			senders.Go(func() {
				for status := -1; status != 0; time.Sleep(time.Millisecond) {
					n := int(sent.Add(1))
					if status = e.ask("POST", "/", order(n)); status == http.StatusOK {
						acknowledged.Store(fmt.Sprint(n), true)
						kept.Add(1)
					} else if status == http.StatusServiceUnavailable {
						refused.Add(1)
					}
				}
			})
		}
		keptBefore, refusedBefore := kept.Load(), refused.Load()
		s.eventually("some are kept and some refused", func() bool { return kept.Load() > keptBefore+400 && refused.Load() > refusedBefore })
		e.kill()
		senders.Wait()
	}
	s.run(0, "ingest")
	landed := map[string]int{}
	for _, id := range s.column("facts", "order_id") {
		landed[id]++
	}
	for _, payload := range s.column("dlq", "payload") {
		landed[s.decode(payload).text("order_id")]++
	}
	for id := range acknowledged.Range {
		if landed[id.(string)] == 0 {
			t.Fatalf("order %s was acknowledged, and is lost", id)
		}
	}
	for id, times := range landed {
		if times > 1 {
			t.Fatalf("order %s landed %d times", id, times)
		}
	}
	s.run(0, "audit", "--deep")
}

func TestHTTPIsCollectedWhileAndBeforeItIsIngested(t *testing.T) {
	s := newFixture(t)
	e := s.startEndpoint("collect", "--commit-every", "1h")
	s.postsOrders(e, 0, 10, 200)
	s.ingest(9, 1)
	s.postsOrders(e, 10, 30, 200)
	s.stops(e.process, "Collected 30 records")
	s.ingest(18, 2)
	s.holdsOrders(30, false)
}

func TestHTTPIsTakenWhileTheCatalogIsDown(t *testing.T) {
	s := newFixture(t)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	e := s.startEndpoint("ingest", "--catalog", down.URL)
	s.postsOrders(e, 0, 10, 200)
	e.kill()
	s.ingest(9, 1)
}

func TestHTTPIsReadyOnceTheArchiveCanBeWritten(t *testing.T) {
	s := newFixture(t)
	inTheWay := s.write("warehouse", "")
	e := s.startEndpoint("collect")
	if s.postsOrders(e, 0, 10, 503); e.ask("GET", "/readyz", "") != 503 || e.ask("GET", "/healthz", "") != 200 {
		t.Error("it should be alive and not ready")
	}
	s.must(os.Remove(inTheWay))
	s.eventually("it is ready", func() bool { return e.ask("GET", "/readyz", "") == 200 })
	s.postsOrders(e, 0, 10, 200)
	s.ingest(9, 1)
}

func TestHTTPSWithATokenEndsWithALastCommit(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "listen: {verify: bearer, secret_env: [TEST_TOKEN]}\n")
	s.env = []string{"TEST_TOKEN=hush"}
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	s.must(err)
	e := s.startEndpoint("ingest", "--commit-every", "1h",
		"--tls-cert", s.write("cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))),
		"--tls-key", s.write("key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	for i, isHTTP2 := range []bool{false, true} {
		e.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: isHTTP2}}
		s.postsOrders(e, 20, 30, 401, "Authorization", "Bearer wrong")
		s.postsOrders(e, 10*i, 10*i+10, 200, "Authorization", "Bearer hush", "X-Shop", "north")
	}
	s.stops(e.process, "Ingested 20 events")
	s.holdsOrders(20, false)
	if letter := s.lines("dlq")[0]; !strings.Contains(letter, "x-shop") || strings.Contains(letter, "bm9ydGg") || strings.Contains(letter+e.said.String(), "hush") {
		t.Errorf("it kept %s and said %s", letter, &e.said)
	}
}

func TestHTTPDoesNotStartUnguarded(t *testing.T) {
	s := newFixture(t)
	for _, command := range []string{"ingest", "collect"} {
		s.contract(ordersYAML)
		s.fails(2, "verify", command, "--listen", "0.0.0.0:99999") // no port, so that nothing is bound even if the guard fails
		s.fails(2, "--tls-key", command, "--listen", "127.0.0.1:0", "--tls-cert", s.path("none"))
		s.contract("fields: {key: {type: string, meta: headers.X-Api-Key, optional: true}}")
		s.fails(2, "x-api-key is never stored", command, "--listen", "127.0.0.1:99999")
		s.contract(ordersYAML + "listen: {verify: github, secret_env: [TEST_SECRET]}\n")
		t.Setenv("TEST_SECRET", "")
		s.fails(2, "TEST_SECRET is not set", command, "--listen", "127.0.0.1:0")
	}
}
