package display

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// plainWord matches what needs no quotes. zsh expands a word that begins with an equals sign.
var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// ShellWords joins words so that a POSIX shell reads each as it is. The result is safe to print, and must not be escaped again.
func ShellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellWord(word)
	}
	return strings.Join(quoted, " ")
}

// shellWord keeps line breaks within its quotes. What Escape would spell out is left to printf, since not every shell has $'...'.
// So are odd spaces, which a browser copies as plain ones.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	var out strings.Builder
	out.WriteByte('\'')
	for i := 0; i < len(word); {
		r, size := utf8.DecodeRuneInString(word[i:])
		switch {
		case r == '\'':
			out.WriteString(`'\''`)
		case r != '\n' && isActive(r), r == utf8.RuneError && size == 1, r != ' ' && unicode.Is(unicode.Zs, r):
			out.WriteString(`'"$(printf '`)
			for _, b := range []byte(word[i : i+size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
			out.WriteString(`')"'`)
		default:
			out.WriteRune(r)
		}
		i += size
	}
	out.WriteByte('\'')
	return out.String()
}
