package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/klauspost/compress/zstd"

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
	// size is that of its whole frames.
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

func (f *openFile) abandon() {
	if f.size == 0 {
		removeWithFolder(f.uri + openSuffix)
	}
	_, _ = f.Truncate(f.size), f.Close() // whoever finishes it cuts a torn frame off too
}

func (f *openFile) seal() error {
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

// wholeFrames returns where the last whole frame ends, or 0 if there is none. Damage before that is no
// crash's doing, so it stays for the reader to report, as does a format of which nothing is known.
func wholeFrames(content []byte) (end int) {
	if ours := header("")[:len(header(""))-1]; bytes.HasPrefix(content, ours[:len(ours)-2]) && len(content) >= len(ours) && !bytes.HasPrefix(content, ours) {
		return len(content)
	}
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // the option is valid
	defer decoder.Close()
	var records []byte
	for at := 0; ; {
		mark := bytes.Index(content[at:], []byte(frameMark))
		if at += mark + len(frameMark); mark < 0 || at+4 > len(content) {
			return end
		}
		if stop := at + 4 + int(binary.LittleEndian.Uint32(content[at:])); stop <= len(content) && stop > at+4 {
			var err error
			if records, err = decoder.DecodeAll(content[at+4:stop], records[:0]); err == nil {
				at, end = stop, stop
			}
		} else if stop > len(content) && isCutShort(content[at+4:]) {
			return end // what looks like a frame within it is a part of a payload
		}
	}
}

// isCutShort reports whether a zstd frame runs past the end of content by its own block headers,
// which tells a torn frame from a whole one whose length is damaged.
func isCutShort(content []byte) bool {
	var h zstd.Header
	if err := h.Decode(content); err != nil {
		return errors.Is(err, io.ErrUnexpectedEOF)
	}
	const repeatedByte, checksumBytes = 1, 4
	at := h.HeaderSize
	for isLast := false; !isLast; {
		if at+3 > len(content) {
			return true
		}
		block := int(content[at]) | int(content[at+1])<<8 | int(content[at+2])<<16
		size := block >> 3
		if block>>1&3 == repeatedByte {
			size = 1
		}
		at, isLast = at+3+size, block&1 == 1
	}
	return at+checksumBytes > len(content)
}
