package conform

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A schema's patterns are JavaScript's. They are translated to Go's, whose matches take linear time.

const (
	space    = `\t-\r\x{feff}\pZ`
	nonSpace = `\x00-\x08\x0e-\x1f!-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}` +
		`\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
)

// token is one escape, with a surrogate pair as one, a POSIX class, an empty class, or one character.
var token = regexp.MustCompile(
	`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}|\\[upP]\{[^}]*\}|\\c[A-Za-z]|\\.|\[:\^?[a-z]+:\]|.`)

// translated keeps the schema's own spelling for messages.
type translated struct {
	*regexp.Regexp
	source string
}

func (t translated) String() string { return t.source }

func compilePattern(pattern string) (jsonschema.Regexp, error) {
	compiled, err := regexp.Compile(translate(pattern))
	return translated{compiled, pattern}, err
}

func translate(pattern string) string {
	var out strings.Builder
	inClass := false
	for rest := pattern; rest != ""; {
		next := token.FindString(rest)
		spelt := next
		switch {
		case next[0] == '\\' && len(next) > 1:
			spelt = translateEscape(next, inClass)
		case inClass:
			inClass = next != "]"
		case strings.HasPrefix(rest, "[]"):
			next, spelt = "[]", `[^\x00-\x{10ffff}]`
		case strings.HasPrefix(rest, "[^]"):
			next, spelt = "[^]", `(?s:.)`
		default:
			inClass = next == "["
		}
		out.WriteString(spelt)
		rest = rest[len(next):]
	}
	return out.String()
}

func translateEscape(escape string, inClass bool) string {
	class := func(ranges string) string {
		if inClass {
			return ranges
		}
		return "[" + ranges + "]"
	}
	char := func(r rune) string { return fmt.Sprintf(`\x{%x}`, r) }
	hexAt := func(i int) rune {
		n, _ := strconv.ParseInt(escape[i:i+4], 16, 32) // the token has only such digits
		return rune(n)
	}
	switch letter := escape[1]; {
	case letter == 's':
		return class(space)
	case letter == 'S':
		return class(nonSpace)
	case letter == 'b' && inClass:
		return char('\b')
	case letter == 'c' && len(escape) == len(`\cA`):
		return char(rune(escape[2] % 32))
	case strings.HasPrefix(escape, `\u{`):
		return `\x` + escape[2:]
	case letter == 'u' && len(escape) == len(`\u0000`):
		return char(hexAt(2))
	case letter == 'u' && len(escape) == len(`\u0000\u0000`):
		return char(utf16.DecodeRune(hexAt(2), hexAt(8)))
	case letter|0x20 == 'p' && strings.Contains(escape, "="): // Go knows a category or a script without the property's name
		return escape[:3] + escape[strings.IndexByte(escape, '=')+1:]
	case letter > unicode.MaxASCII:
		return escape[1:]
	}
	return escape
}

var (
	lookaround    = regexp.MustCompile(`\(\?<?[=!]`)
	backreference = regexp.MustCompile(`\\(?:[1-9]\d*|k<\w+>|(\\))`)
	repetition    = regexp.MustCompile(`\{\d+(,\d*)?\}`)
)

// maxRegexBytes bounds the work for a value of the format regex, in which a short class may stand for a thousand ranges.
const maxRegexBytes = 1 << 16

// validateRegex checks the syntax of a value that is a regular expression. It is never run, so it may have what Go cannot match.
func validateRegex(value any) error {
	text, _ := value.(string)
	if len(text) > maxRegexBytes {
		return nil
	}
	text = lookaround.ReplaceAllLiteralString(text, "(?:")
	text = backreference.ReplaceAllString(text, "$1${1}x")
	text = repetition.ReplaceAllLiteralString(text, "{1}")
	_, err := syntax.Parse(translate(text), syntax.Perl)
	return err
}
