// Package infer writes a contract that takes all of a sample. It tries each value
// with the parser's own converters, so a type that it gives has held for every one.
package infer

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
)

const (
	// maxDepth is how deep structs and lists go before the rest is json.
	maxDepth = 6
	// maxColumns is for the event itself. An object within it that has more than maxKeys is likely keyed by data.
	maxColumns, maxKeys = 1000, 150
)

// shape is all that was seen at one place in the events.
type shape struct {
	key string
	// kinds counts the values by their kind.
	kinds [jsonscan.Object + 1]int
	// isOpaque is set if only json takes them, and isRepeated if the key once stood twice, which no type takes.
	isOpaque, isRepeated bool
	// lastParent numbers the object that last had this key.
	lastParent int

	members []*shape
	byKey   map[string]*shape
	// hasMoreKeys is set once members has no room for one.
	hasMoreKeys bool
	item        *shape

	// refused has a bit for each of the candidates that failed a value.
	refused uint32
	// scale is the most digits after a point, and digits the most in all. Any exponent sets hasExponent.
	scale, digits int
	hasExponent   bool
	// isBeyondDouble is set if a double would not give back a number's digits.
	isBeyondDouble bool
	// oddUnits has a bit for each unit in which a number is not a time of our days.
	oddUnits uint8
	// numerals counts the values that spell a number, quoted or not.
	numerals int
	// compactLayout is set while each of those is also a date in this one layout, as 2024050112 is.
	compactLayout string
}

// present counts the values that are not null.
func (s *shape) present() (n int) {
	for _, count := range s.kinds[jsonscan.Bool:] {
		n += count
	}
	return n
}

// candidate is a type that scalars are tried with.
type candidate int

const (
	asLong candidate = iota
	asDouble
	asBoolean
	asDate
	asLocalTime
	// asTime is followed by one for each further unit.
	asTime
)

type trial struct {
	field   contract.Field
	convert value.Converter
	out     *column.Vector
}

// Sample gathers what events have in common.
type Sample struct {
	// Events counts those that are objects, and Others the records that are not.
	Events, Others int
	// IsUntyped is set for a format in which all values are strings, so that quotes say nothing of a number.
	IsUntyped bool
	largest   int

	root    shape
	trials  []trial
	finder  *jsonscan.Finder
	scratch []byte
	// isWrapped is set if a record held its events in an array or a string.
	isWrapped bool
	// also, if set, is given each event.
	also func(text []byte, event jsonscan.Value)
}

// NewSample returns a sample without events.
func NewSample() *Sample {
	fields := []contract.Field{
		asLong: {Type: contract.Long}, asDouble: {Type: contract.Double}, asBoolean: {Type: contract.Boolean},
		asDate: {Type: contract.Date}, asLocalTime: {Type: contract.Timestamp, Zone: "UTC"},
	}
	for _, unit := range units {
		fields = append(fields, contract.Field{Type: contract.Timestamp, Unit: unit.Symbol})
	}
	s := &Sample{finder: jsonscan.NewFinder()}
	for _, f := range fields {
		convert, err := value.For(&f)
		if err != nil {
			panic(err) // the fields are constants
		}
		s.trials = append(s.trials, trial{f, convert, column.For(schemas.TypeOf(&f))})
	}
	return s
}

// Add takes in a record's JSON, of which the source held size bytes.
func (s *Sample) Add(text []byte, size int) {
	s.largest = max(s.largest, size)
	if flaw, _ := s.finder.Scan(text); flaw != jsonscan.None {
		s.Others++
		return
	}
	root, before := s.finder.Root.Value, s.Events
	if root.Kind != jsonscan.Array {
		s.addEvent(text, root)
	} else {
		s.isWrapped = s.isWrapped || jsonscan.NextItem(text, int(root.Start)+1) < 0 // only an envelope takes a batch of none
		for _, element := range jsonscan.Elements(text, root) {
			s.addEvent(text, element)
		}
	}
	s.isWrapped = s.isWrapped || root.Kind != jsonscan.Object && s.Events > before
}

func (s *Sample) addEvent(text []byte, v jsonscan.Value) {
	if v.Kind == jsonscan.String {
		if text, _ = v.Text(text, new([]byte)); jsonscan.Valid(text) {
			v = jsonscan.ValueAt(text, bytes.IndexFunc(text, func(r rune) bool { return r != '\ufeff' }))
		}
	}
	if v.Kind != jsonscan.Object {
		s.Others++
		return
	}
	s.Events++
	s.observe(&s.root, text, v, 0)
	if s.also != nil {
		s.also(text, v)
	}
}

func (s *Sample) observe(at *shape, text []byte, v jsonscan.Value, depth int) {
	at.kinds[v.Kind]++
	switch {
	case at.isOpaque || v.Kind == jsonscan.Null:
	case v.Kind < jsonscan.Array:
		s.observeScalar(at, text, v)
	case depth > maxDepth:
		at.isOpaque = true
	case v.Kind == jsonscan.Array:
		if at.item == nil {
			at.item = &shape{}
		}
		for _, element := range jsonscan.Elements(text, v) {
			s.observe(at.item, text, element, depth+1)
		}
	default:
		s.observeMembers(at, text, v, depth)
	}
}

func (s *Sample) observeMembers(at *shape, text []byte, object jsonscan.Value, depth int) {
	for quoted, member := range jsonscan.Members(text, object) {
		key, isText := quoted.Text(text, &s.scratch)
		inner := at.byKey[string(key)]
		if inner == nil {
			if !isText || len(at.members) == maxColumns || depth > 0 && len(at.members) == maxKeys {
				at.hasMoreKeys = true
				if depth == 0 {
					continue
				}
				at.isOpaque, at.members, at.byKey = true, nil, nil
				return
			}
			if at.byKey == nil {
				at.byKey = map[string]*shape{}
			}
			inner = &shape{key: string(key)}
			at.members, at.byKey[inner.key] = append(at.members, inner), inner
		}
		if inner.lastParent == at.kinds[jsonscan.Object] {
			inner.isRepeated = true
		}
		inner.lastParent = at.kinds[jsonscan.Object]
		s.observe(inner, text, member, depth+1)
	}
}

func (s *Sample) observeScalar(at *shape, data []byte, v jsonscan.Value) {
	text := v.In(data)
	if v.Kind == jsonscan.String {
		var isText bool
		if text, isText = v.Text(data, &s.scratch); !isText {
			at.isOpaque = true
		}
	}
	for i := range s.trials {
		if t := &s.trials[i]; !at.refuses(candidate(i)) {
			t.out.Truncate(0)
			if t.convert(t.out, v.Kind, text) != nil {
				at.refused |= 1 << i
			}
		}
	}
	if at.refused != refusesAll && isNumeral(text) {
		at.measure(text)
	}
}

// refusesAll is a shape's refused once only a string takes its values.
const refusesAll = 1<<(asTime+4) - 1

var units = value.Units()

// isNumeral reports whether a text has a digit, and only the characters of a number. A date has a hyphen after a digit.
func isNumeral(text []byte) bool {
	hasDigit := false
	for i, c := range text {
		isSign := (c == '-' || c == '+') && (i == 0 || text[i-1] < '0' || text[i-1] > '9')
		if c >= '0' && c <= '9' {
			hasDigit = true
		} else if !isSign && strings.IndexByte(" .eE", c) < 0 {
			return false
		}
	}
	return hasDigit
}

// measure takes in the text of a number.
func (s *shape) measure(text []byte) {
	number, _, hasExponent := bytes.Cut(bytes.ToLower(bytes.Trim(text, " +-")), []byte("e"))
	whole, fraction, _ := bytes.Cut(number, []byte("."))
	n, err := strconv.ParseFloat(string(text), 64)
	if err != nil || text[0] == '+' || len(whole) > 1 && whole[0] == '0' { // 007 and +4930123456 are names
		s.refused = refusesAll
		return
	}
	s.numerals++
	if s.numerals == 1 {
		s.compactLayout = value.CompactLayout(text)
	} else if s.compactLayout != "" && s.compactLayout != value.CompactLayout(text) {
		s.compactLayout = ""
	}
	s.scale, s.digits, s.hasExponent = max(s.scale, len(fraction)), max(s.digits, len(whole)), s.hasExponent || hasExponent
	s.isBeyondDouble = s.isBeyondDouble || (hasExponent || len(number) > sureDigits) && !hasDigits(n, string(whole)+string(fraction))
	for i, unit := range units {
		if s.oddUnits&(1<<i) != 0 {
			continue
		}
		if first, last := unit.Recent(); n < float64(first) || n >= float64(last) {
			s.oddUnits |= 1 << i
		}
	}
}

// Any double gives back sureDigits as they were written, and programs print one with up to printedDigits.
const sureDigits, printedDigits = 15, 17

// hasDigits reports whether a double is spelt with some digits, at its shortest or at their length.
func hasDigits(n float64, digits string) bool {
	digits = strings.Trim(digits, "0")
	spelt := func(precision int) string {
		mantissa, _, _ := strings.Cut(strconv.FormatFloat(math.Abs(n), 'e', precision, 64), "e")
		return strings.Trim(strings.Replace(mantissa, ".", "", 1), "0")
	}
	return digits == spelt(-1) || len(digits) <= printedDigits && digits == spelt(len(digits)-1)
}

func (s *shape) refuses(c candidate) bool { return s.refused&(1<<c) != 0 }
