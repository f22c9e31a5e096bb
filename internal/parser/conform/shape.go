package conform

import (
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// keySet has the keys that a schema names anywhere. Any other key of an event is data, as a map's are.
type keySet map[string]bool

func (keys keySet) addThoseOf(part *jsonschema.Schema) {
	named := slices.Concat(slices.Collect(maps.Values(part.DependentRequired))...)
	named = slices.AppendSeq(append(named, part.Required...), maps.Keys(part.Properties))
	for _, dependency := range part.Dependencies {
		others, _ := dependency.([]string)
		named = append(named, others...)
	}
	for _, key := range named {
		keys[keyStep(key).Key] = true
	}
}

// setShapes keeps the keys that are data out of the fingerprint. The problems' paths begin with base.
func (keys keySet) setShapes(problems []failure.Problem, base string) {
	for i := range problems {
		p := &problems[i]
		path, _ := contract.ParsePath("$" + p.Path[len(base):]) // it was spelled from steps
		isExtraKey := p.Code == "additionalProperties" || p.Code == "unevaluatedProperties" || p.Code == failure.CodeDuplicateKey
		shape, hasAnyKey := base, false
		for at, step := range path {
			isNamed := keys[step.Key] || isExtraKey && at == len(path)-1 && failure.IsName(step.Key)
			switch {
			case !step.IsIndex && isNamed:
				shape += step.String()
			case strings.HasSuffix(shape, failure.AnyKey): // one stands for a run of steps, since the sender may also choose the depth
			case step.IsIndex:
				shape += step.String()
			default:
				shape, hasAnyKey = shape+failure.AnyKey, true
			}
		}
		if hasAnyKey {
			p.Shape = shape
		}
	}
}
