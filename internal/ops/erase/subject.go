package erase

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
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
	label
}

func (w *wanted) isNamedAs(f contract.Field) bool { return f.Name == w.field.Name }

// shortestText keeps a slip from erasing everyone.
const shortestText = 4

// NewSubject takes values as COLUMN=VALUE, and texts.
func NewSubject(c *contract.Contract, values, texts []string) (*Subject, error) {
	s := &Subject{}
	for _, text := range texts {
		s.texts = append(s.texts, []byte(text))
		if len(strings.TrimSpace(text)) < shortestText {
			return nil, fault.Usagef("a --text of fewer than %d characters would match other people's events", shortestText)
		}
	}
	for _, pair := range values {
		w, err := newWanted(c, pair)
		s.columns = append(s.columns, w)
		if err != nil {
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
	w.field = c.Fields[i]
	if i >= len(c.EventFields()) {
		return w, fault.Usagef(
			"%s comes from a lookup, so dead letters and the archive do not have it; name a column of the event, such as the lookup's key",
			name)
	}
	if !slices.Contains([]contract.Type{contract.String, contract.Int, contract.Long, contract.Decimal, contract.Binary}, w.field.Type) {
		return w, fault.Usagef("%s is a %s, which names no person; use --text for what is within a value", name, w.field.Type)
	}
	convert, err := value.For(&w.field)
	if err != nil {
		return w, err
	}
	v := column.For(schemas.TypeOf(&w.field))
	if mismatch := convert(v, jsonscan.String, []byte(text)); mismatch != nil {
		return w, fault.Usagef("the value for %s does not fit: %s", name, mismatch.Message)
	}
	w.key, w.text = v.AppendKey(nil, 0), text
	w.label = labelOf(c, &w.field)
	return w, nil
}

// in returns the subject as another contract reads it. A column that this lacks is left out, unless it is of the same stream.
// Facts, which may be nil, tells under which names an earlier version had a column.
func (s *Subject) in(c *contract.Contract, facts *lake.Table, isSameStream bool) *Subject {
	other := &Subject{texts: s.texts}
	for _, w := range s.columns {
		name := w.field.Name
		for _, f := range c.Fields {
			if facts != nil && facts.RenamedTo(f.Name) == w.field.Name && !slices.ContainsFunc(c.Fields, w.isNamedAs) {
				name = f.Name
			}
		}
		if own, err := newWanted(c, name+"="+w.text); err == nil {
			other.columns = append(other.columns, own)
		} else if isSameStream {
			other.columns = append(other.columns, w)
		}
	}
	return other
}

func (s *Subject) hasText(text []byte) bool {
	for _, wanted := range s.texts {
		for spelling := range spellings(text, wanted) {
			if bytes.Contains(spelling, wanted) {
				return true
			}
		}
	}
	return false
}

// mentionIn returns the strongest mention of any wanted value.
func (s *Subject) mentionIn(text []byte) (strongest mention) {
	for i := range s.columns {
		strongest = max(strongest, s.columns[i].mentionIn(text))
	}
	return strongest
}

// IsIn reports whether a person's own words give the subject away.
func (s *Subject) IsIn(words string) bool {
	return s.isInBytes([]byte(words)) || slices.ContainsFunc(s.columns, func(w wanted) bool {
		return len(w.text) >= shortestText && strings.Contains(words, w.text)
	})
}

// isInBytes is for what cannot be parsed.
func (s *Subject) isInBytes(text []byte) bool {
	return s.hasText(text) || s.mentionIn(text) == labelled
}

// truncation is what engines add to the name of a truncated column, whose short values stay whole.
var truncation = regexp.MustCompile(`_trunc(ate)?(_\d+)?$`)

// namesFolder reports whether a path leads through a partition's folder that has a wanted value in its name.
func (s *Subject) namesFolder(facts *lake.Table, path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		name, escaped, _ := strings.Cut(segment, "=")
		value, err := url.QueryUnescape(escaped)
		if err != nil {
			value = escaped
		}
		name = truncation.ReplaceAllString(name, "")
		isWanted := func(w wanted) bool {
			return w.text == value && (strings.EqualFold(name, w.field.Name) || strings.EqualFold(facts.RenamedTo(name), w.field.Name))
		}
		if s.hasText([]byte(value)) || slices.ContainsFunc(s.columns, isWanted) {
			return true
		}
	}
	return false
}

func (s *Subject) isInMeta(meta *failure.Meta) bool {
	return s.hasText(meta.Key) || slices.ContainsFunc(meta.Headers, func(h failure.Header) bool { return s.hasText(h.Value) })
}
