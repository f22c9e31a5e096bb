package parquet

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/batch/column"
)

// shortText is the length up to which a text is copied as a whole word pair, and compared as one.
const shortText = 16

// sortKey is a text's first bytes as numbers that sort as it does. Texts with the same key need a closer look.
type sortKey struct{ high, low uint64 }

func keyOf(start *[shortText]byte, length int) sortKey {
	high, low := binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:])
	return sortKey{high &^ (^uint64(0) >> uint(8*length)), low &^ (^uint64(0) >> uint(8*max(length-8, 0)))}
}

func (a sortKey) less(b sortKey) bool { return a.high < b.high || a.high == b.high && a.low < b.low }

func (l *leaf) addTexts(v *column.Vector, rows []int32) {
	v.Data = slices.Grow(v.Data, shortText) // so that a word pair can be read at any row
	data, ends, out := v.Data[:len(v.Data)+shortText], v.Ends, l.values
	least := v.Bytes(int(rows[0]))
	most, lengths := least, 0
	if len(out) == 0 {
		l.stride = 4 + len(least)
	}
	// The first row's key takes the place of both.
	leastKey, mostKey := sortKey{^uint64(0), ^uint64(0)}, sortKey{}
	for _, row := range rows {
		start, at := 0, len(out)
		if row > 0 {
			start = int(ends[row-1])
		}
		length, head := int(ends[row])-start, (*[shortText]byte)(data[start:])
		lengths |= 4 + length - l.stride
		if cap(out)-at < 4+length+shortText {
			out = slices.Grow(out, 4+length+shortText)
		}
		binary.LittleEndian.PutUint32(out[at:at+4], uint32(length))
		out = out[:at+4+length]
		if length <= shortText {
			*(*[shortText]byte)(out[at+4 : at+4+shortText]) = *head
		} else {
			copy(out[at+4:], data[start:])
		}
		if l.private {
			continue
		}
		key := keyOf(head, length)
		if text := data[start : start+length]; mostKey.less(key) || key == mostKey && bytes.Compare(text, most) >= 0 {
			most, mostKey = text, key
		}
		if text := data[start : start+length]; key.less(leastKey) || key == leastKey && bytes.Compare(text, least) < 0 {
			least, leastKey = text, key
		}
	}
	l.values = out
	if lengths != 0 {
		l.stride = -1
	}
	l.chunk.addTexts(least, most)
}

func (l *leaf) addCopies(text []byte, n int) {
	start, stride := len(l.values), 4+len(text)
	if start == 0 {
		l.stride = stride
	} else if l.stride != stride {
		l.stride = -1
	}
	out := append(binary.LittleEndian.AppendUint32(slices.Grow(l.values, n*stride), uint32(len(text))), text...)
	for end := start + n*stride; len(out) < end; {
		out = append(out, out[start:start+min(len(out)-start, end-len(out))]...)
	}
	l.values = out
	l.chunk.addTexts(text, text)
}
