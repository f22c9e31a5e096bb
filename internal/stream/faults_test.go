package stream_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source"
)

func TestFailingAnyOperationLeavesEachEventOnce(t *testing.T) {
	slog.SetDefault(slog.New(slog.NewTextHandler(io.Discard, nil)))
	text := harness.Orders(0, 20)
	typed := func(s *harness.Fixture) string {
		s.Routed(harness.RoutedYAML)
		return s.Write("in", harness.TypedOrders(0, 20))
	}
	states := func(s *harness.Fixture) string {
		s.Contract(harness.StatesYAML)
		return s.Write("in", harness.States(0, 20))
	}
	holdsStates := (*harness.Fixture).HoldsStates
	holds, holdsTyped := (*harness.Fixture).HoldsOrders, (*harness.Fixture).HoldsTypedOrders
	ingestJob, replayJob := (*harness.Fixture).IngestJob, (*harness.Fixture).ReplayJob
	scenarios := map[string]struct {
		prepare   func(*harness.Fixture)
		run       func(*harness.Fixture, *driver.Run) error
		holds     func(s *harness.Fixture, n int, recovered bool)
		facts     int64
		recovered bool
	}{
		"a first ingest": {func(s *harness.Fixture) { s.Write("in", text) }, ingestJob, holds, 18, false},
		"a replay":       {func(s *harness.Fixture) { s.Ingest(18, 2, s.Write("in", text)) }, replayJob, holds, 2, true},
		"a routed ingest that makes tables and columns": {func(s *harness.Fixture) { typed(s) }, ingestJob, holdsTyped, 18, false},
		"a routed replay that adds columns": {func(s *harness.Fixture) {
			s.Ingest(18, 2, typed(s))
		}, replayJob, holdsTyped, 2, true},
		"an ingest that makes a current state": {func(s *harness.Fixture) { states(s) }, ingestJob, holdsStates, 18, false},
		"a replay that updates a current state": {func(s *harness.Fixture) {
			s.Ingest(18, 2, states(s))
		}, replayJob, holdsStates, 2, true},
	}
	for name, scenario := range scenarios {
		for _, mode := range []struct{ after, crash bool }{{}, {after: true}, {crash: true}, {crash: true, after: true}} {
			t.Run(fmt.Sprintf("%s, after %v, crash %v", name, mode.after, mode.crash), func(t *testing.T) {
				t.Parallel()
				for i := 0; ; i++ {
					s, f := harness.NewFixture(t), &harness.Failure{I: i, After: mode.after, Crash: mode.crash}
					scenario.prepare(s)
					retryFor := time.Minute
					if f.Crash {
						retryFor = 0
					}
					report, err := s.Intercepted(f.Intercept, retryFor, func(run *driver.Run) error { return scenario.run(s, run) })
					if !f.Crash && (err != nil || report.Facts != scenario.facts) {
						t.Fatalf("one failure of %q: %d facts, %v", f.Failed, report.Facts, err)
					}
					_, err = s.Intercepted((&harness.Failure{I: -1}).Intercept,
						0, func(run *driver.Run) error { return scenario.run(s, run) })
					s.Must(err)
					if f.Failed == "" {
						if i < 40 {
							t.Fatalf("only %d operations were intercepted", i)
						}
						return
					}
					scenario.holds(s, 20, scenario.recovered)
				}
			})
		}
	}
}

func TestARivalThatDecidesFirstWins(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in", harness.Orders(0, 20))
	rival := s.Before("commit", "orders_ledger", func(string) {
		s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
		s.Append("in", harness.Orders(10, 20))
	})
	if report, err := s.Intercepted(rival, 0, s.IngestJob); err != nil || report.Facts != 9 {
		t.Fatalf("the loser landed %d facts (%v)", report.Facts, err)
	}
	rival = s.Before("commit", "orders_ledger", func(string) {
		s.Replay(1, 0, "--id", s.Rows("dlq")[0].Text("id"), "--jq", harness.AddUser)
	})
	if report, err := s.Intercepted(rival, 0, s.ReplayJob); err != nil || report.Recovered != 1 {
		t.Fatalf("the loser recovered %d (%v)", report.Recovered, err)
	}
	s.HoldsOrders(20, true)
}

func TestAFileThatVanishesBeforeItsCommitIsWrittenAgain(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in", harness.Orders(0, 20))
	_, err := s.Intercepted(s.Before("open", "facts/data", func(file string) { s.Must(lake.LocalFS{}.Remove(file)) }),
		time.Minute, s.IngestJob)
	s.Must(err)
	s.HoldsOrders(20, false)
}

func TestASwapIsAppliedByIDAfterAnotherEngineRewroteItsFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(27, 3, s.Write("in", harness.Orders(0, 30)))
	deleteRow := s.Before("commit", "dlq", func(string) {
		_, err := s.Table("dlq").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("source_offset"), int64(0)), nil)
		s.Must(err)
	})
	_, err := s.Intercepted(deleteRow, 0, s.ReplayJob)
	s.Must(err)
	s.Has("dlq", "status", "recovered", "recovered")
	if facts := len(s.Lines("facts")); facts != 30 {
		t.Errorf("%d facts", facts)
	}
}

func TestOnAHadoopCatalogMetadataStaysAndALostCommitIsNoticed(t *testing.T) {
	s := harness.NewFixture(t)
	s.PosesAs = string(catalog.Hadoop)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Alter("facts", func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.MetadataPreviousVersionsMaxKey: "1"})
	})
	s.Append("in", harness.Orders(10, 20))
	before, isLost := s.Table("facts").MetadataLocation(), false
	_, err := s.Intercepted(func(name string, run func() error) error {
		err := run()
		if strings.HasPrefix(name, "remove ") {
			t.Errorf("it did %s", name)
		}
		if strings.HasPrefix(name, "commit ") && strings.HasSuffix(name, "/facts") && !isLost {
			isLost = true
			s.SQL("UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = 'facts'", before)
		}
		return err
	}, 0, s.IngestJob)
	if err == nil || !strings.Contains(err.Error(), "acknowledged a commit to shop.facts that is not there") {
		t.Errorf("the error is %v", err)
	}
	s.Ingest(0, 0, s.Path("in"))
	s.HoldsOrders(20, false)
}

func TestEveryFileIsClosedAndSoSyncedBeforeItsCommit(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in", harness.Orders(0, 20))
	var open sync.Map
	_, err := s.Intercepted(func(name string, run func() error) error {
		switch verb, location, _ := strings.Cut(name, " "); {
		case verb == "create" && strings.HasSuffix(location, ".parquet"):
			open.Store(location, true)
		case verb == "close":
			time.Sleep(20 * time.Millisecond) // a slow disk
			defer open.Delete(location)
		case verb == "commit":
			for file := range open.Range {
				t.Errorf("%s while %s is open", name, file)
			}
		}
		return run()
	}, 0, s.IngestJob)
	s.Must(err)
}

func TestAFollowerOfAPipeEndsOnlyOnceAllHasLanded(t *testing.T) {
	s := harness.NewFixture(t)
	var once sync.Once
	_, err := s.Intercepted(func(name string, run func() error) (err error) {
		if strings.HasPrefix(name, "create ") && strings.Contains(name, "facts/data") {
			once.Do(func() { err = harness.ErrInjected })
		}
		return cmp.Or(err, run())
	}, time.Minute, func(run *driver.Run) error {
		in := sources.Inputs{
			Names: []string{"-"},
			Stdin: strings.NewReader(harness.Orders(0, 20)), Settings: source.Settings{Framing: "lines", Follow: true},
		}
		return ingest.Run(t.Context(), run, ingest.Options{Inputs: in, CommitEvery: 10 * time.Millisecond})
	})
	s.Must(err)
	s.HoldsOrders(20, false)
}

// docs/reference/sizing.md reckons with this number, each of which is a request to a catalog or a store.
func TestACommitTakesFewOperations(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	var operations atomic.Int64
	_, err := s.Intercepted(func(name string, run func() error) error {
		if !strings.HasPrefix(name, "close ") && (!strings.HasPrefix(name, "write ") || strings.HasSuffix(name, ".avro")) {
			operations.Add(1)
		}
		return run()
	}, 0, func(run *driver.Run) error {
		operations.Store(0)
		s.Append("in", harness.Orders(10, 20))
		return s.IngestJob(run)
	})
	s.Must(err)
	if operations.Load() > 40 {
		t.Errorf("a commit of three files took %d operations", operations.Load())
	}
}

func TestAnOutageIsGivenUpAfterRetryFor(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in", harness.Orders(0, 20))
	_, err := s.Intercepted((&harness.Failure{Crash: true}).Intercept, 200*time.Millisecond, s.IngestJob)
	if err == nil || !strings.Contains(err.Error(), "gave up after 200ms") {
		t.Errorf("the error is %v", err)
	}
}

func TestAFullDiskAndACatalogThatIsDownLoseAndDoubleNothing(t *testing.T) {
	for name, fails := range map[string]func(operation string) error{
		"a full disk": func(operation string) error {
			if slices.Contains([]string{"write", "create", "close", "sync", "commit"}, operation) {
				return syscall.ENOSPC
			}
			return nil
		},
		"a catalog that is down": func(operation string) error {
			if operation == "load" || operation == "commit" {
				return syscall.ECONNREFUSED
			}
			return nil
		},
	} {
		for from := int64(0); from < 60; from += 4 { // it lasts for four operations, from each point of an ingest, a replay and upkeep
			s := harness.NewFixture(t)
			s.Write("in", harness.Orders(0, 20))
			var operations atomic.Int64
			_, err := s.Intercepted(func(name string, run func() error) error {
				operation, _, _ := strings.Cut(name, " ")
				if err := fails(operation); err != nil && operations.Add(1) > from && operations.Load() <= from+4 {
					return err
				}
				return run()
			}, time.Minute, func(run *driver.Run) error {
				return errors.Join(s.IngestJob(run), s.ReplayJob(run), s.MaintainJob(run))
			})
			if err != nil {
				t.Fatalf("%s from operation %d: %v", name, from, err)
			}
			s.HoldsOrders(20, true)
			s.Balances()
		}
	}
}

func TestARunMendsAVersionHintThatAKillLeftBehind(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	hint := s.Write("warehouse/shop/dlq/metadata/version-hint.text", "00000-old")
	s.Ingest(0, 0, s.Path("in"))
	s.Maintain()
	if text, _ := os.ReadFile(hint); !strings.HasSuffix(s.Table("dlq").MetadataLocation(), "/"+string(text)+".metadata.json") {
		t.Errorf("the hint is %q", text)
	}
}
