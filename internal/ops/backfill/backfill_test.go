package backfill_test

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/backfill"
)

func all(int) bool  { return true }
func none(int) bool { return false }

// landed has the orders 0 to n, and then a corrected contract.
func landed(t *testing.T, n int, options string) *harness.Fixture {
	t.Helper()
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + options)
	s.Ingest(n*9/10, n/10, s.Write("in", harness.Orders(0, n)))
	s.Contract(harness.CorrectedYAML + options)
	return s
}

func TestOneDayIsCorrectedInPlace(t *testing.T) { harness.NewFixture(t).CorrectsADay() }

func TestADryRunChangesNothingAndASecondRunNoValue(t *testing.T) {
	for _, options := range []string{"", "lineage: true\n", "dedupe: {key: [order_id], time: event_time, within: 7d}\n"} {
		s := landed(t, 40, options)
		before := s.Table("facts").MetadataLocation()
		s.Backfills(32, 4, 0, "--dry-run")
		if s.Table("facts").MetadataLocation() != before {
			t.Error("a dry run has committed")
		}
		s.Fails(3, "over --max-failure-rate", "backfill", "--max-failure-rate", "10%")
		s.HoldsCorrected(40, none)
		s.Backfills(32, 4, 0)
		s.Backfills(32, 0, 0)
		s.HoldsCorrected(40, all)
		s.Ingest(0, 0, s.Path("in"))
		s.Balances()
		s.Replay(8, 0, "--all", "--jq", harness.AddUser+" | .order_id += 1001")
		s.Balances()
	}
}

func TestFailingAnyOperationLeavesAllOldRowsOrAllNew(t *testing.T) {
	slog.SetDefault(slog.New(slog.NewTextHandler(io.Discard, nil)))
	for _, mode := range []struct{ after, crash bool }{{}, {after: true}, {crash: true}, {crash: true, after: true}} {
		t.Run(fmt.Sprintf("after %v, crash %v", mode.after, mode.crash), func(t *testing.T) {
			t.Parallel()
			for i := 0; ; i++ {
				s, f, retryFor := landed(t, 20, ""), &harness.Failure{I: i, After: mode.after, Crash: mode.crash}, time.Minute
				if s.IsBackfill = true; f.Crash {
					retryFor = 0
				}
				if _, err := s.Intercepted(f.Intercept, retryFor, s.BackfillJob); err != nil && !f.Crash {
					t.Fatalf("one failure of %q: %v", f.Failed, err)
				}
				totals := strings.Join(s.Column("facts", "total"), " ")
				if old, rows := strings.Count(totals, "12.50"), len(s.Lines("facts")); (old != 18 || rows != 18) &&
					(old != 0 || rows != 16) {
					t.Fatalf("after a failure of %q, readers see %s", f.Failed, totals)
				}
				if f.Crash {
					s.Command(0, "backfill")
				}
				if s.HoldsCorrected(20, all); f.Failed == "" {
					if i < 40 {
						t.Fatalf("only %d operations were intercepted", i)
					}
					return
				}
			}
		})
	}
}

func TestRivalsInMidRun(t *testing.T) {
	rivals := map[string]struct {
		// The rival comes before the first commit to this table.
		table string
		run   func(s *harness.Fixture)
		n     int
	}{
		"an ingest":   {"orders_ledger", func(s *harness.Fixture) { s.Ingest(8, 2, s.Append("in", harness.Orders(120, 130))) }, 130},
		"a backfill":  {"orders_ledger", func(s *harness.Fixture) { s.Command(0, "backfill") }, 120},
		"upkeep":      {"orders_ledger", func(s *harness.Fixture) { s.Maintain() }, 120},
		"late upkeep": {"facts", func(s *harness.Fixture) { s.Maintain() }, 120},
		"another engine's rewrite, once the backfill is decided": {"facts", func(s *harness.Fixture) {
			_, err := s.Table("facts").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("order_id"), int64(3)), nil)
			s.Must(err)
		}, 0},
	}
	for name, rival := range rivals {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			for k := range 12 {
				s.Ingest(9, 1, s.Append("in", harness.Orders(10*k, 10*k+10)))
			}
			s.Contract(harness.CorrectedYAML)
			s.IsBackfill = true
			_, err := s.Intercepted(s.Before("commit", rival.table, func(string) { rival.run(s) }), 0, s.BackfillJob)
			s.Must(err)
			if rival.n > 0 {
				s.HoldsCorrected(rival.n, all)
				s.Balances()
			} else if totals := s.Column("facts", "total"); len(totals) != 96 || strings.Contains(fmt.Sprint(totals), "12.50") {
				t.Errorf("the totals are %v", totals)
			}
		})
	}
}

func TestBesideAFollower(t *testing.T) {
	s := landed(t, 100, "")
	follower := s.Follower(s.Path("in"))
	for k := range 5 {
		s.Append("in", harness.Orders(100+10*k, 110+10*k))
		s.Command(0, "backfill")
	}
	s.AwaitFacts(120)
	s.Stops(follower, "")
	s.HoldsCorrected(150, all)
	s.Balances()
}

func TestRepairsErasuresAndOtherWritersStay(t *testing.T) {
	for _, options := range []string{"", "lineage: true\n"} {
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + options)
		s.Ingest(18, 2, s.Write("in", harness.Orders(0, 20)))
		s.Replay(2, 0, "--all", "--jq", `.user_id = "mended"`)
		s.Erase("--where", "user_id=u7")
		s.Write("c.yaml", "name: other\ntables: {facts: shop.facts, dead_letters: shop.other_dlq}\n"+harness.OrdersYAML+options)
		s.Ingest(2, 0, s.Write("theirs", harness.Orders(101, 103)))
		s.Contract(harness.CorrectedYAML + options)
		s.Backfills(17, 2, 2)
		rows := strings.Join(s.Lines("facts"), "\n")
		if strings.Count(rows, "mended") != 2 || strings.Contains(rows, `"u7"`) || strings.Count(rows, "12.50") != 2 {
			t.Errorf("the facts are\n%s", rows)
		}
		s.Command(0, "audit")
	}
}

func TestARecoveredEventThatNowFailsIsOneOpenDeadLetter(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 1, s.Write("in", harness.Order(10)))
	s.Replay(1, 0, "--all", "--jq", harness.AddUser)
	s.Contract(harness.OrdersYAML + `rules: {named: "user_id != 'u'"}`)
	s.Backfills(0, 1, 0)
	s.Has("dlq", "status", "open")
	s.Has("facts", "order_id")
	s.Replay(1, 0, "--all", "--jq", `.user_id = "v"`)
	s.Has("facts", "user_id", "v")
	s.Balances()
}

func TestEventsOfAnEnvelopeAndEqualEvents(t *testing.T) {
	s := harness.NewFixture(t)
	const fields = "envelope: {payload: batch}\nfields: {id: long, n: {type: long, from: %s}}\n"
	s.Contract(fmt.Sprintf(fields, "a"))
	s.Ingest(4, 1, s.Write("in",
		`{"batch":[{"id":1,"a":0,"b":1},{"id":1,"a":0,"b":2},{"id":"x"},{"id":2,"a":0}]}`+"\n"+`{"batch":[{"id":1,"a":0,"b":3}]}`+"\n"))
	s.Contract(fmt.Sprintf(fields, "b"))
	s.Backfills(3, 1, 0)
	s.Has("facts", "n", "1", "2", "3")
	s.Has("dlq", "status", "open", "open")
	s.Balances()
}

func TestAnEventMovesToItsNewRoute(t *testing.T) {
	s := harness.NewFixture(t)
	const routes = "fields: {id: long}\nroute: {by: type, to: {a: {table: shop.a}%s}, others: shop.rest}\n"
	s.Routed(fmt.Sprintf(routes, ""))
	s.Ingest(3, 0, s.Write("in", `{"id":1,"type":"a"}`+"\n"+`{"id":2,"type":"b"}`+"\n"+`{"id":3,"type":"c"}`+"\n"))
	s.Routed(fmt.Sprintf(routes, ", b: {table: shop.b}"))
	s.Backfills(3, 0, 0)
	for table, id := range map[string]string{"a": "1", "b": "2", "rest": "3"} {
		s.Has(table, "id", id)
	}
	s.Balances()
}

func TestACurrentStateFollows(t *testing.T) {
	s := harness.NewFixture(t)
	const state = "fields: {id: long, v: long, n: {type: long, from: %s}}\ncurrent: {table: shop.now, key: [id], order: v}\n"
	s.Contract(fmt.Sprintf(state, "a"))
	s.Ingest(3, 0, s.Write("in", `{"id":1,"v":1,"a":0,"b":11}`+"\n"+`{"id":1,"v":2,"a":0}`+"\n"+`{"id":2,"v":1,"a":0,"b":21}`+"\n"))
	s.Contract(fmt.Sprintf(state, "b"))
	s.Backfills(2, 1, 0)
	s.Has("now", "n", "11", "21")
	s.Balances()
}

func TestWhereTheSourceIsGoneRowsAreKeptAndFilled(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long}\nunknown: keep\n")
	s.Ingest(3, 0, s.Write("gone", `{"id":1,"n":5,"x":1}`+"\n"+`{"id":2,"n":"many"}`+"\n"+`{"id":3}`+"\n"))
	s.Ingest(1, 0, s.Write("there", `{"id":4,"n":6}`+"\n"))
	s.Must(os.Remove(s.Path("gone")))
	s.Contract("fields: {id: long, n: {type: long, optional: true}}\nunknown: keep\n")
	s.Backfills(1, 0, 3)
	s.Has("facts", "n", "5", "6", "<nil>", "<nil>")
	s.Has("facts", "_unknown", `{"x":1}`, `{"n":"many"}`, "<nil>", "<nil>")
}

func TestRefusals(t *testing.T) {
	s := harness.NewFixture(t)
	s.Fails(1, "has landed nothing", "backfill")
	s.Contract("fields: {order_id: long}\n")
	s.Ingest(10, 0, s.Write("in", harness.Orders(0, 10)))
	s.Fails(2, "is not partitioned by a time", "backfill", "--since", "2023-11-15")
	s.Fails(2, "--since", "backfill", "--since", "")
	s.Fails(2, "--since must be before --until", "backfill", "--since", "2023-11-15", "--until", "2023-11-15")
}

func TestARecordThatSeemsOutOfTheRangeIsFoundAllTheSame(t *testing.T) {
	s := harness.NewFixture(t)
	disguised := strings.Replace(harness.Order(1), `"event_ts"`, `"was":{"event_ts":1700000000000},"event\u005fts"`, 1)
	s.Write("in/a", harness.Order(0)+disguised)
	s.Write("in/b", harness.Order(2))
	s.Ingest(2, 1, s.Path("in"))
	s.Contract(harness.CorrectedYAML)
	s.Backfills(1, 0, 0, harness.SecondDay()...)
	s.HoldsCorrected(3, func(id int) bool { return id == 1 })
}

func TestASkippedDuplicateNeverTakesItsOriginalsPlace(t *testing.T) {
	const fields = "dedupe: {key: [id], time: at, within: 1d}\nfields: {id: long, at: timestamp%s}\n%s"
	for _, lineage := range []string{"", "lineage: true"} {
		s := harness.NewFixture(t)
		s.Contract(fmt.Sprintf(fields, "", lineage))
		s.Ingest(1, 0, s.Write("b", `{"id":1,"at":1700000000000,"coupon":"first","n":7}`+"\n"))
		s.Ingest(0, 0, s.Write("a", `{"id":1,"at":1700000000000,"coupon":"second","n":7}`+"\n"))
		s.Contract(fmt.Sprintf(fields, ", n: {type: long, optional: true}", lineage))
		s.Backfills(1, 0, 0)
		s.Contract(fmt.Sprintf(fields, ", n: {type: long, optional: true}, coupon: {type: string, optional: true}", lineage))
		if lineage == "" {
			s.Fails(1, "skipped duplicate", "backfill")
		} else {
			s.Backfills(1, 0, 0)
			s.Has("facts", "coupon", "first")
		}
	}
}

func TestAColumnWithoutAFieldIsNotEmptied(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {order_id: long, total: double}\n")
	s.Ingest(1, 0, s.Write("in", harness.Order(1)))
	s.Contract("fields: {order_id: long}\n")
	s.Fails(2, "column total of shop.facts", "backfill")
	s.Contract("fields: {order_id: long, sum: {type: double, renamed_from: total}}\n")
	s.Backfills(1, 0, 0, "--dry-run")
}

func TestAKeptRowIsHashedToo(t *testing.T) {
	t.Setenv("PEPPER", "a-secret-of-some-length")
	s := harness.NewFixture(t)
	s.Contract("fields: {user_id: string}\n")
	s.Ingest(1, 0, s.Write("gone", harness.Order(1)))
	s.Ingest(1, 0, s.Write("there", harness.Order(98)))
	s.Must(os.Remove(s.Path("gone")))
	s.Contract("fields: {user_id: {type: string, hash: {secret_env: PEPPER}}}\n")
	s.Command(0, "backfill")
	s.Command(0, "backfill")
	if users := s.Column("facts", "user_id"); len(users) != 2 || len(users[0]) != 64 || users[0] != users[1] {
		t.Errorf("one user has become %q", users)
	}
}

func TestARowThatAnEngineDeletesOnceTheBackfillIsDecidedStaysDeleted(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {order_id: long, event_time: {type: timestamp, from: event_ts}}\npartition: [months(event_time)]\n")
	s.Ingest(4, 0, s.Write("in", harness.Orders(0, 4)))
	s.IsBackfill = true
	_, err := s.Intercepted(s.Before("commit", "facts", func(string) {
		_, err := s.Table("facts").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("order_id"), int64(2)), nil)
		s.Must(err)
	}), 0, func(run *driver.Run) error {
		_, err := backfill.Run(t.Context(), run, sources.Inputs{}, backfill.Range{Since: time.Date(2023, 11, 15, 0, 0, 0, 0, time.UTC)})
		return err
	})
	s.Must(err)
	s.Has("facts", "order_id", "0", "1", "3")
}
