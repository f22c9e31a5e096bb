package avro

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// defaultProperty holds a default's JSON text while hamba parses the schema. Under its own name hamba
// would round it, and refuse the schema if it is invalid, though registries let such defaults through.
const defaultProperty = "sluice.default"

func decodeJSON(text string) (tree any, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&tree)
	return tree, err == nil
}

// withDefaultsAside moves each default of a schema to defaultProperty.
func withDefaultsAside(text string) string {
	tree, ok := decodeJSON(text)
	if !ok {
		return text
	}
	var move func(any)
	move = func(v any) {
		switch v := v.(type) {
		case map[string]any:
			if value, has := v["default"]; has {
				spelled, _ := json.Marshal(value) // it was just decoded
				v[defaultProperty] = string(spelled)
				delete(v, "default")
			}
			for _, inner := range v {
				move(inner)
			}
		case []any:
			for _, inner := range v {
				move(inner)
			}
		}
	}
	move(tree)
	moved, _ := json.Marshal(tree)
	return string(moved)
}

// fieldDefault spells the default of a record's field as a written value would be. An invalid default counts as none.
func (r *resolver) fieldDefault(record *node, field int) (text []byte, ok bool) {
	value, ok := decodeJSON(record.fields[field].defaultJSON)
	if !ok {
		return nil, false
	}
	e := encoder{budget: maxDefaultValues}
	if !e.value(record.parts[field], value) {
		return nil, false
	}
	own := Schema{root: r.resolve(record.parts[field], record.parts[field])}
	text, fault := own.AppendJSON(nil, e.out)
	return text, fault == nil
}

// maxDefaultValues ends the default of a record that holds itself.
const maxDefaultValues = 10_000

// encoder makes a datum of a default, which is in Avro's own JSON and knows no logical type.
type encoder struct {
	out    []byte
	budget int
}

func (e *encoder) long(n int) { e.out = binary.AppendVarint(e.out, int64(n)) }

func (e *encoder) text(text string) {
	e.long(len(text))
	e.out = append(e.out, text...)
}

// value reports whether a value is of a type.
func (e *encoder) value(n *node, value any) bool {
	e.budget--
	if e.budget < 0 {
		return false
	}
	if n.kind == hamba.Union { // a default is of the first branch that it fits
		start := len(e.out)
		for i, branch := range n.parts {
			e.out = e.out[:start]
			e.long(i)
			if e.value(branch, value) {
				return true
			}
		}
		return false
	}
	switch value := value.(type) {
	case bool:
		e.out = append(e.out, map[bool]byte{true: 1}[value])
		return n.kind == hamba.Boolean
	case json.Number:
		return e.number(n, string(value))
	case string:
		return e.string(n, value)
	case []any:
		return n.kind == hamba.Array && e.items(len(value), func(i int) bool { return e.value(n.parts[0], value[i]) })
	case map[string]any:
		if n.kind == hamba.Record {
			return e.record(n, value)
		}
		keys := slices.Sorted(maps.Keys(value))
		return n.kind == hamba.Map && e.items(len(keys), func(i int) bool {
			e.text(keys[i])
			return e.value(n.parts[0], value[keys[i]])
		})
	}
	return n.kind == hamba.Null
}

func (e *encoder) items(count int, item func(i int) bool) bool {
	if count > 0 {
		e.long(count)
	}
	for i := range count {
		if !item(i) {
			return false
		}
	}
	e.long(0)
	return true
}

func (e *encoder) record(n *node, members map[string]any) bool {
	for i, part := range n.parts {
		value, has := members[Type{n}.FieldName(i)]
		if !has {
			value, has = decodeJSON(n.fields[i].defaultJSON)
		}
		if !has || !e.value(part, value) {
			return false
		}
	}
	return true
}

func (e *encoder) number(n *node, text string) bool {
	switch n.kind {
	case hamba.Int, hamba.Long:
		whole, err := strconv.ParseInt(text, 10, 64)
		e.out = binary.AppendVarint(e.out, whole)
		return err == nil
	case hamba.Float:
		f, err := strconv.ParseFloat(text, 32)
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(f)))
		return err == nil
	case hamba.Double:
		f, err := strconv.ParseFloat(text, 64)
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(f))
		return err == nil
	default:
		return false
	}
}

func (e *encoder) string(n *node, text string) bool {
	switch n.kind {
	case hamba.String:
		e.text(text)
		return true
	case hamba.Enum:
		symbol := n.indexOf(jsonscan.AppendQuoted(nil, []byte(text)))
		e.long(symbol)
		return symbol >= 0
	case hamba.Bytes, hamba.Fixed: // each character stands for one byte
		characters := []rune(text)
		if n.kind == hamba.Bytes {
			e.long(len(characters))
		}
		for _, c := range characters {
			e.out = append(e.out, byte(c))
		}
		isTooHigh := func(c rune) bool { return c > math.MaxUint8 }
		return !slices.ContainsFunc(characters, isTooHigh) && (n.kind == hamba.Bytes || len(characters) == n.size)
	case hamba.Float, hamba.Double: // Java writes "NaN" and "Infinity"
		return e.number(n, text)
	default:
		return false
	}
}
