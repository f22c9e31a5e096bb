package erase

import (
	"context"
	"path"
	"slices"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
)

// fromCurrent has each current state made again from the facts that are left, and deletes all its earlier files.
// It goes by whether the facts have ever had an erasure, since a second run finds nothing more in them.
func (e *erasure) fromCurrent(ctx context.Context, m stream.Snapshot) error {
	if e.dryRun || !m.HasTables() {
		return nil
	}
	if err := e.stream.UpdateCurrent(ctx); err != nil {
		return err
	}
	states, err := e.stream.CurrentStates(ctx, m)
	for _, s := range states {
		facts := m.Table(s.Contract.Tables.Facts)
		if s.Found == nil || facts.Properties().GetInt(stream.ErasedRowsKey, 0) == 0 {
			continue
		}
		if err := e.purgeCurrent(ctx, s.Found); err != nil {
			return err
		}
	}
	return err
}

func (e *erasure) purgeCurrent(ctx context.Context, t *lake.Table) error {
	files, err := e.filesOf(ctx, t)
	if err != nil {
		return err
	}
	live, err := namesIn(ctx, t)
	if files = slices.DeleteFunc(files, func(f lake.Stored) bool { return live[path.Base(f.URI)] }); err != nil || len(files) == 0 {
		return err
	}
	if err := e.purgeTable(ctx, t, files); err != nil || !t.MayDelete() {
		return err
	}
	return t.DeleteEmptyFolders(func(folder string) bool { return e.subject.namesFolder(t, folder) })
}
