package lake

import (
	"maps"
	"math"
	"time"

	"github.com/apache/iceberg-go/table"
)

// keptSnapshots is how many snapshots a commit leaves at least.
const keptSnapshots = 100

// ownFormatKey marks a table that is sluice's own state. No engine follows its snapshots, so it may keep fewer.
const ownFormatKey = "sluice.format-version"

// retention says which of a branch's snapshots stay: the latest few, and those after a time.
// Times are in milliseconds, since an age that stands for "for ever" overflows a time.Duration.
type retention struct {
	latest int
	after  int64
}

// of returns the retention of a branch, whose own values come first.
func (r retention) of(branch table.SnapshotRef) retention {
	if branch.MinSnapshotsToKeep != nil {
		r.latest = *branch.MinSnapshotsToKeep
	}
	if branch.MaxSnapshotAgeMs != nil {
		r.after = time.Now().UnixMilli() - *branch.MaxSnapshotAgeMs
	}
	return r
}

// retention returns what the table's properties ask for.
func (t *Table) retention() retention {
	properties := t.Properties()
	age := properties.GetInt(table.MaxSnapshotAgeMsKey, int(table.MaxSnapshotAgeMsDefault))
	return retention{latest: properties.GetInt(table.MinSnapshotsToKeepKey, 1), after: time.Now().UnixMilli() - int64(age)}
}

// SnapshotsKeptFrom is the time from which the table's properties want its snapshots kept.
func (t *Table) SnapshotsKeptFrom() time.Time { return time.UnixMilli(max(0, t.retention().after)) }

func (t *Table) mainRef() table.SnapshotRef {
	return maps.Collect(t.Metadata().Refs())[table.MainBranch]
}

// otherRefsStay keeps an expiry from taking a snapshot to which a tag or branch has been moved meanwhile.
func (t *Table) otherRefsStay() (requirements []table.Requirement) {
	for name, ref := range t.Metadata().Refs() {
		if name != table.MainBranch {
			requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
		}
	}
	return requirements
}

// expiry has the snapshots of a table, and what its refs say of them.
type expiry struct {
	snapshots []table.Snapshot
	// isKept is set for those that a ref keeps, and isOnMain for all of the main branch.
	isKept, isOnMain map[int64]bool
}

// expiryWith takes the retention of the main branch. A tag keeps its snapshot, and another branch
// all its history unless it has a retention of its own: that branch is another writer's to tidy.
func (t *Table) expiryWith(main retention) expiry {
	e := expiry{snapshots: t.Metadata().Snapshots(), isKept: map[int64]bool{}, isOnMain: map[int64]bool{}}
	byID := map[int64]*table.Snapshot{}
	for i := range e.snapshots {
		byID[e.snapshots[i].SnapshotID] = &e.snapshots[i]
	}
	for name, ref := range t.Metadata().Refs() {
		var kept retention
		switch {
		case name == table.MainBranch:
			kept = main
		case ref.SnapshotRefType == table.TagRef:
			e.isKept[ref.SnapshotID] = true
			continue
		case ref.MinSnapshotsToKeep != nil || ref.MaxSnapshotAgeMs != nil:
			kept = t.retention().of(ref)
		}
		for i, s := range table.AncestorsOf(ref.SnapshotID, func(id int64) *table.Snapshot { return byID[id] }) {
			if i < max(1, kept.latest) || s.TimestampMs > kept.after {
				e.isKept[s.SnapshotID] = true
			}
			if name == table.MainBranch {
				e.isOnMain[s.SnapshotID] = true
			}
		}
	}
	return e
}

// list returns the snapshots that no ref keeps. One that is off the main branch, such as a staged one, must also be from before a time.
func (e expiry) list(before int64) (ids []int64) {
	for _, s := range e.snapshots {
		if !e.isKept[s.SnapshotID] && (e.isOnMain[s.SnapshotID] || s.TimestampMs <= before) {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}

// Expirable lists the snapshots from before a time that the table does not keep by their number.
// Where the main branch has a number or an age of its own, that comes first.
func (t *Table) Expirable(before time.Time) []int64 {
	if !t.MayDelete() {
		return nil
	}
	asked := retention{latest: t.retention().latest, after: before.UnixMilli()}
	return t.expiryWith(asked.of(t.mainRef())).list(asked.after)
}

// Older lists the snapshots from before a time, but for the latest few and those that a tag or another branch keeps.
// It overrides the retention of the main branch, as an erasure must.
func (t *Table) Older(before time.Time, latest int) []int64 {
	if !t.MayDelete() {
		return nil
	}
	return t.expiryWith(retention{latest: latest, after: before.UnixMilli()}).list(before.UnixMilli())
}

// expiredByCommit lists the snapshots to drop with the next commit, so that metadata does not grow with every one. Their files stay.
// Only sluice's own go before their time, and only if neither the main branch nor the table names an age.
func (t *Table) expiredByCommit() (ids []int64) {
	main, byTable := t.mainRef(), t.retention()
	kept := byTable.of(main)
	if t.Properties()[ownFormatKey] == "" {
		kept.latest = max(kept.latest, keptSnapshots)
	}
	kept.latest-- // the commit adds one
	if len(t.Metadata().Snapshots()) <= kept.latest || !t.MayDelete() {
		return nil
	}
	if main.MaxSnapshotAgeMs != nil || t.Properties()[table.MaxSnapshotAgeMsKey] != "" {
		return t.expiryWith(kept).list(byTable.after)
	}
	e := t.expiryWith(retention{latest: kept.latest, after: math.MaxInt64})
	for _, s := range e.snapshots {
		isOurs := s.Summary != nil && s.Summary.Properties[engineKey] == engineName
		if !e.isKept[s.SnapshotID] && (isOurs && e.isOnMain[s.SnapshotID] || s.TimestampMs <= byTable.after) {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}
