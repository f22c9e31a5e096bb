// Package decode gives the JSON that a record stands for, if it is Avro, is compressed, or has a registry's prefix.
package decode

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// Options says how to reach a contract's registry.
type Options struct {
	// Properties is the path of a file of Kafka's settings, or empty.
	Properties string
	// Run names those who share a cache of schemas.
	Run string
	// Patience is how long to retry an outage, or fault.Forever.
	Patience time.Duration
}

const (
	// A registry's header is a zero byte and the schema's id. Single-object encoding has a marker and its fingerprint.
	registryHeader, singleObjectHeader = 5, 10
	singleObjectMarker                 = "\xc3\x01"
	// longestWait keeps a unit in hand through a short outage. After it the unit is given up, and planned again.
	longestWait = 5 * time.Second
)

// Decoder decodes one contract's records. It is not safe for concurrent use.
type Decoder struct {
	isAvro   bool
	files    []*avro.Schema
	registry *registry
	patience time.Duration
	prefix   contract.Prefix
	inflater inflater
	// joins is set if several objects in a record stand for an array of them, as they do under an envelope.
	joins bool

	view avro.View
	// viewed has each writer's schema in the view.
	viewed map[*avro.Schema]*avro.Schema

	// source is that of the record in hand, and subject the registry's name for its schemas.
	source, subject string

	// The last schemas spare most records a look-up.
	lastID     schemaID
	lastAnswer *answer
	lastText   string
	lastWriter *avro.Schema
}

// New returns a contract's Decoder.
func New(c *contract.Contract, options Options) (d *Decoder, err error) {
	d = &Decoder{
		isAvro: c.Format == contract.Avro, patience: longestWait, prefix: c.Prefix, joins: c.Envelope != nil,
		inflater: inflater{maxBytes: c.MaxRecordBytes}, view: avro.View{TagsUnions: c.TagsUnions}, viewed: map[*avro.Schema]*avro.Schema{},
	}
	if options.Patience != fault.Forever {
		d.patience = min(options.Patience, longestWait)
	}
	var earlier []string
	for _, file := range c.Schemas {
		schema, err := parseFile(c, file, earlier)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(d.files, func(other *avro.Schema) bool { return other.Fingerprint == schema.Fingerprint }) {
			return nil, c.Errorf(file.Line, "%s has the fingerprint of an earlier schema, so a record cannot say which it means; keep one", file.Path)
		}
		d.files, earlier = append(d.files, schema), append(earlier, file.Text)
	}
	if c.ReaderSchema != nil {
		if d.view.Reader, err = parseFile(c, *c.ReaderSchema, earlier); err != nil {
			return nil, err
		}
	}
	if c.Registry != "" {
		d.registry, err = openRegistry(c.Registry, options)
	}
	return d, err
}

func diagnose(t failure.Type, code, message string) *failure.Diagnosis {
	return failure.Diagnose(t, failure.Problem{Code: code, Path: "$", Message: message})
}

// diagnoseCause is for a fault of syntax whose cause is known, and gives that a group of its own.
func diagnoseCause(cause, message string) *failure.Diagnosis {
	return failure.Diagnose(failure.ParseError, failure.Problem{Code: failure.CodeSyntax, Path: "$", Message: message, Shape: "$ " + cause})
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

// IsBinary reports whether a record is Avro, is compressed, or has a prefix. It looks only at the first bytes.
func (d *Decoder) IsBinary(record []byte) bool {
	return d.isAvro || len(record) > 0 && record[0] != '{' && d.isPacked(record)
}

func (d *Decoder) isPacked(record []byte) bool {
	return compressionOf(record) != "" || d.hasJSONPrefix(record)
}

// IsEncoded reports whether a record stands for other JSON than its own text.
func (d *Decoder) IsEncoded(record []byte) bool {
	return d.IsBinary(record) || d.joins && HasSeveralObjects(record)
}

// AppendJSON appends the JSON of an encoded record, or says why it has none. An error is an outage of the registry.
// The source is the URI of where the record was read.
func (d *Decoder) AppendJSON(ctx context.Context, out, record []byte, source string, meta *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	if d.registry != nil && source != d.source {
		d.source, d.subject = source, subjectOf(source)
	}
	if !d.isAvro {
		out, problem := d.fromJSON(out, record)
		return out, problem, nil
	}
	text, problem, outage := d.fromAvro(ctx, out, record, meta)
	if problem == nil || meta.WriterSchema != "" {
		return text, problem, outage
	}
	if compressionOf(record) != "" { // this comes second, since a bare datum may begin with the same bytes
		if inflated, damage := d.inflater.inflate(record); damage == nil {
			return d.fromAvro(ctx, out, inflated, meta)
		}
	}
	return out, d.withPrefixAdvice(problem, record), nil
}

func (d *Decoder) fromJSON(out, record []byte) (_ []byte, problem *failure.Diagnosis) {
	if compressionOf(record) != "" {
		record, problem = d.inflater.inflate(record)
	}
	if problem == nil && d.hasJSONPrefix(record) {
		record, problem = d.bodyOf(record)
	}
	switch {
	case problem != nil:
		return out, problem
	case d.joins && HasSeveralObjects(record):
		return AppendAsArray(out, record), nil
	}
	return append(out, record...), nil
}

func (d *Decoder) fromAvro(ctx context.Context, out, record []byte, meta *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	isSingleObject := len(record) >= singleObjectHeader && bytes.HasPrefix(record, []byte(singleObjectMarker))
	switch {
	case meta.WriterSchema != "":
		return d.fromContainer(out, record, meta.WriterSchema)
	case d.prefix != "" && PrefixOf(record) == d.prefix:
		return d.fromPrefixed(ctx, out, record)
	case d.registry != nil && len(record) >= registryHeader && record[0] == 0:
		return d.fromRegistry(ctx, out, binary.BigEndian.Uint32(record[1:]), record[registryHeader:])
	case isSingleObject:
		out, problem := d.fromSingleObject(out, record)
		return out, problem, nil
	case d.registry == nil && len(d.files) > 0:
		out, problem := d.datum(d.files[len(d.files)-1], out, record)
		return out, problem, nil
	case d.registry == nil:
		return out, diagnose(failure.SchemaNotFound, "not_found", "the record has no schema, and the contract has neither registry nor schema"), nil
	case len(record) == 0:
		return out, diagnose(failure.ParseError, failure.CodeEmpty, "expected Avro after the magic byte 0, found nothing"), nil
	}
	return out, diagnose(failure.ParseError, failure.CodeSyntax, "expected the magic byte 0 and a schema id of four bytes, found "+describe(record)), nil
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
func (d *Decoder) inView(writer *avro.Schema) *avro.Schema {
	if d.view == (avro.View{}) {
		return writer
	}
	viewed := d.viewed[writer]
	if viewed == nil {
		if len(d.viewed) >= maxViewed {
			clear(d.viewed)
		}
		viewed = writer.In(d.view)
		d.viewed[writer] = viewed
	}
	return viewed
}

// maxViewed bounds that cache, since each container brings a schema of its own.
const maxViewed = 100

func (d *Decoder) datum(schema *avro.Schema, out, data []byte) ([]byte, *failure.Diagnosis) {
	out, f := d.inView(schema).AppendJSON(out, data)
	switch {
	case f == nil:
		return out, nil
	case len(data) == 0:
		return out, diagnose(failure.ParseError, failure.CodeEmpty, "expected an Avro datum, found nothing")
	}
	return out, diagnose(failure.ParseError, f.Code, f.Message)
}

func (d *Decoder) fromContainer(out, record []byte, text string) ([]byte, *failure.Diagnosis, error) {
	if text != d.lastText {
		schema, err := avro.Parse(text)
		if err != nil {
			return out, diagnose(failure.ParseError, failure.CodeSyntax, "the writer's schema cannot be read"), nil //nolint:nilerr // that is the record's fault
		}
		d.lastText, d.lastWriter = text, schema
	}
	out, problem := d.datum(d.lastWriter, out, record)
	return out, problem, nil
}

func (d *Decoder) fromSingleObject(out, record []byte) ([]byte, *failure.Diagnosis) {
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
	return out, diagnose(failure.SchemaNotFound, "not_found", fmt.Sprintf("no schema file of the contract has the fingerprint %016x", fingerprint))
}

func (d *Decoder) fromRegistry(ctx context.Context, out []byte, number uint32, body []byte) ([]byte, *failure.Diagnosis, error) {
	id := schemaID{number, d.subject}
	if id != d.lastID || !d.lastAnswer.isFresh() {
		err := fault.Retry(ctx, d.patience, func() (err error) {
			d.lastID = id
			d.lastAnswer, err = d.registry.lookUp(ctx, id)
			return err
		})
		if err != nil {
			return out, nil, fault.StillOut(err)
		}
	}
	switch a := d.lastAnswer; {
	case a.refusal != nil:
		return out, a.refusal, nil
	case a.isJSON:
		return append(out, body...), nil, nil
	}
	out, problem := d.datum(d.lastAnswer.schema, out, body)
	return out, problem, nil
}
