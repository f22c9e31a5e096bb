package erase

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/hint"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
	"github.com/sluice/sluice/internal/value"
)

// Subject says whose events to erase. An event is theirs if any part matches. No error or report quotes it.
type Subject struct {
	columns []wanted
	texts   [][]byte
}

// wanted is a column's value.
type wanted struct {
	field contract.Field
	// key is the value as column.Vector.AppendKey spells it.
	key  []byte
	text string
	// token finds it in an event that does not have the field where the contract says.
	token *regexp.Regexp
}

// shortestText keeps a slip from erasing everyone.
const shortestText = 4

// NewSubject takes values as COLUMN=VALUE, and texts.
func NewSubject(c *contract.Contract, values, texts []string) (*Subject, error) {
	s := &Subject{}
	for _, text := range texts {
		if s.texts = append(s.texts, []byte(text)); len(strings.TrimSpace(text)) < shortestText {
			return nil, fault.Usagef("a --text of fewer than %d characters would match other people's events", shortestText)
		}
	}
	for _, pair := range values {
		w, err := newWanted(c, pair)
		if s.columns = append(s.columns, w); err != nil {
			return nil, err
		}
	}
	if len(s.texts)+len(s.columns) == 0 {
		return nil, fault.Usagef("say whose events to erase: --where COLUMN=VALUE, or --text TEXT")
	}
	return s, nil
}

func newWanted(c *contract.Contract, pair string) (w wanted, err error) {
	name, text, _ := strings.Cut(pair, "=")
	var names []string
	for _, f := range c.Fields {
		names = append(names, f.Name)
	}
	i := slices.Index(names, name)
	if text == "" {
		return w, fault.Usagef("--where takes COLUMN=VALUE, such as user_id=u-17")
	} else if i < 0 {
		return w, fault.Usagef("--where names no column; %s", hint.For(name, names))
	}
	if w.field = c.Fields[i]; i >= len(c.EventFields()) {
		return w, fault.Usagef("%s comes from a lookup, so dead letters and the archive do not have it; name a column of the event, such as the lookup's key", name)
	}
	if !slices.Contains([]contract.Type{contract.String, contract.Int, contract.Long, contract.Decimal, contract.Binary}, w.field.Type) {
		return w, fault.Usagef("%s is a %s, which names no person; use --text for what is within a value", name, w.field.Type)
	}
	convert, err := value.For(&w.field)
	if err != nil {
		return w, err
	}
	v := column.For(tables.TypeOf(&w.field))
	if mismatch := convert(v, jsonscan.String, []byte(text)); mismatch != nil {
		return w, fault.Usagef("the value for %s does not fit: %s", name, mismatch.Message)
	}
	w.key, w.text = v.AppendKey(nil, 0), text
	w.token, err = tokenOf(&w.field, text)
	return w, err
}

var notALetter, oneWord = regexp.MustCompile(`[^\pL\pN]`), regexp.MustCompile(`^_?(\pL\p{Ll}*|\p{Lu}+)$`)

// tokenOf matches the value after a key that is spelt much like the field's. A long value with a letter in it also matches as any whole string.
func tokenOf(f *contract.Field, text string) (*regexp.Regexp, error) {
	loosely := func(key string) string { return strings.Join(notALetter.Split(key, -1), `[_ -]?`) }
	keys := []string{loosely(f.Name)}
	for _, path := range f.From {
		last := len(path) - 1
		if last < 0 || path[last].IsIndex {
			continue
		}
		key := loosely(path[last].Key)
		if last > 0 && !path[last-1].IsIndex && oneWord.MatchString(path[last].Key) { // an order has an id too, so customer.id needs both
			key = loosely(path[last-1].Key) + `(?:[_ .-]?|["']?\s*[:=]\s*\{(?:(?:[^{}]|\{[^{}]*\})*,)?\s*["']?)` + key
		}
		keys = append(keys, key)
	}
	literal := regexp.QuoteMeta(text)
	pattern := `(?:^|[^\pL\pN_])(?i:` + strings.Join(keys, "|") + `)["']?\s*[:=]\s*(?:["']` + literal + `["']|` + literal + `(?:$|[\s,&}\]]))`
	if len(text) >= shortestText && strings.ContainsFunc(text, unicode.IsLetter) {
		pattern += `|"` + literal + `"`
	}
	return regexp.Compile(pattern)
}

var escape = regexp.MustCompile(`(\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]`)

// anySpelling reports whether a text has something as it is, or with up to two rounds of JSON's escapes undone.
func anySpelling(text []byte, has func([]byte) bool) bool {
	for round := 0; !has(text); round++ {
		if round == 2 || bytes.IndexByte(text, '\\') < 0 {
			return false
		}
		text = escape.ReplaceAllFunc(text, func(escaped []byte) []byte {
			plain, _ := jsonscan.AppendUnescaped(nil, escaped) // half of a pair matches nothing
			return plain
		})
	}
	return true
}

func (s *Subject) hasText(text []byte) bool {
	return s.texts != nil && anySpelling(text, func(text []byte) bool {
		return slices.ContainsFunc(s.texts, func(wanted []byte) bool { return bytes.Contains(text, wanted) })
	})
}

func (w wanted) isIn(text []byte) bool { return anySpelling(text, w.token.Match) }

// IsIn reports whether a person's own words give the subject away.
func (s *Subject) IsIn(words string) bool {
	return s.isInBytes([]byte(words)) || slices.ContainsFunc(s.columns, func(w wanted) bool { return len(w.text) >= shortestText && strings.Contains(words, w.text) })
}

// isInBytes is for what cannot be parsed.
func (s *Subject) isInBytes(text []byte) bool {
	return s.hasText(text) || slices.ContainsFunc(s.columns, func(w wanted) bool { return w.isIn(text) })
}

func (s *Subject) isInMeta(meta *failure.Meta) bool {
	return s.hasText(meta.Key) || slices.ContainsFunc(meta.Headers, func(h failure.Header) bool { return s.hasText(h.Value) })
}

// rowMatcher finds the subject in rows of some fields. It is for one goroutine.
type rowMatcher struct {
	*Subject
	// places has that of each wanted column, or -1, and searched those of the columns with the user's text.
	places, searched []int
	key              []byte
}

func (s *Subject) inRowsOf(fields []iceberg.NestedField) *rowMatcher {
	m := &rowMatcher{Subject: s}
	for _, w := range s.columns {
		m.places = append(m.places, slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, w.field.Name) }))
	}
	for i, f := range fields {
		if s.texts != nil && !slices.Contains(contract.LineageColumns(), f.Name) {
			m.searched = append(m.searched, i)
		}
	}
	return m
}

func (m *rowMatcher) hasValue(i int, vectors []*column.Vector, row int) bool {
	if m.places[i] < 0 {
		return false
	}
	m.key = vectors[m.places[i]].AppendKey(m.key[:0], row)
	return bytes.Equal(m.key, m.columns[i].key)
}

func (m *rowMatcher) matches(vectors []*column.Vector, row int) bool {
	for i := range m.places {
		if m.hasValue(i, vectors, row) {
			return true
		}
	}
	return slices.ContainsFunc(m.searched, func(i int) bool { return m.isInValue(vectors[i], row) })
}

func (s *Subject) isInValue(v *column.Vector, row int) bool {
	first, end := row, row+1
	switch {
	case v.IsNull(row):
		return false
	case v.Kind == column.Bytes || v.Kind == column.Constant:
		return s.hasText(v.Bytes(row))
	case v.Kind == column.Repeated:
		first, end = v.Items(row)
	}
	for item := first; item < end; item++ {
		if slices.ContainsFunc(v.Children, func(child *column.Vector) bool { return s.isInValue(child, item) }) {
			return true
		}
	}
	return false
}
