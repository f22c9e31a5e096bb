// Package conform validates events against JSON Schemas: a contract's file, and
// those that self-describing objects name in Iglu's manner.
package conform

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// Options says how to use a contract's registries.
type Options struct {
	// Run names those who share a cache of schemas.
	Run string
	// RetryFor is how long to retry an outage, or fault.Forever.
	RetryFor time.Duration
}

// longestWait keeps a unit in hand through a short outage. After it the unit is given up, and planned again.
const longestWait = 5 * time.Second

// Validator checks one contract's events. It is not safe for concurrent use.
type Validator struct {
	isSnowplow bool
	spec       *contract.JSONSchema
	file       *schema // nil if events only name their own
	sources    []source
	named      cache[*answer]
	retryFor   time.Duration

	// The event in hand.
	event       instance
	problems    []failure.Problem
	lacksSchema bool
}

// New returns a contract's Validator, or nil if it has no json_schema. A mistake in a schema file is a *contract.Error.
func New(c *contract.Contract, options Options) (v *Validator, err error) {
	if c.JSONSchema == nil {
		return nil, nil //nolint:nilnil // most contracts need none
	}
	v = &Validator{isSnowplow: c.Format == contract.SnowplowFormat, spec: c.JSONSchema, retryFor: longestWait}
	if options.RetryFor != fault.Forever {
		v.retryFor = min(options.RetryFor, longestWait)
	}
	if v.spec.Files != nil {
		if v.file, err = compileFile(c); err != nil {
			return nil, err
		}
	}
	for _, r := range v.spec.Iglu {
		s, err := openSource(c, r, options.Run)
		if err != nil {
			return nil, err
		}
		v.sources = append(v.sources, s)
	}
	return v, checkFolders(c)
}

// File returns the schema of the whole event.
func (v *Validator) File() *jsonschema.Schema { return v.file.root }

// Position returns where a part of File stands in its text, which keeps an order that the compiler forgets.
func (v *Validator) Position(part *jsonschema.Schema) int {
	address, pointer, _ := strings.Cut(part.Location, "#")
	file, _ := fileAt(v.spec.Files, address)
	return offsetOf(file.Text, tokensOf(pointer))
}

// Check returns an event's problems, which are good until the next call, and whether a
// schema that it names is unknown. Its text must be valid JSON. An error is an outage of a registry.
func (v *Validator) Check(
	ctx context.Context, data []byte, root jsonscan.Value,
) (problems []failure.Problem, lacksSchema bool, outage error) {
	event := v.event.decode(data, root)
	v.problems, v.lacksSchema = append(v.problems[:0], v.event.problems...), false
	if v.file != nil {
		v.validate(v.file, event, "$")
	}
	for _, path := range v.placesIn(event) {
		if err := v.checkPlace(ctx, event, path); err != nil {
			return nil, false, err
		}
	}
	// The validator goes through maps, in no order. Shorter paths come first, which puts [2] before [10].
	slices.SortFunc(v.problems, func(a, b failure.Problem) int {
		return cmp.Or(cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(v.problems), v.lacksSchema, nil
}

var contextsPath = contract.Path{{Key: "contexts"}}

// placesIn returns the paths of an event's self-describing objects. A tracker's event is one only if it has a schema, and its contexts are.
func (v *Validator) placesIn(event any) []contract.Path {
	if !v.isSnowplow || v.spec.Iglu == nil {
		return v.spec.SelfDescribing
	}
	object, _ := event.(map[string]any)
	return append(slices.DeleteFunc(slices.Clone(v.spec.SelfDescribing), func(path contract.Path) bool {
		return len(path) == 0 && object["schema"] == nil || slices.Equal(path, contextsPath)
	}), contextsPath)
}

// maxProblems is far more than a dead letter keeps, so that which it keeps seldom depends on the validator's order.
const maxProblems = 20_000

func (v *Validator) add(code, path, message string) {
	if len(v.problems) < maxProblems {
		v.problems = append(v.problems, failure.Problem{Code: code, Path: path, Message: message})
	}
}

// checkPlace checks the self-describing object at a path, or each of an array of them. There need be none.
func (v *Validator) checkPlace(ctx context.Context, value any, path contract.Path) error {
	for i, step := range path {
		object, isObject := value.(map[string]any)
		array, isArray := value.([]any)
		switch {
		case value == nil || isArray && step.IsIndex && step.Index >= len(array):
			return nil
		case isArray && step.IsIndex:
			value = array[step.Index]
		case isObject && !step.IsIndex:
			value = object[step.Key]
		default:
			v.add(failure.CodeType, path[:i].String(), "expected a value that can hold "+path.String())
			return nil
		}
	}
	array, isArray := value.([]any)
	if !isArray && value != nil {
		return v.checkDescribed(ctx, value, path.String())
	}
	for i, item := range array {
		if len(v.problems) >= maxUnknown && v.lacksSchema {
			break
		}
		if err := v.checkDescribed(ctx, item, path.String()+contract.Step{Index: i, IsIndex: true}.String()); err != nil {
			return err
		}
	}
	return nil
}

// maxUnknown bounds the requests that one event can cause with names that it makes up.
const maxUnknown = 100

var igluURI = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^iglu:` + contract.IgluKey + `$`) })

func (v *Validator) checkDescribed(ctx context.Context, value any, path string) error {
	object, isObject := value.(map[string]any)
	if !isObject {
		v.add(failure.CodeType, path, "expected an object with schema and data")
		return nil
	}
	data, hasData := object["data"]
	if !hasData {
		v.add("required", path+".data", "required in a self-describing object, but missing")
	}
	named, hasSchema := object["schema"]
	uri, _ := named.(string)
	a, isKnown := v.named.get(uri)
	switch {
	case isKnown:
	case !hasSchema:
		v.add("required", path+".schema", "required in a self-describing object, but missing")
		return nil
	case !igluURI().MatchString(uri):
		v.add("pattern", path+".schema", "expected iglu:VENDOR/NAME/jsonschema/MODEL-REVISION-ADDITION")
		return nil
	default:
		err := fault.Retry(ctx, v.retryFor, func() (err error) {
			a, err = resolve(ctx, v.sources, uri)
			return err
		})
		if err != nil {
			return fault.StillOut(err)
		}
		v.named.put(uri, a, a.schema == nil)
	}
	if a.schema == nil {
		v.lacksSchema = true
		v.add(a.code, path+".schema", a.message)
	} else if hasData {
		v.validate(a.schema, data, path+".data")
	}
	return nil
}
