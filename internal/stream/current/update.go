package current

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"reflect"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake"
)

// indexState says of which facts the index has all winners. It may have those of later ones too.
type indexState struct {
	Definition string   `json:"definition"`
	Facts      int64    `json:"facts_snapshot"`
	Truncate   *version `json:"truncate"`
}

// update is one commit to a current table.
type update struct {
	election
	*contents
	before, after marker
	change        lake.Change
}

// update brings a table from its marker to the view's facts. With the zero marker, it replaces all rows.
func (v *view) update(ctx context.Context, t *lake.Table, index *Index, before marker) (err error) {
	if before.Definition != "" && before.Facts == v.facts.SnapshotID() {
		return nil
	}
	u := &update{election: election{view: v}, before: before, after: before}
	u.after.Definition, u.after.Facts, u.after.Offsets = v.definition, v.facts.SnapshotID(), maps.Clone(before.Offsets)
	if u.shelf, err = index.shelf(t.Name); err != nil {
		return err
	}
	if u.contents, err = index.contentsOf(ctx, t); err != nil {
		return err
	}
	// A table without facts has no snapshot to go on from.
	if before.Facts == 0 {
		err = u.electAll(ctx)
	} else {
		err = u.electNew(ctx)
	}
	if err == nil {
		err = u.writeRows(ctx)
	}
	if err == nil {
		err = u.commit(ctx)
	}
	if err != nil {
		return err
	}
	if err := u.prepareNext(ctx, index); err != nil || before.Facts != 0 {
		return err
	}
	return u.shelf.compact(ctx) // a look-up then reads one block, and not one for each flush
}

func (u *update) electAll(ctx context.Context) (err error) {
	if u.tasks, err = u.allFacts(ctx, u.after.Facts); err != nil {
		return err
	}
	if u.after.Truncate, err = u.lastTruncate(ctx, u.tasks); err != nil {
		return err
	}
	u.change.KeptDeletes = map[string]bool{}
	for _, task := range u.data {
		u.change.Remove = append(u.change.Remove, task.File.FilePath())
	}
	if err := u.shelf.clear(ctx); err != nil {
		return err
	}
	return u.elect(ctx)
}

func (u *update) electNew(ctx context.Context) (err error) {
	var isAll bool
	switch u.tasks, isAll, err = u.facts.AppendedSince(u.before.Facts); {
	case err != nil:
		return err
	case !isAll:
		return startOver("facts were deleted, or the snapshots since its last update have expired")
	case u.hasEqualities:
		return startOver("another engine has written equality deletes")
	case len(u.tasks) == 0: // the facts were only compacted
		return u.catchUp(ctx)
	}
	if err := u.catchUp(ctx); err != nil {
		return err
	}
	if err := u.locate(ctx, u.shelf, u.Key); err != nil {
		return err
	}
	outdated := lake.Positions{}
	u.replace = func(locations cursor, k key) error {
		item, err := locations.get(k)
		if at, isLive := u.rowAt(item); isLive {
			outdated.Add(u.data[at.file].File.FilePath(), at.row)
		}
		return err
	}
	if err := u.elect(ctx); err != nil {
		return err
	}
	u.change.AddDeletes, err = u.writeDeletes(outdated)
	return err
}

// catchUp gives the index the winners of the facts that rivals have applied or, if it is lost or of no more use, of all.
func (u *update) catchUp(ctx context.Context) error {
	item, err := u.shelf.get(stateItem, key{})
	var state indexState
	if err != nil || json.Unmarshal(item, &state) == nil && state.Facts == u.before.Facts && u.isOf(state) {
		return err
	}
	e, isAll := election{view: u.view, shelf: u.shelf, truncate: u.before.Truncate}, false
	if u.isOf(state) {
		e.tasks, isAll, err = u.facts.AppendedSince(state.Facts)
	}
	if err == nil && !isAll {
		if err = u.shelf.clear(ctx); err == nil {
			e.tasks, err = u.allFacts(ctx, u.after.Facts)
		}
	}
	if err != nil {
		return err
	}
	return e.run(ctx)
}

func (u *update) isOf(state indexState) bool {
	return state.Definition == u.definition && reflect.DeepEqual(state.Truncate, u.before.Truncate)
}

func (u *update) elect(ctx context.Context) error {
	watch := mirrorWatch{view: u.view, before: &u.before.mirrorState, after: &u.after.mirrorState, isAll: u.before.Facts == 0}
	if u.truncate = u.after.Truncate; u.isMirror {
		u.see = watch.see
	}
	if err := u.run(ctx); err != nil {
		return err
	}
	return watch.verdict()
}

func (u *update) writeRows(ctx context.Context) error {
	w, err := u.table.NewWriter(u.layout)
	if err != nil {
		return err
	}
	defer w.Abort()
	m := u.newMender(u.after.Facts, w.Append)
	if u.before.Facts != 0 {
		m.earlier = u.contents
	}
	if err := u.eachElected(ctx, m, w.Append); err != nil {
		return err
	}
	if m.lacking > 0 {
		slog.WarnContext(ctx, fmt.Sprintf("%d large values of %s are in no change that has landed, and are null until one is",
			m.lacking, u.Table.Table))
	}
	u.after.await(m.awaited)
	u.change.Add, err = w.Close()
	return err
}

func (u *update) commit(ctx context.Context) error {
	u.change.Properties = func(snapshot *table.Snapshot) iceberg.Properties {
		u.after.Snapshot, u.after.Sequence = snapshot.SnapshotID, snapshot.SequenceNumber
		text, _ := json.Marshal(u.after) // it holds only texts and numbers
		return iceberg.Properties{markerKey: string(text)}
	}
	if u.change.Remove == nil && u.deletes == nil { // engines that follow appends need not stop at the first
		u.change.KeptDeletes = nil
	}
	// Also if the commit fails, the index has these winners.
	state, _ := json.Marshal(indexState{u.definition, u.after.Facts, u.after.Truncate}) // the same
	if err := cmp.Or(u.shelf.put(stateItem, key{}, state), u.shelf.flush()); err != nil {
		return err
	}
	return u.table.Commit(ctx, u.change)
}

// prepareNext does what the next update would otherwise have to, so that a commit costs what its own changes do.
func (u *update) prepareNext(ctx context.Context, index *Index) error {
	t, err := u.table.Latest(ctx)
	if err != nil {
		return err
	}
	c, err := index.contentsOf(ctx, t)
	if err != nil {
		return err
	}
	if merged, _, err := c.fold(ctx, AfterCommit); err != nil || merged > 0 { // the next update locates the copies
		return ignoreRace(ctx, t, err)
	}
	return c.locate(ctx, u.shelf, u.Key)
}

// ignoreRace returns nil for the error of a commit that a rival has come before.
func ignoreRace(ctx context.Context, t *lake.Table, err error) error {
	if err == nil {
		return nil
	}
	if now, _ := t.Latest(ctx); now != nil && now.MetadataLocation() != t.MetadataLocation() {
		return nil
	}
	return err
}
