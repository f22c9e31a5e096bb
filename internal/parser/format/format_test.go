package format

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/batch/failure"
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

// A decoder never panics. One that builds its JSON gives a valid text for text.
func FuzzDecoders(f *testing.F) {
	f.Add(`{"e":"ue","ue_px":"eyJkYXRhIjp7fX0","co":"{\"data\":[]}","ttm":"1","specversion":"1.0"}`)
	f.Add("a,\"b\"\"\",c")
	f.Fuzz(func(t *testing.T, record string) {
		for _, name := range []contract.Format{"snowplow", "cloudevents", "csv", "text"} {
			c := &contract.Contract{Format: name, Pattern: `(?P<a>.)(?P<b>x)?`, CSV: &contract.CSV{Header: []string{"a", "b", "c"}}}
			d, err := NewDecoder(c, decode.Options{})
			if err != nil {
				t.Fatal(err)
			}
			text, problem, _ := d.AppendJSON(t.Context(), nil, []byte(record), "", &failure.Meta{})
			if problem == nil && !json.Valid(text) && (!name.IsJSON() || json.Valid([]byte(record))) {
				t.Fatalf("%s makes %s of %q", name, text, record)
			}
		}
	})
}
