package jsonscan

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns the content of a string value. It uses scratch only if there
// are escapes to undo. The result is not ok if it has a lone surrogate.
func (v Value) Text(data []byte, scratch *[]byte) (text []byte, ok bool) {
	text = data[v.Start+1 : v.End-1]
	if !v.Escaped {
		return text, true
	}
	*scratch, ok = AppendUnescaped((*scratch)[:0], text)
	return *scratch, ok
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnescaped appends the content of a valid string, given without its
// quotes. A lone surrogate is appended as AppendSurrogate does, and is not ok.
func AppendUnescaped(out, content []byte) (_ []byte, ok bool) {
	ok = true
	for {
		if hasVectors && len(content) >= unescapeBlock {
			if out, content = appendUnquoted(out, content); content == nil {
				return out, ok
			}
		}
		i := bytes.IndexByte(content, '\\')
		if i < 0 {
			return append(out, content...), ok
		}
		out, content = append(out, content[:i]...), content[i:]
		if content[1] != 'u' {
			out, content = append(out, unescaped[content[1]]), content[2:]
			continue
		}
		r := hexRune(content[2:6])
		content = content[6:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(content, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hexRune(content[2:6])); pair != utf8.RuneError {
				r, content = pair, content[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			out, ok = AppendSurrogate(out, r), false
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
}

// AppendSurrogate appends half of a UTF-16 pair in three bytes that keep its
// value and are not valid UTF-8, so that it is neither lost nor accepted.
func AppendSurrogate(out []byte, r rune) []byte {
	return append(out, 0xE0|byte(r>>12), 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
}

func hexRune(digits []byte) (r rune) {
	for _, c := range digits {
		if c <= '9' {
			r = r<<4 | rune(c-'0')
		} else {
			r = r<<4 | rune((c|0x20)-'a'+10)
		}
	}
	return r
}

// AppendQuoted appends text as a JSON string. Bytes that are not UTF-8 are copied as they are.
func AppendQuoted(out, text []byte) []byte {
	const hexDigits = "0123456789abcdef"
	out = append(out, '"')
	start := 0
	for i := plainRun(text, 0); i < len(text); i = plainRun(text, i+1) {
		c := text[i]
		if c >= utf8.RuneSelf {
			continue
		}
		out, start = append(out, text[start:i]...), i+1
		switch c {
		case '"', '\\':
			out = append(out, '\\', c)
		case '\n':
			out = append(out, `\n`...)
		default:
			out = append(out, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return append(append(out, text[start:]...), '"')
}
