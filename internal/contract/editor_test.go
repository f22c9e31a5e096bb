package contract

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

const editorFile = "../../contract.schema.json"

func TestTheEditorsSchemaTakesTheExamplesAndNoSlip(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(editorFile)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text []byte) error {
		var read any
		if err := yaml.Unmarshal(text, &read); err != nil {
			t.Fatal(err)
		}
		encoded, _ := json.Marshal(read)
		value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		return schema.Validate(value)
	}
	examples, _ := filepath.Glob("../../examples/*/*.yaml")
	for _, file := range examples {
		if text, err := os.ReadFile(file); err != nil || validate(text) != nil {
			t.Errorf("%s: %v %v", file, err, validate(text))
		}
	}
	if err := validate([]byte(head + "fields: {a: decimal(18,2), b: {type: decimal(9,1), optional: true}}")); err != nil ||
		len(examples) < 8 {
		t.Errorf("%d examples; %v", len(examples), err)
	}
	for _, slip := range []string{
		"fields: {a: strng}", "fields: {a: {type: int, optinal: true}}",
		"fields: {a: int}\nunknown: drop", "fields: {a: int}\nretention: {archive: 7}", "",
	} {
		if _, err := Parse("c.yaml", head+slip); validate([]byte(head+slip)) == nil || err == nil {
			t.Errorf("%q is taken", slip)
		}
	}
}
