//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestWithHTTPArchivedOnMinIO(t *testing.T) {
	s := newFixture(t)
	at := s.startMinIO()
	var isDown atomic.Bool
	proxy := s.proxyTo(at.endpoint, refusing(http.StatusConflict, func(*http.Request) bool { return isDown.Load() }), nil)
	at.options[0] = strings.Replace(at.options[0], at.endpoint, proxy, 1)
	s.useCatalog("sqlite:///"+s.path("catalog.db"), at.root, at.options...)
	e := s.startEndpoint("collect")
	s.postsOrders(e, 0, 10, 200)
	isDown.Store(true)
	if s.postsOrders(e, 10, 20, 503); e.ask("GET", "/readyz", "") != 503 {
		t.Error("it is ready while the store is down")
	}
	isDown.Store(false)
	s.eventually("it is ready", func() bool { return e.ask("GET", "/readyz", "") == 200 })
	s.postsOrders(e, 10, 20, 200)
	e.kill()
	s.ingest(18, 2)
	s.holdsOrders(20, false)
	s.run(0, "audit", "--deep")
}
