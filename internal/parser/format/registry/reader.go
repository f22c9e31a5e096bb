package registry

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

// ID names a schema by its number or, if that is set, its GUID.
type ID struct {
	Number uint32
	GUID   uuid.UUID
}

func (id ID) String() string {
	if id.GUID != uuid.Nil {
		return id.GUID.String()
	}
	return strconv.Itoa(int(id.Number))
}

// The headers in which newer serializers put a schema's id.
const valueHeader, keyHeader = "__value_schema_id", "__key_schema_id"

// MetaOfKey returns the meta with which a record's key decodes as a value does.
func MetaOfKey(record *failure.Meta) *failure.Meta {
	own := &failure.Meta{}
	for _, h := range record.Headers {
		if h.Key == keyHeader {
			own.Headers = append(own.Headers, failure.Header{Key: valueHeader, Value: h.Value})
		}
	}
	return own
}

// Framed is a record that names its schema.
type Framed struct {
	ID   ID
	Body []byte
	// RestOfHeader is what follows an id that IsInHeader.
	IsInHeader   bool
	RestOfHeader []byte
}

// Unframe finds a schema's id in a record's header, or else in its prefix.
func Unframe(record []byte, meta *failure.Meta) (f Framed, ok bool) {
	const guidBytes = 1 + len(uuid.Nil)
	for _, h := range slices.Backward(meta.Headers) {
		switch v := h.Value; {
		case h.Key != valueHeader:
		case len(v) >= guidBytes && v[0] == 1:
			return Framed{ID{GUID: uuid.UUID(v[1:guidBytes])}, record, true, v[guidBytes:]}, true
		case len(v) >= decode.ConfluentHeader && v[0] == 0:
			return Framed{ID{Number: binary.BigEndian.Uint32(v[1:])}, record, true, v[decode.ConfluentHeader:]}, true
		}
	}
	if len(record) < decode.ConfluentHeader || record[0] != 0 {
		return f, false
	}
	return Framed{ID: ID{Number: binary.BigEndian.Uint32(record[1:])}, Body: record[decode.ConfluentHeader:]}, true
}

// Schema is one as a registry has it. Its type is AVRO, JSON or PROTOBUF.
type Schema struct {
	Type, Text string
	// References has all that it refers to, each after those that it refers to in turn.
	References []Reference
}

// Reference is a schema under the name by which another refers to it.
type Reference struct{ Name, Text string }

// Compile makes of a schema what a format decodes with. That must be safe for concurrent use.
type Compile func(Schema) (any, error)

// WrongType is the error of a Compile for another format's schema.
type WrongType struct{ Is, Wanted string }

func (w WrongType) Error() string { return "not " + w.Wanted }

// longestWait keeps a unit in hand through a short outage. After it the unit is given up, and planned again.
const longestWait = 5 * time.Second

// Reader is one decoder's way to a registry. It is not safe for concurrent use.
type Reader struct {
	registry *registry
	retryFor time.Duration
	// The last look-up spares most records one.
	source string
	lastID schemaID
	last   *answer
}

// NewReader returns one for a format. The pipelines of one run, which come and go with each commit, share a cache.
func NewReader(address string, options decode.Options, format string, compile Compile) (*Reader, error) {
	r := &Reader{retryFor: longestWait}
	if options.RetryFor != fault.Forever {
		r.retryFor = min(options.RetryFor, longestWait)
	}
	var err error
	r.registry, err = resources.Shared(options.Run, "schema registry "+format+" "+address, func() (*registry, error) {
		return newRegistry(address, options, compile)
	}, func(r *registry) error {
		r.client.CloseIdleConnections()
		return nil
	})
	return r, err
}

// LookUp returns a compiled schema, or why there is none. The source is the URI of the record. An error is an outage.
func (r *Reader) LookUp(ctx context.Context, id ID, source string) (compiled any, refusal *failure.Diagnosis, outage error) {
	if id != r.lastID.ID || source != r.source || !r.last.isFresh() {
		r.source, r.lastID = source, schemaID{ID: id}
		if topic, isTopic := contract.TopicOf(source); isTopic { // as Confluent's clients name the subject by default
			r.lastID.subject = topic + "-value"
		}
		outage = fault.Retry(ctx, r.retryFor, func() (err error) {
			r.last, err = r.registry.lookUp(ctx, r.lastID)
			return err
		})
	}
	if outage != nil {
		return nil, nil, fault.StillOut(outage)
	}
	return r.last.compiled, r.last.refusal, nil
}
