package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

func (s *fixture) says(code int, texts []string, command string, args ...string) {
	s.Helper()
	stdout, stderr := s.run(code, command, args...)
	for _, text := range texts {
		if !strings.Contains(stdout+stderr, text) {
			s.Fatalf("%s %q did not say %q:\n%s%s", command, args, text, stdout, stderr)
		}
	}
}

func TestASummaryCountsGroupsAndTheirShareOfTraffic(t *testing.T) {
	s := newFixture(t)
	s.ingest(90, 11, s.write("in", orders(0, 100)+"{\n"))
	var summary struct {
		Open   int
		Groups []struct {
			Count     int
			Share     float64
			Sparkline []int
			Example   struct{ Payload string }
		}
	}
	stdout, _ := s.run(0, "dlq summary", "--json", "--examples")
	s.must(json.Unmarshal([]byte(stdout), &summary))
	if len(summary.Groups) != 2 {
		t.Fatal(stdout)
	}
	if g := summary.Groups[0]; summary.Open != 11 || g.Count != 10 || g.Share != 10.0/101 || slices.Max(g.Sparkline) != 10 || summary.Groups[1].Example.Payload != "{" {
		t.Error(stdout)
	}
	if plain, _ := s.run(0, "dlq summary"); strings.Contains(plain, "12.5") || !strings.Contains(plain, "No cure was found") {
		t.Errorf("a user_id cannot be guessed, and a payload is shown only on request:\n%s", plain)
	}
}

func TestShowPointsAtEachFaultAndTellsTheHistory(t *testing.T) {
	s := newFixture(t)
	s.ingest(0, 1, s.write("in", `{"order_id":"x\u001b","user_id":"`+"\u009b2J"+`","total":1.234,"event_ts":1700000000000}`+"\n"))
	id := s.rows("dlq")[0].text("id")
	s.replay(0, 1)
	s.run(0, "dlq discard", "--id", id, "--reason", "a test order")
	s.says(0, []string{"$.order_id", "$.total", "^^^^^", s.path("in"), "discarded", "a test order"}, "dlq show", id)
	if shown, _ := s.run(0, "dlq show", id); strings.Contains(shown, "\u009b") {
		t.Errorf("a control character reached the terminal: %q", shown)
	}
	s.fails(2, "no dead letter", "dlq show", "0123")
}

func TestADiscardClosesForGood(t *testing.T) {
	s := newFixture(t)
	s.ingest(18, 3, s.write("in", orders(0, 20)+"{\n"))
	s.fails(2, "--all", "dlq discard", "--reason", "r")
	s.fails(2, "--reason", "dlq discard", "--all")
	s.says(0, []string{"Would discard 3"}, "dlq discard", "--all", "--reason", "r", "--dry-run")
	s.says(0, []string{"Discarded 2"}, "dlq discard", "--type", "SCHEMA_VIOLATION", "--reason", "anonymous")
	s.replay(0, 1, "--all", "--jq", addUser)
	s.has("dlq", "resolution", "anonymous", "anonymous", "<nil>")
	if listed, _ := s.run(0, "dlq list", "--jsonl", "--status", "discarded"); strings.Count(listed, "\n") != 2 || s.ledgerSum("discarded") != 2 {
		t.Errorf("the discarded letters are listed as %s", listed)
	}
}

// A file of this many letters is patched, and not rewritten row by row.
const manyLetters = 5000

func (s *fixture) patchesALargeFile() {
	s.ingest(9*manyLetters, manyLetters, s.write("in", orders(0, 10*manyLetters)))
	payloads := s.column("dlq", "payload")
	s.replay(1, 0, "--id", s.rows("dlq")[77].text("id"), "--jq", addUser)
	s.replay(0, manyLetters-1)
	if r := s.report("replay", "--all", "--jq", "select(.order_id % 20 == 0) | "+addUser); r.Recovered < manyLetters/2-1 || r.Failed < manyLetters/2-1 {
		s.Fatalf("half should have been recovered: %+v", r)
	}
	s.run(0, "replay", "--all", "--jq", addUser)
	if s.holdsOrders(10*manyLetters, true); !slices.Equal(payloads, s.column("dlq", "payload")) {
		s.Error("payloads have changed")
	}
}

func TestALargeFileIsPatched(t *testing.T) { newFixture(t).patchesALargeFile() }

func TestRepairsMendLiveTrafficAndAreCounted(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "repairs:\n  useless: .x = 1\n  broken: error(1)\n  renamed: .user_id = .userId\n  later: .user_id = .userId.x // .userId")
	stdout, _ := s.run(0, "ingest", s.write("in", orders(0, 2)+strings.Replace(order(2), "user_id", "userId", 1)), "--json")
	if !strings.Contains(stdout, `"repairs":{"renamed":1}`) {
		t.Error(stdout)
	}
	s.has("facts", "user_id", "u1", "u2")
	s.has("dlq", "payload", strings.TrimSpace(order(0)))
	s.contract(ordersYAML + "repairs: {bad: '.a |'}")
	s.fails(2, "c.yaml:9: in the repair bad", "check")
}

const entityYAML = "fields: {id: string, version: long, state: string}\nentity: {key: [id], order: version}\n"

func state(id string, version int, key string) string {
	return fmt.Sprintf(`{"id":%q,"version":%d,%q:"%s%d"}`+"\n", id, version, key, id, version)
}

func TestEntityHoldsBackWhatIsOvertaken(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		s := newFixture(t)
		s.contract(entityYAML)
		s.ingest(3, 5, s.write("in", state("a", 2, "state")+state("b", 2, "state")+state("c", 2, "state")+
			state("a", 1, "s")+state("b", 2, "s")+state("c", 3, "s")+state("c", 4, "s")+state("d", 1, "s")))
		fix := []string{"--all", "--jq", ".state = .s", "--runner", runner}
		if r := s.report("replay", fix...); r.Recovered != 3 || r.Held != 2 || r.Selected != 5 {
			t.Fatalf("%s: %+v", runner, r)
		}
		s.has("facts", "state", "a2", "b2", "c2", "c3", "c4", "d1")
		s.says(0, []string{"held", "same id whose version is the same or later"}, "replay", fix...)
		s.replay(2, 0, append(fix, "--allow-reorder")...)
	}
}

func TestEntityHoldsWhatARivalOvertakesDuringTheReplay(t *testing.T) {
	s := newFixture(t)
	s.contract(entityYAML)
	s.ingest(0, 2, s.write("in", state("a", 1, "s")+state("b", 1, "s")))
	rival := s.before("commit", "orders_ledger", func(string) { s.ingest(1, 0, s.append("in", state("a", 2, "state"))) })
	report, err := s.intercepted(rival, 0, func(run *driver.Run) error {
		cure := deadletter.Request{}
		cure.Repair.JQ = ".state = .s"
		return replay.Run(t.Context(), run, cure)
	})
	if err != nil || report.Held != 1 {
		t.Errorf("%+v, %v", report, err)
	}
	s.has("facts", "state", "a2", "b1")
}

func TestCheckJudgesAllOfASourceAndWritesNothing(t *testing.T) {
	s := newFixture(t)
	s.says(0, []string{"Checked 9 events"}, "check", s.write("good", orders(1, 10)))
	s.says(3, []string{"2 events would fail", "$.user_id"}, "check", s.write("in", orders(0, 20)))
	if _, err := os.Stat(s.path("warehouse")); err == nil {
		t.Error("check made a warehouse")
	}
	s.ingest(18, 2, s.path("in"))
	s.says(3, []string{`"events":20`}, "check", s.path("in"), "--json")
}
