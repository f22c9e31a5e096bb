package triage

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
)

// wrapperSteps are for an event that stands within another object.
func wrapperSteps(f *flaw) (steps []step) {
	if f.site.depth > 0 {
		return nil
	}
	// unseen are the optional fields that no wrapper in the sample has itself.
	found, unseen := tally{}, slices.DeleteFunc(slices.Clone(f.contract.EventFields()),
		func(field contract.Field) bool { return !mayBeAbsent(&field) })
	for _, o := range f.occurrences {
		event, _ := o.event.(map[string]any)
		all := wrappers(f.contract.EventFields(), event)
		for _, w := range all {
			found.note(finding{jq: w.jq}, len(all) == 1 && w.isSure(f.contract.EventFields(), event))
			unseen = slices.DeleteFunc(unseen, func(field contract.Field) bool { return hasValue(event, &field) })
		}
	}
	guard := ""
	if test := anyOf(unseen...); test != "" { // its value would be dropped with the wrapper
		guard = "select(" + test + " | not) | "
	}
	for _, c := range found.mostFirst() {
		name, _, _ := strings.Cut(strings.ReplaceAll(c.jq, " | @base64d", ""), " | fromjson")
		steps = append(steps, step{kind: c.kind, cause: "the event is wrapped in " + name, Repair: repair.Repair{JQ: guard + c.jq}})
	}
	return steps
}

// wrapper is the way to a value that looks like the event.
type wrapper struct {
	jq   string
	keys contract.Path
}

// bygone are words for another state or another event, as in a change record's `before`.
var bygone = []string{"before", "previous", "prev", "prior", "old", "last", "original", "parent", "related"}

// isSure is false if the value may be another event that this one only mentions.
func (w wrapper) isSure(fields []contract.Field, outer map[string]any) bool {
	isBygone := func(step contract.Step) bool {
		return slices.ContainsFunc(wordsOf(step.Key), func(word string) bool { return slices.Contains(bygone, word) })
	}
	isOutside := func(f contract.Field) bool { return hasValue(outer, &f) && len(f.From[0]) > 0 }
	return !slices.ContainsFunc(w.keys, isBygone) && (isNeutral(w.keys) || !slices.ContainsFunc(fields, isOutside))
}

// maxWrapperDepth is how far within a payload an event is looked for.
const maxWrapperDepth = 3

func wrappers(fields []contract.Field, event map[string]any) (found []wrapper) {
	var visit func(v any, at wrapper)
	visit = func(v any, at wrapper) {
		each := "[]"
		if inner := decoded(v); inner != nil {
			v, at.jq, each = inner, at.jq+" | fromjson | ", ".[]"
		} else if inner := decodedBase64(v); inner != nil {
			v, at.jq, each = inner, at.jq+" | @base64d | fromjson | ", ".[]"
		}
		if items, _ := v.([]any); len(items) == 1 {
			v, at.jq = items[0], at.jq+each
		}
		object, _ := v.(map[string]any)
		if len(at.keys) > 0 && isEvent(fields, object, event) {
			found = append(found, wrapper{strings.TrimSuffix(at.jq, " | "), at.keys})
		} else if len(at.keys) < maxWrapperDepth {
			for _, key := range slices.Sorted(maps.Keys(object)) {
				next := contract.Path{{Key: key}}
				visit(object[key], wrapper{at.jq + spellPath(next, 0), slices.Concat(at.keys, next)})
			}
		}
	}
	visit(event, wrapper{})
	return found
}

// decodedBase64 returns what a string holds as JSON in base64, as Avro's bytes do, or nil.
func decodedBase64(v any) any {
	text, _ := v.(string)
	inner, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	return decoded(string(inner))
}

// isEvent reports whether inner has most of what the fields require, and all that they would read of outer.
func isEvent(fields []contract.Field, inner, outer map[string]any) bool {
	spellings := map[string]bool{}
	for key := range inner {
		spellings[plainly(key)] = true
	}
	required, present := 0, 0
	for _, f := range fields {
		inInner := slices.ContainsFunc(f.From, func(p contract.Path) bool { return len(p) == 0 || spellings[plainly(p[0].Key)] })
		if !inInner && hasValue(outer, &f) {
			return false
		}
		if f.From != nil && len(f.From[0]) > 0 && !mayBeAbsent(&f) {
			required++
			if inInner {
				present++
			}
		}
	}
	return 2*present > required
}

func hasValue(v any, f *contract.Field) bool {
	return slices.ContainsFunc(f.From, func(p contract.Path) bool { return valueAt(v, p) != nil })
}

func mayBeAbsent(f *contract.Field) bool { return f.Optional || f.Default != "" }
