// Package archive keeps what comes from a source that cannot be read again (HTTP,
// Pub/Sub, a pipe), so that it can be ingested as a file is, and copies of topics.
//
// Each receiver has a folder of segments, numbered from 0 without a gap, which to
// the ledger are the positions of one source. Only an erasure changes a segment.
// In an object store it is uploaded whole. On a disk it grows as N.segment.open, under a
// lock, and is then renamed. Whoever can take the lock of one knows that its
// receiver is dead, and finishes it; so a record is safe once its frame is synced.
//
// A segment is the line "sluice-archive 1", the line of its source's name, and
// then a zstd stream of records. Before each frame stands a skippable one with its
// length, as four bytes. A record is these fields, where a number is a varint and
// bytes have their length before them as one:
//
//	flags, offset, payload
//	if flags&1: source time, in microseconds
//	if flags&2: key
//	if flags&4: number of headers; for each its name, 1 if it is null or else 0, and its value
//	if flags&8: the URI and the digest of an oversize record, whose payload is only its start
//	if flags&16: the Avro writer's schema, and what is damaged about the record, if anything
//	if flags&32: nothing; the record is a tombstone or was erased, and counts as skipped
//	if flags&64: nothing; an erasure has rewritten the payload, as JSON and after any repair
//	if flags&128: number of erased events in its envelope's array; for each its index, where null now stands
//
// The offset of a Pub/Sub message is its id, or a hash of that, and its source_key the subscription.
package archive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// FormatVersion is stamped on each segment.
const FormatVersion = 1

const signature = "sluice-archive %d\n"

const (
	hasTime = 1 << iota
	hasKey
	hasHeaders
	isOversize
	isDatum
	isSkipped
	isJSON
	hasErased
)

func appendBytes[Text string | []byte](out []byte, text Text) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func flagIf(condition bool, flag int64) int64 {
	if condition {
		return flag
	}
	return 0
}

func appendRecord(out, payload []byte, offset int64, d *batch.Detail) []byte {
	if d == nil {
		return appendBytes(binary.AppendVarint(append(out, 0), offset), payload)
	}
	if d.Oversize != nil {
		payload = d.Oversize.Preview
	}
	flags := flagIf(!d.SourceTime.IsZero(), hasTime) | flagIf(d.HasKey, hasKey) | flagIf(len(d.Headers) > 0, hasHeaders) | flagIf(d.Oversize != nil, isOversize) |
		flagIf(d.WriterSchema != "", isDatum) | flagIf(d.Skip, isSkipped) | flagIf(d.IsJSON, isJSON) | flagIf(len(d.Past) > 0, hasErased)
	out = appendBytes(binary.AppendVarint(binary.AppendVarint(out, flags), offset), payload)
	if flags&hasTime != 0 {
		out = binary.AppendVarint(out, d.SourceTime.UnixMicro())
	}
	if flags&hasKey != 0 {
		out = appendBytes(out, d.Key)
	}
	if flags&hasHeaders != 0 {
		out = binary.AppendVarint(out, int64(len(d.Headers)))
		for _, h := range d.Headers {
			out = appendBytes(binary.AppendVarint(appendBytes(out, h.Key), flagIf(h.IsNull, 1)), h.Value)
		}
	}
	if flags&isOversize != 0 {
		out = appendBytes(appendBytes(out, d.Oversize.Ref), d.Oversize.Digest[:])
	}
	if flags&isDatum != 0 {
		out = appendBytes(appendBytes(out, d.WriterSchema), d.Damage)
	}
	if flags&hasErased != 0 { // which is the only past that a record is stored with
		out = binary.AppendVarint(out, int64(len(d.Past)))
		for _, erased := range d.Past {
			out = binary.AppendVarint(out, int64(erased.EventIndex))
		}
	}
	return out
}

func appendRecords(out []byte, b *batch.Records) []byte {
	for _, r := range b.Items {
		var detail *batch.Detail
		if r.Detail != 0 {
			detail = &b.Details[r.Detail-1]
		}
		out = appendRecord(out, b.Payload(r), r.Offset, detail)
	}
	return out
}

func header(source string) []byte { return fmt.Appendf(nil, signature+"%s\n", FormatVersion, source) }

// frameMark begins a skippable frame of four bytes.
const frameMark = "\x50\x2a\x4d\x18\x04\x00\x00\x00"

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the option is valid
	return e
})

func appendFrame(out, records []byte) []byte {
	start := len(out) + len(frameMark) + 4
	out = encoder().EncodeAll(records, append(append(out, frameMark...), 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

// each reads the segment at a URI, and hands visit one record at a time, in a batch that is good until it returns.
func each(storage lake.Storage, uri string, visit func(source string, one *batch.Records) error) error {
	file, err := storage.Open(uri)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := newSegmentReader(file)
	if err != nil {
		return err
	}
	defer reader.decoder.Close()
	for one := new(batch.Records); ; one.Next() {
		if err := reader.next(one, batch.Origin{}); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(reader.source, one); err != nil {
			return err
		}
	}
}

// segmentReader reads a segment's records. It keeps its first error.
type segmentReader struct {
	source           string
	packed           *framing.Compressed
	decoder          *zstd.Decoder
	in               *bufio.Reader
	err              error
	payload, scratch []byte
	// schema is the last record's, which the next most likely shares.
	schema string
}

func newSegmentReader(file io.Reader) (*segmentReader, error) {
	packed := &framing.Compressed{Format: "archived", Input: file}
	in, version := bufio.NewReader(packed), 0
	if _, err := fmt.Fscanf(in, signature, &version); errors.As(err, new(*fs.PathError)) {
		return nil, err
	} else if err != nil {
		return nil, &framing.Unreadable{Why: "it is no segment of a sluice archive"}
	}
	if version > FormatVersion {
		return nil, &framing.Unreadable{Why: fmt.Sprintf("it has archive format version %d, and this sluice reads up to %d; upgrade sluice", version, FormatVersion)}
	}
	source, err := in.ReadString('\n')
	if err != nil {
		return nil, packed.Explain(err)
	}
	decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return &segmentReader{source: strings.TrimSuffix(source, "\n"), packed: packed, decoder: decoder, in: bufio.NewReaderSize(decoder, 256<<10)}, nil
}

func (r *segmentReader) number() (n int64) {
	if r.err == nil {
		n, r.err = binary.ReadVarint(r.in)
	}
	return n
}

// bytes reads in pieces, so that a damaged length takes no more memory than the segment has bytes.
func (r *segmentReader) bytes(room []byte) []byte {
	room = room[:0]
	for left := r.number(); left > 0 && r.err == nil; {
		piece := int(min(left, 1<<20))
		room = slices.Grow(room, piece)[:len(room)+piece]
		_, r.err = io.ReadFull(r.in, room[len(room)-piece:])
		left -= int64(piece)
	}
	return room
}

// next adds a record to a batch. It returns io.EOF after the last.
func (r *segmentReader) next(b *batch.Records, origin batch.Origin) error {
	flags := r.number()
	if r.packed.IsEnd(r.err) {
		return io.EOF
	}
	offset := r.number()
	r.payload = r.bytes(r.payload)
	payload, detail := r.payload, (*batch.Detail)(nil)
	if flags != 0 {
		detail = r.detail(flags)
	}
	if r.err != nil {
		return r.packed.Explain(r.err)
	}
	if flags&isOversize != 0 {
		detail.Oversize.Preview, payload = slices.Clone(payload), nil
	}
	b.Add(payload, origin, offset, detail)
	return nil
}

func (r *segmentReader) detail(flags int64) *batch.Detail {
	d := &batch.Detail{Skip: flags&isSkipped != 0, IsJSON: flags&isJSON != 0}
	if flags&hasTime != 0 {
		d.SourceTime = time.UnixMicro(r.number()).UTC()
	}
	if d.HasKey = flags&hasKey != 0; d.HasKey {
		d.Key = r.bytes(nil)
	}
	if flags&hasHeaders != 0 {
		for n := r.number(); n > 0 && r.err == nil; n-- {
			d.Headers = append(d.Headers, failure.Header{Key: string(r.bytes(nil)), IsNull: r.number() == 1, Value: r.bytes(nil)})
		}
	}
	if flags&isOversize != 0 {
		d.Oversize = &batch.Oversize{Ref: string(r.bytes(nil))}
		copy(d.Oversize.Digest[:], r.bytes(nil))
	}
	if flags&isDatum != 0 {
		if r.scratch = r.bytes(r.scratch); string(r.scratch) != r.schema {
			r.schema = string(r.scratch)
		}
		d.WriterSchema, d.Damage = r.schema, string(r.bytes(nil))
	}
	if flags&hasErased != 0 {
		for n := r.number(); n > 0 && r.err == nil; n-- {
			d.Past = append(d.Past, batch.ErasedEvent(int(r.number())))
		}
	}
	return d
}
