package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream"
)

// streamingSpec is what the planner of a streaming job needs to know.
type streamingSpec struct {
	Spec    stream.Spec
	Options Options
	Workers int
	// Detached is set if no command waits for the job.
	Detached bool
	Mailbox  round.Mailbox
}

// hosted is a follower inside a streaming job. It is the same ingest as on the
// direct runner, with itself for a Runner: that hands a round's units to planFn
// and waits for their report.
type hosted struct {
	spec   streamingSpec
	rounds chan *handover
	// done is closed once it has ended, with err.
	done chan struct{}
	err  error
	// ticked is when planFn last came, in milliseconds.
	ticked atomic.Int64
	// overdue is how long a report may take, in nanoseconds.
	overdue atomic.Int64
}

// handover is a round on its way to planFn, which answers with where its report will come.
type handover struct {
	units   []batch.Unit
	reports chan *round.Inbox
}

const (
	// A report is overdue after leastOverdue, or longer if rounds have lately been slow.
	leastOverdue = time.Minute
	// abandonedAfter ends a planner whose planFn the runner has moved elsewhere.
	abandonedAfter = 10 * time.Minute
	// roundUnitsPerWorker evens out units of unlike size, and bounds the work that a restart wastes.
	roundUnitsPerWorker = 4
	// roundsInFlight has the workers parse one round while another is committed.
	roundsInFlight = 2
)

var planners = struct {
	sync.Mutex
	byRun map[string]*hosted
}{byRun: map[string]*hosted{}}

// hostedFor returns this process's planner of a job, which outlives the DoFn's instances.
func hostedFor(spec streamingSpec) *hosted {
	planners.Lock()
	defer planners.Unlock()
	h := planners.byRun[spec.Mailbox.Run]
	if h == nil {
		h = &hosted{spec: spec, rounds: make(chan *handover), done: make(chan struct{})}
		h.overdue.Store(int64(leastOverdue))
		planners.byRun[spec.Mailbox.Run] = h
		go h.serve()
	}
	h.ticked.Store(time.Now().UnixMilli())
	return h
}

func (h *hosted) serve() {
	defer close(h.done)
	ctx, cancel := context.WithCancel(progress.With(context.Background(), &progress.Run{}))
	defer cancel()
	stop := make(chan struct{})
	go h.listen(ctx, cancel, stop)
	report, err := h.follow(ctx, stop)
	report.Error = fault.From(err)
	if err != nil {
		slog.ErrorContext(ctx, "the planner has ended", "error", err)
	}
	switch {
	case ctx.Err() != nil:
		h.err = errors.New("the planner was given no turn for too long")
		h.retire()
	case h.spec.Detached:
		h.err = err
	default: // the command tells of the error, where a runner would start the job again
		h.err = h.spec.Mailbox.Send(ctx, endRound, report)
	}
}

// retire lets a runner that tries again in this process have a new planner.
func (h *hosted) retire() {
	planners.Lock()
	defer planners.Unlock()
	if planners.byRun[h.spec.Mailbox.Run] == h {
		delete(planners.byRun, h.spec.Mailbox.Run)
	}
}

// listen closes stop when the command asks for that, and cancels a planner that is abandoned.
func (h *hosted) listen(ctx context.Context, cancel func(), stop chan struct{}) {
	request := h.spec.Mailbox.Open(stopRound)
	defer request.Close()
	for isAsked := false; ctx.Err() == nil; time.Sleep(5 * pollEvery) {
		if time.Since(time.UnixMilli(h.ticked.Load())) > abandonedAfter {
			cancel()
		}
		if isAsked {
			continue
		}
		if isAsked, _ = request.Fetch(); isAsked { // in an outage, the next look tells
			progress.From(ctx).Stop()
			close(stop)
		}
	}
}

func (h *hosted) follow(ctx context.Context, stop chan struct{}) (batch.Report, error) {
	spec := h.spec.Spec
	spec.Run, spec.Mode = fmt.Sprintf("%s-planner-%d", spec.Run, time.Now().UnixNano()), stream.Update
	opened, err := stream.Open(ctx, spec)
	if err != nil {
		return batch.Report{}, err
	}
	defer opened.Close()
	if opened.Spec().IsDryRun() {
		return batch.Report{}, fault.Permanentf("a worker finds no tables, so it does not see the catalog that the command does")
	}
	r := &driver.Run{Stream: opened, Runner: h, Stop: stop}
	err = Run(ctx, r, h.spec.Options)
	return r.Report, err
}

func (h *hosted) Workers() int         { return h.spec.Workers }
func (h *hosted) InProcess() bool      { return false }
func (h *hosted) InTurn() round.Runner { return h }

// Run hands a plan's units over as several rounds, if there are many. It begins none after an error.
func (h *hosted) Run(ctx context.Context, p round.Pipeline, units []batch.Unit) (sum batch.Report) {
	reports, inFlight, most := make(chan batch.Report), 0, 1
	if p.Overlaps {
		most = roundsInFlight
	}
	for {
		mayBegin := len(units) > 0 && sum.Error == nil && !sum.IsSuperseded && !progress.From(ctx).Stopping()
		switch {
		case mayBegin && inFlight < most:
			n := round.Share(units, roundUnitsPerWorker*h.spec.Workers)
			inbox := h.handOver(ctx, units[:n])
			go func() { reports <- h.await(ctx, inbox, n) }()
			units, inFlight = units[n:], inFlight+1
		case inFlight > 0:
			sum.Add(<-reports)
			inFlight--
		default:
			sum.Dropped += len(units)
			return sum
		}
	}
}

// handOver returns nil if the planner was cancelled.
func (h *hosted) handOver(ctx context.Context, units []batch.Unit) *round.Inbox {
	next := &handover{units: units, reports: make(chan *round.Inbox, 1)}
	select {
	case h.rounds <- next:
		return <-next.reports
	case <-ctx.Done():
		return nil
	}
}

// await returns the report of a round of some units.
func (h *hosted) await(ctx context.Context, inbox *round.Inbox, units int) batch.Report {
	if inbox == nil {
		return batch.Report{Dropped: units, Error: fault.From(ctx.Err())}
	}
	overdue := time.Duration(h.overdue.Load())
	for began := time.Now(); time.Since(began) < overdue && ctx.Err() == nil; {
		time.Sleep(min(max(time.Since(began)/10, pollEvery/4), 5*pollEvery))
		if hasCome, err := inbox.Fetch(); hasCome {
			h.overdue.Store(int64(max(leastOverdue, 4*time.Since(began), overdue*9/10)))
			return inbox.Close()
		} else if err != nil {
			slog.WarnContext(ctx, "cannot look for a round's report", "error", err)
		}
	}
	h.overdue.Store(int64(min(2*overdue, time.Hour)))
	report := inbox.Close()
	report.Add(batch.Report{
		Dropped: units, Error: fault.From(fmt.Errorf("a round has not ended in %s, so what it has not landed is planned again", overdue)),
	})
	return report
}
