package parser

import (
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

// route is a path, bound to the places where a Finder leaves what it found on the way.
type route struct {
	steps contract.Path
	// places and paths have the root first, then one item for each step.
	places []*jsonscan.Place
	paths  []string
}

func newRoute(finder *jsonscan.Finder, steps contract.Path) route {
	r := route{steps: steps, places: []*jsonscan.Place{finder.Root}, paths: []string{"$"}}
	for i, step := range steps {
		if step.IsIndex {
			r.places = append(r.places, r.places[i].Index(step.Index))
		} else {
			r.places = append(r.places, r.places[i].Key(step.Key))
		}
		r.paths = append(r.paths, steps[:i+1].String())
	}
	return r
}

func (r *route) path() string { return r.paths[len(r.steps)] }

// follow returns the value at the route's end, which may be absent. If a key on
// the way stands twice, or a parent is of the wrong kind, it says where.
func (r *route) follow() (v jsonscan.Value, blockedAt string, why *value.Mismatch) {
	v = r.places[0].Value
	for i, step := range r.steps {
		switch {
		case v.Kind <= jsonscan.Null:
			return jsonscan.Value{}, "", nil
		case step.IsIndex && v.Kind != jsonscan.Array:
			return v, r.paths[i], notAnArray[v.Kind]
		case !step.IsIndex && v.Kind != jsonscan.Object:
			return v, r.paths[i], notAnObject[v.Kind]
		}
		v = r.places[i+1].Value
		if r.places[i+1].Repeated {
			return v, r.paths[i+1], repeatedKey
		}
	}
	return v, "", nil
}
