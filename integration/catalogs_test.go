package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
)

// catalogSuite is what must hold on every catalog and store. use points a new stream at them.
func catalogSuite(t *testing.T, use func(*harness.Fixture)) {
	for name, check := range map[string]func(*harness.Fixture){
		"kills": (*harness.Fixture).SurvivesKills, "rivals": (*harness.Fixture).SurvivesRivals,
		"a stream's life":  (*harness.Fixture).LivesItsLife,
		"a current state":  func(s *harness.Fixture) { s.KeepsStates() },
		"a backfill":       func(s *harness.Fixture) { s.CorrectsADay() },
		"routes that grow": func(s *harness.Fixture) { s.RoutesAndGrows() },
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			use(s)
			check(s)
		})
	}
}

func TestOnAHadoopCatalog(t *testing.T) {
	catalogSuite(t, func(s *harness.Fixture) { s.UseCatalog("hadoop", s.Path("warehouse")) })
}

func TestAHadoopCatalogLooksPastItsHint(t *testing.T) {
	s := harness.NewFixture(t)
	s.UseCatalog("hadoop", s.Path("warehouse"))
	for n, hint := range []string{"1", "99", "", "soon"} {
		s.Ingest(9, 1, s.Append("in", harness.Orders(10*n, 10*n+10)))
		for _, name := range []string{"facts", "dlq", "orders_ledger"} {
			s.Write(filepath.Join("warehouse", s.Namespace, name, "metadata/version-hint.text"), hint)
		}
	}
	s.HoldsOrders(40, false)
}

func TestACatalogIsFoundByItsName(t *testing.T) {
	for file, text := range map[string]string{
		".pyiceberg.yaml":  "catalog:\n  Prod: {type: sql, uri: 'sqlite:///HERE/own.db', warehouse: 'file://HERE/lake'}",
		".iceberg-go.yaml": "default-catalog: prod\ncatalog:\n  prod: {type: hadoop, warehouse: HERE/lake, rest: {sigv4-enabled: false}}",
		"named.yaml":       "catalog:\n  prod: {uri: 'jdbc:sqlite:///HERE/own.db', warehouse: HERE/lake}",
		"variables":        "",
	} {
		t.Run(file, func(t *testing.T) {
			s := harness.NewFixture(t)
			t.Setenv("HOME", s.Dir)
			s.Deployment = []string{"--catalog", "prod"}
			s.Write(file, strings.ReplaceAll(text, "HERE", s.Dir))
			switch file {
			case "named.yaml":
				s.Deployment = append(s.Deployment, "--catalog-config", s.Path(file))
			case "variables":
				t.Setenv("PYICEBERG_CATALOG__PROD__TYPE", "hadoop")
				t.Setenv("PYICEBERG_CATALOG__PROD__WAREHOUSE", s.Path("lake"))
			}
			s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
			s.Ingest(0, 0, s.Path("in"))
			_, err := os.Stat(s.Path("lake/shop/facts/metadata"))
			s.Must(err)
			s.Fails(2, `did you mean "prod"?`, "ingest", "--catalog", "prdo")
		})
	}
}

func TestASetUpThatCannotWorkIsExit2(t *testing.T) {
	s := harness.NewFixture(t)
	s.Deployment = nil
	for says, args := range map[string]string{
		"cannot commit atomically on s3://b/w":   "--catalog hadoop --warehouse s3://b/w",
		"a SQLite file cannot commit":            "--warehouse gs://b/w",
		"the catalog has no warehouse":           "--catalog postgresql://db.invalid/lake",
		"cannot use that catalog":                "--catalog thrift://hive.invalid:9083 --warehouse s3://b/w",
		"cannot keep tables in abfs://":          "--catalog glue --warehouse abfs://b/w",
		"--catalog-option takes KEY=VALUE":       "--catalog glue --catalog-option region",
		"did you mean s3.endpoint?":              "--catalog-option s3.endpont=http://127.0.0.1:1",
		"has no uri; its settings are name, url": "--catalog prod --catalog-config " + s.Write("url.yaml", "catalog: {prod: {url: x}}"),
		"is not YAML":                            "--catalog prod --catalog-config " + s.Write("bad.yaml", "catalog: [token: hunter2"),
	} {
		s.Fails(2, says, "ingest", strings.Fields(args)...)
	}
}

func TestAFolderHoldsOneTable(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Fails(2, "holds a table of another kind of catalog", "ingest", "--catalog", "hadoop")
	s.Fails(2, "give --catalog-option name=default", "ingest", "--catalog",
		"sqlite:///"+s.Path("warehouse/catalog.db"), "--catalog-option", "name=other")
	s.UseWarehouse("other")
	s.Ingest(9, 1, s.Path("in"), "--catalog", "hadoop")
	s.Fails(2, "give --catalog hadoop", "ingest")
}

func TestNoSecretTravelsWithAJobOrIsPrinted(t *testing.T) {
	options := []string{"token=hunter2", "s3.secret-access-key=hunter2", "header.X-Key=hunter2",
		"ssl.key.password=hunter2", "oauth2-server-uri=https://id.invalid/?client_secret=hunter2",
		"other-uri=jdbc:postgresql://me:hunter2@db.invalid/lake", "s3.proxy-uri=http://me:hunter2@proxy.invalid", "s3.region=eu-west-1"}
	for _, uri := range []string{
		"postgresql+psycopg2://me:hunter2@db.invalid/lake", "jdbc:postgresql://db.invalid/lake?user=me&password=hunter2",
	} {
		config, err := lake.Resolve(lake.Choice{Catalog: uri, Warehouse: "s3://b/w", Options: options})
		sent, _ := json.Marshal(config)
		if text := string(sent); err != nil || strings.Contains(text, "hunter2") ||
			!strings.Contains(text, "db.invalid/lake") || !strings.Contains(text, "eu-west-1") {
			t.Errorf("a job would carry %s (%v)", sent, err)
		}
	}
	s := harness.NewFixture(t)
	s.UseCatalog("hadoop", s.Path("warehouse"), options...)
	if said, _ := s.Command(0, "ingest", s.Write("in", harness.Orders(0, 10))); strings.Contains(said, "hunter2") ||
		!strings.Contains(said, "--catalog hadoop") {
		t.Errorf("it said:\n%s", said)
	}
}
