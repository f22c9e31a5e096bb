package framing

import (
	"fmt"
	"io"
	"sync/atomic"
)

// These bound what a compressed input may cost. JSON shrinks 5 to 50 times, and nothing shrinks more than 1,032 times in gzip.
const (
	// Beyond inflatedFloor, an input may grow inflatedRatio times.
	inflatedFloor, inflatedRatio = 256 << 20, 2000
	// Beyond oversizeFloor, its oversize records may have oversizeRatio times its bytes, since they are stored as they are.
	oversizeFloor, oversizeRatio = 32 << 20, 100
)

const decompressFirst = "to ingest it all the same, decompress it first"

// counting counts the bytes that a decompressor takes, which it may do on a goroutine of its own.
type counting struct {
	io.Reader
	taken *atomic.Int64
}

func (c counting) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.taken.Add(int64(n))
	return n, err
}

// stored is how much of the input, as it is stored, has been read. No limit holds for an input that is not compressed.
func (r *Reader) stored() (n int64, isLimited bool) {
	switch decoded := r.options.Decoded; {
	case decoded == nil:
		return 0, false
	case decoded.isCompressed:
		return decoded.taken.Load(), true
	}
	return r.End, r.datums != nil // a container's blocks may be compressed
}

// allowInflated refuses an input whose records are out of all proportion to its size.
func (r *Reader) allowInflated() error {
	if stored, isLimited := r.stored(); isLimited && r.End+r.Inflated > inflatedFloor+inflatedRatio*stored {
		return &Unreadable{fmt.Sprintf("it decompresses to over %d times its size; %s", inflatedRatio, decompressFirst)}
	}
	return nil
}

// allowOversize counts bytes that are about to go to an oversize file, and refuses those that compression alone has made.
func (r *Reader) allowOversize(n int) error {
	r.oversizeBytes += int64(n)
	if stored, isLimited := r.stored(); isLimited && r.oversizeBytes > max(oversizeFloor, 2*int64(r.maxRecordBytes))+oversizeRatio*stored {
		why := "its records over max_record_bytes decompress to over %d times its size; %s"
		return &Unreadable{fmt.Sprintf(why, oversizeRatio, decompressFirst)}
	}
	return nil
}
