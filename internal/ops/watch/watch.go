// Package watch runs beside a follower: it looks at the ledger and the sources,
// audits, does upkeep, and feeds alerts and metrics.
//
// It shares no Stream with the ingest, and each of its tasks has a goroutine, so
// whatever is stuck, the alerts still get their turn.
package watch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/alert"
	"github.com/sluice/sluice/internal/ops/metrics"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Options says what to watch, and how often.
type Options struct {
	Spec        stream.Spec
	Contract    *contract.Contract
	Inputs      sources.Inputs
	IsListening bool
	// LookEvery is the longest pause between looks. A zero AuditEvery or MaintainEvery turns that off.
	LookEvery, FirstAudit, AuditEvery, MaintainEvery time.Duration
	// Stop is closed when the process is asked to end.
	Stop <-chan struct{}
}

const (
	shortestPause, longestPause = 200 * time.Millisecond, 10 * time.Second
	// closeGrace is how long a delivery under way may hold up the end, and then the saving of its outcome.
	closeGrace = time.Second
)

// Watch is all that runs beside one stream.
type Watch struct {
	Options
	Metrics *metrics.Metrics
	// Refused gets the first error that says the contract does not fit the tables.
	Refused chan error

	alerter *alert.Alerter
	pause   time.Duration

	// mu guards what follows, and is never held during I/O.
	mu sync.Mutex
	// looker is the run whose Stream gave the snapshot.
	looker              *driver.Run
	snapshot            stream.Snapshot
	lags                []batch.Lag
	unreadKeys          []stream.UnreadKey
	ledger, sources     probe
	audited, maintained time.Time
	// writer is the ingest's, once that has opened the stream.
	writer       ledger.Writer
	isSuperseded bool
	// problems are the last audit's, and unreadable those that the last look at the sources found.
	problems, unreadable []string
	isReceiving          bool
}

// New checks the contract's alerts, and starts nothing.
func New(options Options) (w *Watch, err error) {
	options.Inputs.Follow = true
	w = &Watch{Options: options, Refused: make(chan error, 1), pause: min(options.LookEvery, longestPause)}
	if rules := w.Contract.Alerts; rules != nil {
		for _, limit := range []time.Duration{rules.StalledCommit, rules.StalledSource} {
			if limit > 0 {
				w.pause = min(w.pause, limit/4)
			}
		}
	}
	w.pause = max(w.pause, shortestPause)
	w.Metrics = metrics.New(w.Contract.Name, w.reading)
	w.alerter, err = alert.New(w.Contract, alertStore{w}, time.Now())
	return w, err
}

// Start begins to watch. A process that isReceiving keeps what it is sent even without a catalog, so it is ready without one.
func (w *Watch) Start(ctx context.Context, isReceiving bool) (end func()) {
	w.mu.Lock()
	w.isReceiving = isReceiving
	w.mu.Unlock()
	// The ingest's context has its progress, which upkeep must not add to.
	looking, stopLooking := context.WithCancel(progress.With(context.WithoutCancel(ctx), nil))
	chores, stopChores := context.WithCancel(looking)
	telling, stopTelling := context.WithCancel(context.WithoutCancel(ctx))
	var tasks, tellers sync.WaitGroup
	tasks.Go(func() {
		select {
		case <-w.Stop: // the last commit has the machine to itself
		case <-looking.Done():
		}
		stopChores()
	})
	tasks.Go(func() { w.followLedger(looking) })
	tasks.Go(func() { w.followSources(looking) })
	tasks.Go(func() { every(looking, 0, w.pause/2, func(context.Context) { w.alerter.Observe(w.observation()) }) })
	if w.AuditEvery > 0 {
		tasks.Go(func() { every(chores, min(w.FirstAudit, w.AuditEvery), w.AuditEvery, w.audit) })
	}
	if w.MaintainEvery > 0 {
		tasks.Go(func() { every(chores, w.MaintainEvery, w.MaintainEvery, w.maintain) })
	}
	lease := newAlertLease(w)
	if w.alerter.HasWebhook() {
		tellers.Go(func() { lease.keep(looking) })
	}
	tellers.Go(func() { w.alerter.Keep(telling, looking.Done()) })
	tellers.Go(func() { w.alerter.Deliver(telling, looking.Done()) })
	return func() {
		stopLooking()
		timer := time.AfterFunc(closeGrace, stopTelling)
		defer timer.Stop()
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			tellers.Wait()
			if err := w.alerter.Flush(context.WithoutCancel(ctx)); err != nil {
				slog.WarnContext(ctx, "cannot keep the state of alerts", "error", err)
			}
			lease.release(context.WithoutCancel(ctx))
			tasks.Wait()
			stopTelling()
		}()
		select {
		case <-ended:
		case <-time.After(2 * closeGrace): // all of it is safe to abandon
		}
	}
}

func sleep(ctx context.Context, d time.Duration) (goesOn bool) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// every pauses between the end of one turn and the next, so that a slow task does not run all the time.
func every(ctx context.Context, first, pause time.Duration, task func(context.Context)) {
	for wait := first; sleep(ctx, wait); wait = pause {
		task(ctx)
	}
}

// Opened tells the watch which writer the ingest beside it is.
func (w *Watch) Opened(writer ledger.Writer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writer = writer
}

// Committed takes the report of a round.
func (w *Watch) Committed(r batch.Report) {
	if r.CommitTime > 0 && r.Counts != (batch.Counts{}) { // a cluster's streaming job does not tell the time
		w.Metrics.Committed(r.CommitTime)
	}
}

// open returns a run on a Stream of its own, which waits no outage out, and neither makes nor alters a table.
func (w *Watch) open(ctx context.Context, writes bool) (*driver.Run, error) {
	spec := w.Spec
	spec.Run, spec.RetryFor, spec.Writer = stream.NewRun(), 0, ledger.Writer{}
	switch {
	case writes:
		spec.Mode = stream.Maintain
	case w.Spec.Writer.Started != 0: // beside an ingest, the tables may since have been fitted to a newer contract
		spec.Mode = stream.Inspect
	default:
		spec.Mode = stream.DryRun
	}
	stream, err := stream.Open(ctx, spec)
	return &driver.Run{Stream: stream, Runner: round.Direct()}, err
}

func (w *Watch) reading() metrics.Reading {
	firing, undelivered := w.alerter.Status()
	w.mu.Lock()
	defer w.mu.Unlock()
	r := metrics.Reading{
		Ledger: w.snapshot.State, Lags: w.lags, LedgerUp: w.ledger.isUp(), SourcesUp: w.sources.isUp(), Unreadable: len(w.unreadable),
		Audited: w.audited, Maintained: w.maintained, AuditProblems: len(w.problems), Firing: firing, Undelivered: undelivered,
		IsThrottled: w.isHeldBy(contract.Throttle), IsBuffering: w.isHeldBy(contract.Buffer), IsSuperseded: w.isSuperseded,
		Drift: w.drift(),
	}
	if w.snapshot.Ledger != nil && w.Contract.Routing != nil {
		r.FactsByTable = w.snapshot.FactsByTable()
	}
	select {
	case <-w.Stop:
		r.NotReady = "stopping"
	default:
		if !w.isReceiving && (!r.LedgerUp || w.snapshot.Ledger == nil) {
			r.NotReady = "the ledger cannot be read"
		}
	}
	return r
}

func (w *Watch) drift() (all []batch.Drift) {
	for _, k := range w.unreadKeys {
		all = append(all, k.Drift)
	}
	return all
}

func (w *Watch) isHeldBy(action contract.Breach) bool {
	return w.snapshot.State != nil && ingest.IsHeldBy(action, w.Contract, w.snapshot.State)
}

func (w *Watch) observation() alert.Observation {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := alert.Observation{
		Now: time.Now(), IsSurveyed: w.sources.hasEnded, IsOut: w.ledger.isDown() || w.sources.isDown(),
		IsBuffering: w.isHeldBy(contract.Buffer), IsAudited: !w.audited.IsZero(), Problems: w.problems, Unreadable: w.unreadable,
	}
	if w.unreadKeys != nil {
		s.UnreadKeys = []alert.UnreadKey{}
	}
	for _, k := range w.unreadKeys {
		s.UnreadKeys = append(s.UnreadKeys, alert.UnreadKey{Path: k.Path, LooksLike: k.LooksLike, First: k.First})
	}
	if w.snapshot.Ledger != nil {
		s.Ledger, s.HasLag = w.snapshot.State, !w.snapshot.IsSettled()
	}
	for _, lag := range w.lags {
		s.HasLag = s.HasLag || lag.Amount > 0 && (lag.Source != "archive" || w.IsListening || w.Inputs.TakesArchive())
	}
	return s
}
