package parquet

import "github.com/klauspost/compress/zstd"

// Compressor is what the Writers of one goroutine share.
type Compressor struct {
	encoder         *zstd.Encoder
	strides         strideEncoder
	raw, compressed []byte
}

// NewCompressor returns a Compressor for one goroutine.
func NewCompressor() *Compressor {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
	if err != nil {
		panic(err) // the options are constants
	}
	return &Compressor{encoder: encoder}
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
	var byStride []byte
	isTrial := last.pagesLeft <= 0
	if last.pagesLeft--; last.byStride || isTrial {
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
