package tables

import (
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/schemas/contract"
	"github.com/sluice/sluice/schemas/failure"
)

// The dead-letter table's columns, in order. Add new ones at the end.
const (
	errorType = iota
	errorMessage
	payload
	failureTime
	id
	status
	problems
	fingerprint
	payloadBytes
	payloadRef
	source
	sourceOffset
	eventIndex
	sourceTime
	key
	headers
	contractVersion
	attempts
	resolvedTime
	resolution
	stream
	sourceKey
	unwrapped
	writerSchema
	replays
)

func listOf(fields ...iceberg.NestedField) iceberg.Type {
	return &iceberg.ListType{Element: &iceberg.StructType{FieldList: fields}, ElementRequired: true}
}

// DeadLetters returns the layout of every dead-letter table. All columns are
// optional, so that a table which another program began can have the same.
func DeadLetters() Layout {
	return Layout{
		Fields: []iceberg.NestedField{
			errorType:       Optional("error_type", types.String),
			errorMessage:    Optional("error_message", types.String),
			payload:         Optional("payload", types.String),
			failureTime:     Optional("failure_time", types.TimestampTz),
			id:              Optional("id", types.String),
			status:          Optional("status", types.String),
			problems:        Optional("errors", listOf(Required("code", types.String), Required("path", types.String), Required("message", types.String))),
			fingerprint:     Optional("fingerprint", types.String),
			payloadBytes:    Optional("payload_bytes", types.Binary),
			payloadRef:      Optional("payload_ref", types.String),
			source:          Optional("source", types.String),
			sourceOffset:    Optional("source_offset", types.Int64),
			eventIndex:      Optional("event_index", types.Int32),
			sourceTime:      Optional("source_time", types.TimestampTz),
			key:             Optional("key", types.Binary),
			headers:         Optional("headers", listOf(Required("key", types.String), Optional("value", types.Binary))),
			contractVersion: Optional("contract_version", types.String),
			attempts:        Optional("attempts", types.Int32),
			resolvedTime:    Optional("resolved_time", types.TimestampTz),
			resolution:      Optional("resolution", types.String),
			stream:          Optional("stream", types.String),
			sourceKey:       Optional("source_key", types.String),
			unwrapped:       Optional("unwrapped", types.Bool),
			writerSchema:    Optional("writer_schema", types.String),
			replays:         Optional("replays", &iceberg.ListType{Element: types.String, ElementRequired: true}),
		},
		Partition: []contract.Partition{{Transform: "day", Column: "failure_time"}},
		Private:   []string{"payload", "payload_bytes", "key", "headers", "error_message", "errors", "resolution"},
	}
}

// PickColumns are the columns that say whether a dead letter is picked, and what group it is in.
func PickColumns() []string {
	return []string{"error_type", "failure_time", "id", "status", "fingerprint", "stream", "replays"}
}

// AppendText adds text, or null if it is empty.
func AppendText(v *column.Vector, text string) {
	if text == "" {
		v.AppendNull()
	} else {
		v.AppendString(text)
	}
}

// AppendTime adds a time, or null for the zero time.
func AppendTime(v *column.Vector, t time.Time) {
	if t.IsZero() {
		v.AppendNull()
	} else {
		v.AppendInt(t.UnixMicro())
	}
}

// AppendIndex adds an event's index, or null for failure.NoIndex.
func AppendIndex(v *column.Vector, index int) {
	if index == failure.NoIndex {
		v.AppendNull()
	} else {
		v.AppendInt(int64(index))
	}
}

// LetterReader turns rows of the dead-letter table into letters. Rows that
// repeat the one before share its strings, as most rows of a file do.
type LetterReader struct {
	last failure.Letter
}

// Letter returns one row. Its payload, key and headers point into the vectors.
func (r *LetterReader) Letter(v []*column.Vector, row int) failure.Letter {
	text := func(index int, last string) string {
		if b := v[index].Bytes(row); string(b) != last {
			return string(b)
		}
		return last
	}
	l := failure.Letter{
		Diagnosis:       r.diagnosis(v, row),
		ID:              text(id, ""),
		Stream:          text(stream, r.last.Stream),
		FailureTime:     TimeAt(v[failureTime], row),
		Payload:         v[payload].Bytes(row),
		HasNoPayload:    v[payload].IsNull(row),
		PayloadRef:      text(payloadRef, ""),
		Unwrapped:       v[unwrapped].Ints[row] != 0,
		Source:          text(source, r.last.Source),
		SourceKey:       text(sourceKey, r.last.SourceKey),
		SourceOffset:    v[sourceOffset].Ints[row],
		EventIndex:      int(v[eventIndex].Ints[row]),
		ContractVersion: text(contractVersion, r.last.ContractVersion),
		Status:          failure.Status(text(status, string(r.last.Status))),
		Attempts:        int(v[attempts].Ints[row]),
		ResolvedTime:    TimeAt(v[resolvedTime], row),
		Resolution:      text(resolution, r.last.Resolution),
		Meta: failure.Meta{
			SourceTime:   TimeAt(v[sourceTime], row),
			HasKey:       !v[key].IsNull(row),
			Key:          v[key].Bytes(row),
			WriterSchema: text(writerSchema, r.last.WriterSchema),
		},
	}
	if !v[payloadBytes].IsNull(row) {
		l.Text, l.Payload, l.IsBinary = l.Payload, v[payloadBytes].Bytes(row), true
	}
	if v[eventIndex].IsNull(row) {
		l.EventIndex = failure.NoIndex
	}
	header := v[headers].Children[0].Children
	for i, end := v[headers].Items(row); i < end; i++ {
		l.Headers = append(l.Headers, failure.Header{Key: string(header[0].Bytes(i)), Value: header[1].Bytes(i), IsNull: header[1].IsNull(i)})
	}
	for i, end := v[replays].Items(row); i < end; i++ {
		l.Replays = append(l.Replays, string(v[replays].Children[0].Bytes(i)))
	}
	r.last = l
	return l
}

func (r *LetterReader) diagnosis(v []*column.Vector, row int) *failure.Diagnosis {
	start, end := v[problems].Items(row)
	if d := r.last.Diagnosis; d != nil && len(d.Problems) == end-start && d.Message == string(v[errorMessage].Bytes(row)) &&
		d.Fingerprint == string(v[fingerprint].Bytes(row)) && string(d.Type) == string(v[errorType].Bytes(row)) && end-start <= failure.ProblemsInMessage {
		return d
	}
	d := &failure.Diagnosis{
		Type:        failure.Type(v[errorType].Bytes(row)),
		Message:     string(v[errorMessage].Bytes(row)),
		Fingerprint: string(v[fingerprint].Bytes(row)),
	}
	problem := v[problems].Children[0].Children
	for i := start; i < end; i++ {
		d.Problems = append(d.Problems, failure.Problem{Code: string(problem[0].Bytes(i)), Path: string(problem[1].Bytes(i)), Message: string(problem[2].Bytes(i))})
	}
	return d
}

// TimeAt returns a row of a timestamp column, or the zero time for null.
func TimeAt(v *column.Vector, row int) time.Time {
	if v.IsNull(row) {
		return time.Time{}
	}
	return time.UnixMicro(v.Ints[row]).UTC()
}
