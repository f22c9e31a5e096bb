// Package avro turns Avro datums into JSON, so that they go through the same
// value rules as any event, and reads container files.
//
// hamba/avro parses the schemas. Decoding is done here, because its decoder takes
// truncated datums and trailing bytes, and allocates what a length prefix asks for.
// goavro writes the Avro of the demo, the tests and the benchmarks.
package avro

import (
	"errors"
	"fmt"
	"sync"

	hamba "github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/pkg/crc64"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// namesMu guards hamba.SkipNameValidation, which belongs to the whole program and so is put back after each use.
var namesMu sync.Mutex

// parseAnyNames takes a name that Avro forbids too, since that still says how to read the bytes.
func parseAnyNames(text string, cache *hamba.SchemaCache) (hamba.Schema, error) {
	namesMu.Lock()
	defer namesMu.Unlock()
	defer func(before bool) { hamba.SkipNameValidation = before }(hamba.SkipNameValidation)
	hamba.SkipNameValidation = true
	return hamba.ParseWithCache(text, "", cache)
}

// Schema is a writer's schema, ready to decode with. It is safe for concurrent use.
type Schema struct {
	// Fingerprint is the one that single-object encoding carries.
	Fingerprint uint64
	root        *node
}

// node is a type within a schema.
type node struct {
	kind    hamba.Type
	logical hamba.LogicalType
	// name is the full name of a record, enum or fixed.
	name string
	// connectName is the logical type that Kafka Connect has given it, if any.
	connectName string
	// parts are a record's fields, a union's branches, or the one type of an array's or map's items.
	parts []*node
	// names are a record's field names or an enum's symbols, as JSON strings.
	names                  [][]byte
	size, precision, scale int

	// What follows matters only in a reader's schema. aliases are the type's earlier full names.
	aliases []string
	fields  []readerField
	// defaultSymbol is a JSON string, or empty.
	defaultSymbol string

	// unwritten has the members that a resolved record gets beside its datum's, each with a comma after it.
	unwritten []byte
	// isLeftOut, if set, marks the parts of a record that its JSON lacks.
	isLeftOut []bool
}

// readerField says how to find a field's value in older data.
type readerField struct {
	aliases []string
	// defaultJSON is empty if it has no default.
	defaultJSON string
}

// Parse reads a schema, after those that define the names which it refers to.
func Parse(text string, references ...string) (s *Schema, err error) {
	defer func() {
		if recover() != nil { // a schema comes from outside, and must not stop the job
			err = errUnparsable
		}
	}()
	var parsed hamba.Schema
	cache := &hamba.SchemaCache{}
	for _, each := range append(references[:len(references):len(references)], text) {
		if parsed, err = parseAnyNames(withDefaultsAside(each), cache); err != nil {
			return nil, err
		}
	}
	root, fingerprint := compile(parsed, map[string]*node{}), crc64.New()
	_, _ = fingerprint.Write(root.appendCanonical(nil, map[string]bool{}))
	return &Schema{Fingerprint: fingerprint.Sum64(), root: root}, nil
}

// appendCanonical appends the specification's Parsing Canonical Form. hamba's
// keeps logical types, so its fingerprints are not those that writers send.
func (n *node) appendCanonical(out []byte, defined map[string]bool) []byte {
	list := func(count int, item func(i int)) {
		out = append(out, '[')
		for i := range count {
			if i > 0 {
				out = append(out, ',')
			}
			item(i)
		}
		out = append(out, ']')
	}
	if defined[n.name] {
		return jsonscan.AppendQuoted(out, []byte(n.name))
	} else if n.name != "" {
		defined[n.name] = true
		out = fmt.Appendf(out, `{"name":%s,"type":"%s",`, jsonscan.AppendQuoted(nil, []byte(n.name)), n.kind)
	}
	switch n.kind {
	case hamba.Record:
		out = append(out, `"fields":`...)
		list(len(n.parts), func(i int) {
			out = append(n.parts[i].appendCanonical(fmt.Appendf(out, `{"name":%s,"type":`, n.names[i]), defined), '}')
		})
	case hamba.Enum:
		out = append(out, `"symbols":`...)
		list(len(n.names), func(i int) { out = append(out, n.names[i]...) })
	case hamba.Fixed:
		out = fmt.Appendf(out, `"size":%d`, n.size)
	case hamba.Array:
		out = n.parts[0].appendCanonical(append(out, `{"type":"array","items":`...), defined)
	case hamba.Map:
		out = n.parts[0].appendCanonical(append(out, `{"type":"map","values":`...), defined)
	case hamba.Union:
		list(len(n.parts), func(i int) { out = n.parts[i].appendCanonical(out, defined) })
		return out
	default:
		return fmt.Appendf(out, `"%s"`, n.kind)
	}
	return append(out, '}')
}

var errUnparsable = errors.New("avro: not a valid schema")

func compile(s hamba.Schema, records map[string]*node) *node {
	if reference, ok := s.(*hamba.RefSchema); ok {
		s = reference.Schema()
	}
	n := &node{kind: s.Type()}
	if named, ok := s.(hamba.NamedSchema); ok {
		n.name, n.aliases = named.FullName(), named.Aliases()
	}
	if annotated, ok := s.(hamba.LogicalTypeSchema); ok && annotated.Logical() != nil {
		n.logical = annotated.Logical().Type()
		if decimal, ok := annotated.Logical().(*hamba.DecimalLogicalSchema); ok {
			n.precision, n.scale = decimal.Precision(), decimal.Scale()
		}
	} else if other, ok := s.(hamba.PropertySchema); ok { // hamba keeps those that it does not know as properties
		if name, _ := other.Prop("logicalType").(string); name != string(hamba.Decimal) {
			n.logical = hamba.LogicalType(name)
		}
	}
	if annotated, ok := s.(hamba.PropertySchema); ok {
		n.connectName, _ = annotated.Prop("connect.name").(string)
	}
	switch s := s.(type) {
	case *hamba.RecordSchema:
		if known := records[s.FullName()]; known != nil {
			return known
		}
		records[s.FullName()], n.kind = n, hamba.Record
		for _, f := range s.Fields() {
			n.names, n.parts = append(n.names, jsonscan.AppendQuoted(nil, []byte(f.Name()))), append(n.parts, compile(f.Type(), records))
			defaultJSON, _ := f.Prop(defaultProperty).(string)
			n.fields = append(n.fields, readerField{f.Aliases(), defaultJSON})
		}
	case *hamba.UnionSchema:
		for _, branch := range s.Types() {
			n.parts = append(n.parts, compile(branch, records))
		}
	case *hamba.ArraySchema:
		n.parts = []*node{compile(s.Items(), records)}
	case *hamba.MapSchema:
		n.parts = []*node{compile(s.Values(), records)}
	case *hamba.EnumSchema:
		n.defaultSymbol, _ = s.Prop(defaultProperty).(string)
		for _, symbol := range s.Symbols() {
			n.names = append(n.names, jsonscan.AppendQuoted(nil, []byte(symbol)))
		}
	case *hamba.FixedSchema:
		n.size = s.Size()
	}
	return n
}
