package csvformat

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// typesOf returns what each key is read as: a boolean, bytes, or JSON for all that has parts. It is empty where fields disagree.
func typesOf(c *contract.Contract) map[string]contract.Type {
	types := map[string]contract.Type{}
	for _, f := range c.AllFields() {
		for _, path := range f.From {
			t := f.Type
			if len(path) == 0 {
				continue
			} else if len(path) > 1 || f.Of != nil || f.Fields != nil {
				t = contract.JSON
			}
			if other, isRead := types[path[0].Key]; isRead && other != t {
				t = ""
			}
			types[path[0].Key] = t
		}
	}
	return types
}

var booleans = map[string]string{"t": "true", "true": "true", "1": "true", "f": "false", "false": "false", "0": "false"}

// appendCell appends a string, unless the cell is a value of its field's type as databases and spreadsheets spell one.
func appendCell(out, cell []byte, t contract.Type) []byte {
	switch t {
	case contract.Boolean:
		if value := booleans[string(bytes.ToLower(cell))]; value != "" {
			return append(out, value...)
		}
	case contract.Binary:
		digits, isHex := bytes.CutPrefix(cell, []byte(`\x`))
		if raw, err := hex.AppendDecode(nil, digits); isHex && err == nil {
			cell = base64.StdEncoding.AppendEncode(nil, raw)
		}
	case contract.JSON:
		if jsonscan.Valid(cell) {
			return append(out, cell...)
		}
	default:
	}
	return jsonscan.AppendQuoted(out, cell)
}
