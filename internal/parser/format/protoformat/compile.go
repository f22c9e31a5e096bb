package protoformat

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	_ "google.golang.org/genproto/googleapis/type/date" // Confluent's clients have these built in, so no registry has them
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/contract"
)

// confluent has the shapes of the two files that Confluent's clients have built in.
var confluent = map[string]string{
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type;
		message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
}

// sources has files by the names that import them: each is its text, or a *descriptorpb.FileDescriptorProto.
type sources map[string]any

var errNoFile = errors.New("no folder at or above the importing file's has it")

func (s sources) FindFileByPath(name string) (protocompile.SearchResult, error) {
	builtIn, lacking := protoregistry.GlobalFiles.FindFileByPath(name)
	switch text, isText := s[name].(string); {
	case lacking == nil && (s[name] == nil && strings.HasPrefix(name, "google/") || strings.HasPrefix(name, "google/protobuf/")):
		return protocompile.SearchResult{Desc: builtIn}, nil
	case isText:
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	case s[name] != nil:
		file := proto.CloneOf(s[name].(*descriptorpb.FileDescriptorProto))
		nameForJSON(file.GetMessageType())
		return protocompile.SearchResult{Proto: file}, nil
	case confluent[name] != "":
		return protocompile.SearchResult{Source: strings.NewReader(confluent[name])}, nil
	}
	return protocompile.SearchResult{}, fmt.Errorf("%s: %w", name, errNoFile)
}

// nameForJSON gives fields the JSON names that protocompile insists on, and that Python's descriptors lack. sluice does not use them.
func nameForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, f := range m.GetField() {
			f.JsonName = cmp.Or(f.JsonName, f.Name)
		}
		nameForJSON(m.GetNestedType())
	}
}

// addRegistered takes a registry's text. Some clients register a file's descriptor in base64.
func (s sources) addRegistered(name, text string) {
	s[name] = text
	var file descriptorpb.FileDescriptorProto
	if raw, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(raw, &file) == nil {
		file.Name, s[name] = &name, &file
	}
}

// compile returns some files, and a registry of them with all that they import.
func (s sources) compile(names ...string) (files []protoreflect.FileDescriptor, all *protoregistry.Files, err error) {
	compiled, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(s)}).Compile(context.Background(), names...)
	all = &protoregistry.Files{}
	var register func(protoreflect.FileDescriptor)
	register = func(file protoreflect.FileDescriptor) {
		if _, lacking := all.FindFileByPath(file.Path()); lacking != nil && all.RegisterFile(file) == nil {
			for i := range file.Imports().Len() {
				register(file.Imports().Get(i))
			}
		}
	}
	for i := 0; i < len(compiled) && err == nil; i++ {
		files = append(files, compiled[i])
		register(compiled[i])
	}
	return files, all, err
}

// MessageOf compiles a contract's files, and returns its message. Without `message`, that is the only one which no other has as a field.
func MessageOf(c *contract.Contract) (protoreflect.MessageDescriptor, *protoregistry.Files, error) {
	s := sources{}
	for _, f := range c.Protos {
		var set descriptorpb.FileDescriptorSet
		if f.IsText() {
			s[f.Name] = string(textfile.Decode(f.Content))
		} else if proto.Unmarshal(f.Content, &set) != nil || len(set.GetFile()) == 0 {
			return nil, nil, fmt.Errorf("%s is no descriptor set, and the name of a schema in text must end in .proto", f.Name)
		}
		for _, file := range set.GetFile() {
			s[file.GetName()] = file
		}
	}
	files, all, err := s.compile(slices.Sorted(maps.Keys(s))...)
	if err != nil {
		return nil, nil, err
	}
	messages := map[string]protoreflect.MessageDescriptor{}
	for _, file := range files {
		if !strings.HasPrefix(file.Path(), "google/") {
			addMessages(messages, file.Messages())
		}
	}
	message, err := pick(messages, c.Message)
	return message, all, err
}

func addMessages(to map[string]protoreflect.MessageDescriptor, messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		to[string(messages.Get(i).FullName())] = messages.Get(i)
		addMessages(to, messages.Get(i).Messages())
	}
}

func pick(messages map[string]protoreflect.MessageDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	if messages[name] != nil {
		return messages[name], nil
	}
	fitting := maps.Clone(messages)
	for own, m := range messages {
		for i := 0; i < m.Fields().Len() && name == ""; i++ {
			if inner := m.Fields().Get(i).Message(); inner != nil && inner != m {
				delete(fitting, string(inner.FullName()))
			}
		}
		if name != "" && !strings.HasSuffix(own, "."+name) {
			delete(fitting, own)
		}
	}
	switch names := slices.Sorted(maps.Keys(fitting)); {
	case len(names) == 1:
		return fitting[names[0]], nil
	case name == "":
		return nil, fmt.Errorf("say which message an event is: %s", strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("it has no message %s; %s", name, hint.For(name, slices.Sorted(maps.Keys(messages))))
}
