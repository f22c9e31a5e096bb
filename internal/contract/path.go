package contract

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode"
)

// Path leads to a value in an event. The empty path is the event itself.
type Path []Step

// Step is an object's key or, if IsIndex, an array's position.
type Step struct {
	Key     string `json:",omitempty"`
	Index   int    `json:",omitempty"`
	IsIndex bool   `json:",omitempty"`
}

var errPath = errors.New(`expected a path such as a.b, items[0].sku or a["b.c"]`)

// ParsePath reads a path. It may begin with "$.", as those in dead letters do.
func ParsePath(text string) (Path, error) {
	rest := text
	switch {
	case text == "$" || strings.HasPrefix(text, "$.") || strings.HasPrefix(text, "$["):
		rest = text[1:]
	case !strings.HasPrefix(text, "["):
		rest = "." + text
	}
	path := Path{}
	for rest != "" {
		step, length := parseStep(rest)
		if length == 0 {
			return nil, errPath
		}
		path, rest = append(path, step), rest[length:]
	}
	return path, nil
}

// parseStep returns the step at the start of text and its length, 0 if there is none.
func parseStep(text string) (Step, int) {
	switch {
	case text[0] == '.':
		key := text[1:]
		if end := strings.IndexAny(key, ".[]"); end >= 0 {
			key = key[:end]
		}
		if key != "" {
			return Step{Key: key}, 1 + len(key)
		}
	case strings.HasPrefix(text, `["`):
		var key string
		decoder := json.NewDecoder(strings.NewReader(text[1:]))
		if decoder.Decode(&key) == nil && strings.HasPrefix(text[1+decoder.InputOffset():], "]") {
			return Step{Key: key}, int(decoder.InputOffset()) + 2
		}
	case strings.HasPrefix(text, "['"):
		if key, _, closed := strings.Cut(text[2:], "']"); closed {
			return Step{Key: key}, len(key) + 4
		}
	case text[0] == '[':
		digits, _, closed := strings.Cut(text[1:], "]")
		if index, err := strconv.ParseUint(digits, 10, 31); closed && err == nil {
			return Step{Index: int(index), IsIndex: true}, len(digits) + 2
		}
	}
	return Step{}, 0
}

// String spells the path as dead letters do: $.items[1].qty.
func (p Path) String() string {
	text := "$"
	for _, step := range p {
		text += step.String()
	}
	return text
}

// String spells the step as it stands in a path, with control characters escaped.
func (s Step) String() string {
	if s.IsIndex {
		return "[" + strconv.Itoa(s.Index) + "]"
	}
	needsQuotes := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-$@", r)
	}
	if s.Key == "" || strings.ContainsFunc(s.Key, needsQuotes) {
		return "[" + Quote(s.Key) + "]"
	}
	return "." + s.Key
}
