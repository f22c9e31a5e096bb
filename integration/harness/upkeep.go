package harness

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ops/maintain"
)

func (s *Fixture) Balances(args ...string) {
	s.Helper()
	stdout, _ := s.Command(0, "audit", append(args, "--deep")...)
	if !strings.Contains(stdout, "All agrees") {
		s.Fatal(stdout)
	}
}

// Stored lists the files under the warehouse whose paths have a text.
func (s *Fixture) Stored(text string) (paths []string) {
	s.Helper()
	s.Must(filepath.WalkDir(s.Path("warehouse"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(strings.TrimPrefix(path, s.Dir), text) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// Tamper does to a table's first file what another program might: it leaves out one row, and perhaps has another file twice.
func (s *Fixture) Tamper(name string, doubles bool) {
	s.Helper()
	t, tasks := s.Table(name), s.Files(name)
	files, _, err := t.Copy(s.Context(), tasks[:1], func(b *lake.Batch, row int) bool { return b.First+int64(row) == 1 })
	s.Must(err)
	if doubles {
		again, _, err := t.Copy(s.Context(), tasks[:1], func(b *lake.Batch, row int) bool { return b.First+int64(row) != 0 })
		s.Must(err)
		files = append(files, again...)
	}
	s.Must(t.Swap(s.Context(), tasks[:1], lake.Change{Add: files}, nil))
}

func (s *Fixture) Maintain(args ...string) (r maintain.Report) {
	s.Helper()
	stdout, _ := s.Command(0, "maintain", append(args, "--json")...)
	s.Must(json.Unmarshal([]byte(stdout), &r))
	return r
}

func (s *Fixture) IngestInSteps(n int) {
	for k := range n {
		s.Ingest(9, 1, s.Append("in", Orders(10*k, 10*k+10)))
	}
}

func (s *Fixture) MaintainJob(run *driver.Run) error {
	_, err := maintain.Run(s.Context(), run, maintain.Options{})
	return err
}

const RebuiltYAML = "name: orders\ntables: {facts: shop.facts_rebuilt, dead_letters: shop.dlq_rebuilt, ledger: shop.orders_rebuilt_ledger}\n"

func (s *Fixture) Rebuilds(facts, deadLetters, skipped int, args ...string) {
	s.Helper()
	if r := s.Report("rebuild", args...); r.Facts != facts || r.DeadLetters != deadLetters || r.Skipped != skipped {
		s.Fatalf("rebuild %q gave %+v", args, r)
	}
}
