package parquet

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
)

// Codec says how pages are compressed.
type Codec struct {
	kind compress.Compression
	// level is 0 for the usual one.
	level int
}

// Zstd is the codec for a table that asks for no other.
var Zstd = Codec{kind: compress.Codecs.Zstd}

// codecs has each by its name in Iceberg, with its highest level. LZ4 is the raw kind, since Parquet has deprecated the other.
var codecs = map[string]Codec{
	"zstd": {compress.Codecs.Zstd, 22}, "gzip": {compress.Codecs.Gzip, 9}, "brotli": {compress.Codecs.Brotli, 11},
	"snappy": {kind: compress.Codecs.Snappy}, "lz4": {kind: compress.Codecs.Lz4Raw}, "lz4_raw": {kind: compress.Codecs.Lz4Raw},
	"uncompressed": {kind: compress.Codecs.Uncompressed}, "none": {kind: compress.Codecs.Uncompressed},
}

// CodecNamed returns Zstd for a name that it does not know. A level beyond the codec's becomes the nearest that it has.
func CodecNamed(name string, level int) (codec Codec, isKnown bool) {
	if codec, isKnown = codecs[strings.ToLower(name)]; !isKnown {
		return Zstd, false
	}
	codec.level = max(0, min(level, codec.level))
	return codec, true
}

// Compressor is what the Writers of one goroutine share.
type Compressor struct {
	codec Codec
	// encoder serves zstd, and other the rest.
	encoder         *zstd.Encoder
	other           compress.Codec
	strides         strideEncoder
	raw, compressed []byte
}

// NewCompressor returns a Compressor for one goroutine.
func NewCompressor(codec Codec) *Compressor {
	c := &Compressor{codec: codec}
	var err error
	if codec.kind == compress.Codecs.Zstd {
		c.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(codec.level)), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
	} else {
		c.other, err = compress.GetCodec(codec.kind)
	}
	if err != nil {
		panic(err) // the options and codecs are constants
	}
	return c
}

func (c *Compressor) compressWithOther(body []byte) []byte {
	bound := int(c.other.CompressBound(int64(len(body))))
	c.compressed = slices.Grow(c.compressed[:0], bound)[:bound]
	if c.codec.level == 0 {
		return c.other.Encode(c.compressed, body)
	}
	return c.other.EncodeLevel(c.compressed, body, c.codec.level)
}

// choice is which way has lately compressed a column better.
type choice struct {
	byStride  bool
	pagesLeft int
}

// pagesPerTrial is how often both ways are tried.
const pagesPerTrial = 32

// compress takes a page whose values begin at body[head], and all have stride bytes unless that is 0.
func (c *Compressor) compress(body []byte, head, stride int, last *choice) []byte {
	if c.other != nil {
		return c.compressWithOther(body)
	}
	var byStride []byte
	isTrial := last.pagesLeft <= 0
	last.pagesLeft--
	if last.byStride || isTrial {
		byStride = c.strides.encode(body, head, stride)
	}
	if byStride != nil && (!isTrial || len(byStride) < len(body)/100) {
		return byStride
	}
	c.compressed = c.encoder.EncodeAll(body, c.compressed[:0])
	if byStride != nil { // a search wins where whole values repeat, and is worth its time if it saves a tenth
		*last = choice{byStride: len(byStride) <= len(c.compressed)*11/10, pagesLeft: pagesPerTrial}
		if len(byStride) < len(c.compressed) {
			return byStride
		}
	}
	return c.compressed
}
