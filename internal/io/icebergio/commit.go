package icebergio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// receiptLife is how long a receipt is good. Orphan cleanup spares files for longer.
const receiptLife = 24 * time.Hour

// filesPerEntry keeps an entry, which lists its files, to a few megabytes however large the job.
const filesPerEntry = 5000

// entryShare returns how many of units go into the next entry.
func entryShare(units []*unit) (n int) {
	for files := 0; n < len(units) && files < filesPerEntry; n++ {
		files += len(units[n].facts) + len(units[n].letters) + len(units[n].rewritten)
	}
	return n
}

// commit lands, in one entry, those of units that the ledger still lacks.
func (s *Stream) commit(ctx context.Context, units []*unit) batch.Report {
	landed, err := units, error(nil)
	began := time.Now()
	if err = s.checkFailureRate(units); err != nil {
		landed = nil
	} else if !s.Sink.DryRun && len(units) > 0 {
		c := committer{Stream: s, units: units, drafts: map[string][]*unit{}}
		err = s.locked(ctx, func() error { return c.try(ctx) })
		landed = c.landed
	}
	report := batch.Report{Dropped: len(units) - len(landed), Error: fault.From(err), CommitTime: time.Since(began)}
	for _, u := range landed {
		report.Add(u.report)
	}
	return report
}

func (s *Stream) checkFailureRate(units []*unit) error {
	var sum batch.Report
	for _, u := range units {
		sum.Add(u.report)
	}
	if limit := s.Sink.MaxFailureRate; limit != nil && float64(sum.DeadLetters) > *limit*float64(sum.Events) {
		return fault.Checkf("%d of %d events (%.3g%%) would be dead letters, which is over --max-failure-rate, so they were not committed; most have %.200s",
			sum.DeadLetters, sum.Events, 100*float64(sum.DeadLetters)/float64(sum.Events), sum.LargestGroups()[0].Message)
	}
	return nil
}

// committer is one commit, through all its tries.
type committer struct {
	*Stream
	units []*unit
	// drafts has the units of each entry that was sent. Any may have arrived, whatever the answer was.
	drafts  map[string][]*unit
	landed  []*unit
	decided bool
	// hasPeers is set if other streams dedupe in the fact table.
	hasPeers bool
}

func (c *committer) try(ctx context.Context) error {
	err := c.settle(ctx)
	for _, id := range c.ledger.Last.IDs {
		if units, ours := c.drafts[id]; ours {
			c.landed, c.decided = units, true
		}
	}
	if err != nil || c.decided || c.isSuperseded() {
		return err
	}
	began := time.Now()
	if err := c.joinPeers(ctx); err != nil {
		return err
	}
	if err := c.fencePeers(ctx); err != nil {
		return err
	}
	// A table may have been upgraded under this run, and an entry once decided must be applied.
	if err := cmp.Or(c.facts.Load().CheckWritable(), c.letters.Load().CheckWritable()); err != nil {
		return err
	}
	draft, admitted, err := c.draft(ctx)
	if err != nil {
		return c.orMoved(ctx, c.letters.Load(), err)
	}
	if len(draft.Ranges)+len(draft.DeadLetters.Swaps) == 0 && draft.Fence.IsZero() && !c.takesOver() {
		c.landed = admitted
		return nil
	}
	if err := c.keepContract(ctx, &draft); err != nil {
		return err
	}
	c.drafts[draft.ID], c.lastDraft = admitted, draft.ID
	if err := c.ledger.Append(ctx, draft); err != nil {
		c.yieldToPeers(ctx, time.Since(began))
		return c.orMoved(ctx, c.ledger.Table, err)
	}
	return errMoved
}

// draft makes the next entry of the units that may go into it.
func (c *committer) draft(ctx context.Context) (d ledger.Draft, admitted []*unit, err error) {
	facts, letters := c.facts.Load(), c.letters.Load()
	d = ledger.Draft{ID: rand.Text()[:16], Began: time.Now(), Facts: ledger.Change{UUID: facts.UUID()}, DeadLetters: ledger.Change{UUID: letters.UUID()}}
	swaps, err := c.newSwapCheck(ctx, c.units)
	if err != nil {
		return d, nil, err
	}
	admission := c.ledger.Admission()
	for _, u := range c.units {
		if u.report.Events > 0 {
			d.Writer = c.Sink.Writer
		}
		if intact, err := u.isIntact(facts, letters); err != nil {
			return d, nil, err
		} else if !intact || u.began.Before(c.ledger.Last.Fence) || !swaps.allows(u) || !admission.Admit(&u.claim) {
			continue
		}
		isOutdated, err := c.isOvertaken(ctx, facts, u)
		if err == nil && !isOutdated {
			isOutdated, err = c.hasDuplicates(ctx, facts, u, d.Facts.Add)
		}
		if err != nil {
			return d, nil, err
		} else if isOutdated {
			continue
		}
		swaps.take(u)
		if u.began.Before(d.Began) {
			d.Began = u.began
		}
		admitted = append(admitted, u)
		d.Facts.Add, d.DeadLetters.Add = append(d.Facts.Add, u.facts...), append(d.DeadLetters.Add, u.letters...)
		if u.report.Facts > 0 || u.report.Events > 0 {
			d.Version = c.Contract.Version()
		}
		if d.Fence = cmp.Or(d.Fence, u.fence); len(u.claim.Replaces) > 0 {
			addSwap(&d, u)
		} else {
			d.Failures.Add(batch.Report{Groups: u.report.Groups, Types: u.report.Types})
		}
		if c.Sink.Command != nil {
			d.Action = cmp.Or(d.Action, &ledger.Action{Run: c.Sink.Run, Command: c.Sink.Command})
			d.Action.Add(u.report.Counts)
			d.Action.Failed, d.Action.Held = d.Action.Failed+u.report.Failed, d.Action.Held+u.report.Held
		}
		for _, r := range u.claim.Ranges {
			if c.ledger.Changes(&r) {
				d.Ranges = append(d.Ranges, r)
			}
		}
	}
	d.Outbox = c.nextOutbox(admitted)
	return d, admitted, swaps.discardSuperseded(ctx, &d)
}

func addSwap(d *ledger.Draft, u *unit) {
	swap := ledger.Swap{Old: u.claim.Replaces, New: u.rewritten, Removes: u.claim.Removed != batch.Counts{}, SameRows: u.claim.SameRows}
	d.DeadLetters.Swaps = append(d.DeadLetters.Swaps, swap)
	d.Removed.Add(u.claim.Removed)
	d.Amended.Add(u.report.Counts)
	d.Amended.Add(batch.Counts{Events: u.claim.Adopted, DeadLetters: u.claim.Adopted})
}

// isIntact reports whether the unit's files can be trusted to be there.
func (u *unit) isIntact(facts, letters *lake.Table) (bool, error) {
	if time.Since(u.began) > receiptLife {
		return false, nil
	}
	err := errors.Join(checkFiles(facts, u.facts), checkFiles(letters, slices.Concat(u.letters, u.rewritten)))
	if errors.Is(err, fs.ErrNotExist) {
		slog.Warn("a data file went missing before its commit, so its unit is read again", "error", err)
		return false, nil
	}
	return err == nil, err
}
