package integration

import (
	"errors"
	"strings"
	"testing"
)

// asPeer runs something with the contract of a second stream that shares the tables.
func (s *fixture) asPeer(run func()) {
	s.write("c.yaml", strings.Replace(tablesYAML, "orders", "returns", 1)+dedupeYAML)
	defer s.contract(dedupeYAML)
	run()
}

func TestDedupeHoldsAgainstAPeerThatCommitsFirst(t *testing.T) {
	s := newFixture(t)
	s.contract(dedupeYAML)
	s.write("in", orderAt(1, 0)+orderAt(2, 0))
	peer := s.before("commit", "orders_ledger", func(string) {
		s.asPeer(func() { s.dedupes(1, 0, "ingest", s.write("other", orderAt(2, 9))) })
	})
	if report, err := s.intercepted(peer, 0, s.ingestJob); err != nil || report.Facts != 1 || report.Duplicates != 1 {
		t.Fatalf("%+v, %v", report, err)
	}
	s.has("facts", "order_id", "1", "2")
	s.balances()
	s.asPeer(func() { s.balances() })
}

func TestDedupeHoldsAgainstAPeerThatWasKilledAfterItsDecision(t *testing.T) {
	s := newFixture(t)
	s.contract(dedupeYAML)
	s.write("in", orderAt(1, 0)+orderAt(2, 0))
	isDecided := false
	_, err := s.intercepted(func(name string, run func() error) error {
		if isDecided {
			return errors.New("killed")
		}
		err := run()
		if strings.HasPrefix(name, "commit ") && strings.HasSuffix(name, "orders_ledger") {
			isDecided = true
		}
		return err
	}, 0, s.ingestJob)
	if err == nil || s.lines("facts") != nil {
		t.Fatalf("the first stream was not stopped between its decision and its facts: %v", err)
	}
	s.asPeer(func() { s.dedupes(1, 1, "ingest", s.write("other", orderAt(2, 9)+orderAt(3, 0))) })
	s.ingest(0, 0, s.path("in"))
	s.has("facts", "order_id", "1", "2", "3")
	s.balances()
}

func TestPeersThatFollowTheSameEventsLandEachOnce(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.contract(dedupeYAML)
	in := s.write("in", orderAt(0, 0))
	first := s.start("ingest", in, "--follow", "--commit-every", "20ms")
	s.awaitFacts(1)
	var second *process
	s.asPeer(func() {
		second = s.start("ingest", in, "--follow", "--commit-every", "20ms")
		s.awaitText(&second.said, "committed")
	})
	const events = 12
	for n := 1; n < events; n++ {
		s.append("in", orderAt(n, 0))
		s.eventually("the event has landed", func() bool { return len(s.lines("facts")) > n })
	}
	s.stops(first, "")
	s.stops(second, "")
	if ids := s.column("facts", "order_id"); len(ids) != events {
		t.Fatalf("the table has %q", ids)
	}
}
