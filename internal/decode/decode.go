// Package decode gives the JSON that a record stands for, if it is Avro or has a registry's header.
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

	// The last schemas spare most records a look-up.
	lastID     uint32
	lastAnswer *answer
	lastText   string
	lastWriter *avro.Schema
}

// New returns a contract's Decoder, or nil if its records are plain JSON.
func New(c *contract.Contract, options Options) (d *Decoder, err error) {
	if c.Format != contract.Avro && c.Registry == "" {
		return nil, nil //nolint:nilnil // most contracts need none
	}
	d = &Decoder{isAvro: c.Format == contract.Avro, patience: longestWait}
	if options.Patience != fault.Forever {
		d.patience = min(options.Patience, longestWait)
	}
	var earlier []string
	for _, file := range c.Schemas {
		schema, err := avro.Parse(file.Text)
		if err != nil { // it may use the names of the files before it
			schema, err = avro.Parse(file.Text, earlier...)
		}
		if err != nil {
			return nil, c.Errorf(file.Line, "%s is no Avro schema: %v", file.Path, err)
		}
		if slices.ContainsFunc(d.files, func(other *avro.Schema) bool { return other.Fingerprint == schema.Fingerprint }) {
			return nil, c.Errorf(file.Line, "%s has the fingerprint of an earlier schema, so a record cannot say which it means; keep one", file.Path)
		}
		d.files, earlier = append(d.files, schema), append(earlier, file.Text)
	}
	if c.Registry != "" {
		d.registry, err = openRegistry(c.Registry, options)
	}
	return d, err
}

func diagnose(t failure.Type, code, message string) *failure.Diagnosis {
	return failure.Diagnose(t, failure.Problem{Code: code, Path: "$", Message: message})
}

// IsEncoded reports whether a record is anything else than JSON text.
func (d *Decoder) IsEncoded(record []byte) bool {
	return d != nil && (d.isAvro || len(record) >= registryHeader && record[0] == 0)
}

// AppendJSON appends the JSON of an encoded record, or says why it has none. An error is an outage of the registry.
func (d *Decoder) AppendJSON(ctx context.Context, out, record []byte, meta *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	isSingleObject := len(record) >= singleObjectHeader && bytes.HasPrefix(record, []byte(singleObjectMarker))
	switch {
	case !d.isAvro:
		return append(out, record[registryHeader:]...), nil, nil
	case meta.WriterSchema != "":
		return d.fromContainer(out, record, meta.WriterSchema)
	case d.registry != nil && len(record) >= registryHeader && record[0] == 0:
		return d.fromRegistry(ctx, out, record)
	case isSingleObject:
		out, problem := d.fromSingleObject(out, record)
		return out, problem, nil
	case d.registry == nil && len(d.files) > 0:
		out, problem := datum(d.files[len(d.files)-1], out, record)
		if problem != nil && len(record) >= registryHeader && record[0] == 0 && record[1] == 0 {
			problem = diagnose(failure.ParseError, problem.Problems[0].Code, problem.Problems[0].Message+"; it looks like a registry's format, which needs `registry`")
		}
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

func datum(schema *avro.Schema, out, data []byte) ([]byte, *failure.Diagnosis) {
	out, f := schema.AppendJSON(out, data)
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
	out, problem := datum(d.lastWriter, out, record)
	return out, problem, nil
}

func (d *Decoder) fromSingleObject(out, record []byte) ([]byte, *failure.Diagnosis) {
	fingerprint := binary.LittleEndian.Uint64(record[len(singleObjectMarker):])
	for _, schema := range d.files {
		if schema.Fingerprint == fingerprint {
			return datum(schema, out, record[singleObjectHeader:])
		}
	}
	if d.registry == nil && len(d.files) > 0 { // a bare datum may begin with the same two bytes
		if bare, problem := datum(d.files[len(d.files)-1], out, record); problem == nil {
			return bare, nil
		}
	}
	return out, diagnose(failure.SchemaNotFound, "not_found", fmt.Sprintf("no schema file of the contract has the fingerprint %016x", fingerprint))
}

func (d *Decoder) fromRegistry(ctx context.Context, out, record []byte) ([]byte, *failure.Diagnosis, error) {
	id, body := binary.BigEndian.Uint32(record[1:]), record[registryHeader:]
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
	out, problem := datum(d.lastAnswer.schema, out, body)
	return out, problem, nil
}
