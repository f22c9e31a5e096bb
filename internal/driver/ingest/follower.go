package ingest

import (
	"context"
	"log/slog"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Watcher runs beside a follower, as its alerts and metrics do.
type Watcher interface {
	// Start begins to watch. A follower that isReceiving is ready even without a catalog.
	Start(ctx context.Context, isReceiving bool) (end func())
	// Opened says which writer the follower is.
	Opened(ledger.Writer)
	Committed(batch.Report)
}

// Follower is an ingest that goes on until it is stopped.
type Follower struct {
	Options
	// Watcher may be nil.
	Watcher Watcher

	receiver *sources.Receiver
	endWatch func()
}

// Start comes before the tables are opened, so that senders need not wait for a catalog that is down. Close must follow.
func (f *Follower) Start(ctx context.Context, spec stream.Spec, c *contract.Contract, stop <-chan struct{}) (err error) {
	f.Follow = true
	if f.HasSenders() && spec.Lake.Warehouse != "" {
		if f.receiver, err = sources.Receive(ctx, spec, c, f.Inputs, stop); err != nil {
			return err
		}
	}
	if f.Watcher != nil {
		f.endWatch = f.Watcher.Start(ctx, f.receiver != nil)
	}
	return nil
}

// Run follows the inputs into the open stream.
func (f *Follower) Run(ctx context.Context, r *driver.Run) error {
	r.Listen(func(news batch.Report) {
		if news.Counts != (batch.Counts{}) {
			slog.InfoContext(ctx, "committed", "facts", news.Facts, "dead_letters", news.DeadLetters, "skipped", news.Skipped)
		}
	})
	if f.Watcher != nil {
		f.Watcher.Opened(r.Stream.Spec().Writer)
		r.Listen(f.Watcher.Committed)
	}
	g := newIngester(r, f.Options)
	g.receiver = f.receiver
	return g.run(ctx)
}

// Close ends what Start began.
func (f *Follower) Close() {
	if f.endWatch != nil {
		f.endWatch()
	}
	if f.receiver != nil {
		_ = f.receiver.Close() // Run has closed it, unless the tables would not open
	}
}
