// Package pubsubio receives a Pub/Sub subscription into the archive.
//
// It makes the official client's single requests, and does not use its streaming Subscriber,
// which retries an outage in silence, drops the error of an acknowledgement, and hands over
// the messages of an ordering key one by one, so that each would cost a write of its own.
package pubsubio

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/source/archive"
)

const (
	// pullers is the flow control: each has one pull in hand, which Pub/Sub holds to perRequest messages and 10 MB.
	pullers = 16
	// idlePause paces the pulls of a server that answers at once with nothing.
	idlePause = 100 * time.Millisecond
)

// Options says how long to receive.
type Options struct {
	// Follow goes on until stop is closed. Without it, Receive takes what was there at its start.
	Follow bool
	// Peek acknowledges nothing, for a dry run.
	Peek bool
	// RetryFor is how long to retry an outage, or fault.Forever.
	RetryFor time.Duration
}

type receiver struct {
	Options
	client  *client
	keeper  archive.Keeper
	leases  leases
	backlog *backlog
	peek    peek
	// Each has its own, since one may fail for good while the others succeed.
	pulling, keeping, acknowledging outage
}

// Receive acknowledges each message once the keeper has it. When it returns, it has no message in hand.
func Receive(ctx context.Context, address string, keeper archive.Keeper, options Options, stop <-chan struct{}) error {
	c, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer c.api.Close()
	r := &receiver{
		Options: options, client: c, keeper: keeper, backlog: newBacklog(),
		leases: leases{client: c, due: map[string]time.Time{}}, peek: peek{seen: map[string]bool{}},
	}
	for _, o := range []*outage{&r.pulling, &r.keeping, &r.acknowledging} {
		o.backoff.RetryFor = options.RetryFor
	}
	isStopped, err := r.run(ctx, stop)
	if r.peek.isFull() {
		slog.WarnContext(ctx, "a run that acknowledges nothing sees only the start of a long backlog",
			"source", address, "messages", len(r.peek.seen))
	}
	if owed := len(r.backlog.owed); err == nil && !isStopped && owed > 0 {
		return fault.Permanentf("%s has not yet delivered %d messages again that the archive could not take; a rerun takes them",
			address, owed)
	}
	return err
}

// run returns the first error of its pullers, which ends the others.
func (r *receiver) run(ctx context.Context, stop <-chan struct{}) (isStopped bool, err error) {
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	var pulling, tending sync.WaitGroup
	var first sync.Once
	for range pullers {
		pulling.Go(func() {
			if failed := r.pullAll(ctx, wanted); failed != nil {
				first.Do(func() { err = failed })
				cancel()
			}
		})
	}
	done := make(chan struct{})
	tending.Go(func() { r.leases.renewUntil(ctx, done) })
	tending.Go(func() {
		select {
		case <-stop:
			cancel()
		case <-done:
		}
	})
	pulling.Wait()
	close(done)
	tending.Wait()
	r.leases.giveBack(ctx, r.leases.held())
	return wanted.Err() != nil, err
}

// pullAll pulls while more is wanted. What it has in hand by then is still kept and acknowledged.
func (r *receiver) pullAll(ctx, wanted context.Context) error {
	for wanted.Err() == nil && !r.peek.isFull() {
		pulled, err := r.client.pull(wanted)
		if err != nil {
			if err := r.pulling.wait(wanted, err); err != nil {
				return err
			}
			r.backlog.interrupt()
			continue
		}
		r.pulling.end()
		if len(pulled) > 0 {
			if err := r.take(ctx, wanted, pulled); err != nil {
				return err
			}
		}
		if !r.Follow && r.backlog.isOver() {
			break
		} else if len(pulled) == 0 {
			sleep(wanted, idlePause)
		}
	}
	return nil
}

func (r *receiver) take(ctx, wanted context.Context, pulled []*pubsubpb.ReceivedMessage) error {
	ids, messages := make([]string, len(pulled)), make([]archive.Message, len(pulled))
	for i, p := range pulled {
		ids[i], messages[i] = p.GetAckId(), convert(p.GetMessage())
	}
	r.leases.hold(ids)
	if r.Peek {
		messages = r.peek.unseen(messages)
		defer r.backlog.take(messages)(true)
		return r.keeper.Keep(ctx, messages...)
	}
	settle := r.backlog.take(messages)
	if err := r.keeper.Keep(ctx, messages...); err != nil {
		err = r.keeping.wait(wanted, err) // first, or they would come straight back
		settle(false)
		r.leases.giveBack(ctx, ids)
		return err
	}
	r.keeping.end()
	defer settle(true)
	defer r.leases.drop(ids)
	return r.acknowledge(wanted, ids)
}

func (r *receiver) acknowledge(wanted context.Context, ids []string) error {
	for {
		isLast := wanted.Err() != nil
		err := r.client.acknowledge(wanted, ids)
		if err == nil {
			r.acknowledging.end()
			return nil
		} else if isLast {
			slog.WarnContext(wanted,
				"stopping with messages that are archived but not acknowledged; they come again, and land once", "error", err)
			return nil //nolint:nilerr // nothing is lost
		}
		if err := r.acknowledging.wait(wanted, err); err != nil {
			return err
		}
	}
}

func convert(m *pubsubpb.PubsubMessage) archive.Message {
	meta := failure.Meta{SourceTime: m.GetPublishTime().AsTime()}
	if key := m.GetOrderingKey(); key != "" {
		meta.HasKey, meta.Key = true, []byte(key)
	}
	for _, name := range slices.Sorted(maps.Keys(m.GetAttributes())) {
		meta.Headers = append(meta.Headers, failure.Header{Key: name, Value: []byte(m.GetAttributes()[name])})
	}
	return archive.Message{Payload: m.GetData(), Meta: meta, ID: m.GetMessageId()}
}
