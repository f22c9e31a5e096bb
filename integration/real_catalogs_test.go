//go:build integration

package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// useCatalogWithWorkers also puts the options where a worker process finds its secrets.
func (s *fixture) useCatalogWithWorkers(catalog, warehouse string, options ...string) {
	s.Setenv("SLUICE_CATALOG_OPTION", strings.Join(options, " "))
	s.useCatalog(catalog, warehouse, options...)
}

func TestWithPostgreSQL(t *testing.T) {
	servers := newFixture(t)
	database, at := servers.startPostgreSQL(), servers.startFakeGCS()
	t.Setenv("PGPASSWORD", postgresPassword)
	catalogSuite(t, func(s *fixture) { s.useCatalogWithWorkers(database, at.root+"/sql", at.options...) })

	s := newFixture(t)
	s.useCatalog(strings.Replace(database, "tester", "tester:hunter2", 1), s.path("warehouse"))
	if _, said := s.run(1, "ingest"); !strings.Contains(said, "password authentication failed") || strings.Contains(said, "hunter2") || strings.Contains(said, "retrying") {
		t.Errorf("it said %s", said)
	}
}

// proxyTo starts a proxy in front of a server. A request goes on if admit, which may answer it, says so.
func (s *fixture) proxyTo(server string, admit func(http.ResponseWriter, *http.Request) bool, amend func(*http.Response) error) string {
	target, err := url.Parse(server)
	s.must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ModifyResponse = amend
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	s.Cleanup(proxy.Close)
	return proxy.URL
}

// guard stands in for a REST catalog's authentication, which Iceberg's server has none of.
func guard(isAllowed func(*http.Request) bool) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		switch r.Header.Del("Accept-Encoding"); {
		case r.URL.Path == "/token" && r.FormValue("client_id") == "tester" && r.FormValue("client_secret") == "for-tests":
			fmt.Fprint(w, `{"access_token":"granted","token_type":"bearer","expires_in":600}`)
		case isAllowed(r):
			return true
		default:
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":{"message":"who are you?","type":"NotAuthorizedException","code":401}}`)
		}
		return false
	}
}

func hasToken(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer granted" }

// isSigned signs the request's signed parts again, and compares.
func isSigned(r *http.Request) bool {
	given := r.Header.Get("Authorization")
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	again, _ := http.NewRequestWithContext(r.Context(), r.Method, "http://"+r.Host+r.RequestURI, bytes.NewReader(body))
	_, signed, _ := strings.Cut(given, "SignedHeaders=")
	signed, _, _ = strings.Cut(signed, ",")
	for name := range strings.SplitSeq(signed, ";") {
		if value := r.Header.Get(name); value != "" {
			again.Header.Set(name, value)
		}
	}
	at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	err := v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: s3Key, SecretAccessKey: s3Secret}, again, fmt.Sprintf("%x", sha256.Sum256(body)), "glue", "eu-west-1", at)
	return err == nil && again.Header.Get("Authorization") == given
}

// vending adds a store's settings and credentials to each answer that has a table.
func vending(now func() store) func(*http.Response) error {
	return func(answer *http.Response) error {
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		var body map[string]json.RawMessage
		at := now()
		if json.Unmarshal(text, &body) == nil && body["metadata"] != nil && answer.Request.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials" {
			body["storage-credentials"], _ = json.Marshal([]any{map[string]any{"prefix": at.root, "config": asProperties(at.options)}})
			text, err = json.Marshal(body)
		}
		answer.Body = io.NopCloser(bytes.NewReader(text))
		answer.Header.Set("Content-Length", fmt.Sprint(len(text)))
		return err
	}
}

func TestWithREST(t *testing.T) {
	servers := newFixture(t)
	at := servers.startMinIO()
	server := servers.startREST(at)
	// The client has neither a warehouse nor a key for S3, so all rests on what the catalog vends.
	vendor := servers.proxyTo(server, guard(hasToken), vending(func() store { return at })) //nolint:bodyclose // vending closes it
	catalogSuite(t, func(s *fixture) {
		s.useCatalogWithWorkers(vendor, "", "credential=tester:for-tests", "oauth2-server-uri="+vendor+"/token")
	})

	t.Run("an idle follower takes new credentials", func(t *testing.T) {
		s := newFixture(t)
		var hasExpired atomic.Bool
		old := at // a way to the store that closes stands in for keys that expire
		old.options = append(slices.Clone(at.options), "s3.endpoint="+s.proxyTo(at.endpoint, refusing(http.StatusBadRequest, func(*http.Request) bool { return hasExpired.Load() }), nil))
		s.useCatalog(s.proxyTo(server, guard(hasToken), vending(func() store { return map[bool]store{false: old, true: at}[hasExpired.Load()] })), "", "token=granted") //nolint:bodyclose // vending closes it
		p := s.start("ingest", s.write("in", orders(0, 10)), "--follow", "--commit-every", "100ms")
		s.eventually("it has committed", func() bool { return strings.Contains(p.said.String(), "committed") })
		hasExpired.Store(true)
		s.append("in", orders(10, 20))
		s.eventually("more has landed", func() bool { return len(s.lines("facts")) == 18 })

		hasExpired.Store(false)
		held := s.table("facts") // as a long step holds one
		hasExpired.Store(true)
		if _, err := held.Tasks(t.Context(), nil); err != nil {
			t.Errorf("within one step: %v", err)
		}
	})

	t.Run("a catalog that cannot vend, with a warehouse that is a name", func(t *testing.T) {
		s := newFixture(t)
		catalog := s.proxyTo(server, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("X-Iceberg-Access-Delegation") == "" || !strings.Contains(r.URL.Path, "/tables") {
				return true
			}
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":{"message":"Credential vending was requested for table t, but no credentials are available","code":400}}`)
			return false
		}, nil)
		s.useCatalog(catalog, "bq://projects/p", at.options...)
		s.ingest(9, 1, s.write("in", orders(0, 10)))
	})

	t.Run("a catalog that cleans its own folders", func(t *testing.T) {
		s := newFixture(t)
		tables := at
		tables.root = "s3://lake--table-s3"
		s.makeBucket(tables)
		catalog := s.startREST(tables)
		s.useCatalog(catalog, "", at.options...)
		s.fails(2, "give a location in another bucket as --warehouse", "ingest", "--listen", "127.0.0.1:0")
		s.useCatalog(catalog, at.root+"/side", at.options...)
		s.stdin = orders(0, 10)
		s.ingest(9, 1, "-")
	})

	t.Run("PyIceberg's auth block", func(t *testing.T) {
		s := newFixture(t)
		catalog := s.proxyTo(server, guard(func(r *http.Request) bool {
			_, password, _ := r.BasicAuth()
			return hasToken(r) || password == "basic-one"
		}), nil)
		for i, auth := range []string{
			"{type: basic, basic: {username: tester, password: basic-one}}",
			"{type: oauth2, oauth2: {client_id: tester, client_secret: for-tests, token_url: '" + catalog + "/token'}}",
		} {
			file := s.write("catalogs.yaml", "catalog: {prod: {uri: '"+catalog+"', auth: "+auth+"}}")
			s.useCatalog(catalog, at.root+"/side", at.options...)
			s.deployment = append(s.deployment, "--catalog", "prod", "--catalog-config", file)
			s.ingest(9, 1, s.write(fmt.Sprint("in", i), orders(0, 10)))
		}
	})

	t.Run("all snapshots are loaded", func(t *testing.T) {
		s := newFixture(t)
		s.useCatalog(server, at.root+"/side", append(slices.Clone(at.options), "snapshot-loading-mode=refs")...)
		s.ingestInSteps(3)
		if n := len(s.table("facts").Metadata().Snapshots()); n != 3 {
			t.Errorf("it sees %d snapshots, so it would take the files of the others for orphans", n)
		}
	})

	signed := []string{"rest.sigv4-enabled=true", "rest.signing-name=glue", "rest.signing-region=eu-west-1", "client.access-key-id=" + s3Key}
	for name, way := range map[string]struct {
		isAllowed    func(*http.Request) bool
		right, wrong []string
	}{
		"a token": {hasToken, []string{"token=granted"}, []string{"token=hunter2"}},
		"SigV4":   {isSigned, append(slices.Clone(signed), "client.secret-access-key="+s3Secret), append(slices.Clone(signed), "client.secret-access-key=hunter2")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			catalog := s.proxyTo(server, guard(way.isAllowed), nil)
			s.useCatalog(catalog, at.root+"/side", slices.Concat(at.options, way.wrong)...)
			s.fails(1, "it refuses the credentials", "ingest")
			s.useCatalog(catalog, at.root+"/side", slices.Concat(at.options, way.right)...)
			s.ingest(9, 1, s.write("in", orders(0, 10)))
			s.replay(1, 0, "--all", "--jq", addUser)
			s.holdsOrders(10, true)
		})
	}
}
