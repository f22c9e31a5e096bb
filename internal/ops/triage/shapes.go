package triage

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
)

// textCures are for what is not JSON. None changes the inside of a string, or completes a record that was cut short.
var textCures = []step{
	{cause: "text such as a log's prefix stands before the JSON", Repair: repair.Repair{Replace: `^[^{"]*[^{"\[\s]\s*\{`, With: "{"}},
	{cause: "a comma stands before a closing bracket", Repair: repair.Repair{Replace: `("(?:[^"\\]|\\.)*")|,\s*([}\]])`, With: "$1$2"}},
	{cause: "a comma, a semicolon or NUL bytes follow the JSON", Repair: repair.Repair{Replace: `\}[,;\x00\s]+$`, With: "}"}},
	{cause: "a bare NaN stands where there is no value", Repair: bareToNull("N", "NaN")},
	{kind: choice, cause: "a bare Infinity, like NaN, may land as null", Repair: bareToNull("NI-", "NaN|-?Infinity")},
}

// bareToNull replaces the words that begin with some characters. Each match runs up to the next word, so none begins within a string.
func bareToNull(firsts, words string) repair.Repair {
	between := `((?:"(?:[^"\\]|\\.)*"|-\d|[^"` + firsts + `])*)`
	return repair.Repair{Replace: between + "(?:" + words + ")" + between, With: "${1}null${2}"}
}

func textSteps(f *flaw) []step {
	if f.Code != failure.CodeSyntax || f.errorType == failure.RuleViolation {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(textCures), func(s step) bool {
		pattern := regexp.MustCompile(s.Replace)
		return !slices.ContainsFunc(f.occurrences, func(o occurrence) bool {
			return json.Valid(pattern.ReplaceAll(o.Text, []byte(s.With)))
		})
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
		steps = append(steps, step{
			cause: "the event is the one item of an array", Repair: repair.Repair{JQ: `if type == "array" and length == 1 then .[0] end`},
		})
	case f.Code == failure.CodeType && has(isText):
		add("%s is JSON within a string", "strings", "fromjson")
	case f.Code == failure.CodeType && has(isSingle):
		add("%s is the one item of an array", "arrays", "if length == 1 then .[0] end")
	case f.Code == failure.CodeType && f.isOf(contract.List) && f.site.field.Of.Type == contract.Struct && f.site.field.Of.From == nil:
		// Any other object would land as an item of nulls.
		add("%s is one item without its array",
			"objects", fmt.Sprintf(`if type == "object" and %s then [.] end`, anyOf(f.site.field.Of.Fields...)))
	case f.isOf(contract.Boolean) && has(func(v any) bool {
		return slices.Contains([]string{"0", "1", "yes", "no"}, strings.ToLower(fmt.Sprint(v)))
	}):
		add("%s is 0 or 1, or yes or no",
			"values", `(. as $v | tostring | ascii_downcase | if IN("1", "yes") then true elif IN("0", "no") then false else $v end)`)
	case f.site.field != nil && f.site.field.Optional && has(func(v any) bool { return v == "" }):
		add("%s is an empty string where it has no value", "strings", `if . == "" then null end`)
	}
	return steps
}
