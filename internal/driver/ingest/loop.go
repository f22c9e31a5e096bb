package ingest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
)

// loop lands what the sources have, and waits for more for as long as a receiver or a follower goes on.
func (g *ingester) loop(ctx context.Context) error {
	var tick <-chan time.Time
	if g.Follow {
		ticker := time.NewTicker(g.CommitEvery)
		defer ticker.Stop()
		tick = ticker.C
	}
	received := g.receiver.Ended()
	// A follower of nothing but a pipe ends with the pipe.
	endsWithReceiver := !g.Follow || len(g.works) == 1 && received != nil
	retryAt := map[*driver.Work]time.Time{}
	var receiverErr error
	for isLast := received == nil && !g.Follow; ; {
		entry := g.Stream.Entry()
		hasMore, err := g.takeTurns(ctx, retryAt)
		if err == nil {
			g.markComplete(ctx, isLast || g.Stream.Entry() == entry)
		}
		switch {
		case err != nil && g.Follow && g.IsStopped() && fault.ClassOf(err) == fault.Outage:
			slog.WarnContext(ctx, "stopping in an outage; the next run does the rest", "error", err)
			return nil
		case err != nil:
			return err
		case hasMore:
			continue
		case isLast && (g.IsStopped() || len(retryAt) == 0):
			return cmp.Or(receiverErr, g.unfinished())
		}
		select {
		case <-g.receiver.Filled():
			continue
		case <-tick:
		case <-received:
			received, receiverErr = nil, g.receiver.Err()
			isLast = endsWithReceiver || receiverErr != nil
		case <-g.Stop:
			isLast = true
			if received != nil {
				<-received
				receiverErr = g.receiver.Err()
			}
		}
		if err := g.receiver.Seal(); err != nil {
			return err
		}
	}
}

// unfinished says why an ingest that has ended left something undone, or returns nil.
func (g *ingester) unfinished() error {
	switch {
	case g.isSuperseded && !g.IsStopped(): // its pipe has ended, and the rest is in the archive
		return errSuperseded
	case g.Follow || !g.IsStopped():
		return nil
	case g.receiver != nil && g.OnlyOwn && !g.Stream.Spec().IsDryRun():
		return fault.Permanentf("interrupted; all that was read from the pipe is in the archive, so send only the rest. " +
			"An ingest with no source lands what is left there")
	}
	return driver.ErrInterrupted
}

// takeTurns lands what the sources have. A follower gives each source one round, so that neither a backlog nor
// an outage of one holds the others up. It notes in retryAt when a source that is out gets its next try.
func (g *ingester) takeTurns(ctx context.Context, retryAt map[*driver.Work]time.Time) (hasMore bool, err error) {
	if g.isBuffering(ctx) {
		g.buffer(ctx)
		return false, nil
	}
	defer func() { g.isCatchingUp = g.isCatchingUp && hasMore }()
	for _, w := range g.works {
		if !g.Follow {
			if err := g.Drain(ctx, w); err != nil {
				return false, err
			}
			continue
		}
		if time.Now().Before(retryAt[w]) && !g.IsStopped() {
			continue
		}
		delete(retryAt, w)
		more, err := g.Round(ctx, w)
		if err == nil {
			hasMore = hasMore || more
			continue
		}
		pause, err := w.Backoff.Note(ctx, err)
		if err != nil {
			return false, err
		}
		retryAt[w] = time.Now().Add(pause)
	}
	if g.Follow {
		g.FollowCurrent(ctx)
	}
	return hasMore, nil
}

// markComplete tells the tables how far all sources have landed. A busy follower leaves that to its next commit.
func (g *ingester) markComplete(ctx context.Context, isQuiet bool) {
	mark := stream.Watermark{
		Time: g.works[0].CompleteThrough, Sources: g.SourcesKey, IsInDoubt: g.Stream.Contract.Sources == nil && !g.Follow,
	}
	for _, w := range g.works {
		if w.CompleteThrough.Before(mark.Time) {
			mark.Time = w.CompleteThrough
		}
	}
	if !mark.Time.IsZero() && mark.Sources != "" {
		g.mark(ctx, mark, isQuiet)
	}
}

// markIfNoneIsLeft is for a run on some of the stream's files, which may have been the last to land.
func (g *ingester) markIfNoneIsLeft(ctx context.Context) {
	all := sources.Inputs{Names: g.AllFiles, Settings: g.Settings}
	began := time.Now()
	survey, err := sources.NewSurvey(g.Run, all)
	now, unknown := g.Stream.Snapshot(ctx)
	if err != nil || unknown != nil || !now.IsSettled() {
		return
	}
	lags, unreadable, err := survey.Lag(ctx, now.State)
	if err == nil && unreadable == nil && !slices.ContainsFunc(lags, func(lag batch.Lag) bool { return lag.Amount > 0 }) {
		g.mark(ctx, stream.Watermark{Time: began, Sources: all.Key()}, true)
	}
}

func (g *ingester) mark(ctx context.Context, mark stream.Watermark, isQuiet bool) {
	if err := g.Stream.MarkComplete(ctx, mark, isQuiet); err != nil && ctx.Err() == nil {
		slog.WarnContext(ctx, "cannot set "+stream.CompleteThroughKey, "error", err)
	}
}
