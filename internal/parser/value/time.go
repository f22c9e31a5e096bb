package value

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 24 * 60 * 60
	microsPerDay    = secondsPerDay * microsPerSecond
)

// span is a range of times in microseconds, both ends included.
type span struct{ first, last int64 }

func (s span) holds(micros int64) bool { return s.first <= micros && micros <= s.last }

func (s span) String() string {
	spell := func(micros int64) string {
		if micros%microsPerDay == 0 {
			return time.UnixMicro(micros).UTC().Format(time.DateOnly)
		}
		return time.UnixMicro(micros).UTC().Format(time.RFC3339)
	}
	return spell(s.first) + " to " + spell(s.last)
}

func yearStart(year int) int64 { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() }

var (
	// readable is the range that every engine can show.
	readable = span{yearStart(1), yearStart(10000) - 1}
	// plausible is narrow enough that a number in the wrong unit falls outside it.
	plausible = span{yearStart(1971), yearStart(2200)}
)

// Unit is what a number of time since 1970 counts.
type Unit struct {
	Symbol, Name string
	// Scale is the power of ten that turns the unit into microseconds.
	Scale int
}

var units = []Unit{{"s", "seconds", 6}, {"ms", "milliseconds", 3}, {"us", "microseconds", 0}, {"ns", "nanoseconds", -3}}

// Units lists the units of time, the longest first.
func Units() []Unit { return slices.Clone(units) }

// UnitOf returns the unit of a field's `unit`.
func UnitOf(symbol string) Unit {
	return units[slices.IndexFunc(units, func(u Unit) bool { return u.Symbol == cmp.Or(symbol, "ms") })]
}

// Recent returns the years 1990 and 2100 in the unit. A number between them is more likely a time than not.
func (u Unit) Recent() (first, last int64) {
	perSecond := powersOfTen[6-u.Scale]
	return yearStart(1990) / microsPerSecond * perSecond, yearStart(2100) / microsPerSecond * perSecond
}

type timestamps struct {
	unit            Unit
	hasUnit         bool
	numbers, texts  span
	layout          *Layout
	zone            *time.Location
	wrong           *WrongKind
	notATime        *Mismatch
	textOutOfRange  *Mismatch
	numberTooFar    *Mismatch
	looksLikeOthers []*Mismatch // by unit
}

var (
	// NoOffset is the mismatch that a `zone` cures.
	NoOffset = &Mismatch{failure.CodeFormat, "the time has no offset, and the field has no zone"}
	// CompactDate is the mismatch that a `layout` or a `unit` cures.
	CompactDate = &Mismatch{
		failure.CodeFormat, "the digits could be a compact date or a number of milliseconds; the field needs a layout or a unit",
	}
	noSuchTime = &Mismatch{failure.CodeFormat, "a clock change skips or repeats this local time"}
)

func timestampConverter(f *contract.Field) (Converter, error) {
	t := &timestamps{unit: UnitOf(f.Unit), hasUnit: f.Unit != "", numbers: plausible, texts: readable, wrong: Expecting("a timestamp")}
	if f.Min != nil {
		t.numbers.first, t.texts.first = f.Min.UnixMicro(), f.Min.UnixMicro()
	}
	if f.Max != nil {
		t.numbers.last, t.texts.last = f.Max.UnixMicro(), f.Max.UnixMicro()
	}
	var err error
	if f.Zone != "" {
		if t.zone, err = time.LoadLocation(f.Zone); err != nil {
			return nil, err
		}
	}
	expected := "expected RFC 3339 text or a number of " + t.unit.Name
	if f.Layout != "" {
		if t.layout, err = NewLayout(f.Layout); err != nil {
			return nil, err
		}
		expected += ", or text in the layout " + f.Layout
	}
	t.notATime = &Mismatch{failure.CodeFormat, expected}
	t.textOutOfRange = &Mismatch{failure.CodeRange, "outside " + t.texts.String()}
	t.numberTooFar = &Mismatch{failure.CodeRange, fmt.Sprintf("outside %s when read as %s", t.numbers, t.unit.Name)}
	for _, u := range units {
		side := "late"
		if u.Scale > t.unit.Scale {
			side = "early"
		}
		t.looksLikeOthers = append(t.looksLikeOthers,
			&Mismatch{failure.CodeRange, fmt.Sprintf("too %s for %s; it looks like %s", side, t.unit.Name, u.Name)})
	}
	return t.convert, nil
}

func (t *timestamps) convert(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
	if !isNumberOrString(kind) {
		return t.wrong[kind]
	}
	if kind == jsonscan.String {
		clock, ok := t.layout.parse(text)
		if !ok {
			clock, ok = parseClock(text)
		}
		if ok {
			return t.convertClock(out, clock)
		}
		if !t.hasUnit && CompactLayout(text) != "" {
			return CompactDate
		}
	}
	micros, result := scaledInt(text, t.unit.Scale, floor)
	if result == notANumber {
		return t.notATime
	}
	if result == fits && t.numbers.holds(micros) {
		out.AppendInt(micros)
		return nil
	}
	if result != fits || !plausible.holds(micros) {
		for i, u := range units {
			if micros, result := scaledInt(text, u.Scale, floor); result == fits && plausible.holds(micros) && t.numbers.holds(micros) {
				return t.looksLikeOthers[i]
			}
		}
	}
	return t.numberTooFar
}

func (t *timestamps) convertClock(out *column.Vector, c clock) *Mismatch {
	if !c.hasOffset {
		if t.zone == nil {
			return NoOffset
		}
		var ok bool
		if c.micros, ok = inZone(c.micros, t.zone); !ok {
			return noSuchTime
		}
	}
	if !t.texts.holds(c.micros) {
		return t.textOutOfRange
	}
	out.AppendInt(c.micros)
	return nil
}

// inZone returns the one instant at which the zone's clocks showed wall.
func inZone(wall int64, zone *time.Location) (micros int64, ok bool) {
	offsetAt := func(micros int64) int64 {
		_, seconds := time.UnixMicro(micros).In(zone).Zone()
		return int64(seconds) * microsPerSecond
	}
	before, after := offsetAt(wall-microsPerDay), offsetAt(wall+microsPerDay)
	fitsBefore, fitsAfter := offsetAt(wall-before) == before, before != after && offsetAt(wall-after) == after
	if fitsAfter {
		return wall - after, !fitsBefore
	}
	return wall - before, fitsBefore
}

func dateConverter(f *contract.Field) (Converter, error) {
	expected, takesDays := "a date as YYYY-MM-DD", f.Unit != ""
	var custom *Layout
	if f.Layout != "" {
		var err error
		if custom, err = NewLayout(f.Layout); err != nil {
			return nil, err
		}
		expected += " or in the layout " + f.Layout
	}
	if takesDays {
		expected += " or a number of days"
	}
	wrong, bad := Expecting(expected), mismatchesOf("a date", "a fraction of a day", "the years 1 to 9999")
	bad[notANumber] = &Mismatch{failure.CodeFormat, "expected " + expected}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if kind != jsonscan.String && (kind != jsonscan.Number || !takesDays) {
			return wrong[kind]
		}
		days, result := int64(0), notANumber
		if kind == jsonscan.String {
			days, result = dateText(custom, text)
		}
		if result == notANumber && takesDays {
			days, result = scaledInt(text, 0, exact)
		}
		if result == fits && (days < readable.first/microsPerDay || days > readable.last/microsPerDay) {
			result = tooLarge
		}
		if result == fits {
			out.AppendInt(days)
		}
		return bad[result]
	}, nil
}

func dateText(custom *Layout, text []byte) (int64, outcome) {
	if t, ok := custom.parseTime(text); ok {
		days, _ := civilDays(t.Year(), int(t.Month()), t.Day())
		return days, fits
	}
	if days, ok := parseDate(text); ok && len(text) == len(time.DateOnly) {
		return days, fits
	}
	return 0, notANumber
}
