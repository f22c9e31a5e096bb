// Package protoformat is the format `protobuf`: messages of a contract's .proto files or descriptor set, or of a registry's schemas.
package protoformat

import (
	"context"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format/registry"
	"github.com/sluice/sluice/internal/source/framing"
)

// Framing returns that of Protobuf's files: each message after its length, unless the user says that each file is one.
func Framing(chosen framing.Framing) (framing.Framing, error) {
	if chosen == framing.Whole {
		return chosen, nil
	} else if chosen != framing.Auto && chosen != "" {
		return chosen, fault.Usagef(
			"Protobuf's files are length-delimited, or with --framing whole one message each; --framing %s does not apply", chosen)
	}
	return framing.Delimited, nil
}

// schema is a compiled file of a registry's, or the one message of a contract's.
type schema struct {
	file    protoreflect.FileDescriptor
	message protoreflect.MessageDescriptor
	all     *protoregistry.Files
}

type decoder struct {
	own      *schema
	registry *registry.Reader
	speller
	// last is the message of the record in hand.
	last protoreflect.MessageDescriptor
}

// New returns a contract's decoder.
func New(c *contract.Contract, options decode.Options) (_ decode.Decoder, err error) {
	d := &decoder{speller: speller{plans: map[protoreflect.MessageDescriptor]*plan{}, maxBytes: 4 * c.MaxRecordBytes}}
	compile := func() (s *schema, err error) {
		s = &schema{}
		s.message, s.all, err = MessageOf(c)
		return s, err
	}
	switch {
	case c.Protos != nil && options.Run == "":
		d.own, err = compile()
	case c.Protos != nil: // a follower makes decoders for each commit
		d.own, err = resources.Shared(options.Run, "protobuf "+c.Version(), compile, nil)
	}
	if err != nil {
		return nil, c.Errorf(c.FormatLine, "cannot use the schema: %v", err)
	}
	if c.Registry != "" {
		d.registry, err = registry.NewReader(c.Registry, options, "protobuf", compileRegistered)
	}
	return d, err
}

func compileRegistered(found registry.Schema) (any, error) {
	if found.Type != "PROTOBUF" {
		return nil, registry.WrongType{Is: found.Type, Wanted: "Protobuf"}
	}
	const name = "registered.proto"
	s := sources{}
	for _, reference := range append(found.References, registry.Reference{Name: name, Text: found.Text}) {
		s.addRegistered(reference.Name, reference.Text)
	}
	files, all, err := s.compile(name)
	if err != nil {
		return nil, err
	}
	return &schema{file: files[0], all: all}, nil
}

func (*decoder) NeedsDecoding([]byte) bool { return true }
func (*decoder) IsEncoded([]byte) bool     { return true }

func syntax(message string) *failure.Diagnosis { return decode.DiagnoseCause(message, message) }

func (d *decoder) AppendJSON(
	ctx context.Context, out, record []byte, source string, meta *failure.Meta,
) ([]byte, *failure.Diagnosis, error) {
	d.last = nil
	// No message begins with a zero, so a prefix cannot be mistaken.
	framed, isFramed := registry.Unframe(record, meta)
	s := d.own
	switch {
	case meta.WriterSchema == framing.CutShort:
		return out, syntax("the file ends within this message, or its length is false; a file of one message needs --framing whole"), nil
	case isFramed && d.registry != nil:
		compiled, refusal, outage := d.registry.LookUp(ctx, framed.ID, source)
		if compiled == nil {
			return out, refusal, outage
		}
		s = compiled.(*schema)
	case s == nil:
		return out, syntax("expected the magic byte 0 and a schema id of four bytes, or the header __value_schema_id"), nil
	}
	message := s.message
	if isFramed {
		indexes := &framed.Body
		if framed.IsInHeader {
			indexes = &framed.RestOfHeader
		}
		var ok bool
		if message, ok = s.messageAt(indexes); !ok {
			return out, syntax("the indexes after the schema id name no message of the schema"), nil
		}
		record = framed.Body
	}
	text, problem := d.appendRecord(out, record, message, s.all)
	if problem != nil {
		return out, problem, nil
	}
	d.last = message
	return text, nil, nil
}

// messageAt takes a path through the file's messages off some bytes: a count, and that many indexes. No count, or 0, means the first.
func (s *schema) messageAt(data *[]byte) (found protoreflect.MessageDescriptor, ok bool) {
	next := func() int {
		n, size := binary.Varint(*data)
		if size <= 0 || n < 0 || n > 1<<20 {
			return -1
		}
		*data = (*data)[size:]
		return int(n)
	}
	path := []int{0}
	if count := 0; len(*data) > 0 {
		if count = next(); count < 0 || count > maxDepth {
			return nil, false
		} else if count > 0 {
			path = nil
		}
		for range count {
			path = append(path, next())
		}
	}
	if s.file == nil { // without a registry, the contract says which it is
		return s.message, !slices.Contains(path, -1)
	}
	messages := s.file.Messages()
	for _, index := range path {
		if index < 0 || index >= messages.Len() {
			return nil, false
		}
		found, messages = messages.Get(index), messages.Get(index).Messages()
	}
	return found, true
}

// Type implements decode.Typed.
func (d *decoder) Type() decode.Type {
	if d.last == nil {
		return nil
	}
	return TypeOf(d.last)
}
