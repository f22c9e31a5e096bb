package erase_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/ops/erase"
)

func TestEraseFollowsAFactToARecordThatDoesNotMatch(t *testing.T) {
	const lookup, repairs = "enrich: {c: {file: users.csv, key: user_id, fields: {name: string}}}\n", "repairs: {r: '.user_id = \"zz-\" + .who'}\n"
	for _, c := range []struct{ before, after, event string }{
		{lookup, lookup + "rules: {r: total > 0}", harness.Order(7)},
		{lookup + "lineage: true", "lineage: true", harness.Order(7)},
		{repairs + "lineage: true", "lineage: true", strings.Replace(harness.Order(10), "{", `{"who":"person",`, 1)},
	} {
		for _, isKilled := range []bool{false, true} {
			s := harness.NewFixture(t)
			s.Write("users.csv", "user_id,name\nu7,zz-person\n")
			s.Contract(harness.OrdersYAML + c.before)
			s.Stdin = harness.Order(1) + c.event
			s.Ingest(2, 0, "-")
			s.Contract(harness.OrdersYAML + c.after)
			if isKilled {
				killsErasureOnceTheFactsAreGone(s)
			}
			if r := s.Erase("--text", "zz-person"); r.Archived != 1 {
				t.Errorf("%q: it did %+v", c.before, r)
			}
			s.Has("facts", "order_id", "1")
			s.Balances()
			s.Rebuilds(1, 0, 1)
		}
	}
}

func killsErasureOnceTheFactsAreGone(s *harness.Fixture) {
	var isDead atomic.Bool
	_, err := s.Intercepted(func(name string, run func() error) error {
		if isDead.Load() {
			return harness.ErrInjected
		}
		err := run()
		if strings.HasPrefix(name, "commit") && len(s.Lines("facts")) == 1 {
			isDead.Store(true)
		}
		return err
	}, 0, eraseJob(s, nil, []string{"zz-person"}))
	s.Has("facts", "order_id", "1")
	if err == nil {
		s.Fatal("the erasure ran to its end")
	}
}

func TestEraseTellsOfARecordThatItCannotFind(t *testing.T) {
	s := harness.NewFixture(t)
	old := harness.OrdersYAML + "repairs: {r: .user_id = .uid}"
	s.Contract(old)
	s.Stdin = harness.Order(1) + strings.Replace(harness.Order(10), "{", `{"uid":"17",`, 1)
	s.Ingest(2, 0, "-")
	s.ForgetContracts()
	s.Contract(harness.OrdersYAML)
	if r := s.Erase("--where", "user_id=u1", "--dry-run"); asksForTheOldContract(r) {
		t.Errorf("for a record that it finds, it did %+v", r)
	}
	if r := s.Erase("--where", "user_id=17"); r.Facts != 1 || r.Archived != 0 || !asksForTheOldContract(r) {
		t.Errorf("it did %+v", r)
	}
	s.Contract(old)
	if s.Erase("--where", "user_id=17").Archived != 1 {
		t.Error("the old contract did not find the record")
	}
	s.Rebuilds(1, 0, 1)
}

func TestTheDuplicateOfAnErasedFactIsNoLoss(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "dedupe: {key: [order_id], time: event_time, within: 1d}")
	s.Ingest(2, 0, s.Write("in", harness.Order(1)+harness.Theirs(2, "user_id")+harness.Order(2)))
	s.Erase("--text", "zz-person")
	s.Says(0, []string{"skipped when they came", "not all could be checked"}, "audit", "--deep")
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
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + c.lineage)
		s.Stdin = harness.Order(1) + strings.Replace(harness.Order(2), "{", `{"mail":"jo@example.com",`, 1)
		s.Ingest(2, 0, "-")
		if !c.isKept {
			s.ForgetContracts()
		}
		s.Contract(strings.Replace(harness.OrdersYAML, "  total:", "  mail: {type: string, optional: true}\n  total:", 1) + c.lineage)
		r := s.Erase("--where", "mail=jo@example.com")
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
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + lookup + c.more)
		s.Stdin = harness.Order(7)
		for _, owner := range []string{"someone else", "zz-person"} {
			s.Write("users.csv", "user_id,name\nu7,"+owner+"\n")
			s.Ingest(1, 0, "-")
		}
		if r := s.Erase("--text", "zz-person"); r.Facts != 1 || r.Archived != c.archived || asksForTheOldContract(r) != (c.archived == 0) {
			t.Errorf("%s: it did %+v", name, r)
		}
		s.Has("facts", "name", "someone else")
	}

	s := harness.NewFixture(t)
	fields := strings.Replace(harness.OrdersYAML, "user_id: string", "user_id: {type: string, optional: true}", 1)
	s.Contract(fields + `skip: {other: event.user_id == "other"}`)
	s.Stdin = harness.Theirs(1, "user_id") + strings.Replace(harness.Theirs(1, "user_id"), "zz-person", "other", 1)
	s.Ingest(1, 0, "-")
	s.Contract(fields)
	if r := s.Erase("--where", "user_id=zz-person"); r.Archived != 1 || asksForTheOldContract(r) {
		t.Errorf("beside a twin that was skipped, it did %+v", r)
	}
}

func TestEraseTellsOfTheDuplicatesOfATracedFact(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("users.csv", "user_id,name\nu7,zz-person\n")
	s.Contract(harness.OrdersYAML +
		"lineage: true\ndedupe: {key: [order_id], time: event_time, within: 1d}\nenrich: {c: {file: users.csv, key: user_id, fields: {name: string}}}")
	s.Stdin = harness.Order(7) + harness.Order(7)
	s.Ingest(1, 0, "-")
	if r := s.Erase("--text", "zz-person"); !strings.Contains(fmt.Sprint(r.Unreachable), "any duplicates") {
		t.Errorf("it did %+v", r)
	}
	s.Erase("--where", "order_id=7")
	s.Rebuilds(0, 0, 2)
}
