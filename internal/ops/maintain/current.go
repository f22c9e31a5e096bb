package maintain

import (
	"context"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/current"
)

// foldCurrent updates the current states before snapshots expire that they still need, and folds their deletes in.
func (u *upkeep) foldCurrent(ctx context.Context, m stream.Snapshot) error {
	if err := u.stream.UpdateCurrent(ctx); err != nil && fault.ClassOf(err) == fault.Outage {
		return err
	} else if err != nil {
		u.Notes = append(u.Notes, strings.Split(err.Error(), "\n")...) // one for each table
	}
	how := current.Fully
	if u.IsRoutine {
		how = current.Routinely
	}
	tables, err := u.currentTables(ctx, m)
	for i := 0; i < len(tables) && err == nil && !u.dryRun; i++ {
		var merged, written int
		if merged, written, err = current.Fold(ctx, tables[i], how); err == nil {
			u.Merged, u.Written = u.Merged+merged, u.Written+written
		}
	}
	return err
}

func (u *upkeep) currentTables(ctx context.Context, m stream.Snapshot) (tables []*lake.Table, err error) {
	states, err := u.stream.CurrentStates(ctx, m)
	for _, s := range states {
		if s.Found != nil {
			tables = append(tables, s.Found)
		}
	}
	return tables, err
}
