package console

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/pipelines"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/transforms/repair"
)

// run is a replay or a discard. It goes on if its page is closed.
type run struct {
	id, action string
	progress   live.Run
	stop       chan struct{}
	stopOnce   sync.Once
	abandon    context.CancelFunc

	// report and err are set when done is closed.
	done   chan struct{}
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
	latest []*run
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

func (rs *runs) add(action string, abandon context.CancelFunc) (*run, error) {
	rs.Lock()
	defer rs.Unlock()
	if rs.unfinished() != nil {
		return nil, refusal{http.StatusConflict, "another replay or discard is under way"}
	}
	r := &run{id: rand.Text(), action: action, abandon: abandon, stop: make(chan struct{}), done: make(chan struct{})}
	rs.latest = append(rs.latest[max(0, len(rs.latest)+1-rememberedRuns):], r)
	return r, nil
}

func (rs *runs) close() {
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
	body := map[string]any{"id": r.id, "action": r.action, "state": "running", "read": r.progress.Records.Load(), "progress": 0}
	if planned := r.progress.Planned.Load(); planned > 0 {
		body["progress"] = min(1, float64(r.progress.Read.Load())/float64(planned))
	}
	if !r.isDone() {
		return body, nil
	}
	body["state"], body["recovered"], body["discarded"], body["failed"], body["held"] = "done", r.report.Recovered, r.report.Discarded, r.report.Failed, r.report.Held
	if errors.Is(r.err, job.ErrInterrupted) {
		body["state"] = "cancelled"
	} else if r.err != nil {
		body["state"], body["error"] = "failed", r.err.Error()
	}
	return body, nil
}

type runRequest struct {
	// Action is replay or discard.
	Action       string        `json:"action"`
	Pick         pick          `json:"pick"`
	Repair       repair.Repair `json:"repair"`
	AllowReorder bool          `json:"allow_reorder"`
	Reason       string        `json:"reason"`
}

func (r *runRequest) check() error {
	_, err := r.Repair.Compile()
	switch isDiscard := r.Action == "discard"; {
	case err != nil:
		return fault.Usagef("%w", err)
	case r.Action != "replay" && !isDiscard:
		return fault.Usagef("the action must be replay or discard")
	case (isDiscard || r.Repair.IsSet()) && !r.Pick.forStream().IsSet():
		return fault.Usagef("a repair or a discard cannot be undone, so it needs a pick")
	case isDiscard && strings.TrimSpace(r.Reason) == "":
		return fault.Usagef("a discard needs a reason")
	}
	return nil
}

func (c *Console) startRun(request *http.Request) (any, error) {
	if c.ReadOnly {
		return nil, refusal{http.StatusForbidden, "this console is read-only"}
	}
	var asked runRequest
	if err := readBody(request, &asked); err != nil {
		return nil, err
	}
	loaded, err := c.contractOf(request.PathValue("stream"))
	if err := errors.Join(err, asked.check()); err != nil {
		return nil, err
	}
	ctx, abandon := context.WithCancel(context.WithoutCancel(request.Context()))
	r, err := c.runs.add(asked.Action, abandon)
	if err != nil {
		abandon()
		return nil, err
	}
	go func() {
		defer close(r.done)
		defer abandon()
		defer c.samples.forget()
		r.err = c.Open(live.With(ctx, &r.progress), loaded, r.stop, func(ctx context.Context, j *job.Job) error {
			defer func() { r.report = j.Report }()
			if asked.Action == "discard" {
				return j.Discard(ctx, asked.Pick.forStream(), asked.Reason)
			}
			return j.Replay(ctx, pipelines.Cure{Pick: asked.Pick.forStream(), Repair: asked.Repair, AllowReorder: asked.AllowReorder})
		})
		if r.err != nil && ctx.Err() != nil { // a pipeline passes on only the text of its cause
			r.err = job.ErrInterrupted
		}
		slog.Info("ran a "+r.action, "stream", loaded.Name, "for", request.RemoteAddr, "recovered", r.report.Recovered, "discarded", r.report.Discarded, "finished", r.err == nil)
	}()
	return map[string]string{"id": r.id}, nil
}
