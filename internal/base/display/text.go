// Package display spells figures for a person, and users' text in a form that cannot act on a terminal or a shell.
package display

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/width"
)

// Escape spells out control characters, those that reorder text or cannot be seen, and bytes that are not UTF-8.
func Escape(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[i])
		case r == '\n' || r == '\r' || r == '\t':
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		case isActive(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
		i += size
	}
	return out.String()
}

// isActive reports whether a character acts on the text around it, or hides in it. Joiners are left, since scripts and emoji need them.
func isActive(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
}

// EscapeJSON escapes, in JSON without white space, those characters that JSON allows and Escape does not.
func EscapeJSON(text []byte) []byte {
	if !bytes.ContainsFunc(text, isActive) {
		return text
	}
	return []byte(Escape(string(text)))
}

// Excerpt is the escaped start of a text of any length.
func Excerpt(text string, most int) string {
	return Shorten(Escape(text[:min(len(text), (most+1)*utf8.UTFMax)]), most)
}

// Point returns the escaped text around some of its bytes, and a line that points at these from below.
func Point(text string, start, end int) (line, pointer string) {
	const around = 36
	from := max(0, start-around)
	for from > 0 && !utf8.RuneStart(text[from]) && from < start {
		from++
	}
	before, marked := Escape(text[from:start]), Excerpt(text[start:end], around)
	if from > 0 {
		before = "…" + before
	}
	return before + marked + Excerpt(text[end:], around), strings.Repeat(" ", cells(before)) + strings.Repeat("^", max(1, cells(marked)))
}

// cells is how wide a text is in a terminal.
func cells(text string) (n int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n += 2
		} else if !unicode.In(r, unicode.Mn, unicode.Cf) {
			n++
		}
	}
	return n
}

// Sparkline draws counts as bars. Only 0 has none.
func Sparkline(counts []int64) string {
	bars, most := []rune("·▁▂▃▄▅▆▇█"), max(slices.Max(counts), 1)
	line := make([]rune, len(counts))
	for i, n := range counts {
		line[i] = bars[(8*n+most-1)/most]
	}
	return string(line)
}

// Percent spells a share, and never rounds it to none or all.
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share > 0.999 && share < 1:
		return ">99.9%"
	}
	return strings.TrimSuffix(strconv.FormatFloat(100*share, 'f', 1, 64), ".0") + "%"
}

// Shorten cuts text to a number of characters.
func Shorten(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s…", most-1, text)
}

// Duration spells a time to about two digits.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// Rate spells a count per second, such as 2.1M/s.
func Rate(count int64, over time.Duration) string {
	perSecond := float64(count) / over.Seconds()
	if perSecond < 1000 {
		return fmt.Sprintf("%.0f/s", perSecond)
	}
	value, prefix := humanize.ComputeSI(perSecond)
	return fmt.Sprintf("%.1f%s/s", value, prefix)
}
