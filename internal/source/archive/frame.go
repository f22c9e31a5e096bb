package archive

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/batch"
)

// Any zstd reader passes over skippable frames. A segment has three kinds:
//
//   - After the header comes the CRC-32 of its two lines, and a copy of them.
//   - Before each frame of records comes that frame's length, as four bytes.
//   - If the frame holds several records, its parity comes before the length. That is the
//     XOR of the frame's 32 stripes, from which any one stripe can be rebuilt. Without
//     it, one wrong bit would take all those records, since they are compressed together.
const (
	lengthMagic, parityMagic, headerMagic = "\x50\x2a\x4d\x18", "\x51\x2a\x4d\x18", "\x52\x2a\x4d\x18"
	zstdMagic                             = "\x28\xb5\x2f\xfd"
	// skippableBytes is a magic and a size.
	skippableBytes = 8
	// frameMark begins the skippable frame with a length, and lengthBytes is all of that.
	frameMark   = lengthMagic + "\x04\x00\x00\x00"
	lengthBytes = len(frameMark) + 4
	stripes     = 32
)

// block is the records of one frame.
type block struct {
	records []byte
	count   int
}

func (b *block) add(payload []byte, offset int64, detail *batch.Detail) {
	b.records = appendRecord(b.records, payload, offset, detail)
	b.count++
}

// isFull bounds what a frame that is beyond repair takes with it.
func (b *block) isFull() bool { return len(b.records) >= batch.TargetBytes/4 }

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the option is valid
	return e
})

func appendFrame(out []byte, b block) []byte {
	start := len(out)
	out = encoder().EncodeAll(b.records, out)
	return slices.Insert(out, start, preamble(out[start:], b.count > 1)...)
}

// preamble returns the skippable frames that stand before a frame.
func preamble(frame []byte, withParity bool) (out []byte) {
	if withParity {
		out = appendSkippable(out, parityMagic, parityOf(frame))
	}
	return binary.LittleEndian.AppendUint32(append(out, frameMark...), uint32(len(frame)))
}

func appendSkippable(out []byte, magic string, content []byte) []byte {
	out = binary.LittleEndian.AppendUint32(append(out, magic...), uint32(len(content)))
	return append(out, content...)
}

func parityOf(frame []byte) []byte {
	parity := make([]byte, (len(frame)+stripes-1)/stripes)
	for stripe := range slices.Chunk(frame, len(parity)) {
		subtle.XORBytes(parity, parity, stripe)
	}
	return parity
}

// resembles reports whether stored bytes are some skippable frames with damage in one place.
func resembles(stored, sound []byte) bool {
	return len(stored) == len(sound) &&
		(bytes.Equal(stored[:skippableBytes], sound[:skippableBytes]) || bytes.Equal(stored[skippableBytes:], sound[skippableBytes:]))
}
