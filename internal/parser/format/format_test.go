package format

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

func TestTheEditorsSchemaIsCurrent(t *testing.T) {
	saved, err := os.ReadFile("../../../contract.schema.json")
	if err != nil || !bytes.Equal(bytes.TrimSpace(saved), bytes.TrimSpace(contract.EditorSchema(Names()))) {
		t.Error("run bin/sluice schema > contract.schema.json", err)
	}
}

func TestAnUnknownFormatGetsAHint(t *testing.T) {
	if _, err := NewDecoder(&contract.Contract{Format: "avor"}, decode.Options{}); err == nil || !strings.Contains(err.Error(), `"avro"?`) {
		t.Errorf("got %v", err)
	}
}
