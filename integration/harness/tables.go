package harness

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
)

// SetProperties makes the tables, and sets properties of the fact table as another engine would.
func (s *Fixture) SetProperties(properties iceberg.Properties) {
	s.Helper()
	s.Ingest(0, 0)
	s.Alter("facts", func(tx *table.Transaction) error { return tx.SetProperties(properties) })
}

func (s *Fixture) Lake() *lake.Lake {
	s.Helper()
	l, err := lake.Open(s.Context(), s.Config)
	s.Must(err)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

func (s *Fixture) Table(name string) *lake.Table {
	s.Helper()
	t, err := s.Lake().Load(s.Context(), s.Namespace+"."+name)
	s.Must(err)
	return t
}

func (s *Fixture) Files(name string) []lake.Task {
	s.Helper()
	tasks, err := s.Table(name).Tasks(s.Context(), nil)
	s.Must(err)
	return tasks
}

// Lines returns a table's rows as JSON, sorted. It reads them with iceberg-go and arrow-go, and checks that sluice's reader agrees.
func (s *Fixture) Lines(name string) (lines []string) {
	s.Helper()
	l, err := lake.Open(s.Context(), s.Config)
	s.Must(err)
	defer l.Close()
	t, err := l.Load(s.Context(), s.Namespace+"."+name)
	if errors.Is(err, lake.ErrNoTable) {
		return nil
	}
	s.Must(err)
	tasks, err := t.Tasks(s.Context(), nil)
	s.Must(err)
	fields := t.Schema().Fields()
	for _, task := range tasks {
		read := func(withArrow bool) (lines []string) {
			s.Must(t.Read(s.Context(), task, lake.Query{Fields: fields, WithArrow: withArrow}, func(b *lake.Batch) error {
				s.Must(b.Load())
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

type Row map[string]any

func (r Row) Text(name string) string { return fmt.Sprint(r[name]) }

func (s *Fixture) Decode(line string) (r Row) {
	s.Helper()
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	s.Must(decoder.Decode(&r))
	return r
}

func (s *Fixture) Rows(name string) (rows []Row) {
	s.Helper()
	for _, line := range s.Lines(name) {
		rows = append(rows, s.Decode(line))
	}
	return rows
}

// Column returns one column's values as text, sorted.
func (s *Fixture) Column(table, name string) (values []string) {
	s.Helper()
	for _, r := range s.Rows(table) {
		values = append(values, r.Text(name))
	}
	slices.Sort(values)
	return values
}

func (s *Fixture) Has(table, name string, want ...string) {
	s.Helper()
	if got := s.Column(table, name); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Fatalf("%s.%s holds %q, not %q", table, name, got, want)
	}
}

func (s *Fixture) LedgerSum(name string) (sum int) {
	for _, r := range s.Rows("orders_ledger") {
		n, _ := r[name].(json.Number).Int64()
		sum += int(n)
	}
	return sum
}

func (s *Fixture) SQL(statement string, args ...any) {
	s.Helper()
	db, err := sql.Open("sqlite", s.Path("warehouse/catalog.db")+"?_pragma=busy_timeout(10000)") // sluice may be committing
	s.Must(err)
	defer db.Close()
	_, err = db.ExecContext(s.Context(), statement, args...)
	s.Must(err)
}

func (s *Fixture) Alter(name string, change func(*table.Transaction) error) {
	s.Helper()
	tx := s.Table(name).NewTransaction()
	s.Must(change(tx))
	_, err := tx.Commit(s.Context())
	s.Must(err)
}
