package conform

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/sluice/sluice/internal/contract"
)

// report adds a problem for each violation. The validator's own messages quote values, so none is used.
func (v *Validator) report(e *jsonschema.ValidationError, value any, base string) {
	if len(v.problems) >= maxProblems {
		return
	}
	at := func(code, message string, keys ...string) {
		path := base + pathOf(value, e.InstanceLocation)
		if keys == nil {
			v.add(code, path, message)
		}
		for _, key := range keys {
			v.add(code, path+keyStep(key).String(), message)
		}
	}
	var causes []*jsonschema.ValidationError
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		causes = e.Causes
	case *kind.AnyOf:
		at("anyOf", "fits none of the schema's alternatives")
		causes = meantBranch(e)
	case *kind.OneOf:
		causes = meantBranch(e)
		if k.Subschemas == nil {
			at("oneOf", "fits none of the schema's alternatives")
		} else {
			at("oneOf", "fits more than one of the schema's alternatives")
		}
	case *kind.Required:
		at("required", "required by the schema, but missing", k.Missing...)
	case *kind.Dependency:
		at("dependencies", "required along with "+k.Prop+", but missing", k.Missing...)
	case *kind.DependentRequired:
		at("dependentRequired", "required along with "+k.Prop+", but missing", k.Missing...)
	case *kind.AdditionalProperties:
		at("additionalProperties", "the schema has no such key", k.Properties...)
	case *kind.PropertyNames:
		at("propertyNames", "the schema allows no key of this name", k.Property)
	case *kind.FalseSchema:
		at(keywordOfFalse(e.SchemaURL), "the schema allows nothing here")
	case *kind.Not:
		at("not", "fits what the schema rules out")
	case *kind.RefCycle:
		at("$ref", "the schema refers to itself without end")
	default:
		at(append(k.KeywordPath(), "schema")[0], "expected "+expectation(k))
	}
	for _, cause := range causes {
		v.report(cause, value, base)
	}
}

// pathOf needs the value, since a location does not tell the key "1" from the position 1.
func pathOf(value any, location []string) string {
	var path strings.Builder
	for _, token := range location {
		if array, isArray := value.([]any); isArray {
			index, _ := strconv.Atoi(token)
			path.WriteString(contract.Step{Index: index, IsIndex: true}.String())
			value = array[index]
		} else {
			object, _ := value.(map[string]any)
			path.WriteString(keyStep(token).String())
			value = object[token]
		}
	}
	return path.String()
}

// meantBranch returns the one alternative that the value's type and tags do not rule out, if there is just one.
func meantBranch(e *jsonschema.ValidationError) []*jsonschema.ValidationError {
	for _, tagDepth := range []int{0, 1} {
		left := slices.DeleteFunc(slices.Clone(e.Causes), func(branch *jsonschema.ValidationError) bool {
			return isRuledOut(branch, len(e.InstanceLocation), tagDepth)
		})
		if len(left) == 1 {
			return left
		}
	}
	return nil
}

func isRuledOut(e *jsonschema.ValidationError, depth, tagDepth int) bool {
	below := len(e.InstanceLocation) - depth
	switch k := e.ErrorKind.(type) {
	case *kind.Type:
		return below == 0
	case *kind.Const:
		return below <= tagDepth
	case *kind.Enum:
		return below <= tagDepth && len(k.Want) == 1
	case *kind.Group, *kind.Reference, *kind.AllOf:
		return below <= tagDepth && slices.ContainsFunc(e.Causes,
			func(cause *jsonschema.ValidationError) bool { return isRuledOut(cause, depth, tagDepth) })
	}
	return false
}

// keywordOfFalse names the keyword whose value is the schema `false`.
func keywordOfFalse(location string) string {
	_, pointer, _ := strings.Cut(location, "#")
	tokens := tokensOf(pointer)
	for _, token := range tokens[max(0, len(tokens)-2):] {
		if slices.Contains([]string{"properties", "patternProperties", "prefixItems", "dependentSchemas"}, token) &&
			token != tokens[len(tokens)-1] {
			return token
		}
	}
	for _, keyword := range []string{"unevaluatedProperties", "unevaluatedItems", "items", "then", "else"} {
		if strings.HasSuffix(pointer, "/"+keyword) {
			return keyword
		}
	}
	return "false"
}

// expectation says what the schema asks for, and of the event no more than a value's type.
func expectation(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Type:
		return fmt.Sprintf("%s, found %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		return "one of " + spell(k.Want, "the values that the schema lists")
	case *kind.Const:
		return spell(k.Want, "the schema's constant")
	case *kind.Format:
		return "the format " + k.Want
	case *kind.Pattern:
		return fmt.Sprintf("text that matches %.200s", k.Want)
	case *kind.MinLength:
		return fmt.Sprintf("a length of at least %d", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("a length of at most %d", k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("%d or more items", k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("%d or fewer items", k.Want)
	case *kind.MinProperties:
		return fmt.Sprintf("%d or more keys", k.Want)
	case *kind.MaxProperties:
		return fmt.Sprintf("%d or fewer keys", k.Want)
	case *kind.AdditionalItems:
		return "no more items than the schema lists"
	case *kind.UniqueItems:
		return "no item twice"
	case *kind.Contains:
		return "an item that fits the schema's `contains`"
	case *kind.MinContains:
		return fmt.Sprintf("%d or more items that fit the schema's `contains`", k.Want)
	case *kind.MaxContains:
		return fmt.Sprintf("%d or fewer items that fit the schema's `contains`", k.Want)
	case *kind.Minimum:
		return "at least " + decimal(k.Want)
	case *kind.Maximum:
		return "at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "a multiple of " + decimal(k.Want)
	}
	return "a value that fits the schema"
}

func spell(value any, ifLong string) string {
	if text, err := json.Marshal(value); err == nil && len(text) <= 200 {
		return string(text)
	}
	return ifLong
}

func decimal(number *big.Rat) string {
	digits, _ := number.FloatPrec()
	return number.FloatString(digits)
}
