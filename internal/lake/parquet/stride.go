package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/huff0"
)

// strideEncoder writes a zstd frame (RFC 8878) for values of one width: numbers,
// times, and ids of one length. Most of their bytes are the same in each value,
// so every value is its varying bytes and then a match one value back. Sequences
// that are all alike take no bits in zstd, and there is nothing to search for.
//
// That gives most of what Parquet's delta encodings would, which older readers refuse.
type strideEncoder struct {
	out, literals []byte
	huffman       huff0.Scratch
}

const (
	maxBlockBytes = 128 << 10
	minMatch      = 3
	// maxStride keeps a value within a block, and leastValues a page from being all headers.
	maxStride, leastValues = 4 << 10, 64
	// repeatOffset stands for the last sequence's offset. An offset of its own is written as 3 more.
	repeatOffset, offsetBias = 1, 3
)

// varying returns the stretch of a value outside of which all values are the same.
func varying(values []byte, stride int) (start, end int) {
	if bytes.Equal(values[stride:], values[:len(values)-stride]) {
		return 0, 0
	}
	start = stride
	// Each word holds a value and what follows it, of which the rest is masked off.
	for at := 0; at < stride; at += 8 {
		first, differences, i := binary.LittleEndian.Uint64(values[at:]), uint64(0), at
		for ; i+8 <= len(values); i += stride {
			differences |= first ^ binary.LittleEndian.Uint64(values[i:])
		}
		for ; i < len(values); i += stride {
			var last [8]byte
			copy(last[:], values[i:])
			differences |= first ^ binary.LittleEndian.Uint64(last[:])
		}
		differences &= ^uint64(0) >> (8 * max(0, at+8-stride))
		if differences != 0 {
			start, end = min(start, at+bits.TrailingZeros64(differences)/8), at+(bits.Len64(differences)+7)/8
		}
	}
	return min(start, end), end
}

// encode returns nil if the values, which begin at body[head], do not lend themselves to it.
func (e *strideEncoder) encode(body []byte, head, stride int) []byte {
	if stride < minMatch || stride > maxStride || len(body)-head < leastValues*stride || head+3*stride > maxBlockBytes {
		return nil
	}
	start, end := varying(body[head:], stride)
	width := end - start
	if stride-width < minMatch {
		return nil
	}
	const magic, singleSegmentWithChecksum = "\x28\xb5\x2f\xfd", 0xA4
	e.out = binary.LittleEndian.AppendUint32(append(append(e.out[:0], magic...), singleSegmentWithChecksum), uint32(len(body)))
	// The first block reaches to the second value's first match, and gives the offset.
	at := head + stride + end
	e.block(body[:at], 1, at, stride-width, stride+offsetBias)
	at += stride - width
	for len(body)-at >= stride {
		count := min(len(body)-at, maxBlockBytes) / stride
		if width == 0 {
			e.block(nil, 1, 0, count*stride, stride+offsetBias)
		} else {
			count = min(count, 0x7EFF)
			e.block(e.gather(body[at:], count, width, stride), count, width, stride-width, repeatOffset)
		}
		at += count * stride
	}
	const isLast = 1
	e.out = append(appendBlockHeader(e.out, len(body)-at, isLast), body[at:]...)
	return binary.LittleEndian.AppendUint32(e.out, uint32(xxhash.Sum64(body)))
}

// gather returns the first width bytes of each of count values.
func (e *strideEncoder) gather(values []byte, count, width, stride int) []byte {
	if e.literals == nil {
		e.literals = make([]byte, maxBlockBytes+8)
	}
	out, i := e.literals, 0
	for ; width <= 8 && i < count && i*stride+8 <= len(values); i++ { // the next overwrites what is beyond width
		binary.LittleEndian.PutUint64(out[i*width:], binary.LittleEndian.Uint64(values[i*stride:]))
	}
	for ; i < count; i++ {
		copy(out[i*width:], values[i*stride:i*stride+width])
	}
	return out[:count*width]
}

func appendBlockHeader(out []byte, size, flags int) []byte {
	return binary.LittleEndian.AppendUint32(out, uint32(size<<3|flags))[:len(out)+3]
}

// block appends a compressed block of count sequences that are all the same.
func (e *strideEncoder) block(literals []byte, count, literalLength, matchLength, offset int) {
	header := len(e.out)
	e.out = e.appendLiterals(append(e.out, 0, 0, 0), literals)
	if count >= 0x80 {
		e.out = append(e.out, byte(0x80+count>>8))
	}
	literalCode, literalBits := lengthCode(literalLength, 16, literalExtraBits)
	matchCode, matchBits := lengthCode(matchLength-minMatch, 32, matchExtraBits)
	offsetBits := extraBits{offset &^ (1 << (bits.Len(uint(offset)) - 1)), bits.Len(uint(offset)) - 1}
	const eachHasOneCode = 0x54
	e.out = append(e.out, byte(count), eachHasOneCode, byte(literalCode), byte(offsetBits.n), byte(matchCode))
	sequence := uint64(literalBits.value) | uint64(matchBits.value)<<literalBits.n | uint64(offsetBits.value)<<(literalBits.n+matchBits.n)
	pending, held := uint64(0), 0
	for n := literalBits.n + matchBits.n + offsetBits.n; n > 0 && count > 0; count-- {
		for pending, held = pending|sequence<<held, held+n; held >= 8; held -= 8 {
			e.out, pending = append(e.out, byte(pending)), pending>>8
		}
	}
	e.out = append(e.out, byte(pending|1<<held)) // a set bit ends the stream
	const isCompressed = 2 << 1
	size := appendBlockHeader(make([]byte, 0, 4), len(e.out)-header-3, isCompressed)
	copy(e.out[header:], size)
}

// extraBits is the part of a number that its code leaves open.
type extraBits struct{ value, n int }

// How many extra bits follow each code of a length, from the first that has any.
var (
	literalExtraBits = []int{1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
	matchExtraBits   = []int{1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
)

// lengthCode codes a length. One below plain is its own code.
func lengthCode(length, plain int, widths []int) (code int, extra extraBits) {
	if length < plain {
		return length, extraBits{}
	}
	for length -= plain; length >= 1<<widths[code]; code++ {
		length -= 1 << widths[code]
	}
	return plain + code, extraBits{length, widths[code]}
}

func (e *strideEncoder) appendLiterals(out, literals []byte) []byte {
	const raw, huffmanCoded, longestSizes = 0, 2, 3 << 2
	if len(literals) >= 256 {
		e.huffman.Reuse, e.huffman.WantLogLess = huff0.ReusePolicyNone, 5
		if coded, _, err := huff0.Compress4X(literals, &e.huffman); err == nil { // else they are as good as random
			header := huffmanCoded | longestSizes | uint64(len(literals))<<4 | uint64(len(coded))<<22
			return append(binary.LittleEndian.AppendUint64(out, header)[:len(out)+5], coded...)
		}
	}
	return append(binary.LittleEndian.AppendUint32(out, uint32(raw|longestSizes|len(literals)<<4))[:len(out)+3], literals...)
}
