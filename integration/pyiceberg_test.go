//go:build integration

package integration

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

// pyiceberg returns the rows of a table, and perhaps a filter, as PyIceberg reads them.
func pyiceberg(s *harness.Fixture, args ...string) []string {
	s.Helper()
	printed := outputOf(s, exec.CommandContext(s.Context(), harness.Tool(s.T, "venv/bin/python"),
		append([]string{"-B", "python/read_pyiceberg.py", s.Deployment[1]}, args...)...))
	return slices.Collect(strings.Lines(printed))
}

// asPyIcebergReads allows for its turning a null map of structs into an empty one, whoever wrote it.
func asPyIcebergReads(lines []string) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(lines, "\n"), `"map":null`, `"map":{}`), "\n")
}

func TestWithPyIcebergAllTablesReadTheSame(t *testing.T) {
	s := harness.NewFixture(t)
	s.UseWarehouse("Zoë's data 100%")
	s.Contract(harness.EveryTypeYAML + "partition: [days(ts)]")
	s.Ingest(3, 2, s.Write("in", harness.EveryTypeEvents+"\xff\x00\n"))
	s.SameRows(pyiceberg(s, "shop.facts"), asPyIcebergReads(harness.EveryTypeFacts))
	s.Contract(harness.EveryTypeYAML + "lineage: true")
	s.Replay(1, 1, "--all", "--jq", ".i = 0")
	for _, name := range []string{"facts", "dlq", "orders_ledger"} {
		s.SameRows(pyiceberg(s, "shop."+name), asPyIcebergReads(s.Lines(name)))
	}
}

func TestWithPyIcebergAnEmptyPartitionValueHidesNothing(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {s: string}\npartition: [s]")
	for commit := range 10 { // enough for the manifest to be inherited, and then merged
		s.Ingest(2, 0, s.Append("in", `{"s":""}`+"\n"+`{"s":"abc"}`+"\n"))
		if commit < 2 || commit == 9 {
			s.SameRows(pyiceberg(s, "shop.facts", "s = 'abc' or s = ''"), s.Lines("facts"))
		}
	}
}

func TestWithPyIcebergFiltersFindTheirPartitions(t *testing.T) {
	const first = "ts = '1969-12-31T23:59:59.999999+00:00' and day = '1969-12-31' and i = -2147483648 and medium = '-0.01' and s = ''"
	const last = "ts = '2024-05-01T10:00:00.123456+00:00' and l = 9007199254740993 and large = '0.0000000001' and s like 'Zoë/%'"
	for _, partition := range harness.EveryPartition {
		t.Run(partition, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Contract(harness.EveryTypeYAML + "partition: " + partition)
			s.Ingest(3, 1, s.Write("in", harness.EveryTypeEvents))
			s.SameRows(pyiceberg(s, "shop.facts", "("+first+") or ("+last+") or s is null"), asPyIcebergReads(harness.EveryTypeFacts))
		})
	}
}

func TestWithPyIcebergAPatchedFileReadsTheSame(t *testing.T) {
	s := harness.NewFixture(t)
	s.PatchesALargeFile()
	var theirs []string
	for _, line := range pyiceberg(s, "shop.dlq", "status = 'recovered'") {
		theirs = append(theirs, fmt.Sprint(s.Decode(line)))
	}
	var ours []string
	for _, r := range s.Rows("dlq") {
		ours = append(ours, fmt.Sprint(r))
	}
	if !slices.Equal(slices.Sorted(slices.Values(theirs)), slices.Sorted(slices.Values(ours))) {
		t.Errorf("PyIceberg reads %d rows, such as %q; sluice %d, such as %q", len(theirs), theirs[:1], len(ours), ours[:1])
	}
}

func TestWithPyIcebergGrownTablesReadTheSame(t *testing.T) {
	s := harness.NewFixture(t)
	readsGrown(s, func(name string) []string { return pyiceberg(s, "shop."+name) })
}
