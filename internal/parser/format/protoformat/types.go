package protoformat

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

// part is a decode.Type: a whole message, a field, or an item of a repeated one.
type part struct {
	message protoreflect.MessageDescriptor
	field   protoreflect.FieldDescriptor
	isItem  bool
}

// TypeOf returns the type of a message's JSON.
func TypeOf(message protoreflect.MessageDescriptor) decode.Type { return part{message: message} }

func partOf(f protoreflect.FieldDescriptor, isItem bool) part { return part{f.Message(), f, isItem} }

const confluentDecimal, timestamp = "confluent.type.Decimal", "google.protobuf.Timestamp"

// wellKnown has the messages whose JSON is no object of their fields. A wrapper's is that of its value.
var wellKnown = map[protoreflect.FullName]contract.Type{
	timestamp: contract.Timestamp, "google.protobuf.Duration": contract.String, "google.protobuf.FieldMask": contract.String,
	"google.protobuf.Struct": contract.JSON, "google.protobuf.Value": contract.JSON, "google.protobuf.ListValue": contract.JSON,
	"google.protobuf.Any": contract.JSON, confluentDecimal: contract.String,
}

func isWrapper(m protoreflect.MessageDescriptor) bool {
	return m.ParentFile().Path() == "google/protobuf/wrappers.proto" && strings.HasSuffix(string(m.Name()), "Value")
}

func (p part) isRepeated() bool {
	return p.field != nil && !p.isItem && p.field.Cardinality() == protoreflect.Repeated
}

func (p part) Field() contract.Field {
	switch {
	case p.isRepeated() && p.field.IsMap():
		return contract.Field{Type: contract.Map}
	case p.isRepeated():
		return contract.Field{Type: contract.List}
	case p.message == nil:
		return scalarOf(p.field.Kind())
	case isWrapper(p.message):
		return scalarOf(p.message.Fields().Get(0).Kind())
	case wellKnown[p.message.FullName()] != "":
		return contract.Field{Type: wellKnown[p.message.FullName()]}
	case p.message.Fields().Len() == 0:
		return contract.Field{Type: contract.JSON}
	}
	return contract.Field{Type: contract.Struct}
}

func scalarOf(kind protoreflect.Kind) contract.Field {
	switch kind {
	case protoreflect.BoolKind:
		return contract.Field{Type: contract.Boolean}
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return contract.Field{Type: contract.Int}
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return contract.Field{Type: contract.Decimal, Precision: 20}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return contract.Field{Type: contract.Double}
	case protoreflect.StringKind, protoreflect.EnumKind:
		return contract.Field{Type: contract.String}
	case protoreflect.BytesKind:
		return contract.Field{Type: contract.Binary}
	default:
		return contract.Field{Type: contract.Long}
	}
}

func (p part) Member(key string) decode.Type {
	if p.isRepeated() {
		return p.Item()
	} else if p.message == nil || p.message.Fields().ByName(protoreflect.Name(key)) == nil {
		return nil
	}
	return partOf(p.message.Fields().ByName(protoreflect.Name(key)), false)
}

func (p part) Item() decode.Type {
	switch {
	case !p.isRepeated():
		return nil
	case p.field.IsMap():
		return partOf(p.field.MapValue(), true)
	}
	return partOf(p.field, true)
}
