//go:build integration

package avroformat_test

import (
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestWithFastavroEveryCodecIsRead(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy", "zstandard", "bzip2", "xz"} {
		t.Run(codec, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Contract(harness.OrdersYAML + "format: avro")
			s.Script(harness.Tool(t, "venv/bin/python"), "-B",
				"../../../../integration/python/write_avro.py", s.Path("in"), codec, harness.OrderSchema)
			s.Ingest(900, 100, s.Path("in"))
			s.HoldsOrders(1000, false)
		})
	}
}
