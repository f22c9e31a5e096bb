package dedupe

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	occurrenceBytes = 24
	// blockLength occurrences are read for one look, and chunkLength are read or written in a row.
	blockLength, chunkLength = 128, 8192
)

// filterBits returns a filter's bits for each occurrence. With 10 bits, 2% of the lookups for absent keys read the disk.
// Every lookup checks every run, so small runs get more bits, which costs little memory.
func filterBits(tier int) int { return max(26-8*tier, 10) }

// run is occurrences in order, in a file without a name. A large one takes a byte and a half of memory for each.
type run struct {
	file *os.File
	// tier counts the merges that its occurrences have been through.
	tier, count int
	// first and last bound their times.
	first, last int64
	// filter is a Bloom filter with all of a key's bits in one word.
	filter []uint64
	// fences has the first occurrence of each block.
	fences []Occurrence
}

func compare(a, b Occurrence) int {
	return cmp.Or(cmp.Compare(a.Key.Hi, b.Key.Hi), cmp.Compare(a.Key.Lo, b.Key.Lo), cmp.Compare(a.Time, b.Time))
}

func (o Occurrence) isBefore(other Occurrence) bool {
	return o.Key.Hi < other.Key.Hi || o.Key.Hi == other.Key.Hi && compare(o, other) < 0
}

func decode(b []byte) Occurrence {
	le := binary.LittleEndian
	return Occurrence{xxh3.Uint128{Hi: le.Uint64(b), Lo: le.Uint64(b[8:])}, int64(le.Uint64(b[16:]))}
}

func filterMask(key xxh3.Uint128) uint64 {
	return 1<<(key.Lo&63) | 1<<(key.Lo>>6&63) | 1<<(key.Lo>>12&63) | 1<<(key.Lo>>18&63)
}

func (r *run) mayHave(key xxh3.Uint128) bool {
	return filterMask(key)&^r.filter[scaled(key, len(r.filter))] == 0
}

func (r *run) hasBetween(key xxh3.Uint128, first, last int64) (bool, error) {
	from := Occurrence{key, first}
	matches := func(o Occurrence) bool { return o.Key == key && o.Time <= last }
	after, _ := slices.BinarySearchFunc(r.fences, from, compare)
	if has := after < len(r.fences) && matches(r.fences[after]); has || after == 0 {
		return has, nil
	}
	var room [blockLength * occurrenceBytes]byte
	block, err := r.read(room[:], (after-1)*blockLength)
	for ; err == nil && len(block) > 0; block = block[occurrenceBytes:] {
		if o := decode(block); !o.isBefore(from) {
			return matches(o), nil
		}
	}
	return false, err
}

// read fills a buffer from an occurrence on, as far as there are any.
func (r *run) read(buffer []byte, from int) ([]byte, error) {
	buffer = buffer[:min(len(buffer), (r.count-from)*occurrenceBytes)]
	_, err := r.file.ReadAt(buffer, int64(from)*occurrenceBytes)
	return buffer, err
}

// runWriter keeps its first error.
type runWriter struct {
	*run
	pending []byte
	err     error
}

func newRunWriter(count, tier int) *runWriter {
	w := &runWriter{pending: make([]byte, 0, chunkLength*occurrenceBytes), run: &run{
		tier: tier, first: math.MaxInt64, last: math.MinInt64,
		filter: make([]uint64, count*filterBits(tier)/64+1), fences: make([]Occurrence, 0, count/blockLength+1),
	}}
	if w.file, w.err = os.CreateTemp("", "sluice-dedupe-"); w.err == nil {
		w.err = os.Remove(w.file.Name()) // so that no kill leaves it behind
	}
	return w
}

func (w *runWriter) add(o Occurrence) {
	if w.count%blockLength == 0 {
		w.fences = append(w.fences, o)
	}
	w.filter[scaled(o.Key, len(w.filter))] |= filterMask(o.Key)
	w.count, w.first, w.last = w.count+1, min(w.first, o.Time), max(w.last, o.Time)
	le := binary.LittleEndian
	w.pending = le.AppendUint64(le.AppendUint64(le.AppendUint64(w.pending, o.Key.Hi), o.Key.Lo), uint64(o.Time))
	if len(w.pending) == cap(w.pending) {
		w.flush()
	}
}

func (w *runWriter) flush() {
	if w.err == nil {
		_, w.err = w.file.Write(w.pending)
	}
	w.pending = w.pending[:0]
}

func (w *runWriter) finish() (*run, error) {
	if w.flush(); w.err != nil {
		closeRuns([]*run{w.run})
		return nil, w.err
	}
	return w.run, nil
}

func writeRun(sorted []Occurrence) (*run, error) {
	w := newRunWriter(len(sorted), 0)
	for _, o := range sorted {
		w.add(o)
	}
	return w.finish()
}

// cursor is at one of a run's occurrences.
type cursor struct {
	*run
	at           Occurrence
	next         int
	buffer, rest []byte
}

// advance reports false at the end, or with an error.
func (c *cursor) advance() (ok bool, err error) {
	if len(c.rest) == 0 {
		if c.rest, err = c.read(c.buffer, c.next); err != nil || len(c.rest) == 0 {
			return false, err
		}
	}
	c.at, c.rest, c.next = decode(c.rest), c.rest[occurrenceBytes:], c.next+1
	return true, nil
}

func merge(runs []*run) (*run, error) {
	var cursors []*cursor
	var count int
	for _, r := range runs {
		c := &cursor{run: r, buffer: make([]byte, chunkLength*occurrenceBytes)}
		if _, err := c.advance(); err != nil { // no run is empty
			return nil, err
		}
		cursors, count = append(cursors, c), count+r.count
	}
	w := newRunWriter(count, runs[0].tier+1)
	for len(cursors) > 0 {
		least := 0
		for i := 1; i < len(cursors); i++ {
			if cursors[i].at.isBefore(cursors[least].at) {
				least = i
			}
		}
		w.add(cursors[least].at)
		if ok, err := cursors[least].advance(); !ok {
			cursors, w.err = slices.Delete(cursors, least, least+1), errors.Join(w.err, err)
		}
	}
	return w.finish()
}

func closeRuns(runs []*run) {
	for _, r := range runs {
		_ = r.file.Close() // nothing reads it again
	}
}
