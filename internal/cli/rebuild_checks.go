package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/audit"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// checkRebuild looks at the new tables, which need not exist, and at the sources. It writes nothing.
func checkRebuild(
	ctx context.Context, stop <-chan struct{}, f *rebuildFlags, c *contract.Contract, old stream.Snapshot, in sources.Inputs,
) error {
	if err := checkSuffix(c, f.suffix, old); err != nil {
		return err
	}
	look := f.setup
	look.dryRun = true
	return look.open(ctx, c, stop, func(ctx context.Context, run *driver.Run) error {
		if err := checkRemovals(run, old); err != nil {
			return err
		}
		for name := range growth.ClaimsIn(old.Ledger) {
			if name += f.suffix; run.Stream.HasTable(ctx, name) && run.Stream.LastSnapshot().Table(name) == nil {
				return takenBySuffix(name)
			}
		}
		gone, err := reread.Gone(ctx, run, old.State, in)
		if err != nil || gone == nil || f.acceptGap {
			return err
		}
		refusal := fault.Permanentf("nothing was rebuilt, since the new table would lack those events; --accept-gap goes on without them")
		return errors.Join(joinSourceErrors(gone), refusal)
	})
}

// checkSuffix refuses one that gives a new table the name of an old one, which a sender may have chosen.
func checkSuffix(rebuilt *contract.Contract, suffix string, old stream.Snapshot) error {
	names := append(rebuilt.ListedTables(), rebuilt.Tables.DeadLetters, rebuilt.Ledger())
	for _, t := range old.Facts {
		names = append(names, t.Name+suffix)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return old.Table(name) != nil }); i >= 0 {
		return takenBySuffix(names[i])
	}
	return nil
}

func takenBySuffix(table string) error {
	return fault.Usagef("the table %s exists, and is not one of this rebuild's; give another --suffix", table)
}

// checkRemovals refuses to go on with new tables that may have events which have left the old ones since they were begun.
func checkRemovals(run *driver.Run, old stream.Snapshot) error {
	var last ledger.Entry
	run.Stream.Peek(func(state *ledger.State) { last = state.Last })
	c := run.Stream.Contract
	const wayOut = "so it may have those events; drop its tables, and rebuild with another --suffix"
	switch {
	case last.Number == 0:
	case last.Began.Before(old.Last.Fence) && last.Fence.Before(old.Last.Fence): // an erasure that reached them has fenced them last
		return fault.Permanentf("%s was begun before the last erasure, %s", cmp.Or(c.Tables.Facts, c.Ledger()), wayOut)
	case old.HasDeletesSinceRebuild(c.Ledger()):
		return fault.Permanentf("%s was begun before the last accepted delete, %s", cmp.Or(c.Tables.Facts, c.Ledger()), wayOut)
	}
	return nil
}

// checkNoErasureSince notices an erasure beside a rebuild, which has read the past before it.
func checkNoErasureSince(ctx context.Context, old *driver.Run, began stream.Snapshot) error {
	now, err := old.Stream.Snapshot(ctx)
	if err == nil && !now.Last.Fence.Equal(began.Last.Fence) {
		return fault.Permanentf("an erasure ran beside this rebuild, so the new tables may have its events; run that erasure again")
	}
	return err
}

// leftOut describes what the old tables have of other streams and programs, and the new ones lack.
func leftOut(changes audit.Changes, old stream.Snapshot) (lines []string) {
	if changes.Rows > 0 {
		lines = append(lines, fmt.Sprintf("%s that other streams or programs put into %s", counted(changes.Rows, "row"), old.FactsName()))
	}
	if n := changes.DeadLetters; n > 0 {
		lines = append(lines, fmt.Sprintf("%s that another program put into %s", counted(n, "open dead letter"), old.Letters.Name))
	}
	if n := changes.Untraced; n > 0 {
		lines = append(lines,
			fmt.Sprintf("the accepted deletes of up to %s rows, whose events cannot be told from others", humanize.Comma(n)))
	}
	return lines
}

// refusalOf returns nil if the sources give all that the old tables have.
func refusalOf(changes audit.Changes, old stream.Snapshot) error {
	lines := leftOut(changes, old)
	if lines == nil {
		return nil
	}
	return fault.Permanentf("nothing was rebuilt, since the new tables would lack %s; --sources-only goes on without them, "+
		"and your query engine can then bring them over, by key where streams dedupe", strings.Join(lines, ", and "))
}

// checkCompaction notices a topic that has dropped records from within its offsets.
func checkCompaction(run *driver.Run, of *ledger.State) (err error) {
	run.Stream.Peek(func(state *ledger.State) {
		for _, t := range sources.Logs(of) {
			if own := state.Tracks[t.Key]; own != nil && !run.Stream.Spec().IsDryRun() && own.Counts().Events < t.Counts().Events {
				err = errors.Join(err, fault.Permanentf("%s gave %d events, and once gave %d, as if it was compacted; --accept-gap accepts that",
					t.URI, own.Counts().Events, t.Counts().Events))
			}
		}
	})
	return err
}
