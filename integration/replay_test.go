package integration

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/lake"
)

func setCores(n int) (restore func()) {
	before := runtime.GOMAXPROCS(n)
	return func() { runtime.GOMAXPROCS(before) }
}

var looseYAML = strings.Replace(ordersYAML, "user_id: string", "user_id: {type: string, optional: true}", 1)

func TestReplayUpdatesRowsInPlace(t *testing.T) {
	s := newFixture(t)
	s.ingest(18, 3, s.write("in", orders(0, 20)+"{\xff\x00\n"))
	fixed := func() (all [][]string) {
		for _, name := range []string{"id", "payload", "payload_bytes", "failure_time", "source", "source_offset"} {
			all = append(all, s.column("dlq", name))
		}
		return all
	}
	before := fixed()
	s.replay(0, 3)
	s.contract(looseYAML)
	if r := s.report("replay", "--dry-run", "--show", "1"); r.Recovered != 2 || len(r.Rows) != 1 || len(s.lines("facts")) != 18 {
		t.Fatalf("a dry run gave %+v", r)
	}
	s.replay(2, 1)
	s.replay(0, 1)
	s.has("dlq", "attempts", "2", "2", "3")
	s.has("dlq", "status", "recovered", "recovered", "open")
	s.has("dlq", "payload_bytes", "<nil>", "<nil>", "e/8A")
	if after := fixed(); !reflect.DeepEqual(before, after) || len(s.lines("facts")) != 20 {
		t.Errorf("replay changed %q into %q", before, after)
	}
}

func TestOnlyAReplayWithoutARepairRefreshesTheErrors(t *testing.T) {
	s := newFixture(t)
	s.ingest(0, 1, s.write("in", order(0)))
	s.replay(0, 1, "--all", "--jq", ".user_id = true")
	s.has("dlq", "error_message", "$.user_id: required, but missing")
	s.contract(looseYAML + "rules: {small: total < 10}")
	s.replay(0, 1)
	s.has("dlq", "error_type", "RULE_VIOLATION")
	s.has("dlq", "attempts", "2")
}

func TestPicks(t *testing.T) {
	s := newFixture(t)
	s.ingest(18, 2, s.write("a", orders(0, 20)))
	s.ingest(0, 1, s.write("b", "{\n"), "--framing", "lines")
	letter := s.rows("dlq")[1]
	for want, picks := range map[int][][]string{
		0: {{"--until", "1h"}, {"--since", "2999-01-01"}, {"--id", "none"}, {"--type", "PARSE_ERROR", "--id", letter.text("id")}},
		1: {{"--type", "parse_error"}, {"--id", letter.text("id")}},
		2: {{"--fingerprint", letter.text("fingerprint")}},
		3: {{"--since", "1d12h"}, {"--until", "2999-01-01T00:00:00+01:00"}, {"--type", "PARSE_ERROR,SCHEMA_VIOLATION"}},
	} {
		for _, pick := range picks {
			s.replay(0, want, append(pick, "--dry-run")...)
		}
	}
	before := s.files("dlq")
	s.replay(1, 0, "--id", letter.text("id"), "--jq", addUser)
	isKept := func(old int) bool {
		return slices.ContainsFunc(s.files("dlq"), func(now lake.Task) bool { return now.File.FilePath() == before[old].File.FilePath() })
	}
	if isKept(0) == isKept(1) {
		t.Error("replaying one id should rewrite one file of the two")
	}
}

func TestBadFlagsAreExit2(t *testing.T) {
	s := newFixture(t)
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
		s.fails(2, text, "replay", args...)
	}
	if s.lines("facts") != nil {
		t.Error("something was written")
	}
}

func TestAWrapperThatOpensLater(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: data}\nlineage: true")
	events := strings.ReplaceAll(strings.TrimSpace(orders(9, 12)), "\n", ",")
	s.ingest(0, 1, s.write("in", `{"batch":[`+events+"]}\n"))
	s.contract(ordersYAML + "envelope: {payload: batch}\nlineage: true")
	s.replay(1, 0)
	s.has("facts", "_event_index", "0", "2")
	s.has("dlq", "event_index", "<nil>", "1")
	s.replay(1, 0, "--all", "--jq", addUser)
	s.has("facts", "order_id", "9", "10", "11")
	open := s.rows("dlq")[1]
	if !slices.Contains(s.column("facts", "_id"), open.text("id")) || s.ledgerSum("events") != 3 {
		t.Errorf("the recovered fact should have its dead letter's id, %s, and the ledger 3 events", open["id"])
	}
}

func TestAnEventThatIsNowSkippedIsRecovered(t *testing.T) {
	s := newFixture(t)
	s.ingest(0, 1, s.write("in", order(0)))
	s.contract(ordersYAML + "skip: {anonymous: '!has(event.user_id)'}")
	s.replay(1, 0)
	s.has("dlq", "resolution", "replayed; skipped: anonymous")
	s.has("facts", "order_id")
}

func TestPayloadsStayOutOfMessagesAndMetadata(t *testing.T) {
	s := newFixture(t)
	stdout, stderr := s.run(0, "ingest", s.write("in", `{"order_id":"jo@example.com\u001b[2J"}`+"\n\x1b[2J\n"))
	replayed, _ := s.run(0, "replay", "--all", "--jq", ".order_id + 1")
	if said := stdout + stderr + replayed + strings.Join(s.column("dlq", "error_message"), ""); strings.Contains(said, "jo@") {
		t.Errorf("a value was quoted: %s", said)
	}
	payload, _ := s.table("dlq").Schema().FindFieldByName("payload")
	if bounds := s.files("dlq")[0].File.LowerBoundValues(); len(bounds) == 0 || bounds[payload.ID] != nil {
		t.Errorf("the bounds are %v", bounds)
	}
	if listed, _ := s.run(0, "dlq list"); !strings.Contains(listed, "jo@example.com") || strings.Contains(listed, "\x1b") {
		t.Errorf("dlq list printed %q", listed)
	}
}

func TestEntityOrdersByAColumnThatWasWidened(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {id: int, v: int, step: int}\nentity: {key: [id], order: step}")
	s.ingest(1, 2, s.write("in", `{"id":1,"v":1,"step":10}`+"\n"+`{"id":1,"step":9}`+"\n"+`{"id":1,"step":11}`))
	s.contract("fields: {id: int, v: int, step: long}\nentity: {key: [id], order: step}")
	if r := s.report("replay", "--all", "--jq", ".v = 1"); r.Recovered != 1 || r.Held != 1 {
		t.Errorf("it gave %+v", r)
	}
}
