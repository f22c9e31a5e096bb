package dedupe_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

// asPeer runs something with the contract of a second stream that shares the tables.
func asPeer(s *harness.Fixture, run func()) {
	s.Write("c.yaml", strings.Replace(harness.TablesYAML, "orders", "returns", 1)+harness.DedupeYAML)
	defer s.Contract(harness.DedupeYAML)
	run()
}

func TestDedupeHoldsAgainstAPeerThatCommitsFirst(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	s.Write("in", harness.OrderAt(1, 0)+harness.OrderAt(2, 0))
	peer := s.Before("commit", "orders_ledger", func(string) {
		asPeer(s, func() { s.Dedupes(1, 0, "ingest", s.Write("other", harness.OrderAt(2, 9))) })
	})
	if report, err := s.Intercepted(peer, 0, s.IngestJob); err != nil || report.Facts != 1 || report.Duplicates != 1 {
		t.Fatalf("%+v, %v", report, err)
	}
	s.Has("facts", "order_id", "1", "2")
	s.Balances()
	asPeer(s, func() { s.Balances() })
}

func TestDedupeHoldsAgainstAPeerThatWasKilledAfterItsDecision(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	s.Write("in", harness.OrderAt(1, 0)+harness.OrderAt(2, 0))
	isDecided := false
	_, err := s.Intercepted(func(name string, run func() error) error {
		if isDecided {
			return errors.New("killed")
		}
		err := run()
		if strings.HasPrefix(name, "commit ") && strings.HasSuffix(name, "orders_ledger") {
			isDecided = true
		}
		return err
	}, 0, s.IngestJob)
	if err == nil || s.Lines("facts") != nil {
		t.Fatalf("the first stream was not stopped between its decision and its facts: %v", err)
	}
	asPeer(s, func() { s.Dedupes(1, 1, "ingest", s.Write("other", harness.OrderAt(2, 9)+harness.OrderAt(3, 0))) })
	s.Ingest(0, 0, s.Path("in"))
	s.Has("facts", "order_id", "1", "2", "3")
	s.Balances()
}

func TestPeersThatFollowTheSameEventsLandEachOnce(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	in := s.Write("in", harness.OrderAt(0, 0))
	first := s.Start("ingest", in, "--follow", "--commit-every", "20ms")
	s.AwaitFacts(1)
	var second *harness.Process
	asPeer(s, func() {
		second = s.Start("ingest", in, "--follow", "--commit-every", "20ms")
		s.AwaitText(&second.Said, "committed")
	})
	const events = 12
	for n := 1; n < events; n++ {
		s.Append("in", harness.OrderAt(n, 0))
		s.Eventually("the event has landed", func() bool { return len(s.Lines("facts")) > n })
	}
	s.Stops(first, "")
	s.Stops(second, "")
	if ids := s.Column("facts", "order_id"); len(ids) != events {
		t.Fatalf("the table has %q", ids)
	}
}
