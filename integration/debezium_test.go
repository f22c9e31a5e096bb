//go:build integration

package integration

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
)

// database is a server that Debezium reads. It has the tables of mirroredTables.
type database struct {
	// sql runs statements, and returns what they print.
	sql func(statements string) string
	// connector is its part of Debezium's settings.
	connector string
	// account spells the values of an account after its id and visits. rows selects a table's as JSON.
	account func(r *rand.Rand) string
	rows    func(table string) string
	// midway alters the accounts, and may ask for a snapshot.
	midway string
}

var mirroredTables = []string{"accounts", "items", "carts"}

const otherTables = `create table items (cart int, line smallint, sku varchar(20), primary key (cart, line));
create table carts (id varchar(20) primary key, total double precision);`

func TestWithDebezium(t *testing.T) {
	servers := harness.NewFixture(t)
	t.Setenv("KAFKA_PORT", harness.KafkaPort)
	servers.Script("servers/kafka.sh", "start")
	defer servers.Script("servers/kafka.sh", "stop")
	sparkOn := startSpark(servers)
	for name, start := range map[string]func(*harness.Fixture) database{"postgresql": postgreSQLToMirror, "mysql": mySQLToMirror} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			db := start(s)
			mirrorUnderKills(s, db, name)
			shell := sparkOn(s)
			for _, table := range mirroredTables {
				want := spelledAlike(s, harness.LinesOf(db.sql(db.rows(table))))
				for engine, got := range map[string][]string{
					"PyIceberg": pyiceberg(s, "shop."+table), "DuckDB": duckdb(s, table),
					"Spark": shell.sql("SELECT * FROM shop.%s", table),
				} {
					if got = spelledAlike(s, got); !slices.Equal(got, want) || len(want) == 0 {
						t.Errorf("%s reads %s as\n%.3000s\nand the database has\n%.3000s", engine, table, fmt.Sprint(got), fmt.Sprint(want))
					}
				}
			}
			s.Balances()
		})
	}
	t.Run("the example", func(t *testing.T) {
		s := harness.NewFixture(t)
		said := s.Script("../examples/debezium/demo.sh", os.Args[0], s.Path("warehouse"))
		if !strings.Contains(said, `{"id":1,"plan":"team","balance":49.90,"country":"NZ"}`) || !strings.Contains(said, "All agrees") {
			t.Errorf("the example said:\n%s", said)
		}
	})
}

// mirrorUnderKills changes the database while sluice is killed at random, and Debezium once. It ends once the mirror is equal.
func mirrorUnderKills(s *harness.Fixture, db database, prefix string) {
	const broker = "127.0.0.1:" + harness.KafkaPort
	r := rand.New(rand.NewPCG(15, 1))
	db.sql(workload(r, db, 100))
	settings := s.Write("connector.properties", db.connector+"\nname=shop\nskipped.operations=none\ntopic.prefix="+prefix+
		"\ntopic.creation.default.partitions=3\ntopic.creation.default.replication.factor=1\n")
	connect := func() *harness.Process {
		return s.Launch(exec.CommandContext(s.Context(), "servers/connect.sh", "debezium", broker, s.Path("connect"), settings))
	}
	debezium := connect()
	s.Routed(`debezium: {to: "shop.{table}"}` + "\nroute: {to: {signals: skip}}\nsource: kafka://" + broker + "/" + prefix + ".*\n")
	defer func() {
		if s.Failed() {
			s.Logf("Debezium said:\n%.5000s", debezium.Said.String())
		}
	}()
	isEqual := func() bool {
		<-s.Start("ingest").Done // it fails until a topic is there
		return !slices.ContainsFunc(mirroredTables, func(table string) bool {
			t, _ := s.Lake().Find(s.Context(), "shop."+table)
			return t == nil || !slices.Equal(spelledAlike(s, s.Lines(table)), spelledAlike(s, harness.LinesOf(db.sql(db.rows(table)))))
		})
	}
	s.Eventually("the snapshot is mirrored", isEqual)
	for round := range 30 {
		follower := s.Start("ingest", "--follow", "--commit-every", "50ms")
		db.sql(workload(r, db, 40))
		time.Sleep(time.Duration(r.IntN(600)) * time.Millisecond)
		follower.Kill()
		switch round {
		case 10:
			db.sql(db.midway)
		case 20: // before it has saved its last offsets, so that it sends a stretch again
			debezium.Kill()
			debezium = connect()
		}
	}
	db.sql("insert into carts values ('last', 1);")
	s.Eventually("all is mirrored", isEqual)
	debezium.Kill()
	s.Command(0, "ingest")
	s.Has("dlq", "error_message")
	s.Logf("%d changes", s.LedgerSum("facts"))
}

// workload has statements that cannot fail, some in transactions.
func workload(r *rand.Rand, db database, n int) string {
	var text strings.Builder
	for i := range n {
		id, other := r.IntN(40), r.IntN(40)
		statement := []string{
			"delete from accounts where id = %[1]d; insert into accounts (id, visits, " +
				accountColumns + ") values (%[1]d, %[2]d, %[3]s);",
			"update accounts set visits = visits + 1 where id between %[1]d and %[1]d + 3;",
			"update accounts set notes = null where id = %[1]d and visits > %[2]d;",
			"delete from accounts where id = %[2]d + 40; update accounts set id = %[2]d + 40 where id = %[1]d;",
			"delete from items where cart = %[1]d and line = 1; insert into items values (%[1]d, 1, 's%[2]d');",
			"delete from items where cart = %[1]d and line = 2; update items set line = 2 where cart = %[1]d;",
			"delete from carts where id = 'c%[1]d'; insert into carts values ('c%[1]d', %[2]d.25);",
		}[max(0, r.IntN(8)-1)]
		statement = fmt.Sprintf(statement+"%.0[3]s", id, other, db.account(r))
		if i%2 == 0 {
			statement = "begin; " + statement + " commit;"
		}
		if text.WriteString(statement + "\n"); r.IntN(200) == 0 {
			text.WriteString("truncate table carts;\n")
		}
	}
	return text.String()
}

const accountColumns = "balance, born, seen, local_at, opens, notes, photo, prefs"

// commonValues has those from balance to notes. Half of the notes are too large for PostgreSQL to send with each change.
func commonValues(r *rand.Rand) string {
	notes := make([]byte, r.IntN(2)*4000+4)
	for i := range notes {
		notes[i] = byte(r.IntN(256))
	}
	return fmt.Sprintf("%d.%02d, '19%02d-02-28', '2024-05-01 10:00:%02d.25', '1969-03-30 02:30:00.%06d', '08:%02[4]d:00', 'ü %[6]x'",
		r.IntN(2e6)-1e6, r.IntN(100), r.IntN(100), r.IntN(60), r.IntN(1e6), notes)
}

func client(s *harness.Fixture, program string, args ...string) func(string) string {
	return func(statements string) string {
		command := exec.CommandContext(s.Context(), harness.Tool(s.T, program), args...)
		command.Stdin, command.Env = strings.NewReader(statements), append(os.Environ(), "PGPASSWORD="+postgresPassword, "PGTZ=UTC")
		return outputOf(s, command)
	}
}

func postgreSQLToMirror(s *harness.Fixture) database {
	uri := startPostgreSQL(s, "-c", "wal_level=logical", "-c", "fsync=off")
	db := database{sql: client(s, "postgresql/psql", "-qAtX", "-v", "ON_ERROR_STOP=1", uri)}
	db.sql(otherTables + `create table signals (id text primary key, type text, data text);
create table accounts (id bigint primary key, visits int, balance numeric(12,2), born date, seen timestamptz, local_at timestamp,
  opens time, notes text, photo bytea, prefs jsonb, ratio numeric default 1.50, ref uuid default gen_random_uuid(), tags text[], scores int[]);
alter table accounts alter tags set default array[(md5(random()::text))], alter scores set default array_fill(7, array[1000]),
  alter scores set storage external, alter photo set storage external;`)
	db.connector = `connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name=pgoutput
database.hostname=127.0.0.1
database.user=tester
database.dbname=postgres
signal.data.collection=public.signals
incremental.snapshot.chunk.size=5
database.password=` + postgresPassword + "\ndatabase.port=" + strings.TrimSuffix(uri[strings.LastIndexByte(uri, ':')+1:], "/postgres")
	db.account = func(r *rand.Rand) string {
		return fmt.Sprintf(`%s, decode(repeat('%02x', %d), 'hex'), '{"n": %[2]d}'`, commonValues(r), r.IntN(256), 1+r.IntN(2)*3000)
	}
	db.rows = func(table string) string { return "select to_jsonb(t) from " + table + " t;" }
	// The default reaches the old rows by no change, so it takes a snapshot.
	db.midway = `alter table accounts alter visits type bigint, alter balance type numeric(24,2), add country text default 'NZ';
update accounts set visits = visits + 5000000000 where id % 2 = 0;
insert into signals values ('1', 'execute-snapshot', '{"data-collections": ["public.accounts"]}');`
	return db
}

func mySQLToMirror(s *harness.Fixture) database {
	port := freePort(s)
	server := func(args ...string) *exec.Cmd {
		return exec.CommandContext(s.Context(), harness.Tool(s.T, "mysql/bin/mysqld"),
			append([]string{"--no-defaults", "--user=root", "--datadir=" + s.Path("mysql")}, args...)...)
	}
	outputOf(s, server("--initialize-insecure"))
	serve(s, port, server("--bind-address=127.0.0.1", "--port="+port, "--socket=", "--mysqlx=OFF", "--default-time-zone=+00:00",
		"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--performance-schema=OFF"))
	options := []string{"--no-defaults", "-h127.0.0.1", "-P" + port, "-uroot", "-Nr", "--default-character-set=utf8mb4"}
	client(s, "mysql/bin/mysql", options...)("create database shop;")
	db := database{sql: client(s, "mysql/bin/mysql", append(options, "shop")...)}
	db.sql(otherTables + `create table accounts (id bigint primary key, visits int, balance decimal(12,2), born date, seen timestamp(6),
  local_at datetime(6), opens time, notes text, photo blob, prefs json, plan enum('free', 'team') default 'team', since year default 2024);`)
	db.connector = `connector.class=io.debezium.connector.mysql.MySqlConnector
database.hostname=127.0.0.1
database.user=root
database.server.id=7
database.include.list=shop
schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
schema.history.internal.file.filename=` + s.Path("history") + "\ndatabase.port=" + port
	db.account = func(r *rand.Rand) string {
		return fmt.Sprintf(`%s, x'00%02x', '{"n": %[2]d}'`, commonValues(r), r.IntN(256))
	}
	db.rows = func(table string) string {
		members := db.sql(`select group_concat(quote(column_name), ', ', case data_type when 'blob' then concat('concat(''\\\\x'', hex(', column_name, '))')
  when 'time' then concat('cast(', column_name, ' as char)') else column_name end) from information_schema.columns
  where table_schema = 'shop' and table_name = '` + table + "';")
		return "select json_object(" + members + ") from " + table + ";"
	}
	db.midway = `alter table accounts modify visits bigint, modify balance decimal(24,2), add country text;
update accounts set visits = visits + 5000000000, country = 'NZ' where id % 2 = 0;`
	return db
}

// spelledAlike spells rows of JSON alike, whether a database or an engine has printed them.
func spelledAlike(s *harness.Fixture, lines []string) (rows []string) {
	for _, line := range lines {
		row := map[string]any{}
		for name, value := range s.Decode(line) {
			row[name] = plainValue(s, value)
		}
		rows = append(rows, fmt.Sprintln(row))
	}
	slices.Sort(rows)
	return rows
}

func plainValue(s *harness.Fixture, value any) any {
	text, isText := value.(string)
	if number, isNumber := value.(json.Number); isNumber {
		text, isText = string(number), true
	}
	if digits, isBytes := strings.CutPrefix(text, `\x`); isBytes {
		decoded, err := hex.DecodeString(digits)
		s.Must(err)
		text = base64.StdEncoding.EncodeToString(decoded)
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC()
		}
	}
	switch number, isNumber := new(big.Rat).SetString(text); {
	case !isText:
		return value
	case isNumber:
		return number.RatString()
	case strings.HasPrefix(text, "{"):
		return map[string]any(s.Decode(text))
	}
	return text
}
