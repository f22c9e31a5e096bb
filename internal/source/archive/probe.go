package archive

import (
	"fmt"
	"io/fs"
	"path"

	"github.com/sluice/sluice/internal/lake"
)

// probeBytes is enough to need a block of a full disk.
const probeBytes = 4096

// Probe writes a small file to the archive, finds it in a listing, and removes it. It waits for a write that has stalled.
func (w *Writer) Probe() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isProven = false
	return w.prove()
}

// prove probes the archive unless that has been done. Segments are found by listing, so one that no listing shows would never land.
func (w *Writer) prove() error {
	if w.isProven {
		return nil
	}
	uri := w.folder + "/" + w.Name + "/probe" + lake.DraftSuffix
	defer func() {
		_ = w.storage.Remove(uri) // a receiver need not have the right to, and no listing takes it for a segment
		if w.isOnDisk() {
			removeWithFolder(uri)
		}
	}()
	if err := w.storage.WriteFile(uri, make([]byte, probeBytes)); err != nil {
		return fmt.Errorf("cannot write to the archive: %w", err)
	}
	const advice = "allow listing there, or give a --warehouse that allows it"
	isListed, err := w.isListed(path.Base(uri))
	if err != nil {
		return fmt.Errorf("cannot list the archive, so nothing in it could land: %w; %s", err, advice)
	}
	if !isListed {
		return fmt.Errorf("a listing of %s lacks a file that was just written, so nothing there could land; %s", w.folder, advice)
	}
	w.isProven = true
	return nil
}

// isListed looks for a file in the Writer's own folder. On a disk it gets there as a plan does, from the archive's.
func (w *Writer) isListed(name string) (isListed bool, err error) {
	root := w.folder
	if !w.isOnDisk() {
		root += "/" + w.Name
	}
	isRoot := true
	err = w.storage.WalkDir(root, func(found string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isOthers := !isRoot && entry.IsDir() && entry.Name() != w.Name
		isRoot = false
		if isOthers {
			return fs.SkipDir
		}
		isListed = isListed || path.Base(found) == name
		return nil
	})
	return isListed, err
}
