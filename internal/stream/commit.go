package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// receiptLife is how long a receipt is good. Orphan cleanup spares files for longer.
const receiptLife = 24 * time.Hour

// filesPerEntry keeps an entry, which lists its files, to a few megabytes however large the job.
const filesPerEntry = 5000

// entryShare returns how many of units go into the next entry.
func entryShare(units []*unit) (n int) {
	for files := 0; n < len(units) && files < filesPerEntry; n++ {
		files += len(units[n].newFiles()) + len(units[n].rewritten)
	}
	return n
}

// CommitUnits lands the units whose receipts are complete, and that the ledger still lacks.
func CommitUnits(ctx context.Context, spec Spec, receipts []Receipt) batch.Report {
	units, report := unitsOf(receipts)
	s, err := Attach(ctx, spec)
	units = slices.DeleteFunc(units, func(u *unit) bool {
		if err != nil || spec.IsDryRun() {
			return false
		}
		problem := u.checkRows(s.Contract.Tables.DeadLetters)
		if problem != nil {
			report.Add(batch.Report{Dropped: 1, Error: fault.From(problem)})
		}
		return problem != nil
	})
	for err == nil && len(units) > 0 {
		n := entryShare(units)
		landed := s.commit(ctx, spec.Command, units[:n])
		s.noteDrift(ctx, landed.Drift)
		report.Add(landed)
		units, err = units[n:], landed.Err()
	}
	report.Add(batch.Report{Dropped: len(units), Error: fault.From(err)})
	return report
}

// commit lands units in one entry. The command, which may be nil, goes into the stream's history.
func (s *Stream) commit(ctx context.Context, command []string, units []*unit) batch.Report {
	landed, isSuperseded, err := units, false, error(nil)
	began := time.Now()
	if err = s.checkFailureRate(units); err != nil {
		landed = nil
	} else if !s.spec.IsDryRun() && len(units) > 0 {
		result := s.commitInGroup(ctx, command, units)
		landed, isSuperseded, err = result.landed, result.isSuperseded, result.err
	}
	report := batch.Report{Error: fault.From(err), CommitTime: time.Since(began), IsSuperseded: isSuperseded}
	for _, u := range units {
		for _, comparison := range u.comparisons {
			comparison.Close()
		}
		if slices.Contains(landed, u) {
			report.Add(u.report)
		} else { // its tables have changed all the same
			report.Changes = append(report.Changes, u.report.Changes...)
			report.Dropped++
		}
	}
	return report
}

func (s *Stream) checkFailureRate(units []*unit) error {
	var sum batch.Report
	for _, u := range units {
		sum.Add(u.report)
	}
	if limit := s.spec.MaxFailureRate; limit != nil && float64(sum.DeadLetters) > *limit*float64(sum.Events) {
		return fault.Checkf("%d of %d events (%.3g%%) would be dead letters, which is over --max-failure-rate, so they were not committed; most have %.200s",
			sum.DeadLetters, sum.Events, 100*float64(sum.DeadLetters)/float64(sum.Events), sum.LargestGroups()[0].Message)
	}
	return nil
}

// committer is one commit, through all its tries.
type committer struct {
	*Stream
	command []string
	units   []*unit
	// drafts has the units of each entry that was sent. Any may have arrived, whatever the answer was.
	drafts       map[string][]*unit
	landed       []*unit
	decided      bool
	hasStoodDown bool
	// hasPeers is set if other streams dedupe in one of its fact tables.
	hasPeers bool
}

// tables names those that the units have rows for.
func (c *committer) tables() (names []string) {
	for _, u := range c.units {
		names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(u.tables)), maps.Keys(u.swaps))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *committer) try(ctx context.Context) error {
	err := c.settle(ctx, c.tables)
	for _, id := range c.ledger.Last.IDs {
		if units, ours := c.drafts[id]; ours {
			c.landed, c.decided = units, true
		}
	}
	if c.hasStoodDown = c.isSuperseded(); err != nil || c.decided || c.hasStoodDown {
		return err
	}
	began := time.Now()
	// A table may have been upgraded under this run, and an entry once decided must be applied.
	for _, name := range append(c.tables(), c.Contract.Tables.DeadLetters) {
		t := c.lastSeen(name)
		if t == nil {
			return growth.Dropped(name)
		} else if err := t.CheckWritable(); err != nil {
			return err
		}
	}
	if err := c.orderWithPeers(ctx); err != nil {
		return err
	}
	draft, admitted, err := c.draft(ctx)
	if err != nil {
		return c.orReload(ctx, c.letters(), err)
	}
	if len(draft.Ranges) == 0 && !draft.Changes.HasSwaps() && draft.Fence.IsZero() && !c.takesOver() {
		c.landed = admitted
		return nil
	}
	if err := c.keepContract(&draft); err != nil {
		return err
	}
	c.drafts[draft.ID], c.lastDraft = admitted, draft.ID
	if err := c.ledger.Append(ctx, draft); err != nil {
		c.yieldToPeers(ctx, time.Since(began))
		return c.orReload(ctx, c.ledger.Table, err)
	}
	return errReload
}

// draft makes the next entry of the units that may go into it.
func (c *committer) draft(ctx context.Context) (d ledger.Draft, admitted []*unit, err error) {
	d = ledger.Draft{ID: rand.Text()[:16], Began: time.Now(), Changes: ledger.Changes{}}
	for _, name := range []string{c.Contract.Tables.Facts, c.Contract.Tables.DeadLetters} { // routes' tables are listed once they get rows
		if t := c.lastSeen(name); t != nil {
			d.Changes.Add(c.roleOf(name), t.UUID(), nil)
		}
	}
	swaps, err := c.newSwapCheck(ctx, c.units)
	if err != nil {
		return d, nil, err
	}
	admission := c.ledger.Admission()
	checks := []conflictCheck{
		c.lacksFiles,
		func(_ context.Context, u *unit, _ *ledger.Draft) (bool, error) {
			return u.began.Before(c.ledger.Last.Fence) || !swaps.allows(u) || !admission.Admit(&u.claim), nil
		},
		c.hasLostItsFiles,
		c.isOvertaken,
		c.hasDuplicates,
	}
	for _, u := range c.units {
		if u.report.Events > 0 {
			d.Writer = c.spec.Writer
		}
		hasConflict, err := anyConflict(ctx, checks, u, &d)
		if err != nil {
			return d, nil, err
		}
		if !hasConflict {
			swaps.take(u)
			c.add(&d, u)
			admitted = append(admitted, u)
		}
	}
	d.Outbox = c.nextOutbox(admitted)
	return d, admitted, swaps.discardSuperseded(ctx, &d)
}

// add puts a unit into an entry.
func (c *committer) add(d *ledger.Draft, u *unit) {
	if u.began.Before(d.Began) {
		d.Began = u.began
	}
	for name, t := range u.tables {
		d.Changes.Add(c.roleOf(name), t.UUID, t.Files)
	}
	if u.report.Facts > 0 || u.report.Events > 0 {
		d.Version = c.Contract.Version()
	}
	d.Fence = cmp.Or(d.Fence, u.fence)
	if u.swaps != nil {
		c.addBackfill(d, u)
	}
	if len(u.claim.Replaces) > 0 {
		addSwap(d, u)
	} else {
		d.Failures.Add(batch.Report{Groups: u.report.Groups, Types: u.report.Types})
	}
	if c.command != nil {
		d.Action = cmp.Or(d.Action, &ledger.Action{Run: c.spec.Run, Command: c.command})
		d.Action.Add(u.report.Counts)
		d.Action.Failed += u.report.Failed
		d.Action.Held += u.report.Held
	}
	for _, r := range u.claim.Ranges {
		if c.ledger.Changes(&r) {
			d.Ranges = append(d.Ranges, r)
		}
	}
}

func addSwap(d *ledger.Draft, u *unit) {
	swap := ledger.Swap{Old: u.claim.Replaces, New: u.rewritten, Removes: u.claim.Removed != batch.Counts{}, SameRows: u.claim.SameRows}
	d.Changes.Swap(ledger.DeadLetters, swap)
	d.Removed.Add(u.claim.Removed)
	d.Amended.Add(u.report.Counts)
	d.Amended.Add(batch.Counts{Events: u.claim.Adopted, DeadLetters: u.claim.Adopted})
}
