package current

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/lake"
)

// Index is a cache on local disk for the current states of one stream. Whatever it lacks is read from the tables again.
// Its zero value is one in a temporary folder. It is for one goroutine.
type Index struct {
	// Folder keeps it between runs.
	Folder string

	db              *pebble.DB
	copy, temporary string
	// positions has the delete files of each table that have been read, by their paths.
	positions map[string]map[string]lake.Positions
}

const (
	memtableBytes, cacheBytes = 16 << 20, 16 << 20
	// mostCopies is how many processes on one machine can keep an index between runs.
	mostCopies = 4
)

// open takes a copy that no other process has open. One that does not open is passed over.
func (x *Index) open() (err error) {
	// Without a log, a crash loses the latest writes and keeps all before them, which is enough for a cache.
	options := &pebble.Options{DisableWAL: true, MemTableSize: memtableBytes, CacheSize: cacheBytes, Logger: logger{}}
	options.FormatMajorVersion, options.L0CompactionThreshold, options.L0StopWritesThreshold = pebble.FormatNewest, 8, 64
	options.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}} // the read fails, and need not panic
	for n := 0; x.db == nil && x.Folder != "" && n < mostCopies; n++ {
		x.copy = filepath.Join(x.Folder, strconv.Itoa(n))
		x.db, _ = pebble.Open(x.copy, options.Clone())
	}
	if x.db != nil {
		return nil
	}
	if x.temporary, err = os.MkdirTemp("", "sluice-index-"); err == nil {
		x.db, err = pebble.Open(x.temporary, options)
	}
	return err
}

// Close writes what it has in memory. It can then be used again.
func (x *Index) Close() error {
	if x.db == nil {
		return nil
	}
	var err error
	if x.temporary == "" {
		err = x.db.Flush()
	}
	err = errors.Join(err, x.db.Close(), os.RemoveAll(x.temporary))
	x.db, x.temporary = nil, ""
	return err
}

// discard deletes the copy in use.
func (x *Index) discard() error {
	isKept := x.temporary == ""
	if _ = x.Close(); isKept { // it is damaged, so closing may fail
		return os.RemoveAll(x.copy)
	}
	return nil
}

type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Warn("in the index of keys: " + fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) {
	panic("the index of keys has failed; delete its folder, and run again: " + fmt.Sprintf(format, args...))
}

// The kinds of item in a table's part of the index.
const (
	stateItem    = 's' // what the winners are of
	winnerItem   = 'w' // by key
	locationItem = 'l' // by key
	locatedItem  = 'f' // the data files whose rows have their locations
)

// shelf is one table's part of the index. Writes show once it is flushed.
type shelf struct {
	db     *pebble.DB
	prefix []byte
	batch  *pebble.Batch
	name   []byte
}

func (x *Index) shelf(table string) (*shelf, error) {
	if err := x.open(); err != nil {
		return nil, fmt.Errorf("cannot open the index of keys: %w", err)
	}
	return &shelf{db: x.db, prefix: binary.BigEndian.AppendUint64(nil, xxh3.HashString(table))}, nil
}

func (s *shelf) nameOf(kind byte, k key) []byte {
	s.name = append(append(s.name[:0], s.prefix...), kind)
	s.name = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(s.name, k.Hi), k.Lo)
	return s.name
}

// get returns a copy of an item, or nil.
func (s *shelf) get(kind byte, k key) ([]byte, error) {
	value, closer, err := s.db.Get(s.nameOf(kind, k))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

func (s *shelf) put(kind byte, k key, value []byte) error {
	if s.batch == nil {
		s.batch = s.db.NewBatch()
	}
	if err := s.batch.Set(s.nameOf(kind, k), value, nil); err != nil || s.batch.Len() < memtableBytes/4 {
		return err
	}
	return s.flush()
}

func (s *shelf) flush() error {
	batch := s.batch
	if batch == nil {
		return nil
	}
	s.batch = nil
	return errors.Join(batch.Commit(pebble.NoSync), batch.Close())
}

// clear takes all items off the disk, since an erased person's may be among them.
func (s *shelf) clear(ctx context.Context) error {
	end := append(bytes.Clone(s.prefix), 0xff)
	all, err := s.db.NewIter(&pebble.IterOptions{LowerBound: s.prefix, UpperBound: end})
	if err != nil {
		return err
	}
	hasAny := all.First()
	if err := all.Close(); err != nil || !hasAny {
		return err
	}
	if err := s.db.DeleteRange(s.prefix, end, pebble.NoSync); err != nil {
		return err
	}
	return s.compact(ctx)
}

func (s *shelf) compact(ctx context.Context) error {
	return s.db.Compact(ctx, s.prefix, append(bytes.Clone(s.prefix), 0xff), false)
}

// cursor reads items of one kind, and is quick if their keys come in order. It sees what was flushed before it was made.
type cursor struct {
	shelf *shelf
	kind  byte
	*pebble.Iterator
}

func (s *shelf) cursor(kind byte) (cursor, error) {
	start := append(bytes.Clone(s.prefix), kind)
	items, err := s.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: append(bytes.Clone(s.prefix), kind+1)})
	return cursor{s, kind, items}, err
}

// get returns an item that is good until the next call, or nil.
func (c cursor) get(k key) ([]byte, error) {
	if name := c.shelf.nameOf(c.kind, k); !c.SeekGE(name) || !bytes.Equal(c.Key(), name) {
		return nil, c.Error()
	}
	return c.ValueAndErr()
}
