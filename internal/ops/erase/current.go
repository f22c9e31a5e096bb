package erase

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
)

// fromCurrent has each current state made again from the facts that are left, and deletes all its earlier files.
// It goes by whether the facts have ever had an erasure, since a second run finds nothing more in them.
// A table that cannot be updated fails the erasure only at its end.
func (e *erasure) fromCurrent(ctx context.Context, m stream.Snapshot) error {
	for _, facts := range m.Facts {
		if e.dryRun || facts.Properties().GetInt(stream.ErasedRowsKey, 0) == 0 {
			continue
		}
		states, failed := e.stream.UpdateRecorded(ctx, facts)
		e.failedStates = errors.Join(e.failedStates, failed)
		for _, s := range states {
			if err := e.purgeCurrent(ctx, s.Found); err != nil {
				return err
			}
			isKey := func(w wanted) bool { return slices.Equal(s.Key, []string{w.field.Name}) }
			if e.rows.Facts > 0 && !slices.ContainsFunc(e.subject.columns, isKey) {
				e.unreachablef("a key's earlier state that did not match, which %s now shows; to take all its states, erase by %s too",
					s.Found.Name, strings.Join(s.Key, " and "))
			}
		}
	}
	return nil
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
	return t.DeleteEmptyFolders(func(folder string) bool { return strings.Contains(folder, "=") }) // any of a partition's
}
