package cli_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestOneCompressedFileGivesTheSameRowsOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	packed := harness.Gzipped(harness.Orders(0, 60_000))
	var first []string
	for _, cores := range []int{1, 2, 8} {
		runtime.GOMAXPROCS(cores)
		s := harness.NewFixture(t)
		s.Ingest(54_000, 6000, s.Write("in.gz", packed))
		rows := slices.Concat(s.Column("facts", "order_id"), s.Column("dlq", "payload"), s.Column("dlq", "source_offset"))
		if first != nil && !slices.Equal(rows, first) {
			t.Errorf("%d cores give other rows than one", cores)
		}
		first = rows
	}
}
