package fileio

import (
	"bytes"
	"errors"
	"io"
	"time"
)

// A hole is a run of NULs in a file of text. NFS shows one where a file's size has arrived before its bytes, and so
// does a writer that sets the size first. A crash leaves one for good.
const (
	holeBytes = 4
	// holeWait is how long a follower waits for a hole to be filled in. It is the longest that NFS caches a file's attributes by default.
	holeWait = time.Minute
	// holeReach is how near to a file's end a hole is first looked for, which spares reading a backlog twice.
	holeReach = 16 << 20
)

// hole is what a follower knows of the holes in a file: since a time, it has had some before the offset end.
type hole struct {
	identity string
	since    time.Time
	end      int64
}

// soundSize is how far a followed file can be read now.
type soundSize struct {
	size int64
	// hole is set if that is less than the file's size, and isBlocking if records wait behind the hole.
	hole       *hole
	isBlocking bool
}

// beforeHole finds the first hole from an offset on that is worth waiting for.
func beforeHole(f file, input io.ReaderAt, offset int64, known *hole, now time.Time) (soundSize, error) {
	all := soundSize{size: f.Stat.Size}
	switch {
	case known != nil && known.identity == f.Identity:
		if now.Sub(known.since) >= holeWait { // those are there to stay, unless the writer has yet to reach them
			if at, isBlocking, err := findHole(input, offset, f.Stat.Size); err != nil || at < f.Stat.Size && !isBlocking {
				return soundSize{size: at, hole: &hole{f.Identity, now, f.Stat.Size}}, err
			}
			offset, known = max(offset, known.end), nil
		}
	case now.Sub(time.Unix(0, max(f.Stat.ChangeTime, f.Stat.ModTime))) >= holeWait:
		return all, nil
	default:
		known = nil
		if at, _, err := findHole(input, max(offset, f.Stat.Size-holeReach), f.Stat.Size); err != nil || at == f.Stat.Size {
			return all, err
		}
	}
	at, isBlocking, err := findHole(input, offset, f.Stat.Size)
	if err != nil || at == f.Stat.Size {
		return all, err
	}
	if known == nil || at >= known.end || !isBlocking {
		known = &hole{f.Identity, now, f.Stat.Size}
	}
	return soundSize{at, known, isBlocking}, nil
}

// findHole returns where the first hole between two offsets begins, or end. It also reports whether anything follows the hole.
func findHole(input io.ReaderAt, start, end int64) (at int64, isBlocking bool, err error) {
	var nuls [holeBytes]byte
	buffer := make([]byte, min(max(end-start, 0), 64<<10))
	for at = start; end-at >= holeBytes; at += int64(len(buffer)) - (holeBytes - 1) {
		buffer = buffer[:min(int64(len(buffer)), end-at)]
		if err := readFull(input, buffer, at); err != nil {
			return 0, false, err
		}
		i := bytes.Index(buffer, nuls[:])
		if i < 0 {
			continue
		}
		if len(bytes.TrimLeft(buffer[i:], "\x00")) > 0 {
			return at + int64(i), true, nil
		}
		err := readFull(input, buffer[:1], end-1)
		return at + int64(i), buffer[0] != 0, err
	}
	return end, false, nil
}

func readFull(input io.ReaderAt, buffer []byte, offset int64) error {
	_, err := input.ReadAt(buffer, offset)
	if errors.Is(err, io.EOF) {
		return errStale
	}
	return err
}
