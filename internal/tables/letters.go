package tables

import (
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// The dead-letter table's columns, in order. Add new ones at the end.
const (
	ErrorType = iota
	ErrorMessage
	Payload
	FailureTime
	ID
	Status
	Problems
	Fingerprint
	PayloadBytes
	PayloadRef
	Source
	SourceOffset
	EventIndex
	SourceTime
	Key
	Headers
	ContractVersion
	Attempts
	ResolvedTime
	Resolution
	Stream
	SourceKey
	Unwrapped
	WriterSchema
	Replays
	Wrapper
)

func listOf(fields ...iceberg.NestedField) iceberg.Type {
	return &iceberg.ListType{Element: &iceberg.StructType{FieldList: fields}, ElementRequired: true}
}

// DeadLetters returns the layout of every dead-letter table. All columns are
// optional, so that a table which another program began can have the same.
func DeadLetters() Layout {
	return Layout{
		Fields: []iceberg.NestedField{
			ErrorType:       Optional("error_type", types.String),
			ErrorMessage:    Optional("error_message", types.String),
			Payload:         Optional("payload", types.String),
			FailureTime:     Optional("failure_time", types.TimestampTz),
			ID:              Optional("id", types.String),
			Status:          Optional("status", types.String),
			Problems:        Optional("errors", listOf(Required("code", types.String), Required("path", types.String), Required("message", types.String))),
			Fingerprint:     Optional("fingerprint", types.String),
			PayloadBytes:    Optional("payload_bytes", types.Binary),
			PayloadRef:      Optional("payload_ref", types.String),
			Source:          Optional("source", types.String),
			SourceOffset:    Optional("source_offset", types.Int64),
			EventIndex:      Optional("event_index", types.Int32),
			SourceTime:      Optional("source_time", types.TimestampTz),
			Key:             Optional("key", types.Binary),
			Headers:         Optional("headers", listOf(Required("key", types.String), Optional("value", types.Binary))),
			ContractVersion: Optional("contract_version", types.String),
			Attempts:        Optional("attempts", types.Int32),
			ResolvedTime:    Optional("resolved_time", types.TimestampTz),
			Resolution:      Optional("resolution", types.String),
			Stream:          Optional("stream", types.String),
			SourceKey:       Optional("source_key", types.String),
			Unwrapped:       Optional("unwrapped", types.Bool),
			WriterSchema:    Optional("writer_schema", types.String),
			Replays:         Optional("replays", &iceberg.ListType{Element: types.String, ElementRequired: true}),
			Wrapper:         Optional("wrapper", types.String),
		},
		Partition: []contract.Partition{{Transform: "day", Column: "failure_time"}},
		Private:   []string{"payload", "payload_bytes", "key", "headers", "error_message", "errors", "resolution", "wrapper"},
	}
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

// TextAt returns a row's text, and makes no new string if that is last.
func TextAt(v *column.Vector, row int, last string) string {
	if b := v.Bytes(row); string(b) != last {
		return string(b)
	}
	return last
}

// MetaAt returns a dead letter's source time, key and headers, which point into the vectors.
func MetaAt(v []*column.Vector, row int) failure.Meta {
	meta := failure.Meta{SourceTime: TimeAt(v[SourceTime], row), HasKey: !v[Key].IsNull(row), Key: v[Key].Bytes(row)}
	header := v[Headers].Children[0].Children
	for i, end := v[Headers].Items(row); i < end; i++ {
		meta.Headers = append(meta.Headers, failure.Header{Key: string(header[0].Bytes(i)), Value: header[1].Bytes(i), IsNull: header[1].IsNull(i)})
	}
	return meta
}

// LetterReader turns rows of the dead-letter table into letters. Rows that
// repeat the one before share its strings, as most rows of a file do.
type LetterReader struct {
	last failure.Letter
}

// Letter returns one row. Its payload, key and headers point into the vectors.
func (r *LetterReader) Letter(v []*column.Vector, row int) failure.Letter {
	text := func(index int, last string) string { return TextAt(v[index], row, last) }
	l := failure.Letter{
		Diagnosis:       r.diagnosis(v, row),
		ID:              text(ID, ""),
		Stream:          text(Stream, r.last.Stream),
		FailureTime:     TimeAt(v[FailureTime], row),
		Payload:         v[Payload].Bytes(row),
		HasNoPayload:    v[Payload].IsNull(row),
		PayloadRef:      text(PayloadRef, ""),
		Unwrapped:       v[Unwrapped].Ints[row] != 0,
		Source:          text(Source, r.last.Source),
		SourceKey:       text(SourceKey, r.last.SourceKey),
		SourceOffset:    v[SourceOffset].Ints[row],
		EventIndex:      int(v[EventIndex].Ints[row]),
		ContractVersion: text(ContractVersion, r.last.ContractVersion),
		Status:          failure.Status(text(Status, string(r.last.Status))),
		Attempts:        int(v[Attempts].Ints[row]),
		ResolvedTime:    TimeAt(v[ResolvedTime], row),
		Resolution:      text(Resolution, r.last.Resolution),
		Meta:            MetaAt(v, row),
	}
	l.WriterSchema, l.Wrapper = text(WriterSchema, r.last.WriterSchema), text(Wrapper, r.last.Wrapper)
	if !v[PayloadBytes].IsNull(row) {
		l.Text, l.Payload, l.IsBinary = l.Payload, v[PayloadBytes].Bytes(row), true
	}
	if v[EventIndex].IsNull(row) {
		l.EventIndex = failure.NoIndex
	}
	for i, end := v[Replays].Items(row); i < end; i++ {
		l.Replays = append(l.Replays, string(v[Replays].Children[0].Bytes(i)))
	}
	r.last = l
	return l
}

func (r *LetterReader) diagnosis(v []*column.Vector, row int) *failure.Diagnosis {
	start, end := v[Problems].Items(row)
	if d := r.last.Diagnosis; d != nil && len(d.Problems) == end-start && d.Message == string(v[ErrorMessage].Bytes(row)) &&
		d.Fingerprint == string(v[Fingerprint].Bytes(row)) && string(d.Type) == string(v[ErrorType].Bytes(row)) && end-start <= failure.ProblemsInMessage {
		return d
	}
	d := &failure.Diagnosis{
		Type:        failure.Type(v[ErrorType].Bytes(row)),
		Message:     string(v[ErrorMessage].Bytes(row)),
		Fingerprint: string(v[Fingerprint].Bytes(row)),
	}
	problem := v[Problems].Children[0].Children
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
