package lake

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

const (
	// mergeFanIn manifests of like size become one. So a file's entry is rewritten a
	// few times in its life, where Iceberg's own merge rewrites them all every 100 commits.
	mergeFanIn = 8
	// fullManifest is the number of files from which a manifest is merged no more.
	fullManifest = 4096
)

// Manifests lists the manifests of the current snapshot.
func (t *Table) Manifests() ([]iceberg.ManifestFile, error) {
	snapshot := t.CurrentSnapshot()
	if snapshot == nil {
		return nil, nil
	}
	return snapshot.Manifests(t.fs)
}

// LiveEntries reads the entries of a manifest whose files are in the table.
func (t *Table) LiveEntries(m iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	var entries []iceberg.ManifestEntry
	for entry, err := range m.Entries(t.fs, true) {
		if err != nil {
			return nil, fmt.Errorf("cannot read the manifest %s: %w", m.FilePath(), err)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// manifestSet builds the manifests of one new snapshot.
type manifestSet struct {
	table      *Table
	snapshotID int64
	manifests  []iceberg.ManifestFile
	removed    []iceberg.DataFile
	// keptDeletes, if not nil, has the only delete files that stay, and no manifest is to list a file that has left the table.
	keptDeletes map[string]bool
	// droppedDeletes are the others.
	droppedDeletes []iceberg.DataFile
}

func liveFiles(m iceberg.ManifestFile) int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }

// inherit takes over the parent's manifests, less the files to remove.
func (s *manifestSet) inherit(remove []string) error {
	inherited, err := s.table.Manifests()
	if err != nil {
		return err
	}
	doomed := map[string]bool{}
	for _, path := range remove {
		doomed[path] = true
	}
	isDoomed := func(e iceberg.ManifestEntry) bool { return doomed[e.DataFile().FilePath()] }
	for _, m := range inherited {
		if !m.HasAddedFiles() && !m.HasExistingFiles() {
			continue
		}
		if s.keptDeletes != nil && m.ManifestContent() == iceberg.ManifestContentDeletes {
			if err := s.inheritDeletes(m); err != nil {
				return err
			}
			continue
		}
		var entries []iceberg.ManifestEntry
		mustForget := s.keptDeletes != nil && m.DeletedDataFiles() > 0
		if mustForget || len(s.removed) < len(doomed) && m.ManifestContent() == iceberg.ManifestContentData {
			if entries, err = s.table.LiveEntries(m); err != nil {
				return err
			}
		}
		if !mustForget && !slices.ContainsFunc(entries, isDoomed) {
			s.manifests = append(s.manifests, m)
			continue
		}
		err = s.write(int(m.PartitionSpecID()), entries, func(w *iceberg.ManifestWriter, e iceberg.ManifestEntry) error {
			if !isDoomed(e) {
				return w.Existing(e)
			}
			s.removed = append(s.removed, e.DataFile())
			return w.Delete(e)
		})
		if err != nil {
			return err
		}
	}
	if len(s.removed) != len(doomed) {
		return fmt.Errorf("%d of the files to replace are not in %s", len(doomed)-len(s.removed), s.table.Name)
	}
	return nil
}

// merge joins inherited manifests of one content, one spec and like size, once there are enough of them.
func (s *manifestSet) merge() error {
	type tier struct {
		specID, size int
		content      iceberg.ManifestContent
	}
	tiers := map[tier][]iceberg.ManifestFile{}
	for _, m := range s.manifests {
		if n := liveFiles(m); m.SnapshotID() != s.snapshotID && n < fullManifest {
			key := tier{int(m.PartitionSpecID()), (bits.Len(uint(n)) - 1) / 3, m.ManifestContent()}
			tiers[key] = append(tiers[key], m)
		}
	}
	for key, members := range tiers {
		if len(members) < mergeFanIn {
			continue
		}
		var entries []iceberg.ManifestEntry
		for _, m := range members {
			live, err := s.table.LiveEntries(m)
			if err != nil {
				return err
			}
			entries = append(entries, live...)
		}
		s.manifests = slices.DeleteFunc(s.manifests, func(m iceberg.ManifestFile) bool { return slices.Contains(members, m) })
		if err := s.write(key.specID, entries, (*iceberg.ManifestWriter).Existing); err != nil {
			return err
		}
	}
	return nil
}

// add takes data files, or delete files.
func (s *manifestSet) add(files []iceberg.DataFile) error {
	bySpec := map[int][]iceberg.ManifestEntry{}
	for _, f := range files {
		bySpec[int(f.SpecID())] = append(bySpec[int(f.SpecID())],
			iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.snapshotID, nil, nil, f))
	}
	for specID, entries := range bySpec {
		for some := range slices.Chunk(entries, fullManifest) { // removing a file rewrites its whole manifest
			if err := s.write(specID, some, (*iceberg.ManifestWriter).Add); err != nil {
				return err
			}
		}
	}
	return nil
}

// withEmptyBounds mends a manifest whose least or greatest partition value is
// empty text. iceberg-go would list that bound as null, and readers would then
// take the manifest for one of nulls alone, and leave it out of filtered scans.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries, isMended := m.Partitions(), false
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound, isMended = []byte{}, true
			}
		}
	}
	if !isMended {
		return m
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Content(m.ManifestContent()).KeyMetadata(m.KeyMetadata()).Partitions(summaries).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}

// write adds a manifest of entries, each written by put.
func (s *manifestSet) write(
	specID int, entries []iceberg.ManifestEntry, put func(*iceberg.ManifestWriter, iceberg.ManifestEntry) error,
) error {
	spec, err := s.table.spec(specID)
	if err != nil {
		return err
	}
	kind := iceberg.ManifestContentData
	if entries[0].DataFile().ContentType() != iceberg.EntryContentData {
		kind = iceberg.ManifestContentDeletes
	}
	var content bytes.Buffer
	w, err := iceberg.NewManifestWriter(formatVersion, &content, spec,
		s.table.schemaFor(spec), s.snapshotID, iceberg.WithManifestWriterContent(kind))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := put(w, entry); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	path := fmt.Sprintf("%s/%s-m0.avro", metadataFolder(s.table.Metadata()), uuid.New())
	manifest, err := w.ToManifestFile(path, int64(content.Len()), iceberg.WithManifestFileContent(kind))
	if err != nil {
		return err
	}
	s.manifests = slices.Insert(s.manifests, 0, manifest)
	return s.table.fs.WriteFile(path, content.Bytes())
}
