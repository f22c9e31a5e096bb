package archive

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// piece is a frame with its preamble, or a damaged stretch. It is good until the next one is read.
type piece struct {
	start  int64
	stored []byte
	// records is nil for damage.
	records []byte
	// isTorn is set if the damage ends the file, and is what a crash during a write leaves.
	isTorn bool
}

// frameReader cuts a segment into pieces. It keeps its first error.
type frameReader struct {
	in  io.Reader
	err error
	// ahead has been read into room, and begins at offset in the file.
	room, ahead []byte
	offset      int64
	isAtEnd     bool

	decoder *zstd.Decoder
	records []byte
}

const (
	readBytes = 256 << 10
	// trustedBytes is the most that is allocated on the word of a frame's header, which may be damaged.
	trustedBytes = 16 << 20
)

func newFrameReader(in io.Reader) *frameReader {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(trustedBytes)) // the options are valid
	return &frameReader{in: in, decoder: decoder}
}

func (r *frameReader) close() { r.decoder.Close() }

// peek returns the next n bytes, or all that are left. Its memory grows only as bytes come, so n may be a damaged length.
func (r *frameReader) peek(n int) []byte {
	for len(r.ahead) < n && !r.isAtEnd {
		if len(r.ahead) == cap(r.ahead) {
			if size := max(2*len(r.ahead), min(4*cap(r.room), readBytes), 2*maxHeaderBytes); size > cap(r.room) {
				r.room = make([]byte, size)
			}
			r.ahead = r.room[:copy(r.room, r.ahead)]
		}
		read, err := r.in.Read(r.ahead[len(r.ahead):cap(r.ahead)])
		r.ahead = r.ahead[:len(r.ahead)+read]
		r.isAtEnd = err != nil
		if err != io.EOF { // an EOF inside another error is a broken connection's
			r.err = err
		}
	}
	return r.ahead[:min(n, len(r.ahead))]
}

func (r *frameReader) take(n int) piece {
	p := piece{start: r.offset, stored: r.ahead[:n]}
	r.ahead = r.ahead[n:]
	r.offset += int64(n)
	return p
}

func (r *frameReader) readHeader() (source string, err error) {
	head := r.peek(maxHeaderBytes)
	if r.err != nil {
		return "", r.err
	}
	source, size, err := parseHeader(head)
	r.take(size)
	return source, err
}

// next reports false at the end of the file, or after an error.
func (r *frameReader) next() (p piece, more bool) {
	if len(r.peek(1)) == 0 {
		return p, false
	}
	parity, start, end := r.readPreamble()
	if start > 0 && end > start && len(r.peek(end)) == end {
		frame := r.ahead[start:end]
		if r.decode(frame) || r.repair(frame, r.ahead[parity[0]:parity[1]]) {
			return r.takeSound(end), true
		}
	}
	p = r.passDamage(start, end)
	return p, r.err == nil
}

func (r *frameReader) takeSound(n int) piece {
	p := r.take(n)
	p.records = r.records
	return p
}

// readPreamble returns where the next frame and its parity should be. The start is 0 if no preamble is there.
func (r *frameReader) readPreamble() (parity [2]int, start, end int) {
	if head := r.peek(skippableBytes); len(head) == skippableBytes && bytes.HasPrefix(head, []byte(parityMagic)) {
		parity = [2]int{skippableBytes, skippableBytes + int(binary.LittleEndian.Uint32(head[len(parityMagic):]))}
	}
	start = parity[1] + lengthBytes
	head := r.peek(start)
	if len(head) < start || !bytes.HasPrefix(head[parity[1]:], []byte(frameMark)) {
		return parity, 0, 0
	}
	return parity, start, start + int(binary.LittleEndian.Uint32(head[start-4:]))
}

// decode reports whether a frame matches its checksum, and leaves its content in records.
func (r *frameReader) decode(frame []byte) bool {
	var header zstd.Header
	if header.Decode(frame) != nil || !header.HasCheckSum {
		return false
	}
	var err error
	if header.FrameContentSize <= trustedBytes {
		r.records, err = r.decoder.DecodeAll(frame, r.records[:0])
	} else if err = r.decoder.Reset(io.MultiReader(bytes.NewReader(frame))); err == nil {
		out := bytes.NewBuffer(r.records[:0])
		_, err = r.decoder.WriteTo(out)
		r.records = out.Bytes()
	}
	return err == nil && len(r.records) > 0
}

// repair rebuilds each stripe in turn, until the frame decodes.
func (r *frameReader) repair(frame, parity []byte) bool {
	difference := parityOf(frame)
	if len(parity) != len(difference) {
		return false
	}
	subtle.XORBytes(difference, difference, parity)
	candidate := slices.Clone(frame)
	for stripe := range slices.Chunk(candidate, len(difference)) {
		subtle.XORBytes(stripe, stripe, difference)
		if r.decode(candidate) {
			return true
		}
		subtle.XORBytes(stripe, stripe, difference)
	}
	return false
}

// passDamage takes what lies before the next sound frame. Start and end are those that the preamble gave.
// It searches within a frame only if it cannot tell where that ends, since a payload may itself look like one.
func (r *frameReader) passDamage(start, end int) piece {
	rest := r.peek(math.MaxInt)
	if start > 0 && end > len(rest) && frameSize(rest[start:]) > len(rest)-start {
		return r.takeTorn()
	}
	size := end
	if start == 0 || end <= start || end > len(rest) || !beginsPreamble(rest[end:]) {
		at, frame := r.findFrame(rest)
		if frame == nil {
			size = len(rest)
		} else if size = at - preambleBefore(rest[:at], frame); size == 0 {
			return r.takeSound(at + len(frame)) // only its preamble was damaged
		}
	}
	// After a power cut, what was never synced may read as zeros.
	if size == len(rest) && (bytes.HasSuffix(rest, make([]byte, 4)) || start == 0 && isTornPreamble(rest)) {
		return r.takeTorn()
	}
	return r.take(size)
}

func (r *frameReader) takeTorn() piece {
	p := r.take(len(r.ahead))
	p.isTorn = true
	return p
}

// beginsPreamble also holds at the end of a file, and for a preamble that the end cuts.
func beginsPreamble(rest []byte) bool {
	magic := string(rest[:min(len(rest), len(lengthMagic))])
	return magic == lengthMagic[:len(magic)] || magic == parityMagic[:len(magic)]
}

func isTornPreamble(rest []byte) bool {
	return beginsPreamble(rest) && !bytes.Contains(rest, []byte(zstdMagic))
}

// findFrame returns the first frame that decodes, whatever stands before it, or nil.
func (r *frameReader) findFrame(rest []byte) (at int, frame []byte) {
	for ; ; at++ {
		skipped := bytes.Index(rest[at:], []byte(zstdMagic))
		if skipped < 0 {
			return 0, nil
		}
		at += skipped
		if end := at + frameSize(rest[at:]); end <= len(rest) && r.decode(rest[at:end]) {
			return at, rest[at:end]
		}
	}
}

// preambleBefore returns how many of the bytes before a frame are its own preamble, sound or not.
func preambleBefore(before, frame []byte) int {
	withParity := preamble(frame, true)
	if start := len(before) - len(withParity); start >= 0 && resembles(before[start:], withParity) {
		return len(withParity)
	}
	return min(len(before), lengthBytes)
}

// frameSize measures a zstd frame by its own block headers. The size is beyond
// the content if that ends too soon, and 0 if it begins with no frame.
func frameSize(content []byte) int {
	var header zstd.Header
	if err := header.Decode(content); errors.Is(err, io.ErrUnexpectedEOF) {
		return len(content) + 1
	} else if err != nil {
		return 0
	}
	const blockHeaderBytes, repeatedByte, checksumBytes = 3, 1, 4
	at := header.HeaderSize
	for isLast := false; !isLast; {
		if at+blockHeaderBytes > len(content) {
			return len(content) + 1
		}
		fields := int(content[at]) | int(content[at+1])<<8 | int(content[at+2])<<16
		size := fields >> 3
		if fields>>1&3 == repeatedByte {
			size = 1
		}
		at += blockHeaderBytes + size
		isLast = fields&1 == 1
	}
	return at + checksumBytes
}
