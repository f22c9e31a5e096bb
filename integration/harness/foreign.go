package harness

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
)

// LeaveOldLetters appends to a dead-letter table as a Flink SQL job makes it. An empty payload is a null.
func (s *Fixture) LeaveOldLetters(payloads ...string) {
	types := iceberg.PrimitiveTypes
	layout := tables.Layout{
		Fields: []iceberg.NestedField{
			tables.Optional("error_type", types.String), tables.Optional("error_message", types.String),
			tables.Optional("payload", types.String), tables.Optional("failure_time", types.Timestamp),
		},
		Partition: []contract.Partition{{Transform: "day", Column: "failure_time"}},
	}
	s.Must(s.Lake().Create(s.Context(), "shop.dlq", layout, nil))
	vectors := column.ForFields(layout.Fields)
	for _, payload := range payloads {
		vectors[0].AppendString("PARSE_ERROR")
		vectors[1].AppendString("Missing required fields")
		tables.AppendText(vectors[2], strings.TrimSpace(payload))
		vectors[3].AppendInt(1_700_000_000_000_000)
	}
	t := s.Table("dlq")
	w, err := t.NewWriter(layout)
	s.Must(err)
	s.Must(w.Append(vectors, len(payloads)))
	files, err := w.Close()
	s.Must(err)
	s.Must(t.Commit(s.Context(), lake.Change{Add: files}))
}
