package column

import (
	"bytes"
	"testing"

	"github.com/apache/iceberg-go"
)

func TestKeysOfSeveralTextsDoNotRunTogether(t *testing.T) {
	v := For(iceberg.PrimitiveTypes.String)
	for _, text := range []string{"a", "bc", "ab", "c"} {
		v.AppendString(text)
	}
	v.AppendNull()
	if bytes.Equal(v.AppendKey(v.AppendKey(nil, 0), 1), v.AppendKey(v.AppendKey(nil, 2), 3)) {
		t.Error("a and bc have the key of ab and c")
	}
	if v.Len() != 5 || v.IsNull(3) || !v.IsNull(4) || string(v.Bytes(1)) != "bc" {
		t.Errorf("got %+v", v)
	}
}
