package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/lake"
)

// catalogSuite is what must hold on every catalog and store. use points a new stream at them.
func catalogSuite(t *testing.T, use func(*fixture)) {
	for name, check := range map[string]func(*fixture){
		"kills": (*fixture).survivesKills, "rivals": (*fixture).survivesRivals, "a stream's life": (*fixture).livesItsLife,
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			use(s)
			check(s)
		})
	}
}

// livesItsLife goes through all that sluice asks of a catalog and its store.
func (s *fixture) livesItsLife() {
	s.contract(ordersYAML + "max_record_bytes: 200")
	s.ingest(9, 1, s.write("in", orders(0, 10)), "--dry-run")
	for n := 0; n < 200; n += 10 { // past the ledger's checkpoint and the expiry of its snapshots
		s.ingest(9, 1, s.write(fmt.Sprint("in", n), orders(n, n+10)))
	}
	if kept := len(s.table("orders_ledger").Metadata().Snapshots()); kept > 11 {
		s.Errorf("the ledger has %d snapshots", kept)
	}
	s.stdin = strings.Replace(order(200), "{", "{"+strings.Repeat(" ", 500), 1)
	s.ingest(0, 1, "-")
	s.contract(strings.NewReplacer("  total:", "  note: {type: string, optional: true}\n  total:", "days(event_time)", "hours(event_time)").Replace(ordersYAML))
	s.replay(21, 0, "--all", "--jq", addUser, "--runner", "prism", "--runner-option", "environment_type=PROCESS")
	s.holdsOrders(201, true)
	s.contract(strings.NewReplacer("  total:", "  note: {type: string, optional: true}\n  total:").Replace(ordersYAML) + "retention: {snapshots: 1ms}")
	if r := s.maintain(); r.Merged < 40 || r.Snapshots < 20 || r.Deleted < 40 {
		s.Errorf("upkeep did %+v", r)
	}
	if r := s.erase("--where", "order_id=200"); r.Facts != 1 || r.DeadLetters != 1 || r.Oversize != 1 || r.Files == 0 {
		s.Errorf("an erasure did %+v", r)
	}
	s.balances()
	s.rebuilds(200, 0, 1)
}

func TestOnAHadoopCatalog(t *testing.T) {
	catalogSuite(t, func(s *fixture) { s.useCatalog("hadoop", s.path("warehouse")) })
}

func TestAHadoopCatalogLooksPastItsHint(t *testing.T) {
	s := newFixture(t)
	s.useCatalog("hadoop", s.path("warehouse"))
	for n, hint := range []string{"1", "99", "", "soon"} {
		s.ingest(9, 1, s.append("in", orders(10*n, 10*n+10)))
		for _, name := range []string{"facts", "dlq", "orders_ledger"} {
			s.write(filepath.Join("warehouse", s.namespace, name, "metadata/version-hint.text"), hint)
		}
	}
	s.holdsOrders(40, false)
}

func TestACatalogIsFoundByItsName(t *testing.T) {
	for file, text := range map[string]string{
		".pyiceberg.yaml":  "catalog:\n  Prod: {type: sql, uri: 'sqlite:///HERE/own.db', warehouse: 'file://HERE/lake'}",
		".iceberg-go.yaml": "default-catalog: prod\ncatalog:\n  prod: {type: hadoop, warehouse: HERE/lake, rest: {sigv4-enabled: false}}",
		"named.yaml":       "catalog:\n  prod: {uri: 'jdbc:sqlite:///HERE/own.db', warehouse: HERE/lake}",
		"variables":        "",
	} {
		t.Run(file, func(t *testing.T) {
			s := newFixture(t)
			t.Setenv("HOME", s.dir)
			s.deployment = []string{"--catalog", "prod"}
			switch s.write(file, strings.ReplaceAll(text, "HERE", s.dir)); file {
			case "named.yaml":
				s.deployment = append(s.deployment, "--catalog-config", s.path(file))
			case "variables":
				t.Setenv("PYICEBERG_CATALOG__PROD__TYPE", "hadoop")
				t.Setenv("PYICEBERG_CATALOG__PROD__WAREHOUSE", s.path("lake"))
			}
			s.ingest(9, 1, s.write("in", orders(0, 10)))
			s.ingest(0, 0, s.path("in"))
			_, err := os.Stat(s.path("lake/shop/facts/metadata"))
			s.must(err)
			s.fails(2, `did you mean "prod"?`, "ingest", "--catalog", "prdo")
		})
	}
}

func TestASetUpThatCannotWorkIsExit2(t *testing.T) {
	s := newFixture(t)
	s.deployment = nil
	for says, args := range map[string]string{
		"cannot commit atomically on s3://b/w":   "--catalog hadoop --warehouse s3://b/w",
		"a SQLite file cannot commit":            "--warehouse gs://b/w",
		"the catalog has no warehouse":           "--catalog postgresql://db.invalid/lake",
		"cannot use that catalog":                "--catalog thrift://hive.invalid:9083 --warehouse s3://b/w",
		"cannot keep tables in abfs://":          "--catalog glue --warehouse abfs://b/w",
		"--catalog-option takes KEY=VALUE":       "--catalog glue --catalog-option region",
		"did you mean s3.endpoint?":              "--catalog-option s3.endpont=http://127.0.0.1:1",
		"has no uri; its settings are name, url": "--catalog prod --catalog-config " + s.write("url.yaml", "catalog: {prod: {url: x}}"),
		"is not YAML":                            "--catalog prod --catalog-config " + s.write("bad.yaml", "catalog: [token: hunter2"),
	} {
		s.fails(2, says, "ingest", strings.Fields(args)...)
	}
}

func TestAFolderHoldsOneTable(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.fails(2, "holds a table of another kind of catalog", "ingest", "--catalog", "hadoop")
	s.fails(2, "give --catalog-option name=default", "ingest", "--catalog", "sqlite:///"+s.path("warehouse/catalog.db"), "--catalog-option", "name=other")
	s.useWarehouse("other")
	s.ingest(9, 1, s.path("in"), "--catalog", "hadoop")
	s.fails(2, "give --catalog hadoop", "ingest")
}

func TestNoSecretTravelsWithAJobOrIsPrinted(t *testing.T) {
	options := []string{"token=hunter2", "s3.secret-access-key=hunter2", "header.X-Key=hunter2", "ssl.key.password=hunter2", "oauth2-server-uri=https://id.invalid/?client_secret=hunter2",
		"other-uri=jdbc:postgresql://me:hunter2@db.invalid/lake", "s3.proxy-uri=http://me:hunter2@proxy.invalid", "s3.region=eu-west-1"}
	for _, uri := range []string{"postgresql+psycopg2://me:hunter2@db.invalid/lake", "jdbc:postgresql://db.invalid/lake?user=me&password=hunter2"} {
		config, err := lake.Resolve(lake.Choice{Catalog: uri, Warehouse: "s3://b/w", Options: options})
		sent, _ := json.Marshal(config)
		if text := string(sent); err != nil || strings.Contains(text, "hunter2") || !strings.Contains(text, "db.invalid/lake") || !strings.Contains(text, "eu-west-1") {
			t.Errorf("a job would carry %s (%v)", sent, err)
		}
	}
	s := newFixture(t)
	s.useCatalog("hadoop", s.path("warehouse"), options...)
	if said, _ := s.run(0, "ingest", s.write("in", orders(0, 10))); strings.Contains(said, "hunter2") || !strings.Contains(said, "--catalog hadoop") {
		t.Errorf("it said:\n%s", said)
	}
}
