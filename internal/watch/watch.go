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

	"github.com/sluice/sluice/internal/alert"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// Options says what to watch, and how often.
type Options struct {
	Sink        icebergio.Sink
	Contract    *contract.Contract
	Inputs      job.Inputs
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
	// looker is the job whose Stream gave moment.
	looker              *job.Job
	moment              icebergio.Moment
	lags                []batch.Lag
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
	looking, stopLooking := context.WithCancel(context.Background())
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
	tasks.Go(func() { every(looking, 0, w.pause/2, func(context.Context) { w.alerter.See(w.sight()) }) })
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

// open returns a job on a Stream of its own, which waits no outage out, and neither makes nor alters a table.
func (w *Watch) open(ctx context.Context, writes bool) (*job.Job, error) {
	sink := w.Sink
	sink.Run, sink.DryRun, sink.NeverCreate, sink.Patience = icebergio.NewRun(), !writes, writes, 0
	// Beside an ingest, the tables may since have been fitted to a newer contract.
	sink.AsItIs, sink.Writer = writes || sink.Writer.Started != 0, ledger.Writer{}
	stream, err := icebergio.Open(ctx, sink)
	return &job.Job{Stream: stream, Runner: runners.Direct{}, Follow: true}, err
}

func (w *Watch) reading() metrics.Reading {
	firing, undelivered := w.alerter.Status()
	w.mu.Lock()
	defer w.mu.Unlock()
	r := metrics.Reading{
		Ledger: w.moment.State, Lags: w.lags, LedgerUp: w.ledger.isUp(), SourcesUp: w.sources.isUp(), Unreadable: len(w.unreadable),
		Audited: w.audited, Maintained: w.maintained, AuditProblems: len(w.problems), Firing: firing, Undelivered: undelivered,
		IsThrottled: w.isHeldBy(contract.Throttle), IsBuffering: w.isHeldBy(contract.Buffer), IsSuperseded: w.isSuperseded,
	}
	select {
	case <-w.Stop:
		r.NotReady = "stopping"
	default:
		if !w.isReceiving && (!r.LedgerUp || w.moment.Ledger == nil) {
			r.NotReady = "the ledger cannot be read"
		}
	}
	return r
}

func (w *Watch) isHeldBy(action contract.Breach) bool {
	return w.moment.State != nil && job.IsHeldBy(action, w.Contract, w.moment.State)
}

func (w *Watch) sight() alert.Sight {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := alert.Sight{
		Now: time.Now(), IsSurveyed: w.sources.hasEnded, IsOut: w.ledger.isDown() || w.sources.isDown(),
		IsBuffering: w.isHeldBy(contract.Buffer), IsAudited: !w.audited.IsZero(), Problems: w.problems, Unreadable: w.unreadable,
	}
	if w.moment.Ledger != nil {
		s.Ledger, s.HasLag = w.moment.State, !w.moment.IsSettled()
	}
	for _, lag := range w.lags {
		s.HasLag = s.HasLag || lag.Amount > 0 && (lag.Source != "archive" || w.IsListening || w.Inputs.TakesArchive())
	}
	return s
}
