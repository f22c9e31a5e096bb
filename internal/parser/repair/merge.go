package repair

import (
	"bytes"
	"context"
	"slices"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// member is a key's text, and where its value is. The value of one that jq has spelt is in jq's output.
type member struct {
	key     []byte
	value   jsonscan.Value
	isSpelt bool
}

// merger spells an event as jq would, but from its text: compact, and with the keys in order.
type merger struct {
	decoder
	edited []byte
	// members is a stack, with those of each object that is being spelt.
	members []member
	out     []byte
	// isOdd is set by a key that stands twice or has an escape, which is left to jq.
	isOdd bool
}

// narrowed returns the repaired payload, in memory that is good until the next call. It is nil if jq must have the whole event.
func (p *Program) narrowed(ctx context.Context, payload []byte) ([]byte, error) {
	if p.keys == nil {
		return nil, nil
	}
	if flaw, _ := p.finder.Scan(payload); flaw != jsonscan.None || p.finder.Root.Value.Kind != jsonscan.Object {
		return nil, nil
	}
	m, input := &p.merger, make(map[string]any, len(p.keys))
	m.data, m.err, m.isOdd, m.members = payload, nil, false, m.members[:0]
	m.push(payload, p.finder.Root.Value, false)
	m.members = slices.DeleteFunc(m.members, func(own member) bool {
		at := slices.IndexFunc(p.keys, func(key string) bool { return key == string(own.key) })
		if at >= 0 {
			_, isRepeated := input[p.keys[at]]
			input[p.keys[at]], m.isOdd = m.value(own.value), m.isOdd || isRepeated
		}
		return at >= 0
	})
	if m.isOdd || m.err != nil {
		return nil, nil //nolint:nilerr // jq says what is wrong
	}
	var err error
	if m.edited, err = p.run(ctx, p.jq, input); err != nil {
		return nil, err
	}
	m.push(m.edited, jsonscan.ValueAt(m.edited, 0), true)
	m.out = m.out[:0]
	if m.pop(0); m.isOdd || m.err != nil {
		return nil, nil //nolint:nilerr // the same
	}
	return m.out, nil
}

func isPlain(data []byte, text jsonscan.Value) bool {
	return !text.Escaped && bytes.IndexByte(text.In(data), '\x7f') < 0
}

func (m *merger) push(data []byte, object jsonscan.Value, isSpelt bool) {
	for key, value := range jsonscan.Members(data, object) {
		m.isOdd = m.isOdd || !isPlain(data, key)
		m.members = append(m.members, member{data[key.Start+1 : key.End-1], value, isSpelt})
	}
}

// pop spells the members from one on as an object.
func (m *merger) pop(first int) {
	slices.SortFunc(m.members[first:], func(a, b member) int { return bytes.Compare(a.key, b.key) })
	m.out = append(m.out, '{')
	for i := first; i < len(m.members); i++ {
		own := m.members[i]
		m.isOdd = m.isOdd || i > first && bytes.Equal(own.key, m.members[i-1].key)
		m.out = append(append(append(jsonscan.AppendComma(m.out), '"'), own.key...), `":`...)
		if own.isSpelt {
			m.out = append(m.out, own.value.In(m.edited)...)
		} else {
			m.spell(own.value)
		}
	}
	m.out, m.members = append(m.out, '}'), m.members[:first]
}

func (m *merger) spell(v jsonscan.Value) {
	switch {
	case v.Kind == jsonscan.Object:
		first := len(m.members)
		m.push(m.data, v, false)
		m.pop(first)
	case v.Kind == jsonscan.Array:
		m.out = append(m.out, '[')
		for _, item := range jsonscan.Elements(m.data, v) {
			m.out = jsonscan.AppendComma(m.out)
			m.spell(item)
		}
		m.out = append(m.out, ']')
	case v.Kind == jsonscan.String && !isPlain(m.data, v):
		text, _ := gojq.Marshal(m.text(v)) // it takes any string
		m.out = append(m.out, text...)
	default:
		m.out = append(m.out, v.In(m.data)...)
	}
}
