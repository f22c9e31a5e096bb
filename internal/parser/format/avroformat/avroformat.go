// Package avroformat is the format `avro`: containers, datums after a registry's prefix, single objects and bare datums.
package avroformat

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format/registry"
	"github.com/sluice/sluice/internal/source/framing"
)

// Single-object encoding has a marker and the schema's fingerprint.
const singleObjectMarker, singleObjectHeader = "\xc3\x01", 10

// decoder decodes one contract's records. It is not safe for concurrent use.
type decoder struct {
	files    []*avro.Schema
	registry *registry.Reader
	prefix   contract.Prefix
	inflater decode.Inflater

	view avro.View
	// viewed has each writer's schema in the view.
	viewed map[*avro.Schema]*avro.Schema

	// While isNarrowing is set, a datum is spelt by its schema in narrowed, which has only the keys.
	keys        []string
	isNarrowing bool
	narrowed    map[*avro.Schema]*avro.Schema

	// source is the URI of the record in hand.
	source string

	// The last container's schema spares most records a look-up.
	lastText   string
	lastWriter *avro.Schema
	// lastDecoded is the writer's schema of the record in hand, if it has one.
	lastDecoded *avro.Schema
}

// Framing returns the framing of Avro files: containers, unless the user says that each file is one datum.
func Framing(chosen framing.Framing) (framing.Framing, error) {
	switch chosen {
	case framing.Whole:
		return chosen, nil
	case framing.Auto, "":
		return framing.Container, nil
	default:
		return chosen, fault.Usagef("Avro files are containers, or with --framing whole one datum each; --framing %s does not apply",
			chosen)
	}
}

// New returns a contract's decoder.
func New(c *contract.Contract, options decode.Options) (_ decode.Decoder, err error) {
	d := &decoder{
		prefix:   c.Prefix,
		inflater: decode.Inflater{MaxBytes: c.MaxRecordBytes},
		view:     avro.View{TagsUnions: c.TagsUnions}, viewed: map[*avro.Schema]*avro.Schema{},
	}
	var earlier []string
	for _, file := range c.Schemas {
		schema, err := parseFile(c, file, earlier)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(d.files, func(other *avro.Schema) bool { return other.Fingerprint == schema.Fingerprint }) {
			return nil, c.Errorf(file.Line, "%s has the fingerprint of an earlier schema, so a record cannot say which it means; keep one",
				file.Path)
		}
		d.files, earlier = append(d.files, schema), append(earlier, file.Text)
	}
	if c.ReaderSchema != nil {
		if d.view.Reader, err = parseFile(c, *c.ReaderSchema, earlier); err != nil {
			return nil, err
		}
	}
	if c.Registry != "" {
		d.registry, err = registry.NewReader(c.Registry, options, "avro", compileRegistered)
	}
	return d, err
}

// plainJSON stands for a registry's JSON Schema, whose records need no decoding.
type plainJSON struct{}

func compileRegistered(found registry.Schema) (any, error) {
	if found.Type == "JSON" {
		return plainJSON{}, nil
	} else if found.Type != "AVRO" {
		return nil, registry.WrongType{Is: found.Type, Wanted: "Avro or JSON"}
	}
	var earlier []string
	for _, reference := range found.References {
		earlier = append(earlier, reference.Text)
	}
	return avro.Parse(found.Text, earlier...)
}

func parseFile(c *contract.Contract, file contract.Attachment, earlier []string) (*avro.Schema, error) {
	schema, err := avro.Parse(file.Text)
	if err != nil { // it may use the names of the files before it
		schema, err = avro.Parse(file.Text, earlier...)
	}
	if err != nil {
		return nil, c.Errorf(file.Line, "%s is no Avro schema: %v", file.Path, err)
	}
	return schema, nil
}

func (d *decoder) NeedsDecoding([]byte) bool { return true }
func (d *decoder) IsEncoded([]byte) bool     { return true }

func (d *decoder) AppendJSON(
	ctx context.Context, out, record []byte, source string, meta *failure.Meta,
) ([]byte, *failure.Diagnosis, error) {
	d.source, d.lastDecoded = source, nil
	text, problem, outage := d.fromAvro(ctx, out, record, meta)
	if problem == nil || meta.WriterSchema != "" {
		return text, problem, outage
	}
	if decode.CompressionOf(record) != "" { // this comes second, since a bare datum may begin with the same bytes
		if inflated, damage := d.inflater.Inflate(record); damage == nil {
			return d.fromAvro(ctx, out, inflated, meta)
		}
	}
	return out, d.withPrefixAdvice(problem, record), nil
}

func (d *decoder) Narrow(keys []string) { d.keys, d.narrowed = keys, map[*avro.Schema]*avro.Schema{} }

func (d *decoder) AppendNarrowed(ctx context.Context, out, record []byte, source string, meta *failure.Meta) ([]byte, bool, error) {
	d.source, d.isNarrowing = source, true
	defer func() { d.isNarrowing = false }()
	text, problem, outage := d.fromAvro(ctx, out, record, meta)
	return text, problem == nil && outage == nil, outage
}

func (d *decoder) fromAvro(ctx context.Context, out, record []byte, meta *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	isSingleObject := len(record) >= singleObjectHeader && bytes.HasPrefix(record, []byte(singleObjectMarker))
	if meta.WriterSchema != "" {
		return d.fromContainer(out, record, meta.WriterSchema)
	}
	switch framed, isFramed := registry.Unframe(record, meta); {
	case d.prefix != "" && (d.registry == nil || !framed.IsInHeader) && decode.PrefixOf(record) == d.prefix:
		return d.fromPrefixed(ctx, out, record)
	case d.registry != nil && isFramed:
		return d.fromRegistry(ctx, out, framed.ID, framed.Body)
	case isSingleObject:
		out, problem := d.fromSingleObject(out, record)
		return out, problem, nil
	case d.registry == nil && len(d.files) > 0:
		out, problem := d.datum(d.files[len(d.files)-1], out, record)
		return out, problem, nil
	case d.registry == nil:
		return out, decode.Diagnose(failure.SchemaNotFound, "not_found",
			"the record has no schema, and the contract has neither registry nor schema"), nil
	case len(record) == 0:
		return out, decode.Diagnose(failure.ParseError, failure.CodeEmpty, "expected Avro after the magic byte 0, found nothing"), nil
	}
	return out, decode.Diagnose(failure.ParseError, failure.CodeSyntax,
		"expected the magic byte 0 and a schema id of four bytes, found "+describe(record)), nil
}

func describe(record []byte) string {
	switch record[0] {
	case 0:
		return "too few bytes"
	case '{', '[':
		return "what looks like JSON"
	}
	return "another first byte"
}

// inView resolves a writer's schema once.
func (d *decoder) inView(writer *avro.Schema) *avro.Schema {
	cache := d.viewed
	if d.isNarrowing {
		cache = d.narrowed
	}
	viewed := cache[writer]
	if viewed == nil {
		if len(cache) >= maxViewed {
			clear(cache)
		}
		if viewed = writer; d.view != (avro.View{}) {
			viewed = writer.In(d.view)
		}
		if d.isNarrowing {
			viewed = viewed.Narrowed(d.keys)
		}
		cache[writer] = viewed
	}
	return viewed
}

// maxViewed bounds that cache, since each container brings a schema of its own.
const maxViewed = 100

func (d *decoder) datum(schema *avro.Schema, out, data []byte) ([]byte, *failure.Diagnosis) {
	d.lastDecoded = schema
	out, f := d.inView(schema).AppendJSON(out, data)
	switch {
	case f == nil:
		return out, nil
	case len(data) == 0:
		return out, decode.Diagnose(failure.ParseError, failure.CodeEmpty, "expected an Avro datum, found nothing")
	}
	return out, decode.Diagnose(failure.ParseError, f.Code, f.Message)
}

func (d *decoder) fromContainer(out, record []byte, text string) ([]byte, *failure.Diagnosis, error) {
	if text != d.lastText {
		schema, err := avro.Parse(text)
		if err != nil {
			problem := decode.Diagnose(failure.ParseError, failure.CodeSyntax, "the writer's schema cannot be read")
			return out, problem, nil //nolint:nilerr // that is the record's fault
		}
		d.lastText, d.lastWriter = text, schema
	}
	out, problem := d.datum(d.lastWriter, out, record)
	return out, problem, nil
}

func (d *decoder) fromSingleObject(out, record []byte) ([]byte, *failure.Diagnosis) {
	fingerprint := binary.LittleEndian.Uint64(record[len(singleObjectMarker):])
	for _, schema := range d.files {
		if schema.Fingerprint == fingerprint {
			return d.datum(schema, out, record[singleObjectHeader:])
		}
	}
	if d.registry == nil && len(d.files) > 0 { // a bare datum may begin with the same two bytes
		if bare, problem := d.datum(d.files[len(d.files)-1], out, record); problem == nil {
			return bare, nil
		}
	}
	return out, decode.Diagnose(failure.SchemaNotFound, "not_found",
		fmt.Sprintf("no schema file of the contract has the fingerprint %016x", fingerprint))
}

func (d *decoder) fromRegistry(ctx context.Context, out []byte, id registry.ID, body []byte) ([]byte, *failure.Diagnosis, error) {
	compiled, refusal, outage := d.registry.LookUp(ctx, id, d.source)
	schema, isAvro := compiled.(*avro.Schema)
	if compiled == nil {
		return out, refusal, outage
	} else if !isAvro {
		return append(out, body...), nil, nil
	}
	out, problem := d.datum(schema, out, body)
	return out, problem, nil
}

// fromPrefixed decodes a record that has the contract's `prefix`.
func (d *decoder) fromPrefixed(ctx context.Context, out, record []byte) ([]byte, *failure.Diagnosis, error) {
	body, problem := d.inflater.BodyOf(record)
	switch {
	case problem != nil:
		return out, problem, nil
	case d.registry != nil && d.prefix != contract.Glue:
		id := binary.BigEndian.Uint32(record[decode.PrefixBytes(d.prefix)-4:])
		return d.fromRegistry(ctx, out, registry.ID{Number: id}, body)
	}
	out, problem = d.datum(d.files[len(d.files)-1], out, body)
	return out, problem, nil
}

var prefixAdvice = map[contract.Prefix]string{
	contract.Confluent: "it looks like a registry's format, which needs `registry`, or `prefix: confluent`",
	contract.Apicurio:  "it looks like Apicurio's format with an id of eight bytes, which needs `prefix: apicurio`",
	contract.Glue:      "it looks like the format of AWS Glue's schema registry, which needs `prefix: glue` and `schema`",
}

// withPrefixAdvice names a prefix that the contract does not expect as the cause of a failure.
func (d *decoder) withPrefixAdvice(problem *failure.Diagnosis, record []byte) *failure.Diagnosis {
	prefix := decode.PrefixOf(record)
	// A bare datum often begins with a zero. Ids are small, so they begin with a second one.
	if prefix == "" || prefix == d.prefix || prefix == contract.Confluent && (d.registry != nil || record[1] != 0) {
		return problem
	}
	first := problem.Problems[0]
	first.Message, first.Shape = first.Message+"; "+prefixAdvice[prefix], "$ "+string(prefix)
	return failure.Diagnose(problem.Type, first)
}
