package lake_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// Five batches of these are gathered and split together, and the last is left for Close.
func TestRowsThatAreSpreadThinLandAsThoseOfOnePartition(t *testing.T) {
	const events, fields = 100_000, `fields:
  id: long
  name: string
  note: {type: string, optional: true}
  sum: {type: "decimal(30,2)", optional: true}
  tags: {type: list, of: string, optional: true}
  at: {type: struct, optional: true, fields: {x: int}}
`
	var input strings.Builder
	for i := range events {
		rest := []string{``, `,"note":"n"`, `,"sum":-1.5,"tags":["a","b"]`, `,"at":{"x":7},"tags":[]`}[i%4]
		if i/16384 == 2 { // a whole batch without notes follows one with some
			rest = strings.TrimPrefix(rest, `,"note":"n"`)
		}
		fmt.Fprintf(&input, `{"id":%d,"name":"%x"%s}`+"\n", i, i*i, rest)
	}
	land := func(partition string) []string {
		s := harness.NewFixture(t)
		s.Contract(fields + partition)
		s.Ingest(events, 0, s.Write("in.jsonl", input.String()))
		return s.Lines("facts")
	}
	if spread := land(`partition: ["bucket(600, id)"]`); len(spread) != events || !slices.Equal(spread, land("")) {
		t.Errorf("the %d rows differ", len(spread))
	}
}
