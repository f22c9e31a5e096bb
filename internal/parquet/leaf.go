package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/column"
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

	pages [][]byte
	chunk chunk
}

// chunk describes a leaf's part of a row group.
type chunk struct {
	bounds
	count, nulls  int64
	rawSize, size int64
	offset        int64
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
	if l.count += n; definition < l.defined {
		l.chunk.nulls += int64(n)
	}
}

// addValues copies rows that are not null.
func (l *leaf) addValues(v *column.Vector, rows []int32) error {
	switch {
	case len(rows) == 0:
		return nil
	case l.physical == byteArray:
		l.addTexts(v, rows)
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
	start, width, isDouble := len(l.values), l.width, l.physical == double
	// Each value is stored as 8 bytes, of which the next overwrites what is beyond width.
	out := slices.Grow(l.values, len(rows)*width+8)
	out = out[:cap(out)]
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for i, row := range rows {
		n := ints[row]
		binary.LittleEndian.PutUint64(out[start+i*width:], uint64(n))
		if isDouble {
			n = ordered(n)
		}
		least, most = min(least, n), max(most, n)
	}
	l.values = out[:start+len(rows)*width]
	l.chunk.addNumbers(decimal128.FromI64(least), decimal128.FromI64(most))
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
	plain     = 0
	runLength = 3
)

// endPage compresses the page in the making.
func (l *leaf) endPage(c *Compressor) {
	if l.count == 0 {
		return
	}
	body := l.values
	if l.physical == boolean {
		body = packBits(body)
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
	compressed := c.compress(body, len(body)-size, max(l.width, l.stride), &l.compression)
	t := thrift{out: make([]byte, 0, 32+len(compressed))}
	t.structure(func() {
		t.int32(1, 0) // a data page of version 1
		t.int32(2, len(body))
		t.int32(3, len(compressed))
		t.structField(5, func() {
			t.int32(1, l.count)
			t.int32(2, plain)
			t.int32(3, runLength)
			t.int32(4, runLength)
		})
	})
	l.chunk.count += int64(l.count)
	l.chunk.rawSize += int64(len(t.out) + len(body))
	l.chunk.size += int64(len(t.out) + len(compressed))
	l.pages = append(l.pages, append(t.out, compressed...))
	l.values, l.count = l.values[:0], 0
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
