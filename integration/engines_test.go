//go:build integration

package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

var allTables = []string{"facts", "dlq", "orders_ledger"}

func TestWithDuckDBAllTablesReadTheSame(t *testing.T) {
	s := harness.NewFixture(t)
	s.LandEveryType()
	for _, name := range allTables {
		s.SameRows(duckdb(s, name), s.Lines(name))
	}
	s = harness.NewFixture(t)
	query, want := s.LandManyRows()
	s.SameRows(duckdb(s, "facts", query), []string{want})
	s.SameRows(pyiceberg(s, "shop.facts", "n < 20 or n > 99980"), slices.DeleteFunc(s.Lines("facts"), func(line string) bool {
		n, _ := s.Decode(line)["n"].(json.Number).Int64()
		return n >= 20 && n <= 99980
	}))
}

// readsGrown has a reader read tables whose older files lack columns and fields of structs, or have them under another name.
func readsGrown(s *harness.Fixture, read func(name string) []string) {
	const routes = "unknown: add\nroute: {by: type, others: 'shop.{route}'}\n"
	s.Routed(routes + "fields: {id: long, name: string}")
	s.Ingest(2,
		0, s.Append("in", `{"type":"a","id":1,"name":"x","o":{"s":"s"},"items":[{"sku":"a"}]}`+"\n"+`{"type":"b","id":2,"name":"y"}`+"\n"))
	s.Routed(routes + "fields: {id: long, title: {type: string, renamed_from: name}}")
	s.Ingest(2, 0, s.Append("in", `{"type":"a","id":3,"title":"z","o":{"n":1.5,"tags":["t"]},"items":[{"gift":true}],"at":"2024-05-01T10:00:00Z"}
{"type":"b","id":4,"title":"w","user_id":9007199254740993}
`))
	s.SameRows(read("a"), []string{
		`{"id":1,"title":"x","type":"a","o":{"s":"s","n":null,"tags":null},"items":[{"sku":"a","gift":null}],"at":null}`,
		`{"id":3,"title":"z","type":"a","o":{"s":null,"n":1.5,"tags":["t"]},"items":[{"sku":null,"gift":true}],"at":"2024-05-01T10:00:00Z"}`,
	})
	s.SameRows(read("b"),
		[]string{`{"id":2,"title":"y","type":"b","user_id":null}`, `{"id":4,"title":"w","type":"b","user_id":9007199254740993}`})
}

func TestWithDuckDBGrownTablesReadTheSame(t *testing.T) {
	s := harness.NewFixture(t)
	readsGrown(s, func(name string) []string { return duckdb(s, name) })
}

func TestWithDuckDBAndPyIcebergDeletesApplyUnderEveryPartition(t *testing.T) {
	for _, partition := range harness.EveryPartition {
		s := harness.NewFixture(t)
		s.Contract(harness.EveryTypeYAML + "current: {table: shop.now, key: i, partition: " + partition + "}")
		for range 2 {
			s.Ingest(3, 1, s.Append("in", harness.EveryTypeEvents))
		}
		s.SameRows(duckdb(s, "now"), harness.EveryTypeFacts)
		s.SameRows(pyiceberg(s, "shop.now"), asPyIcebergReads(harness.EveryTypeFacts))
	}
}

func duckdb(s *harness.Fixture, name string, query ...string) []string {
	args := append([]string{"-B", "python/read_duckdb.py", s.Table(name).MetadataLocation()}, query...)
	reader := exec.CommandContext(s.Context(), harness.Tool(s.T, "engines/bin/python"), args...)
	reader.Env = append(os.Environ(), "HOME="+s.Dir)
	return slices.Collect(strings.Lines(outputOf(s, reader)))
}

// spark is a shell on one stream's warehouse.
type spark struct {
	*harness.Fixture
	in  io.Writer
	out *bufio.Scanner
}

// try returns a statement's rows, or one line that begins with ERROR.
func (s spark) try(statement string) (rows []string) {
	_, err := fmt.Fprintln(s.in, statement)
	s.Must(err)
	for s.out.Scan() && s.out.Text() != "" {
		rows = append(rows, s.out.Text())
	}
	return rows
}

func (s spark) sql(statement string, args ...any) []string {
	s.Helper()
	rows := s.try(fmt.Sprintf(statement, args...))
	if len(rows) > 0 && strings.HasPrefix(rows[0], "ERROR") {
		s.Fatalf("%s: %s", statement, rows[0])
	}
	return rows
}

const (
	compact       = "CALL system.rewrite_data_files(table => 'shop.%s', options => map('rewrite-all', 'true'))"
	expire        = "CALL system.expire_snapshots(table => 'shop.%s', older_than => TIMESTAMP '2200-01-01 00:00:00', retain_last => 1)"
	removeOrphans = "CALL system.remove_orphan_files(table => 'shop.%s')"
	mergeOnRead   = "ALTER TABLE shop.dlq SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"
)

// startSpark returns what turns its shell to a stream's warehouse.
func startSpark(server *harness.Fixture) func(*harness.Fixture) spark {
	script, err := filepath.Abs("python/spark_shell.py")
	server.Must(err)
	shell := exec.Command(harness.Tool(server.T, "engines/bin/python"), "-B",
		script, jars(server, "spark")) //nolint:noctx // it ends with its input
	shell.Dir, shell.Env = server.Dir, append(os.Environ(), "TZ=UTC", "SPARK_LOCAL_IP=127.0.0.1", "PYSPARK_PYTHON="+shell.Path)
	in, err := shell.StdinPipe()
	server.Must(err)
	out, err := shell.StdoutPipe()
	server.Must(err)
	server.Must(shell.Start())
	server.Cleanup(func() { _, _ = in.Close(), shell.Wait() })
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, 16<<20)
	return func(s *harness.Fixture) spark {
		own := spark{s, in, lines}
		own.sql("%s", s.Path("warehouse"))
		return own
	}
}

func TestWithSpark(t *testing.T) {
	sparkOn := startSpark(harness.NewFixture(t))
	for name, check := range map[string]func(spark){
		"all tables read the same": readsTheSame,
		"grown tables read the same": func(s spark) {
			readsGrown(s.Fixture, func(name string) []string { return s.sql("SELECT * FROM shop.%s", name) })
		},
		"a current state is read and compacted": compactsACurrentState,
		"all encodings read the same":           readsAllEncodings,
		"upkeep runs beside ingest and replay":  upkeepBeside,
		"compaction comes between decision and apply": func(s spark) {
			s.between(0, fmt.Sprintf(compact, "dlq"), fmt.Sprintf(expire, "dlq"))
		},
		"a delete comes between decision and apply": func(s spark) { s.between(1, "DELETE FROM shop.dlq WHERE source_offset = 0") },
		"a delete file comes between decision and apply": func(s spark) {
			s.between(1, mergeOnRead, "DELETE FROM shop.dlq WHERE source_offset = 0")
		},
		"a deleted dead letter stays deleted":           deletedStaysDeleted,
		"orphan cleanup spares what sluice needs":       orphanCleanup,
		"a shared table goes on, a rolled-back one not": sharedAndRolledBack,
		"a table migrated from Hive keeps its values":   migratedFromHive,
		"its own types and deletes survive a rewrite":   sparksOwnTable,
	} {
		t.Run(name, func(t *testing.T) { check(sparkOn(harness.NewFixture(t))) })
	}
}

func compactsACurrentState(s spark) {
	s.Contract(harness.StatesYAML)
	for k := range 4 {
		s.Ingest(90, 10, s.Append("in", harness.States(100*k, 100*k+100)))
		s.HoldsStates(100*k+100, false)
		s.SameRows(s.sql("SELECT * FROM shop.now"), s.Lines("now"))
		switch k {
		case 1:
			s.sql(compact, "now")
			s.sql(compact, "facts")
		case 2:
			s.sql("CALL system.rewrite_position_delete_files(table => 'shop.now', options => map('rewrite-all', 'true'))")
		}
	}
	s.Balances()
}

func readsTheSame(s spark) {
	s.LandEveryType()
	for _, name := range allTables {
		s.SameRows(s.sql("SELECT * FROM shop.%s", name), s.Lines(name))
	}
	s.SameRows(s.sql("SELECT i FROM shop.facts WHERE s = '' AND ts < '1970-01-01' OR s LIKE 'Zo%%' AND medium > 1"),
		[]string{`{"i":-2147483648}`, `{"i":2147483647}`})
}

func readsAllEncodings(s spark) {
	query, want := s.LandManyRows()
	s.SameRows(s.sql("%s", strings.Replace(query, "FROM ", "FROM shop.", 1)), []string{want})
	// This value is in no dictionary, by which Spark must not rule its file out.
	s.SameRows(s.sql("SELECT n FROM shop.facts WHERE later = '19999'"), []string{`{"n":99999}`})
}

func upkeepBeside(s spark) {
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	follower := s.Start("ingest", s.Path("in"), "--follow", "--commit-every", "1s")
	sent, done := 10, map[string]int{}
	statements := []string{"DELETE FROM shop.dlq WHERE status = 'recovered'"}
	for _, name := range allTables {
		statements = append(statements, fmt.Sprintf(compact, name), fmt.Sprintf(expire, name), fmt.Sprintf(removeOrphans, name))
	}
	for round := 0; round < 2 || len(done) < len(statements); round++ {
		for _, statement := range statements {
			s.Append("in", harness.Orders(sent, sent+50))
			sent += 50
			replay := s.Start("replay", "--all", "--jq", harness.AddUser)
			if rows := s.try(statement); len(rows) == 0 || !strings.HasPrefix(rows[0], "ERROR") {
				done[statement]++
			} else if round == 5 { // it may lose a race, but not each one
				s.Fatalf("%s: %s", statement, rows[0])
			}
			s.Exits(replay, 0)
		}
		s.sql(mergeOnRead)
	}
	s.Stops(follower, "Ingested")
	s.Ingest(0, 0, s.Path("in"))
	s.Report("replay", "--all", "--jq", harness.AddUser)
	s.SameRows(s.sql(
		"SELECT count(*) AS n, count(DISTINCT order_id) AS orders, (SELECT count(*) FROM shop.dlq WHERE status = 'open') AS open FROM shop.facts"),
		[]string{fmt.Sprintf(`{"n":%d,"orders":%[1]d,"open":0}`, sent)})
}

// between runs statements, which delete so many rows, after a replay's entry is in the ledger and before it is in the dead-letter table.
func (s spark) between(deleted int, statements ...string) {
	s.Ingest(18, 2, s.Write("in", harness.Orders(0, 20)))
	s.Ingest(9, 1, s.Append("in", harness.Orders(20, 30)))
	_, err := s.Intercepted(s.Before("commit", "dlq", func(string) {
		for _, statement := range statements {
			s.sql("%s", statement)
		}
	}), time.Minute, s.ReplayJob)
	s.Must(err)
	s.Replay(0, 0, "--all", "--jq", harness.AddUser)
	s.SameRows(s.sql("SELECT status FROM shop.dlq"), slices.Repeat([]string{`{"status":"recovered"}`}, 3-deleted))
	s.SameRows(s.sql("SELECT count(*) AS n, count(DISTINCT order_id) AS orders FROM shop.facts"), []string{`{"n":30,"orders":30}`})
}

func deletedStaysDeleted(s spark) {
	s.Ingest(27, 3, s.Write("in", harness.Orders(0, 30)))
	s.sql(mergeOnRead)
	s.sql("DELETE FROM shop.dlq WHERE source_offset = 0")
	s.Replay(2, 0, "--all", "--jq", harness.AddUser)
	s.SameRows(s.sql("SELECT count(*) AS n FROM shop.dlq"), []string{`{"n":2}`})
}

func orphanCleanup(s spark) {
	s.Contract(harness.OrdersYAML + "max_record_bytes: 200")
	s.Stdin = strings.Replace(harness.Orders(0, 10), "{", "{"+strings.Repeat(" ", 500), 1)
	s.Ingest(9, 1, "-")
	orphan, lastWeek := s.Write("warehouse/shop/facts/data/orphan.parquet", "x"), time.Now().AddDate(0, 0, -7)
	s.Must(filepath.WalkDir(s.Path("warehouse"), func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, lastWeek, lastWeek)
	}))
	s.Write("in", harness.Orders(10, 20))
	s.Contract(harness.OrdersYAML)
	s.Ingest(0, 0)
	_, err := s.Intercepted(s.Before("commit", "facts", func(string) { // the entry's files are in no snapshot yet
		for _, name := range allTables {
			s.sql(removeOrphans, name)
		}
	}), time.Minute, s.IngestJob)
	s.Must(err)
	if _, err := os.Stat(orphan); err == nil {
		s.Error("Spark removed no orphan")
	}
	s.Replay(2, 0, "--all", "--jq", harness.AddUser)
	s.HoldsOrders(20, true)
}

func sharedAndRolledBack(s spark) {
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	first := s.Table("facts").CurrentSnapshot().SnapshotID
	s.sql("INSERT INTO shop.facts VALUES (-1, 'other', 1, TIMESTAMP '2024-01-01 00:00:00')")
	s.Ingest(9, 1, s.Append("in", harness.Orders(10, 20)))
	s.SameRows(s.sql("SELECT count(*) AS n FROM shop.facts"), []string{`{"n":19}`})
	last := s.Table("facts").CurrentSnapshot().SnapshotID
	s.sql("CALL system.rollback_to_snapshot('shop.facts', %dL)", first)
	s.Fails(1, fmt.Sprintf("make its snapshot %d current again", last), "ingest", s.Append("in", harness.Orders(20, 30)))
	s.sql("CALL system.set_current_snapshot('shop.facts', %dL)", last)
	s.Ingest(9, 1, s.Path("in"))
	s.sql("DROP TABLE shop.orders_ledger")
	s.Fails(1, "the ledger shop.orders_ledger was dropped", "ingest", s.Path("in"))
}

// migratedFromHive has files with no field ids, no partition column, and timestamps in INT96.
func migratedFromHive(s spark) {
	s.Contract("fields: {id: long, country: string}")
	s.Must(s.Lake().Create(s.Context(), "shop.other", schemas.DeadLetters(), nil)) // it makes the catalog and the namespace
	s.sql("CREATE TABLE shop.facts (id BIGINT, at TIMESTAMP, country STRING) USING iceberg PARTITIONED BY (country)")
	for id := range 3 {
		s.sql("INSERT OVERWRITE DIRECTORY '%s' USING parquet SELECT CAST(%d AS BIGINT) AS id, TIMESTAMP '2500-01-02 03:04:05.678' AS at",
			s.Path(fmt.Sprintf("hive%d/country=%s", id, []string{"DE", "DE", "FR"}[id])), id)
		s.sql("CALL system.add_files(table => 'shop.facts', source_table => '`parquet`.`%s`')", s.Path(fmt.Sprint("hive", id)))
	}
	s.Ingest(1, 0, s.Write("in", `{"id":3,"country":"DE"}`))
	before := s.sql("SELECT * FROM shop.facts WHERE country = 'DE'")
	if r := s.Maintain(); r.Merged != 3 || len(before) != 3 {
		s.Fatalf("%+v of %q", r, before)
	}
	s.Command(0, "erase", "--where", "country=FR", "--reason", "asked")
	s.SameRows(s.sql("SELECT * FROM shop.facts"), before)
}

func sparksOwnTable(s spark) {
	s.Contract("fields: {id: long, who: string}")
	s.Must(s.Lake().Create(s.Context(), "shop.other", schemas.DeadLetters(), nil))
	s.sql("CREATE TABLE shop.facts (id INT, who STRING, f FLOAT, local TIMESTAMP_NTZ, m MAP<INT, ARRAY<FLOAT>>, gone INT) USING iceberg " +
		"TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'write.parquet.compression-codec' = 'snappy')")
	for id, who := range []string{"ann1", "bob2", "cy3"} {
		s.sql("INSERT INTO shop.facts SELECT %d + 10 * id, '%s', 1.5, TIMESTAMP_NTZ '2024-01-02 03:04:05', map(1, array(2.5F, NULL)), 1 FROM range(0, 2, 1, 1)", id, who)
	}
	s.sql("DELETE FROM shop.facts WHERE id = 11")
	s.sql("ALTER TABLE shop.facts RENAME COLUMN f TO g")
	s.sql("ALTER TABLE shop.facts DROP COLUMN gone")
	s.sql("ALTER TABLE shop.facts ADD COLUMN gone STRING")
	s.Ingest(1, 0, s.Write("in", `{"id":5000000000,"who":"di4"}`))
	const query = "SELECT id, who, CAST(g AS STRING) AS g, CAST(local AS STRING) AS local, to_json(m) AS m, gone FROM shop.facts"
	before := s.sql(query + " WHERE who <> 'ann1'")
	if r := s.Maintain(); r.Merged == 0 || len(before) != 4 {
		s.Fatalf("%+v of %q", r, before)
	}
	s.Command(0, "erase", "--where", "who=ann1", "--reason", "asked")
	s.SameRows(s.sql(query), before)
}

func TestWithFlinkSQLsTablesSluiceTakesOver(t *testing.T) {
	s := harness.NewFixture(t)
	s.UseCatalog("hadoop", s.Path("lake"))
	s.Namespace = "shop"
	contract, err := os.ReadFile("../examples/orders/contract.yaml")
	s.Must(err)
	s.Write("c.yaml", string(contract))
	example, err := os.ReadFile("../examples/from-flink/job.sql")
	s.Must(err)
	job := strings.ReplaceAll(string(example), "file://", "file://"+s.Dir)
	flinkSQL := func(text string) string {
		return outputOf(s, exec.CommandContext(t.Context(), "servers/flinksql.sh", s.Write("job.sql", text)))
	}
	s.Write("orders.jsonl", strings.ReplaceAll(harness.Orders(0, 20), `"total"`, `"total_value"`))
	flinkSQL(job)

	s.Replay(0, 2, "--dry-run")
	b := console(s).browse()
	b.open("/")
	b.sees("a.card", "2 open")
	s.Says(0, []string{"3 open dead letters"}, "ingest",
		s.Write("in", strings.ReplaceAll(harness.Orders(20, 30), `"total"`, `"total_value"`)))
	b.click("a.card")
	b.sees(".figures", "Open dead letters\n3")
	b.sees("#replay-all", "Replay all 3")
	s.Replay(3, 0, "--all", "--jq", harness.AddUser)
	s.Has("dlq_order_completed", "status", "recovered", "recovered", "recovered")
	if tasks := s.Files("fact_order_ingested"); !slices.ContainsFunc(tasks, func(task lake.Task) bool {
		return strings.Contains(task.File.FilePath(), "2023-11-14")
	}) {
		t.Error("no new file is in a day's partition")
	}
	catalog, _, _ := strings.Cut(job, "\n")
	said := flinkSQL(catalog + `

SELECT CONCAT_WS('/', CAST(COUNT(*) AS STRING), CAST(COUNT(DISTINCT order_id) AS STRING), CAST(COUNT(DISTINCT event_time) AS STRING), CAST(SUM(total_value) AS STRING))
FROM lake.shop.fact_order_ingested;
`)
	if !strings.Contains(said, "30/30/2/375.00") {
		t.Errorf("Flink reads:\n%s", said)
	}
}

func TestWithFourEnginesTheGuidesFirstQueries(t *testing.T) {
	s := harness.NewFixture(t)
	program, err := os.Executable()
	s.Must(err)
	demo := exec.Command("examples/demo.sh", program, s.Path("build/demo"))
	demo.Dir, demo.Env = "..", append(os.Environ(), harness.AsSluice+"=1")
	outputOf(s, demo)
	// A kill can leave a file of a later version that was never committed. This one has no rows.
	first, err := filepath.Glob(s.Path("build/demo/shop/fact_order_ingested/metadata/00000-*"))
	s.Must(err)
	s.Must(os.Link(first[0], strings.Replace(first[0], "00000-", "00099-", 1)))
	guide, err := os.ReadFile("../docs/guides/query.md")
	s.Must(err)
	script, err := filepath.Abs("python/first_query.py")
	s.Must(err)
	lines := regexp.MustCompile("```(?:sql|python)\n(.*)").FindAllStringSubmatch(string(guide), -1)
	for i, engine := range []struct {
		environment string
		args, want  []string
	}{
		{"engines", []string{script, "duckdb"}, []string{"12", demoTotal}},
		{"venv", []string{script, "clickhouse"}, []string{"12", demoTotal}},
		{"venv", []string{"-c"}, []string{"12", demoTotal}},
		{"venv", []string{"-c"}, []string{"order_id: [[", "total_value: [["}},
	} {
		command := exec.Command(harness.Tool(t, engine.environment+"/bin/python"),
			slices.Concat([]string{"-B"}, engine.args, lines[i][1:])...)
		command.Dir = s.Dir
		printed := outputOf(s, command)
		for _, want := range engine.want {
			if !strings.Contains(printed, want) || strings.Contains(printed, "[[]]") {
				t.Errorf("%s printed %s", lines[i][1], printed)
			}
		}
	}
}

// demoTotal is the sum over the 12 orders that the demo lands.
const demoTotal = "1037.87"
