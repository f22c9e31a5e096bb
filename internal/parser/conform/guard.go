package conform

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/sluice/sluice/internal/batch/failure"
)

// A schema that refers to itself in two branches takes twice as long with each level of an event. The
// validator cannot be interrupted, so such a schema counts its steps, and unwinds when they run out.
const (
	maxRecursion              = 100
	baseSteps, stepsEachValue = 20_000, 32
)

var errOutOfSteps = errors.New("out of steps")

// schema is a compiled schema for one goroutine.
type schema struct {
	root        *jsonschema.Schema
	isRecursive bool
	steps       int
	keys        keySet
}

func guarded(root *jsonschema.Schema) *schema {
	s := &schema{root: root, keys: keySet{}}
	isOpen, heads := map[*jsonschema.Schema]bool{}, map[*jsonschema.Schema]bool{}
	var visit func(*jsonschema.Schema)
	visit = func(part *jsonschema.Schema) {
		open, isSeen := isOpen[part]
		if open || part.DynamicRef != nil || part.RecursiveRef != nil {
			heads[part] = true
		}
		if isSeen {
			return
		}
		isOpen[part] = true
		mendFormat(part)
		s.keys.addThoseOf(part)
		for _, inner := range partsOf(part) {
			visit(inner)
		}
		isOpen[part] = false
		if part.PropertyNames != nil {
			part.Extensions, part.PropertyNames = append(part.Extensions, propertyNames{part.PropertyNames}), nil
		}
	}
	visit(root)
	for head := range heads {
		s.isRecursive, head.Format = true, s.counting(head.Format)
	}
	return s
}

func partsOf(s *jsonschema.Schema) []*jsonschema.Schema {
	parts := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, []*jsonschema.Schema{
		s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.PropertyNames,
		s.UnevaluatedProperties, s.Contains, s.Items2020, s.UnevaluatedItems,
	}, slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
		slices.Collect(maps.Values(s.DependentSchemas)))
	if s.DynamicRef != nil {
		parts = append(parts, s.DynamicRef.Ref)
	}
	for _, other := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch other := other.(type) {
		case *jsonschema.Schema:
			parts = append(parts, other)
		case []*jsonschema.Schema:
			parts = append(parts, other...)
		}
	}
	return slices.DeleteFunc(parts, func(part *jsonschema.Schema) bool { return part == nil })
}

// counting wraps a format, which is the only hook that the validator calls before it goes deeper.
func (s *schema) counting(format *jsonschema.Format) *jsonschema.Format {
	if format == nil {
		format = &jsonschema.Format{Validate: func(any) error { return nil }}
	}
	return &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		object, _ := value.(map[string]any)
		array, _ := value.([]any)
		s.steps -= 1 + len(object) + len(array)
		if s.steps < 0 {
			panic(errOutOfSteps)
		}
		return format.Validate(value)
	}}
}

func (s *schema) validate(value any, steps int) (err error) {
	defer func() {
		if s.steps < 0 && recover() != nil {
			err = errOutOfSteps
		}
	}()
	s.steps = steps
	return s.root.Validate(value)
}

func (v *Validator) validate(s *schema, value any, path string) {
	if s.isRecursive && v.event.depth > maxRecursion {
		v.add(failure.CodeDepth, path, fmt.Sprintf("nested more than %d levels deep, under a schema that refers to itself", maxRecursion))
		return
	}
	// All objects of an event draw on one allowance.
	err := s.validate(value, baseSteps+stepsEachValue*v.event.values-v.event.steps)
	v.event.steps = baseSteps + stepsEachValue*v.event.values - max(s.steps, 0)
	if violation, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		before := len(v.problems)
		v.report(violation, value, path)
		s.keys.setShapes(v.problems[before:], path)
	} else if err != nil {
		v.add(failure.CodeDepth, path, "nested too deep for the branches of its schema to be tried")
	}
}

// propertyNames stands in for the validator's own, whose errors have a location that it goes on to overwrite.
type propertyNames struct{ names *jsonschema.Schema }

func (p propertyNames) Validate(ctx *jsonschema.ValidatorContext, value any) {
	object, _ := value.(map[string]any)
	for key := range object {
		if p.names.Validate(key) != nil {
			ctx.AddError(&kind.PropertyNames{Property: key})
		}
	}
}
