package lake

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

func TestAConstantColumnCanBePartitionedBy(t *testing.T) {
	vectors := []*column.Vector{{Kind: column.Constant, Data: []byte("PARSE_ERROR")}}
	for want, transform := range map[string]iceberg.Transform{
		"PARSE_ERROR": iceberg.IdentityTransform{}, "PARSE": iceberg.TruncateTransform{Width: 5},
	} {
		field := partitionField{PartitionField: iceberg.PartitionField{Transform: transform}, source: iceberg.PrimitiveTypes.String}
		if got, isSet := field.appendValue(nil, vectors, 7); !isSet || string(got) != want {
			t.Errorf("%s gives %q", transform, got)
		}
	}
}
