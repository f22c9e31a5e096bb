package infer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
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
		// The next event may take another branch of a tagged union, even if no event of the sample did.
		f.Optional = f.Optional || object.byKey[avro.BranchKey] != nil && member.key != avro.BranchKey
		reserved := taken
		if contract.NameFor(member.key, nil) != member.key { // "User ID" must not take the name of the key user_id
			reserved = slices.AppendSeq(slices.Clone(taken), maps.Keys(object.byKey))
		}
		f.named(member.key, reserved)
		fields, taken = append(fields, f), append(taken, f.Name)
	}
	return fields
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

// unitOf returns the index of the unit in which all values are times, or -1.
func unitOf(at *shape, key string) int {
	// Among texts of times a number is one too, if it has the size of one. Alone, it also needs the name of one.
	isNamed := at.refuses(asDouble) || isTimeName(key)
	for i := range units {
		if isNamed && at.oddUnits&(1<<i) == 0 && !at.refuses(asTime+candidate(i)) {
			return i
		}
	}
	return -1
}

func (s *Sample) typeScalar(f *field, at *shape, key string) {
	numbers, texts, areAllNumeric := at.kinds[jsonscan.Number], at.kinds[jsonscan.String], !at.refuses(asDouble)
	if s.IsUntyped && areAllNumeric {
		numbers, texts = texts, 0
	}
	unit := unitOf(at, key)
	switch {
	case at.kinds[jsonscan.Bool] > 0, s.IsUntyped && at.numerals == 0 && !at.refuses(asBoolean):
		f.Type = contract.Boolean
	case !at.refuses(asDate):
		f.Type = contract.Date
	case at.compactLayout != "" && texts == 0 && isTimeName(key):
		f.is(contract.Long, "digits that spell dates, "+at.compactLayout+", and so not read as times since 1970")
	case at.compactLayout != "" && (unit >= 0 || isTimeName(key)):
		f.is(contract.String, "digits that spell dates; if they are: "+timeOfLayout(at.compactLayout))
	case unit >= 0 && at.numerals == 0:
		f.Type = contract.Timestamp
	case unit >= 0 && numbers == 0 && areAllNumeric:
		f.is(contract.String, "quoted numbers, kept as written; if they are times: {type: timestamp, unit: "+units[unit].Symbol+"}")
	case unit >= 0:
		f.Type, f.Unit = contract.Timestamp, units[unit].Symbol
		f.notes = append(f.notes, "its numbers are times if read as "+units[unit].Name)
		if units[unit].Scale < at.scale {
			f.notes = append(f.notes, "what is finer than a microsecond is dropped")
		}
	case at.numerals == 0 && !at.refuses(asLocalTime):
		f.is(contract.String, "times without an offset; once you know their zone: {type: timestamp, zone: Europe/Berlin}")
	case !areAllNumeric && numbers == 0:
		f.Type = contract.String
	case !areAllNumeric || texts > 0 && numbers > 0 && !isAmountName(key):
		f.is(contract.String, "some are numbers")
	case numbers == 0 && isAmountName(key):
		f.is(contract.String, "quoted numbers, kept as written; if they are amounts, use a decimal such as decimal(18,2)")
	case numbers == 0:
		f.is(contract.String, "quoted numbers, kept as written; a numeric type would make 7 of 007")
	case at.scale == 0 && isCodeName(key):
		f.is(contract.String, "named like a code, which may begin with a zero")
	default:
		typeNumber(f, at, key)
	}
}

// timeOfLayout spells the field that reads a compact date.
func timeOfLayout(layout string) string {
	if layout == "%Y%m%d" {
		return `{type: date, layout: "%Y%m%d"}`
	}
	return fmt.Sprintf("{type: timestamp, layout: %q, zone: Europe/Berlin}", layout)
}

func typeNumber(f *field, at *shape, key string) {
	isWhole := at.scale == 0 && !at.refuses(asLong)
	// Whatever their name, numbers that end at the hundredths are most often money.
	isMeasure := endsIn(key, measureWords) && !isMoneyName(key)
	isMoney := isMoneyName(key) || at.scale == 2 && !isMeasure
	fitsDecimal := !at.hasExponent && at.scale+at.digits <= 38
	switch {
	case isWhole && isMeasure && at.digits <= sureDigits && !at.hasExponent:
		f.is(contract.Double, "whole so far, but named like a measure")
	case isWhole && (!isAmountName(key) || !fitsDecimal):
		f.Type = contract.Long
	case fitsDecimal && (isMoney && at.scale <= 6 || at.scale == 0 || at.isBeyondDouble):
		f.Type, f.Precision, f.Scale = contract.Decimal, column.MaxIntDigits, at.scale
		if isMoney && at.digits < 30 {
			f.Scale = max(2, f.Scale)
		}
		if f.Scale+at.digits > column.MaxIntDigits-3 {
			f.Precision = 38
		}
		f.notes = append(f.notes, "a table's scale cannot change later, so check it")
	case !at.isBeyondDouble:
		f.is(contract.Double, "not exact: for money, use a decimal such as decimal(18,4)")
	default:
		f.is(contract.String, "numbers with more digits than any type holds")
	}
}

// plain returns the field as a contract has it.
func (f *field) plain() contract.Field {
	own := f.Field
	if f.of != nil {
		own.Of = new(f.of.plain())
	}
	for _, inner := range f.inner {
		own.Fields = append(own.Fields, inner.plain())
	}
	return own
}

// FieldsBeside returns an optional field for each key of the sample that a routed contract's own fields do not take whole.
func (s *Sample) FieldsBeside(c *contract.Contract) (fields []contract.Field) {
	taken, isRead := contract.ReservedNames(), map[string]bool{}
	for _, f := range c.Fields {
		taken = append(taken, f.Name)
	}
	for _, f := range c.EventFields() {
		for _, path := range f.From {
			isRead[path.String()] = true
		}
	}
	for _, f := range s.fieldsOf(&s.root, taken) {
		isRouteKey := len(c.Fields) > 0 && len(c.Routing.By.From) == 1 && slices.Equal(c.Routing.By.From[0], f.From[0])
		if f.Optional = true; !isRead[f.From[0].String()] && !isRouteKey {
			fields = append(fields, f.plain())
		}
	}
	return fields
}
