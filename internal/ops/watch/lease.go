package watch

import (
	"context"
	"crypto/rand"
	chance "math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/lake"
)

// A lease is renewed every leaseRenewal, and counts for leaseLife after that.
const leaseRenewal, leaseLife = 4 * time.Second, 12 * time.Second

// alertLease picks the one watch of a stream that posts to the webhook. A watch claims it with a file, and then
// lists the folder: of two that claim at once, at least one sees the other and withdraws. So it needs no
// conditional write, which not every store has.
type alertLease struct {
	alertStore
	name string
	// renewed is zero unless this watch holds the lease.
	renewed time.Time
}

func newAlertLease(w *Watch) *alertLease {
	return &alertLease{alertStore: alertStore{w}, name: "/lease/" + rand.Text()}
}

// keep tells the alerter whether it holds the lease, until ctx ends. While the store is down, all stays as it was.
func (l *alertLease) keep(ctx context.Context) {
	for wait := time.Duration(0); sleep(ctx, wait); {
		holds, err := l.claim(ctx)
		if err == nil {
			l.alerter.SetStandby(!holds)
		}
		wait = leaseRenewal
		if !holds {
			wait = time.Second/2 + chance.N(time.Second) // two that withdrew must not meet again
		}
	}
}

func (l *alertLease) claim(ctx context.Context) (holds bool, err error) {
	storage, folder, err := l.locate(ctx)
	if err != nil {
		return false, err
	}
	wasHeld := time.Since(l.renewed) < leaseLife-leaseRenewal
	if !wasHeld {
		if isTaken, err := l.isTaken(storage, folder); isTaken || err != nil {
			return false, err
		}
	}
	began := time.Now()
	if err := storage.WriteFile(folder+l.name, nil); err != nil {
		return false, err
	}
	if !wasHeld {
		if isTaken, err := l.isTaken(storage, folder); err != nil {
			return false, err
		} else if isTaken {
			return false, lake.Delete(storage, folder+l.name)
		}
	}
	l.renewed = began
	return true, nil
}

// isTaken reports whether another watch has a live claim, and clears away those of watches that were killed.
func (l *alertLease) isTaken(storage lake.Storage, folder string) (isTaken bool, err error) {
	claims, err := lake.List(storage, folder+"/lease")
	for _, claim := range claims {
		switch age := time.Since(claim.Modified); {
		case claim.URI == folder+l.name:
		case age < leaseLife:
			isTaken = true
		case age > time.Hour:
			_ = storage.Remove(claim.URI) // a leftover does no harm
		}
	}
	return isTaken, err
}

// release lets a standby take over at once. It must not run beside keep.
func (l *alertLease) release(ctx context.Context) {
	if l.renewed.IsZero() {
		return
	}
	if storage, folder, err := l.locate(ctx); err == nil {
		_ = storage.Remove(folder + l.name) // else it runs out by itself
	}
}
