package erase

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/contract"
)

// This file looks for a column's value in text that need not be JSON.

// mention is how a text has a value.
type mention int

const (
	unmentioned mention = iota
	// near is anywhere, for a value that is no short word or number.
	near
	// keyed is under a key that is spelt much like the field's, in some other object.
	keyed
	// labelled is under a key that is spelt much like the field's, in the event's own object.
	labelled
)

// label has the plain spellings of a field's keys, and those of the objects in which they are the event's own.
type label struct {
	keys, owners []string
	// isWrapped is set if the items of an array may be events.
	isWrapped bool
}

// wrappers are keys that hold an event, and say nothing of whose a value is.
var wrappers = []string{
	"", "data", "payload", "body", "event", "events", "message", "record", "records", "batch", "detail", "after", "before",
}

var oneWord = regexp.MustCompile(`^_?(\pL\p{Ll}*|\p{Lu}+)$`)

func labelOf(c *contract.Contract, f *contract.Field) label {
	l := label{keys: []string{plainly(f.Name)}, owners: slices.Clone(wrappers), isWrapped: c.Envelope != nil}
	if l.isWrapped {
		for _, step := range *c.Envelope {
			l.owners = append(l.owners, plainly(step.Key))
		}
	}
	for _, path := range f.From {
		last := len(path) - 1
		if last < 0 || path[last].IsIndex {
			continue
		}
		key, owner := plainly(path[last].Key), ""
		if last > 0 {
			owner = plainly(path[last-1].Key)
		}
		l.keys = append(l.keys, owner+key)
		if !oneWord.MatchString(path[last].Key) { // an order has an id too, so customer.id needs both
			l.keys, l.owners = append(l.keys, key), append(l.owners, owner)
		}
	}
	return l
}

func isLetterOrDigit(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func plainly(key string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(key, func(r rune) bool { return !isLetterOrDigit(r) }), ""))
}

func (w *wanted) mentionIn(text []byte) (strongest mention) {
	value := []byte(w.text)
	for spelling := range spellings(text, value) {
		budget := ownerReach
		for at := 0; strongest < labelled; at++ {
			i := bytes.Index(spelling[at:], value)
			if i < 0 {
				break
			}
			at += i
			strongest = max(strongest, w.mentionBetween(spelling[:at], spelling[at+len(value):], &budget))
		}
	}
	return strongest
}

// ownerReach is how many bytes of a text are passed, in all, on the ways back to the objects that keys are in.
const ownerReach = 16 << 20

const spaces, quotes = " \t\r\n", `"'`

func endsWith(text []byte, chars string) bool {
	return len(text) > 0 && strings.IndexByte(chars, text[len(text)-1]) >= 0
}

func (w *wanted) mentionBetween(before, after []byte, budget *int) mention {
	otherwise := unmentioned
	isInsideWord := len(before) > 0 && isLetterOrDigit(rune(before[len(before)-1])) || len(after) > 0 && isLetterOrDigit(rune(after[0]))
	if isInsideWord {
		return unmentioned
	} else if w.isDistinct() {
		otherwise = near
	}
	if endsWith(before, quotes) && len(after) > 0 && after[0] == before[len(before)-1] {
		before = before[:len(before)-1]
	} else if len(after) > 0 && !endsWith(after[:1], spaces+",&}]") {
		return otherwise
	}
	key, before := keyBefore(before)
	if key == "" || !slices.ContainsFunc(w.keys, func(own string) bool {
		return strings.HasSuffix(own, plainly(key[strings.LastIndexByte(key, '.')+1:]))
	}) {
		return otherwise
	}
	owner := plainly(w.ownerOf(before, budget))
	isKey := slices.Contains(w.keys, plainly(key))
	switch {
	case isKey && slices.Contains(w.owners, owner), slices.Contains(w.keys, owner+plainly(key)):
		return labelled
	case isKey:
		return keyed
	}
	return otherwise
}

// longestKey bounds the way back to a key's start.
const longestKey = 256

// keyBefore returns the key that a text ends with, as in `"key": ` or `key=`, and what precedes that.
func keyBefore(text []byte) (key string, before []byte) {
	if text = bytes.TrimRight(text, spaces); !endsWith(text, ":=") {
		return "", text
	}
	text = bytes.TrimRight(text[:len(text)-1], spaces)
	isQuoted := endsWith(text, quotes)
	if isQuoted {
		text = text[:len(text)-1]
	}
	start := max(0, len(text)-longestKey)
	start += len(bytes.TrimRightFunc(text[start:], func(r rune) bool {
		return isLetterOrDigit(r) || strings.ContainsRune("_-.", r) || isQuoted && r == ' '
	}))
	return string(text[start:]), text[:start]
}

// ownerOf returns the key of the object that is open at a text's end, or "" for the outermost.
func (l *label) ownerOf(text []byte, budget *int) string {
	depth := 0
	for i := len(text) - 1; i >= 0; i-- {
		*budget--
		if *budget < 0 {
			return "unknown"
		}
		switch c := text[i]; {
		case c == '}' || c == ']':
			depth++
		case c != '{' && c != '[':
		case depth > 0:
			depth--
		case c == '[' && l.isWrapped:
			return ""
		default: // an event may stand in a string, and an item of an array has no key of its own
			if key, _ := keyBefore(bytes.TrimRight(text[:i], `"`)); key != "" {
				return key
			}
		}
	}
	return ""
}
