package schemas

import (
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/tables"
)

// Ledger returns the ledger's columns.
func Ledger() tables.Layout {
	t := iceberg.PrimitiveTypes
	fields := []iceberg.NestedField{
		tables.Required("entry", t.Int64),
		tables.Required("ordinal", t.Int32),
		tables.Required("kind", t.String),
		tables.Required("commit_time", t.TimestampTz),
		tables.Optional("source_key", t.String),
		tables.Optional("source", t.String),
		tables.Optional("start_offset", t.Int64),
		tables.Optional("end_offset", t.Int64),
	}
	for _, count := range []string{"events", "facts", "dead_letters", "skipped", "recovered", "discarded"} {
		fields = append(fields, tables.Required(count, t.Int64))
	}
	return tables.Layout{
		Fields: append(fields, tables.Required("detail", t.String)), Partition: []contract.Partition{}, Private: []string{"detail"},
	}
}
