package archive

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/sluice/sluice/internal/lake"
)

// A local segment has the first suffix while it grows. A file with the second asks its receiver to seal it.
const openSuffix, wantedSuffix = ".open", ".wanted"

// diskFile is what local storage creates.
type diskFile interface {
	io.WriteCloser
	Sync() error
	Truncate(size int64) error
	Fd() uintptr
}

// openFile is a local segment that its receiver is writing.
type openFile struct {
	diskFile
	storage lake.Storage
	uri     string
	// size counts the bytes of its whole frames.
	size int64
}

func lock(file interface{ Fd() uintptr }) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// createOpen gives the file its name only once it is locked, so that nobody takes it for a dead receiver's.
func createOpen(storage lake.Storage, uri string) (*openFile, error) {
	created, err := storage.Create(uri + lake.DraftSuffix)
	if err == nil {
		if err = lock(created.(diskFile)); err == nil {
			err = storage.(iceio.RenameIO).Rename(uri+lake.DraftSuffix, uri+openSuffix)
		}
		if err == nil {
			return &openFile{diskFile: created.(diskFile), storage: storage, uri: uri}, nil
		}
		_ = created.Close() // it is empty
	}
	removeWithFolder(uri + lake.DraftSuffix)
	return nil, err
}

// removeWithFolder keeps a full disk from getting an empty folder for each try.
func removeWithFolder(uri string) {
	_ = os.Remove(lake.LocalPath(uri))
	_ = os.Remove(filepath.Dir(lake.LocalPath(uri))) // which fails unless it is empty
}

func (f *openFile) append(frames []byte, durably bool) error {
	_, err := f.Write(frames)
	if err == nil && durably {
		err = f.Sync()
	}
	if err == nil {
		f.size += int64(len(frames))
	}
	return err
}

// isInPlace reports whether the file still has its name. Writes to one that was deleted go on succeeding.
func (f *openFile) isInPlace() (bool, error) {
	var own, named syscall.Stat_t
	err := errors.Join(syscall.Fstat(int(f.Fd()), &own), syscall.Stat(lake.LocalPath(f.uri+openSuffix), &named))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return own.Dev == named.Dev && own.Ino == named.Ino, err
}

// keepInPlace writes the segment again if it was deleted or moved, since its records were acknowledged.
func (f *openFile) keepInPlace() error {
	if isInPlace, err := f.isInPlace(); isInPlace || err != nil {
		return err
	}
	path := lake.LocalPath(f.uri)
	if _, err := os.Stat(path); err == nil {
		return fmt.Errorf("another process has sealed %s while it was being written; the folder must have working flock", path)
	}
	content := make([]byte, f.size)
	if n, err := syscall.Pread(int(f.Fd()), content, 0); err != nil || n < len(content) {
		return fmt.Errorf("%s was removed while it was being written, and cannot be read back: %w", path, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	again, err := createOpen(f.storage, f.uri)
	if err != nil {
		return err
	}
	if err := again.append(content, true); err != nil {
		again.abandon()
		return err
	}
	_ = f.Close() // it has no name any more
	*f = *again
	slog.Warn("a segment was removed while it was being written, so it was written again", "segment", path)
	return nil
}

func (f *openFile) abandon() {
	if f.size == 0 {
		removeWithFolder(f.uri + openSuffix)
	}
	_, _ = f.Truncate(f.size), f.Close() // whoever finishes it cuts a torn frame off too
}

func (f *openFile) seal() error {
	if err := f.keepInPlace(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := f.storage.(iceio.RenameIO).Rename(f.uri+openSuffix, f.uri); err != nil {
		return err
	}
	_, _ = f.Close(), os.Remove(lake.LocalPath(f.uri+wantedSuffix)) // it is synced, and most are never asked for
	return nil
}

func (f *openFile) isWanted() bool {
	_, err := os.Stat(lake.LocalPath(f.uri + wantedSuffix))
	return err == nil
}

// finish seals the open segment of a dead receiver, less a last frame that is torn. It reports false if the receiver lives.
func finish(openURI string) (isDone bool, err error) {
	path := lake.LocalPath(openURI)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		defer file.Close()
		if err = lock(file); errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
	}
	if err == nil {
		_, err = os.Stat(path) // its receiver, or a rival, may have sealed it meanwhile
	}
	var content []byte
	if err == nil {
		content, err = io.ReadAll(file)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	sealed, size := strings.TrimSuffix(path, openSuffix), wholeFrames(content)
	defer os.Remove(sealed + wantedSuffix)
	if size == 0 {
		removeWithFolder(path)
		return true, nil
	}
	if err := errors.Join(file.Truncate(int64(size)), file.Sync()); err != nil {
		return false, err
	}
	return true, lake.LocalFS{}.Rename(path, sealed)
}

// wholeFrames returns where a segment ends without a frame that a crash has torn, or 0 if nothing is left.
// Any other damage is no crash's doing, so it stays for the reader to report, as does a format of which nothing is known.
func wholeFrames(content []byte) (end int) {
	frames := newFrameReader(bytes.NewReader(content))
	defer frames.close()
	if _, err := frames.readHeader(); err != nil {
		return len(content)
	}
	if len(content) < maxHeaderBytes && !bytes.Contains(content, []byte(zstdMagic)) && !bytes.Contains(content, []byte(frameMark)) {
		return 0 // the header itself is torn
	}
	for p, more := frames.next(); more && !p.isTorn; p, more = frames.next() {
		end = int(p.start) + len(p.stored)
	}
	return end
}
