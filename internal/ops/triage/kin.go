package triage

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// This file judges whether a key with another name than a field's may hold that field's value.

// meaning is what a name says once its spelling is set aside.
type meaning struct {
	// words say what the value is. The last is the thing itself, and those before it say which one.
	words []string
	// unit is the zero value if the name has none.
	unit unit
}

// unit is a measure in a name. Two of one quantity convert, unless the quantity is a currency.
type unit struct {
	name, quantity string
	// size is in the quantity's usual unit, as a decimal.
	size string
}

const money, currencyUnit = "money", "currency"

var unitsByWord = func() map[string]unit {
	all := map[string]unit{}
	for spellings, u := range map[string]unit{
		"cents cent pence": {"cents", money, "0.01"}, "minor": {"minor units, if those are hundredths", money, "0.01"},
		"micros": {"millionths", "", "0.000001"}, "millis": {"thousandths", "", "0.001"}, "nanos": {"billionths", "", "0.000000001"},
		"ns nanoseconds": {"nanoseconds", "time", "0.000000001"}, "microseconds": {"microseconds", "time", "0.000001"},
		"ms msec milliseconds": {"milliseconds", "time", "0.001"}, "s sec secs seconds": {"seconds", "time", "1"},
		"mins minutes": {"minutes", "time", "60"}, "hrs hours": {"hours", "time", "3600"}, "days": {"days", "time", "86400"},
		"mg": {"milligrams", "mass", "0.001"}, "g grams": {"grams", "mass", "1"}, "kg": {"kilograms", "mass", "1000"},
		"lb lbs": {"pounds", "mass", "453.59237"}, "oz": {"ounces", "mass", "28.349523125"},
		"mm": {"millimetres", "length", "0.001"}, "cm": {"centimetres", "length", "0.01"}, "m meters metres": {"metres", "length", "1"},
		"km": {"kilometres", "length", "1000"}, "mi miles": {"miles", "length", "1609.344"}, "ft feet": {"feet", "length", "0.3048"},
		"bytes": {"bytes", "size", "1"}, "kb": {"kB", "size", "1000"}, "mb": {"MB", "size", "1000000"},
		"kib": {"KiB", "size", "1024"}, "mib": {"MiB", "size", "1048576"},
		"pct percent": {"percent", "share", "0.01"}, "bps": {"basis points", "share", "0.0001"},
		"usd dollars": {"USD", currencyUnit, ""}, "eur euros": {"EUR", currencyUnit, ""},
		"gbp": {"GBP", currencyUnit, ""}, "jpy": {"JPY", currencyUnit, ""},
	} {
		for word := range strings.FieldsSeq(spellings) {
			all[word] = u
		}
	}
	return all
}()

var (
	// fillers add nothing to another word: a total_value is a total, and an email_address an email.
	fillers = strings.Fields("value address code number str string iso utc epoch unix in v new event")
	// owners say whose a value is, where an event has only one of its kind.
	owners = strings.Fields("order user item product grand primary contact current transaction txn occurred created")
)

func meaningOf(name string) (m meaning) {
	words := wordsOf(strings.ReplaceAll(name, "%", "_percent"))
	if n := len(words); n > 2 && words[n-2] == "v" { // the 2 of total_v2
		words = words[:n-2]
	}
	if n := len(words); n > 2 && (words[n-1] == "units" || words[n-1] == "unit") && words[n-2] == "minor" {
		words = words[:n-1]
	}
	if n := len(words); n > 1 && unitsByWord[words[n-1]].name != "" {
		m.unit, words = unitsByWord[words[n-1]], words[:n-1]
	}
	m.words = without(words, fillers)
	return m
}

// without leaves the last word if it would leave none.
func without(words, some []string) []string {
	left := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(some, word) })
	if len(left) == 0 && len(words) > 0 {
		return words[len(words)-1:]
	}
	return left
}

// isVague reports whether it is a word such as id, which means nothing without its owner.
func (m meaning) isVague() bool {
	return len(m.words) > 0 && m.words[len(m.words)-1] != "time" && slices.Contains(vague, m.words[len(m.words)-1])
}

// isLike reports whether two names are of the same thing, whatever their units. A shared word is not enough:
// an email_hash is no email, a tax_total no total, and a txId not the id.
func (m meaning) isLike(other meaning) bool {
	a, b := m.words, other.words
	if !m.isVague() && !other.isVague() {
		a, b = without(a, owners), without(b, owners)
		if len(a) < len(m.words) && len(b) < len(other.words) && m.words[0] != other.words[0] && a[len(a)-1] != "time" {
			return false // each has an owner of its own, as item_total and order_total do
		}
	}
	isAmount := func(words []string) bool { return slices.Equal(words, []string{"value"}) }
	isTotal := func(words []string) bool { return slices.Equal(words, []string{"total"}) }
	if isAmount(a) && isTotal(b) || isTotal(a) && isAmount(b) {
		return true
	}
	return len(a) > 0 &&
		(slices.EqualFunc(a, b, isSameWord) || slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))))
}

// isSameWord allows a letter that is left out, or two that are swapped. Another letter in a short word makes another word.
func isSameWord(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	same := 0
	for same < len(b) && a[same] == b[same] {
		same++
	}
	switch {
	case a == b:
		return true
	case len(a) < 4 || same == 0 || a[0] <= '9':
		return false
	case len(a) == len(b)+1:
		return a[same+1:] == b[same:]
	case len(a) != len(b):
		return false
	}
	isSwap := same+1 < len(a) && a[same] == b[same+1] && a[same+1] == b[same] && a[same+2:] == b[same+2:]
	return isSwap || len(a) > 7 && a[same+1:] == b[same+1:]
}

// states are names of objects that hold the same thing at another time, as a change record's do.
var states = append([]string{"after", "new", "current"}, bygone...)

// isCousin reports whether the key at a path has a name like a field's. A person must say if it is the same.
func isCousin(at contract.Path, field *contract.Field) bool {
	from := field.From[0]
	key, leaf := at[len(at)-1].Key, from[len(from)-1].Key
	if _, _, ok := conversion(key, field); !ok {
		return false
	}
	if meaningOf(key).isVague() || meaningOf(leaf).isVague() { // the objects around it say whose it is
		return ownedMeaning(at).isLike(ownedMeaning(from)) || !refines(leaf, field.Name) && ownedMeaning(at).isLike(meaningOf(field.Name))
	}
	return meaningOf(key).isLike(meaningOf(leaf)) || !refines(leaf, field.Name) && meaningOf(key).isLike(meaningOf(field.Name))
}

// ownedMeaning reads customer.id as customer_id. It leaves out the objects that name no owner.
func ownedMeaning(path contract.Path) meaning {
	var name []string
	for i, step := range path {
		if key := plainly(step.Key); i == len(path)-1 || !slices.Contains(neutral, key) && !slices.Contains(states, key) {
			name = append(name, step.Key)
		}
	}
	return meaningOf(strings.Join(name, "_"))
}

// refines reports whether a field's key says more than its column's name, as email_hash does beside email.
// A key of the column's name then holds something else than the field reads.
func refines(key, column string) bool {
	k, c := meaningOf(key), meaningOf(column)
	hasAll := !slices.ContainsFunc(c.words, func(word string) bool { return !slices.Contains(k.words, word) })
	return hasAll && !k.isLike(c) && !c.isVague()
}

// conversion returns the arithmetic, such as "/ 100", that brings a key's value into the unit of a field's own key, and words
// for a person that name the units. Both are empty if the names agree. It is false if the two measure different things.
func conversion(key string, field *contract.Field) (arithmetic, note string, ok bool) {
	from := field.From[0]
	has, wants := meaningOf(key).unit, meaningOf(from[len(from)-1].Key).unit
	isNumber := slices.Contains([]contract.Type{contract.Int, contract.Long, contract.Decimal, contract.Double}, field.Type)
	// A name without a unit counts whole ones. Beside another unit, millis and micros are parts of its quantity's usual one.
	isPart := func(u unit) bool { return u.quantity == money || u.name != "" && u.quantity == "" }
	isWhole := func(u unit) bool { return u.name == "" || u.quantity == currencyUnit }
	isAmount := isAmountOfMoney(key)
	switch {
	case has == wants || field.Type == contract.Timestamp: // a time in a wrong unit fails its range, and has a cure of its own
		return "", "", true
	case isNumber && isWhole(wants) && isPart(has) && (isAmount || has.quantity == money):
		wants = unit{"whole units", has.quantity, "1"}
	case isNumber && isWhole(has) && isPart(wants) && (isAmount || wants.quantity == money):
		has = unit{"whole units", wants.quantity, "1"}
	case wants.name == "":
		return "", ", and the column is in " + has.name + " as well", true
	case has.name == "":
		return "", ", and is in " + wants.name + " as well", true
	case !isNumber || has.quantity == currencyUnit || wants.quantity == currencyUnit:
		return "", "", false
	case has.quantity != wants.quantity && has.quantity != "" && wants.quantity != "":
		return "", "", false
	}
	arithmetic = scaling(has.size, wants.size)
	if arithmetic == "" {
		return "", "", true
	}
	return arithmetic, fmt.Sprintf(", and is converted from %s to %s (%s)", has.name, wants.name, arithmetic), true
}

var moneyWords = strings.Fields("total value price cost fee tax revenue balance discount subtotal spend budget bid")

func isAmountOfMoney(name string) bool {
	return slices.ContainsFunc(wordsOf(name), func(word string) bool { return slices.Contains(moneyWords, word) })
}

// scaling spells the step from one size of unit to another, with a whole number where there is one.
func scaling(from, to string) string {
	a, _ := new(big.Rat).SetString(from)
	b, _ := new(big.Rat).SetString(to)
	switch factor := a.Quo(a, b); {
	case factor.Cmp(big.NewRat(1, 1)) == 0:
		return ""
	case factor.IsInt():
		return "* " + factor.Num().String()
	case factor.Num().Cmp(big.NewInt(1)) == 0:
		return "/ " + factor.Denom().String()
	default:
		return fmt.Sprintf("* %s / %s", factor.Num(), factor.Denom())
	}
}

// hasOtherUnit reports whether an event has a field's value under a key that names another unit.
func (f *flaw) hasOtherUnit() bool {
	if f.path == nil || len(f.path) == f.site.depth {
		return false
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(f.find(f.site.field))), func(c *finding) bool {
		_, note, _ := conversion(c.path[len(c.path)-1].Key, f.site.field)
		return note != ""
	})
}
