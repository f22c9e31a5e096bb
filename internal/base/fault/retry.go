package fault

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Forever is the RetryFor of a run that follows its source.
const Forever time.Duration = -1

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 10 * time.Second
)

// Backoff paces the retries of one outage.
type Backoff struct {
	// RetryFor is how long an outage may last, or Forever.
	RetryFor time.Duration

	since time.Time
	pause time.Duration
}

// Reset notes that the outage is over.
func (b *Backoff) Reset() { b.since, b.pause = time.Time{}, 0 }

// Note logs err and returns how long to pause before the next try. It returns
// an error instead if err is no outage, RetryFor has passed, or ctx has ended.
func (b *Backoff) Note(ctx context.Context, err error) (time.Duration, error) {
	if ClassOf(err) != Outage || ctx.Err() != nil || b.RetryFor == 0 {
		return 0, err
	}
	isFirst := b.since.IsZero()
	if isFirst {
		b.since = time.Now()
	}
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	pause := b.pause/2 + rand.N(b.pause/2)
	if b.RetryFor != Forever {
		left := b.RetryFor - time.Since(b.since)
		if left <= 0 {
			return 0, &Error{Class: Permanent, Message: fmt.Sprintf("gave up after %s: %v", b.RetryFor, err), cause: gaveUp{err}}
		}
		pause = min(pause, left)
	}
	if isFirst || b.pause > time.Second { // the quick tries in between would flood the log
		slog.WarnContext(ctx, fmt.Sprintf("retrying in %s", pause.Round(time.Millisecond)), "error", err)
	}
	return pause, nil
}

// Wait is Note, and takes the pause.
func (b *Backoff) Wait(ctx context.Context, outage error) error {
	pause, err := b.Note(ctx, outage)
	if err != nil {
		return err
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return outage
	}
}

type gaveUp struct{ error }

func (g gaveUp) Unwrap() error { return g.error }

// StillOut returns the outage that a Backoff gave up on, for a caller that retries for longer. Other errors stay as they are.
func StillOut(err error) error {
	if outage, ok := errors.AsType[gaveUp](err); ok {
		return outage.error
	}
	return err
}

// Retry calls try until it succeeds or a Backoff gives up.
func Retry(ctx context.Context, retryFor time.Duration, try func() error) error {
	backoff := Backoff{RetryFor: retryFor}
	for {
		err := try()
		if err == nil {
			return nil
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}
