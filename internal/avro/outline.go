package avro

import (
	"encoding/json"
	"slices"
)

// Type is a part of a schema, for those who describe it. Two are equal if they are the same part.
type Type struct{ node *node }

// Type returns the type of a whole datum.
func (s *Schema) Type() Type { return Type{s.root} }

// Kind is the specification's name: record, union, long.
func (t Type) Kind() string { return string(t.node.kind) }

// Logical is the logical type, or empty.
func (t Type) Logical() string { return string(t.node.logical) }

// ConnectName is the name of the schema that Kafka Connect has made it of, or empty.
func (t Type) ConnectName() string { return t.node.connectName }

// Size is the length of a fixed.
func (t Type) Size() int { return t.node.size }

// Digits are the precision and scale of a decimal.
func (t Type) Digits() (precision, scale int) { return t.node.precision, t.node.scale }

// Parts are a record's fields, a union's branches, or the one type of an array's or map's items.
func (t Type) Parts() []Type {
	parts := make([]Type, len(t.node.parts))
	for i, part := range t.node.parts {
		parts[i] = Type{part}
	}
	return parts
}

// FieldName returns the name of a record's i-th field.
func (t Type) FieldName(i int) (name string) {
	_ = json.Unmarshal(t.node.names[i], &name) // compile quoted it
	return name
}

// FieldAliases returns the earlier names of a record's i-th part.
func (t Type) FieldAliases(i int) []string { return t.node.fields[i].aliases }

// FieldDefault returns the default of a record's i-th part as a datum's JSON would have it, or "".
func (t Type) FieldDefault(i int) string {
	r := resolver{records: map[[2]*node]*node{}}
	text, _ := r.fieldDefault(t.node, i)
	return string(text)
}

// IsTagged reports whether it is a union that a View with TagsUnions tags.
func (t Type) IsTagged() bool { return t.node.isAmbiguous() }

// BranchName returns the tag of one of a union's branches.
func (t Type) BranchName(branch Type) string { return t.node.branchName(branch.node) }

// Branches returns the types that a value may have beside null.
func (t Type) Branches() (branches []Type, isNullable bool) {
	all := []Type{t}
	if t.Kind() == "union" {
		all = t.Parts()
	}
	branches = slices.DeleteFunc(all, func(t Type) bool { return t.Kind() == "null" })
	return branches, len(branches) < len(all)
}
