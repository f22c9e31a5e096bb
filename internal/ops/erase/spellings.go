package erase

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// spellings yields each reading of a text that has a value: as it is, with its escapes undone, as UTF-16, and what it holds in base64.
func spellings(text, value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !yieldUnescaped(text, value, yield) {
			return
		}
		if bytes.IndexByte(text, 0) >= 0 && !yieldUnescaped(bytes.ReplaceAll(text, []byte{0}, nil), value, yield) {
			return
		}
		for encoded := range base64Strings(text) {
			if !yieldUnescaped(decodeBase64(encoded), value, yield) {
				return
			}
		}
	}
}

// yieldUnescaped yields a text, and the text with up to two rounds of JSON's escapes undone, if they have a value.
func yieldUnescaped(text, value []byte, yield func([]byte) bool) (more bool) {
	for round := 0; ; round++ {
		has := bytes.Contains(text, value)
		if has && !yield(text) {
			return false
		}
		if round == 2 || bytes.IndexByte(text, '\\') < 0 {
			return true
		}
		if !has && !bytes.Contains(text, []byte(`\u`)) && !bytes.ContainsAny(value, "\"\\/\b\f\n\r\t") {
			return true
		}
		text = unescaped(text)
	}
}

// base64Starts are those of a JSON object, an array of objects, and gzip.
var base64Starts = [][]byte{[]byte("ey"), []byte("ew"), []byte("W3s"), []byte("H4sI")}

// base64Strings yields the parts between a text's quotes that begin like an encoded event.
func base64Strings(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for part := range bytes.SplitSeq(text, []byte(`"`)) {
			isEncoded := len(part) >= 12 && slices.ContainsFunc(base64Starts,
				func(start []byte) bool { return bytes.HasPrefix(part, start) })
			if isEncoded && !yield(part) {
				return
			}
		}
	}
}

// maxInflation bounds what a compressed string is read to, as a multiple of its size.
const maxInflation = 100

// decodeBase64 returns as much of a string's content as can be read.
func decodeBase64(encoded []byte) []byte {
	standard := strings.NewReplacer("-", "+", "_", "/", `\/`, "/", "=", "").Replace(string(encoded))
	content, _ := base64.RawStdEncoding.DecodeString(standard)
	if inflated, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
		content, _ = io.ReadAll(io.LimitReader(inflated, maxInflation*int64(len(content))))
	}
	return content
}

// unescaped undoes those of a text's backslashes that are JSON's escapes.
func unescaped(text []byte) []byte {
	plain := make([]byte, 0, len(text))
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(plain, text...)
		}
		plain, text = append(plain, text[:at]...), text[at:]
		n := escapeLength(text)
		if n == 0 {
			plain, text = append(plain, '\\'), text[1:]
			continue
		}
		plain, _ = jsonscan.AppendUnescaped(plain, text[:n]) // half of a pair matches nothing
		text = text[n:]
	}
}

// escapeLength takes a run of \u escapes as one, since two may be a pair.
func escapeLength(text []byte) (n int) {
	if len(text) > 1 && strings.IndexByte(`"\/bfnrt`, text[1]) >= 0 {
		return 2
	}
	var unit [2]byte
	for ; len(text) >= n+6 && text[n] == '\\' && text[n+1] == 'u'; n += 6 {
		if _, err := hex.Decode(unit[:], text[n+2:n+6]); err != nil {
			break
		}
	}
	return n
}
