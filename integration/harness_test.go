package integration

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/runners"
)

// asSluice makes the test binary the sluice command, for tests that need a process to kill.
const asSluice = "TEST_BINARY_IS_SLUICE"

func TestMain(m *testing.M) {
	if os.Getenv(asSluice) != "" || runners.IsWorker(os.Args[1:]) {
		injectFaults()
		os.Exit(cli.Main())
	}
	// No cloud client may go looking for credentials.
	if err := errors.Join(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"), os.Setenv("GOOGLE_APPLICATION_CREDENTIALS", os.DevNull)); err != nil {
		panic(err)
	}
	beam.Init()
	debug.SetGCPercent(400) // the tests' many small runs would spend half their time collecting
	os.Exit(m.Run())
}

const (
	tablesYAML = "name: orders\ntables: {facts: shop.facts, dead_letters: shop.dlq}\n"
	ordersYAML = `fields:
  order_id: long
  user_id: string
  total: decimal(18,2)
  event_time: {type: timestamp, from: event_ts}
partition: [days(event_time)]
`
	addUser = `.user_id = "u"`
)

// order returns the n-th event as a line. Every tenth has no user_id.
func order(n int) string {
	user := fmt.Sprintf(`"user_id":"u%d",`, n%97)
	if n%10 == 0 {
		user = ""
	}
	return fmt.Sprintf(`{"order_id":%d,%s"total":12.5,"event_ts":%d}`+"\n", n, user, 1_700_000_000_000+n%2*86_400_000)
}

func orders(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		text.WriteString(order(n))
	}
	return text.String()
}

// fixture is a contract and a warehouse in a scratch folder.
type fixture struct {
	*testing.T
	dir string
	// namespace is that of the tables.
	namespace string
	config    lake.Config
	// deployment is the flags that every command gets.
	deployment []string
	stdin      string
	// posesAs is the type that an intercepted catalog says it is of.
	posesAs string
	// writer is that of the runs in this process.
	writer ledger.Writer
	// env is added to that of the processes that it starts.
	env []string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	// Dead letters are partitioned by their day, and tests count their files.
	if wait := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); wait < 30*time.Second {
		time.Sleep(wait)
	}
	s := &fixture{T: t, dir: dir, namespace: "shop"}
	s.useWarehouse("warehouse")
	s.contract(ordersYAML)
	return s
}

func (s *fixture) useWarehouse(name string) {
	s.config, s.deployment = lake.Config{Warehouse: "file://" + s.path(name)}, []string{"--warehouse", s.path(name)}
}

// useCatalog gives the stream a catalog, and a namespace of its own there.
func (s *fixture) useCatalog(catalog, warehouse string, options ...string) {
	s.Helper()
	s.deployment = []string{"--catalog", catalog, "--warehouse", warehouse}
	for _, option := range options {
		s.deployment = append(s.deployment, "--catalog-option", option)
	}
	var err error
	s.config, err = lake.Resolve(lake.Choice{Catalog: catalog, Warehouse: warehouse, Options: options})
	s.must(err)
	s.namespace = "shop_" + strings.ToLower(rand.Text()[:6])
	s.contract(ordersYAML)
}

func (s *fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *fixture) path(name string) string { return filepath.Join(s.dir, name) }

func (s *fixture) contract(body string) {
	s.write("c.yaml", strings.ReplaceAll(tablesYAML, "shop", s.namespace)+body)
}

func (s *fixture) write(name, text string) string { return s.save(name, text, os.O_TRUNC) }

func (s *fixture) append(name, text string) string { return s.save(name, text, os.O_APPEND) }

func (s *fixture) save(name, text string, mode int) string {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o777))
	file, err := os.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|mode, 0o666)
	s.must(err)
	_, err = file.WriteString(text)
	s.must(errors.Join(err, file.Close()))
	return s.path(name)
}

func (s *fixture) rename(from, to string) { s.must(os.Rename(s.path(from), s.path(to))) }

func (s *fixture) args(command string, args []string) []string {
	return slices.Concat(strings.Fields(command), []string{s.path("c.yaml")}, s.deployment, args)
}

// output is safe for the log lines that a command's goroutines write.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// run runs a command in this process, expects an exit code, and returns what it printed.
func (s *fixture) run(code int, command string, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, errs output
	if got := cli.Run(s.Context(), s.args(command, args), cli.Env{Stdin: strings.NewReader(s.stdin), Stdout: &out, Stderr: &errs}); got != code {
		s.Fatalf("%s %q: exit %d, not %d\n%s%s", command, args, got, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// fails expects an exit code, and a message with some text in it.
func (s *fixture) fails(code int, text, command string, args ...string) {
	s.Helper()
	if _, said := s.run(code, command, args...); !strings.Contains(said, text) || code == 2 && strings.Contains(said, "retrying") {
		s.Fatalf("%s %q said %q, and not at once %q", command, args, said, text)
	}
}

type report struct {
	Events, Facts, Skipped, Duplicates, Selected, Recovered, Failed, Held int
	DeadLetters                                                           int `json:"dead_letters"`
	Rows                                                                  []json.RawMessage
}

func (s *fixture) report(command string, args ...string) (r report) {
	s.Helper()
	stdout, _ := s.run(0, command, append(args, "--json")...)
	s.must(json.Unmarshal([]byte(stdout), &r))
	return r
}

func (s *fixture) ingest(facts, deadLetters int, args ...string) {
	s.Helper()
	if r := s.report("ingest", args...); r.Facts != facts || r.DeadLetters != deadLetters || r.Events != facts+deadLetters+r.Skipped {
		s.Fatalf("ingest %q gave %+v, not %d facts and %d dead letters", args, r, facts, deadLetters)
	}
}

func (s *fixture) replay(recovered, failed int, args ...string) {
	s.Helper()
	if r := s.report("replay", args...); r.Recovered != recovered || r.Failed != failed || r.Selected != recovered+failed {
		s.Fatalf("replay %q gave %+v, not %d recovered and %d failed", args, r, recovered, failed)
	}
}

// process is sluice in a process of its own.
type process struct {
	*exec.Cmd
	said output
	done chan struct{}
}

func (s *fixture) start(command string, args ...string) *process {
	s.Helper()
	return s.launch(exec.CommandContext(s.Context(), os.Args[0], s.args(command, args)...))
}

func (s *fixture) launch(command *exec.Cmd) *process {
	s.Helper()
	p := &process{Cmd: command, done: make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = slices.Concat(os.Environ(), s.env, []string{asSluice + "=1"}), &p.said, &p.said
	s.must(p.Start())
	go func() {
		_ = p.Wait() // the exit code says it all
		close(p.done)
	}()
	s.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended
	<-p.done
}

func (s *fixture) exits(p *process, code int) {
	s.Helper()
	if <-p.done; p.ProcessState.ExitCode() != code {
		s.Fatalf("%q: %v, not exit %d\n%s", p.Args[1:], p.ProcessState, code, &p.said)
	}
}

func (s *fixture) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s", what)
		}
	}
}

func (s *fixture) lake() *lake.Lake {
	s.Helper()
	l, err := lake.Open(s.Context(), s.config)
	s.must(err)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

func (s *fixture) table(name string) *lake.Table {
	s.Helper()
	t, err := s.lake().Load(s.Context(), s.namespace+"."+name)
	s.must(err)
	return t
}

func (s *fixture) files(name string) []lake.Task {
	s.Helper()
	tasks, err := s.table(name).Tasks(s.Context(), nil)
	s.must(err)
	return tasks
}

// lines returns a table's rows as JSON, sorted. It reads them with iceberg-go and arrow-go, and checks that sluice's reader agrees.
func (s *fixture) lines(name string) (lines []string) {
	s.Helper()
	l, err := lake.Open(s.Context(), s.config)
	s.must(err)
	defer l.Close()
	t, err := l.Load(s.Context(), s.namespace+"."+name)
	if errors.Is(err, lake.ErrNoTable) {
		return nil
	}
	s.must(err)
	tasks, err := t.Tasks(s.Context(), nil)
	s.must(err)
	fields := t.Schema().Fields()
	for _, task := range tasks {
		read := func(withArrow bool) (lines []string) {
			s.must(t.Read(s.Context(), task, lake.Query{Fields: fields, WithArrow: withArrow}, func(b *lake.Batch) error {
				s.must(b.Load())
				for row := range b.Len {
					lines = append(lines, string(column.AppendRowJSON(nil, fields, b.Vectors, row)))
				}
				return nil
			}))
			return lines
		}
		theirs := read(true)
		if ours := read(false); !slices.Equal(ours, theirs) {
			s.Fatalf("sluice reads %s as %.2000q, and arrow-go as %.2000q", task.File.FilePath(), ours, theirs)
		}
		lines = append(lines, theirs...)
	}
	slices.Sort(lines)
	return lines
}

type row map[string]any

func (r row) text(name string) string { return fmt.Sprint(r[name]) }

func (s *fixture) decode(line string) (r row) {
	s.Helper()
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	s.must(decoder.Decode(&r))
	return r
}

func (s *fixture) rows(name string) (rows []row) {
	s.Helper()
	for _, line := range s.lines(name) {
		rows = append(rows, s.decode(line))
	}
	return rows
}

// column returns one column's values as text, sorted.
func (s *fixture) column(table, name string) (values []string) {
	s.Helper()
	for _, r := range s.rows(table) {
		values = append(values, r.text(name))
	}
	slices.Sort(values)
	return values
}

func (s *fixture) has(table, name string, want ...string) {
	s.Helper()
	if got := s.column(table, name); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Fatalf("%s.%s holds %q, not %q", table, name, got, want)
	}
}

// holdsOrders checks that each of the orders 0 to n is a fact or an open dead
// letter, once, and that the ledger adds up to the same.
func (s *fixture) holdsOrders(n int, recovered bool) {
	s.Helper()
	seen, open := make([]int, n), 0
	note := func(r row) {
		var id int
		if _, err := fmt.Sscan(r.text("order_id"), &id); err != nil || id >= n {
			s.Fatalf("an order that was never sent: %v", r)
		}
		seen[id]++
	}
	facts, letters := s.rows("facts"), s.rows("dlq")
	for _, fact := range facts {
		note(fact)
	}
	for _, letter := range letters {
		if letter.text("status") == "open" {
			note(s.decode(letter.text("payload")))
			open++
		}
	}
	if i := slices.IndexFunc(seen, func(times int) bool { return times != 1 }); i >= 0 {
		s.Fatalf("order %d is there %d times", i, seen[i])
	}
	if want := (n + 9) / 10; len(letters) != want || recovered && open > 0 || !recovered && open != want {
		s.Fatalf("%d dead letters, of which %d are open, for %d broken orders", len(letters), open, want)
	}
	if events, landed := s.ledgerSum("events"), s.ledgerSum("facts"); events != n || landed != len(facts) {
		s.Fatalf("the ledger has %d events and %d facts, not %d and %d", events, landed, n, len(facts))
	}
}

func (s *fixture) ledgerSum(name string) (sum int) {
	for _, r := range s.rows("orders_ledger") {
		n, _ := r[name].(json.Number).Int64()
		sum += int(n)
	}
	return sum
}
