package harness

import (
	"crypto/rand"
	"errors"
	chance "math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/runners"
)

// Interceptor gets each storage and catalog operation of a stream, and runs it or not.
type Interceptor func(name string, operation func() error) error

// Interceptors has those in force, by the folder of their stream.
var Interceptors sync.Map

// Intercepted runs a job whose every storage and catalog operation goes through i.
func (s *Fixture) Intercepted(i Interceptor, retryFor time.Duration, work func(*driver.Run) error) (batch.Report, error) {
	s.Helper()
	Interceptors.Store(s.Dir, i)
	defer Interceptors.Delete(s.Dir)
	c, err := contract.Load(s.Path("c.yaml"))
	s.Must(err)
	runner, err := runners.New("direct", nil)
	s.Must(err)
	config := s.Config
	config.Properties = map[string]string{"type": "intercepted", "warehouse": config.Warehouse, "poses-as": s.PosesAs}
	opened, err := stream.Open(s.Context(),
		stream.Spec{Lake: config, Contract: c.Bundle(), Run: rand.Text(), RetryFor: retryFor, Writer: s.Writer, IsBackfill: s.IsBackfill})
	if err != nil {
		return batch.Report{}, err
	}
	defer opened.Close()
	run := &driver.Run{Stream: opened, Runner: runner}
	err = work(run)
	return run.Report, err
}

func (s *Fixture) IngestJob(run *driver.Run) error {
	return ingest.Run(s.Context(), run, ingest.Options{Inputs: sources.Inputs{Names: []string{s.Path("in")}}})
}

func (s *Fixture) ReplayJob(run *driver.Run) error {
	return replay.Run(s.Context(), run, deadletter.Request{Repair: repair.Repair{JQ: AddUser}})
}

// FlakyArchive, set to a stream's folder, makes a process fail one in 20 of its writes to the archive, before or after they take effect.
const FlakyArchive = "TEST_FLAKY_ARCHIVE"

func injectFaults() {
	if folder := os.Getenv(FlakyArchive); folder != "" {
		Interceptors.Store(folder, Interceptor(func(name string, run func() error) error {
			if !strings.Contains(name, "/_archive/") || strings.HasPrefix(name, "open ") || chance.IntN(20) > 0 {
				return run()
			} else if chance.IntN(2) == 0 {
				return errors.Join(run(), ErrInjected)
			}
			return ErrInjected
		}))
	}
}

var ErrInjected = errors.New("an injected fault")

// Failure fails the i-th operation, before or after it takes effect. A crash also fails all that follow.
type Failure struct {
	I            int
	After, Crash bool

	mu     sync.Mutex
	seen   int
	Failed string
}

func (f *Failure) Intercept(name string, operation func() error) error {
	f.mu.Lock()
	n := f.seen
	f.seen++
	if n == f.I {
		f.Failed = name
	}
	f.mu.Unlock()
	switch {
	case n == f.I && f.After:
		return errors.Join(operation(), ErrInjected)
	case n == f.I, n > f.I && f.Crash:
		return ErrInjected
	}
	return operation()
}

// Before returns an interceptor that calls do ahead of the first operation whose name has both words.
func (s *Fixture) Before(operation, object string, do func(location string)) Interceptor {
	var once sync.Once
	return func(name string, run func() error) error {
		if verb, location, _ := strings.Cut(name, " "); verb == operation && strings.Contains(location, object) {
			once.Do(func() {
				i, _ := Interceptors.LoadAndDelete(s.Dir)
				defer Interceptors.Store(s.Dir, i)
				do(location)
			})
		}
		return run()
	}
}
