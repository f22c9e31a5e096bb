package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// keptBytes is how much of a string's bounds is tracked. Parquet gets bounds only if they are shorter.
const keptBytes = 128

// bounds is the least and greatest value of a leaf. Numbers of every width are
// kept as 128 bits, and floats and doubles as ordered says.
type bounds struct {
	set bool
	// isUnknown is set for a copied chunk whose footer had no bounds.
	isUnknown           bool
	nans                int64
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
	b.isUnknown, b.nans = b.isUnknown || other.isUnknown, b.nans+other.nans
	if other.set {
		wasSet := b.set
		b.addNumbers(other.least, other.most)
		b.set = wasSet
		b.addTexts(other.leastText, other.mostText)
	}
}

// plain returns the bounds in Parquet's plain encoding, if it is to have them.
// A footer has no count of NaNs, so bounds beside one would let a reader skip that row.
func (b *bounds) plain(n *node) (least, most []byte, ok bool) {
	switch {
	case !b.set || n.private || b.nans > 0:
		return nil, nil, false
	case n.isBytes:
		return b.leastText, b.mostText, len(b.leastText) < keptBytes && len(b.mostText) < keptBytes
	case n.physical == fixed:
		return appendFixed(nil, b.least, n.width), appendFixed(nil, b.most, n.width), true
	}
	least, most = b.littleEndian(n)
	return least, most, true
}

// littleEndian encodes the bounds of a number of up to 8 bytes, as both Parquet and Iceberg do.
func (b *bounds) littleEndian(n *node) (least, most []byte) {
	low, high := int64(b.least.LowBits()), int64(b.most.LowBits())
	if n.physical == double || n.physical == float {
		low, high = ordered(low), ordered(high)
		// Readers cannot tell which zero a writer saw, so a zero bound covers both.
		if low == 0 {
			low = math.MinInt64
		}
		if high == math.MinInt64 {
			high = 0
		}
	}
	encode := func(v int64) []byte {
		if n.physical == float {
			v = int64(math.Float32bits(float32(math.Float64frombits(uint64(v)))))
		}
		return binary.LittleEndian.AppendUint64(nil, uint64(v))[:n.width]
	}
	return encode(low), encode(high)
}

// iceberg returns the bounds as a manifest has them. Either may be nil.
func (b *bounds) iceberg(n *node) (lower, upper []byte) {
	_, isDecimal := n.Type.(iceberg.DecimalType)
	switch {
	case !b.set || b.isUnknown || n.private:
		return nil, nil
	case isDecimal:
		return Unscaled(b.least), Unscaled(b.most)
	case n.isBytes:
		return Truncate(n.Type, append([]byte{}, b.leastText...), append([]byte{}, b.mostText...), keptBytes-1)
	}
	return b.littleEndian(n)
}

// Truncate shortens the bounds of a string to a number of characters, and those of binary or fixed to as many bytes.
// They still enclose all that they did, so the upper one may become nil.
func Truncate(of iceberg.Type, lower, upper []byte, length int) (shortLower, shortUpper []byte) {
	switch of.(type) {
	case iceberg.StringType:
		return firstRunes(lower, length), stringAbove(upper, length)
	case iceberg.BinaryType, iceberg.FixedType:
		return lower[:min(len(lower), length)], bytesAbove(upper, length)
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

// firstRunes stops short of keptBytes, where a bound may end in half a character.
func firstRunes(text []byte, length int) []byte {
	end := 0
	for ; length > 0 && end < min(len(text), keptBytes-utf8.UTFMax); length-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// stringAbove returns a short string that is not less than any that begins as text does, or nil.
func stringAbove(text []byte, length int) []byte {
	short := firstRunes(text, length)
	if len(short) == len(text) {
		return text
	}
	for len(short) > 0 {
		r, size := utf8.DecodeLastRune(short)
		short = short[:len(short)-size]
		if r != utf8.RuneError && utf8.ValidRune(r+1) {
			return utf8.AppendRune(bytes.Clone(short), r+1)
		}
	}
	return nil
}

func bytesAbove(b []byte, length int) []byte {
	if len(b) <= length {
		return b
	}
	for i := length - 1; i >= 0; i-- {
		if b[i] != 0xFF {
			return append(bytes.Clone(b[:i]), b[i]+1)
		}
	}
	return nil
}
