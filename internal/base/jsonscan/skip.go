// Package jsonscan checks JSON text (RFC 8259, UTF-8) and finds values in it
// without decoding them or allocating.
//
// On amd64 with AVX2, a path in assembly takes valid text first (vector.go). The
// build tag purego leaves it out. Both give the same results, which the tests compare.
//
// Inside the package a function takes the position of what it reads and returns
// the position after it. On a fault at position p it returns ^p, which is negative.
package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// MaxDepth is how deep arrays and objects may stand in each other.
const MaxDepth = 1000

// Skip checks the value that begins at data[i], after any white space. It
// returns where the value ends or, if it is not valid, where the fault is.
func Skip(data []byte, i int) (end int, ok bool) {
	if end = skipValue(data, SkipSpace(data, i), 0); end < 0 {
		return ^end, false
	}
	return end, true
}

// Valid reports whether data is one JSON value.
func Valid(data []byte) bool {
	end, ok := Skip(data, 0)
	return ok && SkipSpace(data, end) == len(data)
}

// IsSpace reports whether JSON takes c for white space.
func IsSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

// SkipSpace returns the first position from i on that is not white space.
func SkipSpace(data []byte, i int) int {
	for i < len(data) && IsSpace(data[i]) {
		i++
	}
	return i
}

// at returns data[i], or 0, which no JSON token begins with, past the end.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// skipValue checks a value that stands within depth arrays and objects.
func skipValue(data []byte, i, depth int) int {
	switch at(data, i) {
	case '"':
		end, _ := skipString(data, i)
		return end
	case '{':
		return skipObject(data, i, depth+1)
	case '[':
		return skipArray(data, i, depth+1)
	case 't':
		return skipWord(data, i, "true")
	case 'f':
		return skipWord(data, i, "false")
	case 'n':
		return skipWord(data, i, "null")
	}
	return skipNumber(data, i)
}

func skipObject(data []byte, i, depth int) int {
	if depth > MaxDepth {
		return ^i
	}
	if i = SkipSpace(data, i+1); at(data, i) == '}' {
		return i + 1
	}
	for {
		if at(data, i) != '"' {
			return ^i
		}
		if i, _ = skipString(data, i); i < 0 {
			return i
		}
		if i = SkipSpace(data, i); at(data, i) != ':' {
			return ^i
		}
		if i = skipValue(data, SkipSpace(data, i+1), depth); i < 0 {
			return i
		}
		if i = SkipSpace(data, i); at(data, i) != ',' {
			return closing(data, i, '}')
		}
		i = SkipSpace(data, i+1)
	}
}

func skipArray(data []byte, i, depth int) int {
	if depth > MaxDepth {
		return ^i
	}
	if i = SkipSpace(data, i+1); at(data, i) == ']' {
		return i + 1
	}
	for {
		if i = skipValue(data, i, depth); i < 0 {
			return i
		}
		if i = SkipSpace(data, i); at(data, i) != ',' {
			return closing(data, i, ']')
		}
		i = SkipSpace(data, i+1)
	}
}

func closing(data []byte, i int, bracket byte) int {
	if at(data, i) != bracket {
		return ^i
	}
	return i + 1
}

func skipWord(data []byte, i int, word string) int {
	for k := range len(word) {
		if at(data, i+k) != word[k] {
			return ^(i + k)
		}
	}
	return i + len(word)
}

func skipNumber(data []byte, i int) int {
	if at(data, i) == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else if i = skipDigits(data, i); i < 0 {
		return i
	}
	if at(data, i) == '.' {
		if i = skipDigits(data, i+1); i < 0 {
			return i
		}
	}
	if at(data, i)|0x20 == 'e' {
		i++
		if at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		return skipDigits(data, i)
	}
	return i
}

// skipDigits passes over one or more digits.
func skipDigits(data []byte, i int) int {
	start := i
	for at(data, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// plainRun returns the first position from i on that holds a quote, a
// backslash, a control character or a byte beyond ASCII.
func plainRun(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		// Each term sets a byte's high bit on a match. Borrows disturb only bytes after the first match.
		word := binary.LittleEndian.Uint64(data[i:])
		found := ((word ^ lowBits*'"') - lowBits) | ((word ^ lowBits*'\\') - lowBits) | (word - lowBits*' ') | word
		found &= highBits
		if found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] < utf8.RuneSelf && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// skipString checks the string whose opening quote is at i.
func skipString(data []byte, i int) (end int, escaped bool) {
	for i++; ; {
		i = plainRun(data, i)
		switch c := at(data, i); {
		case c == '"':
			return i + 1, escaped
		case c == '\\':
			i, escaped = skipEscape(data, i+1), true
			if i < 0 {
				return i, escaped
			}
		case c < ' ':
			return ^i, escaped
		default:
			for at(data, i) >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(data[i:])
				if size == 1 {
					return ^i, escaped
				}
				i += size
			}
		}
	}
}

func skipEscape(data []byte, i int) int {
	switch at(data, i) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		for k := i + 1; k <= i+4; k++ {
			if c := at(data, k); c-'0' > 9 && (c|0x20)-'a' > 5 {
				return ^k
			}
		}
		return i + 5
	}
	return ^i
}
