package avroformat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

var scalars = map[string]contract.Type{
	"string": contract.String, "enum": contract.String, "int": contract.Int, "long": contract.Long, "boolean": contract.Boolean,
	"float": contract.Double, "double": contract.Double, "bytes": contract.Binary, "fixed": contract.Binary, "record": contract.JSON,
}

// ScalarOf returns the field for a type without parts, as package avro spells that in JSON, and what a reader should know of it.
func ScalarOf(t avro.Type) (f contract.Field, note string) {
	f.Type = scalars[t.Kind()]
	isWhole, isBytes := f.Type == contract.Int || f.Type == contract.Long, f.Type == contract.Binary
	unit, isLocal := strings.CutPrefix(t.Logical(), "local-")
	isTime := isWhole && slices.Contains([]string{"timestamp-millis", "timestamp-micros", "timestamp-nanos"}, unit)
	precision, scale := t.Digits()
	switch logical := t.Logical(); {
	case isTime && isLocal:
		f.Type, note = contract.String, "times without an offset; once you know their zone: {type: timestamp, zone: Europe/Berlin}"
	case isTime:
		f.Type = contract.Timestamp
	case isWhole && logical == "date":
		f.Type = contract.Date
	case isBytes && logical == "decimal" && precision <= 38:
		f.Type, f.Precision, f.Scale = contract.Decimal, precision, scale
	case isBytes && logical == "decimal":
		f.Type, note = contract.String, "numbers with more digits than any type holds"
	case logical == "uuid" && t.Size() == 16:
		f.Type = contract.String
	case logical == "duration" && t.Size() == 12:
		f.Type, note = contract.JSON, "months, days and milliseconds"
	case f.Type == contract.Double:
		f.Type, note = contract.Double, "NaN and infinity will be dead letters; string takes them too"
	}
	return f, note
}

// Type returns that of the last datum, as its JSON has it.
func (d *decoder) Type() decode.Type {
	if d.lastDecoded == nil {
		return nil
	}
	return d.typeOf(cmp.Or(d.view.Reader, d.lastDecoded).Type())
}

// typeOf takes a union of one type and null for that type.
func (d *decoder) typeOf(t avro.Type) decode.Type {
	if branches, _ := t.Branches(); len(branches) == 1 {
		t = branches[0]
	}
	return part{t, d}
}

// part is a decode.Type.
type part struct {
	avro.Type
	decoder *decoder
}

// Avro is for those who read more of a schema than its types.
func (p part) Avro() avro.Type { return p.Type }

func (p part) isTagged() bool { return p.decoder.view.TagsUnions && p.IsTagged() }

func (p part) Field() contract.Field {
	switch {
	case p.Kind() == "record" || p.isTagged():
		return contract.Field{Type: contract.Struct}
	case p.Kind() == "union" || p.Kind() == "null":
		return contract.Field{Type: contract.JSON}
	case p.Kind() == "array":
		return contract.Field{Type: contract.List}
	case p.Kind() == "map":
		return contract.Field{Type: contract.Map}
	}
	f, _ := ScalarOf(p.Type)
	return f
}

func (p part) Member(key string) decode.Type {
	for i, inner := range p.Parts() {
		if p.Kind() == "record" && p.FieldName(i) == key || p.isTagged() && p.BranchName(inner) == key || p.Kind() == "map" {
			return p.decoder.typeOf(inner)
		}
	}
	return nil
}

func (p part) Item() decode.Type {
	if p.Kind() != "array" && p.Kind() != "map" {
		return nil
	}
	return p.decoder.typeOf(p.Parts()[0])
}
