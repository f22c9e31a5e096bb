package lake

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// This file removes what a table's metadata and folders still say of files that have left it: partition values and bounds.

// Forget commits a snapshot of the same rows, whose manifests list no deleted file and no delete file that applies to nothing.
func (t *Table) Forget(ctx context.Context) error {
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, task := range tasks {
		for _, uri := range Deletes(task) {
			kept[uri] = true
		}
	}
	return t.Commit(ctx, Change{SameRows: true, KeptDeletes: kept})
}

func (s *manifestSet) inheritDeletes(m iceberg.ManifestFile) error {
	entries, err := s.table.LiveEntries(m)
	if err != nil {
		return err
	}
	var kept []iceberg.ManifestEntry
	for _, e := range entries {
		if s.keptDeletes[e.DataFile().FilePath()] {
			kept = append(kept, e)
		} else {
			s.droppedDeletes = append(s.droppedDeletes, e.DataFile())
		}
	}
	switch {
	case len(kept) == len(entries) && m.DeletedDataFiles() == 0:
		s.manifests = append(s.manifests, m)
	case kept != nil:
		return s.write(int(m.PartitionSpecID()), kept, (*iceberg.ManifestWriter).Existing)
	}
	return nil
}

// Descriptions lists the files in the table's metadata folder, and the manifests and manifest lists that its snapshots have elsewhere.
func (t *Table) Descriptions() ([]Stored, error) {
	files, err := List(t.fs, strings.TrimSuffix(t.Location(), "/")+"/metadata")
	if err != nil {
		return nil, err
	}
	isListed := map[string]bool{}
	for _, f := range files {
		isListed[path.Base(f.URI)] = true
	}
	for _, s := range t.Metadata().Snapshots() {
		if isListed[path.Base(s.ManifestList)] {
			continue
		}
		manifests, err := s.Manifests(t.fs)
		if err != nil {
			return nil, err
		}
		files = append(files, Stored{URI: s.ManifestList})
		for _, m := range manifests {
			if name := path.Base(m.FilePath()); !isListed[name] {
				files, isListed[name] = append(files, Stored{URI: m.FilePath(), Size: m.Length()}), true
			}
		}
	}
	return files, nil
}

// Outdated returns the descriptions that the table does not need, and that describe a file which is gone or doomed.
// A rival's commit that is under way names no such file. The manifest lists come first.
func (t *Table) Outdated(descriptions []Stored, needs map[string]bool, doomed []Stored) (outdated []Stored, err error) {
	foreign, err := t.Foreign(descriptions)
	if err != nil {
		return nil, err
	}
	verdicts := map[string]bool{}
	for _, f := range doomed {
		verdicts[path.Base(f.URI)] = true
	}
	isGone := func(uri string) bool {
		name := path.Base(uri)
		if _, isKnown := verdicts[name]; !isKnown && !needs[name] && foreign == "" { // another table's manifests list its deleted files
			_, err := Size(t.fs, uri)
			verdicts[name] = errors.Is(err, fs.ErrNotExist)
		}
		return verdicts[name]
	}
	var manifests, lists []Stored
	for _, f := range descriptions {
		switch name := path.Base(f.URI); {
		case needs[name] || !strings.HasSuffix(name, ".avro"):
		case strings.HasPrefix(name, "snap-"):
			lists = append(lists, f)
		case t.describes(f, isGone):
			manifests, verdicts[name] = append(manifests, f), true
		}
	}
	lists = slices.DeleteFunc(lists, func(f Stored) bool { return !t.lists(f, isGone) })
	return append(lists, manifests...), nil
}

// describes reports whether a manifest, which need not be in a snapshot, has an entry for one of some files.
func (t *Table) describes(manifest Stored, is func(uri string) bool) bool {
	content, _ := ReadFile(t.fs, manifest.URI) // upkeep may have been first
	for _, kind := range []iceberg.ManifestContent{iceberg.ManifestContentData, iceberg.ManifestContentDeletes} {
		m := iceberg.NewManifestFile(formatVersion, manifest.URI, manifest.Size, 0, 0).SequenceNum(0, 0).Content(kind).Build()
		if entries, err := iceberg.ReadManifest(m, bytes.NewReader(content), false); err == nil {
			return slices.ContainsFunc(entries, func(e iceberg.ManifestEntry) bool { return is(e.DataFile().FilePath()) })
		}
	}
	return false // it is torn, or none
}

func (t *Table) lists(list Stored, is func(uri string) bool) bool {
	content, _ := ReadFile(t.fs, list.URI) // upkeep may have been first
	manifests, _ := iceberg.ReadManifestList(bytes.NewReader(content))
	return slices.ContainsFunc(manifests, func(m iceberg.ManifestFile) bool { return is(m.FilePath()) })
}

// DeleteEmptyFolders removes some of the table's local folders, by their paths within its data folder, if no data file is in them.
func (t *Table) DeleteEmptyFolders(is func(path string) bool) error {
	root := locationsOf(t.Location(), t.Properties()).folder
	if !IsLocal(root) {
		return nil
	}
	root = LocalPath(root)
	var doomed []string
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && is(filepath.ToSlash(strings.TrimPrefix(name, root))) && (entry.IsDir() || isStrayChecksum(name)) {
			doomed = append(doomed, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	for _, name := range slices.Backward(doomed) {
		_ = os.Remove(name) // a folder that is in use stays
	}
	return err
}

// isStrayChecksum knows the .NAME.crc that Hadoop writes beside a file, once that is gone.
func isStrayChecksum(name string) bool {
	folder, base := filepath.Split(name)
	of, isChecksum := strings.CutSuffix(strings.TrimPrefix(base, "."), ".crc")
	_, err := os.Stat(folder + of)
	return isChecksum && errors.Is(err, fs.ErrNotExist)
}
