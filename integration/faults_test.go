package integration

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	chance "math/rand/v2"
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
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/runners"
)

// interceptor gets each storage and catalog operation of a stream, and runs it or not.
type interceptor func(name string, operation func() error) error

// interceptors has those in force, by the folder of their stream.
var interceptors sync.Map

func intercept(name, location string, operation func() error) error {
	run := interceptor(func(_ string, operation func() error) error { return operation() })
	for folder, i := range interceptors.Range {
		if strings.HasPrefix(lake.LocalPath(location), folder.(string)+"/") {
			run = i.(interceptor)
		}
	}
	return run(name+" "+location, operation)
}

func init() {
	lake.Local = interceptedFS{}
	catalog.Register("intercepted", catalog.RegistrarFunc(func(_ context.Context, _ string, p iceberg.Properties) (catalog.Catalog, error) {
		inner, err := lake.NewEmbedded(p["warehouse"])
		return interceptedCatalog{inner: inner, warehouse: p["warehouse"] + "/", kind: catalog.Type(cmp.Or(p["poses-as"], "sql"))}, err
	}))
}

type interceptedFS struct{ lake.LocalFS }

func (f interceptedFS) Open(name string) (file iceio.File, err error) {
	err = intercept("open", name, func() (err error) { file, err = f.LocalFS.Open(name); return err })
	return file, err
}

func (f interceptedFS) ReadFile(name string) (content []byte, err error) {
	err = intercept("read", name, func() (err error) { content, err = f.LocalFS.ReadFile(name); return err })
	return content, err
}

func (f interceptedFS) WriteFile(name string, content []byte) error {
	return intercept("write", name, func() error { return f.LocalFS.WriteFile(name, content) })
}

func (f interceptedFS) Remove(name string) error {
	return intercept("remove", name, func() error { return f.LocalFS.Remove(name) })
}

func (f interceptedFS) Create(name string) (iceio.FileWriter, error) {
	file := interceptedFile{name: name}
	err := intercept("create", name, func() (err error) { file.FileWriter, err = f.LocalFS.Create(name); return err })
	return file, err
}

type interceptedFile struct {
	iceio.FileWriter
	name string
}

func (f interceptedFile) Write(p []byte) (n int, err error) {
	err = intercept("write", f.name, func() (err error) { n, err = f.FileWriter.Write(p); return err })
	return n, err
}

func (f interceptedFile) Sync() error {
	return intercept("sync", f.name, f.FileWriter.(interface{ Sync() error }).Sync)
}
func (f interceptedFile) Fd() uintptr { return f.FileWriter.(interface{ Fd() uintptr }).Fd() }

func (f interceptedFile) Truncate(size int64) error {
	return intercept("truncate", f.name, func() error { return f.FileWriter.(interface{ Truncate(int64) error }).Truncate(size) })
}

func (f interceptedFile) Close() error { return intercept("close", f.name, f.FileWriter.Close) }

type interceptedCatalog struct {
	catalog.Catalog
	inner     lake.Catalog
	warehouse string
	kind      catalog.Type
}

func (c interceptedCatalog) CatalogType() catalog.Type { return c.kind }
func (c interceptedCatalog) Close() error              { return c.inner.(io.Closer).Close() }

func (c interceptedCatalog) CreateNamespace(ctx context.Context, name table.Identifier, p iceberg.Properties) error {
	return intercept("create", c.warehouse+name[0], func() error { return c.inner.CreateNamespace(ctx, name, p) })
}

func (c interceptedCatalog) CreateTable(ctx context.Context, name table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt) (t *table.Table, err error) {
	err = intercept("create", c.warehouse+name[1], func() (err error) { t, err = c.inner.CreateTable(ctx, name, schema, opts...); return err })
	return t, err
}

func (c interceptedCatalog) LoadTable(ctx context.Context, name table.Identifier) (t *table.Table, err error) {
	err = intercept("load", c.warehouse+name[1], func() (err error) { t, err = c.inner.LoadTable(ctx, name); return err })
	return t, err
}

func (c interceptedCatalog) CommitTable(ctx context.Context, name table.Identifier, r []table.Requirement, u []table.Update) (m table.Metadata, at string, err error) {
	err = intercept("commit", c.warehouse+name[1], func() (err error) { m, at, err = c.inner.CommitTable(ctx, name, r, u); return err })
	return m, at, err
}

// intercepted runs a job whose every storage and catalog operation goes through i.
func (s *fixture) intercepted(i interceptor, retryFor time.Duration, work func(*driver.Run) error) (batch.Report, error) {
	s.Helper()
	interceptors.Store(s.dir, i)
	defer interceptors.Delete(s.dir)
	c, err := contract.Load(s.path("c.yaml"))
	s.must(err)
	runner, err := runners.New("direct", nil)
	s.must(err)
	config := s.config
	config.Properties = map[string]string{"type": "intercepted", "warehouse": config.Warehouse, "poses-as": s.posesAs}
	opened, err := stream.Open(s.Context(), stream.Spec{Lake: config, Contract: c.Bundle(), Run: rand.Text(), RetryFor: retryFor, Writer: s.writer})
	if err != nil {
		return batch.Report{}, err
	}
	defer opened.Close()
	run := &driver.Run{Stream: opened, Runner: runner}
	err = work(run)
	return run.Report, err
}

func (s *fixture) ingestJob(run *driver.Run) error {
	return ingest.Run(s.Context(), run, ingest.Options{Inputs: sources.Inputs{Names: []string{s.path("in")}}})
}

func (s *fixture) replayJob(run *driver.Run) error {
	return replay.Run(s.Context(), run, deadletter.Request{Repair: repair.Repair{JQ: addUser}})
}

// flakyArchive, set to a stream's folder, makes a process fail one in 20 of its writes to the archive, before or after they take effect.
const flakyArchive = "TEST_FLAKY_ARCHIVE"

func injectFaults() {
	if folder := os.Getenv(flakyArchive); folder != "" {
		interceptors.Store(folder, interceptor(func(name string, run func() error) error {
			if !strings.Contains(name, "/_archive/") || strings.HasPrefix(name, "open ") || chance.IntN(20) > 0 {
				return run()
			} else if chance.IntN(2) == 0 {
				return errors.Join(run(), errInjected)
			}
			return errInjected
		}))
	}
}

var errInjected = errors.New("an injected fault")

// failure fails the i-th operation, before or after it takes effect. A crash also fails all that follow.
type failure struct {
	i            int
	after, crash bool

	mu     sync.Mutex
	seen   int
	failed string
}

func (f *failure) intercept(name string, operation func() error) error {
	f.mu.Lock()
	n := f.seen
	if f.seen++; n == f.i {
		f.failed = name
	}
	f.mu.Unlock()
	switch {
	case n == f.i && f.after:
		return errors.Join(operation(), errInjected)
	case n == f.i, n > f.i && f.crash:
		return errInjected
	}
	return operation()
}

func TestFailingAnyOperationLeavesEachEventOnce(t *testing.T) {
	slog.SetDefault(slog.New(slog.NewTextHandler(io.Discard, nil)))
	text := orders(0, 20)
	scenarios := map[string]struct {
		prepare   func(*fixture)
		run       func(*fixture, *driver.Run) error
		facts     int64
		recovered bool
	}{
		"a first ingest": {func(s *fixture) { s.write("in", text) }, (*fixture).ingestJob, 18, false},
		"a replay":       {func(s *fixture) { s.ingest(18, 2, s.write("in", text)) }, (*fixture).replayJob, 2, true},
	}
	for name, scenario := range scenarios {
		for _, mode := range []struct{ after, crash bool }{{}, {after: true}, {crash: true}, {crash: true, after: true}} {
			t.Run(fmt.Sprintf("%s, after %v, crash %v", name, mode.after, mode.crash), func(t *testing.T) {
				t.Parallel()
				for i := 0; ; i++ {
					s, f := newFixture(t), &failure{i: i, after: mode.after, crash: mode.crash}
					scenario.prepare(s)
					retryFor := time.Minute
					if f.crash {
						retryFor = 0
					}
					report, err := s.intercepted(f.intercept, retryFor, func(run *driver.Run) error { return scenario.run(s, run) })
					if !f.crash && (err != nil || report.Facts != scenario.facts) {
						t.Fatalf("one failure of %q: %d facts, %v", f.failed, report.Facts, err)
					}
					_, err = s.intercepted((&failure{i: -1}).intercept, 0, func(run *driver.Run) error { return scenario.run(s, run) })
					if s.must(err); f.failed == "" {
						if i < 40 {
							t.Fatalf("only %d operations were intercepted", i)
						}
						return
					}
					s.holdsOrders(20, scenario.recovered)
				}
			})
		}
	}
}

// before returns an interceptor that calls do ahead of the first operation whose name has both words.
func (s *fixture) before(operation, object string, do func(location string)) interceptor {
	var once sync.Once
	return func(name string, run func() error) error {
		if verb, location, _ := strings.Cut(name, " "); verb == operation && strings.Contains(location, object) {
			once.Do(func() {
				i, _ := interceptors.LoadAndDelete(s.dir)
				defer interceptors.Store(s.dir, i)
				do(location)
			})
		}
		return run()
	}
}

func TestARivalThatDecidesFirstWins(t *testing.T) {
	s := newFixture(t)
	s.write("in", orders(0, 20))
	rival := s.before("commit", "orders_ledger", func(string) {
		s.ingest(9, 1, s.write("in", orders(0, 10)))
		s.append("in", orders(10, 20))
	})
	if report, err := s.intercepted(rival, 0, s.ingestJob); err != nil || report.Facts != 9 {
		t.Fatalf("the loser landed %d facts (%v)", report.Facts, err)
	}
	rival = s.before("commit", "orders_ledger", func(string) { s.replay(1, 0, "--id", s.rows("dlq")[0].text("id"), "--jq", addUser) })
	if report, err := s.intercepted(rival, 0, s.replayJob); err != nil || report.Recovered != 1 {
		t.Fatalf("the loser recovered %d (%v)", report.Recovered, err)
	}
	s.holdsOrders(20, true)
}

func TestAFileThatVanishesBeforeItsCommitIsWrittenAgain(t *testing.T) {
	s := newFixture(t)
	s.write("in", orders(0, 20))
	_, err := s.intercepted(s.before("open", "facts/data", func(file string) { s.must(lake.LocalFS{}.Remove(file)) }), time.Minute, s.ingestJob)
	s.must(err)
	s.holdsOrders(20, false)
}

func TestASwapIsAppliedByIDAfterAnotherEngineRewroteItsFile(t *testing.T) {
	s := newFixture(t)
	s.ingest(27, 3, s.write("in", orders(0, 30)))
	deleteRow := s.before("commit", "dlq", func(string) {
		_, err := s.table("dlq").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("source_offset"), int64(0)), nil)
		s.must(err)
	})
	_, err := s.intercepted(deleteRow, 0, s.replayJob)
	s.must(err)
	s.has("dlq", "status", "recovered", "recovered")
	if facts := len(s.lines("facts")); facts != 30 {
		t.Errorf("%d facts", facts)
	}
}

func TestOnAHadoopCatalogMetadataStaysAndALostCommitIsNoticed(t *testing.T) {
	s := newFixture(t)
	s.posesAs = string(catalog.Hadoop)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.alter("facts", func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.MetadataPreviousVersionsMaxKey: "1"})
	})
	s.append("in", orders(10, 20))
	before, isLost := s.table("facts").MetadataLocation(), false
	_, err := s.intercepted(func(name string, run func() error) error {
		err := run()
		if strings.HasPrefix(name, "remove ") {
			t.Errorf("it did %s", name)
		}
		if strings.HasPrefix(name, "commit ") && strings.HasSuffix(name, "/facts") && !isLost {
			isLost = true
			s.sql("UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = 'facts'", before)
		}
		return err
	}, 0, s.ingestJob)
	if err == nil || !strings.Contains(err.Error(), "acknowledged a commit to shop.facts that is not there") {
		t.Errorf("the error is %v", err)
	}
	s.ingest(0, 0, s.path("in"))
	s.holdsOrders(20, false)
}

func TestEveryFileIsClosedAndSoSyncedBeforeItsCommit(t *testing.T) {
	s := newFixture(t)
	s.write("in", orders(0, 20))
	var open sync.Map
	_, err := s.intercepted(func(name string, run func() error) error {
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
	}, 0, s.ingestJob)
	s.must(err)
}

func TestAFollowerOfAPipeEndsOnlyOnceAllHasLanded(t *testing.T) {
	s := newFixture(t)
	var once sync.Once
	_, err := s.intercepted(func(name string, run func() error) (err error) {
		if strings.HasPrefix(name, "create ") && strings.Contains(name, "facts/data") {
			once.Do(func() { err = errInjected })
		}
		return cmp.Or(err, run())
	}, time.Minute, func(run *driver.Run) error {
		in := sources.Inputs{Names: []string{"-"}, Stdin: strings.NewReader(orders(0, 20)), Settings: source.Settings{Framing: "lines", Follow: true}}
		return ingest.Run(t.Context(), run, ingest.Options{Inputs: in, CommitEvery: 10 * time.Millisecond})
	})
	s.must(err)
	s.holdsOrders(20, false)
}

// docs/reference/sizing.md reckons with this number, each of which is a request to a catalog or a store.
func TestACommitTakesFewOperations(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	var operations atomic.Int64
	_, err := s.intercepted(func(name string, run func() error) error {
		if !strings.HasPrefix(name, "close ") && (!strings.HasPrefix(name, "write ") || strings.HasSuffix(name, ".avro")) {
			operations.Add(1)
		}
		return run()
	}, 0, func(run *driver.Run) error {
		operations.Store(0)
		s.append("in", orders(10, 20))
		return s.ingestJob(run)
	})
	if s.must(err); operations.Load() > 40 {
		t.Errorf("a commit of three files took %d operations", operations.Load())
	}
}

func TestAnOutageIsGivenUpAfterRetryFor(t *testing.T) {
	s := newFixture(t)
	s.write("in", orders(0, 20))
	_, err := s.intercepted((&failure{crash: true}).intercept, 200*time.Millisecond, s.ingestJob)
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
			s := newFixture(t)
			s.write("in", orders(0, 20))
			var operations atomic.Int64
			_, err := s.intercepted(func(name string, run func() error) error {
				operation, _, _ := strings.Cut(name, " ")
				if err := fails(operation); err != nil && operations.Add(1) > from && operations.Load() <= from+4 {
					return err
				}
				return run()
			}, time.Minute, func(run *driver.Run) error {
				return errors.Join(s.ingestJob(run), s.replayJob(run), s.maintainJob(run))
			})
			if err != nil {
				t.Fatalf("%s from operation %d: %v", name, from, err)
			}
			s.holdsOrders(20, true)
			s.balances()
		}
	}
}
