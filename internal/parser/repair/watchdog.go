package repair

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"
)

// watchdog ends a run of jq at a deadline, or once the heap has grown too far.
// Most runs end before its first look, and then it serves the next.
type watchdog struct {
	watched context.Context //nolint:containedctx // making one for each payload takes a tenth of jq's time
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	// task has the run in hand, for the timer's goroutine.
	task chan task
}

type task struct {
	ended    func() error
	deadline time.Time
}

// begin returns the context for one run, after which end must be called.
func (w *watchdog) begin(ctx context.Context, deadline time.Time) context.Context {
	first := min(watchEvery, time.Until(deadline))
	if w.timer == nil {
		w.watched, w.cancel = context.WithCancelCause(context.Background())
		w.task = make(chan task, 1)
		w.timer = time.AfterFunc(first, watchdog{watched: w.watched, cancel: w.cancel, task: w.task}.watch)
	} else {
		w.timer.Reset(first)
	}
	w.task <- task{ctx.Err, deadline}
	if err := ctx.Err(); err != nil {
		w.cancel(err)
	}
	return w.watched
}

func (w *watchdog) end() {
	if w.timer.Stop() && w.watched.Err() == nil {
		<-w.task
		return
	}
	w.cancel(nil)
	w.timer = nil
}

func (w watchdog) watch() {
	t, limit := <-w.task, heapInUse()+maxHeapGrowth
	for collectAt := limit; w.watched.Err() == nil; time.Sleep(watchEvery) {
		if err := t.ended(); err != nil {
			w.cancel(err)
		} else if !time.Now().Before(t.deadline) {
			w.cancel(errTooSlow)
		} else if heapInUse() > collectAt {
			runtime.GC() // garbage does not count
			if heapInUse() > limit {
				w.cancel(errTooLarge)
			}
			collectAt = max(limit, heapInUse()+maxHeapGrowth/4)
		}
	}
}

func heapInUse() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
