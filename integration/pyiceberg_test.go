//go:build integration

package integration

import (
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// pyiceberg returns the rows of a table, and perhaps a filter, as PyIceberg reads them.
func (s *fixture) pyiceberg(args ...string) []string {
	s.Helper()
	printed := s.output(exec.CommandContext(s.Context(), tool(s.T, "venv/bin/python"), append([]string{"-B", "python/read_pyiceberg.py", s.deployment[1]}, args...)...))
	return slices.Collect(strings.Lines(printed))
}

// sameRows compares rows of JSON, whatever their order and escapes.
func (s *fixture) sameRows(got, want []string) {
	s.Helper()
	for _, line := range got {
		i := slices.IndexFunc(want, func(other string) bool { return reflect.DeepEqual(s.decode(line), s.decode(other)) })
		if i < 0 {
			s.Fatalf("read %s which is not among\n%s", line, strings.Join(want, "\n"))
		}
		want = slices.Delete(slices.Clone(want), i, i+1)
	}
	if len(want) > 0 {
		s.Fatalf("did not read %s", want)
	}
}

// asPyIcebergReads allows for its turning a null map of structs into an empty one, whoever wrote it.
func asPyIcebergReads(lines []string) []string {
	return strings.Split(strings.ReplaceAll(strings.Join(lines, "\n"), `"map":null`, `"map":{}`), "\n")
}

func TestWithPyIcebergAllTablesReadTheSame(t *testing.T) {
	s := newFixture(t)
	s.useWarehouse("Zoë's data 100%")
	s.contract(everyTypeYAML + "partition: [days(ts)]")
	s.ingest(3, 2, s.write("in", everyTypeEvents+"\xff\x00\n"))
	s.sameRows(s.pyiceberg("shop.facts"), asPyIcebergReads(everyTypeFacts))
	s.contract(everyTypeYAML + "lineage: true")
	s.replay(1, 1, "--all", "--jq", ".i = 0")
	for _, name := range []string{"facts", "dlq", "orders_ledger"} {
		s.sameRows(s.pyiceberg("shop."+name), asPyIcebergReads(s.lines(name)))
	}
}

func TestWithPyIcebergAnEmptyPartitionValueHidesNothing(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {s: string}\npartition: [s]")
	for commit := range 10 { // enough for the manifest to be inherited, and then merged
		s.ingest(2, 0, s.append("in", `{"s":""}`+"\n"+`{"s":"abc"}`+"\n"))
		if commit < 2 || commit == 9 {
			s.sameRows(s.pyiceberg("shop.facts", "s = 'abc' or s = ''"), s.lines("facts"))
		}
	}
}

func TestWithPyIcebergFiltersFindTheirPartitions(t *testing.T) {
	const first = "ts = '1969-12-31T23:59:59.999999+00:00' and day = '1969-12-31' and i = -2147483648 and medium = '-0.01' and s = ''"
	const last = "ts = '2024-05-01T10:00:00.123456+00:00' and l = 9007199254740993 and large = '0.0000000001' and s like 'Zoë/%'"
	for _, partition := range everyPartition {
		t.Run(partition, func(t *testing.T) {
			s := newFixture(t)
			s.contract(everyTypeYAML + "partition: " + partition)
			s.ingest(3, 1, s.write("in", everyTypeEvents))
			s.sameRows(s.pyiceberg("shop.facts", "("+first+") or ("+last+") or s is null"), asPyIcebergReads(everyTypeFacts))
		})
	}
}

func TestWithPyIcebergAPatchedFileReadsTheSame(t *testing.T) {
	s := newFixture(t)
	s.patchesALargeFile()
	var theirs []string
	for _, line := range s.pyiceberg("shop.dlq", "status = 'recovered'") {
		theirs = append(theirs, fmt.Sprint(s.decode(line)))
	}
	var ours []string
	for _, r := range s.rows("dlq") {
		ours = append(ours, fmt.Sprint(r))
	}
	if !slices.Equal(slices.Sorted(slices.Values(theirs)), slices.Sorted(slices.Values(ours))) {
		t.Errorf("PyIceberg reads %d rows, such as %q; sluice %d, such as %q", len(theirs), theirs[:1], len(ours), ours[:1])
	}
}
