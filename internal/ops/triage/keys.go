package triage

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// keySteps are for a required value that is somewhere else.
func keySteps(f *flaw) []step {
	if f.Code != failure.CodeMissing && f.Code != failure.CodeNull || f.site.field == nil || f.path == nil || len(f.path) == f.site.depth {
		return nil
	}
	steps := wrapperSteps(f)
	if steps != nil { // a key from each of two wrappers would make an event that never was
		return steps
	}
	for _, c := range f.find(f.site.field).mostFirst() {
		s := step{kind: c.kind, cause: fmt.Sprintf("%s is now %s", f.name(), c.jq)}
		s.JQ = f.move(c.path, f.site.field)
		if c.kind == choice {
			_, units, _ := conversion(c.path[len(c.path)-1].Key, f.site.field)
			s.cause = fmt.Sprintf("%s stands for %s%s", c.jq, f.name(), units)
		}
		steps = append(steps, f.withOptionalKeys(s, c.path))
	}
	// Those that were found above stand in the field's own object. The others were flattened out of a struct.
	flat := slices.DeleteFunc(f.strays(), func(s stray) bool {
		return len(s.scope) == f.site.depth && s.field.Name == f.site.field.Name
	})
	return append(steps, straySteps(f.contract, flat)...)
}

// find looks for a field's value in each event that lacks it.
func (f *flaw) find(field *contract.Field) tally {
	found := tally{}
	for _, o := range f.occurrences {
		if scope := f.scopeOf(o); !hasValue(scope, field) {
			paths, isSure := candidates(scope, field, f.site.siblings)
			for _, path := range paths {
				found.note(finding{jq: spellPath(path, 0), path: path}, isSure)
			}
		}
	}
	return found
}

// tally counts where values were found, by jq path.
type tally map[string]*finding

type finding struct {
	jq    string
	path  contract.Path
	count int
	// kind is choice if in any event it was not the only candidate, or not a sure one.
	kind kind
}

func (t tally) note(found finding, isSure bool) {
	if t[found.jq] == nil {
		t[found.jq] = &found
	}
	t[found.jq].count++
	if !isSure {
		t[found.jq].kind = choice
	}
}

func (t tally) mostFirst() []*finding {
	all := slices.SortedFunc(maps.Values(t), func(a, b *finding) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(b.count, a.count), cmp.Compare(a.jq, b.jq))
	})
	return all[:min(len(all), maxChoices)]
}

// move spells a filter that gives a field the value at a path, unless it has one.
func (f *flaw) move(path contract.Path, field *contract.Field) string {
	filter := guardedMove(f.contract, path, field)
	// //= is quicker, but it replaces false and makes absent null, so it is for a field that no event has.
	if field == f.site.field && f.isEverywhere && !mayBeAbsent(field) {
		filter = spellPath(field.From[0], 0) + " //= " + movedValue(path, field) + drops(f.contract, path)
	}
	return within(f.path[:f.site.depth], filter)
}

func guardedMove(c *contract.Contract, path contract.Path, field *contract.Field) string {
	return fmt.Sprintf("if %s != null and (%s | not) then %s = %s%s end",
		spellPath(path, 0), anyOf(*field), spellPath(field.From[0], 0), movedValue(path, field), drops(c, path))
}

// movedValue spells the value at a path, in the unit that the field's own key names.
func movedValue(path contract.Path, field *contract.Field) string {
	if arithmetic, _, _ := conversion(path[len(path)-1].Key, field); arithmetic != "" {
		return fmt.Sprintf("(%s | tonumber %s)", spellPath(path, 0), arithmetic)
	}
	return spellPath(path, 0)
}

// drops spells the removal of a moved key, if the contract or its schema may mind unknown ones.
func drops(c *contract.Contract, path contract.Path) string {
	if c.Unknown == contract.Ignore && c.JSONSchema == nil {
		return ""
	}
	filter := " | del(" + spellPath(path, 0) + ")"
	// What is left of a parent that held nothing else would be an unknown key too.
	for n := len(path) - 1; n > 0; n-- {
		filter += fmt.Sprintf(" | del(%s | select(. == {}))", spellPath(path[:n], 0))
	}
	return filter
}

// within applies a filter to the object at a path, in every item of the lists on the way.
func within(scope contract.Path, filter string) string {
	if len(scope) == 0 {
		return filter
	}
	return fmt.Sprintf("(%s | objects) |= (%s)", spellPath(scope, len(scope)), filter)
}

// withOptionalKeys also moves the keys that no problem points to, since they would land as nulls.
func (f *flaw) withOptionalKeys(s step, moved contract.Path) step {
	for i := range f.site.siblings {
		field := &f.site.siblings[i]
		if !mayBeAbsent(field) || field.From == nil || field == f.site.field {
			continue
		}
		isSeen := slices.ContainsFunc(f.occurrences, func(o occurrence) bool { return hasValue(f.scopeOf(o), field) })
		for _, c := range f.find(field).mostFirst() {
			if c.kind == safe {
				s.JQ, s.cause, isSeen = s.JQ+" | "+f.move(c.path, field), fmt.Sprintf("%s, and %s is %s", s.cause, field.Name, c.jq), true
			}
		}
		if !isSeen { // a rare key may be in the group and not in its sample
			for _, path := range f.alike(moved, field) {
				s.JQ += " | " + f.move(path, field)
			}
		}
	}
	return s
}

// alike returns where a field would be, had it been renamed and moved as the flaw's own was.
func (f *flaw) alike(moved contract.Path, field *contract.Field) (paths []contract.Path) {
	own, other, last := f.site.field.From[0], field.From[0], len(moved)-1
	if len(other) != len(own) || !slices.Equal(own[:len(own)-1], other[:len(own)-1]) {
		return nil
	}
	styles := stylesOf(other[len(other)-1].Key)
	for i, name := range stylesOf(own[len(own)-1].Key) {
		if name != moved[last].Key || styles == nil {
			continue
		}
		path := append(slices.Clone(moved[:last]), contract.Step{Key: styles[i]})
		isListed := slices.ContainsFunc(paths, func(p contract.Path) bool { return slices.Equal(p, path) })
		if isTwin(path, field) && !isRead(path, f.site.siblings) && !isListed {
			paths = append(paths, path)
		}
	}
	return paths
}

// maxMoveDepth is how far within a value a moved key is looked for.
const maxMoveDepth = 4

// candidates returns the paths of the unread values that may be a field's. It is sure of a twin
// if all twins agree, and never of a cousin, which only has a name like the field's.
func candidates(scope any, field *contract.Field, siblings []contract.Field) (paths []contract.Path, isSure bool) {
	twins, cousins := namesakes(scope, field, siblings)
	if twins == nil {
		return cousins, false
	}
	return agreed(scope, twins)
}

// agreed returns only the first of some paths if all have the same value.
func agreed(scope any, paths []contract.Path) (_ []contract.Path, isSure bool) {
	if paths == nil || slices.ContainsFunc(paths, func(p contract.Path) bool {
		return !reflect.DeepEqual(valueAt(scope, p), valueAt(scope, paths[0]))
	}) {
		return paths, false
	}
	return paths[:1], true
}

func namesakes(scope any, field *contract.Field, siblings []contract.Field) (twins, cousins []contract.Path) {
	if len(field.From) == 0 || len(field.From[0]) == 0 {
		return nil, nil
	}
	var visit func(v any, path contract.Path)
	visit = func(v any, path contract.Path) {
		object, _ := v.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			at, member := append(slices.Clone(path), contract.Step{Key: key}), object[key]
			if member == nil || isRead(at, siblings) {
				continue
			}
			switch _, isObject := member.(map[string]any); {
			case isObject && field.Fields == nil && field.Type != contract.Map && field.Type != contract.JSON:
			case isTwin(at, field):
				twins = append(twins, at)
				continue
			case isCousin(at, field):
				cousins = append(cousins, at)
			}
			if len(at) < maxMoveDepth {
				visit(member, at)
			}
		}
	}
	visit(scope, nil)
	return twins, cousins
}

func isRead(path contract.Path, fields []contract.Field) bool {
	return slices.ContainsFunc(fields, func(f contract.Field) bool {
		return slices.ContainsFunc(f.From, func(from contract.Path) bool { return slices.Equal(from, path) })
	})
}
