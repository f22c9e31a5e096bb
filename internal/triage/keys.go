package triage

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/sluice/sluice/schemas/contract"
	"github.com/sluice/sluice/schemas/failure"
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
		if s.JQ = f.move(c.path, f.site.field); c.kind == choice {
			s.cause = fmt.Sprintf("%s stands for %s", c.jq, f.name())
		}
		steps = append(steps, f.withOptionalKeys(s, c.path))
	}
	return steps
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
	if t[found.jq].count++; !isSure {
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
	from, to, drops := spellPath(path, 0), spellPath(field.From[0], 0), ""
	if f.contract.Unknown != contract.Ignore {
		drops = " | del(" + from + ")"
		// What is left of a parent that held nothing else would be an unknown key too.
		for n := len(path) - 1; n > 0; n-- {
			drops += fmt.Sprintf(" | del(%s | select(. == {}))", spellPath(path[:n], 0))
		}
	}
	// //= is quicker, but it replaces false and makes absent null, so it is for a field that no event has.
	filter := to + " //= " + from + drops
	if field != f.site.field || !f.isEverywhere || mayBeAbsent(field) {
		filter = fmt.Sprintf("if %s != null and (%s | not) then %s = %[1]s%[4]s end", from, anyOf(*field), to, drops)
	}
	if depth := f.site.depth; depth > 0 {
		filter = fmt.Sprintf("(%s | objects) |= (%s)", spellPath(f.path[:depth], depth), filter)
	}
	return filter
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
	if len(field.From) == 0 || len(field.From[0]) == 0 {
		return nil, false
	}
	leaf := field.From[0][len(field.From[0])-1].Key
	var twins, cousins []contract.Path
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
			case plainly(key) == plainly(leaf) || areAkin(key, leaf) || areAkin(key, field.Name):
				cousins = append(cousins, at)
			}
			if len(at) < maxMoveDepth {
				visit(member, at)
			}
		}
	}
	visit(scope, nil)
	if slices.ContainsFunc(twins, func(p contract.Path) bool { return !reflect.DeepEqual(valueAt(scope, p), valueAt(scope, twins[0])) }) {
		return twins, false
	} else if twins != nil {
		return twins[:1], true
	}
	return cousins, false
}

func isRead(path contract.Path, fields []contract.Field) bool {
	return slices.ContainsFunc(fields, func(f contract.Field) bool {
		return slices.ContainsFunc(f.From, func(from contract.Path) bool { return slices.Equal(from, path) })
	})
}
