package infer

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format/protoformat"
)

// FromProto returns a contract for a message of Protobuf's.
func FromProto(message protoreflect.MessageDescriptor, o Options) string {
	return declared(o, "a Protobuf schema", (&protoFields{}).fieldsOf(message, contract.ReservedNames()), false)
}

type protoFields struct {
	// within are the messages around the one in hand.
	within []protoreflect.MessageDescriptor
	count  int
}

func (p *protoFields) fieldsOf(message protoreflect.MessageDescriptor, taken []string) (fields []*field) {
	p.within = append(p.within, message)
	for i := range message.Fields().Len() {
		d := message.Fields().Get(i)
		inner := d.Message()
		if d.IsMap() {
			inner = d.MapValue().Message()
		}
		f := p.fieldOf(protoformat.TypeOf(message).Member(string(d.Name())), inner)
		f.Optional = d.HasPresence()
		fields, taken = append(fields, f), f.named(string(d.Name()), taken)
	}
	p.within = p.within[:len(p.within)-1]
	return fields
}

// fieldOf takes a type, and the message that it or its items are, if any.
func (p *protoFields) fieldOf(t decode.Type, message protoreflect.MessageDescriptor) *field {
	f := &field{Field: t.Field()}
	switch p.count++; {
	case t.Item() != nil:
		f.of = p.fieldOf(t.Item(), message)
	case f.Type != contract.Struct:
	case slices.Contains(p.within, message):
		f.is(contract.JSON, "it holds itself")
	case len(p.within) > maxDepth || p.count > maxDeclared:
		f.is(contract.JSON, "too much for columns")
	default:
		f.inner = p.fieldsOf(message, nil)
	}
	return f
}
