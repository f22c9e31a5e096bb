package pubsubio

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
)

// outage is a backoff that the pullers share, so that they pause, log and give up as one.
type outage struct {
	mu      sync.Mutex
	backoff fault.Backoff
	until   time.Time
}

// wait pauses after a failure, or until ctx ends. It returns an error if there is to be no other try.
func (o *outage) wait(ctx context.Context, failure error) error {
	if fault.ClassOf(failure) != fault.Outage {
		return failure
	} else if ctx.Err() != nil {
		return nil //nolint:nilerr // a request to stop is no failure
	}
	until, err := o.note(context.WithoutCancel(ctx), failure)
	if err == nil {
		sleep(ctx, time.Until(until))
	}
	return err
}

func (o *outage) note(ctx context.Context, failure error) (until time.Time, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := time.Now(); now.After(o.until) {
		var pause time.Duration
		pause, err = o.backoff.Note(ctx, failure)
		o.until = now.Add(pause)
	}
	return o.until, err
}

func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backoff.Reset()
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
