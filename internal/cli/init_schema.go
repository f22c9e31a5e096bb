package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/ops/infer"
	"github.com/sluice/sluice/internal/parser/conform"
	"github.com/sluice/sluice/internal/parser/format/protoformat"
)

// What init's SOURCE can be.
const (
	fromSample     = "sample"
	fromJSONSchema = "json-schema"
	fromAvroSchema = "avro-schema"
	fromProto      = "proto"
)

var initKinds = []string{fromSample, fromJSONSchema, fromAvroSchema, fromProto}

func (f *initFlags) kindOf(names []string) (string, error) {
	switch {
	case f.from == "" && len(names) == 1:
		return recognise(names[0]), nil
	case f.from == "":
		return fromSample, nil
	case !slices.Contains(initKinds, f.from):
		return "", fault.Usagef("--from cannot be %q; %s", f.from, hint.For(f.from, initKinds))
	case f.from != fromSample && len(names) > 1:
		return "", fault.Usagef("--from %s takes one file", f.from)
	}
	return f.from, nil
}

// maxSchemaBytes spares reading a large sample twice.
const maxSchemaBytes = 4 << 20

// recognise takes a file for a schema only on signs that an event is unlikely to have.
func recognise(name string) string {
	info, err := os.Stat(name)
	switch {
	case err != nil || !info.Mode().IsRegular() || info.Size() > maxSchemaBytes:
		return fromSample
	case slices.Contains([]string{".proto", ".desc", ".binpb", ".protoset"}, filepath.Ext(name)):
		return fromProto
	case strings.HasSuffix(name, ".avsc"):
		return fromAvroSchema
	case strings.HasSuffix(name, ".schema.json"):
		return fromJSONSchema
	}
	var top struct {
		Dialect    string `json:"$schema"`
		Type, Name any
		Fields     []struct{ Name, Type any }
		Properties map[string]map[string]any
	}
	text, _ := readSchema(name)            // taking a sample reports what is wrong
	_ = json.Unmarshal([]byte(text), &top) // keys of other kinds stay empty
	switch {
	case strings.Contains(top.Dialect, "json-schema.org/") || strings.Contains(top.Dialect, "com.snowplowanalytics.self-desc/schema/"):
		return fromJSONSchema
	case top.Type == "record" && top.Name != nil && len(top.Fields) > 0 && top.Fields[0].Type != nil:
		return fromAvroSchema
	}
	for _, property := range top.Properties {
		if top.Type == "object" && (property["type"] != nil || property["$ref"] != nil) {
			return fromJSONSchema
		}
	}
	return fromSample
}

func readSchema(name string) (string, error) {
	text, err := os.ReadFile(name)
	return string(textfile.Decode(text)), err
}

func (a *app) initFromSchema(f *initFlags, options infer.Options, kind, name string) error {
	// Where the contract will be saved is not known, and a relative path would start there.
	file, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	switch {
	case kind == fromProto:
		return a.initFromProto(f, options, file)
	case kind == fromJSONSchema:
		options.Keys = append(options.Keys, "json_schema: "+contract.Scalar(file))
	case f.format == "":
		options.Keys = append(options.Keys, "format: avro")
	}
	areJSON := f.format == string(contract.JSONFormat)
	if kind == fromAvroSchema && !areJSON {
		if f.registry == "" {
			options.Keys = append(options.Keys, "schema: "+contract.Scalar(file))
		}
		options.Keys = append(options.Keys,
			"reader_schema: "+contract.Scalar(file)+"  # older data gets its aliases and defaults", taggedUnions)
	}
	c, err := contract.Parse("", "name: "+contract.Scalar(options.Name)+
		"\ntables: {facts: a.b, dead_letters: a.c}\nfields: {a: json}\n"+strings.Join(options.Keys, "\n"))
	if mistake, ok := errors.AsType[*contract.Error](err); ok {
		return fault.Usagef("%s", mistake.Message)
	}
	var text string
	if kind == fromJSONSchema {
		text, err = contractOfJSONSchema(c, options)
	} else {
		text, err = contractOfAvro(file, options, areJSON)
	}
	if errors.As(err, new(*contract.Error)) {
		return err
	} else if err != nil {
		return fault.Usagef("%s: %v", name, err)
	}
	return a.printContract(f, text, &infer.Sample{})
}

func (a *app) initFromProto(f *initFlags, options infer.Options, file string) error {
	schema := "schema: " + contract.Scalar(file)
	c, err := contract.Parse("", "name: a\ntables: {facts: a.b, dead_letters: a.c}\nfields: {a: json}\nformat: protobuf\n"+schema)
	if mistake, ok := errors.AsType[*contract.Error](err); ok {
		return fault.Usagef("%s", mistake.Message)
	}
	c.Message = f.message
	message, _, err := protoformat.MessageOf(c)
	if err != nil {
		return fault.Usagef("%s: %v", filepath.Base(file), strings.Replace(err.Error(), "say which", "say with --message which", 1))
	}
	if f.format == "" {
		options.Keys = append(options.Keys, "format: protobuf")
	}
	if f.registry == "" {
		options.Keys = append(options.Keys, schema, "message: "+string(message.FullName()))
	}
	return a.printContract(f, infer.FromProto(message, options), &infer.Sample{})
}

func contractOfJSONSchema(c *contract.Contract, options infer.Options) (string, error) {
	validator, err := conform.New(c, conform.Options{})
	if err != nil {
		return "", err
	}
	return infer.FromJSONSchema(validator, options)
}

func contractOfAvro(file string, options infer.Options, areJSON bool) (string, error) {
	text, err := readSchema(file)
	if err != nil {
		return "", err
	}
	schema, err := avro.Parse(text)
	if err != nil {
		return "", &contract.Error{File: file, Line: 1, Message: "not an Avro schema: " + err.Error()}
	}
	return infer.FromAvro(schema, options, areJSON)
}
