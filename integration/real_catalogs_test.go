//go:build integration

package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sluice/sluice/integration/harness"
)

// useCatalogWithWorkers also puts the options where a worker process finds its secrets.
func useCatalogWithWorkers(s *harness.Fixture, catalog, warehouse string, options ...string) {
	s.Setenv("SLUICE_CATALOG_OPTION", strings.Join(options, " "))
	s.UseCatalog(catalog, warehouse, options...)
}

func TestWithPostgreSQL(t *testing.T) {
	servers := harness.NewFixture(t)
	database, at := startPostgreSQL(servers), startFakeGCS(servers)
	t.Setenv("PGPASSWORD", postgresPassword)
	catalogSuite(t, func(s *harness.Fixture) { useCatalogWithWorkers(s, database, at.root+"/sql", at.options...) })

	s := harness.NewFixture(t)
	s.UseCatalog(strings.Replace(database, "tester", "tester:hunter2", 1), s.Path("warehouse"))
	if _, said := s.Command(1, "ingest"); !strings.Contains(said, "password authentication failed") ||
		strings.Contains(said, "hunter2") || strings.Contains(said, "retrying") {
		t.Errorf("it said %s", said)
	}
}

// guard stands in for a REST catalog's authentication, which Iceberg's server has none of.
func guard(isAllowed func(*http.Request) bool) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		r.Header.Del("Accept-Encoding")
		switch {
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
	err := v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: s3Key, SecretAccessKey: s3Secret},
		again, fmt.Sprintf("%x", sha256.Sum256(body)), "glue", "eu-west-1", at)
	return err == nil && again.Header.Get("Authorization") == given
}

// vending adds a store's settings and credentials to each answer that has a table.
func vending(now func() store) func(*http.Response) error {
	return func(answer *http.Response) error {
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		var body map[string]json.RawMessage
		at := now()
		if json.Unmarshal(text, &body) == nil && body["metadata"] != nil &&
			answer.Request.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials" {
			body["storage-credentials"], _ = json.Marshal([]any{map[string]any{"prefix": at.root, "config": asProperties(at.options)}})
			text, err = json.Marshal(body)
		}
		answer.Body = io.NopCloser(bytes.NewReader(text))
		answer.Header.Set("Content-Length", fmt.Sprint(len(text)))
		return err
	}
}

func TestWithREST(t *testing.T) {
	servers := harness.NewFixture(t)
	at := startMinIO(servers)
	server := startREST(servers, at)
	// The client has neither a warehouse nor a key for S3, so all rests on what the catalog vends.
	vendor := servers.ProxyTo(server, guard(hasToken), vending(func() store { return at })) //nolint:bodyclose // vending closes it
	catalogSuite(t, func(s *harness.Fixture) {
		useCatalogWithWorkers(s, vendor, "", "credential=tester:for-tests", "oauth2-server-uri="+vendor+"/token")
	})

	t.Run("an idle follower takes new credentials", func(t *testing.T) {
		s := harness.NewFixture(t)
		var hasExpired atomic.Bool
		old := at // a way to the store that closes stands in for keys that expire
		old.options = append(slices.Clone(at.options), "s3.endpoint="+s.ProxyTo(at.endpoint,
			refusing(http.StatusBadRequest, func(*http.Request) bool { return hasExpired.Load() }), nil))
		current := func() store { return map[bool]store{false: old, true: at}[hasExpired.Load()] }
		s.UseCatalog(s.ProxyTo(server, guard(hasToken), vending(current)), "", "token=granted") //nolint:bodyclose // vending closes it
		p := s.Start("ingest", s.Write("in", harness.Orders(0, 10)), "--follow", "--commit-every", "100ms")
		s.Eventually("it has committed", func() bool { return strings.Contains(p.Said.String(), "committed") })
		hasExpired.Store(true)
		s.Append("in", harness.Orders(10, 20))
		s.Eventually("more has landed", func() bool { return len(s.Lines("facts")) == 18 })

		hasExpired.Store(false)
		held := s.Table("facts") // as a long step holds one
		hasExpired.Store(true)
		if _, err := held.Tasks(t.Context(), nil); err != nil {
			t.Errorf("within one step: %v", err)
		}
	})

	t.Run("a catalog that cannot vend, with a warehouse that is a name", func(t *testing.T) {
		s := harness.NewFixture(t)
		catalog := s.ProxyTo(server, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("X-Iceberg-Access-Delegation") == "" || !strings.Contains(r.URL.Path, "/tables") {
				return true
			}
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w,
				`{"error":{"message":"Credential vending was requested for table t, but no credentials are available","code":400}}`)
			return false
		}, nil)
		s.UseCatalog(catalog, "bq://projects/p", at.options...)
		s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	})

	t.Run("a catalog that cleans its own folders", func(t *testing.T) {
		s := harness.NewFixture(t)
		tables := at
		tables.root = "s3://lake--table-s3"
		makeBucket(s, tables)
		catalog := startREST(s, tables)
		s.UseCatalog(catalog, "", at.options...)
		s.Fails(2, "give a location in another bucket as --warehouse", "ingest", "--listen", "127.0.0.1:0")
		s.UseCatalog(catalog, at.root+"/side", at.options...)
		s.Stdin = harness.Orders(0, 10)
		s.Ingest(9, 1, "-")
	})

	t.Run("PyIceberg's auth block", func(t *testing.T) {
		s := harness.NewFixture(t)
		catalog := s.ProxyTo(server, guard(func(r *http.Request) bool {
			_, password, _ := r.BasicAuth()
			return hasToken(r) || password == "basic-one"
		}), nil)
		for i, auth := range []string{
			"{type: basic, basic: {username: tester, password: basic-one}}",
			"{type: oauth2, oauth2: {client_id: tester, client_secret: for-tests, token_url: '" + catalog + "/token'}}",
		} {
			file := s.Write("catalogs.yaml", "catalog: {prod: {uri: '"+catalog+"', auth: "+auth+"}}")
			s.UseCatalog(catalog, at.root+"/side", at.options...)
			s.Deployment = append(s.Deployment, "--catalog", "prod", "--catalog-config", file)
			s.Ingest(9, 1, s.Write(fmt.Sprint("in", i), harness.Orders(0, 10)))
		}
	})

	t.Run("all snapshots are loaded", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.UseCatalog(server, at.root+"/side", append(slices.Clone(at.options), "snapshot-loading-mode=refs")...)
		s.IngestInSteps(3)
		if n := len(s.Table("facts").Metadata().Snapshots()); n != 3 {
			t.Errorf("it sees %d snapshots, so it would take the files of the others for orphans", n)
		}
	})

	signed := []string{
		"rest.sigv4-enabled=true", "rest.signing-name=glue", "rest.signing-region=eu-west-1", "client.access-key-id=" + s3Key,
	}
	for name, way := range map[string]struct {
		isAllowed    func(*http.Request) bool
		right, wrong []string
	}{
		"a token": {hasToken, []string{"token=granted"}, []string{"token=hunter2"}},
		"SigV4": {isSigned, append(slices.Clone(signed),
			"client.secret-access-key="+s3Secret), append(slices.Clone(signed), "client.secret-access-key=hunter2")},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			catalog := s.ProxyTo(server, guard(way.isAllowed), nil)
			s.UseCatalog(catalog, at.root+"/side", slices.Concat(at.options, way.wrong)...)
			s.Fails(1, "it refuses the credentials", "ingest")
			s.UseCatalog(catalog, at.root+"/side", slices.Concat(at.options, way.right)...)
			s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
			s.Replay(1, 0, "--all", "--jq", harness.AddUser)
			s.HoldsOrders(10, true)
		})
	}
}
