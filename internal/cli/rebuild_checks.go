package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/audit"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// checkRebuild looks at the new tables, which need not exist, and at the sources. It writes nothing.
func checkRebuild(ctx context.Context, stop <-chan struct{}, f *rebuildFlags, c *contract.Contract, old icebergio.Moment, in job.Inputs) error {
	look := f.setup
	look.dryRun = true
	return look.open(ctx, c, stop, func(ctx context.Context, j *job.Job) error {
		if err := checkRemovals(j, old); err != nil {
			return err
		}
		gone, err := j.Gone(ctx, old.State, in)
		if err != nil || gone == nil || f.acceptGap {
			return err
		}
		refusal := fault.Lastingf("nothing was rebuilt, since the new table would lack those events; --accept-gap goes on without them")
		return errors.Join(troubleError(gone), refusal)
	})
}

// checkRemovals refuses to go on with new tables that may have events which have left the old ones since they were begun.
func checkRemovals(j *job.Job, old icebergio.Moment) error {
	var last ledger.Entry
	j.Stream.Peek(func(state *ledger.State) { last = state.Last })
	c := j.Stream.Contract
	const wayOut = "so it may have those events; drop its three tables, and rebuild with another --suffix"
	switch {
	case last.Number == 0:
	case last.Began.Before(old.Last.Fence) && last.Fence.Before(old.Last.Fence): // an erasure that reached them has fenced them last
		return fault.Lastingf("%s was begun before the last erasure, %s", c.Tables.Facts, wayOut)
	case old.HasDeletesSinceRebuild(c.Ledger()):
		return fault.Lastingf("%s was begun before the last accepted delete, %s", c.Tables.Facts, wayOut)
	}
	return nil
}

// checkNoErasureSince notices an erasure beside a rebuild, which has read the past before it.
func checkNoErasureSince(ctx context.Context, old *job.Job, began icebergio.Moment) error {
	now, err := old.Stream.Moment(ctx)
	if err == nil && !now.Last.Fence.Equal(began.Last.Fence) {
		return fault.Lastingf("an erasure ran beside this rebuild, so the new tables may have its events; run that erasure again")
	}
	return err
}

// leftOut describes what the old tables have of other streams and programs, and the new ones lack.
func leftOut(changes audit.Changes, old icebergio.Moment) (lines []string) {
	if changes.Rows > 0 {
		lines = append(lines, fmt.Sprintf("%s that other streams or programs put into %s", counted(changes.Rows, "row"), old.Facts.Name))
	}
	if n := changes.DeadLetters; n > 0 {
		lines = append(lines, fmt.Sprintf("%s that another program put into %s", counted(n, "open dead letter"), old.Letters.Name))
	}
	if n := changes.Untraced; n > 0 {
		lines = append(lines, fmt.Sprintf("the accepted deletes of up to %s rows, whose events cannot be told from others", humanize.Comma(n)))
	}
	return lines
}

// refusalOf returns nil if the sources give all that the old tables have.
func refusalOf(changes audit.Changes, old icebergio.Moment) error {
	lines := leftOut(changes, old)
	if lines == nil {
		return nil
	}
	return fault.Lastingf("nothing was rebuilt, since the new tables would lack %s; --sources-only goes on without them, "+
		"and your query engine can then bring them over, by key where streams dedupe", strings.Join(lines, ", and "))
}

// checkCompaction notices a topic that has dropped records from within its offsets.
func checkCompaction(j *job.Job, of *ledger.State) (err error) {
	j.Stream.Peek(func(state *ledger.State) {
		for _, t := range of.Sorted("kafka://") {
			if own := state.Tracks[t.Key]; own != nil && !j.Stream.Sink.DryRun && own.Counts().Events < t.Counts().Events {
				err = errors.Join(err, fault.Lastingf("%s gave %d events, and once gave %d, as if it was compacted; --accept-gap accepts that", t.URI, own.Counts().Events, t.Counts().Events))
			}
		}
	})
	return err
}
