package protoformat

import (
	"encoding/base64"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
)

// special spells a well-known type as Protobuf's JSON does, and Confluent's decimal as a number.
func (s *speller) special(data []byte, values []value, p *plan, depth int) {
	valuesOf(&values, -1)
	if isWrapper(p.message) {
		s.singular(values, &p.fields[0], depth)
		return
	}
	var last [3]value
	for _, v := range values {
		if v.field < len(last) {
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
