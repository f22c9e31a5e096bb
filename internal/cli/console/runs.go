package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/round/progress"
)

// run is a replay or a discard. It goes on if its page is closed.
type run struct {
	id, action, stream string
	// selected is how many open letters matched when it began.
	selected int
	progress progress.Run
	stop     chan struct{}
	stopOnce sync.Once
	abandon  context.CancelFunc

	// The rest is set when done is closed. open counts the selected letters that are still open, unless the table could not be read.
	done   chan struct{}
	open   *int64
	report batch.Report
	err    error
}

// cancelGrace is for a last commit. Without an end, a slow jq or an outage would keep every later run out.
const cancelGrace = 10 * time.Second

func (r *run) cancel() {
	r.stopOnce.Do(func() {
		r.progress.Stop()
		close(r.stop)
		time.AfterFunc(cancelGrace, r.abandon)
	})
}

func (r *run) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// runs has the latest of them, oldest first.
type runs struct {
	sync.Mutex
	latest    []*run
	isClosing atomic.Bool
}

const rememberedRuns = 20

func (rs *runs) running() string {
	rs.Lock()
	defer rs.Unlock()
	if r := rs.unfinished(); r != nil {
		return r.id
	}
	return ""
}

func (rs *runs) unfinished() *run {
	if n := len(rs.latest); n > 0 && !rs.latest[n-1].isDone() {
		return rs.latest[n-1]
	}
	return nil
}

// last returns the status of the latest run, or nil.
func (rs *runs) last() map[string]any {
	rs.Lock()
	defer rs.Unlock()
	if len(rs.latest) == 0 {
		return nil
	}
	return rs.latest[len(rs.latest)-1].status()
}

var errBusy = refusal{http.StatusConflict, "another replay or discard is under way"}

func (rs *runs) add(r *run) error {
	rs.Lock()
	defer rs.Unlock()
	if rs.unfinished() != nil {
		return errBusy
	}
	rs.latest = append(rs.latest[max(0, len(rs.latest)+1-rememberedRuns):], r)
	return nil
}

func (rs *runs) close() {
	rs.isClosing.Store(true)
	rs.Lock()
	r := rs.unfinished()
	rs.Unlock()
	if r != nil {
		r.cancel()
		<-r.done
	}
}

func (rs *runs) find(request *http.Request) (*run, error) {
	rs.Lock()
	defer rs.Unlock()
	for _, r := range rs.latest {
		if r.id == request.PathValue("id") {
			return r, nil
		}
	}
	return nil, refusal{http.StatusNotFound, "the console has no such run; the stream's history has what it did"}
}

func (rs *runs) cancel(request *http.Request) (any, error) {
	if r, err := rs.find(request); err == nil {
		r.cancel()
	}
	return rs.status(request)
}

func (rs *runs) status(request *http.Request) (any, error) {
	r, err := rs.find(request)
	if err != nil {
		return nil, err
	}
	return r.status(), nil
}

func (r *run) status() map[string]any {
	body := map[string]any{
		"id": r.id, "action": r.action, "stream": r.stream, "state": "running", "selected": r.selected,
		"read": r.progress.Records.Load(), "progress": 0,
	}
	if planned := r.progress.Planned.Load(); planned > 0 {
		body["progress"] = min(1, float64(r.progress.Read.Load())/float64(planned))
	}
	if !r.isDone() {
		return body
	}
	maps.Copy(body, map[string]any{
		"state": "done", "recovered": r.report.Recovered, "discarded": r.report.Discarded, "failed": r.report.Failed, "held": r.report.Held,
		"facts": r.report.Facts, "skipped": r.report.Skipped, "duplicates": r.report.Duplicates, "dead_letters": r.report.DeadLetters,
		"open": r.open,
	})
	if errors.Is(r.err, driver.ErrInterrupted) {
		body["state"] = "cancelled"
	} else if r.err != nil {
		body["state"], body["error"] = "failed", r.err.Error()
	}
	return body
}
