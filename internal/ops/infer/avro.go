package infer

import (
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/format/avroformat"
)

// FromAvro returns a contract for the datums of a schema. Its options must make that the reader's schema, and
// tag unions. If areJSON is set the events are JSON instead, so the fields themselves get the aliases and defaults.
func FromAvro(schema *avro.Schema, o Options, areJSON bool) (string, error) {
	root, a := schema.Type(), &avroFields{areJSON: areJSON}
	branches, _ := root.Branches()
	if len(branches) == 0 || slices.ContainsFunc(branches, func(t avro.Type) bool { return t.Kind() != "record" && t.Kind() != "map" }) {
		return "", errors.New("an event must be a record, and the schema describes something else")
	}
	var fields []*field
	if len(branches) == 1 && branches[0].Kind() == "record" {
		fields = a.fieldsOf(branches[0], contract.ReservedNames())
	} else if root.IsTagged() && !areJSON {
		fields = a.fieldsOfUnion(root, contract.ReservedNames())
	}
	return declared(o, "an Avro schema", fields, false), nil
}

type avroFields struct {
	// within are the types around the one in hand.
	within  []avro.Type
	count   int
	areJSON bool
}

func (a *avroFields) fieldsOf(record avro.Type, taken []string) (fields []*field) {
	a.within = append(a.within, record)
	for i, part := range record.Parts() {
		f := a.fieldOf(part)
		fields, taken = append(fields, f), f.named(record.FieldName(i), taken)
		if a.areJSON {
			f.resolve(record, i)
		}
	}
	a.within = a.within[:len(a.within)-1]
	return fields
}

// resolve gives the field the aliases and the default of a record's i-th part.
func (f *field) resolve(record avro.Type, i int) {
	for _, alias := range record.FieldAliases(i) {
		f.From = append(f.From, contract.Path{{Key: alias}})
	}
	text := record.FieldDefault(i)
	isNaN := f.Type == contract.Double && strings.HasPrefix(text, `"`)
	if text != "null" && !isNaN {
		f.Default = text
	}
}

// fieldsOfUnion gives the name of the branch, and a field for each branch, of which an event has one.
func (a *avroFields) fieldsOfUnion(union avro.Type, taken []string) []*field {
	name := &field{}
	name.is(contract.String, "the branch of the union; only its field has a value")
	fields, taken := []*field{name}, name.named(avro.BranchKey, taken)
	branches, _ := union.Branches()
	for _, branch := range branches {
		f := a.fieldOf(branch)
		f.Optional = true
		fields, taken = append(fields, f), f.named(union.BranchName(branch), taken)
	}
	return fields
}

func (a *avroFields) fieldOf(t avro.Type) *field {
	f := &field{}
	branches, isNullable := t.Branches()
	f.Optional = isNullable
	a.count++
	if t.IsTagged() && !a.areJSON && a.count <= maxDeclared {
		f.Type, f.inner = contract.Struct, a.fieldsOfUnion(t, nil)
		return f
	}
	if len(branches) != 1 {
		f.is(contract.JSON, "the schema gives it no single type")
		return f
	}
	t = branches[0]
	switch {
	case len(t.Parts()) == 0:
		scalar, note := avroformat.ScalarOf(t)
		f.Type, f.Precision, f.Scale = scalar.Type, scalar.Precision, scalar.Scale
		if note != "" {
			f.notes = append(f.notes, note)
		}
	case slices.Contains(a.within, t):
		f.is(contract.JSON, "it holds itself")
	case len(a.within) > maxDepth || a.count > maxDeclared:
		f.is(contract.JSON, "too much for columns")
	case t.Kind() == "record":
		f.Type, f.inner = contract.Struct, a.fieldsOf(t, nil)
	default:
		a.within = append(a.within, t)
		f.Type, f.of = contract.List, a.fieldOf(t.Parts()[0])
		a.within = a.within[:len(a.within)-1]
		if t.Kind() == "map" {
			f.Type = contract.Map
		}
	}
	return f
}
