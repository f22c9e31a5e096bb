package stream

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/entity"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// conflictCheck reports whether a unit must stay out of the entry that is being drafted. Such a unit is planned again.
type conflictCheck func(context.Context, *unit, *ledger.Draft) (bool, error)

func anyConflict(ctx context.Context, checks []conflictCheck, u *unit, d *ledger.Draft) (bool, error) {
	for _, check := range checks {
		if hasConflict, err := check(ctx, u, d); hasConflict || err != nil {
			return hasConflict, err
		}
	}
	return false, nil
}

// lacksFiles reports whether a unit's files cannot be trusted to be there.
func (c *committer) lacksFiles(_ context.Context, u *unit, _ *ledger.Draft) (bool, error) {
	if time.Since(u.began) > receiptLife {
		return true, nil
	}
	err := checkFiles(c.letters.Load(), u.rewritten)
	for _, t := range c.targets {
		err = errors.Join(err, checkFiles(t.Load(), u.files[t.role]))
	}
	if errors.Is(err, fs.ErrNotExist) {
		slog.Warn("a data file went missing before its commit, so its unit is read again", "error", err)
		return true, nil
	}
	return false, err
}

// isOvertaken reports whether a fact that came after a unit was judged is as late as one of the unit's.
func (c *committer) isOvertaken(ctx context.Context, u *unit, _ *ledger.Draft) (overtaken bool, err error) {
	facts := c.facts.Load()
	if u.claim.Judged == nil || *u.claim.Judged == facts.Sequence() || len(u.files[ledger.Facts]) == 0 {
		return false, nil
	}
	added, err := facts.AddedSince(*u.claim.Judged)
	if err != nil {
		return false, err
	}
	own, err := facts.TasksOf(u.files[ledger.Facts])
	if err != nil {
		return false, err
	}
	return entity.NewEntities(c.Contract).Overtakes(ctx, facts, added, own)
}

func (u *unit) hasDedupedFacts() bool { return u.deduped != nil && len(u.files[ledger.Facts]) > 0 }

// hasDuplicates reports whether a fact of a unit is the duplicate of one that came after it was judged, or goes into the same entry.
func (c *committer) hasDuplicates(ctx context.Context, u *unit, d *ledger.Draft) (bool, error) {
	facts, beside := c.facts.Load(), d.Changes[ledger.Facts].Add
	if !u.hasDedupedFacts() || *u.deduped >= facts.Sequence() && len(beside) == 0 {
		return false, nil
	}
	added, err1 := facts.AddedSince(*u.deduped)
	admitted, err2 := facts.TasksOf(beside)
	own, err3 := facts.TasksOf(u.files[ledger.Facts])
	if err := errors.Join(err1, err2, err3); err != nil {
		return false, err
	}
	comparison := u.comparison
	if comparison == nil {
		comparison = dedupe.NewKeys(c.Contract).NewComparison(own)
	}
	if c.hasPeers { // the next try must be quick, or a peer that commits often would always come between
		u.comparison = comparison
	}
	return comparison.Clashes(ctx, facts, append(added, admitted...))
}
