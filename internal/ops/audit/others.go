package audit

import (
	"context"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// Changes is what other streams and programs have done to a stream's tables, which its sources do not show.
type Changes struct {
	// Rows counts their facts, and DeadLetters their open dead letters that the stream has taken over.
	Rows, DeadLetters int64
	// Deleted has the events of accepted deletes that the stream's past lacks. Untraced counts the deletes whose events cannot be told.
	Deleted  *outcomes.Set
	Untraced int64
}

// FindChanges reads the sources only if the counts leave a doubt.
func FindChanges(ctx context.Context, run *driver.Run, m stream.Snapshot, in sources.Inputs) (Changes, error) {
	r := newReport(run)
	r.setSnapshot(m)
	if err := r.orDamage(r.checkTables(ctx)); err != nil {
		return Changes{}, err
	}
	if err := r.orDamage(r.eachLetter(ctx, outcomes.Columns(), func(*failure.DeadLetter) {})); err != nil {
		return Changes{}, err
	}
	added, missing := r.unaccepted()
	changes := Changes{
		Rows: r.otherRows() + added + r.openingRows, DeadLetters: r.adopted.DeadLetters,
		Deleted: outcomes.New(), Untraced: m.UntracedDeletes(),
	}
	// The counts do not say whose rows were deleted or erased.
	mayBeGone := changes.Rows > 0 && (m.Balance().Missing+r.Erased > 0 || missing > 0)
	if !m.IsSettled() || !mayBeGone && changes.Untraced == 0 {
		return changes, nil
	}
	deleted := outcomes.New()
	c, err := r.compare(ctx, in, deleted)
	if c == nil || err != nil {
		return changes, r.orDamage(err)
	}
	changes.Rows = min(changes.Rows, c.surplus)
	hasUnacceptedLoss := missing > 0 || r.moreLetters.DeadLetters < 0
	if changes.Untraced > 0 && (c.missingCount == 0 || c.knowsDeleted() && !hasUnacceptedLoss) {
		changes.Deleted, changes.Untraced = deleted, 0
	}
	return changes, nil
}

// knowsDeleted reports whether the events without a row are those whose rows were deleted, or are alike in all columns.
func (c *comparison) knowsDeleted() bool {
	if c.mayBeMispaired() {
		return false
	}
	isCertain := c.identity.IsExact && c.identity.Readings[0].Contract.Enrich == nil
	return isCertain || c.missingCount <= c.snapshot.UntracedDeletes()
}

// HasUntracedDeletes reports whether AcceptRows has accepted deletes to look for.
func (r *Report) HasUntracedDeletes() bool { return r.run != nil && r.snapshot.UntracedDeletes() > 0 }

// AcceptRows follows Accept and another quick audit. It notes the events without a row in the stream's past, so that
// no rebuild brings them back, and takes the rows without an event for another program's.
func (r *Report) AcceptRows(ctx context.Context, in sources.Inputs) error {
	deleted := outcomes.New()
	c, err := r.compare(ctx, in, deleted)
	if c == nil || err != nil || !c.knowsDeleted() {
		return r.orDamage(err)
	}
	if err := outcomes.StoreOf(r.run.Stream).Save(deleted); err != nil || !c.hasSeenAll() {
		return err
	}
	return r.snapshot.NoteTraced(ctx, c.surplus-r.adopted.Facts)
}
