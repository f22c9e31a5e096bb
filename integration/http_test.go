package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
)

func TestHTTPLosesNothingAcknowledgedWhenWritesFailAndItIsKilled(t *testing.T) {
	s := harness.NewFixture(t)
	s.Env = []string{harness.FlakyArchive + "=" + s.Dir}
	var acknowledged sync.Map
	var sent, kept, refused atomic.Int64
	for round := range 6 {
		e := s.StartEndpoint([]string{"ingest", "collect"}[round%2], "--commit-every", "50ms")
		var senders sync.WaitGroup
		for range 8 {
			senders.Go(func() {
				for status := -1; status != 0; time.Sleep(time.Millisecond) {
					n := int(sent.Add(1))
					if status = e.Ask("POST", "/", harness.Order(n)); status == http.StatusOK {
						acknowledged.Store(fmt.Sprint(n), true)
						kept.Add(1)
					} else if status == http.StatusServiceUnavailable {
						refused.Add(1)
					}
				}
			})
		}
		keptBefore, refusedBefore := kept.Load(), refused.Load()
		s.Eventually("some are kept and some refused", func() bool {
			return kept.Load() > keptBefore+400 && refused.Load() > refusedBefore
		})
		e.Kill()
		senders.Wait()
	}
	s.Command(0, "ingest")
	landed := map[string]int{}
	for _, id := range s.Column("facts", "order_id") {
		landed[id]++
	}
	for _, payload := range s.Column("dlq", "payload") {
		landed[s.Decode(payload).Text("order_id")]++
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
	s.Command(0, "audit", "--deep")
}

func TestHTTPIsCollectedWhileAndBeforeItIsIngested(t *testing.T) {
	s := harness.NewFixture(t)
	e := s.StartEndpoint("collect", "--commit-every", "1h")
	s.PostsOrders(e, 0, 10, 200)
	s.Ingest(9, 1)
	s.PostsOrders(e, 10, 30, 200)
	s.Stops(e.Process, "Collected 30 records")
	s.Ingest(18, 2)
	s.HoldsOrders(30, false)
}

func TestHTTPIsTakenWhileTheCatalogIsDown(t *testing.T) {
	s := harness.NewFixture(t)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer down.Close()
	e := s.StartEndpoint("ingest", "--catalog", down.URL)
	s.PostsOrders(e, 0, 10, 200)
	e.Kill()
	s.Ingest(9, 1)
}

func TestHTTPIsReadyOnceTheArchiveCanBeWritten(t *testing.T) {
	s := harness.NewFixture(t)
	inTheWay := s.Write("warehouse", "")
	e := s.StartEndpoint("collect")
	s.PostsOrders(e, 0, 10, 503)
	if e.Ask("GET", "/readyz", "") != 503 || e.Ask("GET", "/healthz", "") != 200 {
		t.Error("it should be alive and not ready")
	}
	s.Must(os.Remove(inTheWay))
	s.Eventually("it is ready", func() bool { return e.Ask("GET", "/readyz", "") == 200 })
	s.PostsOrders(e, 0, 10, 200)
	s.Ingest(9, 1)
}

func TestHTTPSWithATokenEndsWithALastCommit(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "listen: {verify: bearer, secret_env: [TEST_TOKEN]}\n")
	s.Env = []string{"TEST_TOKEN=hush"}
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	s.Must(err)
	e := s.StartEndpoint("ingest", "--commit-every", "1h",
		"--tls-cert", s.Write("cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))),
		"--tls-key", s.Write("key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	for i, isHTTP2 := range []bool{false, true} {
		e.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: isHTTP2}}
		s.PostsOrders(e, 20, 30, 401, "Authorization", "Bearer wrong")
		s.PostsOrders(e, 10*i, 10*i+10, 200, "Authorization", "Bearer hush", "X-Shop", "north")
	}
	s.Stops(e.Process, "Ingested 20 events")
	s.HoldsOrders(20, false)
	if letter := s.Lines("dlq")[0]; !strings.Contains(letter, "x-shop") ||
		strings.Contains(letter, "bm9ydGg") || strings.Contains(letter+e.Said.String(), "hush") {
		t.Errorf("it kept %s and said %s", letter, &e.Said)
	}
}

func TestHTTPDoesNotStartUnguarded(t *testing.T) {
	s := harness.NewFixture(t)
	for _, command := range []string{"ingest", "collect"} {
		s.Contract(harness.OrdersYAML)
		s.Fails(2, "verify", command, "--listen", "0.0.0.0:99999") // no port, so that nothing is bound even if the guard fails
		s.Fails(2, "--tls-key", command, "--listen", "127.0.0.1:0", "--tls-cert", s.Path("none"))
		s.Contract("fields: {key: {type: string, meta: headers.X-Api-Key, optional: true}}")
		s.Fails(2, "x-api-key is never stored", command, "--listen", "127.0.0.1:99999")
		s.Contract(harness.OrdersYAML + "listen: {verify: github, secret_env: [TEST_SECRET]}\n")
		t.Setenv("TEST_SECRET", "")
		s.Fails(2, "TEST_SECRET is not set", command, "--listen", "127.0.0.1:0")
	}
}
