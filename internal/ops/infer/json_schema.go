package infer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/conform"
)

// FromJSONSchema returns a contract for the events that a Validator's file allows.
func FromJSONSchema(v *conform.Validator, o Options) (string, error) {
	root, j := allowedBy(v.File()), &schemaFields{position: v.Position}
	if root.kinds&objects == 0 {
		return "", errors.New("an event must be an object, and the schema allows none; give the schema of one event")
	}
	keys := j.keysOf(root)
	fields := j.fieldsOf(root, keys[:min(len(keys), maxColumns)], contract.ReservedNames())
	return declared(o, "a JSON Schema, which goes on checking each event", fields, len(keys) > maxColumns), nil
}

type schemaFields struct {
	position func(*schema) int
	// within are the parts with properties around the one in hand.
	within       []*schema
	depth, count int
}

// keysOf returns those that any part names, in the order of its text.
func (j *schemaFields) keysOf(a *allowed) (keys []string) {
	for _, part := range a.everyPart() {
		positions := map[string]int{}
		for key, property := range part.Properties {
			positions[key] = j.position(property)
		}
		own := slices.SortedFunc(maps.Keys(positions), func(a, b string) int {
			return cmp.Or(positions[a]-positions[b], cmp.Compare(a, b))
		})
		for _, key := range append(own, part.Required...) {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (j *schemaFields) fieldsOf(object *allowed, keys, taken []string) (fields []*field) {
	outer := j.within
	j.within = slices.Concat(outer, slices.DeleteFunc(object.everyPart(), func(part *schema) bool { return len(part.Properties) == 0 }))
	for _, key := range keys {
		f := j.fieldOf(object.inner(objects, func(part *schema) *schema { return cmp.Or(part.Properties[key], otherMembers(part)) }), key)
		f.Optional = f.Optional || !object.ensures(objects, func(part *schema) bool { return slices.Contains(part.Required, key) })
		fields, taken = append(fields, f), f.named(key, taken)
	}
	j.within = outer
	return fields
}

func (j *schemaFields) fieldOf(s *schema, key string) *field {
	a, f := allowedBy(s), &field{}
	f.Optional = a.kinds&nulls != 0
	if i := slices.IndexFunc(a.parts, func(part *schema) bool { return part.Description != "" }); i >= 0 {
		words := strings.FieldsFunc(a.parts[i].Description, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
		f.notes = append(f.notes, fmt.Sprintf("%.120s", strings.Join(words, " ")))
	}
	hasFormat := func(name string) bool {
		return a.ensures(texts, func(part *schema) bool { return part.Format != nil && part.Format.Name == name })
	}
	j.count++
	switch kinds := a.kinds &^ nulls; {
	case kinds == booleans:
		f.Type = contract.Boolean
	case kinds == texts && hasFormat("date-time"):
		f.Type = contract.Timestamp
	case kinds == texts && hasFormat("date"):
		f.Type = contract.Date
	case kinds == texts:
		f.Type = contract.String
	case kinds == wholes || kinds == wholes|fractions:
		typeDeclaredNumber(f, a, key)
	case kinds != arrays && kinds != objects:
		f.is(contract.JSON, "the schema gives it no single type")
	case j.depth >= maxDepth || j.count > maxDeclared:
		f.is(contract.JSON, "too much for columns")
	default:
		j.depth++
		j.typeNested(f, a, key)
		j.depth--
	}
	return f
}

func (j *schemaFields) typeNested(f *field, a *allowed, key string) {
	if a.kinds&arrays != 0 {
		f.Type, f.of = contract.List, j.fieldOf(a.inner(arrays, everyItem), key)
		return
	}
	switch keys := j.keysOf(a); {
	case slices.ContainsFunc(a.everyPart(), func(part *schema) bool { return slices.Contains(j.within, part) }):
		f.is(contract.JSON, "it holds itself")
	case len(keys) > maxKeys:
		f.is(contract.JSON, "its keys are too many for columns")
	case keys != nil:
		f.Type, f.inner = contract.Struct, j.fieldsOf(a, keys, nil)
	default:
		if of := j.fieldOf(a.inner(objects, otherMembers), key); of.Type != contract.JSON {
			f.Type, f.of = contract.Map, of
		} else {
			f.is(contract.JSON, "the schema names none of its keys")
		}
	}
}

func typeDeclaredNumber(f *field, a *allowed, key string) {
	const numbers = wholes | fractions
	// largest is the size of the largest bound, which is what the schema expects even where it is not held to it.
	largest, fitsLong := new(big.Int), true
	for _, part := range a.everyPart() {
		for _, bound := range []*big.Rat{part.Minimum, part.Maximum, part.ExclusiveMinimum, part.ExclusiveMaximum} {
			if bound != nil {
				whole := new(big.Int).Quo(bound.Num(), bound.Denom())
				fitsLong = fitsLong && whole.IsInt64()
				if whole.CmpAbs(largest) > 0 {
					largest.Abs(whole)
				}
			}
		}
	}
	isBounded := a.ensures(numbers, func(s *schema) bool {
		return s.Minimum != nil || s.ExclusiveMinimum != nil || s.Enum != nil || s.Const != nil
	}) &&
		a.ensures(numbers, func(s *schema) bool {
			return s.Maximum != nil || s.ExclusiveMaximum != nil || s.Enum != nil || s.Const != nil
		})
	scale := 0
	for ; a.kinds&fractions != 0 && scale <= maxDeclaredScale; scale++ {
		if a.ensures(numbers, func(s *schema) bool { return hasStep(s, scale) }) {
			break
		}
	}
	switch {
	case scale > maxDeclaredScale && isAmountName(key) && len(largest.String())+moneyScale <= 38:
		f.Precision, f.Scale = 38, moneyScale
		f.is(contract.Decimal, "named like money; a table's scale cannot change later, so check it")
		return
	case scale > maxDeclaredScale:
		f.is(contract.Double, "not exact: for money, use a decimal such as decimal(18,4)")
		return
	case scale == 0 && fitsLong:
		f.Type = contract.Long
	case len(largest.String())+scale <= 38:
		f.Type, f.Precision, f.Scale = contract.Decimal, 38, scale
	default:
		f.is(contract.String, "numbers with more digits than any type holds")
		return
	}
	if !isBounded {
		f.notes = append(f.notes, "unbounded in the schema: what a "+string(f.Type)+" cannot hold will be a dead letter")
	}
}

// moneyScale is for amounts whose schema gives no step. It holds the price of a fraction of a unit.
const maxDeclaredScale, moneyScale = 18, 9

// hasStep reports whether a schema's multipleOf has at most so many digits after the point.
func hasStep(s *schema, scale int) bool {
	if s.MultipleOf == nil {
		return false
	}
	digits, _ := s.MultipleOf.FloatPrec()
	return digits <= scale
}
