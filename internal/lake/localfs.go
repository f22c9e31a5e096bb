package lake

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	iceio "github.com/apache/iceberg-go/io"
)

// Local is the storage of local files. The fault sweep puts one in its place that intercepts each operation.
var Local Storage = LocalFS{}

// LocalFS stands in for iceberg-go's local file system, which never syncs. Here a
// file, and its name, are on disk when Close returns. A file: URI is taken
// literally, with no percent-escapes, as PyIceberg and Java take it.
type LocalFS struct{}

// LocalPath returns the path that a file: URI names, and a plain path as it is.
func LocalPath(uri string) string {
	if path, ok := strings.CutPrefix(uri, "file:"); ok {
		return filepath.Clean(path)
	}
	return uri
}

// IsLocal reports whether a location is on this machine's file system.
func IsLocal(uri string) bool {
	return strings.HasPrefix(uri, "file:") || !strings.Contains(uri, "://")
}

// Open opens a file for reading.
func (LocalFS) Open(name string) (iceio.File, error) { return os.Open(LocalPath(name)) }

// ReadFile reads a whole file.
func (LocalFS) ReadFile(name string) ([]byte, error) { return os.ReadFile(LocalPath(name)) }

// Stat describes a file.
func (LocalFS) Stat(name string) (fs.FileInfo, error) { return os.Stat(LocalPath(name)) }

// Remove deletes a file.
func (LocalFS) Remove(name string) error { return os.Remove(LocalPath(name)) }

// RemoveAll deletes a folder with all that it holds.
func (LocalFS) RemoveAll(name string) error { return os.RemoveAll(LocalPath(name)) }

// MkdirAll makes a folder and those above it.
func (LocalFS) MkdirAll(name string) error { return makeFolder(LocalPath(name)) }

// WalkDir visits all that is under root.
func (LocalFS) WalkDir(root string, visit fs.WalkDirFunc) error {
	return filepath.WalkDir(LocalPath(root), visit)
}

// Create begins a file, and makes its folder if need be.
func (LocalFS) Create(name string) (iceio.FileWriter, error) {
	path := LocalPath(name)
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return syncedFile{file}, nil
}

// WriteFile writes a whole file.
func (l LocalFS) WriteFile(name string, content []byte) error {
	return Write(l, name, func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	})
}

// Rename moves a file, over any of the new name.
func (LocalFS) Rename(from, to string) error {
	if err := os.Rename(LocalPath(from), LocalPath(to)); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(LocalPath(to)))
}

// RenameNoReplace moves a file, and fails if there is one of the new name.
func (LocalFS) RenameNoReplace(from, to string) error {
	if err := os.Link(LocalPath(from), LocalPath(to)); err != nil {
		return err
	}
	_ = os.Remove(LocalPath(from)) // the link has published it; a leftover does no harm
	return syncFolder(filepath.Dir(LocalPath(to)))
}

type syncedFile struct{ *os.File }

func (f syncedFile) Close() error {
	if err := errors.Join(f.Sync(), f.File.Close()); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(f.Name()))
}

func makeFolder(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
