// Package mask hides private values from what is shown or published. The tables keep them.
package mask

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// Hidden stands in the place of a value.
const Hidden = "***"

// Mask hides the private values of one contract. A nil one hides nothing. It is safe for concurrent use.
type Mask struct {
	contract *contract.Contract
	// private has the private fields of all routes, and public the paths that other fields read whole.
	private []contract.Field
	public  []contract.Path
	// isAnywhere is set if a private value may stand at any place of an event, as what `compute` reads may.
	isAnywhere bool
}

// For returns nil if the contract has no private field.
func For(c *contract.Contract) *Mask {
	if !c.HasPrivate() {
		return nil
	}
	m := &Mask{contract: c}
	for _, f := range slices.Concat(c.AllFields(), c.Fields[len(c.EventFields()):]) {
		if f.Private {
			m.private, m.isAnywhere = append(m.private, f), m.isAnywhere || f.Meta != ""
		} else {
			m.public = append(m.public, f.From...)
		}
	}
	return m
}

// Hides reports whether a column has private values in the clear.
func (m *Mask) Hides(column string) bool {
	return m != nil && slices.ContainsFunc(m.private, func(f contract.Field) bool {
		return f.HashWith == "" && strings.EqualFold(f.Name, column)
	})
}

// Row masks a fact's JSON. Its unread keys go too, since a sender may have moved a private value there.
func (m *Mask) Row(row []byte) []byte {
	if m == nil {
		return row
	}
	out := []byte{'{'}
	for key, v := range jsonscan.Members(row, jsonscan.ValueAt(row, 0)) {
		name := key.Content(row)
		isRaw := !contract.IsHash(bytes.Trim(v.In(row), `"`)) &&
			slices.ContainsFunc(m.private, func(f contract.Field) bool { return f.Name == name })
		if v.Kind != jsonscan.Null && (m.Hides(name) || isRaw || name == contract.UnknownColumn) {
			out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, name), []byte(Hidden))
		} else {
			out = jsonscan.AppendMember(out, row, key, v)
		}
	}
	return append(out, '}')
}

// Letter returns a copy of a dead letter that can be shown.
func (m *Mask) Letter(l *failure.DeadLetter) *failure.DeadLetter {
	if m == nil {
		return l
	}
	own := *l
	own.Payload, _ = m.Payload([]byte(l.PayloadText()), l)
	own.Text, own.IsBinary, own.Headers = nil, false, slices.Clone(l.Headers)
	if own.HasKey { // a record is often keyed by its person
		own.Key = []byte(Hidden)
	}
	for i := range own.Headers {
		own.Headers[i].Value = []byte(Hidden)
	}
	if own.Wrapper != "" {
		wrapper, _ := (&Mask{}).hide([]byte(own.Wrapper), false)
		own.Wrapper = string(wrapper)
	}
	return &own
}

// Payload masks a text of a dead letter, before or after a repair. It also returns the values that it has hidden.
//
// If each private field has its value where it should, those values go, wherever else they stand too. If one has not, it may be
// under another key, so only what other fields read stays. All goes of a text that is no JSON.
func (m *Mask) Payload(text []byte, l *failure.DeadLetter) (masked []byte, hidden []string) {
	switch {
	case m == nil:
		return text, nil
	case m.contract.Envelope != nil && !l.Unwrapped:
		return (&Mask{}).hide(text, false)
	}
	return m.hide(text, !m.isAnywhere)
}

// mostKnown bounds the private values of a payload that the rest of it is searched for.
const mostKnown = 200

func (m *Mask) hide(text []byte, mayBeExact bool) (masked []byte, hidden []string) {
	whole := fmt.Appendf(nil, "%s (%d bytes)", Hidden, len(text))
	if !jsonscan.Valid(text) {
		return whole, nil
	}
	w, root := walk{Mask: m, data: text, found: map[string]bool{}}, jsonscan.ValueAt(text, jsonscan.SkipSpace(text, 0))
	w.isExact = true
	w.appendValue(nil, root, nil, false) // which finds the private values
	w.known, w.hidden = w.hidden, nil
	if len(w.known) > mostKnown {
		return whole, w.known
	}
	w.isExact = mayBeExact && !slices.ContainsFunc(m.private, func(f contract.Field) bool { return !w.found[f.Name] })
	return w.appendValue(nil, root, nil, false), w.hidden
}

// walk is one pass over a payload.
type walk struct {
	*Mask
	data []byte
	// found has the private fields that have a value, and known those values.
	found         map[string]bool
	known, hidden []string
	// isExact is set if all but those can be shown.
	isExact bool
}

// shortestRepeat keeps a private 1 from hiding each text with that digit.
const shortestRepeat = 3

func (w *walk) repeatsKnown(text string) bool {
	return slices.ContainsFunc(w.known, func(value string) bool { return len(value) >= shortestRepeat && strings.Contains(text, value) })
}

func (w *walk) appendValue(out []byte, v jsonscan.Value, path contract.Path, isPrivate bool) []byte {
	isHere := func(p contract.Path) bool { return slices.Equal(p, path) }
	for _, f := range w.private {
		if v.Kind != jsonscan.Null && slices.ContainsFunc(f.From, isHere) {
			isPrivate, w.found[f.Name] = true, w.found[f.Name] || string(v.In(w.data)) != `""`
		}
	}
	start := len(out)
	switch v.Kind {
	case jsonscan.Object:
		out = append(out, '{')
		for key, member := range jsonscan.Members(w.data, v) {
			name := key.Content(w.data)
			shown := name
			if w.repeatsKnown(name) || !w.isExact && !failure.IsName(name) {
				shown = Hidden
			}
			out = w.appendValue(jsonscan.AppendKey(out, shown), member, append(path, contract.Step{Key: name}), isPrivate)
		}
		out = append(out, '}')
	case jsonscan.Array:
		out = append(out, '[')
		for i, item := range jsonscan.Elements(w.data, v) {
			out = w.appendValue(jsonscan.AppendComma(out), item, append(path, contract.Step{Index: i, IsIndex: true}), isPrivate)
		}
		out = append(out, ']')
	default:
		isRead := func(p contract.Path) bool { return len(p) > 0 && isHere(p) }
		content := v.Content(w.data)
		if isPrivate = v.Kind != jsonscan.Null &&
			(isPrivate || w.repeatsKnown(content) || !w.isExact && !slices.ContainsFunc(w.public, isRead)); isPrivate {
			w.hidden = append(w.hidden, content)
		}
		out = append(out, v.In(w.data)...)
	}
	if isPrivate {
		return jsonscan.AppendQuoted(out[:start], []byte(Hidden))
	}
	return out
}

// IsQuotedIn reports whether some words, or a repair's text, give away anything that is hidden of a dead letter.
func (m *Mask) IsQuotedIn(l *failure.DeadLetter, words, repair string) bool {
	if m == nil {
		return false
	}
	text := []byte(l.PayloadText())
	_, hidden := m.Payload(text, l)
	if !jsonscan.Valid(text) { // the words of a cause may be among these by chance
		isGap := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`{}[]:,"'\`, r) }
		for word := range bytes.FieldsFuncSeq(text, isGap) {
			if !slices.Contains([]string{"NaN", "Infinity", "None", "True", "False", "null", "true", "false"}, string(word)) {
				hidden = append(hidden, string(word))
			}
		}
		words = ""
	}
	return slices.ContainsFunc(hidden, func(value string) bool {
		return len(value) >= shortestRepeat && (strings.Contains(words, value) || strings.Contains(repair, value))
	})
}
