package avro

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	// Magic begins a container file.
	Magic = "Obj\x01"
	// MaxBlockBytes bounds a block, before and after decompression. Writers end one at about 64 KiB.
	MaxBlockBytes = 128 << 20
	syncBytes     = 16
)

// ErrHeaderCutOff says that a container's header needs more bytes.
var ErrHeaderCutOff = errors.New("its Avro header is cut off; run again once the file is whole")

// Container is what a container file's header says. It is not safe for concurrent use.
type Container struct {
	SchemaText string
	// Sync is the marker that ends the header and each block.
	Sync []byte
	// Size is the header's, with its marker.
	Size int

	schema   *Schema
	inflate  func(out, block []byte) ([]byte, error)
	inflated []byte
	ends     []int32
}

// ParseHeader reads the header that a container file begins with.
func ParseHeader(start []byte) (*Container, error) {
	rest, ok := bytes.CutPrefix(start, []byte(Magic))
	if !ok {
		return nil, errors.New("it is no Avro container file; if it is one datum, give --framing whole")
	}
	d, meta := decoder{data: rest}, map[string]string{}
	d.items(func() {
		key := string(d.bytes())
		meta[key] = string(d.bytes())
	})
	c := &Container{SchemaText: meta["avro.schema"], Sync: bytes.Clone(d.take(syncBytes)), inflate: codecs[meta["avro.codec"]]}
	if d.fault != nil {
		return nil, ErrHeaderCutOff
	}
	c.Size = len(Magic) + d.at
	if c.inflate == nil {
		return nil, fmt.Errorf("its Avro codec %q is unknown", meta["avro.codec"])
	}
	var err error
	if c.schema, err = Parse(c.SchemaText); err != nil {
		return nil, fmt.Errorf("its Avro schema cannot be read: %w", err)
	}
	return c, nil
}

// Block is a block's datums: the i-th is Data up to Ends[i]. It is good until the next is read.
type Block struct {
	Data []byte
	Ends []int32
	// DataStart is where in the block its stored data begins, and Size is its own size, with its marker.
	DataStart, Size int
}

// ReadBlock reads the block that raw begins with. Raw ends in a marker, and has
// none before. If it is damaged, Size says how much of raw to give up on.
func (c *Container) ReadBlock(raw []byte) (Block, bool) {
	d := decoder{data: raw}
	count, stored := d.long(), d.bytes()
	marker := d.take(syncBytes)
	if d.fault != nil {
		return Block{Size: len(raw)}, false
	}
	b := Block{Size: d.at, DataStart: d.at - syncBytes - len(stored)}
	if !bytes.Equal(marker, c.Sync) {
		// If a whole block follows, the marker was damaged; if not, the length was.
		d.long()
		if d.bytes() == nil || len(raw)-d.at != syncBytes {
			b.Size = len(raw)
		}
		return b, false
	}
	var err error
	if c.inflated, err = c.inflate(c.inflated[:0], stored); err != nil || count < 0 || count > int64(len(c.inflated))+growthFloor {
		return b, false
	}
	d = decoder{data: c.inflated, limit: growthFactor*len(c.inflated) + growthFloor}
	for c.ends = c.ends[:0]; count > 0 && d.fault == nil; count-- {
		d.skip(c.schema.root, 0)
		c.ends = append(c.ends, int32(d.at))
	}
	b.Data, b.Ends = c.inflated, c.ends
	return b, d.fault == nil && d.at == len(c.inflated)
}

var errDamaged = errors.New("the block is damaged or too large")

var codecs = map[string]func(out, block []byte) ([]byte, error){
	"": uncompressed, "null": uncompressed, "snappy": fromSnappy,
	"zstandard": func(out, block []byte) ([]byte, error) { return zstdDecoder().DecodeAll(block, out) },
	"deflate":   func(out, block []byte) ([]byte, error) { return readAll(out, flate.NewReader(bytes.NewReader(block))) },
	"bzip2":     func(out, block []byte) ([]byte, error) { return readAll(out, bzip2.NewReader(bytes.NewReader(block))) },
	"xz": func(out, block []byte) ([]byte, error) {
		reader, err := xz.NewReader(bytes.NewReader(block))
		if err != nil {
			return out, err
		}
		return readAll(out, reader)
	},
}

var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxBlockBytes), zstd.WithDecoderConcurrency(0))
	if err != nil {
		panic(err) // the options are constants
	}
	return decoder
})

func uncompressed(out, block []byte) ([]byte, error) { return append(out, block...), nil }

func readAll(out []byte, r io.Reader) ([]byte, error) {
	buffer := bytes.NewBuffer(out)
	if n, err := buffer.ReadFrom(io.LimitReader(r, MaxBlockBytes+1)); err != nil || n > MaxBlockBytes {
		return out, errDamaged
	}
	return buffer.Bytes(), nil
}

func fromSnappy(out, block []byte) ([]byte, error) {
	const checksumBytes, bestRatio = 4, 32
	body := block[:max(0, len(block)-checksumBytes)]
	if size, err := snappy.DecodedLen(body); err != nil || size > min(MaxBlockBytes, bestRatio*len(body)) {
		return out, errDamaged
	}
	decoded, err := snappy.Decode(out[:cap(out)], body)
	if err != nil || crc32.ChecksumIEEE(decoded) != binary.BigEndian.Uint32(block[len(body):]) {
		return out, errDamaged
	}
	return decoded, nil
}
