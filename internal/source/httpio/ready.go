package httpio

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/source/archive"
)

// probeEvery bounds the writes that /readyz causes, and probeWait how long it waits for one.
const probeEvery, probeWait = time.Second, 500 * time.Millisecond

// readiness knows whether the last write to the archive succeeded. A load balancer sends
// nothing to a receiver that is not ready, so such a one must find out by itself when it is.
type readiness struct {
	keeper  archive.Keeper
	isWell  atomic.Bool
	mu      sync.Mutex
	probing bool
	probed  time.Time
}

func (r *readiness) note(err error) {
	r.isWell.Store(err == nil)
	if errors.Is(err, context.DeadlineExceeded) {
		warn(notKept, "answering 503", "error", "a write to the archive takes longer than listen.timeout")
	} else if err != nil {
		warn(notKept, "answering 503", "error", err)
	}
}

func (r *readiness) isReady() bool {
	if !r.isWell.Load() && r.mayProbe() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			r.probe()
		}()
		select {
		case <-done:
		case <-time.After(probeWait):
		}
	}
	return r.isWell.Load()
}

func (r *readiness) mayProbe() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.probing || time.Since(r.probed) < probeEvery {
		return false
	}
	r.probing = true
	return true
}

func (r *readiness) probe() {
	var err error
	if p, ok := r.keeper.(archive.Prober); ok { // any other keeper is put to the test by the next request
		err = p.Probe()
	}
	r.note(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.probing, r.probed = false, time.Now()
}
