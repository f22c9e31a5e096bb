package triage

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/hint"
	"github.com/sluice/sluice/schemas/contract"
	"github.com/sluice/sluice/schemas/failure"
	"github.com/sluice/sluice/transforms/repair"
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
	found := tally{}
	for _, o := range f.occurrences {
		found.note(candidates(f.scopeOf(o), f.site.field, f.site.siblings))
	}
	for _, c := range found.mostFirst() {
		s := step{kind: c.kind, cause: fmt.Sprintf("%s is now %s", f.name(), c.path), Repair: f.move(c.path, f.site.field)}
		if c.kind == choice {
			s.cause = fmt.Sprintf("%s stands for %s", c.path, f.name())
		}
		steps = append(steps, f.withOptionalKeys(s))
	}
	return steps
}

func wrapperSteps(f *flaw) (steps []step) {
	if f.site.depth > 0 {
		return nil
	}
	found := tally{}
	for _, o := range f.occurrences {
		event, _ := o.event.(map[string]any)
		if paths := wrappers(f.contract.Fields, event); len(paths) == 1 {
			found.note(paths, nil)
		} else {
			found.note(nil, paths)
		}
	}
	for _, c := range found.mostFirst() {
		name, _, _ := strings.Cut(c.path, " | ")
		steps = append(steps, step{kind: c.kind, cause: "the event is wrapped in " + name, Repair: repair.Repair{JQ: c.path}})
	}
	return steps
}

// tally counts where values were found, by jq path.
type tally map[string]*finding

type finding struct {
	path  string
	count int
	// kind is choice if in any event it was not the only candidate, or not a sure one.
	kind kind
}

func (t tally) note(sure, unsure []string) {
	for i, path := range slices.Concat(sure, unsure) {
		if t[path] == nil {
			t[path] = &finding{path: path}
		}
		if t[path].count++; i >= len(sure) {
			t[path].kind = choice
		}
	}
}

func (t tally) mostFirst() []*finding {
	all := slices.SortedFunc(maps.Values(t), func(a, b *finding) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(b.count, a.count), cmp.Compare(a.path, b.path))
	})
	return all[:min(len(all), maxChoices)]
}

// move spells a step that gives a field the value at a path, unless it has one.
func (f *flaw) move(from string, field *contract.Field) repair.Repair {
	filter := spellPath(field.From[0], 0) + " //= " + from
	if field.Default != "" || field.Type == contract.Boolean && !f.isEverywhere { // //= would make absent null, and replace false
		filter = fmt.Sprintf("if %s != null and %[2]s == null then %[2]s = %[1]s end", from, spellPath(field.From[0], 0))
	}
	if f.contract.Unknown != contract.Ignore {
		filter += " | del(" + from + ")"
		// What is left of a parent that held nothing else would be an unknown key too.
		if parent, _, _ := strings.Cut(from[1:], "."); identifier.MatchString(parent) && parent != from[1:] {
			filter += fmt.Sprintf(" | del(.%s | select(. == {}))", parent)
		}
	}
	if depth := f.site.depth; depth > 0 {
		filter = fmt.Sprintf("(%s | objects) |= (%s)", spellPath(f.path[:depth], depth), filter)
	}
	return repair.Repair{JQ: filter}
}

// withOptionalKeys also moves the keys that no problem points to, since they would land as nulls.
func (f *flaw) withOptionalKeys(s step) step {
	for i := range f.site.siblings {
		field, found := &f.site.siblings[i], tally{}
		if !field.Optional && field.Default == "" || field.From == nil {
			continue
		}
		for _, o := range f.occurrences {
			if !hasValue(f.scopeOf(o), field) {
				twins, _ := candidates(f.scopeOf(o), field, f.site.siblings)
				found.note(twins, nil)
			}
		}
		for _, c := range found.mostFirst() {
			s.JQ, s.cause = s.JQ+" | "+f.move(c.path, field).JQ, fmt.Sprintf("%s, and %s is %s", s.cause, field.Name, c.path)
		}
	}
	return s
}

// maxMoveDepth is how far within a value a moved key is looked for.
const maxMoveDepth = 4

// vague are names that say nothing of whose they are.
var vague = []string{"id", "key", "name", "type", "kind", "value", "code", "status", "state", "time", "date", "count", "url", "title", "text", "data"}

// candidates returns the jq paths of the unread values that may be a field's. A twin has its name, but
// for case, separators and depth, and all twins agree. A cousin has a name like it, or a twin that disagrees.
func candidates(scope any, field *contract.Field, siblings []contract.Field) (twins, cousins []string) {
	if len(field.From) == 0 || len(field.From[0]) == 0 {
		return nil, nil
	}
	from := field.From[0]
	names, leaf := []string{plainly(from.String()), plainly(field.Name)}, plainly(from[len(from)-1].Key)
	var values []any
	var visit func(v any, path contract.Path)
	visit = func(v any, path contract.Path) {
		object, _ := v.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			at, member := append(slices.Clone(path), contract.Step{Key: key}), object[key]
			if member == nil || isRead(at, siblings) {
				continue
			}
			_, isObject := member.(map[string]any)
			switch name := plainly(key); {
			case isObject && field.Fields == nil && field.Type != contract.Map && field.Type != contract.JSON:
			case slices.Contains(names, plainly(at.String())), !slices.Contains(vague, name) && name != "" && (name == leaf || slices.Contains(names, name)) && isNeutral(path):
				twins, values = append(twins, spellPath(at, 0)), append(values, member)
				continue
			case name == leaf || areAkin(key, from[len(from)-1].Key) || areAkin(key, field.Name):
				cousins = append(cousins, spellPath(at, 0))
			}
			if len(at) < maxMoveDepth {
				visit(member, at)
			}
		}
	}
	visit(scope, nil)
	if slices.ContainsFunc(values, func(v any) bool { return !reflect.DeepEqual(v, values[0]) }) {
		return nil, twins
	} else if twins != nil {
		return twins[:1], nil
	}
	return nil, cousins
}

// neutral are names of objects that only gather an event's own keys. Within any other, such as referrer or previous, a key may be someone else's.
var neutral = []string{
	"data", "payload", "body", "event", "properties", "props", "attributes", "attrs", "context", "ctx", "meta", "metadata",
	"detail", "details", "fields", "params", "info", "extra", "header", "headers", "message", "record", "traits",
}

func isNeutral(parents contract.Path) bool {
	return !slices.ContainsFunc(parents, func(step contract.Step) bool { return !slices.Contains(neutral, plainly(step.Key)) })
}

func isRead(path contract.Path, fields []contract.Field) bool {
	return slices.ContainsFunc(fields, func(f contract.Field) bool {
		return slices.ContainsFunc(f.From, func(from contract.Path) bool { return slices.Equal(from, path) })
	})
}

// plainly is a name without its case and separators.
func plainly(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

var wordInName = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+|\d+`)

// synonyms makes one word of several.
var synonyms = map[string]string{"ts": "time", "timestamp": "time", "at": "time", "date": "time", "uid": "id", "amount": "value", "qty": "quantity"}

func wordsOf(name string) (words []string) {
	for _, word := range wordInName.FindAllString(name, -1) {
		word = strings.ToLower(word)
		words = append(words, cmp.Or(synonyms[word], word))
	}
	return words
}

// areAkin reports whether two names share a word, or one is the other misspelt.
func areAkin(a, b string) bool {
	_, isNear := hint.Nearest(plainly(a), []string{plainly(b)})
	return isNear && len(b) > 4 || slices.ContainsFunc(wordsOf(a), func(word string) bool { return slices.Contains(wordsOf(b), word) })
}
