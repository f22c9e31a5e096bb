package value

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
)

// clock is a time read from text: an instant if it had an offset, and otherwise
// a wall clock's reading, counted as if it were UTC.
type clock struct {
	micros    int64
	hasOffset bool
}

// digitsAt reads n digits at text[i:], or returns -1.
func digitsAt(text []byte, i, n int) (number int) {
	if i+n > len(text) {
		return -1
	}
	for _, c := range text[i : i+n] {
		if c-'0' > 9 {
			return -1
		}
		number = number*10 + int(c-'0')
	}
	return number
}

func civilDays(year, month, day int) (days int64, exists bool) {
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t.Unix() / secondsPerDay, year >= 0 && month >= 1 && month <= 12 && day >= 1 && (day <= 28 || t.Day() == day)
}

// parseDate reads the YYYY-MM-DD at the start of text.
func parseDate(text []byte) (days int64, ok bool) {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	return civilDays(digitsAt(text, 0, 4), digitsAt(text, 5, 2), digitsAt(text, 8, 2))
}

// Layout is a strftime format. A nil one matches nothing.
type Layout struct {
	// formats are tried in turn, since %z is written with or without a colon.
	formats             []string
	hasOffset, hasClock bool
}

var (
	directive = regexp.MustCompile(`%[-:]?.`)
	// Go reads a fraction of any length after the seconds, but only if the layout has none.
	fractionAfterSeconds = regexp.MustCompile(`(%[ST])[.,]%[fLN]`)
)

// NewLayout refuses a format that does not name a day, or is ambiguous.
func NewLayout(format string) (*Layout, error) {
	letters := ""
	for _, d := range directive.FindAllString(format, -1) {
		letters += d[len(d)-1:]
	}
	has := func(some string) bool { return strings.ContainsAny(letters, some) }
	hasDate := has("FDxcv") || has("Yy") && (has("j") || has("mbBh") && has("de"))
	switch _, err := strftime.Parse(format, "\x00"); {
	case has("Z+"):
		return nil, errors.New("a layout cannot read zone names, which are ambiguous; use %z, or set zone")
	case !hasDate:
		return nil, fmt.Errorf("the layout %q lacks a year, month or day; write it for strftime, as in %q", format, "%d.%m.%Y %H:%M")
	case has("I") && !has("pP"):
		return nil, errors.New("%I counts to 12; add %p, or use %H")
	case !errors.As(err, new(*time.ParseError)):
		return nil, fmt.Errorf("cannot use the layout %q: %w", format, err)
	}
	format = strings.ReplaceAll(fractionAfterSeconds.ReplaceAllString(format, "$1"), "%:z", "%z")
	l := &Layout{formats: []string{format}, hasOffset: has("z"), hasClock: has("HIklTRXrc")}
	if l.hasOffset {
		l.formats = append(l.formats, strings.ReplaceAll(format, "%z", "%:z"))
	}
	return l, nil
}

func (l *Layout) parseTime(text []byte) (time.Time, bool) {
	if l != nil {
		for _, format := range l.formats {
			if t, err := strftime.Parse(format, string(text)); err == nil {
				_, offset := t.Zone()
				return t, max(offset, -offset) < secondsPerDay
			}
		}
	}
	return time.Time{}, false
}

func (l *Layout) parse(text []byte) (clock, bool) {
	t, ok := l.parseTime(text)
	return clock{t.UnixMicro(), ok && l.hasOffset}, ok
}

// Respell returns a text of the layout in the form of RFC 3339, with a time and an offset only if the layout has them.
func (l *Layout) Respell(text string) (string, bool) {
	t, ok := l.parseTime([]byte(text))
	switch {
	case l.hasOffset:
		return t.Format(time.RFC3339Nano), ok
	case l.hasClock:
		return t.Format("2006-01-02T15:04:05.999999999"), ok
	}
	return t.Format(time.DateOnly), ok
}
