package infer

import (
	"encoding/json"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// This file works out what a JSON Schema allows. Where it cannot tell, it errs towards more.

type schema = jsonschema.Schema

// kinds is a set of JSON's types. A number is whole or a fraction.
type kinds uint8

const (
	nulls kinds = 1 << iota
	booleans
	wholes
	fractions
	texts
	arrays
	objects
	anything = objects<<1 - 1
)

var kindsByName = map[string]kinds{
	"null": nulls, "boolean": booleans, "integer": wholes,
	"number": wholes | fractions, "string": texts, "array": arrays, "object": objects,
}

// allowed is a schema without its references: a value fits all of parts, and one of each of choices.
type allowed struct {
	parts   []*schema
	choices [][]*allowed
	kinds   kinds
}

// allowedBy leaves out a schema that it meets within itself.
func allowedBy(s *schema, within ...*schema) *allowed {
	a := &allowed{kinds: anything}
	for queue := []*schema{s}; len(queue) > 0; queue = queue[1:] {
		part := queue[0]
		if part == nil || slices.Contains(a.parts, part) || slices.Contains(within, part) {
			continue
		}
		a.parts, a.kinds = append(a.parts, part), a.kinds&ownKinds(part)
		queue = append(append(queue, part.Ref), part.AllOf...)
	}
	for _, part := range a.parts {
		for _, branches := range [][]*schema{part.AnyOf, part.OneOf} {
			var choice []*allowed
			var union kinds
			for _, branch := range branches {
				b := allowedBy(branch, slices.Concat(within, a.parts)...)
				choice, union = append(choice, b), union|b.kinds
			}
			if choice != nil {
				a.choices, a.kinds = append(a.choices, choice), a.kinds&union
			}
		}
	}
	return a
}

func ownKinds(s *schema) kinds {
	if s.Bool != nil && !*s.Bool {
		return 0
	}
	all := anything
	if s.Types != nil && !s.Types.IsEmpty() {
		all = 0
		for _, name := range s.Types.ToStrings() {
			all |= kindsByName[name]
		}
	}
	if s.Const != nil {
		all &= kindsOf(*s.Const)
	}
	if s.Enum != nil {
		all &= kindsOf(s.Enum.Values...)
	}
	return all
}

func kindsOf(values ...any) (all kinds) {
	for _, value := range values {
		switch value := value.(type) {
		case nil:
			all |= nulls
		case bool:
			all |= booleans
		case string:
			all |= texts
		case json.Number:
			if number, ok := new(big.Rat).SetString(string(value)); ok && number.IsInt() && number.Num().IsInt64() {
				all |= wholes
			} else {
				all |= wholes | fractions
			}
		case []any:
			all |= arrays
		default:
			all |= objects
		}
	}
	return all
}

// ensures reports whether every value of some kinds is held to a part that has a quality.
func (a *allowed) ensures(of kinds, has func(*schema) bool) bool {
	return slices.ContainsFunc(a.parts, has) || slices.ContainsFunc(a.choices, func(choice []*allowed) bool {
		return !slices.ContainsFunc(choice, func(branch *allowed) bool { return branch.kinds&of != 0 && !branch.ensures(of, has) })
	})
}

// inner returns the schema of what an object or array holds, given what each part says of that.
func (a *allowed) inner(of kinds, pick func(*schema) *schema) *schema {
	all := &schema{}
	for _, part := range a.parts {
		all.AllOf = append(all.AllOf, pick(part))
	}
	for _, choice := range a.choices {
		either := &schema{}
		for _, branch := range choice {
			if branch.kinds&of != 0 {
				either.AnyOf = append(either.AnyOf, branch.inner(of, pick))
			}
		}
		all.AllOf = append(all.AllOf, either)
	}
	return all
}

// everyPart includes those of the choices.
func (a *allowed) everyPart() []*schema {
	parts := slices.Clone(a.parts)
	for _, branch := range slices.Concat(a.choices...) {
		parts = append(parts, branch.everyPart()...)
	}
	return parts
}

// otherMembers is the schema of the keys that a part does not name, or nil if it sets none for them all.
func otherMembers(s *schema) *schema {
	if len(s.PatternProperties) > 0 {
		return nil
	}
	if isAllowed, ok := s.AdditionalProperties.(bool); ok {
		return &schema{Bool: &isAllowed}
	}
	other, _ := s.AdditionalProperties.(*schema)
	return other
}

// everyItem is nil for a tuple.
func everyItem(s *schema) *schema {
	if items, ok := s.Items.(*schema); ok || len(s.PrefixItems) > 0 {
		return items
	}
	return s.Items2020
}
