// Package pubsubio receives a Pub/Sub subscription into the archive.
package pubsubio

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
)

// Subscription is one of a project.
type Subscription struct{ Project, ID string }

// ParseURL reads pubsub://PROJECT/SUBSCRIPTION.
func ParseURL(address string) (Subscription, error) { return Subscription{}, fault.Usagef("not built") }

// Options says how long to receive.
type Options struct {
	// Follow goes on until stop is closed. Without it, Receive takes what was there at its start.
	Follow bool
	// Peek acknowledges nothing, for a dry run.
	Peek bool
	// Patience is how long to retry an outage, or fault.Forever.
	Patience time.Duration
}

// Receive acknowledges each message once the keeper has it.
func Receive(ctx context.Context, address string, keeper archive.Keeper, options Options, stop <-chan struct{}) error {
	return fault.Usagef("not built")
}
