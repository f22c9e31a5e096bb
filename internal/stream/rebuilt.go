package stream

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// The roles that the properties with RelativePrefix give the other ledger.
const originalRole, rebuildRole = "original", "rebuild"

// deletesAtRebuildPrefix and the name of a rebuild's ledger make a property of its original. It has the accepted deletes so far.
const deletesAtRebuildPrefix = "sluice.deletes-at-rebuild."

// Relatives has the role of each ledger that is a rebuild of the stream's, or its original.
func (m Snapshot) Relatives() map[string]string {
	roles := map[string]string{}
	for key, role := range m.Ledger.Properties() {
		if name, isRelative := strings.CutPrefix(key, RelativePrefix); isRelative {
			roles[name] = role
		}
	}
	return roles
}

// NoteRebuild records in the stream's ledger that another is being made from it.
func (m Snapshot) NoteRebuild(ctx context.Context, ledger string) error {
	return m.Ledger.SetProperties(ctx, iceberg.Properties{
		RelativePrefix + ledger:         rebuildRole,
		deletesAtRebuildPrefix + ledger: strconv.FormatInt(m.AcceptedDeletes(), 10),
	})
}

// HasDeletesSinceRebuild reports whether an audit has accepted any since NoteRebuild.
func (m Snapshot) HasDeletesSinceRebuild(ledger string) bool {
	return m.AcceptedDeletes() > int64(m.Ledger.Properties().GetInt(deletesAtRebuildPrefix+ledger, 0))
}

// IsStuck reports whether the last entry can never be finished, since a table has been upgraded to a format that sluice does not write.
func (m Snapshot) IsStuck() bool {
	return slices.ContainsFunc(m.Tables(), func(t *lake.Table) bool { return t.CheckWritable() != nil })
}

// LetterFiles lists the files of the dead-letter table, and those that the last entry has yet to add.
func (m Snapshot) LetterFiles(ctx context.Context) ([]lake.Task, error) {
	tasks, err := m.Letters.Tasks(ctx, nil)
	if err != nil || markerOf(m.Ledger, m.Letters).Entry == m.Last.Changes[ledger.DeadLetters].Latest {
		return tasks, err
	}
	pending, err := m.Letters.TasksOf(m.Last.Changes[ledger.DeadLetters].Files())
	return append(tasks, pending...), err
}
