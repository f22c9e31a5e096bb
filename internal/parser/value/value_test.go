package value

import (
	"slices"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
)

// The parser's testdata/values.txt has the cases of all types, through whole events.
func TestAValueThatDoesNotConvertAppendsNothing(t *testing.T) {
	convert, err := For(&contract.Field{Type: contract.Int})
	if err != nil {
		t.Fatal(err)
	}
	out := column.For(iceberg.PrimitiveTypes.Int32)
	for text, code := range map[string]string{"1.5": "precision", "2147483648": "range"} {
		if mismatch := convert(out, jsonscan.Number, []byte(text)); mismatch == nil || mismatch.Code != code {
			t.Errorf("%s gave %v", text, mismatch)
		}
	}
	if mismatch := convert(out, jsonscan.Number, []byte("1e2")); mismatch != nil || !slices.Equal(out.Ints, []int64{100}) {
		t.Errorf("got %v, %v", out.Ints, mismatch)
	}
}
