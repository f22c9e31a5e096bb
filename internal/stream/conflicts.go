package stream

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/entity"
	"github.com/sluice/sluice/internal/stream/growth"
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
	err := checkFiles(c.letters(), u.rewritten)
	names := slices.Collect(maps.Keys(u.tables))
	if slices.ContainsFunc(names, func(name string) bool { return c.lastSeen(name).UUID() != u.tables[name].UUID }) {
		c.forWriters.Clear() // a table was dropped and made anew
		return true, nil
	}
	errs := growth.SideBySide(len(names), func(i int) error { return checkFiles(c.lastSeen(names[i]), u.tables[names[i]].Files) })
	err = errors.Join(append(errs, err)...)
	if errors.Is(err, fs.ErrNotExist) {
		slog.Warn("a data file went missing before its commit, so its unit is read again", "error", err)
		return true, nil
	}
	return false, err
}

// isOvertaken reports whether a fact that came after a unit was judged is as late as one of the unit's.
func (c *committer) isOvertaken(ctx context.Context, u *unit, _ *ledger.Draft) (bool, error) {
	for name, judged := range u.claim.Judged {
		facts, files := c.lastSeen(name), u.tables[name].Files
		if len(files) == 0 || judged == facts.Sequence() {
			continue
		}
		added, err1 := facts.AddedSince(judged)
		own, err2 := facts.TasksOf(files)
		if err := cmp.Or(err1, err2); err != nil {
			return false, err
		}
		if overtaken, err := entity.NewEntities(c.Contract.ForTable(name)).Overtakes(ctx, facts, added, own); overtaken || err != nil {
			return overtaken, err
		}
	}
	return false, nil
}

func (u *unit) hasDedupedFacts(table string) bool {
	_, isDeduped := u.deduped[table]
	return isDeduped && len(u.tables[table].Files) > 0
}

// hasDuplicates reports whether a fact of a unit is the duplicate of one that came after it was judged, or goes into the same entry.
func (c *committer) hasDuplicates(ctx context.Context, u *unit, d *ledger.Draft) (bool, error) {
	for name := range u.deduped {
		if clashes, err := c.hasDuplicatesIn(ctx, name, u, d.Changes[c.roleOf(name)].Add); clashes || err != nil {
			return clashes, err
		}
	}
	return false, nil
}

func (c *committer) hasDuplicatesIn(ctx context.Context, name string, u *unit, beside []lake.DataFile) (bool, error) {
	facts := c.lastSeen(name)
	if !u.hasDedupedFacts(name) || u.deduped[name] >= facts.Sequence() && len(beside) == 0 {
		return false, nil
	}
	added, err1 := facts.AddedSince(u.deduped[name])
	admitted, err2 := facts.TasksOf(beside)
	own, err3 := facts.TasksOf(u.tables[name].Files)
	if err := errors.Join(err1, err2, err3); err != nil {
		return false, err
	}
	comparison := u.comparisons[name]
	if comparison == nil {
		comparison = dedupe.NewKeys(c.Contract.ForTable(name)).NewComparison(own)
	}
	if c.hasPeers || u.comparisons[name] != nil { // the next try must be quick, or a peer that commits often would always come between
		u.comparisons[name] = comparison
	} else {
		defer comparison.Close()
	}
	return comparison.Clashes(ctx, facts, append(added, admitted...))
}
