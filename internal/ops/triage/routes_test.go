package triage_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/ops/triage"
)

// follow makes a cure's one edit in a contract whose mappings are in block style, and replays.
func follow(s *harness.Fixture, cure *triage.Cure) {
	s.Helper()
	if cure == nil || len(cure.Edits) != 1 {
		s.Fatalf("not one edit: %+v", cure)
	}
	text, err := os.ReadFile(s.Path("c.yaml"))
	s.Must(err)
	keys := strings.Split(cure.Edits[0].Under, ".")
	indent := strings.Repeat("  ", len(keys)-1)
	line := "\n" + indent + keys[len(keys)-1] + ":\n"
	s.Write("c.yaml", strings.Replace(string(text), line, line+indent+"  "+cure.Edits[0].YAML+"\n", 1))
	s.Replay(1, 0, cure.Args...)
}

func TestAnUnlistedValueIsMisspeltOrNeedsARoute(t *testing.T) {
	happen := func() (*harness.Fixture, triage.Advice) {
		s := harness.NewFixture(t)
		s.Routed("fields: {id: long}\nroute:\n  by: type\n  to:\n    Order Refunded: shop.refunds\n")
		s.IngestBroken("in", `{"id":1,"type":"Order Refundd","reason":"late"}`)
		return s, s.OnlyGroup().Advice
	}
	s, advice := happen()
	if advice.Suggestion != nil || len(advice.Choices) != 1 {
		t.Fatalf("a guess must be a choice: %+v", advice)
	}
	s.Replay(1, 0, advice.Choices[0].Args...)
	s.Has("refunds", "id", "1")

	s, advice = happen()
	follow(s, advice.ContractChange)
	s.Has("order_refundd", "reason", "late")
}

func TestATablePastTheLimitNeedsAHigherOne(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed("fields: {id: long}\nroute:\n  by: type\n  others: 'shop.{route}'\n  max_tables: 1\n")
	s.Ingest(1, 1, s.Write("in", `{"id":1,"type":"a"}`+"\n"+`{"id":2,"type":"b"}`+"\n"))
	cure := s.OnlyGroup().ContractChange
	s.Routed("fields: {id: long}\nroute:\n  by: type\n  others: 'shop.{route}'\n")
	follow(s, cure)
	s.Has("b", "id", "2")
}

func TestAConflictWithAnAddedColumnNeedsANewOne(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields:\n  id: long\nunknown: add\n")
	s.Ingest(1, 1, s.Write("in", `{"id":1,"seats":4}`+"\n"+`{"id":2,"seats":"many"}`+"\n"))
	follow(s, s.OnlyGroup().ContractChange)
	s.SameRows(s.Lines("facts"), []string{`{"id":1,"seats":4,"seats_text":null}`, `{"id":2,"seats":null,"seats_text":"many"}`})
}

func TestARoutesFieldHasItsCure(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed("fields: {id: long}\nroute: {by: type, to: {paid: {table: shop.facts, fields: {user_id: string}}, seen: shop.seen}}")
	s.IngestBroken("in", `{"id":1,"type":"paid","userId":"a"}`)
	s.Lands(s.OnlyGroup().Suggestion, `{"id":1,"user_id":"a"}`)
}

func TestTheCureOfOneTablesConflictLeavesTheOthersAlone(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed("fields: {id: long}\nroute:\n  by: type\n  to:\n    ping: skip\n  others: {table: 'shop.{route}', unknown: add}\n")
	s.Ingest(2, 1, s.Write("in", `{"id":1,"type":"a","n":1}`+"\n"+`{"id":2,"type":"a","n":"two"}`+"\n"+`{"id":3,"type":"b","n":5}`+"\n"))
	follow(s, s.OnlyGroup().ContractChange)
	s.Ingest(1, 0, s.Write("more", `{"id":4,"type":"b","n":6}`+"\n"))
	s.Has("b", "n", "5", "6")
	s.Ingest(0, 1, s.Write("large", `{"id":5,"type":"c","n":1234567890123456789}`+"\n"))
	follow(s, s.OnlyGroup().ContractChange)
	s.Has("c", "n_text", "1234567890123456789")
}
