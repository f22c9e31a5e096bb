package schemas

import (
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/tables"
)

// DeadLetters returns the layout of every dead-letter table. All columns are
// optional, so that a table which another program began can have the same.
func DeadLetters() tables.Layout {
	return tables.Layout{
		Fields: []iceberg.NestedField{
			tables.ErrorType:    tables.Optional("error_type", types.String),
			tables.ErrorMessage: tables.Optional("error_message", types.String),
			tables.Payload:      tables.Optional("payload", types.String),
			tables.FailureTime:  tables.Optional("failure_time", types.TimestampTz),
			tables.ID:           tables.Optional("id", types.String),
			tables.Status:       tables.Optional("status", types.String),
			tables.Problems: tables.Optional("errors", listOf(tables.Required("code", types.String),
				tables.Required("path", types.String), tables.Required("message", types.String))),
			tables.Fingerprint:  tables.Optional("fingerprint", types.String),
			tables.PayloadBytes: tables.Optional("payload_bytes", types.Binary),
			tables.PayloadRef:   tables.Optional("payload_ref", types.String),
			tables.Source:       tables.Optional("source", types.String),
			tables.SourceOffset: tables.Optional("source_offset", types.Int64),
			tables.EventIndex:   tables.Optional("event_index", types.Int32),
			tables.SourceTime:   tables.Optional("source_time", types.TimestampTz),
			tables.Key:          tables.Optional("key", types.Binary),
			tables.Headers: tables.Optional("headers",
				listOf(tables.Required("key", types.String), tables.Optional("value", types.Binary))),
			tables.ContractVersion: tables.Optional("contract_version", types.String),
			tables.Attempts:        tables.Optional("attempts", types.Int32),
			tables.ResolvedTime:    tables.Optional("resolved_time", types.TimestampTz),
			tables.Resolution:      tables.Optional("resolution", types.String),
			tables.Stream:          tables.Optional("stream", types.String),
			tables.SourceKey:       tables.Optional("source_key", types.String),
			tables.Unwrapped:       tables.Optional("unwrapped", types.Bool),
			tables.WriterSchema:    tables.Optional("writer_schema", types.String),
			tables.Replays:         tables.Optional("replays", &iceberg.ListType{Element: types.String, ElementRequired: true}),
			tables.Wrapper:         tables.Optional("wrapper", types.String),
			tables.Route:           tables.Optional("route", types.String),
		},
		Partition: []contract.Partition{{Transform: "day", Column: "failure_time"}},
		Private:   []string{"payload", "payload_bytes", "key", "headers", "error_message", "errors", "resolution", "wrapper"},
	}
}

func listOf(fields ...iceberg.NestedField) iceberg.Type {
	return &iceberg.ListType{Element: &iceberg.StructType{FieldList: fields}, ElementRequired: true}
}
