package value

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// parseClock reads the spellings of a time that need no layout, since each has only one reading.
func parseClock(text []byte) (clock, bool) {
	if c, zone, ok := parseISO(text); ok {
		return c.in(zone)
	}
	// A number must not pay for the patterns, and no spelling is long.
	if len(text) > 100 || !bytes.ContainsAny(text, ":T(") {
		return clock{}, false
	}
	if found := dotNetDate().FindSubmatch(text); found != nil {
		millis, err := strconv.ParseInt(string(found[1]), 10, 64)
		return clock{millis * 1000, true}, err == nil
	}
	if c, zone, ok := parseISO(respellAsISO(string(text))); ok {
		return c.in(zone)
	}
	return clock{}, false
}

// parseISO reads a date and a time of day in ISO 8601's extended form, also with a space for the T,
// and returns what follows. time.Parse would need a layout for each variant.
func parseISO(text []byte) (c clock, rest []byte, ok bool) {
	days, ok := parseDate(text)
	if !ok || len(text) < 16 || text[10] != 'T' && text[10] != 't' && text[10] != ' ' || text[13] != ':' {
		return c, nil, false
	}
	hour, minute, second := digitsAt(text, 11, 2), digitsAt(text, 14, 2), 0
	rest = text[16:]
	hasSeconds := len(rest) >= 3 && rest[0] == ':'
	if hasSeconds {
		second, rest = digitsAt(rest, 1, 2), rest[3:]
	}
	if uint(hour) > 23 || uint(minute) > 59 || uint(second) > 59 {
		return c, nil, false
	}
	c.micros = days*microsPerDay + int64(hour*3600+minute*60+second)*microsPerSecond
	if hasSeconds && len(rest) > 0 && (rest[0] == '.' || rest[0] == ',') {
		var fraction []byte
		if fraction, rest = cutDigits(rest[1:]); len(fraction) == 0 {
			return c, nil, false
		}
		kept := min(len(fraction), 6)
		c.micros += int64(digitsAt(fraction, 0, kept)) * powersOfTen[6-kept]
	}
	return c, rest, true
}

// in applies the text after a wall clock's reading: nothing, an offset, or the name of a zone.
func (c clock) in(zone []byte) (clock, bool) {
	if len(zone) == 0 {
		return c, true
	}
	if offset, ok := parseOffset(bytes.TrimPrefix(zone, []byte(" "))); ok {
		return clock{c.micros - offset, true}, true
	}
	if len(zone) > 100 {
		return c, false
	}
	if found := offsetWithNote().FindSubmatch(zone); found != nil {
		offset, ok := parseOffset(bytes.Join(found[1:], nil))
		return clock{c.micros - offset, true}, ok
	}
	if found := zoneName().FindSubmatch(zone); found != nil {
		if location := locationOf(string(bytes.Join(found[1:], nil))); location != nil {
			micros, ok := inZone(c.micros, location)
			return clock{micros, true}, ok
		}
	}
	return c, false
}

// parseOffset reads Z, UTC, GMT, +hh, +hhmm, +hh:mm and +hh:mm:ss.
func parseOffset(text []byte) (micros int64, ok bool) {
	digits, negative := cutSign(text)
	if len(digits) == len(text) {
		return 0, len(text) == 1 && text[0]|0x20 == 'z' || string(text) == "UTC" || string(text) == "GMT"
	}
	hours, minutes, seconds := digitsAt(digits, 0, 2), 0, 0
	switch {
	case len(digits) == 2:
	case len(digits) == 4:
		minutes = digitsAt(digits, 2, 2)
	case len(digits) == 5 && digits[2] == ':':
		minutes = digitsAt(digits, 3, 2)
	case len(digits) == 8 && digits[2] == ':' && digits[5] == ':':
		minutes, seconds = digitsAt(digits, 3, 2), digitsAt(digits, 6, 2)
	default:
		return 0, false
	}
	micros = int64(hours*3600+minutes*60+seconds) * microsPerSecond
	if negative {
		micros = -micros
	}
	return micros, uint(hours) <= 23 && uint(minutes) <= 59 && uint(seconds) <= 59
}

func pattern(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + strings.Join(alternatives, "|") + `)$`) })
}

const (
	monthNames = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
	weekday    = `(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)`
	dayPart    = `(?P<day>\d\d?)`
	monthPart  = `(?P<month>` + monthNames + `)`
	yearPart   = `(?P<year>\d{4})`
	timePart   = `(?P<time>\d\d:\d\d(?::\d\d(?:\.\d+)?)?)`
)

var (
	// In offsetWithNote, the offset fixes the instant and the rest only names the zone.
	offsetWithNote = pattern(
		`(Z|[-+][\d:]+)(?:\[[\w/+:=-]+\])+`,                                   // Java, and RFC 9557
		` ([-+]\d{4}) (?:[A-Z][A-Za-z]{2,4}|[-+]\d{2,4})(?: m=[-+][\d.]+)?`,   // Go
		` ?(?:GMT|UTC)([-+]\d\d:?\d\d)(?: \(.*\))?`, ` ([-+]\d{4}) \([^)]*\)`, // JavaScript; mail
	)
	// zoneName takes no abbreviation, since IST and CST each name several zones.
	zoneName = pattern(` ([A-Z]\w+/[\w/+-]+)`, `\[([A-Z]\w+/[\w/+-]+|UTC)\]`)
	// The milliseconds of a dotNetDate count from 1970 in UTC, whatever offset follows them.
	dotNetDate = pattern(`/Date\((-?\d{1,15})(?:[-+]\d{4})?\)/`)
	basicISO   = pattern(`(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\D.*)?`)
	withMonth  = pattern(
		`(?:`+weekday+`, )?`+dayPart+` `+monthPart+` `+yearPart+` `+timePart+`(?P<zone> .+)`, // mail and HTTP
		weekday+` `+monthPart+` `+dayPart+` `+yearPart+` `+timePart+`(?P<zone> .+)`,          // JavaScript
		weekday+` `+monthPart+`  ?`+dayPart+` `+timePart+`(?P<zone> \S+) `+yearPart,          // date(1), Java's Date
		dayPart+`/`+monthPart+`/`+yearPart+`:`+timePart+`(?P<zone> .+)`,                      // the common log format
	)
)

// respellAsISO rewrites a time in ISO 8601's basic form, or with its month's English name, for parseISO. It returns nil for any other text.
func respellAsISO(text string) []byte {
	if at := basicISO().FindStringSubmatchIndex(text); at != nil {
		return basicISO().ExpandString(nil, "$1-$2-${3}T$4:$5:$6$7", text, at)
	}
	parts := map[string]string{}
	for i, part := range withMonth().FindStringSubmatch(text) {
		parts[withMonth().SubexpNames()[i]] += part
	}
	day, err := time.Parse("2006 Jan 2", parts["year"]+" "+parts["month"]+" "+parts["day"])
	if err != nil {
		return nil
	}
	return []byte(day.Format(time.DateOnly) + "T" + parts["time"] + parts["zone"])
}

// locations holds only zones that exist, so a sender cannot make it grow.
var locations sync.Map

func locationOf(name string) *time.Location {
	if known, ok := locations.Load(name); ok {
		return known.(*time.Location)
	}
	if strings.Contains(name, "//") { // a file system would find one zone under endless such names
		return nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	locations.Store(name, location)
	return location
}

// CompactLayout returns the layout in which a text of digits is also a recent date, such as %Y%m%d%H%M for 202401011200, or "".
// Seventeen digits end in milliseconds, which a layout cannot read, so they give the layout of the first fourteen.
func CompactLayout(text []byte) string {
	const fields = "%m%d%H%M%S"
	switch n := len(text); {
	case n != 8 && n != 10 && n != 12 && n != 14 && n != 17:
	case digitsAt(text, 0, 4) >= 1900 && digitsAt(text, 0, 4) < 2200 && isCompactTime(text[4:], digitsAt(text, 0, 4)):
		return "%Y" + fields[:min(n-4, len(fields))]
	case n == 12 && digitsAt(text, 0, 2) >= 0 && isCompactTime(text[2:], 2000+digitsAt(text, 0, 2)):
		return "%y" + fields
	}
	return ""
}

// isCompactTime reports whether text is a month and a day of a year, and then as much as it has of a time of day.
func isCompactTime(text []byte, year int) bool {
	_, exists := civilDays(year, digitsAt(text, 0, 2), digitsAt(text, 2, 2))
	for i, highest := range []uint{23, 59, 59} {
		at := 4 + 2*i
		exists = exists && (at >= len(text) || uint(digitsAt(text, at, 2)) <= highest)
	}
	return exists && digitsAt(text, 0, len(text)) >= 0
}
