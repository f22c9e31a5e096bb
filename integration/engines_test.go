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
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

// landEveryType fills all three tables, with a column that older files lack.
func (s *fixture) landEveryType() {
	s.contract(everyTypeYAML + "partition: [days(ts), bucket(3, s)]")
	s.ingest(3, 2, s.write("in", everyTypeEvents+"\xff\x00\n"))
	s.contract(everyTypeYAML + "lineage: true")
	s.replay(1, 1, "--all", "--jq", ".i = 0")
}

// landManyRows fills pages enough for every way that they are encoded, and returns the facts' digest in SQL.
func (s *fixture) landManyRows() (query, want string) {
	const n = 100_000
	s.contract("fields: {n: long, id: string, kind: {type: string, optional: true}, later: string, amount: 'decimal(9,2)', same: long}")
	var text strings.Builder
	var ids, kinds, later, amounts int
	for i := range n {
		kind := "null"
		if i%7 != 0 {
			kind, kinds = fmt.Sprintf(`"%d"`, i%5), kinds+i%5
		}
		fmt.Fprintf(&text, `{"n":%d,"id":"o-%09d","kind":%s,"later":"%d","amount":%d,"same":7}`+"\n", i, i*7919%n, kind, max(i-80_000, 0), i*31%500)
		ids, later, amounts = ids+i*7919%n*(i%3), later+max(i-80_000, 0), amounts+i*31%500
	}
	s.ingest(n, 0, s.write("many", text.String()))
	return "SELECT concat_ws(' ', sum(CAST(substr(id, 3) AS BIGINT) * mod(n, 3)), sum(CAST(kind AS BIGINT)), sum(CAST(later AS BIGINT)), sum(amount), sum(same)) AS digest FROM facts",
		fmt.Sprintf(`{"digest":"%d %d %d %d.00 %d"}`, ids, kinds, later, amounts, 7*n)
}

var allTables = []string{"facts", "dlq", "orders_ledger"}

func TestWithDuckDBAllTablesReadTheSame(t *testing.T) {
	s := newFixture(t)
	s.landEveryType()
	for _, name := range allTables {
		s.sameRows(s.duckdb(name), s.lines(name))
	}
	s = newFixture(t)
	query, want := s.landManyRows()
	s.sameRows(s.duckdb("facts", query), []string{want})
	s.sameRows(s.pyiceberg("shop.facts", "n < 20 or n > 99980"), slices.DeleteFunc(s.lines("facts"), func(line string) bool {
		n, _ := s.decode(line)["n"].(json.Number).Int64()
		return n >= 20 && n <= 99980
	}))
}

func (s *fixture) duckdb(name string, query ...string) []string {
	args := append([]string{"-B", "python/read_duckdb.py", s.table(name).MetadataLocation()}, query...)
	reader := exec.CommandContext(s.Context(), tool(s.T, "engines/bin/python"), args...)
	reader.Env = append(os.Environ(), "HOME="+s.dir)
	return slices.Collect(strings.Lines(s.output(reader)))
}

// spark is a shell on one stream's warehouse.
type spark struct {
	*fixture
	in  io.Writer
	out *bufio.Scanner
}

// try returns a statement's rows, or one line that begins with ERROR.
func (s spark) try(statement string) (rows []string) {
	_, err := fmt.Fprintln(s.in, statement)
	s.must(err)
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

func TestWithSpark(t *testing.T) {
	server := newFixture(t)
	script, err := filepath.Abs("python/spark_shell.py")
	server.must(err)
	shell := exec.Command(tool(t, "engines/bin/python"), "-B", script, server.jars("spark")) //nolint:noctx // it ends with its input
	shell.Dir, shell.Env = server.dir, append(os.Environ(), "TZ=UTC", "SPARK_LOCAL_IP=127.0.0.1", "PYSPARK_PYTHON="+shell.Path)
	in, err := shell.StdinPipe()
	server.must(err)
	out, err := shell.StdoutPipe()
	server.must(err)
	server.must(shell.Start())
	defer func() { _, _ = in.Close(), shell.Wait() }()
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, 16<<20)
	for name, check := range map[string]func(spark){
		"all tables read the same":                       readsTheSame,
		"all encodings read the same":                    readsAllEncodings,
		"upkeep runs beside ingest and replay":           upkeepBeside,
		"compaction comes between decision and apply":    func(s spark) { s.between(0, fmt.Sprintf(compact, "dlq"), fmt.Sprintf(expire, "dlq")) },
		"a delete comes between decision and apply":      func(s spark) { s.between(1, "DELETE FROM shop.dlq WHERE source_offset = 0") },
		"a delete file comes between decision and apply": func(s spark) { s.between(1, mergeOnRead, "DELETE FROM shop.dlq WHERE source_offset = 0") },
		"a deleted dead letter stays deleted":            deletedStaysDeleted,
		"orphan cleanup spares what sluice needs":        orphanCleanup,
		"a shared table goes on, a rolled-back one not":  sharedAndRolledBack,
		"a table migrated from Hive keeps its values":    migratedFromHive,
		"its own types and deletes survive a rewrite":    sparksOwnTable,
	} {
		t.Run(name, func(t *testing.T) {
			s := spark{newFixture(t), in, lines}
			s.sql("%s", s.path("warehouse"))
			check(s)
		})
	}
}

func readsTheSame(s spark) {
	s.landEveryType()
	for _, name := range allTables {
		s.sameRows(s.sql("SELECT * FROM shop.%s", name), s.lines(name))
	}
	s.sameRows(s.sql("SELECT i FROM shop.facts WHERE s = '' AND ts < '1970-01-01' OR s LIKE 'Zo%%' AND medium > 1"), []string{`{"i":-2147483648}`, `{"i":2147483647}`})
}

func readsAllEncodings(s spark) {
	query, want := s.landManyRows()
	s.sameRows(s.sql("%s", strings.Replace(query, "FROM ", "FROM shop.", 1)), []string{want})
	// This value is in no dictionary, by which Spark must not rule its file out.
	s.sameRows(s.sql("SELECT n FROM shop.facts WHERE later = '19999'"), []string{`{"n":99999}`})
}

func upkeepBeside(s spark) {
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	follower := s.start("ingest", s.path("in"), "--follow", "--commit-every", "1s")
	sent, done := 10, map[string]int{}
	statements := []string{"DELETE FROM shop.dlq WHERE status = 'recovered'"}
	for _, name := range allTables {
		statements = append(statements, fmt.Sprintf(compact, name), fmt.Sprintf(expire, name), fmt.Sprintf(removeOrphans, name))
	}
	for round := 0; round < 2 || len(done) < len(statements); round++ {
		for _, statement := range statements {
			s.append("in", orders(sent, sent+50))
			sent += 50
			replay := s.start("replay", "--all", "--jq", addUser)
			if rows := s.try(statement); len(rows) == 0 || !strings.HasPrefix(rows[0], "ERROR") {
				done[statement]++
			} else if round == 5 { // it may lose a race, but not each one
				s.Fatalf("%s: %s", statement, rows[0])
			}
			s.exits(replay, 0)
		}
		s.sql(mergeOnRead)
	}
	s.stops(follower, "Ingested")
	s.ingest(0, 0, s.path("in"))
	s.report("replay", "--all", "--jq", addUser)
	s.sameRows(s.sql("SELECT count(*) AS n, count(DISTINCT order_id) AS orders, (SELECT count(*) FROM shop.dlq WHERE status = 'open') AS open FROM shop.facts"),
		[]string{fmt.Sprintf(`{"n":%d,"orders":%[1]d,"open":0}`, sent)})
}

// between runs statements, which delete so many rows, after a replay's entry is in the ledger and before it is in the dead-letter table.
func (s spark) between(deleted int, statements ...string) {
	s.ingest(18, 2, s.write("in", orders(0, 20)))
	s.ingest(9, 1, s.append("in", orders(20, 30)))
	_, err := s.intercepted(s.before("commit", "dlq", func(string) {
		for _, statement := range statements {
			s.sql("%s", statement)
		}
	}), time.Minute, s.replayJob)
	s.must(err)
	s.replay(0, 0, "--all", "--jq", addUser)
	s.sameRows(s.sql("SELECT status FROM shop.dlq"), slices.Repeat([]string{`{"status":"recovered"}`}, 3-deleted))
	s.sameRows(s.sql("SELECT count(*) AS n, count(DISTINCT order_id) AS orders FROM shop.facts"), []string{`{"n":30,"orders":30}`})
}

func deletedStaysDeleted(s spark) {
	s.ingest(27, 3, s.write("in", orders(0, 30)))
	s.sql(mergeOnRead)
	s.sql("DELETE FROM shop.dlq WHERE source_offset = 0")
	s.replay(2, 0, "--all", "--jq", addUser)
	s.sameRows(s.sql("SELECT count(*) AS n FROM shop.dlq"), []string{`{"n":2}`})
}

func orphanCleanup(s spark) {
	s.contract(ordersYAML + "max_record_bytes: 200")
	s.stdin = strings.Replace(orders(0, 10), "{", "{"+strings.Repeat(" ", 500), 1)
	s.ingest(9, 1, "-")
	orphan, lastWeek := s.write("warehouse/shop/facts/data/orphan.parquet", "x"), time.Now().AddDate(0, 0, -7)
	s.must(filepath.WalkDir(s.path("warehouse"), func(path string, _ fs.DirEntry, _ error) error { return os.Chtimes(path, lastWeek, lastWeek) }))
	s.write("in", orders(10, 20))
	s.contract(ordersYAML)
	s.ingest(0, 0)
	_, err := s.intercepted(s.before("commit", "facts", func(string) { // the entry's files are in no snapshot yet
		for _, name := range allTables {
			s.sql(removeOrphans, name)
		}
	}), time.Minute, s.ingestJob)
	s.must(err)
	if _, err := os.Stat(orphan); err == nil {
		s.Error("Spark removed no orphan")
	}
	s.replay(2, 0, "--all", "--jq", addUser)
	s.holdsOrders(20, true)
}

func sharedAndRolledBack(s spark) {
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	first := s.table("facts").CurrentSnapshot().SnapshotID
	s.sql("INSERT INTO shop.facts VALUES (-1, 'other', 1, TIMESTAMP '2024-01-01 00:00:00')")
	s.ingest(9, 1, s.append("in", orders(10, 20)))
	s.sameRows(s.sql("SELECT count(*) AS n FROM shop.facts"), []string{`{"n":19}`})
	last := s.table("facts").CurrentSnapshot().SnapshotID
	s.sql("CALL system.rollback_to_snapshot('shop.facts', %dL)", first)
	s.fails(1, fmt.Sprintf("make its snapshot %d current again", last), "ingest", s.append("in", orders(20, 30)))
	s.sql("CALL system.set_current_snapshot('shop.facts', %dL)", last)
	s.ingest(9, 1, s.path("in"))
	s.sql("DROP TABLE shop.orders_ledger")
	s.fails(1, "the ledger shop.orders_ledger was dropped", "ingest", s.path("in"))
}

// migratedFromHive has files with no field ids, no partition column, and timestamps in INT96.
func migratedFromHive(s spark) {
	s.contract("fields: {id: long, country: string}")
	s.must(s.lake().Create(s.Context(), "shop.other", schemas.DeadLetters(), nil)) // it makes the catalog and the namespace
	s.sql("CREATE TABLE shop.facts (id BIGINT, at TIMESTAMP, country STRING) USING iceberg PARTITIONED BY (country)")
	for id := range 3 {
		s.sql("INSERT OVERWRITE DIRECTORY '%s' USING parquet SELECT CAST(%d AS BIGINT) AS id, TIMESTAMP '2500-01-02 03:04:05.678' AS at",
			s.path(fmt.Sprintf("hive%d/country=%s", id, []string{"DE", "DE", "FR"}[id])), id)
		s.sql("CALL system.add_files(table => 'shop.facts', source_table => '`parquet`.`%s`')", s.path(fmt.Sprint("hive", id)))
	}
	s.ingest(1, 0, s.write("in", `{"id":3,"country":"DE"}`))
	before := s.sql("SELECT * FROM shop.facts WHERE country = 'DE'")
	if r := s.maintain(); r.Merged != 3 || len(before) != 3 {
		s.Fatalf("%+v of %q", r, before)
	}
	s.run(0, "erase", "--where", "country=FR", "--reason", "asked")
	s.sameRows(s.sql("SELECT * FROM shop.facts"), before)
}

func sparksOwnTable(s spark) {
	s.contract("fields: {id: long, who: string}")
	s.must(s.lake().Create(s.Context(), "shop.other", schemas.DeadLetters(), nil))
	s.sql("CREATE TABLE shop.facts (id INT, who STRING, f FLOAT, local TIMESTAMP_NTZ, m MAP<INT, ARRAY<FLOAT>>, gone INT) USING iceberg " +
		"TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'write.parquet.compression-codec' = 'snappy')")
	for id, who := range []string{"ann1", "bob2", "cy3"} {
		s.sql("INSERT INTO shop.facts SELECT %d + 10 * id, '%s', 1.5, TIMESTAMP_NTZ '2024-01-02 03:04:05', map(1, array(2.5F, NULL)), 1 FROM range(0, 2, 1, 1)", id, who)
	}
	s.sql("DELETE FROM shop.facts WHERE id = 11")
	s.sql("ALTER TABLE shop.facts RENAME COLUMN f TO g")
	s.sql("ALTER TABLE shop.facts DROP COLUMN gone")
	s.sql("ALTER TABLE shop.facts ADD COLUMN gone STRING")
	s.ingest(1, 0, s.write("in", `{"id":5000000000,"who":"di4"}`))
	const query = "SELECT id, who, CAST(g AS STRING) AS g, CAST(local AS STRING) AS local, to_json(m) AS m, gone FROM shop.facts"
	before := s.sql(query + " WHERE who <> 'ann1'")
	if r := s.maintain(); r.Merged == 0 || len(before) != 4 {
		s.Fatalf("%+v of %q", r, before)
	}
	s.run(0, "erase", "--where", "who=ann1", "--reason", "asked")
	s.sameRows(s.sql(query), before)
}

func TestWithFlinkSQLsTablesSluiceTakesOver(t *testing.T) {
	s := newFixture(t)
	s.useCatalog("hadoop", s.path("lake"))
	s.namespace = "shop"
	contract, err := os.ReadFile("../examples/orders/contract.yaml")
	s.must(err)
	s.write("c.yaml", string(contract))
	example, err := os.ReadFile("../examples/from-flink/job.sql")
	s.must(err)
	job := strings.ReplaceAll(string(example), "file://", "file://"+s.dir)
	flinkSQL := func(text string) string {
		return s.output(exec.CommandContext(t.Context(), "servers/flinksql.sh", s.write("job.sql", text)))
	}
	s.write("orders.jsonl", strings.ReplaceAll(orders(0, 20), `"total"`, `"total_value"`))
	flinkSQL(job)

	s.replay(0, 2, "--dry-run")
	b := s.console().browse()
	b.open("/")
	b.sees("a.card", "2 open")
	s.says(0, []string{"3 open dead letters"}, "ingest", s.write("in", strings.ReplaceAll(orders(20, 30), `"total"`, `"total_value"`)))
	b.click("a.card")
	b.sees(".figures", "Open dead letters\n3")
	b.sees("#replay-all", "Replay all 3")
	s.replay(3, 0, "--all", "--jq", addUser)
	s.has("dlq_order_completed", "status", "recovered", "recovered", "recovered")
	if tasks := s.files("fact_order_ingested"); !slices.ContainsFunc(tasks, func(task lake.Task) bool { return strings.Contains(task.File.FilePath(), "2023-11-14") }) {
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
