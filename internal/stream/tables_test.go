package stream_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func TestEveryTypeReadsBackUnderEveryPartition(t *testing.T) {
	for _, partition := range harness.EveryPartition {
		t.Run(partition, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Contract(harness.EveryTypeYAML + "partition: " + partition)
			s.Ingest(3, 1, s.Write("in", harness.EveryTypeEvents))
			if got := s.Lines("facts"); !slices.Equal(got, harness.EveryTypeFacts) {
				t.Errorf("read back as\n%s", strings.Join(got, "\n"))
			}
			for _, filter := range []iceberg.BooleanExpression{
				iceberg.EqualTo(iceberg.Reference("ts"), iceberg.Timestamp(-1)),
				iceberg.EqualTo(iceberg.Reference("day"), iceberg.Date(-1)),
				iceberg.EqualTo(iceberg.Reference("l"), int64(9007199254740993)), iceberg.EqualTo(iceberg.Reference("s"), ""),
			} {
				if tasks, err := s.Table("facts").Tasks(t.Context(), filter); err != nil || len(tasks) != 1 {
					t.Errorf("%s finds %d files (%v)", filter, len(tasks), err)
				}
			}
		})
	}
}

func TestTablesFollowTheContract(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {a: int, gone: string, d: decimal(9,2), st: {type: struct, fields: {x: int}}}\npartition: [a]")
	s.Ingest(1, 0, s.Write("1", `{"a":1,"gone":"g","d":1.5,"st":{"x":1}}`))
	const grown = "fields: {added: string, a: long, d: {type: decimal(20,2), optional: true}, st: {type: struct, fields: {y: {type: list, of: int}, x: long}}}\n"
	s.Contract(grown + "partition: [bucket(4, added)]")
	s.Ingest(1, 0, s.Write("2", `{"a":9000000000,"added":"n","st":{"x":2,"y":[3]}}`))
	want := []string{
		`{"a":1,"gone":"g","d":1.50,"st":{"x":1,"y":null},"added":null}`,
		`{"a":9000000000,"gone":null,"d":null,"st":{"x":2,"y":[3]},"added":"n"}`,
	}
	if got := s.Lines("facts"); !slices.Equal(got, want) {
		t.Errorf("the table holds %q", got)
	}
	s.Contract(grown + "partition: [a]")
	s.Ingest(0, 0, s.Path("2"))
	if spec := s.Table("facts").Spec(); spec.ID() != 0 {
		t.Errorf("going back to the first partitioning made the spec %d", spec.ID())
	}
	before := s.Table("facts").MetadataLocation()
	for body, text := range map[string]string{
		"fields: {new: int, a: string}":                                  "c.yaml:3: the column a of shop.facts is long, and Iceberg cannot change it to string",
		"fields: {p: decimal(9,2), q: decimal(20,2)}\npartition: [p, q]": "cannot write this partitioning",
		"fields: {a: int}":                                               "the column a of",
		"fields: {d: decimal(20,3)}":                                     "the column d of",
		"fields: {st: {type: struct, fields: {x: double}}}":              "the column st.x of",
		"fields: {st: {type: list, of: int}}":                            "is struct, and Iceberg cannot change it to list",
	} {
		s.Contract(body)
		s.Fails(2, text, "ingest", s.Path("1"))
	}
	if s.Table("facts").MetadataLocation() != before {
		t.Error("a refused contract changed the table")
	}
}

func TestAStreamKeepsItsTables(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	for _, tables := range []string{"{facts: shop.other, dead_letters: shop.dlq}", "{facts: shop.facts, dead_letters: elsewhere.dlq}"} {
		s.Write("c.yaml", "name: orders\ntables: "+tables+"\n"+harness.OrdersYAML)
		s.Fails(2, "c.yaml:2: the stream orders already lands in shop.facts", "ingest", s.Path("in"))
	}
}

func TestStreamsMayShareTables(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("a", harness.Orders(0, 10)))
	s.Write("c.yaml", strings.Replace(harness.TablesYAML, "orders", "other", 1)+harness.OrdersYAML)
	s.Ingest(9, 1, s.Write("b", harness.Orders(10, 20)))
	s.Replay(1, 0, "--all", "--jq", harness.AddUser)
	s.Contract(harness.OrdersYAML)
	s.Ingest(0, 0, s.Path("a"))
	s.Has("dlq", "status", "open", "recovered")
}

func TestTablesThatNoLongerFitTheLedgerStopTheRun(t *testing.T) {
	drop := func(name string) func(*harness.Fixture) {
		return func(s *harness.Fixture) { s.SQL("DELETE FROM iceberg_tables WHERE table_name = ?", name) }
	}
	rollBack := func(name string) func(*harness.Fixture) {
		return func(s *harness.Fixture) {
			s.Alter(name, func(tx *table.Transaction) error {
				return tx.RollbackToSnapshot(*s.Table(name).CurrentSnapshot().ParentSnapshotID)
			})
		}
	}
	for text, damage := range map[string]func(*harness.Fixture){
		"the table shop.facts was dropped":          drop("facts"),
		"the ledger shop.orders_ledger was dropped": drop("orders_ledger"),
		"the table shop.dlq was rolled back":        rollBack("dlq"),
		"the ledger was rolled back":                rollBack("orders_ledger"),
		"has format version 99": func(s *harness.Fixture) {
			s.Alter("orders_ledger", func(tx *table.Transaction) error {
				return tx.SetProperties(iceberg.Properties{ledger.FormatVersionKey: "99"})
			})
		},
	} {
		t.Run(text, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Ingest(9, 1, s.Write("in/a", harness.Orders(0, 10)))
			s.Ingest(9, 1, s.Write("in/b", harness.Orders(10, 20)))
			damage(s)
			before := len(s.Lines("facts"))
			s.Fails(1, text, "ingest", s.Path("in"))
			if len(s.Lines("facts")) != before {
				t.Error("events landed all the same")
			}
		})
	}
}

func TestANewerArchiveIsRefusedByName(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("warehouse/_archive/shop.orders/r/0000000000.segment", "sluice-archive 2\n")
	s.Fails(1, "0000000000.segment: it has archive format version 2", "ingest")
}

func TestMetadataStaysSmallOverManyCommits(t *testing.T) {
	s := harness.NewFixture(t)
	const commits = 130
	for n := range commits {
		s.Ingest(9, 1, s.Append("in", harness.Orders(10*n, 10*n+10)))
	}
	s.HoldsOrders(10*commits, false)
	facts := s.Table("facts")
	manifests, err := facts.Manifests()
	s.Must(err)
	all, err := os.ReadDir(lake.LocalPath(facts.Location()) + "/metadata")
	s.Must(err)
	versions := len(slices.DeleteFunc(all, func(f os.DirEntry) bool { return !strings.HasSuffix(f.Name(), ".json") }))
	got := fmt.Sprint(len(facts.Metadata().Snapshots()), versions, len(manifests) <= 16, len(s.Files("orders_ledger")) <= 16)
	if got != "100 21 true true" {
		t.Errorf("snapshots, versions, few manifests, few ledger files: %s", got)
	}
}

func TestABackfillOverManyDaysWritesAFileForEach(t *testing.T) {
	s := harness.NewFixture(t)
	var text strings.Builder
	for n := range 1500 {
		fmt.Fprintf(&text, `{"order_id":%d,"user_id":"u","total":1,"event_ts":%d}`+"\n", n, 1_000_000_000_000+n%500*86_400_000)
	}
	s.Ingest(1500, 0, s.Write("in", text.String()))
	if files := len(s.Files("facts")); files != 500 {
		t.Errorf("%d files for 500 days", files)
	}
}

func TestADryRunWritesNothing(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)), "--dry-run")
	s.Replay(0, 0) // nor does a replay, where nothing was ingested
	if _, err := os.Stat(s.Path("warehouse")); err == nil {
		t.Error("there is a warehouse")
	}
}

func TestAWarehouseThatWasMovedOrCopiedIsNamedWithACommandThatMendsIt(t *testing.T) {
	for _, how := range []string{"moved", "copied"} {
		for _, catalog := range [][]string{nil, {"--catalog", "hadoop"}} {
			s := harness.NewFixture(t)
			s.Ingest(9, 1, append(catalog, s.Write("in", harness.Orders(0, 10)))...)
			s.Must(os.CopyFS(s.Path("it's here"), os.DirFS(s.Path("warehouse"))))
			if how == "moved" {
				s.Must(os.RemoveAll(s.Path("warehouse")))
			}
			s.UseWarehouse("it's here")
			s.Deployment = append(s.Deployment, catalog...)
			_, said := s.Command(1, "replay")
			_, command, _ := strings.Cut(said, "run: ")
			if !strings.Contains(said, "the warehouse was "+how) || exec.CommandContext(t.Context(), "sh", "-c", command).Run() != nil {
				t.Fatalf("it said %s", said)
			}
			s.Ingest(9, 1, s.Append("in", harness.Orders(10, 20)))
			s.Replay(2, 0, "--all", "--jq", harness.AddUser)
			s.Maintain()
			s.Command(0, "audit", s.Path("in"), "--deep")
		}
	}
}
