package contract

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// This file has the rules for the names and the shapes of columns.

// IndexOf returns the place of the field of a name, in any case, or -1.
func IndexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}

func (f *Field) hasParts() bool { return f.Of != nil || f.Fields != nil }

// Parts returns a struct's fields, or the one that describes the items of a list or map.
func (f *Field) Parts() []Field {
	if f.Of != nil {
		return []Field{*f.Of}
	}
	return f.Fields
}

// hasTypeOf reports whether two fields fill a column alike, but for being optional themselves.
func (f *Field) hasTypeOf(other *Field) bool {
	return f.TypeName() == other.TypeName() && f.HashWith == other.HashWith && f.Private == other.Private &&
		slices.EqualFunc(f.Parts(), other.Parts(), func(a, b Field) bool {
			return a.Name == b.Name && a.Optional == b.Optional && a.hasTypeOf(&b)
		})
}

func (f *Field) hasPathsOf(other *Field) bool {
	return f.Meta == other.Meta && slices.EqualFunc(f.From, other.From, slices.Equal) &&
		slices.EqualFunc(f.Parts(), other.Parts(), func(a, b Field) bool { return a.hasPathsOf(&b) })
}

// Leaves counts the columns of fields that hold values, at any depth. A map's keys are one of them.
func Leaves(fields []Field) (n int) {
	for i := range fields {
		f := &fields[i]
		if n += Leaves(f.Parts()); !f.hasParts() || f.Type == Map {
			n++
		}
	}
	return n
}

// ReservedNames lists the names of the columns that sluice and Iceberg's engines add to a table.
func ReservedNames() []string {
	return append(LineageColumns(), UnknownColumn, "_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id")
}

// maxName is in characters. YAML takes no key of more than 1,024, and engines stop sooner.
const maxName = 120

// NameFor keeps a key that every engine and CEL take as a name, and else makes one of it. The name is not among taken, in any case.
func NameFor(key string, taken []string) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, key)
	if name = fmt.Sprintf("%.*s", maxName, name); name != key {
		name = strings.Trim(name, "_")
	}
	if name == "" || unicode.IsDigit(rune(name[0])) {
		name = "key_" + name
	}
	unique := name
	for n := 2; slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(other, unique) }); n++ {
		unique = fmt.Sprintf("%s_%d", name, n)
	}
	return unique
}
