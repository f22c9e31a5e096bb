package value

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// rounding says what becomes of digits that the scale has no room for.
type rounding uint8

const (
	exact rounding = iota
	floor
	halfUp
	halfEven
)

// outcome is how reading a number went.
type outcome uint8

const (
	fits outcome = iota
	notANumber
	tooPrecise
	tooLarge
	tooSmall
)

// maxDigits is the most that 128 bits are sure to hold.
const maxDigits = 38

var powersOfTen = func() (powers [19]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// scaledInt returns text × 10^scale, if that is a whole number within 64 bits.
func scaledInt(text []byte, scale int, round rounding) (int64, outcome) {
	if n, ok := plainScaled(text, scale); ok {
		return n, fits
	}
	n, result := scaled(text, scale, round)
	low := int64(n.LowBits())
	if result == fits && n.HighBits() != low>>63 {
		return 0, beyondRange(n.Sign() < 0)
	}
	return low, result
}

func beyondRange(negative bool) outcome {
	if negative {
		return tooSmall
	}
	return tooLarge
}

// plainScaled is the quick way for nearly every number: a few digits, perhaps
// a minus and a point, and nothing to round.
func plainScaled(text []byte, scale int) (n int64, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	point, i := -1, 0
	if len(text) >= 8 {
		if eight, areDigits := eightDigits(binary.LittleEndian.Uint64(text)); areDigits {
			n, i = eight, 8
		}
	}
	for ; i < len(text); i++ {
		switch c := text[i]; {
		case c-'0' <= 9:
			n = n*10 + int64(c-'0')
		case c == '.' && point < 0:
			point = i
		default:
			return 0, false
		}
	}
	digits := len(text)
	if point >= 0 {
		digits--
		scale -= digits - point
	}
	if digits == 0 || scale < 0 || digits+scale >= len(powersOfTen) {
		return 0, false
	}
	n *= powersOfTen[scale]
	if negative {
		n = -n
	}
	return n, true
}

// eightDigits reads them side by side: first as pairs, then as fours.
func eightDigits(word uint64) (n int64, ok bool) {
	const ones = 0x0101010101010101
	digits := word ^ ones*'0'
	pairs := (digits*10 + digits>>8) & 0x00FF00FF00FF00FF
	fours := (pairs*100 + pairs>>16) & 0x0000FFFF0000FFFF
	return int64(uint32(fours*10_000 + fours>>32)), (digits|(digits+ones*6))&(ones*0xF0) == 0
}

// numeral is a number as written: ±digits × 10^exponent, with no zero at either end of digits.
type numeral struct {
	negative bool
	digits   string
	exponent int
}

// parseNumeral reads an optional sign, digits with an optional point and
// exponent, and spaces around them.
func parseNumeral(text []byte) (n numeral, ok bool) {
	text, n.negative = cutSign(bytes.Trim(text, " "))
	whole, text := cutDigits(text)
	var fraction []byte
	if len(text) > 0 && text[0] == '.' {
		fraction, text = cutDigits(text[1:])
	}
	if len(text) > 0 && text[0]|0x20 == 'e' {
		unsigned, negative := cutSign(text[1:])
		var digits []byte
		if digits, text = cutDigits(unsigned); len(digits) == 0 {
			return n, false
		}
		for _, c := range digits {
			// Past this no record has the digits to bring the value back in range.
			n.exponent = min(n.exponent*10+int(c-'0'), 1<<40)
		}
		if negative {
			n.exponent = -n.exponent
		}
	}
	if len(text) > 0 || len(whole)+len(fraction) == 0 {
		return n, false
	}
	significant := strings.TrimLeft(string(whole)+string(fraction), "0")
	n.digits = strings.TrimRight(significant, "0")
	n.exponent += len(significant) - len(n.digits) - len(fraction)
	return n, true
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

// scaled returns text × 10^scale as a whole number of up to 38 digits. It never goes through a float.
func scaled(text []byte, scale int, round rounding) (decimal128.Num, outcome) {
	n, ok := parseNumeral(text)
	if !ok {
		return decimal128.Num{}, notANumber
	}
	if n.digits == "" {
		return decimal128.Num{}, fits
	}
	kept := len(n.digits) + n.exponent + scale
	if kept > maxDigits {
		return decimal128.Num{}, beyondRange(n.negative)
	}
	var result decimal128.Num
	ten := decimal128.FromU64(10)
	for i := range max(kept, 0) {
		result = result.Mul(ten)
		if i < len(n.digits) {
			result = result.Add(decimal128.FromU64(uint64(n.digits[i] - '0')))
		}
	}
	if kept < len(n.digits) {
		if round == exact {
			return decimal128.Num{}, tooPrecise
		}
		if n.roundsAway(kept, round, result.LowBits()&1 == 1) {
			result = result.Add(decimal128.FromU64(1))
		}
	}
	if n.negative {
		result = result.Negate()
	}
	return result, fits
}

// roundsAway reports whether dropping all but the first kept digits adds one to them.
func (n numeral) roundsAway(kept int, round rounding, odd bool) bool {
	switch {
	case round == floor:
		return n.negative
	case kept < 0:
		return false
	case round == halfEven && n.digits[kept:] == "5":
		return odd
	}
	return n.digits[kept] >= '5'
}
