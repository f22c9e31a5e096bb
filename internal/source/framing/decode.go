// Package framing turns the bytes of a file or pipe into records: it undoes
// compression and UTF-16, tells how records are laid out, and cuts them apart.
package framing

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"sync/atomic"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// Unreadable says why content cannot be ingested as it is. No retry cures it.
type Unreadable struct{ Why string }

func (u *Unreadable) Error() string { return u.Why }

// Decoded is an input with its compression and UTF-16 undone.
type Decoded struct {
	io.Reader
	// Plain is set if there was nothing to undo, so that positions in the input are those of its records.
	Plain bool

	isCompressed bool
	// taken counts the bytes that decompression has read.
	taken atomic.Int64
	close func()
}

// Close frees the decoders. It does not close the input.
func (d *Decoded) Close() {
	if d.close != nil {
		d.close()
	}
}

const (
	gzipMagic, zstdMagic = "\x1f\x8b", "\x28\xb5\x2f\xfd"
	// zstdSkippable, after one byte, begins the frames that pzstd writes first.
	zstdSkippable = "\x2a\x4d\x18"
)

// Decode goes by an input's first bytes. The framing Whole keeps UTF-16 as it is.
func Decode(input io.Reader, framing Framing) (*Decoded, error) {
	head, rest, err := peek(input, len(zstdMagic))
	if err != nil {
		return nil, err
	}
	d := &Decoded{Reader: rest}
	switch magic := string(head); {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		packed := &Compressed{Format: "gzip", Input: counting{rest, &d.taken}}
		unzipped, err := gzip.NewReader(bufio.NewReaderSize(packed, 32<<10))
		if err != nil {
			return nil, packed.Explain(err)
		}
		d.Reader = packed.Through(unzipped)
	case magic == zstdMagic || len(head) == 4 && head[0]&0xF0 == 0x50 && magic[1:] == zstdSkippable:
		packed := &Compressed{Format: "zstd", Input: counting{rest, &d.taken}}
		decoder, err := zstd.NewReader(packed, zstd.WithDecoderMaxWindow(2<<30), zstd.WithDecoderLowmem(false))
		if err != nil {
			return nil, err
		}
		d.Reader, d.close = packed.Through(decoder), decoder.Close
	case framing != Whole && magic == gzipMagic[:1]:
		return nil, cutOff("gzip")
	case framing != Whole && len(head) > 1 && magic == zstdMagic[:len(head)]:
		return nil, cutOff("zstd")
	default:
		d.Plain = true
	}
	if !d.Plain {
		d.isCompressed = true
		if head, d.Reader, err = peek(d.Reader, 4); err != nil {
			d.Close()
			return nil, err
		}
	}
	if order := utf16Order(head); order != nil && framing != Whole && framing != Delimited {
		d.Reader, d.Plain = &fromUTF16{in: d.Reader, order: order}, false
	}
	return d, nil
}

// peek returns an input's first bytes, and a reader of all of it.
func peek(input io.Reader, n int) (head []byte, all io.Reader, err error) {
	head, err = io.ReadAll(io.LimitReader(input, int64(n)))
	return head, io.MultiReader(bytes.NewReader(head), input), err
}

func utf16Order(head []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")) && string(head) != "\xff\xfe\x00\x00":
		return binary.LittleEndian
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 transcodes to UTF-8. Where x/text would put a replacement character
// for half of a surrogate pair, it gives bytes that make the record a dead letter.
type fromUTF16 struct {
	in       io.Reader
	order    binary.ByteOrder
	raw, out []byte
	next     int
	err      error
}

func (t *fromUTF16) Read(p []byte) (int, error) {
	for t.next == len(t.out) && t.err == nil {
		t.refill()
	}
	if t.next == len(t.out) {
		return 0, t.err
	}
	n := copy(p, t.out[t.next:])
	t.next += n
	return n, nil
}

// refill leaves in raw what may be the start of a character: a file that is still being written may end anywhere.
func (t *fromUTF16) refill() {
	if t.raw == nil {
		t.raw = make([]byte, 0, 32<<10)
	}
	n, err := t.in.Read(t.raw[len(t.raw):cap(t.raw)])
	raw := t.raw[:len(t.raw)+n]
	t.out, t.next, t.err = t.out[:0], 0, err
	for len(raw) >= 2 {
		r, size := rune(t.order.Uint16(raw)), 2
		if r >= 0xD800 && r < 0xDC00 {
			if len(raw) < 4 {
				break
			}
			if pair := utf16.DecodeRune(r, rune(t.order.Uint16(raw[2:]))); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
		raw = raw[size:]
		if utf16.IsSurrogate(r) {
			t.out = jsonscan.AppendSurrogate(t.out, r)
		} else {
			t.out = utf8.AppendRune(t.out, r)
		}
	}
	t.raw = append(t.raw[:0], raw...)
}
