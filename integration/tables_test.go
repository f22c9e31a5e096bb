package integration

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

const everyTypeYAML = `fields:
  i: int
  l: {type: long, optional: true}
  s: {type: string, optional: true}
  small: {type: decimal(9,2), optional: true}
  medium: {type: decimal(18,2), optional: true}
  large: {type: decimal(38,10), optional: true}
  d: {type: double, optional: true}
  b: {type: boolean, optional: true}
  ts: {type: timestamp, optional: true}
  day: {type: date, optional: true}
  bin: {type: binary, optional: true}
  j: {type: json, optional: true}
  list: {type: list, optional: true, of: {type: list, optional: true, of: {type: int, optional: true}}}
  map: {type: map, optional: true, of: {type: struct, fields: {n: decimal(20,1), tags: {type: list, of: string}}}}
  st: {type: struct, optional: true, fields: {a: boolean, inner: {type: struct, optional: true, fields: {x: {type: string, optional: true}}}}}
`

// everyTypeFacts is three rows as they are stored, and as events give them but for j.
var everyTypeFacts = []string{
	`{"i":-2147483648,"l":-9223372036854775808,"s":"","small":-9999999.99,"medium":-0.01,"large":-9999999999999999999999999999.9999999999,"d":-1.5,"b":false,` +
		`"ts":"1969-12-31T23:59:59.999999Z","day":"1969-12-31","bin":"","j":"[]","list":[],"map":{},"st":{"a":false,"inner":null}}`,
	`{"i":1,"l":null,"s":null,"small":null,"medium":null,"large":null,"d":null,"b":null,"ts":null,"day":null,"bin":null,"j":null,"list":null,"map":null,"st":null}`,
	`{"i":2147483647,"l":9007199254740993,"s":"Zoë/../東京 %20 a string of more than sixteen characters","small":0.10,"medium":9999999999999999.99,"large":0.0000000001,"d":0.1,"b":true,` +
		`"ts":"2024-05-01T10:00:00.123456Z","day":"2024-02-29","bin":"AP8=","j":"[]","list":[[1,null],null,[],[2]],` +
		`"map":{"k":{"n":1234567890123456789.5,"tags":["a","b"]},"l":{"n":-1.0,"tags":[]}},"st":{"a":true,"inner":{"x":null}}}`,
}

// everyTypeEvents is those three, and one that fails.
var everyTypeEvents = strings.ReplaceAll(strings.Join(everyTypeFacts, "\n"), `"j":"[]"`, `"j":[ ]`) + "\n" + `{"i":"x"}` + "\n"

// everyPartition is each transform on each type that it takes.
var everyPartition = []string{
	"[]", "[i, l, s, medium]", "[large, d, b, ts, day, bin]", "[hours(ts), days(day)]", "[days(ts), months(day)]", "[months(ts), years(day)]", "[years(ts)]",
	"[bucket(7, i), bucket(7, l), bucket(7, s), bucket(7, medium), bucket(7, large), bucket(7, ts), bucket(7, day), bucket(7, bin)]",
	"[truncate(16, l), truncate(3, s), truncate(50, medium), truncate(1, bin)]",
}

func TestEveryTypeReadsBackUnderEveryPartition(t *testing.T) {
	for _, partition := range everyPartition {
		t.Run(partition, func(t *testing.T) {
			s := newFixture(t)
			s.contract(everyTypeYAML + "partition: " + partition)
			s.ingest(3, 1, s.write("in", everyTypeEvents))
			if got := s.lines("facts"); !slices.Equal(got, everyTypeFacts) {
				t.Errorf("read back as\n%s", strings.Join(got, "\n"))
			}
			for _, filter := range []iceberg.BooleanExpression{
				iceberg.EqualTo(iceberg.Reference("ts"), iceberg.Timestamp(-1)), iceberg.EqualTo(iceberg.Reference("day"), iceberg.Date(-1)),
				iceberg.EqualTo(iceberg.Reference("l"), int64(9007199254740993)), iceberg.EqualTo(iceberg.Reference("s"), ""),
			} {
				if tasks, err := s.table("facts").Tasks(t.Context(), filter); err != nil || len(tasks) != 1 {
					t.Errorf("%s finds %d files (%v)", filter, len(tasks), err)
				}
			}
		})
	}
}

func TestTablesFollowTheContract(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {a: int, gone: string, d: decimal(9,2), st: {type: struct, fields: {x: int}}}\npartition: [a]")
	s.ingest(1, 0, s.write("1", `{"a":1,"gone":"g","d":1.5,"st":{"x":1}}`))
	const grown = "fields: {added: string, a: long, d: {type: decimal(20,2), optional: true}, st: {type: struct, fields: {y: {type: list, of: int}, x: long}}}\n"
	s.contract(grown + "partition: [bucket(4, added)]")
	s.ingest(1, 0, s.write("2", `{"a":9000000000,"added":"n","st":{"x":2,"y":[3]}}`))
	want := []string{
		`{"a":1,"gone":"g","d":1.50,"st":{"x":1,"y":null},"added":null}`,
		`{"a":9000000000,"gone":null,"d":null,"st":{"x":2,"y":[3]},"added":"n"}`,
	}
	if got := s.lines("facts"); !slices.Equal(got, want) {
		t.Errorf("the table holds %q", got)
	}
	s.contract(grown + "partition: [a]")
	s.ingest(0, 0, s.path("2"))
	if spec := s.table("facts").Spec(); spec.ID() != 0 {
		t.Errorf("going back to the first partitioning made the spec %d", spec.ID())
	}
	before := s.table("facts").MetadataLocation()
	for body, text := range map[string]string{
		"fields: {new: int, a: string}":                                  "c.yaml:3: the column a of shop.facts is long, and Iceberg cannot change it to string",
		"fields: {p: decimal(9,2), q: decimal(20,2)}\npartition: [p, q]": "cannot write this partitioning",
		"fields: {a: int}":                                               "the column a of",
		"fields: {d: decimal(20,3)}":                                     "the column d of",
		"fields: {st: {type: struct, fields: {x: double}}}":              "the column st.x of",
		"fields: {st: {type: list, of: int}}":                            "is struct, and Iceberg cannot change it to list",
	} {
		s.contract(body)
		s.fails(2, text, "ingest", s.path("1"))
	}
	if s.table("facts").MetadataLocation() != before {
		t.Error("a refused contract changed the table")
	}
}

func TestAStreamKeepsItsTables(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	for _, tables := range []string{"{facts: shop.other, dead_letters: shop.dlq}", "{facts: shop.facts, dead_letters: elsewhere.dlq}"} {
		s.write("c.yaml", "name: orders\ntables: "+tables+"\n"+ordersYAML)
		s.fails(2, "c.yaml:2: the stream orders already lands in shop.facts", "ingest", s.path("in"))
	}
}

func TestStreamsMayShareTables(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("a", orders(0, 10)))
	s.write("c.yaml", strings.Replace(tablesYAML, "orders", "other", 1)+ordersYAML)
	s.ingest(9, 1, s.write("b", orders(10, 20)))
	s.replay(1, 0, "--all", "--jq", addUser)
	s.contract(ordersYAML)
	s.ingest(0, 0, s.path("a"))
	s.has("dlq", "status", "open", "recovered")
}

func (s *fixture) sql(statement string, args ...any) {
	s.Helper()
	db, err := sql.Open("sqlite", s.path("warehouse/catalog.db")+"?_pragma=busy_timeout(10000)") // sluice may be committing
	s.must(err)
	defer db.Close()
	_, err = db.ExecContext(s.Context(), statement, args...)
	s.must(err)
}

func (s *fixture) alter(name string, change func(*table.Transaction) error) {
	s.Helper()
	tx := s.table(name).NewTransaction()
	s.must(change(tx))
	_, err := tx.Commit(s.Context())
	s.must(err)
}

func TestTablesThatNoLongerFitTheLedgerStopTheRun(t *testing.T) {
	drop := func(name string) func(*fixture) {
		return func(s *fixture) { s.sql("DELETE FROM iceberg_tables WHERE table_name = ?", name) }
	}
	rollBack := func(name string) func(*fixture) {
		return func(s *fixture) {
			s.alter(name, func(tx *table.Transaction) error {
				return tx.RollbackToSnapshot(*s.table(name).CurrentSnapshot().ParentSnapshotID)
			})
		}
	}
	for text, damage := range map[string]func(*fixture){
		"the table shop.facts was dropped":          drop("facts"),
		"the ledger shop.orders_ledger was dropped": drop("orders_ledger"),
		"the table shop.dlq was rolled back":        rollBack("dlq"),
		"the ledger was rolled back":                rollBack("orders_ledger"),
		"has format version 99": func(s *fixture) {
			s.alter("orders_ledger", func(tx *table.Transaction) error {
				return tx.SetProperties(iceberg.Properties{ledger.FormatVersionKey: "99"})
			})
		},
	} {
		t.Run(text, func(t *testing.T) {
			s := newFixture(t)
			s.ingest(9, 1, s.write("in/a", orders(0, 10)))
			s.ingest(9, 1, s.write("in/b", orders(10, 20)))
			damage(s)
			before := len(s.lines("facts"))
			s.fails(1, text, "ingest", s.path("in"))
			if len(s.lines("facts")) != before {
				t.Error("events landed all the same")
			}
		})
	}
}

func TestANewerArchiveIsRefusedByName(t *testing.T) {
	s := newFixture(t)
	s.write("warehouse/_archive/shop.orders/r/0000000000.segment", "sluice-archive 2\n")
	s.fails(1, "0000000000.segment: it has archive format version 2", "ingest")
}

func TestMetadataStaysSmallOverManyCommits(t *testing.T) {
	s := newFixture(t)
	const commits = 130
	for n := range commits {
		s.ingest(9, 1, s.append("in", orders(10*n, 10*n+10)))
	}
	s.holdsOrders(10*commits, false)
	facts := s.table("facts")
	manifests, err := facts.Manifests()
	s.must(err)
	all, err := os.ReadDir(lake.LocalPath(facts.Location()) + "/metadata")
	s.must(err)
	versions := len(slices.DeleteFunc(all, func(f os.DirEntry) bool { return !strings.HasSuffix(f.Name(), ".json") }))
	got := fmt.Sprint(len(facts.Metadata().Snapshots()), versions, len(manifests) <= 16, len(s.files("orders_ledger")) <= 16)
	if got != "100 21 true true" {
		t.Errorf("snapshots, versions, few manifests, few ledger files: %s", got)
	}
}

func TestABackfillOverManyDaysWritesAFileForEach(t *testing.T) {
	s := newFixture(t)
	var text strings.Builder
	for n := range 1500 {
		fmt.Fprintf(&text, `{"order_id":%d,"user_id":"u","total":1,"event_ts":%d}`+"\n", n, 1_000_000_000_000+n%500*86_400_000)
	}
	s.ingest(1500, 0, s.write("in", text.String()))
	if files := len(s.files("facts")); files != 500 {
		t.Errorf("%d files for 500 days", files)
	}
}

func TestADryRunWritesNothing(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)), "--dry-run")
	s.replay(0, 0) // nor does a replay, where nothing was ingested
	if _, err := os.Stat(s.path("warehouse")); err == nil {
		t.Error("there is a warehouse")
	}
}

func TestAWarehouseThatWasMovedOrCopiedIsNamedWithACommandThatMendsIt(t *testing.T) {
	for _, how := range []string{"moved", "copied"} {
		for _, catalog := range [][]string{nil, {"--catalog", "hadoop"}} {
			s := newFixture(t)
			s.ingest(9, 1, append(catalog, s.write("in", orders(0, 10)))...)
			s.must(os.CopyFS(s.path("it's here"), os.DirFS(s.path("warehouse"))))
			if how == "moved" {
				s.must(os.RemoveAll(s.path("warehouse")))
			}
			s.useWarehouse("it's here")
			s.deployment = append(s.deployment, catalog...)
			_, said := s.run(1, "replay")
			_, command, _ := strings.Cut(said, "run: ")
			if !strings.Contains(said, "the warehouse was "+how) || exec.CommandContext(t.Context(), "sh", "-c", command).Run() != nil {
				t.Fatalf("it said %s", said)
			}
			s.ingest(9, 1, s.append("in", orders(10, 20)))
			s.replay(2, 0, "--all", "--jq", addUser)
			s.maintain()
			s.run(0, "audit", s.path("in"), "--deep")
		}
	}
}
