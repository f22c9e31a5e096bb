package triage

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/currency"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
)

// label is a key that names an amount's currency, in the object that the amount's first steps, up to a depth, lead to.
type label struct {
	depth int
	key   string
}

func (l label) in(o occurrence) string {
	object, _ := valueAt(o.event, o.path[:min(l.depth, len(o.path))]).(map[string]any)
	name, _ := object[l.key].(string)
	return name
}

// labelOf returns the nearest. Of several in one object, total_currency comes before currency, and that before any other.
func labelOf(o occurrence) (label, bool) {
	rank := func(key string) int {
		if shareAWord(key, o.path[len(o.path)-1].Key) {
			return 0
		}
		return len(wordsOf(key))
	}
	for depth := len(o.path) - 1; depth >= 0; depth-- {
		object, _ := valueAt(o.event, o.path[:depth]).(map[string]any)
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(object)), func(key string) bool {
			isLabel := slices.ContainsFunc(wordsOf(key), func(word string) bool {
				return slices.Contains([]string{"currency", "ccy", "cur", "curr"}, word)
			})
			return !isLabel || label{depth, key}.in(o) == ""
		})
		if len(keys) > 0 {
			return label{depth, slices.MinFunc(keys, func(a, b string) int { return rank(a) - rank(b) })}, true
		}
	}
	return label{}, false
}

// contradicts reports whether a name is that of a currency which is not written with a sign. $ fits CAD as well as USD.
func contradicts(name, sign string) bool {
	name = strings.ToUpper(strings.TrimSpace(name))
	if currencySign.MatchString(name) {
		return name != sign && !isSignOf(name, sign)
	}
	_, err := currency.ParseISO(name)
	return err == nil && name != sign && !isSignOf(sign, name)
}

func isSignOf(sign, code string) bool {
	unit, err := currency.ParseISO(code)
	if err != nil {
		return false
	}
	country, isNarrow := strings.CutSuffix(sign, fmt.Sprint(currency.NarrowSymbol(unit)))
	return isNarrow && strings.HasPrefix(code, country) || sign == fmt.Sprint(currency.Symbol(unit))
}

// byCurrency makes the steps that pass some amounts through a filter which strips their sign. Where events name
// a currency, each step tests that, so that one which contradicts its sign stays open even if no sample had it.
func (f *flaw) byCurrency(base step, sign, filter string, amounts []occurrence) (steps []step) {
	var at label
	for _, o := range amounts {
		if l, ok := labelOf(o); ok && (at.key == "" || contradicts(l.in(o), sign)) {
			at = l
		}
	}
	if sign == "" || at.key == "" {
		base.Repair = f.update("strings", filter)
		return []step{base}
	}
	inner, key := *f, spellPath(contract.Path{{Key: at.key}}, 0)
	inner.path, inner.site.depth = f.path[at.depth:], f.site.depth-at.depth
	only := func(names ...string) repair.Repair {
		return repair.Repair{JQ: within(f.path[:at.depth],
			fmt.Sprintf("if %s | IN(%s) then %s end", key, strings.Join(names, ", "), inner.update("strings", filter).JQ))}
	}
	names, fitting := map[string]bool{}, []string{"null"}
	for _, o := range amounts {
		names[at.in(o)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !contradicts(name, sign) {
			fitting = append(fitting, contract.Quote(name))
			continue
		}
		steps = append(steps, step{
			kind: choice, reading: base.reading + sign + name, Repair: only(contract.Quote(name)),
			cause: fmt.Sprintf("%s, but the amount is in %s, as %s says", base.cause, name, key),
		})
	}
	if len(fitting) > 1 {
		base.Repair = only(fitting...)
		steps = append(steps, base)
	}
	return steps
}
