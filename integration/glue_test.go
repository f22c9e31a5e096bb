//go:build integration

package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

// glue is moto with the one rule of Glue that it lacks and Iceberg rests on: an
// update that names a version fails unless that is the table's. Bare moto lets
// two rivals both win a commit.
type glue struct {
	moto http.Handler
	// turn also makes moto's creation of a table atomic.
	turn    sync.Mutex
	refused atomic.Int64
}

func startGlue(s *harness.Fixture) *glue {
	port := freePort(s)
	address := serve(s, port, exec.CommandContext(s.Context(), harness.Tool(s.T, "engines/bin/moto_server"), "-H", "127.0.0.1", "-p", port))
	return &glue{moto: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})}
}

// tableUpdate is as much of an UpdateTable request as the tests read.
type tableUpdate struct {
	DatabaseName, VersionID string
	TableInput              struct{ Name string }
}

// updateIn gives the zero value for any other request.
func updateIn(r *http.Request) (update tableUpdate) {
	body, _ := io.ReadAll(r.Body) // moto refuses a request that is cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	if r.Header.Get("X-Amz-Target") == "AWSGlue.UpdateTable" {
		_ = json.Unmarshal(body, &update)
	}
	return update
}

func (g *glue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	update := updateIn(r)
	// The turn must last until moto has answered, even if the client is killed.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	r = r.WithContext(ctx)
	g.turn.Lock()
	defer g.turn.Unlock()
	if update.VersionID != "" && update.VersionID != g.versionOf(r, update) {
		g.refused.Add(1)
		w.Header().Set("Content-Type", "application/x-amz-json-1.1")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"__type":"ConcurrentModificationException","Message":"the table has another version"}`)
		return
	}
	g.moto.ServeHTTP(w, r)
}

func (g *glue) versionOf(r *http.Request, update tableUpdate) string {
	body, _ := json.Marshal(map[string]string{"DatabaseName": update.DatabaseName, "Name": update.TableInput.Name})
	get := r.Clone(r.Context())
	get.Header.Set("X-Amz-Target", "AWSGlue.GetTable")
	get.Header.Del("Accept-Encoding")
	get.Body, get.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	answer := httptest.NewRecorder()
	g.moto.ServeHTTP(answer, get)
	var found struct{ Table struct{ VersionID string } }
	_ = json.Unmarshal(answer.Body.Bytes(), &found) // no table, no version
	return found.Table.VersionID
}

// withFirstCommit leaves the first update of a table to answer.
func (g *glue) withFirstCommit(table string, answer http.HandlerFunc) http.Handler {
	var hasCome atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if updateIn(r).TableInput.Name == table && !hasCome.Swap(true) {
			answer(w, r)
		} else {
			g.ServeHTTP(w, r)
		}
	})
}

// useGlue points the stream at a handler that answers as Glue.
func useGlue(s *harness.Fixture, service http.Handler, at store) {
	server := httptest.NewServer(service)
	s.Cleanup(server.Close)
	useCatalogWithWorkers(s, "glue", at.root+"/glue", slices.Concat(at.options, []string{
		"glue.endpoint=" + server.URL, "glue.region=us-east-1", "glue.access-key-id=" + s3Key, "glue.secret-access-key=" + s3Secret,
	})...)
}

func TestWithGlue(t *testing.T) {
	servers := harness.NewFixture(t)
	at, service := startMinIO(servers), startGlue(servers)
	catalogSuite(t, func(s *harness.Fixture) { useGlue(s, service, at) })

	for _, table := range []string{"orders_ledger", "facts", "dlq"} {
		t.Run("a commit to "+table+" is overtaken on its way", func(t *testing.T) {
			s := harness.NewFixture(t)
			var isHeld atomic.Bool
			held, release := context.WithCancel(t.Context())
			defer release()
			useGlue(s, service.withFirstCommit(table, func(w http.ResponseWriter, r *http.Request) {
				isHeld.Store(true)
				<-held.Done()
				service.ServeHTTP(w, r)
			}), at)
			slow := s.Start("ingest", s.Write("in", harness.Orders(0, 10)))
			s.Eventually("its commit is held", isHeld.Load)
			s.Command(0, "ingest", s.Path("in"))
			s.Replay(1, 0, "--all", "--jq", harness.AddUser)
			before := service.refused.Load()
			release()
			s.Exits(slow, 0)
			if refused := service.refused.Load() - before; refused != 1 {
				t.Errorf("Glue refused %d commits", refused)
			}
			s.HoldsOrders(10, true)
			s.Balances()
		})
		// The client sends it again, and is told of a conflict with itself.
		t.Run("the answer to a commit to "+table+" is lost", func(t *testing.T) {
			s, before := harness.NewFixture(t), service.refused.Load()
			useGlue(s, service.withFirstCommit(table, func(w http.ResponseWriter, r *http.Request) {
				service.ServeHTTP(httptest.NewRecorder(), r)
				w.WriteHeader(http.StatusInternalServerError)
			}), at)
			s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
			if refused := service.refused.Load() - before; refused != 1 {
				t.Errorf("Glue refused %d commits", refused)
			}
			s.HoldsOrders(10, false)
			s.Balances()
		})
	}
}
