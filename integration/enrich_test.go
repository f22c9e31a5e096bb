package integration

import (
	"bytes"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/sluice/sluice/integration/harness"
)

const keyedYAML = "fields: {k: {type: string, optional: true}}\n"

// keyed returns an event for each key.
func keyed(keys ...string) string {
	var text strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&text, `{"k":%q}`+"\n", key)
	}
	return text.String()
}

// hasCodes checks the first code of each dead letter, all of which are of a lookup.
func hasCodes(s *harness.Fixture, want ...string) {
	s.Helper()
	var got []string
	for _, letter := range s.Rows("dlq") {
		got = append(got, harness.Row(letter["errors"].([]any)[0].(map[string]any)).Text("code"))
		if letter.Text("error_type") != "ENRICHMENT_FAILURE" {
			s.Fatal(letter)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.Fatalf("the codes are %q, not %q", got, want)
	}
}

func TestEnrichFromFiles(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("products.csv", "\ufeffsku,price,maker\r\na,1.50,7\r\nb,-1,7\r\n\"c,d\",2,\r\ne,cheap,7\r\n")
	s.Write("makers.jsonl", `{"maker":7,"about":{"name":"Acme"}}`+"\n")
	s.Contract(keyedYAML + `unknown: reject
enrich:
  product:
    file: products.csv
    key: k
    match: sku
    on_miss: dead_letter
    fields: {price: decimal(9,2), maker: {type: long, optional: true}}
  maker:
    file: makers.jsonl
    key: maker
    on_miss: null
    fields: {maker_name: {type: string, from: about.name, default: nobody}}
partition: [maker_name]
rules: {priced: price > 0}
`)
	in := s.Write("in", keyed("a", "b", "c,d", "e", "new")+"{}\n"+`{"k":"a","price":1}`+"\n")
	s.Says(3, []string{"enrich.product: no match for k", "enrich.product.price"}, "check", in)
	s.Ingest(2, 5, in)
	s.Has("facts", "maker_name", "Acme", "nobody")
	s.Has("facts", "price", "1.50", "2.00")
	s.Has("dlq", "error_type", "ENRICHMENT_FAILURE", "ENRICHMENT_FAILURE", "ENRICHMENT_FAILURE", "RULE_VIOLATION", "SCHEMA_VIOLATION")
	s.Command(0, "dlq summary")

	s.Write("products.csv", "sku,price,maker\nnew,3,8\nb,4,7\n")
	s.Replay(2, 3)
	s.Balances() // although the file no longer has what the first facts got
	s.Fails(2, "comes from a lookup", "erase", "--where", "maker=7", "--reason", "a request")
	s.Erase("--text", "Acme")
	s.Has("facts", "k", "c,d", "new")
	s.Says(0, []string{"All agrees"}, "audit", "--deep")
	if r := s.Report("rebuild"); r.Facts != 1 {
		t.Fatalf("%+v", r)
	}
}

func writeNetworks(s *harness.Fixture, name string) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Test", IncludeReservedNetworks: true})
	s.Must(err)
	for cidr, code := range map[string]mmdbtype.String{"192.0.2.0/24": "SE", "2001:db8::/32": "JP"} {
		_, network, err := net.ParseCIDR(cidr)
		s.Must(err)
		s.Must(tree.Insert(network, mmdbtype.Map{"country": mmdbtype.Map{"iso_code": code}}))
	}
	var file bytes.Buffer
	_, err = tree.WriteTo(&file)
	s.Must(err)
	s.Write(name, file.String())
}

const geoYAML = keyedYAML + "enrich:\n  geo: {maxmind: geo.mmdb, key: k, fields: {country: {type: string, from: country.iso_code}}}\n"

func TestEnrichFromMaxMind(t *testing.T) {
	s := harness.NewFixture(t)
	writeNetworks(s, "geo.mmdb")
	s.Contract(geoYAML)
	s.Ingest(6, 0, s.Write("in", keyed("192.0.2.1", "::ffff:192.0.2.9", "2001:db8::1", "198.51.100.1", "no address")+"{}\n"))
	s.Has("facts", "country", "SE", "SE", "JP", "<nil>", "<nil>", "<nil>")
}

func TestEnrichCarriesASmallFileToPrismsWorkers(t *testing.T) {
	s := harness.NewFixture(t)
	writeNetworks(s, "geo.mmdb")
	s.Write("names.csv", "country,name\nSE,Sweden\n"+strings.Repeat(",filler\n", 40_000))
	s.Contract(geoYAML + "  names: {file: names.csv, key: country, fields: {name: string}}\n")
	self, err := os.Executable()
	s.Must(err)
	worker := s.Program("worker", fmt.Sprintf(`rm -f %q; exec %q "$@"`, s.Path("geo.mmdb"), self))
	s.Ingest(1, 0, s.Write("in", keyed("192.0.2.1")), "--runner", "prism", "--runner-option",
		"environment_type=PROCESS", "--runner-option", "environment_config="+worker)
	s.Has("facts", "name", "Sweden")
}

const customersSQL = `create table customers (id text, vip boolean, since date, credit numeric(9,2));
insert into customers values ('a', true, '2020-02-03', 1.25), ('o''b', false, null, 2), ('twice', true, null, 0), ('twice', true, null, 0)`

func customersYAML(database, query string) string {
	return keyedYAML + "enrich:\n  customer:\n    sql:\n      " + database + "\n      query: " + query +
		"\n    key: k\n    fields: {vip: boolean, since: date, credit: decimal(9,2)}\n"
}

// looksUpCustomers is the same for each database that has customersSQL.
func looksUpCustomers(s *harness.Fixture, database string) {
	in := s.Write("in", keyed("a", "a", "o'b", "twice", "' or '1'='1"))
	for query, said := range map[string]string{
		"select * from clients where id = $1":                               "c.yaml:8: in the lookup customer: the query must be",
		"delete from customers where id = $1 returning vip, since, credit":  "must be one SELECT",
		"select vip, since, credit as credits from customers where id = $1": `c.yaml:10: in the lookup customer: the query has no column "credit"`,
		"select * from customers where id = '$1'":                           "one parameter for each",
	} {
		s.Contract(customersYAML(database, query))
		s.Fails(2, said, "ingest", in)
	}
	s.Contract(customersYAML(database, "select * from customers where id = $1;"))
	s.Ingest(4, 1, in)
	s.Has("facts", "vip", "true", "true", "false", "<nil>")
	s.Has("facts", "since", "2020-02-03", "2020-02-03", "<nil>", "<nil>")
	s.Has("facts", "credit", "1.25", "1.25", "2.00", "<nil>")
	hasCodes(s, "ambiguous")
}

func TestEnrichFromSQLite(t *testing.T) {
	s := harness.NewFixture(t)
	db, err := sql.Open("sqlite", s.Path("crm.db"))
	s.Must(err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), customersSQL)
	s.Must(err)
	looksUpCustomers(s, "sqlite: crm.db")
}

func TestEnrichReadsSQLiteAsItIsStored(t *testing.T) {
	s := harness.NewFixture(t)
	db, err := sql.Open("sqlite", s.Path("crm.db"))
	s.Must(err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(),
		`create table t (k text, at datetime); insert into t values ('a', '2024-01-01 10:00:00'), ('b', cast(x'e9' as text))`)
	s.Must(err)
	s.Contract(keyedYAML + "enrich:\n  t: {sql: {sqlite: crm.db, query: select at from t where k = $1}, key: k, fields: {at: string}}\n")
	s.Ingest(1, 1, s.Write("in", keyed("a", "b")))
	s.Has("facts", "at", "2024-01-01 10:00:00")
	hasCodes(s, "syntax")
}

// lookupAPI answers /users/NAME with the name, but for some names.
type lookupAPI struct {
	*httptest.Server
	// failures is how many requests are still to get a 503.
	failures atomic.Int64
	mu       sync.Mutex
	asked    []string
}

func startLookupAPI(s *harness.Fixture, options string) *lookupAPI {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		s.Error("a redirect to another host was followed")
	}))
	s.Cleanup(elsewhere.Close)
	api := &lookupAPI{}
	api.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if api.failures.Add(-1) >= 0 || r.Header.Get("Authorization") != "Bearer hush" || r.URL.RawQuery != "v=1&key=Bearer+hush" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		api.mu.Lock()
		api.asked = append(api.asked, r.URL.EscapedPath())
		api.mu.Unlock()
		switch name := strings.TrimPrefix(r.URL.Path, "/users/"); name {
		case "nobody":
			w.WriteHeader(http.StatusNotFound)
		case "bad":
			w.WriteHeader(http.StatusBadRequest)
		case "moved":
			http.Redirect(w, r, elsewhere.URL, http.StatusFound)
		case "huge":
			fmt.Fprintf(w, `{"name":%q}`, strings.Repeat("x", 2<<20))
		case "html":
			fmt.Fprint(w, "<p>")
		case "slow":
			<-r.Context().Done()
		default:
			fmt.Fprintf(w, `{"name":%q}`, name)
		}
	}))
	s.Cleanup(api.Close)
	s.Setenv("USERS_TOKEN", "Bearer hush")
	s.Contract(`fields: {k: string, day: {type: date, default: 2024-01-01}}
enrich:
  user:
    http: {url: "` + api.URL + `/users/{k}?v=1", headers_env: {Authorization: USERS_TOKEN}, query_env: {key: USERS_TOKEN}}
    key: k
    fields: {name: string}
` + options)
	return api
}

func TestEnrichFromAnAPI(t *testing.T) {
	s := harness.NewFixture(t)
	api := startLookupAPI(s, "    on_miss: dead_letter\n")
	s.Ingest(50_002, 7,
		s.Write("in", keyed("../a?b#c d", "é", "..", "", "nobody", "bad", "moved", "huge", "html")+strings.Repeat(keyed("é"), 50_000)))
	hasCodes(s, "no_match", "no_match", "no_match", "refused", "refused", "size", "syntax")
	slices.Sort(api.asked)
	if strings.ReplaceAll(strings.Join(api.asked, " "), "/users/", "") != "%C3%A9 ..%2Fa%3Fb%23c%20d bad html huge moved nobody" {
		t.Fatalf("the API was asked for %q", api.asked)
	}
}

func TestEnrichGoesWithRepairsAndDedupe(t *testing.T) {
	s := harness.NewFixture(t)
	startLookupAPI(s, "    on_miss: dead_letter\nrepairs: {guest: '.k = \"guest\"'}\ndedupe: {key: [name], time: day, within: 1d}\n")
	s.Dedupes(2, 2, "ingest", s.Write("in", keyed("a", "nobody", "a", "guest")))
	s.Has("facts", "name", "a", "guest")
	s.Balances()
}

func TestEnrichRetriesAnOutage(t *testing.T) {
	s := harness.NewFixture(t)
	api := startLookupAPI(s, "")
	api.failures.Store(1 << 30)
	in := s.Write("in", keyed("alice", "bob"))
	if _, said := s.Command(1, "ingest", in, "--retry-for", "50ms"); !strings.Contains(said, "the lookup user: the API answered 503") {
		t.Fatal(said)
	}
	api.failures.Store(5)
	s.Ingest(2, 0, in)
	api.Close()
	if _, said := s.Command(1, "ingest", s.Write("more", keyed("carol")), "--retry-for",
		"50ms"); strings.Contains(said, "carol") || strings.Contains(said, "hush") {
		t.Fatal(said)
	}
}

func TestEnrichMakesDeadLettersOfAnOutageIfAsked(t *testing.T) {
	s := harness.NewFixture(t)
	api := startLookupAPI(s, "    on_outage: dead_letter\n    timeout: 1s\nrepairs: {guest: '.k = \"guest\"'}\n")
	api.failures.Store(1 << 30)
	s.Ingest(0, 3, s.Write("in", keyed("a", "b", "slow")))
	hasCodes(s, "outage", "outage", "outage")
	api.failures.Store(0)
	s.Replay(2, 1, "--type", "ENRICHMENT_FAILURE")
	s.Has("facts", "name", "a", "b")
}

func TestAnOutageHidesNoCureAndDropsNoPastRepair(t *testing.T) {
	s := harness.NewFixture(t)
	api := startLookupAPI(s, "    on_outage: dead_letter\n")
	s.Ingest(0, 1, s.Write("in", `{"K":"a"}`))
	api.failures.Store(1 << 30)
	s.Says(0, []string{"Cures could not be tried"}, "dlq summary", "--retry-for", "0s")
	api.failures.Store(0)
	s.Replay(1, 0, "--all", "--jq", ".k = .K")
	api.failures.Store(1 << 30)
	s.Rebuilds(0, 1, 0)
	s.Has("dlq_rebuilt", "error_type", "ENRICHMENT_FAILURE")
	api.failures.Store(0)
	s.Command(0, "rebuild")
	s.Has("facts_rebuilt", "name", "a")
}

func TestAnOutageDoesNotChooseTheRepair(t *testing.T) {
	s := harness.NewFixture(t)
	startLookupAPI(s, "    on_outage: dead_letter\n    timeout: 300ms\nrepairs: {first: '.k = \"slow\"', second: '.k = \"a\"'}\n")
	s.Ingest(1, 1, s.Write("in", keyed("a")+"{}\n"))
	hasCodes(s, "outage")
}

func TestADryRunThatStartsOverFindsNoDuplicatesOfItself(t *testing.T) {
	s := harness.NewFixture(t)
	api := startLookupAPI(s, "dedupe: {key: [k], time: day, within: 1d}\n")
	answer, began := api.Config.Handler, sync.OnceValue(time.Now)
	api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/users/b" && time.Since(began()) < 6*time.Second { // longer than a unit is kept in hand
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		answer.ServeHTTP(w, r)
	})
	s.Dedupes(2, 19_999, "check", s.Write("in", strings.Repeat(keyed("a"), 20_000)+keyed("b")), "--retry-for", "30s")
}

func TestEnrichRefusesWrongSettingsAtTheStart(t *testing.T) {
	s := harness.NewFixture(t)
	in := s.Write("in", keyed("a"))
	s.Write("t.csv", "k,name\na,b\n")
	s.Write("twice.csv", "k,name\na,b\na,c\n")
	s.Write("ragged.csv", "k,name\na\n")
	s.Write("quote.tsv", "k\tname\na\t\"Big\" widget\nb\tc\n")
	const rest = ", key: k, fields: {name: string}"
	for step, said := range map[string]string{
		"file: gone.csv" + rest:                                                        "cannot read the file",
		"file: twice.csv" + rest:                                                       "twice.csv:3: an earlier row has the same k",
		"file: ragged.csv" + rest:                                                      "ragged.csv:2: wrong number of fields",
		"file: quote.tsv" + rest:                                                       "quote.tsv:2: a cell begins with a quote",
		"file: t.csv, match: id" + rest:                                                `no column "id"`,
		"file: t.csv, maxmind: t.csv" + rest:                                           "exactly one of",
		"maxmind: t.csv" + rest:                                                        "not in MaxMind's format",
		"file: t.csv, key: k, fields: {naame: string}":                                 `did you mean "name"?`,
		"file: t.csv, key: j, fields: {name: string}":                                  "which is no column",
		"file: t.csv, key: k, fields: {k: string}":                                     "there is a column k already",
		"sql: {sqlite: gone.db, query: select $1}" + rest:                              "cannot read the database",
		"sql: {url_env: NOT_SET_ANYWHERE, query: select $1}" + rest:                    "NOT_SET_ANYWHERE is not set",
		"sql: {url_env: 'postgresql://u:hush@127.0.0.1:1/d', query: select $1}" + rest: "not its value",
		"http: {url: 'http://{k}/a'}" + rest:                                           "must not choose the host",
		"http: {url: 'http://127.0.0.1:1/{j}'}" + rest:                                 "no column of key",
		"http: {url: 'http://u:hush@127.0.0.1:1/{k}'}" + rest:                          "no secret",
		"http: {url: 'http://127.0.0.1:1/{k}?api_key=hush'}" + rest:                    "query_env",
		"http: {url: 'http://127.0.0.1:1/{k}', headers: {Authorization: hush}}" + rest: "headers_env",
	} {
		s.Contract(keyedYAML + "enrich:\n  step: {" + step + "}\n")
		if _, got := s.Command(2, "ingest", in); !strings.Contains(got, said) ||
			!strings.Contains(got, "c.yaml:5: ") || strings.Contains(got, "hush") {
			t.Errorf("%s: %s", step, got)
		}
	}
	if _, err := os.Stat(s.Path("warehouse")); err == nil {
		t.Error("something was written")
	}
}
