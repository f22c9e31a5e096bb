package parser

import (
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

// locator is a path, bound to the places where a Finder leaves what it found on the way.
type locator struct {
	steps contract.Path
	// places and paths have the root first, then one item for each step.
	places []*jsonscan.Place
	paths  []string
}

func newLocator(finder *jsonscan.Finder, steps contract.Path) locator {
	l := locator{steps: steps, places: []*jsonscan.Place{finder.Root}, paths: []string{"$"}}
	for i, step := range steps {
		if step.IsIndex {
			l.places = append(l.places, l.places[i].Index(step.Index))
		} else {
			l.places = append(l.places, l.places[i].Key(step.Key))
		}
		l.paths = append(l.paths, steps[:i+1].String())
	}
	return l
}

func (l *locator) path() string { return l.paths[len(l.steps)] }

// follow returns the value at the locator's end, which may be absent. If a key on
// the way stands twice, or a parent is of the wrong kind, it says where.
func (l *locator) follow() (v jsonscan.Value, blockedAt string, why *value.Mismatch) {
	v = l.places[0].Value
	for i, step := range l.steps {
		switch {
		case v.Kind <= jsonscan.Null:
			return jsonscan.Value{}, "", nil
		case step.IsIndex && v.Kind != jsonscan.Array:
			return v, l.paths[i], notAnArray[v.Kind]
		case !step.IsIndex && v.Kind != jsonscan.Object:
			return v, l.paths[i], notAnObject[v.Kind]
		}
		v = l.places[i+1].Value
		if l.places[i+1].Repeated {
			return v, l.paths[i+1], repeatedKey
		}
	}
	return v, "", nil
}
