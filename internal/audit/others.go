package audit

import (
	"context"

	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// Changes is what other streams and programs have done to a stream's tables, which its sources do not show.
type Changes struct {
	// Rows counts their facts, and DeadLetters their open dead letters that the stream has taken over.
	Rows, DeadLetters int64
	// Deleted has the events of accepted deletes that the stream's past lacks. Untraced counts the deletes whose events cannot be told.
	Deleted  *past.Past
	Untraced int64
}

// FindChanges reads the sources only if the counts leave a doubt.
func FindChanges(ctx context.Context, j *job.Job, m icebergio.Moment, in job.Inputs) (Changes, error) {
	r := newReport(j)
	r.setMoment(m)
	if err := r.orDamage(r.checkTables(ctx)); err != nil {
		return Changes{}, err
	}
	if err := r.orDamage(r.eachLetter(ctx, past.Columns(), func(*failure.Letter) {})); err != nil {
		return Changes{}, err
	}
	changes := Changes{
		Rows: r.otherRows() + max(0, r.moreFacts) + r.openingRows, DeadLetters: r.adopted.DeadLetters,
		Deleted: past.New(), Untraced: m.UntracedDeletes(),
	}
	// The counts do not say whose rows were deleted or erased.
	mayBeGone := changes.Rows > 0 && (m.Balance().Missing+r.Erased > 0 || r.moreFacts < 0)
	if !m.IsSettled() || !mayBeGone && changes.Untraced == 0 {
		return changes, nil
	}
	deleted := past.New()
	c, err := r.compare(ctx, in, deleted)
	if c == nil || err != nil {
		return changes, r.orDamage(err)
	}
	changes.Rows = min(changes.Rows, c.surplus)
	hasUnacceptedLoss := r.moreFacts < 0 || r.moreLetters.DeadLetters < 0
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
	return isCertain || c.missingCount <= c.moment.UntracedDeletes()
}

// HasUntracedDeletes reports whether AcceptRows has accepted deletes to look for.
func (r *Report) HasUntracedDeletes() bool { return r.job != nil && r.moment.UntracedDeletes() > 0 }

// AcceptRows follows Accept and another quick audit. It notes the events without a row in the stream's past, so that
// no rebuild brings them back, and takes the rows without an event for another program's.
func (r *Report) AcceptRows(ctx context.Context, in job.Inputs) error {
	deleted := past.New()
	c, err := r.compare(ctx, in, deleted)
	if c == nil || err != nil || !c.knowsDeleted() {
		return r.orDamage(err)
	}
	if err := past.StoreOf(r.job.Stream).Save(ctx, deleted); err != nil || !c.hasSeenAll() {
		return err
	}
	return r.moment.NoteTraced(ctx, c.surplus-r.adopted.Facts)
}
