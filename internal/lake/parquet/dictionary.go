package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/batch/column"
)

// dictionary has the texts of a chunk for as long as they are few. An index is
// a byte, so that a run of them is already bit-packed, and zstd does the rest.
type dictionary struct {
	indexes map[string]byte
	// page is the texts, plain-encoded, and starts has where each begins in it.
	page   []byte
	starts []int32
	// hasPages is set once a page of indexes has been written.
	hasPages bool
}

const (
	maxEntries, maxDictionaryBytes = 256, 64 << 10
	// maxEntryBytes keeps a file's sizes near those of its rows, by which readers choose how many to hold.
	maxEntryBytes = 512
	// maxPageSpelt ends a page of indexes while it is still cheap to spell out.
	maxPageSpelt = 1 << 20
	// leastIndexes is how many values make a dictionary worth its page.
	leastIndexes = 64
	// entryOverhead is about what the map takes for each text.
	entryOverhead = 48
)

// variety tells, over all files of a Schema, whether a column's texts repeat.
type variety struct{ values, entries int }

func (v variety) isHigh() bool { return v.entries >= maxEntries && 2*v.entries > v.values }

func (d *dictionary) text(index byte) []byte {
	start := d.starts[index]
	return d.page[start+4:][:binary.LittleEndian.Uint32(d.page[start:])]
}

func (d *dictionary) memory() int { return 2*cap(d.page) + entryOverhead*len(d.starts) }

// indexOf is false if the dictionary has no room for a new text.
func (l *leaf) indexOf(text []byte) (byte, bool) {
	d := &l.dictionary
	index, isKnown := d.indexes[string(text)]
	if isKnown || len(d.starts) == maxEntries || len(text) > maxEntryBytes || len(d.page)+len(text) > maxDictionaryBytes {
		return index, isKnown
	}
	if d.indexes == nil {
		d.indexes = map[string]byte{}
	}
	index, l.variety.entries = byte(len(d.starts)), l.variety.entries+1
	d.indexes[string(text)], d.starts = index, append(d.starts, int32(len(d.page)))
	d.page = append(binary.LittleEndian.AppendUint32(d.page, uint32(len(text))), text...)
	l.chunk.addTexts(text, text)
	return index, true
}

// addIndexes adds all of rows to the page by their indexes, or none if they are too varied.
func (l *leaf) addIndexes(v *column.Vector, rows []int32) bool {
	if l.variety.isHigh() {
		return false
	}
	out := slices.Grow(l.values, len(rows))
	var last []byte
	var index byte
	spelt := 4 * len(rows)
	for i, row := range rows {
		text := v.Bytes(int(row))
		if isSame := i > 0 && (v.Kind == column.Constant || string(text) == string(last)); !isSame {
			var fits bool
			if index, fits = l.indexOf(text); !fits {
				l.variety.values += i
				return false
			}
		}
		out, last, spelt = append(out, index), text, spelt+len(text)
	}
	l.values, l.variety.values = out, l.variety.values+len(rows)
	l.spelt, l.pageSpelt = l.spelt+spelt, l.pageSpelt+spelt
	return true
}

// spellOut makes this and all later pages of the chunk plain.
func (l *leaf) spellOut() {
	indexes := l.values
	l.values, l.isPlain = nil, true
	l.spelt, l.pageSpelt = l.spelt-l.pageSpelt, 0
	for _, index := range indexes {
		l.addCopies(l.dictionary.text(index), 1)
	}
	if !l.dictionary.hasPages {
		l.dictionary = dictionary{}
	}
}

// packIndexes returns a page's values in the hybrid encoding: their width in bits, and one run of groups of eight.
func packIndexes(indexes []byte) []byte {
	groups := (len(indexes) + 7) / 8
	packed := binary.AppendUvarint(append(make([]byte, 0, 8*groups+16), 8), uint64(groups<<1|1))
	return append(packed, indexes...)[:len(packed)+8*groups]
}
