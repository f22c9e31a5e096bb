package protoformat

import (
	"context"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice/sluice/internal/batch/failure"
)

// Narrow implements decode.Narrower.
func (d *decoder) Narrow(keys []string) { d.keys = keys }

// AppendNarrowed implements decode.Narrower.
func (d *decoder) AppendNarrowed(ctx context.Context, out, record []byte, source string, meta *failure.Meta) ([]byte, bool, error) {
	d.isNarrowing = true
	defer func() { d.isNarrowing = false }()
	text, problem, outage := d.AppendJSON(ctx, out, record, source, meta)
	return text, problem == nil && outage == nil, outage
}

const (
	// mostPerByte is the most JSON that a byte of a message stands for, as in an escaped text.
	mostPerByte = 6
	// longestScalar covers a number with its punctuation, or the key of a field that the schema lacks.
	longestScalar = 48
)

// longestOf returns the most JSON that a field takes with one value, beside what its bytes stand for.
func longestOf(d protoreflect.FieldDescriptor) int {
	longest := longestScalar
	for i := 0; d.Enum() != nil && i < d.Enum().Values().Len(); i++ {
		longest = max(longest, longestScalar+len(d.Enum().Values().Get(i).Name()))
	}
	return len(d.Name()) + longest
}

func (s *speller) decline() { s.fail(failure.CodeSyntax, "the message must be spelt whole") }

// check validates a field's values without spelling them. It fails wherever spelling would,
// and takes at least the size of their JSON off the limit.
func (s *speller) check(values []value, f *field, depth int) {
	if s.limit -= f.longest * (1 + len(values)); f.inner != nil && !f.isList && !f.isMap && len(values) > 1 {
		s.decline() // they are merged, and only the result can be judged
	}
	for i := 0; i < len(values) && s.problem == nil; i++ {
		switch v := &values[i]; {
		case f.inner != nil && f.inner.isSpecial, v.wire == protowire.BytesType && f.wire != v.wire: // a well-known type, or packed values
			end := len(s.out)
			if s.list(values[i:i+1], f, depth); !utf8.Valid(s.out[end:]) {
				s.decline()
			}
			s.out, s.limit = s.out[:end], s.limit-(len(s.out)-end)
		case f.inner != nil:
			s.checkMessage(v.bytes, f.inner, depth+1)
		case f.kind == protoreflect.StringKind && !utf8.Valid(v.bytes):
			s.decline()
		default:
			s.limit -= mostPerByte * len(v.bytes)
		}
	}
	if len(s.out) > s.limit {
		s.decline()
	}
}

func (s *speller) checkMessage(data []byte, p *plan, depth int) {
	if depth > maxDepth {
		s.decline()
		return
	}
	base := len(s.stack)
	values := s.scan(data, p)
	for _, v := range valuesOf(&values, -1) {
		s.limit -= longestScalar + mostPerByte*len(v.bytes)
	}
	for i := range p.fields {
		f, own := &p.fields[i], valuesOf(&values, i)
		if len(own) == 0 && f.inner != nil && p.message.IsMapEntry() { // it is spelt as an empty message
			s.decline()
		}
		s.check(own, f, depth)
	}
	s.stack = s.stack[:base]
}
