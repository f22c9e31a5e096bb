package repair

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
)

// scaling is the filter that cures a wrong unit of time: a power of ten, for the numbers within a range.
type scaling struct {
	first, end int64
	isDivision bool
	zeros      []byte
}

var scalingFilter = regexp.MustCompile(`^(?:if \. >= (\d+) and \. < (\d+) then )?\. ([*/]) 1(0{1,18})( end)?$`)

// scalingOf returns nil for any other filter.
func scalingOf(filter string) *scaling {
	match := scalingFilter.FindStringSubmatch(filter)
	if match == nil {
		return nil
	}
	s := &scaling{end: math.MaxInt64, isDivision: match[3] == "/", zeros: []byte(match[4])}
	if match[1] != "" {
		var err1, err2 error
		s.first, err1 = strconv.ParseInt(match[1], 10, 64)
		s.end, err2 = strconv.ParseInt(match[2], 10, 64)
		if err1 != nil || err2 != nil {
			return nil
		}
	}
	return s
}

// apply appends what becomes of a whole number, or is false if jq must do it.
func (s *scaling) apply(out, digits []byte) (_ []byte, ok bool) {
	n, err := strconv.ParseInt(string(digits), 10, 64)
	whole := len(digits) - len(s.zeros)
	switch {
	case err != nil || n <= 0 || n == math.MaxInt64 || s.isDivision && whole < 1:
		return out, false
	case n < s.first || n >= s.end:
		return append(out, digits...), true
	case !s.isDivision:
		return append(append(out, digits...), s.zeros...), true
	}
	out = append(out, digits[:whole]...)
	if fraction := bytes.TrimRight(digits[whole:], "0"); len(fraction) > 0 {
		out = append(append(out, '.'), fraction...)
	}
	return out, true
}
