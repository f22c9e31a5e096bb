package lake

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// SnapshotID returns that of the current snapshot, or 0.
func (t *Table) SnapshotID() int64 {
	if s := t.CurrentSnapshot(); s != nil {
		return s.SnapshotID
	}
	return 0
}

// AppendedSince lists the data files with the rows that came after a snapshot, the oldest first.
// It reports false if rows may also have gone since, or that part of the history cannot be seen.
func (t *Table) AppendedSince(snapshotID int64) (tasks []Task, isAll bool, err error) {
	var appends []*table.Snapshot
	for s, id := t.CurrentSnapshot(), t.SnapshotID(); id != snapshotID; s = t.SnapshotByID(id) {
		if s == nil || s.Summary == nil || s.ParentSnapshotID == nil {
			return nil, false, nil
		}
		switch s.Summary.Operation {
		case table.OpAppend:
			appends = append(appends, s)
		case table.OpReplace:
		default:
			return nil, false, nil
		}
		id = *s.ParentSnapshotID
	}
	for _, s := range slices.Backward(appends) {
		manifests, err := s.Manifests(t.fs)
		if err != nil {
			return nil, false, err
		}
		for _, m := range manifests {
			if m.SnapshotID() != s.SnapshotID || !m.HasAddedFiles() {
				continue
			}
			entries, err := t.LiveEntries(m)
			if err != nil {
				return nil, false, err
			}
			for _, e := range entries {
				if e.Status() == iceberg.EntryStatusADDED {
					tasks = append(tasks, taskOf(e))
				}
			}
		}
	}
	return tasks, true, nil
}
