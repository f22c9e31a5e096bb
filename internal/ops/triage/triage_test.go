package triage_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

func TestASummaryCountsGroupsAndTheirShareOfTraffic(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(90, 11, s.Write("in", harness.Orders(0, 100)+"{\n"))
	var summary struct {
		Open   int
		Groups []struct {
			Count     int
			Share     float64
			Sparkline []int
			Example   struct{ Payload string }
		}
	}
	stdout, _ := s.Command(0, "dlq summary", "--json", "--examples")
	s.Must(json.Unmarshal([]byte(stdout), &summary))
	if len(summary.Groups) != 2 {
		t.Fatal(stdout)
	}
	if g := summary.Groups[0]; summary.Open != 11 || g.Count != 10 || g.Share != 10.0/101 ||
		slices.Max(g.Sparkline) != 10 || summary.Groups[1].Example.Payload != "{" {
		t.Error(stdout)
	}
	if plain, _ := s.Command(0, "dlq summary"); strings.Contains(plain, "12.5") || !strings.Contains(plain, "No cure was found") {
		t.Errorf("a user_id cannot be guessed, and a payload is shown only on request:\n%s", plain)
	}
}

func TestShowPointsAtEachFaultAndTellsTheHistory(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 1, s.Write("in", `{"order_id":"x\u001b","user_id":"`+"\u009b2J"+`","total":1.234,"event_ts":1700000000000}`+"\n"))
	id := s.Rows("dlq")[0].Text("id")
	s.Replay(0, 1)
	s.Command(0, "dlq discard", "--id", id, "--reason", "a test order")
	s.Says(0, []string{"$.order_id", "$.total", "^^^^^", s.Path("in"), "discarded", "a test order"}, "dlq show", id)
	if shown, _ := s.Command(0, "dlq show", id); strings.Contains(shown, "\u009b") {
		t.Errorf("a control character reached the terminal: %q", shown)
	}
	s.Fails(2, "no dead letter", "dlq show", "0123")
}

func TestADiscardClosesForGood(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(18, 3, s.Write("in", harness.Orders(0, 20)+"{\n"))
	s.Fails(2, "--all", "dlq discard", "--reason", "r")
	s.Fails(2, "--reason", "dlq discard", "--all")
	s.Says(0, []string{"Would discard 3"}, "dlq discard", "--all", "--reason", "r", "--dry-run")
	s.Says(0, []string{"Discarded 2"}, "dlq discard", "--type", "SCHEMA_VIOLATION", "--reason", "anonymous")
	s.Replay(0, 1, "--all", "--jq", harness.AddUser)
	s.Has("dlq", "resolution", "anonymous", "anonymous", "<nil>")
	if listed, _ := s.Command(0, "dlq list", "--jsonl", "--status", "discarded"); strings.Count(listed, "\n") != 2 ||
		s.LedgerSum("discarded") != 2 {
		t.Errorf("the discarded letters are listed as %s", listed)
	}
}

func TestALargeFileIsPatched(t *testing.T) { harness.NewFixture(t).PatchesALargeFile() }

func TestRepairsMendLiveTrafficAndAreCounted(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML +
		"repairs:\n  useless: .x = 1\n  broken: error(1)\n  renamed: .user_id = .userId\n  later: .user_id = .userId.x // .userId")
	stdout, _ := s.Command(0, "ingest",
		s.Write("in", harness.Orders(0, 2)+strings.Replace(harness.Order(2), "user_id", "userId", 1)), "--json")
	if !strings.Contains(stdout, `"repairs":{"renamed":1}`) {
		t.Error(stdout)
	}
	s.Has("facts", "user_id", "u1", "u2")
	s.Has("dlq", "payload", strings.TrimSpace(harness.Order(0)))
	s.Contract(harness.OrdersYAML + "repairs: {bad: '.a |'}")
	s.Fails(2, "c.yaml:9: in the repair bad", "check")
}

const entityYAML = "fields: {id: string, version: long, state: string}\nentity: {key: [id], order: version}\n"

func state(id string, version int, key string) string {
	return fmt.Sprintf(`{"id":%q,"version":%d,%q:"%s%d"}`+"\n", id, version, key, id, version)
}

func TestEntityHoldsBackWhatIsOvertaken(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		s := harness.NewFixture(t)
		s.Contract(entityYAML)
		s.Ingest(3, 5, s.Write("in", state("a", 2, "state")+state("b", 2, "state")+state("c", 2, "state")+
			state("a", 1, "s")+state("b", 2, "s")+state("c", 3, "s")+state("c", 4, "s")+state("d", 1, "s")))
		fix := []string{"--all", "--jq", ".state = .s", "--runner", runner}
		if r := s.Report("replay", fix...); r.Recovered != 3 || r.Held != 2 || r.Selected != 5 {
			t.Fatalf("%s: %+v", runner, r)
		}
		s.Has("facts", "state", "a2", "b2", "c2", "c3", "c4", "d1")
		s.Says(0, []string{"held", "same id whose version is the same or later"}, "replay", fix...)
		s.Replay(2, 0, append(fix, "--allow-reorder")...)
	}
}

func TestEntityHoldsWhatARivalOvertakesDuringTheReplay(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(entityYAML)
	s.Ingest(0, 2, s.Write("in", state("a", 1, "s")+state("b", 1, "s")))
	rival := s.Before("commit", "orders_ledger", func(string) { s.Ingest(1, 0, s.Append("in", state("a", 2, "state"))) })
	report, err := s.Intercepted(rival, 0, func(run *driver.Run) error {
		cure := deadletter.Request{}
		cure.Repair.JQ = ".state = .s"
		return replay.Run(t.Context(), run, cure)
	})
	if err != nil || report.Held != 1 {
		t.Errorf("%+v, %v", report, err)
	}
	s.Has("facts", "state", "a2", "b1")
}

func TestCheckJudgesAllOfASourceAndWritesNothing(t *testing.T) {
	s := harness.NewFixture(t)
	s.Says(0, []string{"Checked 9 events"}, "check", s.Write("good", harness.Orders(1, 10)))
	s.Says(3, []string{"2 events would fail", "$.user_id"}, "check", s.Write("in", harness.Orders(0, 20)))
	if _, err := os.Stat(s.Path("warehouse")); err == nil {
		t.Error("check made a warehouse")
	}
	s.Ingest(18, 2, s.Path("in"))
	s.Says(3, []string{`"events":20`}, "check", s.Path("in"), "--json")
}
