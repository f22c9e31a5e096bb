package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

// FormatVersionKey is the table property that holds a ledger's format version.
const FormatVersionKey = "sluice.format-version"

const (
	// checkpointEvery entries, unless the state is so large that writing it out would cost more than reading them.
	checkpointEvery    = 16
	checkpointLatest   = 256
	rowsPerFileRead    = 200
	rememberedIDs      = 32
	rememberedVersions = 8
)

// ErrDamaged is within the error for a ledger that another program has changed.
var ErrDamaged = errors.New("damaged")

// Ledger reads and extends one ledger table. It is not safe for concurrent use.
type Ledger struct {
	*State
	// Table is the version that State was read from.
	Table *lake.Table

	// read is the data files that State has taken in.
	read      map[string]bool
	manifests map[string][]iceberg.DataFile
}

// New returns a Ledger that has read nothing.
func New() *Ledger { return &Ledger{State: NewState()} }

// Properties returns the table properties of a new ledger.
func Properties() iceberg.Properties {
	return iceberg.Properties{FormatVersionKey: strconv.Itoa(FormatVersion), "history.expire.min-snapshots-to-keep": "10"}
}

// Stamped returns properties to set on a ledger, with the format version if it has an older one.
func Stamped(t *lake.Table, properties iceberg.Properties) iceberg.Properties {
	stamped := iceberg.Properties{}
	maps.Copy(stamped, properties)
	if t.Properties().GetInt(FormatVersionKey, 0) < FormatVersion {
		stamped[FormatVersionKey] = strconv.Itoa(FormatVersion)
	}
	return stamped
}

// Read brings the state up to a version of the table. It reads only files that are new to it.
func (l *Ledger) Read(ctx context.Context, t *lake.Table) error {
	if l.Table != nil && l.Table.MetadataLocation() == t.MetadataLocation() {
		l.Table = t // which may have newer credentials
		return nil
	}
	if err := checkVersion(t); err != nil {
		return err
	}
	files, err := l.liveFiles(t)
	if err != nil {
		return err
	}
	state, read := l.State, l.read
	for path := range read {
		if files[path] == nil { // a checkpoint, or another engine's compaction
			state, read = NewState(), nil
			break
		}
	}
	var rows []row
	for path, file := range files {
		if read[path] {
			continue
		}
		err := t.Read(ctx, lake.Task{
			File: file, Length: file.FileSizeBytes(),
		}, lake.Query{Fields: schemas.Ledger().Fields}, func(b *lake.Batch) error {
			err := b.Load()
			for i := 0; i < b.Len && err == nil; i++ {
				rows = append(rows, rowAt(b.Vectors, i))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.entry, b.entry), a.ordinal-b.ordinal) })
	if err := state.apply(rows); err != nil {
		*l = *New()
		return fault.Permanentf("the ledger %s is %w (%w); roll it back to a snapshot that sluice made", t.Name, ErrDamaged, err)
	}
	l.State, l.Table, l.read = state, t, map[string]bool{}
	for path := range files {
		l.read[path] = true
	}
	return nil
}

func checkVersion(t *lake.Table) error {
	switch version := t.Properties().GetInt(FormatVersionKey, 0); {
	case version == 0:
		return fault.Usagef("the table %s is not a sluice ledger; give the stream another name", t.Name)
	case version > FormatVersion:
		return fault.Permanentf("the ledger %s has format version %d, and this sluice reads up to %d; upgrade sluice",
			t.Name, version, FormatVersion)
	}
	return nil
}

func (l *Ledger) liveFiles(t *lake.Table) (map[string]iceberg.DataFile, error) {
	manifests, err := t.Manifests()
	if err != nil {
		return nil, err
	}
	files, listed := map[string]iceberg.DataFile{}, map[string][]iceberg.DataFile{}
	for _, m := range manifests {
		inManifest, known := l.manifests[m.FilePath()]
		if !known && (m.HasAddedFiles() || m.HasExistingFiles()) {
			if m.ManifestContent() != iceberg.ManifestContentData {
				return nil, fault.Permanentf(
					"the ledger %s is %w, as rows were deleted from it; roll it back to a snapshot that sluice made", t.Name, ErrDamaged)
			}
			entries, err := t.LiveEntries(m)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				inManifest = append(inManifest, e.DataFile())
			}
		}
		listed[m.FilePath()] = inManifest
		for _, f := range inManifest {
			files[f.FilePath()] = f
		}
	}
	l.manifests = listed
	return files, nil
}

// Draft is the next entry.
type Draft struct {
	ID     string
	Ranges []Range
	// Amended counts what was done to dead letters.
	Amended batch.Counts
	Changes Changes
	Outbox  []OutboxItem
	// Began is when the first of its units was begun.
	Began time.Time
	// Action is the replay or discard that it is a part of, with that part's counts.
	Action *Action
	// Failures has the groups and types of its ranges' dead letters.
	Failures batch.Report
	// Removed and Fence are added to those of the last entry. Version is the contract's, if it lands events.
	Removed batch.Counts
	Fence   time.Time
	Version string
	Writer  Writer
	// Dropped has the tables that the ledger is to forget, and Properties is set on the ledger with the entry.
	Dropped    []Role
	Properties iceberg.Properties
}

// Append writes the next entry, on the condition that the ledger still ends
// where State does. The state itself changes only with the next Read.
func (l *Ledger) Append(ctx context.Context, d Draft) error {
	last := &l.Last
	entry := Entry{
		Number: last.Number + 1, Time: time.Now(), Outbox: d.Outbox,
		IDs:     append(slices.Clone(last.IDs[max(0, len(last.IDs)+1-rememberedIDs):]), d.ID),
		Changes: d.Changes.after(last.Changes, last.Number+1),
	}
	entry.Began, entry.Writer = cmp.Or(last.Began, d.Began.UTC()), later(last.Writer, d.Writer)
	entry.Removed, entry.Fence, entry.Versions = last.Removed, cmp.Or(d.Fence, last.Fence), last.Versions
	entry.Removed.Add(d.Removed)
	entry.DroppedFacts = last.DroppedFacts
	for _, role := range d.Dropped {
		entry.DroppedFacts += l.FactsIn(role)
		delete(entry.Changes, role)
	}
	if d.Version != "" {
		others := slices.DeleteFunc(slices.Clone(last.Versions), func(v string) bool { return v == d.Version })
		entry.Versions = slices.Concat(others[max(0, len(others)+1-rememberedVersions):], []string{d.Version})
	}
	var rows []row
	var history History
	change := lake.Change{Summary: iceberg.Properties{"sluice.entry": strconv.FormatInt(entry.Number, 10)}}
	if properties := Stamped(l.Table, d.Properties); len(properties) > 0 {
		change.Properties = func(*table.Snapshot) iceberg.Properties { return properties }
	}
	// An erasure's fence is a checkpoint, since older entries have the bounds of their files' columns.
	if n := len(l.read); n >= checkpointLatest || !d.Fence.IsZero() || n >= checkpointEvery && n*rowsPerFileRead >= len(l.Tracks) {
		rows, change.Remove = l.checkpointRows(), slices.Collect(maps.Keys(l.read))
		d.Amended.Add(l.Amended)
		history.add(l.History)
	}
	for _, r := range d.Ranges {
		detail := rangeDetail{File: r.File, Losses: r.Losses, Expired: r.Expired, Partition: r.Partition}
		if r.IsStart {
			detail.First = r.End
		}
		rows = append(rows, newRow(rangeKind, r, detail))
	}
	history.add(d.history(entry.Time))
	rows = append(rows, newRow(historyKind, Range{}, history), newRow(commitKind, Range{Counts: d.Amended}, entry))

	vectors := column.ForFields(schemas.Ledger().Fields)
	for i := range rows {
		rows[i].entry, rows[i].ordinal, rows[i].time = entry.Number, i, entry.Time
		rows[i].appendTo(vectors)
	}
	w, err := l.Table.NewWriter(schemas.Ledger())
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := w.Append(vectors, len(rows)); err != nil {
		return err
	}
	if change.Add, err = w.Close(); err != nil {
		return err
	}
	return l.Table.Commit(ctx, change)
}
