package triage

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/schemas/contract"
	"github.com/sluice/sluice/schemas/failure"
	"github.com/sluice/sluice/transforms/repair"
)

// textCures are for what is not JSON. None changes the inside of a string, or completes a record that was cut short.
var textCures = []step{
	{cause: "text such as a log's prefix stands before the JSON", Repair: repair.Repair{Replace: `^[^{"]+\{`, With: "{"}},
	{cause: "a comma stands before a closing bracket", Repair: repair.Repair{Replace: `("(?:[^"\\]|\\.)*")|,\s*([}\]])`, With: "$1$2"}},
	{cause: "a comma, a semicolon or NUL bytes follow the JSON", Repair: repair.Repair{Replace: `\}[,;\x00\s]+$`, With: "}"}},
}

func textSteps(f *flaw) []step {
	if f.Code != failure.CodeSyntax || f.errorType == failure.RuleViolation {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(textCures), func(s step) bool {
		pattern := regexp.MustCompile(s.Replace)
		return !slices.ContainsFunc(f.occurrences, func(o occurrence) bool { return json.Valid(pattern.ReplaceAll(o.Text, []byte(s.With))) })
	})
}

// decoded returns what a string holds as JSON, or nil.
func decoded(v any) any {
	text, _ := v.(string)
	inner, err := repair.Decode([]byte(text))
	if err != nil {
		return nil
	}
	return inner
}

func isNested(v any) bool {
	switch v.(type) {
	case map[string]any, []any:
		return true
	}
	_, isText := v.(string)
	return isText && isNested(decoded(v))
}

// shapeSteps are for a value that is there, in another form.
func shapeSteps(f *flaw) (steps []step) {
	if f.errorType != failure.SchemaViolation || f.path == nil {
		return nil
	}
	has := func(holds func(any) bool) bool {
		return slices.ContainsFunc(f.occurrences, func(o occurrence) bool { return holds(o.value()) })
	}
	add := func(cause, selector, filter string) {
		steps = append(steps, step{cause: fmt.Sprintf(cause, f.name()), Repair: f.update(selector, filter)})
	}
	isText := func(v any) bool { _, ok := v.(string); return ok && isNested(v) }
	isSingle := func(v any) bool { items, _ := v.([]any); return len(items) == 1 }
	switch {
	case f.Code == failure.CodeDuplicateKey: // jq refuses a key with two different values
		steps = append(steps, step{cause: f.name() + " stands twice with the same value", Repair: repair.Repair{JQ: "."}})
	case f.Code == failure.CodeType && len(f.path) == 0 && has(isText):
		steps = append(steps, step{cause: "the JSON was encoded twice", Repair: repair.Repair{JQ: `until(type != "string"; fromjson)`}})
		if f.isEverywhere && !has(func(v any) bool { return isText(decoded(v)) }) {
			steps[0].JQ = "fromjson"
		}
	case f.Code == failure.CodeType && len(f.path) == 0 && has(isSingle):
		steps = append(steps, step{cause: "the event is the one item of an array", Repair: repair.Repair{JQ: `if type == "array" then .[] end`}})
	case f.Code == failure.CodeType && has(isText):
		add("%s is JSON within a string", "strings", "fromjson")
	case f.Code == failure.CodeType && has(isSingle):
		add("%s is the one item of an array", "arrays", "if length == 1 then .[0] end")
	case f.Code == failure.CodeType && f.isOf(contract.List) && f.site.field.Of.Type == contract.Struct:
		add("%s is one item without its array", "objects", `if type == "object" then [.] end`)
	case f.isOf(contract.Boolean) && has(func(v any) bool {
		return slices.Contains([]string{"0", "1", "yes", "no"}, strings.ToLower(fmt.Sprint(v)))
	}):
		add("%s is 0 or 1, or yes or no", "values", `(. as $v | tostring | ascii_downcase | if IN("1", "yes") then true elif IN("0", "no") then false else $v end)`)
	case f.site.field != nil && f.site.field.Optional && has(func(v any) bool { return v == "" }):
		add("%s is an empty string where it has no value", "strings", `if . == "" then null end`)
	}
	return steps
}

// maxWrapperDepth is how far within a payload an event is looked for.
const maxWrapperDepth = 3

// wrappers lists the jq paths of the values within an event that look like the event itself.
func wrappers(fields []contract.Field, event map[string]any) (found []string) {
	var visit func(v any, path string, depth int)
	visit = func(v any, path string, depth int) {
		if inner := decoded(v); inner != nil {
			v, path = inner, path+" | fromjson | "
		}
		if items, _ := v.([]any); len(items) == 1 {
			v, path = items[0], strings.Replace(path+"[]", "| []", "| .[]", 1)
		}
		object, _ := v.(map[string]any)
		if depth > 0 && isEvent(fields, object, event) {
			found = append(found, strings.TrimSuffix(path, " | "))
		} else if depth < maxWrapperDepth {
			for _, key := range slices.Sorted(maps.Keys(object)) {
				visit(object[key], path+spellPath(contract.Path{{Key: key}}, 0), depth+1)
			}
		}
	}
	visit(event, "", 0)
	return found
}

// isEvent reports whether inner has most of what the fields require, and all that they would read of outer.
func isEvent(fields []contract.Field, inner, outer map[string]any) bool {
	spellings := map[string]bool{}
	for key := range inner {
		spellings[plainly(key)] = true
	}
	required, present := 0, 0
	for _, f := range fields {
		inInner := slices.ContainsFunc(f.From, func(p contract.Path) bool { return len(p) > 0 && spellings[plainly(p[0].Key)] })
		if !inInner && hasValue(outer, &f) {
			return false
		}
		if f.From != nil && !f.Optional && f.Default == "" {
			if required++; inInner {
				present++
			}
		}
	}
	return 2*present > required
}

func hasValue(v any, f *contract.Field) bool {
	return slices.ContainsFunc(f.From, func(p contract.Path) bool { return valueAt(v, p) != nil })
}
