package triage

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

// compactSteps are for digits such as 202401011200, which spell a date and could also count from 1970.
func compactSteps(f *flaw) (steps []step) {
	var lengths []int
	for _, text := range f.texts() {
		if layout := value.CompactLayout([]byte(text)); layout != "" && !slices.Contains(lengths, len(text)) {
			lengths = append(lengths, len(text))
			steps = append(steps, compactReadings(f, text, layout)...)
		}
	}
	return steps
}

// compactReadings gives the cure for texts like one. They are choices if the count is a recent time too, or the year has two digits.
func compactReadings(f *flaw, text, layout string) []step {
	field, digits := f.site.field, fmt.Sprintf(`test("^\\d{%d}$")`, len(text))
	parse := "parse_time(" + contract.Quote(layout) + ")"
	const withMillis = 17
	if len(text) == withMillis {
		parse = `.[:14] + "." + .[14:] | ` + parse
	} else if layout == "%Y%m%d" {
		parse = `. + "00" | parse_time("%Y%m%d%H")`
	}
	asDate := step{cause: fmt.Sprintf("%s is a compact date, %s", f.name(), layout), reading: "compact"}
	asDate.Repair = f.update("strings", fmt.Sprintf("if %s then %s end", digits, parse))

	unit, isRecent := recentUnit(text)
	if isRecent || strings.HasPrefix(layout, "%y") {
		asCount := step{kind: choice, cause: fmt.Sprintf("%s counts %s since 1970", f.name(), unit.Name), reading: "count"}
		asCount.Repair = f.update("strings",
			fmt.Sprintf("if %s then tonumber * 1%s end", digits, strings.Repeat("0", max(unit.Scale-3, 0))))
		asDate.kind = choice
		return []step{asDate, asCount}
	}
	// A field without a zone needs an edit in any case, and with the layout new events land too.
	if field.Zone == "" && field.Layout == "" && len(text) != withMillis {
		return fieldStep(f, " is a compact date", func(f *contract.Field) { f.Layout = layout })
	}
	return []step{asDate}
}

// recentUnit returns the unit in which a number is a time of our days, or else milliseconds.
func recentUnit(text string) (unit value.Unit, isRecent bool) {
	n, _ := strconv.ParseInt(text, 10, 64)
	for _, unit := range value.Units() {
		if first, last := unit.Recent(); first <= n && n < last {
			return unit, true
		}
	}
	return value.UnitOf("ms"), false
}

// compactNumberStep reads a number of ten digits as a date and an hour.
func compactNumberStep(f *flaw) step {
	s := step{kind: choice, cause: f.name() + " is a compact date, %Y%m%d%H", reading: "compact"}
	s.Repair = f.update("values", `if tostring | test("^\\d{10}$") then tostring | parse_time("%Y%m%d%H") end`)
	return s
}
