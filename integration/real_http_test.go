//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestWithHTTPArchivedOnMinIO(t *testing.T) {
	s := harness.NewFixture(t)
	at := startMinIO(s)
	var isDown atomic.Bool
	proxy := s.ProxyTo(at.endpoint, refusing(http.StatusConflict, func(*http.Request) bool { return isDown.Load() }), nil)
	at.options[0] = strings.Replace(at.options[0], at.endpoint, proxy, 1)
	s.UseCatalog("sqlite:///"+s.Path("catalog.db"), at.root, at.options...)
	e := s.StartEndpoint("collect")
	s.PostsOrders(e, 0, 10, 200)
	isDown.Store(true)
	s.PostsOrders(e, 10, 20, 503)
	if e.Ask("GET", "/readyz", "") != 503 {
		t.Error("it is ready while the store is down")
	}
	isDown.Store(false)
	s.Eventually("it is ready", func() bool { return e.Ask("GET", "/readyz", "") == 200 })
	s.PostsOrders(e, 10, 20, 200)
	e.Kill()
	s.Ingest(18, 2)
	s.HoldsOrders(20, false)
	s.Command(0, "audit", "--deep")
}
