package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

// leaf gathers one column of a row group: a page in the making, and those that are done.
type leaf struct {
	*node

	values []byte // plain-encoded, but a byte for each boolean
	// stride is the bytes of each of the page's texts, or -1 if they differ.
	stride      int
	definitions runs
	repetitions runs
	count       int // of levels, so with nulls and empty lists
	// pending lists the rows of the vector in hand whose values are still to be copied.
	pending []int32

	// A chunk of texts begins with indexes into a dictionary in place of values.
	dictionary dictionary
	isPlain    bool
	// spelt is how many bytes the chunk's indexes stand for, which is what a reader holds, and pageSpelt the page's part of it.
	spelt, pageSpelt int

	pages [][]byte
	chunk chunk
}

// chunk describes a leaf's part of a row group.
type chunk struct {
	bounds
	codec         compress.Compression
	count, nulls  int64
	rawSize, size int64
	offset        int64
	// dictionarySize is the size of the page at offset, if there is one.
	dictionarySize int64
}

// runs is levels in the run-length half of Parquet's hybrid encoding.
type runs struct {
	done   []byte
	level  uint8
	length int
}

func (r *runs) add(level uint8, n int) {
	if level != r.level {
		r.endRun()
		r.level = level
	}
	r.length += n
}

func (r *runs) endRun() {
	if r.length > 0 {
		r.done, r.length = append(binary.AppendUvarint(r.done, uint64(r.length)<<1), r.level), 0
	}
}

// drain appends the runs, after their size, and forgets them.
func (r *runs) drain(out []byte) []byte {
	r.endRun()
	out = append(binary.LittleEndian.AppendUint32(out, uint32(len(r.done))), r.done...)
	r.done = r.done[:0]
	return out
}

func (l *leaf) addLevels(definition, repetition uint8, n int) {
	if l.defined > 0 {
		l.definitions.add(definition, n)
	}
	if l.repeated > 0 {
		l.repetitions.add(repetition, n)
	}
	l.count += n
	if definition < l.defined {
		l.chunk.nulls += int64(n)
	}
}

func (l *leaf) hasIndexes() bool { return l.physical == byteArray && !l.isPlain }

// addValues copies rows that are not null.
func (l *leaf) addValues(v *column.Vector, rows []int32) error {
	switch {
	case len(rows) == 0:
		return nil
	case l.physical == byteArray:
		if l.hasIndexes() && !l.addIndexes(v, rows) {
			l.spellOut()
		}
		switch {
		case l.hasIndexes():
		case v.Kind == column.Constant:
			l.addCopies(v.Data, len(rows))
		default:
			l.addTexts(v, rows)
		}
		return nil
	case l.isBytes:
		return l.addFixed(v, rows)
	case l.physical == float || l.physical == double:
		l.addFloats(v.Ints, rows)
		return nil
	case l.physical == fixed:
		for _, row := range rows {
			n := decimal128.New(v.Unscaled(int(row)))
			l.values = appendFixed(l.values, n, l.width)
			l.chunk.addNumbers(n, n)
		}
	default:
		l.addInts(v.Ints, rows)
	}
	return l.checkRange()
}

func (l *leaf) addInts(ints []int64, rows []int32) {
	start, width := len(l.values), l.width
	// Each value is stored as 8 bytes, of which the next overwrites what is beyond width.
	out := slices.Grow(l.values, len(rows)*width+8)
	out = out[:cap(out)]
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for i, row := range rows {
		n := ints[row]
		binary.LittleEndian.PutUint64(out[start+i*width:], uint64(n))
		least, most = min(least, n), max(most, n)
	}
	l.values = out[:start+len(rows)*width]
	l.chunk.addNumbers(decimal128.FromI64(least), decimal128.FromI64(most))
}

// addFloats takes the bits of doubles. It counts NaNs, which are no bounds.
func (l *leaf) addFloats(doubles []int64, rows []int32) {
	out, isDouble := slices.Grow(l.values, len(rows)*l.width), l.physical == double
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for _, row := range rows {
		bits := doubles[row]
		f := math.Float64frombits(uint64(bits))
		if isDouble {
			out = binary.LittleEndian.AppendUint64(out, uint64(bits))
		} else {
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(f)))
		}
		if math.IsNaN(f) {
			l.chunk.nans++
		} else {
			least, most = min(least, ordered(bits)), max(most, ordered(bits))
		}
	}
	l.values = out
	if least <= most {
		l.chunk.addNumbers(decimal128.FromI64(least), decimal128.FromI64(most))
	}
}

// addFixed takes values of the types fixed and uuid.
func (l *leaf) addFixed(v *column.Vector, rows []int32) error {
	for _, row := range rows {
		value := v.Bytes(int(row))
		if len(value) != l.width {
			return fmt.Errorf("a value of %d bytes does not fit the column %s, a %s", len(value), l.path[0], l.Type)
		}
		l.values = append(l.values, value...)
		l.chunk.addTexts(value, value)
	}
	return nil
}

// checkRange refuses what would be stored as another number, or break its column's type.
func (l *leaf) checkRange() error {
	fits := func(n decimal128.Num) bool {
		if decimal, ok := l.Type.(iceberg.DecimalType); ok {
			return n.FitsInPrecision(int32(decimal.Precision()))
		}
		return l.physical != int32Type || int64(n.LowBits()) == int64(int32(n.LowBits()))
	}
	if !fits(l.chunk.least) || !fits(l.chunk.most) {
		return fmt.Errorf("a value does not fit the column %s, a %s", l.path[0], l.Type)
	}
	return nil
}

// The encodings, as Parquet numbers them.
const (
	plain        = 0
	runLength    = 3
	byDictionary = 8
)

// endPage compresses the page in the making.
func (l *leaf) endPage(c *Compressor) {
	if l.count == 0 {
		return
	}
	if l.hasIndexes() && !l.dictionary.hasPages && len(l.values) < leastIndexes {
		l.spellOut()
	}
	body, encoding, stride := l.values, plain, max(l.width, l.stride)
	if l.physical == boolean {
		body = packBits(body)
	} else if l.hasIndexes() && len(body) > 0 {
		body, encoding, stride, l.dictionary.hasPages = packIndexes(body), byDictionary, 0, true
	}
	size := len(body)
	if l.defined > 0 {
		c.raw = c.raw[:0]
		if l.repeated > 0 {
			c.raw = l.repetitions.drain(c.raw)
		}
		c.raw = append(l.definitions.drain(c.raw), body...)
		body = c.raw
	}
	l.pages = append(l.pages, l.page(dataPage, len(body), c.compress(body, len(body)-size, stride, &l.compression), func(t *thrift) {
		t.structField(5, func() {
			t.int32(1, l.count)
			t.int32(2, encoding)
			t.int32(3, runLength)
			t.int32(4, runLength)
		})
	}))
	l.chunk.count += int64(l.count)
	l.values, l.count, l.pageSpelt = l.values[:0], 0, 0
}

// The types of pages. Data pages are of version 1.
const dataPage, dictionaryPage = 0, 2

// page puts a header before a compressed body, and counts both into the chunk.
func (l *leaf) page(kind, rawSize int, compressed []byte, details func(*thrift)) []byte {
	t := thrift{out: make([]byte, 0, 32+len(compressed))}
	t.structure(func() {
		t.int32(1, kind)
		t.int32(2, rawSize)
		t.int32(3, len(compressed))
		details(&t)
	})
	l.chunk.rawSize += int64(len(t.out) + rawSize)
	l.chunk.size += int64(len(t.out) + len(compressed))
	return append(t.out, compressed...)
}

// endChunk returns the chunk's pages, which must all have been ended, and begins the next chunk.
func (l *leaf) endChunk(c *Compressor) (pages [][]byte, done chunk) {
	pages = l.pages
	if l.dictionary.hasPages {
		d := &l.dictionary
		first := l.page(dictionaryPage, len(d.page), c.compress(d.page, 0, 0, &choice{}), func(t *thrift) {
			t.structField(7, func() {
				t.int32(1, len(d.starts))
				t.int32(2, plain)
			})
		})
		pages, l.chunk.dictionarySize = slices.Insert(pages, 0, first), int64(len(first))
	}
	l.chunk.codec = c.codec.kind
	done, *l = l.chunk, leaf{node: l.node}
	return pages, done
}

// packBits packs bytes of 0 and 1 into bits, in place.
func packBits(bools []byte) []byte {
	for i, b := range bools {
		if i%8 == 0 {
			bools[i/8] = b
		} else {
			bools[i/8] |= b << (i % 8)
		}
	}
	return bools[:(len(bools)+7)/8]
}
