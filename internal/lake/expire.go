package lake

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// MayDelete is false for a table that shares its files with another.
func (t *Table) MayDelete() bool { return t.Properties().GetBool("gc.enabled", true) }

func removals(ids []int64) (updates []table.Update) {
	for _, id := range ids { // older REST catalogs take only one at a time
		updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
	}
	return updates
}

// Expire drops snapshots from the metadata. Their files stay.
// iceberg-go's ExpireSnapshots goes by age alone and drops old tags.
// A commit expires only sluice's own snapshots, and an erasure all but one.
func (t *Table) Expire(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	return t.commit(ctx, removals(ids), t.otherRefsStay()...)
}

// Latest returns the table's current version.
func (t *Table) Latest(ctx context.Context) (*Table, error) { return t.lake.Load(ctx, t.Name) }

// Reach returns the last parts of the names of all files that the table needs, but for some snapshots.
// Engines spell the rest in different ways, and a name that stands twice only keeps a file too many.
func (t *Table) Reach(without []int64) (map[string]bool, error) {
	metadata := t.Metadata()
	names := map[string]bool{path.Base(t.MetadataLocation()): true, versionHint: true}
	for earlier := range metadata.PreviousFiles() {
		names[path.Base(earlier.MetadataFile)] = true
	}
	for statistics := range metadata.Statistics() {
		names[path.Base(statistics.StatisticsPath)] = true
	}
	for statistics := range metadata.PartitionStatistics() {
		names[path.Base(statistics.StatisticsPath)] = true
	}
	read := map[string]bool{}
	for _, s := range metadata.Snapshots() {
		if slices.Contains(without, s.SnapshotID) {
			continue
		}
		manifests, err := s.Manifests(t.fs)
		names[path.Base(s.ManifestList)] = true
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			if read[m.FilePath()] {
				continue
			}
			entries, err := t.LiveEntries(m)
			names[path.Base(m.FilePath())], read[m.FilePath()] = true, true
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				names[path.Base(e.DataFile().FilePath())] = true
			}
		}
	}
	return names, nil
}

// Stored lists the files in the table's own folders for data and metadata. Other tables may share a folder that it names in a property.
func (t *Table) Stored() (data, metadata []Stored, err error) {
	location := strings.TrimSuffix(t.Location(), "/")
	if data, err = List(t.fs, location+"/data"); err == nil {
		metadata, err = List(t.fs, location+"/metadata")
	}
	return data, metadata, err
}

// EverLive lists the Parquet data files of all the table's snapshots, wherever they are.
func (t *Table) EverLive() (files []Stored, err error) {
	seen := map[string]bool{}
	for _, s := range t.Metadata().Snapshots() {
		manifests, err := s.Manifests(t.fs)
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			if seen[m.FilePath()] || m.ManifestContent() != iceberg.ManifestContentData {
				continue
			}
			entries, err := t.LiveEntries(m)
			seen[m.FilePath()] = true
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				if f := e.DataFile(); !seen[f.FilePath()] && f.FileFormat() == iceberg.ParquetFile {
					files, seen[f.FilePath()] = append(files, Stored{URI: f.FilePath(), Size: f.FileSizeBytes()}), true
				}
			}
		}
	}
	return files, nil
}

// tableUUID returns the UUID in the start of a metadata file, or "" if that has none.
func tableUUID(head []byte) (id string) {
	keys := json.NewDecoder(bytes.NewReader(head))
	for key, err := keys.Token(); err == nil; key, err = keys.Token() {
		if key == "table-uuid" && keys.Decode(&id) == nil {
			return id
		}
		if key != json.Delim('{') && keys.Decode(new(json.RawMessage)) != nil {
			break
		}
	}
	return ""
}

// Foreign returns one of a folder's metadata files that is another table's, or "". A table that is renamed stays
// in its folder, and the next of its old name moves in: then a file that this one does not name may still be needed.
func (t *Table) Foreign(metadata []Stored) (uri string, err error) {
	if t.lake.catalog.CatalogType() == catalog.Hadoop { // where the folder is the table
		return "", nil
	}
	own := map[string]bool{path.Base(t.MetadataLocation()): true}
	for earlier := range t.Metadata().PreviousFiles() {
		own[path.Base(earlier.MetadataFile)] = true
	}
	for _, f := range metadata {
		if own[path.Base(f.URI)] || !strings.HasSuffix(strings.TrimSuffix(f.URI, ".gz"), ".metadata.json") {
			continue
		}
		head, err := t.headOf(f.URI)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		} else if id := tableUUID(head); id != "" && !strings.EqualFold(id, t.UUID()) {
			return f.URI, nil
		}
	}
	return "", nil
}

func (t *Table) headOf(uri string) ([]byte, error) {
	file, err := t.fs.Open(uri)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 64<<10))
	if plain, notGzip := gzip.NewReader(bytes.NewReader(head)); notGzip == nil {
		head, _ = io.ReadAll(plain) // it was cut short
	}
	return head, err
}

// RolledBackPast reports whether the table's history leads around a snapshot
// that was once current. It is false if that part of the history has expired.
func (t *Table) RolledBackPast(snapshotID, sequenceNumber int64) bool {
	s := t.CurrentSnapshot()
	for s != nil && s.SequenceNumber > sequenceNumber {
		if s.ParentSnapshotID == nil {
			return false
		}
		if s = t.SnapshotByID(*s.ParentSnapshotID); s == nil {
			return false
		}
	}
	return s == nil || s.SnapshotID != snapshotID
}
