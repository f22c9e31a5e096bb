package lake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/base/fault"
)

// Change is the content of one snapshot.
type Change struct {
	Add    []DataFile
	Remove []string
	// SameRows says that Add holds the rows of Remove, only in other files.
	SameRows bool
	// AddDeletes are position delete files. KeptDeletes, if not nil, has the only earlier delete files that stay.
	AddDeletes  []iceberg.DataFile
	KeptDeletes map[string]bool
	// Summary is added to the snapshot's summary.
	Summary iceberg.Properties
	// Properties, if set, gives table properties to set in the same commit.
	Properties func(*table.Snapshot) iceberg.Properties
}

const (
	// engineKey marks the snapshots that sluice made.
	engineKey, engineName = "engine-name", "sluice"
)

// Commit adds a snapshot, on the condition that this version's is still the
// table's current one. It never retries: whether the change is still right on
// top of another is for the caller to say. After an error the snapshot may be
// there all the same.
func (t *Table) Commit(ctx context.Context, change Change) error {
	if err := t.CheckWritable(); err != nil {
		return err
	}
	snapshot, err := t.writeSnapshot(change)
	if err != nil {
		return fmt.Errorf("cannot write a snapshot of %s: %w", t.Name, err)
	}
	main := t.mainRef()
	updates := []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef,
			orUnset(main.MaxRefAgeMs), orUnset(main.MaxSnapshotAgeMs), orUnset(main.MinSnapshotsToKeep)),
	}
	if change.Properties != nil {
		updates = append(updates, table.NewSetPropertiesUpdate(change.Properties(snapshot)))
	}
	requirements := []table.Requirement{table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID)}
	if expired := t.expiredByCommit(); expired != nil {
		updates, requirements = append(updates, removals(expired)...), append(requirements, t.otherRefsStay()...)
	}
	if err := t.commit(ctx, updates, requirements...); err != nil {
		return err
	}
	if t.lake.catalog.CatalogType() == catalog.Hadoop {
		return t.readBack(ctx, snapshot.SnapshotID)
	}
	return nil
}

// SetProperties sets table properties, whatever has been committed since this version.
func (t *Table) SetProperties(ctx context.Context, properties iceberg.Properties) error {
	for {
		now, err := t.lake.Load(ctx, t.Name)
		if err != nil {
			return err
		}
		err = now.commit(ctx, []table.Update{table.NewSetPropertiesUpdate(properties)}, table.AssertTableUUID(t.Metadata().TableUUID()))
		if !errors.Is(err, table.ErrCommitFailed) || now.UUID() != t.UUID() {
			return err
		}
	}
}

// orUnset gives 0, which is left out of a request. A REST catalog refuses the -1 that iceberg-go documents.
func orUnset[N int | int64](n *N) N {
	if n == nil {
		return 0
	}
	return *n
}

func (t *Table) readBack(ctx context.Context, snapshotID int64) error {
	now, err := t.lake.Load(ctx, t.Name)
	if err == nil && now.SnapshotByID(snapshotID) == nil {
		err = fmt.Errorf("the catalog acknowledged a commit to %s that is not there", t.Name)
	}
	return err
}

func (t *Table) commit(ctx context.Context, updates []table.Update, requirements ...table.Requirement) error {
	before := t.Metadata()
	after, _, err := t.lake.catalog.CommitTable(ctx, t.Identifier(),
		append(requirements, table.AssertTableUUID(before.TableUUID())), updates)
	if errors.Is(err, rest.ErrBadRequest) {
		return fault.Permanentf("the catalog refuses a commit to %s: %w", t.Name, err)
	} else if err != nil {
		return fmt.Errorf("cannot commit to %s: %w", t.Name, err)
	}
	// A Hadoop catalog takes a deleted version's name for free, and a REST catalog tidies up by itself.
	if kind := t.lake.catalog.CatalogType(); kind == catalog.Hadoop || kind == catalog.REST ||
		!after.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return nil
	}
	kept := map[string]bool{}
	for entry := range after.PreviousFiles() {
		kept[entry.MetadataFile] = true
	}
	for entry := range before.PreviousFiles() {
		if !kept[entry.MetadataFile] {
			_ = t.fs.Remove(entry.MetadataFile) // a rival may have been first, and a leftover does no harm
		}
	}
	return nil
}

func (t *Table) writeSnapshot(change Change) (*table.Snapshot, error) {
	metadata := t.Metadata()
	snapshot := &table.Snapshot{
		SnapshotID:     rand.Int64(),
		SequenceNumber: metadata.LastSequenceNumber() + 1,
		// Iceberg refuses a snapshot from before the table's last change, which a rival's clock may have dated.
		TimestampMs: max(time.Now().UnixMilli(), metadata.LastUpdatedMillis()),
		SchemaID:    new(t.Schema().ID),
	}
	parent := t.CurrentSnapshot()
	if parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	set := manifestSet{table: t, snapshotID: snapshot.SnapshotID, keptDeletes: change.KeptDeletes}
	if err := set.inherit(change.Remove); err != nil {
		return nil, err
	}
	if err := set.merge(); err != nil {
		return nil, err
	}
	added, err := t.describe(change.Add)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(set.add(added), set.add(change.AddDeletes)); err != nil {
		return nil, err
	}
	for i, m := range set.manifests {
		set.manifests[i] = withEmptyBounds(m)
	}
	var list bytes.Buffer
	err = iceberg.WriteManifestList(formatVersion, &list, snapshot.SnapshotID,
		snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, set.manifests)
	if err != nil {
		return nil, err
	}
	snapshot.ManifestList = fmt.Sprintf("%s/snap-%d-0-%s.avro", metadataFolder(metadata), snapshot.SnapshotID, uuid.New())
	snapshot.Summary = summarize(parent, change, set.removed, set.droppedDeletes)
	return snapshot, t.fs.WriteFile(snapshot.ManifestList, list.Bytes())
}

func summarize(parent *table.Snapshot, change Change, removed, droppedDeletes []iceberg.DataFile) *table.Summary {
	summary := &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{engineKey: engineName}}
	switch {
	case len(removed) == 0 && change.KeptDeletes == nil && change.AddDeletes == nil:
	case change.SameRows:
		summary.Operation = table.OpReplace
	case len(change.Add) == 0:
		summary.Operation = table.OpDelete
	default:
		summary.Operation = table.OpOverwrite
	}
	var addedSize, removedSize, removedRows int64
	for _, f := range change.Add {
		addedSize += f.Size
	}
	for _, f := range removed {
		removedSize, removedRows = removedSize+f.FileSizeBytes(), removedRows+f.Count()
	}
	var addedDeletes int64
	for _, f := range change.AddDeletes {
		addedSize, addedDeletes = addedSize+f.FileSizeBytes(), addedDeletes+f.Count()
	}
	deleted := map[iceberg.ManifestEntryContent]int64{}
	for _, f := range droppedDeletes {
		removedSize += f.FileSizeBytes()
		deleted[f.ContentType()] += f.Count()
	}
	tally := func(what, removedKey string, added, removed int64) {
		if added > 0 {
			summary.Properties["added-"+what] = strconv.FormatInt(added, 10)
		}
		if removed > 0 {
			summary.Properties[removedKey+"-"+what] = strconv.FormatInt(removed, 10)
		}
		if before, known := totalOf(parent, what); known {
			summary.Properties["total-"+what] = strconv.FormatInt(before+added-removed, 10)
		}
	}
	tally("data-files", "deleted", int64(len(change.Add)), int64(len(removed)))
	tally("records", "deleted", Rows(change.Add), removedRows)
	tally("files-size", "removed", addedSize, removedSize)
	tally("delete-files", "removed", int64(len(change.AddDeletes)), int64(len(droppedDeletes)))
	tally("position-deletes", "removed", addedDeletes, deleted[iceberg.EntryContentPosDeletes])
	tally("equality-deletes", "removed", 0, deleted[iceberg.EntryContentEqDeletes])
	maps.Copy(summary.Properties, change.Summary)
	return summary
}

func totalOf(snapshot *table.Snapshot, what string) (total int64, known bool) {
	if snapshot == nil {
		return 0, true
	}
	if snapshot.Summary == nil {
		return 0, false
	}
	total, err := strconv.ParseInt(snapshot.Summary.Properties["total-"+what], 10, 64)
	return total, err == nil
}
