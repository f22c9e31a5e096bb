package integration

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/ops/erase"
)

func TestEraseFollowsAFactToARecordThatDoesNotMatch(t *testing.T) {
	const lookup, repairs = "enrich: {c: {file: users.csv, key: user_id, fields: {name: string}}}\n", "repairs: {r: '.user_id = \"zz-\" + .who'}\n"
	for _, c := range []struct{ before, after, event string }{
		{lookup, lookup + "rules: {r: total > 0}", order(7)},
		{lookup + "lineage: true", "lineage: true", order(7)},
		{repairs + "lineage: true", "lineage: true", strings.Replace(order(10), "{", `{"who":"person",`, 1)},
	} {
		for _, isKilled := range []bool{false, true} {
			s := newFixture(t)
			s.write("users.csv", "user_id,name\nu7,zz-person\n")
			s.contract(ordersYAML + c.before)
			s.stdin = order(1) + c.event
			s.ingest(2, 0, "-")
			if s.contract(ordersYAML + c.after); isKilled {
				s.killsErasureOnceTheFactsAreGone()
			}
			if r := s.erase("--text", "zz-person"); r.Archived != 1 {
				t.Errorf("%q: it did %+v", c.before, r)
			}
			s.has("facts", "order_id", "1")
			s.balances()
			s.rebuilds(1, 0, 1)
		}
	}
}

func (s *fixture) killsErasureOnceTheFactsAreGone() {
	var isDead atomic.Bool
	_, err := s.intercepted(func(name string, run func() error) error {
		if isDead.Load() {
			return errInjected
		}
		err := run()
		if strings.HasPrefix(name, "commit") && len(s.lines("facts")) == 1 {
			isDead.Store(true)
		}
		return err
	}, 0, s.eraseJob(nil, []string{"zz-person"}))
	if s.has("facts", "order_id", "1"); err == nil {
		s.Fatal("the erasure ran to its end")
	}
}

func TestEraseTellsOfARecordThatItCannotFind(t *testing.T) {
	s := newFixture(t)
	old := ordersYAML + "repairs: {r: .user_id = .uid}"
	s.contract(old)
	s.stdin = order(1) + strings.Replace(order(10), "{", `{"uid":"17",`, 1)
	s.ingest(2, 0, "-")
	s.forgetContracts()
	s.contract(ordersYAML)
	if r := s.erase("--where", "user_id=u1", "--dry-run"); asksForTheOldContract(r) {
		t.Errorf("for a record that it finds, it did %+v", r)
	}
	if r := s.erase("--where", "user_id=17"); r.Facts != 1 || r.Archived != 0 || !asksForTheOldContract(r) {
		t.Errorf("it did %+v", r)
	}
	if s.contract(old); s.erase("--where", "user_id=17").Archived != 1 {
		t.Error("the old contract did not find the record")
	}
	s.rebuilds(1, 0, 1)
}

func TestTheDuplicateOfAnErasedFactIsNoLoss(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "dedupe: {key: [order_id], time: event_time, within: 1d}")
	s.ingest(2, 0, s.write("in", order(1)+theirs(2, "user_id")+order(2)))
	s.erase("--text", "zz-person")
	s.says(0, []string{"skipped when they came", "not all could be checked"}, "audit", "--deep")
}

func asksForTheOldContract(r erase.Report) bool {
	return strings.Contains(fmt.Sprint(r.Unreachable), "the contract that landed them")
}

func TestEraseByAColumnThatIsYoungerThanTheFact(t *testing.T) {
	for _, c := range []struct {
		lineage string
		isKept  bool
		erased  int64
	}{{"lineage: true", false, 1}, {"", true, 1}, {"", false, 0}} {
		s := newFixture(t)
		s.contract(ordersYAML + c.lineage)
		s.stdin = order(1) + strings.Replace(order(2), "{", `{"mail":"jo@example.com",`, 1)
		s.ingest(2, 0, "-")
		if !c.isKept {
			s.forgetContracts()
		}
		s.contract(strings.Replace(ordersYAML, "  total:", "  mail: {type: string, optional: true}\n  total:", 1) + c.lineage)
		r := s.erase("--where", "mail=jo@example.com")
		if isListed := strings.Contains(fmt.Sprint(r.Unreachable), "up to 1 facts"); r.Facts != c.erased || isListed != (c.erased == 0) {
			t.Errorf("%+v: it did %+v", c, r)
		}
	}
}

func TestTracingTakesNoOtherPersonsRecord(t *testing.T) {
	const lookup = "enrich: {c: {file: users.csv, key: user_id, fields: {name: string}}}\n"
	for name, c := range map[string]struct {
		more     string
		archived int64
	}{"alike events": {"", 0}, "today's answer": {"lineage: true\nrepairs: {r: .}", 1}} {
		s := newFixture(t)
		s.contract(ordersYAML + lookup + c.more)
		s.stdin = order(7)
		for _, owner := range []string{"someone else", "zz-person"} {
			s.write("users.csv", "user_id,name\nu7,"+owner+"\n")
			s.ingest(1, 0, "-")
		}
		if r := s.erase("--text", "zz-person"); r.Facts != 1 || r.Archived != c.archived || asksForTheOldContract(r) != (c.archived == 0) {
			t.Errorf("%s: it did %+v", name, r)
		}
		s.has("facts", "name", "someone else")
	}

	s := newFixture(t)
	fields := strings.Replace(ordersYAML, "user_id: string", "user_id: {type: string, optional: true}", 1)
	s.contract(fields + `skip: {other: event.user_id == "other"}`)
	s.stdin = theirs(1, "user_id") + strings.Replace(theirs(1, "user_id"), "zz-person", "other", 1)
	s.ingest(1, 0, "-")
	s.contract(fields)
	if r := s.erase("--where", "user_id=zz-person"); r.Archived != 1 || asksForTheOldContract(r) {
		t.Errorf("beside a twin that was skipped, it did %+v", r)
	}
}

func TestEraseTellsOfTheDuplicatesOfATracedFact(t *testing.T) {
	s := newFixture(t)
	s.write("users.csv", "user_id,name\nu7,zz-person\n")
	s.contract(ordersYAML + "lineage: true\ndedupe: {key: [order_id], time: event_time, within: 1d}\nenrich: {c: {file: users.csv, key: user_id, fields: {name: string}}}")
	s.stdin = order(7) + order(7)
	s.ingest(1, 0, "-")
	if r := s.erase("--text", "zz-person"); !strings.Contains(fmt.Sprint(r.Unreachable), "any duplicates") {
		t.Errorf("it did %+v", r)
	}
	s.erase("--where", "order_id=7")
	s.rebuilds(0, 0, 2)
}
