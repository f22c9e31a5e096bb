package alert

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// scene is a judge with a clock that the test moves.
type scene struct {
	*testing.T
	Observation
	judge *judge
}

func newScene(t *testing.T, rules contract.Alerts) *scene {
	now := time.Unix(1_700_000_000, 0)
	s := &scene{t, Observation{Now: now, Ledger: ledger.NewState(), IsSurveyed: true}, newJudge("orders", rules, now)}
	s.Ledger.History.Fingerprints = map[string]ledger.FirstAndLast{"old": {First: now.Unix() - 1}}
	return s
}

func (s *scene) after(d time.Duration, want string) {
	s.Helper()
	s.Now = s.Now.Add(d)
	var got []string
	for _, m := range s.judge.see(s.Observation) {
		got = append(got, string(m.Alert)+" "+m.Status)
	}
	if strings.Join(got, ", ") != want {
		s.Fatalf("told %q, not %q", got, want)
	}
}

func (s *scene) land(events, dead int64, fingerprints ...string) {
	counts, h := batch.Counts{Events: events, DeadLetters: dead}, &s.Ledger.History
	s.Ledger.Totals.Add(counts)
	s.Ledger.Last.Time, h.Traffic = s.Now.Add(time.Millisecond), append(h.Traffic,
		ledger.Period{From: s.Now.Unix(), To: s.Now.Unix() + 1, Counts: counts})
	for _, f := range fingerprints {
		h.Fingerprints[f] = ledger.FirstAndLast{First: s.Now.Unix()}
	}
}

func (s *scene) restart() {
	kept := s.judge.memory
	s.judge = newJudge("orders", s.judge.rules, s.Now)
	s.judge.memory = kept
}

func TestOnlyGoodEventsClearTheFailureRate(t *testing.T) {
	s := newScene(t, contract.Alerts{FailureRate: &contract.FailureRate{Above: 0.05, Window: time.Minute, MinEvents: 100}})
	s.land(50, 50)
	s.after(time.Second, "")
	s.land(50, 0)
	s.after(time.Second, "failure_rate firing")
	s.restart()
	s.after(time.Hour, "")
	s.land(3, 3)
	s.after(time.Hour, "")
	s.land(100, 5)
	s.after(time.Second, "failure_rate resolved")
}

func TestAFloodOfFingerprintsIsFewMessages(t *testing.T) {
	s := newScene(t, contract.Alerts{NewFingerprint: true})
	s.after(0, "")
	s.restart()
	for i := range announcements {
		s.land(2, 2, fmt.Sprint("a", i), fmt.Sprint("b", i))
		s.after(time.Second, "new_fingerprint firing")
	}
	s.land(2, 2, "c", "d")
	s.after(time.Second, "")
	s.after(announcementPeriod, "new_fingerprint firing")
	s.restart()
	s.after(time.Hour, "")
}

func TestStallsAreToldApart(t *testing.T) {
	s := newScene(t, contract.Alerts{StalledSource: time.Minute, StalledCommit: time.Minute})
	s.after(0, "")
	s.after(time.Minute, "stalled_source firing")
	s.restart()
	s.after(time.Second, "")
	s.HasLag, s.IsBuffering = true, true
	s.after(time.Second, "stalled_source resolved")
	s.after(time.Hour, "")
	s.IsBuffering = false
	s.after(time.Second, "")
	s.after(time.Minute, "stalled_commit firing")
	s.land(1, 0)
	s.after(time.Second, "stalled_commit resolved")
	s.HasLag, s.IsOut, s.Ledger = false, true, nil
	s.after(time.Second, "")
	s.after(time.Minute, "stalled_commit firing")
	s.restart()
	s.IsOut, s.IsSurveyed = false, false
	s.after(time.Second, "")
	s.IsSurveyed = true
	s.after(time.Second, "stalled_commit resolved")
}

func TestSlackGetsNoMarkupFromAFilesName(t *testing.T) {
	body, err := (&Message{Problems: []string{"<!channel>``` is gone"}}).encode("slack")
	if err != nil || !strings.Contains(string(body), `lt;!channel\u0026gt;''' is gone`) {
		t.Fatalf("%s, %v", body, err)
	}
}
