package enrich

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/schemas/contract"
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

const lookEvery = time.Second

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
	switch f.lookedAt = time.Now(); {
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
	case f.seen != nil && os.SameFile(info, f.seen) && info.Size() == f.seen.Size() && info.ModTime().Equal(f.seen.ModTime()):
		return
	default:
		data, err = os.ReadFile(spec.Local.Path)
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
	if f.seen, f.flaw = info, err; err == nil {
		f.table = fresh
	}
}
