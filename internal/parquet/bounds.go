package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

const (
	// keptBytes is how much of a string's bounds is tracked. Parquet gets bounds only if they are shorter.
	keptBytes = 128
	// icebergBound is the length, in characters or bytes, that Iceberg's default metrics keep.
	icebergBound = 16
)

// bounds is the least and greatest value of a leaf. Numbers of every width are
// kept as 128 bits, and doubles as ordered says.
type bounds struct {
	set bool
	// isUnknown is set for a copied chunk whose bounds were too long for its footer.
	isUnknown           bool
	least, most         decimal128.Num
	leastText, mostText []byte
}

// ordered maps a double's bits to an integer that sorts as the double does, and back.
func ordered(bits int64) int64 { return bits ^ int64(uint64(bits>>63)>>1) }

func (b *bounds) addNumbers(least, most decimal128.Num) {
	if !b.set || least.Less(b.least) {
		b.least = least
	}
	if !b.set || b.most.Less(most) {
		b.most = most
	}
	b.set = true
}

func (b *bounds) addTexts(least, most []byte) {
	if least = least[:min(len(least), keptBytes)]; !b.set || bytes.Compare(least, b.leastText) < 0 {
		b.leastText = append(b.leastText[:0], least...)
	}
	if most = most[:min(len(most), keptBytes)]; !b.set || bytes.Compare(most, b.mostText) > 0 {
		b.mostText = append(b.mostText[:0], most...)
	}
	b.set = true
}

func (b *bounds) merge(other *bounds) {
	if b.isUnknown = b.isUnknown || other.isUnknown; other.set {
		wasSet := b.set
		b.addNumbers(other.least, other.most)
		b.set = wasSet
		b.addTexts(other.leastText, other.mostText)
	}
}

// plain returns the bounds in Parquet's plain encoding, if it is to have them.
func (b *bounds) plain(n *node) (least, most []byte, ok bool) {
	if !b.set || n.private {
		return nil, nil, false
	}
	if n.physical == byteArray {
		return b.leastText, b.mostText, len(b.leastText) < keptBytes && len(b.mostText) < keptBytes
	}
	if n.physical == fixed {
		return appendFixed(nil, b.least, n.width), appendFixed(nil, b.most, n.width), true
	}
	low, high := int64(b.least.LowBits()), int64(b.most.LowBits())
	if n.physical == double {
		low, high = ordered(low), ordered(high)
		// Readers cannot tell which zero a writer saw, so a zero bound covers both.
		if low == 0 {
			low = math.MinInt64
		}
		if high == math.MinInt64 {
			high = 0
		}
	}
	encode := func(v int64) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(v))[:n.width] }
	return encode(low), encode(high), true
}

// iceberg returns the bounds as a manifest has them. Either may be nil.
func (b *bounds) iceberg(n *node) (lower, upper []byte) {
	if !b.set || b.isUnknown || n.private {
		return nil, nil
	}
	lower, upper, _ = b.plain(n)
	switch n.Type.(type) {
	case iceberg.DecimalType:
		return Unscaled(b.least), Unscaled(b.most)
	case iceberg.StringType:
		return append([]byte{}, firstRunes(lower)...), stringAbove(upper)
	case iceberg.BinaryType:
		return append([]byte{}, lower[:min(len(lower), icebergBound)]...), bytesAbove(upper)
	}
	return lower, upper
}

func appendFixed(out []byte, n decimal128.Num, width int) []byte {
	var all [16]byte
	binary.BigEndian.PutUint64(all[:8], uint64(n.HighBits()))
	binary.BigEndian.PutUint64(all[8:], n.LowBits())
	return append(out, all[16-width:]...)
}

// Unscaled returns a decimal in Iceberg's binary form: two's complement, in as few bytes as hold it.
func Unscaled(n decimal128.Num) []byte {
	b := appendFixed(nil, n, 16)
	for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xFF && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}

func firstRunes(text []byte) []byte {
	end := 0
	for range icebergBound {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// stringAbove returns a short string that is not less than any that begins as text does, or nil.
func stringAbove(text []byte) []byte {
	short := firstRunes(text)
	if len(short) == len(text) {
		return append([]byte{}, text...)
	}
	for len(short) > 0 {
		r, size := utf8.DecodeLastRune(short)
		if short = short[:len(short)-size]; utf8.ValidRune(r + 1) {
			return utf8.AppendRune(bytes.Clone(short), r+1)
		}
	}
	return nil
}

func bytesAbove(b []byte) []byte {
	if len(b) <= icebergBound {
		return append([]byte{}, b...)
	}
	for i := icebergBound - 1; i >= 0; i-- {
		if b[i] != 0xFF {
			return append(bytes.Clone(b[:i]), b[i]+1)
		}
	}
	return nil
}
