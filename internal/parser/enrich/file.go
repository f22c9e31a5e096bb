package enrich

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

// table is a file in memory. It is safe for concurrent use.
type table interface {
	find(key []byte) Answer
}

// file is a process's one copy of a lookup's file, which it reads again when that changes.
type file struct {
	mu    sync.Mutex
	table table
	// seen is the last version that was read, and flaw what was wrong with it.
	seen fs.FileInfo
	flaw error
	// run is the last that found the file in order.
	run      string
	lookedAt time.Time
}

const (
	lookEvery  = time.Second
	stillFor   = time.Second
	stillTries = 30
)

var files sync.Map

func fileOf(spec *contract.Lookup) *file {
	shared, _ := files.LoadOrStore([2]string{spec.Local.Path, identify(spec)}, &file{})
	return shared.(*file)
}

// current returns the file's content. A run that has begun goes on with what it has if the file breaks.
func (f *file) current(spec *contract.Lookup, run string) (table, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	hasBegun := run != "" && run == f.run
	if hasBegun && time.Since(f.lookedAt) < lookEvery {
		return f.table, nil
	}
	wasGood := f.flaw == nil
	f.refresh(spec, hasBegun)
	f.lookedAt = time.Now()
	switch {
	case f.flaw == nil && run != "":
		f.run = run
	case f.flaw != nil && !hasBegun:
		return nil, f.flaw
	case f.flaw != nil && wasGood:
		slog.Warn("going on with the file as it was", "lookup", spec.Name, "error", f.flaw)
	}
	return f.table, nil
}

func (f *file) refresh(spec *contract.Lookup, hasBegun bool) {
	var data []byte
	info, err := os.Stat(spec.Local.Path)
	switch isElsewhere := errors.Is(err, fs.ErrNotExist) && spec.Local.Copy != nil; {
	case isElsewhere && hasBegun:
		return
	case isElsewhere:
		data, err = spec.Local.Copy, nil
	case err != nil:
	case f.seen != nil && isSameVersion(info, f.seen), hasBegun && untilStill(info) > 0:
		return
	default:
		data, info, err = readStill(spec.Local.Path, info)
	}
	if err != nil {
		f.seen, f.flaw = nil, mistakef(spec.Line, "cannot read the file: %v", err)
		return
	}
	read := readRows
	if spec.MaxMind != "" {
		read = readNetworks
	}
	fresh, err := read(spec, data)
	f.seen, f.flaw = info, err
	if err == nil {
		f.table = fresh
	}
}

func isSameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// untilStill returns how long a file must yet stay unchanged to count as whole.
func untilStill(info fs.FileInfo) time.Duration {
	return stillFor - time.Since(info.ModTime()).Abs() // a file server's clock may be ahead
}

// readStill reads a file once nobody writes to it. Half a file would give facts that lack their lookups for good.
func readStill(path string, before fs.FileInfo) ([]byte, fs.FileInfo, error) {
	for range stillTries {
		time.Sleep(untilStill(before))
		data, readErr := os.ReadFile(path)
		after, statErr := os.Stat(path)
		if err := cmp.Or(readErr, statErr); err != nil || isSameVersion(before, after) {
			return data, after, err
		}
		before = after
	}
	return nil, nil, errors.New("it is still being written; run again once it is whole")
}
