package integration

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
)

// update commits to a table's metadata as another engine would.
func update(s *harness.Fixture, name string, updates ...table.Update) {
	s.Helper()
	catalog, err := lake.NewEmbedded(s.Config.Warehouse)
	s.Must(err)
	_, _, err = catalog.CommitTable(s.Context(), table.Identifier{s.Namespace, name}, nil, updates)
	s.Must(errors.Join(err, catalog.(io.Closer).Close()))
}

func TestAnIdentifierFieldStaysRequired(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long, name: string}")
	s.Ingest(0, 0)
	schema := s.Table("facts").Schema()
	update(s, "facts", table.NewAddSchemaUpdate(iceberg.NewSchemaWithIdentifiers(1, []int{1}, schema.Fields()...)),
		table.NewSetCurrentSchemaUpdate(-1))
	before := s.Stored("")
	for _, fields := range []string{"{id: {type: long, optional: true}, name: string, more: int}", "{name: string}"} {
		s.Contract("fields: " + fields)
		s.Fails(2, "is an identifier field", "ingest", s.Write("in", `{"id":1,"name":"a","more":2}`))
	}
	if !slices.Equal(before, s.Stored("")) {
		t.Error("a refused run wrote something")
	}
	s.Contract("fields: {id: long}")
	s.Ingest(1, 0, s.Path("in"))
}

func TestMetricsModesHoldForEveryWrite(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {ssn: string, name: string, city: string, n: long}")
	s.SetProperties(iceberg.Properties{
		"write.metadata.metrics.default": "none", "write.metadata.metrics.column.name": "counts",
		"write.metadata.metrics.column.city": "truncate(2)", "write.metadata.metrics.column.n": "full",
	})
	const event = `{"ssn":"000-00-1234","name":"Joanna","city":"Lisbon","n":7}` + "\n"
	check := func(name string) {
		t.Helper()
		for _, task := range s.Files(name) {
			lower, counts := task.File.LowerBoundValues(), task.File.ValueCounts()
			if len(lower) != 2 || string(lower[3]) != "Li" || lower[4][0] != 7 || len(counts) != 3 {
				t.Errorf("%s has the bounds %v and the counts %v", name, lower, counts)
			}
		}
	}
	s.Ingest(1, 0, s.Append("in", event))
	s.Ingest(1, 0, s.Append("in", event))
	check("facts")
	if ledger := fmt.Sprint(s.Lines("orders_ledger")); strings.Contains(ledger, "MDAwLTAwLTEyMzQ") || strings.Contains(ledger, "Sm9hbm5h") {
		t.Errorf("the ledger has bounds that the table hides: %s", ledger)
	}
	if s.Maintain().Merged != 2 {
		t.Error("nothing was merged")
	}
	check("facts")
	s.Command(0, "rebuild")
	check("facts_rebuilt")
}

func TestATablesWritePropertiesAreHonouredOrNamed(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {order_id: long}")
	s.SetProperties(iceberg.Properties{
		"write.parquet.compression-codec": "gzip", "write.target-file-size-bytes": "4000", "write.object-storage.enabled": "true",
		"write.parquet.bloom-filter-enabled.column.order_id": "true",
	})
	p := s.Start("ingest", s.Write("in", harness.Orders(0, 20_000)))
	s.Exits(p, 0)
	if strings.Count(p.Said.String(), "without regard to write.parquet.bloom-filter-enabled.column.order_id") != 1 {
		t.Errorf("it said %s", &p.Said)
	}
	files := s.Files("facts")
	if len(files) < 4 || len(s.Lines("facts")) != 20_000 {
		t.Fatalf("%d files", len(files))
	}
	path := strings.TrimPrefix(files[0].File.FilePath(), "file://")
	reader, err := file.OpenParquetFile(path, false)
	s.Must(err)
	defer reader.Close()
	chunk, err := reader.MetaData().RowGroup(0).ColumnChunk(0)
	s.Must(err)
	if _, folders, _ := strings.Cut(path, "/facts/data/"); chunk.Compression() != compress.Codecs.Gzip || strings.Count(folders, "/") != 4 {
		t.Errorf("%s is in %s", path, chunk.Compression())
	}
}

func TestRetentionOfTheMainBranchComesFirst(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "retention: {snapshots: 1s}")
	s.IngestInSteps(4)
	head := s.Table("facts").CurrentSnapshot().SnapshotID
	update(s, "facts", table.NewSetSnapshotRefUpdate(table.MainBranch, head, table.BranchRef, -1, 3_600_000, -1))
	time.Sleep(1100 * time.Millisecond)
	s.Maintain()
	if facts, letters := len(s.Table("facts").Metadata().Snapshots()), len(s.Table("dlq").Metadata().Snapshots()); facts != 5 ||
		letters > 2 {
		t.Errorf("the fact table has %d snapshots, and the dead-letter table %d", facts, letters)
	}
}

func TestAValueThatItsPartitionCannotHoldIsADeadLetter(t *testing.T) {
	events := fmt.Sprintf(`{"i":%d,"l":0}`+"\n"+`{"i":0,"l":%d}`+"\n"+`{"i":-2147483640,"l":-9223372036854775800}`+"\n",
		math.MinInt32, math.MinInt64)
	s := harness.NewFixture(t)
	s.Contract("fields: {i: int, l: long}\npartition: ['truncate(10, i)', 'truncate(10, l)']")
	s.Ingest(1, 2, s.Write("a", events))
	s.Contract("fields: {i: int, l: long}") // the table keeps its partitioning
	s.Ingest(1, 2, s.Write("b", "\n"+events))
	for _, line := range s.Lines("dlq") {
		if !strings.Contains(line, `"code":"range"`) {
			t.Errorf("a dead letter is %s", line)
		}
	}
}

func TestChangesToATableAreToldAndARenameIsWarnedOf(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {old: string, n: int}")
	s.Ingest(1, 0, s.Write("in", `{"old":"a","n":1}`+"\n"))
	s.Contract("fields: {renamed: {type: string, from: old}, n: long}")
	dry, _ := s.Command(0, "ingest", s.Path("in"), "--dry-run")
	p := s.Start("ingest", s.Path("in"))
	s.Exits(p, 0)
	for _, said := range []string{dry, p.Said.String()} {
		for _, want := range []string{
			"add the column renamed (string)", "widen the column n from int to long",
			"make the column old optional", "a rename of old to renamed",
		} {
			if strings.Count(said, want) != 1 {
				t.Errorf("%q is not once in %s", want, said)
			}
		}
	}
	if again, _ := s.Command(0, "ingest", s.Path("in"), "--dry-run"); strings.Contains(again, "column") {
		t.Errorf("with nothing to change, it said %s", again)
	}
}

func TestATableUpgradedToFormat3StopsTheStreamBeforeAnEntryAndRebuildLeadsOut(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Append("in", harness.Orders(10, 20))
	_, err := s.Intercepted(s.Before("close", "facts", func(string) { update(s, "facts", table.NewUpgradeFormatVersionUpdate(3)) }),
		0, s.IngestJob)
	if err == nil || !strings.Contains(err.Error(), "format 3") || s.LedgerSum("events") != 10 {
		t.Fatalf("the run ended with %v, and the ledger has %d events", err, s.LedgerSum("events"))
	}
	s.Fails(2, "sluice rebuild", "ingest", s.Path("in"))
	s.Command(0, "rebuild")
	s.Write("c.yaml", harness.RebuiltYAML+harness.OrdersYAML)
	s.Ingest(9, 1, s.Path("in"))
	if n := len(s.Lines("facts_rebuilt")); n != 18 {
		t.Errorf("%d facts", n)
	}
}

func TestManyPartitionsEachGetOneFile(t *testing.T) {
	const hours = 3000
	s := harness.NewFixture(t)
	s.Contract("fields: {t: timestamp, wide: {type: struct, optional: true, fields: {" + manyFields(40) + "}}}\npartition: [hours(t)]")
	var events strings.Builder
	for n := range 2 * hours {
		fmt.Fprintf(&events, `{"t":%d}`+"\n", 1_600_000_000_000+n%hours*3_600_000)
	}
	s.Ingest(2*hours, 0, s.Write("in", events.String()))
	if files := s.Files("facts"); len(files) != hours {
		t.Errorf("%d files", len(files))
	}
}

func manyFields(n int) string {
	fields := make([]string, n)
	for i := range fields {
		fields[i] = fmt.Sprintf("f%d: {type: long, optional: true}", i)
	}
	return strings.Join(fields, ", ")
}

func TestEveryTypeOfAnotherEngineSurvivesAMergeAndAnErasure(t *testing.T) {
	s := harness.NewFixture(t)
	types := iceberg.PrimitiveTypes
	layout := tables.Layout{Fields: []iceberg.NestedField{
		tables.Optional("who", types.String), tables.Optional("f", types.Float32), tables.Optional("u", types.UUID),
		tables.Optional("t", types.Time), tables.Optional("x", iceberg.FixedTypeOf(2)), tables.Optional("local", types.Timestamp),
	}}
	s.Must(os.MkdirAll(s.Path("warehouse"), 0o777))
	s.Must(s.Lake().Create(s.Context(), "shop.facts", layout, nil))
	w, err := s.Table("facts").NewWriter(layout)
	s.Must(err)
	vectors := column.ForFields(layout.Fields)
	for i, who := range []string{"ann1", "bob2", "cy3"} {
		vectors[0].AppendString(who)
		vectors[1].AppendDouble([]float64{0, 1.5, math.NaN()}[i])
		vectors[2].AppendString("0123456789abcde" + who[:1])
		vectors[3].AppendInt(3_600_000_001)
		vectors[4].AppendString("\xff" + who[:1])
		vectors[5].AppendInt(-1)
	}
	s.Must(w.Append(vectors, 3))
	files, err := w.Close()
	s.Must(err)
	s.Must(s.Table("facts").Commit(s.Context(), lake.Change{Add: files}))
	theirs := s.Lines("facts")
	s.Contract("fields: {who: string}")
	s.Ingest(1, 0, s.Write("in", `{"who":"ann1"}`+"\n"))
	if s.Maintain().Merged != 2 {
		t.Error("nothing was merged")
	}
	s.Command(0, "erase", "--where", "who=ann1", "--reason", "asked")
	if got := s.Lines("facts"); !slices.Equal(got, theirs[1:]) {
		t.Errorf("the table has %q, not %q", got, theirs[1:])
	}
	if kept := s.Files("facts")[0].File; kept.NaNValueCounts()[2] != 1 || string(kept.UpperBoundValues()[2]) != "\x00\x00\xc0\x3f" {
		t.Errorf("NaN is counted as %v, and the bound is %x", kept.NaNValueCounts(), kept.UpperBoundValues()[2])
	}
}
