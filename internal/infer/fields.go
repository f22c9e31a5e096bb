package infer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// field is a contract's field with what a reader should know of it.
type field struct {
	contract.Field
	notes []string
	of    *field
	inner []*field
}

// fieldsOf gives a field for each key of an object, under a name that is not among taken.
func (s *Sample) fieldsOf(object *shape, taken []string) (fields []*field) {
	for _, member := range object.members {
		if member.isRepeated {
			continue
		}
		f := s.fieldOf(member, member.key, object.kinds[jsonscan.Object])
		fields, taken = append(fields, f), f.named(member.key, taken)
	}
	return fields
}

// maxName is in characters. YAML takes no key of more than 1,024, and engines stop sooner.
const maxName = 120

// nameFor keeps a key that every engine and CEL take as a name, and else makes one of it.
func nameFor(key string, taken []string) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, key)
	if name = fmt.Sprintf("%.*s", maxName, name); name != key {
		name = strings.Trim(name, "_")
	}
	if name == "" || unicode.IsDigit(rune(name[0])) {
		name = "key_" + name
	}
	unique := name
	for n := 2; slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(other, unique) }); n++ {
		unique = fmt.Sprintf("%s_%d", name, n)
	}
	return unique
}

// fieldOf takes the number of places where the value could have stood.
func (s *Sample) fieldOf(at *shape, key string, places int) *field {
	f, present := &field{}, at.present()
	if f.Optional = present < places; f.Optional && present > 0 {
		f.notes = append(f.notes, fmt.Sprintf("in %s of %s", humanize.Comma(int64(present)), humanize.Comma(int64(places))))
	}
	asJSON := func(why string) { f.Type, f.notes = contract.JSON, append(f.notes, why) }
	switch objects, arrays := at.kinds[jsonscan.Object], at.kinds[jsonscan.Array]; {
	case present == 0:
		asJSON("always null, so its type is unknown")
	case at.hasMoreKeys:
		asJSON("its keys are too many for columns")
	case at.isOpaque || slices.ContainsFunc(at.members, func(m *shape) bool { return m.isRepeated }):
		asJSON("no other type takes all its values")
	case objects == present && at.members != nil:
		f.Type, f.inner = contract.Struct, s.fieldsOf(at, nil)
	case arrays == present && at.item.present() > 0:
		f.Type, f.of = contract.List, s.fieldOf(at.item, key, at.item.present()+at.item.kinds[jsonscan.Null])
	case objects == present || arrays == present:
		asJSON("always empty, so what it holds is unknown")
	case objects+arrays > 0 || at.kinds[jsonscan.Bool] > 0 && at.refuses(asBoolean):
		asJSON("its values are of several kinds")
	default:
		s.typeScalar(f, at, key)
	}
	return f
}

var (
	timeName = regexp.MustCompile(`(?i:time|epoch|created|updated|modified|expire|(^|[^a-z])(date|ts|at|dt|when|since|until|ms)($|[^a-z]))|[a-z](At|Ts|TS|Ms|Date)$`)
	// countName is that of a number which may be as large as a time, and be named after one.
	countName = regexp.MustCompile(`(?i:duration|elapsed|latency|timeout|uptime|(^|[^a-z])(id|by|count|bytes)$)|[a-z](Id|ID|By|Count|Bytes)$`)
	moneyName = regexp.MustCompile(`(?i)price|amount|total|cost|fee|tax|revenue|balance|discount|value`)
	// moneyWord has the names that are too short, or too often part of another word, to be looked for anywhere.
	moneyWord = regexp.MustCompile(`(^|[^a-z])(fare|tip|toll|charge|surcharge|refund|payment|payout|paid|salary|wage|rent|spend|budget|amt|usd|eur|gbp)s?($|[^a-z])`)
	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
)

// unitOf returns the index of the unit in which all values are times, or -1.
func unitOf(at *shape, key string) int {
	for i := range units {
		// Among texts of times a number is one too. Alone, it takes both the name and the size of one.
		isLikely := at.refuses(asDouble) || at.oddUnits&(1<<i) == 0 && timeName.MatchString(key) && !countName.MatchString(key)
		if isLikely && !at.refuses(asTime+candidate(i)) {
			return i
		}
	}
	return -1
}

func (s *Sample) typeScalar(f *field, at *shape, key string) {
	numbers, areAllNumeric := at.kinds[jsonscan.Number], !at.refuses(asDouble)
	unit := unitOf(at, key)
	switch {
	case at.kinds[jsonscan.Bool] > 0:
		f.Type = contract.Boolean
	case !at.refuses(asDate):
		f.Type = contract.Date
	case unit >= 0 && !areAllNumeric && numbers == 0 && !at.refuses(asTime+1):
		f.Type = contract.Timestamp
	case unit >= 0:
		f.Type, f.Unit = contract.Timestamp, units[unit].Symbol
		f.notes = append(f.notes, "its numbers are times if read as "+units[unit].Name)
		if units[unit].Scale < at.scale {
			f.notes = append(f.notes, "what is finer than a microsecond is dropped")
		}
	case !areAllNumeric && numbers == 0 && !at.refuses(asLocalTime):
		f.Type, f.notes = contract.String, append(f.notes, "times without an offset; once you know their zone: {type: timestamp, zone: Europe/Berlin}")
	case !areAllNumeric || numbers == 0 && !moneyName.MatchString(key):
		if f.Type = contract.String; numbers > 0 {
			f.notes = append(f.notes, "some are numbers")
		}
	default:
		typeNumber(f, at, key)
	}
}

func typeNumber(f *field, at *shape, key string) {
	// Whatever their name, numbers that end at the hundredths are most often money.
	isMoney := moneyName.MatchString(key) || moneyWord.MatchString(strings.ToLower(wordStart.ReplaceAllString(key, "${1}_$2"))) || at.scale == 2
	switch {
	case at.scale == 0 && !at.refuses(asLong):
		f.Type = contract.Long
	case !at.hasExponent && (isMoney && at.scale <= 6 || at.scale == 0 || at.isBeyondDouble) && at.scale+at.digits <= 38:
		f.Type, f.Precision, f.Scale = contract.Decimal, column.MaxIntDigits, at.scale
		if isMoney && at.digits < 30 {
			f.Scale = max(2, f.Scale)
		}
		if f.Scale+at.digits > column.MaxIntDigits-3 {
			f.Precision = 38
		}
		f.notes = append(f.notes, "a table's scale cannot change later, so check it")
	case !at.isBeyondDouble:
		f.Type, f.notes = contract.Double, append(f.notes, "not exact: for money, use a decimal such as decimal(18,4)")
	default:
		f.Type, f.notes = contract.String, append(f.notes, "numbers with more digits than any type holds")
	}
}
