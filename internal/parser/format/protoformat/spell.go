package protoformat

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/parser/decode"
)

// maxDepth is the limit of Protobuf's own libraries for C++ and Java.
const maxDepth = 100

// speller turns messages into JSON straight from their bytes. dynamicpb with protojson is far slower (BenchmarkSpell),
// drops fields that the schema lacks, and takes a value of the wrong wire type for one of those.
type speller struct {
	plans    map[protoreflect.MessageDescriptor]*plan
	maxBytes int

	// The record in hand. stack has the values of each message that is being spelt.
	out     []byte
	limit   int
	stack   []value
	files   *protoregistry.Files
	problem *failure.Diagnosis
}

// value is one occurrence of a field.
type value struct {
	// field is the index in the plan, or -1.
	field  int
	number protowire.Number
	wire   protowire.Type
	scalar uint64
	bytes  []byte
}

// plan has what is slow to ask of a message's descriptor.
type plan struct {
	message   protoreflect.MessageDescriptor
	fields    []field
	byNumber  map[protowire.Number]int
	low       [32]int16 // one more than the index, for the usual numbers
	isSpecial bool
	hasOneofs bool
}

type field struct {
	protoreflect.FieldDescriptor
	key                        []byte
	kind                       protoreflect.Kind
	wire                       protowire.Type
	isList, isMap, hasPresence bool
	oneof                      protoreflect.OneofDescriptor
	inner                      *plan
}

var wires = map[protoreflect.Kind]protowire.Type{
	protoreflect.Fixed32Kind: protowire.Fixed32Type, protoreflect.Sfixed32Kind: protowire.Fixed32Type, protoreflect.FloatKind: protowire.Fixed32Type,
	protoreflect.Fixed64Kind: protowire.Fixed64Type, protoreflect.Sfixed64Kind: protowire.Fixed64Type, protoreflect.DoubleKind: protowire.Fixed64Type,
	protoreflect.StringKind: protowire.BytesType, protoreflect.BytesKind: protowire.BytesType, protoreflect.MessageKind: protowire.BytesType,
	protoreflect.GroupKind: protowire.StartGroupType,
}

func (s *speller) planOf(m protoreflect.MessageDescriptor) *plan {
	if p := s.plans[m]; p != nil {
		return p
	}
	p := &plan{message: m, byNumber: map[protowire.Number]int{}, isSpecial: wellKnown[m.FullName()] != "" || isWrapper(m)}
	s.plans[m] = p
	for i := range m.Fields().Len() {
		d := m.Fields().Get(i)
		f := field{FieldDescriptor: d, key: append(strconv.AppendQuote(nil, string(d.Name())), ':'), kind: d.Kind(), wire: wires[d.Kind()]}
		f.isList, f.isMap, f.hasPresence = d.IsList(), d.IsMap(), d.HasPresence()
		if oneof := d.ContainingOneof(); oneof != nil && oneof.Fields().Len() > 1 {
			f.oneof, p.hasOneofs = oneof, true
		}
		if d.Message() != nil {
			f.inner = s.planOf(d.Message())
		}
		if p.fields, p.byNumber[d.Number()] = append(p.fields, f), i+1; int(d.Number()) < len(p.low) {
			p.low[d.Number()] = int16(i + 1)
		}
	}
	return p
}

func (s *speller) appendRecord(out, data []byte, m protoreflect.MessageDescriptor, files *protoregistry.Files) ([]byte, *failure.Diagnosis) {
	s.out, s.limit, s.stack, s.files, s.problem = out, len(out)+s.maxBytes, s.stack[:0], files, nil
	s.message(data, s.planOf(m), 0)
	return s.out, s.problem
}

func (s *speller) fail(code, message string) {
	if s.problem == nil {
		s.problem = decode.Diagnose(failure.ParseError, code, message)
	}
}

// scan puts a message's values on the stack, and returns them in the order of the plan's fields. Those that it lacks come first.
func (s *speller) scan(data []byte, p *plan) []value {
	base, isSorted := len(s.stack), true
	for len(data) > 0 {
		number, wire, n := protowire.ConsumeTag(data)
		v, size := value{number: number, wire: wire}, -1
		switch data = data[max(n, 0):]; {
		case n < 0:
		case wire == protowire.BytesType:
			v.bytes, size = protowire.ConsumeBytes(data)
		case wire == protowire.StartGroupType:
			v.bytes, size = protowire.ConsumeGroup(number, data)
		default:
			v.scalar, size = consumeScalar(data, wire)
		}
		if size < 0 {
			s.fail(failure.CodeSyntax, "expected Protobuf, but the bytes end within a field, or are no message")
			return nil
		}
		if data = data[size:]; int(number) < len(p.low) {
			v.field = int(p.low[number]) - 1
		} else {
			v.field = p.byNumber[number] - 1
		}
		isSorted = isSorted && (len(s.stack) == base || s.stack[len(s.stack)-1].field <= v.field)
		s.stack = append(s.stack, v)
	}
	values := s.stack[base:]
	if p.hasOneofs {
		values = lastOfEachOneof(values, p)
	}
	if !isSorted {
		slices.SortStableFunc(values, func(a, b value) int { return a.field - b.field })
	}
	return values
}

func consumeScalar(data []byte, wire protowire.Type) (n uint64, size int) {
	switch wire {
	case protowire.VarintType:
		return protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		small, size := protowire.ConsumeFixed32(data)
		return uint64(small), size
	default:
		return 0, -1
	}
}

// lastOfEachOneof drops the values that a later one of another member has cleared.
func lastOfEachOneof(values []value, p *plan) []value {
	const cleared = -2
	last := map[protoreflect.OneofDescriptor]int{}
	for i, v := range slices.Backward(values) {
		if v.field < 0 || p.fields[v.field].oneof == nil {
			continue
		}
		oneof := p.fields[v.field].oneof
		if field, isSet := last[oneof]; isSet && field != v.field {
			values[i].field, last[oneof] = cleared, cleared
		} else {
			last[oneof] = v.field
		}
	}
	return slices.DeleteFunc(values, func(v value) bool { return v.field == cleared })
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
	v := value{wire: f.wire}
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
		if v.wire != protowire.BytesType {
			s.wrongWire(f)
		}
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
	case v.wire != f.wire:
		s.wrongWire(f)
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

// special spells a well-known type as Protobuf's JSON does, and Confluent's decimal as a number.
func (s *speller) special(data []byte, values []value, p *plan, depth int) {
	valuesOf(&values, -1)
	if isWrapper(p.message) {
		s.singular(values, &p.fields[0], depth)
		return
	}
	var last [3]value
	for _, v := range values {
		if v.wire != p.fields[v.field].wire {
			s.wrongWire(&p.fields[v.field])
		} else if v.field < len(last) {
			last[v.field] = v
		}
	}
	const firstSecond, lastSecond, mostDigits = -62135596800, 253402300799, 1000
	switch name, seconds, scale := p.message.FullName(), int64(last[0].scalar), int32(last[2].scalar); {
	case name == timestamp && seconds >= firstSecond && seconds <= lastSecond && last[1].scalar < 1e9:
		s.out = append(time.Unix(seconds, int64(last[1].scalar)).UTC().AppendFormat(append(s.out, '"'), time.RFC3339Nano), '"')
	case name == confluentDecimal && len(last[0].bytes) == 0:
		s.out = append(s.out, '0')
	case name == confluentDecimal && len(last[0].bytes) < mostDigits && scale >= 0 && scale < mostDigits:
		s.out = avro.AppendDecimal(s.out, last[0].bytes, int(scale))
	case name == "google.protobuf.Any":
		s.packed(string(last[0].bytes), last[1].bytes, depth)
	default:
		s.byLibrary(data, p, depth)
	}
}

// packed spells an Any. One of a type that the schema lacks keeps its bytes.
func (s *speller) packed(url string, data []byte, depth int) {
	s.out = jsonscan.AppendQuoted(append(s.out, `{"@type":`...), []byte(url))
	found, _ := s.files.FindDescriptorByName(protoreflect.FullName(url[strings.LastIndexByte(url, '/')+1:]))
	m, isKnown := found.(protoreflect.MessageDescriptor)
	switch start := len(s.out); {
	case !isKnown:
		s.out = append(base64.StdEncoding.AppendEncode(append(s.out, `,"value":"`...), data), `"}`...)
	case s.planOf(m).isSpecial:
		s.out = append(s.out, `,"value":`...)
		s.message(data, s.planOf(m), depth+1)
		s.out = append(s.out, '}')
	default:
		if s.message(data, s.planOf(m), depth+1); s.problem == nil && len(s.out) > start+len("{}") {
			s.out[start] = ','
		} else {
			s.out = append(s.out[:start], '}')
		}
	}
}

func (s *speller) byLibrary(data []byte, p *plan, depth int) {
	message := dynamicpb.NewMessage(p.message)
	err := proto.UnmarshalOptions{RecursionLimit: maxDepth + 1 - depth}.Unmarshal(data, message)
	var text []byte
	if err == nil {
		text, err = protojson.Marshal(message)
	}
	if err != nil {
		s.fail(failure.CodeSyntax, "a "+string(p.message.FullName())+" is out of range, or nested too deep")
		return
	}
	s.out = jsonscan.AppendCompact(s.out, text) // protojson adds spaces at random
}
