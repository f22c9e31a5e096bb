package protoformat

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice/sluice/internal/batch/failure"
)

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
	// longest bounds the JSON of one value, apart from its bytes. isRead is set if the contract reads the field.
	longest int
	isRead  bool
}

var wires = map[protoreflect.Kind]protowire.Type{
	protoreflect.Fixed32Kind: protowire.Fixed32Type, protoreflect.Sfixed32Kind: protowire.Fixed32Type,
	protoreflect.FloatKind:   protowire.Fixed32Type,
	protoreflect.Fixed64Kind: protowire.Fixed64Type, protoreflect.Sfixed64Kind: protowire.Fixed64Type,
	protoreflect.DoubleKind: protowire.Fixed64Type,
	protoreflect.StringKind: protowire.BytesType, protoreflect.BytesKind: protowire.BytesType,
	protoreflect.MessageKind: protowire.BytesType,
	protoreflect.GroupKind:   protowire.StartGroupType,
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
		f.longest, f.isRead = longestOf(d), slices.Contains(s.keys, string(d.Name()))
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
		if v.field >= 0 && wire != p.fields[v.field].wire && (wire != protowire.BytesType || !p.fields[v.field].isList) {
			s.wrongWire(&p.fields[v.field])
			return nil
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
