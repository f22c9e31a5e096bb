package deadletter_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/integration/harness"
)

func listedIDs(s *harness.Fixture) (ids []string) {
	var listed struct {
		Letters []struct{ ID string } `json:"dead_letters"`
	}
	stdout, _ := s.Command(0, "dlq list", "--json")
	s.Must(json.Unmarshal([]byte(stdout), &listed))
	for _, l := range listed.Letters {
		ids = append(ids, l.ID)
	}
	return ids
}

func TestAnotherProgramsDeadLettersAreReplayed(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: payload}")
	s.LeaveOldLetters(harness.Order(1), harness.Order(1), harness.Order(10), "")
	ids := listedIDs(s)
	s.Replay(2, 2, "--dry-run")
	s.Replay(1, 0, "--id", ids[0])
	s.Has("dlq", "id", ids...)
	s.Replay(1, 2)
	s.LeaveOldLetters(harness.Order(2)) // the old job has not stopped yet
	s.Replay(2, 1, "--all", "--jq", harness.AddUser)
	s.Has("facts", "order_id", "1", "1", "10", "2")
	s.Has("dlq", "status", "recovered", "recovered", "recovered", "recovered", "open")
	if !slices.Contains(s.Column("dlq", "payload"), "<nil>") || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("a null payload was lost, or the ids %q are not unique", ids)
	}
	if said, _ := s.Command(0, "replay"); !strings.Contains(said, "5 events = 4 facts + 1 open dead letter") {
		t.Errorf("it said:\n%s", said)
	}
	s.Balances()
}

func TestAnotherProgramsDeadLettersLandOnceThoughTheirFileIsRewrittenMeanwhile(t *testing.T) {
	s := harness.NewFixture(t)
	s.LeaveOldLetters(harness.Order(10), harness.Order(10), harness.Order(20), "gone", "broken")
	s.Ingest(0, 0, s.Write("in", ""))
	deleteRow := s.Before("commit", "dlq", func(string) {
		_, err := s.Table("dlq").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("payload"), "gone"), nil)
		s.Must(err)
	})
	_, err := s.Intercepted(deleteRow, 0, s.ReplayJob)
	s.Must(err)
	s.Has("dlq", "status", "recovered", "recovered", "recovered", "open")
	s.Replay(0, 1, "--all", "--jq", harness.AddUser)
	s.Has("facts", "order_id", "10", "10", "20")
}
