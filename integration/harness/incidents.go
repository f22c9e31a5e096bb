package harness

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/ops/triage"
)

// Incident is one group of dead letters. Its texts have an event or a fact on each line.
type Incident struct {
	Name string
	// Fields are those of the contract, and keys its other lines.
	Fields, Keys string
	Events       string
	// Unsampled join the group after the advice was given, and so stand for those that its sample lacks.
	Unsampled string
	Want      string
}

func LinesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *Fixture) IngestBroken(name, events string) {
	s.Helper()
	if lines := LinesOf(events); lines != nil {
		s.Ingest(0, len(lines), s.Write(name, strings.Join(lines, "\n")+"\n"), "--framing", "lines")
	}
}

func (s *Fixture) OnlyGroup() *triage.Group {
	s.Helper()
	var summary triage.Summary
	stdout, _ := s.Command(0, "dlq summary", "--json")
	s.Must(json.Unmarshal([]byte(stdout), &summary))
	if len(summary.Groups) != 1 {
		s.Fatalf("not one group: %s", stdout)
	}
	return summary.Groups[0]
}

func (c Incident) Happen(t *testing.T) (*Fixture, triage.Advice) {
	t.Helper()
	s := NewFixture(t)
	s.Contract("fields:\n  " + strings.Join(LinesOf(c.Fields), "\n  ") + "\n" + c.Keys)
	s.IngestBroken("sampled", c.Events)
	advice := s.OnlyGroup().Advice
	if c.Unsampled != "" {
		s.IngestBroken("unsampled", c.Unsampled)
		s.OnlyGroup()
	}
	return s, advice
}

// Lands runs a cure, and expects exactly some facts.
func (s *Fixture) Lands(cure *triage.Cure, want string) {
	s.Helper()
	if cure == nil {
		s.Fatal("there is no such cure")
	}
	if args := strings.Join(cure.Args, " "); display.Escape(args) != args {
		s.Errorf("a terminal would show another command than %q", args)
	}
	s.Report("replay", cure.Args...)
	s.CuresToSameRows(cure, s.Lines("facts"), want)
}

func (s *Fixture) CuresToSameRows(cure *triage.Cure, got []string, want string) {
	s.Helper()
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(LinesOf(want)))) {
		s.Errorf("replay %q gave\n%s\nand not\n%s", cure.Args, strings.Join(got, "\n"), strings.Join(LinesOf(want), "\n"))
	}
}

const (
	TwoIDs       = "id: long \n user_id: string"
	WithCoupon   = TwoIDs + "\n coupon_code: {type: string, optional: true}"
	DriverFields = "id: long \n driver: {type: struct, fields: {id: string, name: {type: string, optional: true}}}"
	Total        = "total: decimal(18,2)"
)

// Edit changes the contract as a user would who follows the advice.
func (s *Fixture) Edit(edits []triage.Edit) {
	s.Helper()
	text, err := os.ReadFile(s.Path("c.yaml"))
	s.Must(err)
	lines := strings.Split(string(text), "\n")
	for _, e := range edits {
		if key, _, _ := strings.Cut(e.YAML, ":"); e.Line == 0 {
			lines = append(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+":") }), e.YAML)
		} else {
			lines[e.Line-1] = "  " + e.YAML
		}
	}
	s.Write("c.yaml", strings.Join(lines, "\n"))
}

// A file of this many letters is patched, and not rewritten row by row.
const manyLetters = 5000

func (s *Fixture) PatchesALargeFile() {
	s.Ingest(9*manyLetters, manyLetters, s.Write("in", Orders(0, 10*manyLetters)))
	payloads := s.Column("dlq", "payload")
	s.Replay(1, 0, "--id", s.Rows("dlq")[77].Text("id"), "--jq", AddUser)
	s.Replay(0, manyLetters-1)
	if r := s.Report("replay", "--all", "--jq", "select(.order_id % 20 == 0) | "+AddUser); r.Recovered < manyLetters/2-1 ||
		r.Failed < manyLetters/2-1 {
		s.Fatalf("half should have been recovered: %+v", r)
	}
	s.Command(0, "replay", "--all", "--jq", AddUser)
	s.HoldsOrders(10*manyLetters, true)
	if !slices.Equal(payloads, s.Column("dlq", "payload")) {
		s.Error("payloads have changed")
	}
}
