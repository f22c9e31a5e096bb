package lake

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake/objects"
)

// Storage is a file system or an object store.
type Storage interface {
	iceio.WriteFileIO
	iceio.ListableIO
}

// FileWriter is a file that Storage is creating.
type FileWriter = iceio.FileWriter

func storageAt(properties iceberg.Properties, uri string) (Storage, error) {
	switch {
	case IsLocal(uri):
		return Local, nil
	case objects.IsURI(uri):
		return writable(objects.At(uri, properties))
	}
	return writable(nil, iceio.ErrIOSchemeNotFound)
}

func writable(fs iceio.IO, err error) (Storage, error) {
	if errors.Is(err, iceio.ErrIOSchemeNotFound) {
		return nil, fault.Usagef("a table is in a store that sluice cannot use; it takes folders, s3:// and gs://")
	} else if err != nil {
		return nil, err
	}
	if storage, ok := fs.(Storage); ok {
		return storage, nil
	}
	return nil, fmt.Errorf("cannot write to storage of the kind %T", fs)
}

// Write makes a file of what fill writes. It is durable once Write returns.
func Write(storage Storage, uri string, fill func(io.Writer) error) error {
	out, err := storage.Create(uri)
	if err != nil {
		return err
	}
	return errors.Join(fill(out), out.Close())
}

type stater interface {
	Stat(uri string) (fs.FileInfo, error)
}

// Stat describes a file.
func Stat(storage Storage, uri string) (info fs.FileInfo, err error) {
	if store, ok := storage.(stater); ok { // an object store would fetch a small object to open it
		info, err = store.Stat(uri)
	} else if file, openErr := storage.Open(uri); openErr != nil {
		err = openErr
	} else {
		defer file.Close()
		info, err = file.Stat()
	}
	return info, err
}

// Size returns the size of a file that must exist.
func Size(storage Storage, uri string) (int64, error) {
	info, err := Stat(storage, uri)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Stored is a file as a listing found it.
type Stored struct {
	URI      string
	Size     int64
	Modified time.Time
}

// List returns the files under a folder, which need not exist, in the order of their names.
func List(storage Storage, folder string) (files []Stored, err error) {
	root := folder
	if IsLocal(folder) {
		root = LocalPath(folder)
	}
	err = storage.WalkDir(folder+"/", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && entry.Type().IsRegular() {
			if info, err = entry.Info(); err == nil {
				files = append(files, Stored{folder + strings.TrimPrefix(name, root), info.Size(), info.ModTime()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // a rival may have removed it meanwhile
			return nil
		}
		return err
	})
	return files, err
}

// Replace writes a file that appears whole, over any of its name.
func Replace(storage Storage, uri string, content []byte) error {
	if !IsLocal(uri) {
		return storage.WriteFile(uri, content)
	}
	draft := uri + "." + rand.Text()[:8] + DraftSuffix
	err := storage.WriteFile(draft, content)
	if err == nil {
		err = storage.(iceio.RenameIO).Rename(draft, uri)
	}
	if err != nil {
		_ = storage.Remove(draft) // it may never have been made
	}
	return err
}

// DraftSuffix ends the name of a local file until the file is whole.
const DraftSuffix = ".partial"

// Delete removes a file, and it is no error if a rival was first.
func Delete(storage Storage, uri string) error {
	if err := storage.Remove(uri); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ReadFile reads all of a file.
func ReadFile(storage Storage, uri string) ([]byte, error) {
	file, err := storage.Open(uri)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
