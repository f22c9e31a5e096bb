package protoformat

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
)

// maxDepth is the limit of Protobuf's own libraries for C++ and Java.
const maxDepth = 100

// speller turns messages into JSON straight from their bytes. dynamicpb with protojson is far slower (BenchmarkSpell),
// drops fields that the schema lacks, and takes a value of the wrong wire type for one of those.
type speller struct {
	plans    map[protoreflect.MessageDescriptor]*plan
	maxBytes int
	// While isNarrowing is set, the outermost message is spelt with only the keys.
	keys        []string
	isNarrowing bool

	// The record in hand. stack has the values of each message that is being spelt.
	out     []byte
	limit   int
	stack   []value
	files   *protoregistry.Files
	problem *failure.Diagnosis
}

func (s *speller) appendRecord(
	out, data []byte, m protoreflect.MessageDescriptor, files *protoregistry.Files,
) ([]byte, *failure.Diagnosis) {
	s.out, s.limit, s.stack, s.files, s.problem = out, len(out)+s.maxBytes, s.stack[:0], files, nil
	s.message(data, s.planOf(m), 0)
	return s.out, s.problem
}

func (s *speller) fail(code, message string) {
	if s.problem == nil {
		s.problem = failure.Diagnose(failure.ParseError, failure.Problem{Code: code, Path: "$", Message: message, Shape: "$ " + message})
	}
}

func (s *speller) message(data []byte, p *plan, depth int) {
	if depth > maxDepth {
		s.fail(failure.CodeDepth, "messages are nested more than 100 deep")
	} else if len(s.out) > s.limit {
		s.fail(failure.CodeSize, "with its unset fields, the message is over four times max_record_bytes")
	}
	if s.problem != nil {
		return
	}
	base := len(s.stack)
	if values := s.scan(data, p); p.isSpecial {
		s.special(data, values, p, depth)
	} else {
		s.members(values, p, depth)
	}
	s.stack = s.stack[:base]
}

// valuesOf takes a field's off the start of some.
func valuesOf(values *[]value, field int) []value {
	n := 0
	for n < len(*values) && (*values)[n].field == field {
		n++
	}
	own := (*values)[:n]
	*values = (*values)[n:]
	return own
}

func (s *speller) members(values []value, p *plan, depth int) {
	s.out = append(s.out, '{')
	unknown := valuesOf(&values, -1)
	for i := range p.fields {
		f, own := &p.fields[i], valuesOf(&values, i)
		if len(own) == 0 && f.hasPresence {
			continue
		} else if s.isNarrowing && depth == 0 && !f.isRead {
			s.check(own, f, depth)
			continue
		}
		switch s.out = append(jsonscan.AppendComma(s.out), f.key...); {
		case f.isMap:
			s.entries(own, f, depth)
		case f.isList:
			s.list(own, f, depth)
		default:
			s.singular(own, f, depth)
		}
	}
	if len(unknown) > 0 {
		s.unknown(unknown)
	}
	s.out = append(s.out, '}')
}

// unknown spells the fields that the schema lacks under their numbers, so that they count as drift and can be kept.
func (s *speller) unknown(values []value) {
	slices.SortStableFunc(values, func(a, b value) int { return int(a.number - b.number) })
	for i, v := range values {
		if i == 0 || v.number != values[i-1].number {
			s.out = append(jsonscan.AppendKey(s.out, "#"+strconv.Itoa(int(v.number))), '[')
		}
		if s.out = append(jsonscan.AppendComma(s.out), '"'); v.wire == protowire.BytesType || v.wire == protowire.StartGroupType {
			s.out = base64.StdEncoding.AppendEncode(s.out, v.bytes)
		} else {
			s.out = strconv.AppendUint(s.out, v.scalar, 10)
		}
		if s.out = append(s.out, '"'); i == len(values)-1 || v.number != values[i+1].number {
			s.out = append(s.out, ']')
		}
	}
}

// singular spells a field's last value, or its zero. The occurrences of a message are merged, as joining their bytes does.
func (s *speller) singular(values []value, f *field, depth int) {
	var v value
	if len(values) > 0 {
		v = values[len(values)-1]
	}
	if f.inner != nil && len(values) > 1 {
		v.bytes = nil
		for _, part := range values {
			v.bytes = append(v.bytes, part.bytes...)
		}
	}
	s.one(&v, f, depth)
}

func (s *speller) list(values []value, f *field, depth int) {
	s.out = append(s.out, '[')
	for i := range values {
		if values[i].wire != protowire.BytesType || f.wire == protowire.BytesType {
			s.out = jsonscan.AppendComma(s.out)
			s.one(&values[i], f, depth)
			continue
		}
		for packed := values[i].bytes; len(packed) > 0; {
			n, size := consumeScalar(packed, f.wire)
			if size < 0 {
				s.fail(failure.CodeSyntax, "expected Protobuf, but the packed field "+string(f.Name())+" ends within a value")
				return
			}
			s.out, packed = f.appendScalar(jsonscan.AppendComma(s.out), n), packed[size:]
		}
	}
	s.out = append(s.out, ']')
}

// entries spells a map. Of equal keys the last counts.
func (s *speller) entries(values []value, f *field, depth int) {
	s.out = append(s.out, '{')
	seen := map[string]bool{}
	for _, v := range slices.Backward(values) {
		base, start := len(s.stack), len(s.out)
		entry := s.scan(v.bytes, f.inner)
		valuesOf(&entry, -1)
		s.out = jsonscan.AppendComma(s.out)
		keyStart := len(s.out)
		s.singular(valuesOf(&entry, 0), &f.inner.fields[0], depth)
		if key := string(s.out[keyStart:]); seen[key] || s.problem != nil {
			s.out = s.out[:start]
		} else {
			if seen[key] = true; key[0] != '"' {
				s.out = strconv.AppendQuote(s.out[:keyStart], key)
			}
			s.out = append(s.out, ':')
			s.singular(entry, &f.inner.fields[1], depth)
		}
		s.stack = s.stack[:base]
	}
	s.out = append(s.out, '}')
}

func (s *speller) wrongWire(f *field) {
	s.fail(failure.CodeSyntax, "the field "+string(f.FullName())+" has another wire type than its schema; the bytes may be another message")
}

func (s *speller) one(v *value, f *field, depth int) {
	switch {
	case f.inner != nil:
		s.message(v.bytes, f.inner, depth+1)
	case f.kind == protoreflect.StringKind:
		s.out = jsonscan.AppendQuoted(s.out, v.bytes)
	case f.kind == protoreflect.BytesKind:
		s.out = append(base64.StdEncoding.AppendEncode(append(s.out, '"'), v.bytes), '"')
	default:
		s.out = f.appendScalar(s.out, v.scalar)
	}
}

func (f *field) appendScalar(out []byte, n uint64) []byte {
	switch f.kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(out, n != 0)
	case protoreflect.EnumKind:
		if known := f.Enum().Values().ByNumber(protoreflect.EnumNumber(n)); known != nil {
			return append(append(append(out, '"'), known.Name()...), '"')
		}
		return strconv.AppendInt(out, int64(int32(n)), 10)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return strconv.AppendInt(out, int64(int32(n)), 10)
	case protoreflect.Sint32Kind:
		return strconv.AppendInt(out, protowire.DecodeZigZag(n&math.MaxUint32), 10)
	case protoreflect.Sint64Kind:
		return strconv.AppendInt(out, protowire.DecodeZigZag(n), 10)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.AppendUint(out, n&math.MaxUint32, 10)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(out, n, 10)
	case protoreflect.FloatKind:
		return avro.AppendFloat(out, float64(math.Float32frombits(uint32(n))), 32)
	case protoreflect.DoubleKind:
		return avro.AppendFloat(out, math.Float64frombits(n), 64)
	default:
		return strconv.AppendInt(out, int64(n), 10)
	}
}
