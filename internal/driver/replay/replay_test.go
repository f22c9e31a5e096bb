package replay_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake"
)

var looseYAML = strings.Replace(harness.OrdersYAML, "user_id: string", "user_id: {type: string, optional: true}", 1)

func TestReplayUpdatesRowsInPlace(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(18, 3, s.Write("in", harness.Orders(0, 20)+"{\xff\x00\n"))
	fixed := func() (all [][]string) {
		for _, name := range []string{"id", "payload", "payload_bytes", "failure_time", "source", "source_offset"} {
			all = append(all, s.Column("dlq", name))
		}
		return all
	}
	before := fixed()
	s.Replay(0, 3)
	s.Contract(looseYAML)
	if r := s.Report("replay", "--dry-run", "--show", "1"); r.Recovered != 2 || len(r.Rows) != 1 || len(s.Lines("facts")) != 18 {
		t.Fatalf("a dry run gave %+v", r)
	}
	s.Replay(2, 1)
	s.Replay(0, 1)
	s.Has("dlq", "attempts", "2", "2", "3")
	s.Has("dlq", "status", "recovered", "recovered", "open")
	s.Has("dlq", "payload_bytes", "<nil>", "<nil>", "e/8A")
	if after := fixed(); !reflect.DeepEqual(before, after) || len(s.Lines("facts")) != 20 {
		t.Errorf("replay changed %q into %q", before, after)
	}
}

func TestOnlyAReplayWithoutARepairRefreshesTheErrors(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 1, s.Write("in", harness.Order(0)))
	s.Replay(0, 1, "--all", "--jq", ".user_id = true")
	s.Has("dlq", "error_message", "$.user_id: required, but missing")
	s.Contract(looseYAML + "rules: {small: total < 10}")
	s.Replay(0, 1)
	s.Has("dlq", "error_type", "RULE_VIOLATION")
	s.Has("dlq", "attempts", "2")
}

func TestPicks(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(18, 2, s.Write("a", harness.Orders(0, 20)))
	s.Ingest(0, 1, s.Write("b", "{\n"), "--framing", "lines")
	letter := s.Rows("dlq")[1]
	for want, picks := range map[int][][]string{
		0: {{"--until", "1h"}, {"--since", "2999-01-01"}, {"--id", "none"}, {"--type", "PARSE_ERROR", "--id", letter.Text("id")}},
		1: {{"--type", "parse_error"}, {"--id", letter.Text("id")}},
		2: {{"--fingerprint", letter.Text("fingerprint")}},
		3: {{"--since", "1d12h"}, {"--until", "2999-01-01T00:00:00+01:00"}, {"--type", "PARSE_ERROR,SCHEMA_VIOLATION"}},
	} {
		for _, pick := range picks {
			s.Replay(0, want, append(pick, "--dry-run")...)
		}
	}
	before := s.Files("dlq")
	s.Replay(1, 0, "--id", letter.Text("id"), "--jq", harness.AddUser)
	isKept := func(old int) bool {
		return slices.ContainsFunc(s.Files("dlq"), func(now lake.Task) bool { return now.File.FilePath() == before[old].File.FilePath() })
	}
	if isKept(0) == isKept(1) {
		t.Error("replaying one id should rewrite one file of the two")
	}
}

func TestBadFlagsAreExit2(t *testing.T) {
	s := harness.NewFixture(t)
	for text, args := range map[string][]string{
		"or --all":                {"--jq", "."},
		"--id is empty":           {"--jq", ".", "--id", ""},
		"go together":             {"--all", "--replace", "x"},
		"jq expression":           {"--all", "--jq", ".a |"},
		`"PARSE_ERROR"?`:          {"--type", "PARSE_EROR"},
		"--since cannot be":       {"--since", "yesterday"},
		"did you mean --dry-run?": {"--dryrun"},
		`did you mean "prism"?`:   {"--runner", "prsim"},
	} {
		s.Fails(2, text, "replay", args...)
	}
	if s.Lines("facts") != nil {
		t.Error("something was written")
	}
}

func TestAWrapperThatOpensLater(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: data}\nlineage: true")
	events := strings.ReplaceAll(strings.TrimSpace(harness.Orders(9, 12)), "\n", ",")
	s.Ingest(0, 1, s.Write("in", `{"batch":[`+events+"]}\n"))
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}\nlineage: true")
	s.Replay(1, 0)
	s.Has("facts", "_event_index", "0", "2")
	s.Has("dlq", "event_index", "<nil>", "1")
	s.Replay(1, 0, "--all", "--jq", harness.AddUser)
	s.Has("facts", "order_id", "9", "10", "11")
	open := s.Rows("dlq")[1]
	if !slices.Contains(s.Column("facts", "_id"), open.Text("id")) || s.LedgerSum("events") != 3 {
		t.Errorf("the recovered fact should have its dead letter's id, %s, and the ledger 3 events", open["id"])
	}
}

func TestAnEventThatIsNowSkippedIsRecovered(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 1, s.Write("in", harness.Order(0)))
	s.Contract(harness.OrdersYAML + "skip: {anonymous: '!has(event.user_id)'}")
	s.Replay(1, 0)
	s.Has("dlq", "resolution", "replayed; skipped: anonymous")
	s.Has("facts", "order_id")
}

func TestPayloadsStayOutOfMessagesAndMetadata(t *testing.T) {
	s := harness.NewFixture(t)
	stdout, stderr := s.Command(0, "ingest", s.Write("in", `{"order_id":"jo@example.com\u001b[2J"}`+"\n\x1b[2J\n"))
	replayed, _ := s.Command(0, "replay", "--all", "--jq", ".order_id + 1")
	if said := stdout + stderr + replayed + strings.Join(s.Column("dlq", "error_message"), ""); strings.Contains(said, "jo@") {
		t.Errorf("a value was quoted: %s", said)
	}
	payload, _ := s.Table("dlq").Schema().FindFieldByName("payload")
	if bounds := s.Files("dlq")[0].File.LowerBoundValues(); len(bounds) == 0 || bounds[payload.ID] != nil {
		t.Errorf("the bounds are %v", bounds)
	}
	if listed, _ := s.Command(0, "dlq list"); !strings.Contains(listed, "jo@example.com") || strings.Contains(listed, "\x1b") {
		t.Errorf("dlq list printed %q", listed)
	}
}

func TestEntityOrdersByAColumnThatWasWidened(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: int, v: int, step: int}\nentity: {key: [id], order: step}")
	s.Ingest(1, 2, s.Write("in", `{"id":1,"v":1,"step":10}`+"\n"+`{"id":1,"step":9}`+"\n"+`{"id":1,"step":11}`))
	s.Contract("fields: {id: int, v: int, step: long}\nentity: {key: [id], order: step}")
	if r := s.Report("replay", "--all", "--jq", ".v = 1"); r.Recovered != 1 || r.Held != 1 {
		t.Errorf("it gave %+v", r)
	}
}
