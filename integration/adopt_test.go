package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
)

// leaveOldLetters appends to a dead-letter table as a Flink SQL job makes it. An empty payload is a null.
func (s *fixture) leaveOldLetters(payloads ...string) {
	types := iceberg.PrimitiveTypes
	layout := tables.Layout{
		Fields: []iceberg.NestedField{
			tables.Optional("error_type", types.String), tables.Optional("error_message", types.String),
			tables.Optional("payload", types.String), tables.Optional("failure_time", types.Timestamp),
		},
		Partition: []contract.Partition{{Transform: "day", Column: "failure_time"}},
	}
	s.must(s.lake().Create(s.Context(), "shop.dlq", layout, nil))
	vectors := column.ForFields(layout.Fields)
	for _, payload := range payloads {
		vectors[0].AppendString("PARSE_ERROR")
		vectors[1].AppendString("Missing required fields")
		tables.AppendText(vectors[2], strings.TrimSpace(payload))
		vectors[3].AppendInt(1_700_000_000_000_000)
	}
	t := s.table("dlq")
	w, err := t.NewWriter(layout)
	s.must(err)
	s.must(w.Append(vectors, len(payloads)))
	files, err := w.Close()
	s.must(err)
	s.must(t.Commit(s.Context(), lake.Change{Add: files}))
}

func (s *fixture) listedIDs() (ids []string) {
	var listed struct {
		Letters []struct{ ID string } `json:"dead_letters"`
	}
	stdout, _ := s.run(0, "dlq list", "--json")
	s.must(json.Unmarshal([]byte(stdout), &listed))
	for _, l := range listed.Letters {
		ids = append(ids, l.ID)
	}
	return ids
}

func TestAnotherProgramsDeadLettersAreReplayed(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: payload}")
	s.leaveOldLetters(order(1), order(1), order(10), "")
	ids := s.listedIDs()
	s.replay(2, 2, "--dry-run")
	s.replay(1, 0, "--id", ids[0])
	s.has("dlq", "id", ids...)
	s.replay(1, 2)
	s.leaveOldLetters(order(2)) // the old job has not stopped yet
	s.replay(2, 1, "--all", "--jq", addUser)
	s.has("facts", "order_id", "1", "1", "10", "2")
	s.has("dlq", "status", "recovered", "recovered", "recovered", "recovered", "open")
	if !slices.Contains(s.column("dlq", "payload"), "<nil>") || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("a null payload was lost, or the ids %q are not unique", ids)
	}
	if said, _ := s.run(0, "replay"); !strings.Contains(said, "5 events = 4 facts + 1 open dead letter") {
		t.Errorf("it said:\n%s", said)
	}
	s.balances()
}

func TestAnotherProgramsDeadLettersLandOnceThoughTheirFileIsRewrittenMeanwhile(t *testing.T) {
	s := newFixture(t)
	s.leaveOldLetters(order(10), order(10), order(20), "gone", "broken")
	s.ingest(0, 0, s.write("in", ""))
	deleteRow := s.before("commit", "dlq", func(string) {
		_, err := s.table("dlq").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("payload"), "gone"), nil)
		s.must(err)
	})
	_, err := s.intercepted(deleteRow, 0, s.replayJob)
	s.must(err)
	s.has("dlq", "status", "recovered", "recovered", "recovered", "open")
	s.replay(0, 1, "--all", "--jq", addUser)
	s.has("facts", "order_id", "10", "10", "20")
}
