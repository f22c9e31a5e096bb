package triage

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

func (s *search) timeSteps(f *flaw) []step {
	switch {
	case f.Message == value.CompactDate.Message && f.isOf(contract.Timestamp):
		return compactSteps(f)
	case f.Code == failure.CodeRange && f.isOf(contract.Timestamp):
		return unitSteps(f)
	case f.Code == failure.CodeFormat && f.isOf(contract.Timestamp, contract.Date):
		return s.layoutSteps(f)
	}
	return nil
}

func unitSteps(f *flaw) (steps []step) {
	wanted := value.UnitOf(f.site.field.Unit)
	for _, unit := range value.Units() {
		first, last := unit.Recent()
		found, compact, areNumbers := 0, 0, true
		for _, o := range f.occurrences {
			_, isNumber := o.value().(json.Number)
			if n, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(o.value())),
				64); err == nil && float64(first) <= n && n < float64(last) {
				found, areNumbers = found+1, areNumbers && isNumber
				if value.CompactLayout(fmt.Append(nil, o.value())) != "" {
					compact++
				}
			}
		}
		if found == 0 || unit == wanted {
			continue
		}
		operator, factor := "*", "1"+strings.Repeat("0", max(unit.Scale-wanted.Scale, wanted.Scale-unit.Scale))
		if unit.Scale < wanted.Scale {
			operator = "/"
		}
		s := step{cause: fmt.Sprintf("%s is in %s, not %s", f.name(), unit.Name, wanted.Name)}
		s.JQ = fmt.Sprintf("(%s | select(tonumber? | . >= %d and . < %d)) |= tonumber %s %s", f.jqPath(), first, last, operator, factor)
		// Even then the range is tested: outside the sample may be a number that is no time, until it is scaled.
		if f.isEverywhere && areNumbers && found == len(f.occurrences) {
			s.JQ = fmt.Sprintf("%s |= if . >= %d and . < %d then . %s %s end", f.jqPath(), first, last, operator, factor)
		}
		if compact == found { // 2024010112 is more likely an hour of 2024 than a second of 2034
			s.kind, s.cause = choice, s.cause+", though its digits also spell dates"
			steps = append(steps, compactNumberStep(f))
		}
		steps = append(steps, s)
	}
	return steps
}

// spelling is a layout, or the two that differ in whether the day or the month comes first.
type spelling struct {
	formats []string
	layouts []*value.Layout
}

// spellings has no year of two digits, which would need a guess of the century.
var spellings = sync.OnceValue(func() (all []spelling) {
	dates := [][]string{
		{"%Y-%-m-%-d"}, {"%Y/%-m/%-d"}, {"%Y.%-m.%-d"}, {"%Y%m%d"}, {"%-d %b %Y"}, {"%-d-%b-%Y"}, {"%-d/%b/%Y"}, {"%-d %B %Y"},
		{"%b %-d, %Y"}, {"%B %-d, %Y"}, {"%b %-d %Y"}, {"%a, %-d %b %Y"}, {"%a %b %-d %Y"},
		{"%-d/%-m/%Y", "%-m/%-d/%Y"}, {"%-d.%-m.%Y", "%-m.%-d.%Y"}, {"%-d-%-m-%Y", "%-m-%-d-%Y"},
	}
	add := func(formats []string, rest string) {
		var s spelling
		for _, format := range formats {
			if layout, err := value.NewLayout(format + rest); err == nil {
				s.formats, s.layouts = append(s.formats, format+rest), append(s.layouts, layout)
			}
		}
		all = append(all, s)
	}
	add([]string{"%a %b %-d %H:%M:%S %z %Y", "%a %b %-d %H:%M:%S %Y"}, "")
	for _, date := range dates {
		add(date, "")
		for _, clock := range []string{
			" %H:%M:%S", "T%H:%M:%S", ":%H:%M:%S", " %H:%M", "T%H:%M", "T%H%M%S", " %-I:%M:%S %p", ", %-I:%M:%S %p", " %-I:%M %p",
		} {
			for _, offset := range []string{"", " %z", "%z"} {
				add(date, clock+offset)
			}
		}
	}
	return all
})

// utcWords leaves out Z, which %z reads, and which ends the times that are right already.
const utcWords, utcOffset = ` ?(UTC|GMT)$`, " +0000"

var (
	endsInUTC   = regexp.MustCompile(utcWords)
	wordOrDigit = regexp.MustCompile(`\w+`)
)

// readings counts the texts that only the first layout reads, that only the second does, that they read differently, and that either reads.
func (s spelling) readings(texts []string) (first, second, both, either int) {
	for _, text := range texts {
		text = endsInUTC.ReplaceAllString(text, utcOffset)
		a, fitsFirst := s.layouts[0].Respell(text)
		b, fitsSecond := s.layouts[len(s.layouts)-1].Respell(text)
		switch {
		case fitsFirst && fitsSecond && a != b:
			both++
		case fitsFirst && !fitsSecond:
			first++
		case fitsSecond && !fitsFirst:
			second++
		}
		if fitsFirst || fitsSecond {
			either++
		}
	}
	return first, second, both, either
}

// maxLookups is how many texts of one field are held against all spellings.
const maxLookups = 12

func (s *search) layoutSteps(f *flaw) (steps []step) {
	texts, seen, lookups := f.texts(), map[string]bool{}, 0
	for _, text := range texts {
		shape := wordOrDigit.ReplaceAllString(text, "w")
		if seen[shape] || seen[text] || lookups == maxLookups || len(text) > 64 {
			continue
		}
		lookups++
		i := slices.IndexFunc(spellings(), func(known spelling) bool { _, _, _, fits := known.readings([]string{text}); return fits > 0 })
		seen[text] = true
		if i < 0 { // 00/00/0000 says nothing of the others of its shape
			continue
		}
		seen[shape] = true
		found := spellings()[i]
		parse := func(kind kind, reading, cause string, formats ...string) {
			quoted := make([]string, len(formats))
			for i, format := range formats {
				quoted[i] = contract.Quote(format)
			}
			filter := "parse_time(" + strings.Join(quoted, "; ") + ")"
			if endsInUTC.MatchString(text) {
				filter = fmt.Sprintf("sub(%s; %s) | %s", contract.Quote(utcWords), contract.Quote(utcOffset), filter)
			}
			steps = append(steps, step{kind: kind, reading: reading, cause: f.name() + cause, Repair: f.update("strings", filter)})
		}
		dayFirst, monthFirst, twofold, fits := found.readings(texts)
		if twofold < fits {
			formats := slices.Clone(found.formats)
			if own := f.site.field.Layout; own != "" && !f.isEverywhere { // what the contract reads otherwise must stay as it is
				formats = append(formats, own)
			}
			parse(safe, "", " has another layout", formats...)
		}
		// A month's name says nothing of the order of digits.
		if dayFirst+monthFirst > 0 && len(found.formats) > 1 && strings.Contains(found.formats[0], "%m") {
			s.evidence[f.name()] = fmt.Sprintf(" (of those with one reading, %d have the day first and %d the month)", dayFirst, monthFirst)
		}
		if twofold > 0 {
			parse(choice, "day", " has the day first: 03/04 is 3 April"+s.evidence[f.name()], found.formats[0])
			parse(choice, "month", " has the month first: 03/04 is 4 March"+s.evidence[f.name()], found.formats[1])
		}
	}
	return steps
}
