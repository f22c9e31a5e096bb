package stream_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/pipelines"
)

// unitEach plans a unit for each of its files, as a large backlog has many.
type unitEach []source.Reader

func (all unitEach) Plan(ctx context.Context, landed *ledger.State) (sum source.Plan, err error) {
	for _, r := range all {
		plan, err := r.Plan(ctx, landed)
		if err != nil {
			all.Done(ctx, landed, batch.Report{Dropped: 1})
			return source.Plan{}, err
		}
		sum.Units = append(sum.Units, plan.Units...)
	}
	return sum, nil
}

func (all unitEach) Read(s beam.Scope, units beam.PCollection) beam.PCollection {
	return all[0].Read(s, units)
}

func (all unitEach) Done(ctx context.Context, landed *ledger.State, report batch.Report) {
	for _, r := range all {
		r.Done(ctx, landed, report)
	}
}

const ordersPerUnit = 5

// manyUnits writes the files, and returns the job that lands them.
func manyUnits(s *harness.Fixture, units int) func(*driver.Run) error {
	var names []string
	for i := range units {
		names = append(names, s.Write(fmt.Sprint("in/", i), harness.Orders(i*ordersPerUnit, (i+1)*ordersPerUnit)))
	}
	return func(run *driver.Run) error {
		var all unitEach
		for _, name := range names {
			in := sources.Inputs{Names: []string{name}}
			readers, err := in.Open(in.Options(run), nil)
			s.Must(err)
			all = append(all, readers...)
		}
		return run.Drain(s.Context(), run.WorkOn(all, func(scope beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Ingest(scope, run.Stream.Spec(), all.Read, units)
		}))
	}
}

func isLedgerCommit(operation string) bool {
	return strings.HasPrefix(operation, "commit ") && strings.HasSuffix(operation, "_ledger")
}

func TestWorkersGoOnDuringACommitAndTheNextTakesAllTheirUnits(t *testing.T) {
	s, units := harness.NewFixture(t), 6*runtime.GOMAXPROCS(0)
	var written, entries atomic.Int64
	allWritten := make(chan struct{})
	_, err := s.Intercepted(func(name string, operation func() error) error {
		if strings.Contains(name, "/facts/data/") && strings.HasPrefix(name, "close ") && written.Add(1) == int64(units) {
			close(allWritten)
		}
		if isLedgerCommit(name) && entries.Add(1) == 1 {
			select {
			case <-allWritten:
				time.Sleep(200 * time.Millisecond) // the last unit's way to the queue
			case <-time.After(time.Minute):
				t.Error("the workers wait for the commit")
			}
		}
		return operation()
	}, 0, manyUnits(s, units))
	s.Must(err)
	if entries.Load() > int64(units/2) {
		t.Errorf("%d units took %d entries", units, entries.Load())
	}
	s.HoldsOrders(units*ordersPerUnit, false)
}

func TestFailingAnyOperationOfOverlappingUnitsLeavesEachEventOnce(t *testing.T) {
	const units = 4
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint("crash ", crash), func(t *testing.T) {
			t.Parallel()
			for i := 0; ; i++ {
				s, f := harness.NewFixture(t), &harness.Failure{I: i, After: i%2 == 0, Crash: crash}
				job, retryFor := manyUnits(s, units), time.Minute
				if crash {
					retryFor = 0
				}
				var slowOnce sync.Once
				report, err := s.Intercepted(func(name string, operation func() error) error {
					if isLedgerCommit(name) {
						slowOnce.Do(func() { time.Sleep(20 * time.Millisecond) }) // so that the other units gather
					}
					return f.Intercept(name, operation)
				}, retryFor, job)
				if !crash && (err != nil || report.Events != units*ordersPerUnit) {
					t.Fatalf("one failure of %q: %d events, %v", f.Failed, report.Events, err)
				}
				_, err = s.Intercepted((&harness.Failure{I: -1}).Intercept, 0, job)
				s.Must(err)
				if s.HoldsOrders(units*ordersPerUnit, false); f.Failed == "" {
					return
				}
			}
		})
	}
}
