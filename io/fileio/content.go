package fileio

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// errStale says that a file is no longer the one that was listed.
var errStale = errors.New("the file changed while it was read")

// content reads a file's decoded bytes, as far as the file reached when it was listed.
type content struct {
	*framing.Decoded
	file readerAtCloser
	raw  *io.SectionReader
	// position is the offset of the next decoded byte.
	position int64
	// reached is how far into the file itself the reading has come.
	reached atomic.Int64
}

// readerAtCloser is a file or an object.
type readerAtCloser interface {
	io.ReaderAt
	io.Closer
}

func openContent(f file, how framing.Framing) (c *content, err error) {
	c = &content{}
	if f.store != nil {
		c.file = objectReader{f.store.NewReader(f.object())}
	} else if c.file, err = os.Open(pathOf(f.URI)); errors.Is(err, fs.ErrNotExist) {
		return nil, errStale
	} else if err != nil {
		return nil, err
	}
	c.raw = io.NewSectionReader(metered{c.file, &c.reached}, 0, f.Stat.Size)
	if err = c.checkIs(f); err == nil {
		c.Decoded, err = framing.Decode(c.raw, how)
	}
	if err != nil {
		return nil, errors.Join(err, c.file.Close())
	}
	return c, nil
}

// checkIs returns errStale unless the open file is f, and no shorter. An object is checked at each request.
func (c *content) checkIs(f file) error {
	opened, isFile := c.file.(*os.File)
	if !isFile {
		return nil
	}
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	if now := fileOf("", info); now.Identity != f.Identity || now.Stat.Size < f.Stat.Size {
		return errStale
	}
	return nil
}

func (c *content) Close() {
	c.Decoded.Close()
	_ = c.file.Close() // it was only read
}

func (c *content) Read(p []byte) (int, error) {
	n, err := c.Decoded.Read(p)
	c.position += int64(n)
	return n, err
}

// skipTo moves to a decoded position. Only in a plain file may that be an earlier one.
func (c *content) skipTo(position int64) (err error) {
	if c.Plain {
		c.position, err = c.raw.Seek(position, io.SeekStart)
		c.Reader = c.raw
		return err
	}
	_, err = io.Copy(io.Discard, io.LimitReader(c, position-c.position))
	return err
}

// holds reports whether the bytes from a position on are those that a mark covers.
func (c *content) holds(position int64, want checksum.Mark) (bool, error) {
	if err := c.skipTo(position); err != nil {
		return false, err
	}
	var got checksum.Mark
	_, err := io.CopyBuffer(&got, io.LimitReader(c, want.Length), make([]byte, min(max(want.Length, 1), 256<<10)))
	return got == want, err
}

// matches reports whether a file has all that a track has ingested, or with
// endsOnly, whether it begins and ends as that did.
func matches(f file, t *ledger.Track, endsOnly bool) (bool, error) {
	c, err := openContent(f, framing.Framing(t.File.Framing))
	if err != nil {
		return false, err
	}
	defer c.Close()
	if c.Plain && f.Stat.Size < t.End() {
		return false, nil
	}
	type stretch struct {
		start int64
		checksum.Mark
	}
	var stretches []stretch
	if endsOnly = endsOnly && c.Plain && t.File.Head.Length < t.End(); endsOnly {
		stretches = append(stretches, stretch{0, t.File.Head})
	}
	for _, span := range t.Spans {
		if endsOnly {
			stretches = append(stretches, stretch{span.End - span.Edge.Length, span.Edge})
		} else {
			stretches = append(stretches, stretch{span.Start, span.Body})
		}
	}
	if tail := t.File.Tail; tail != nil {
		stretches = append(stretches, stretch{tail.Start, tail.Body})
	}
	for _, s := range stretches {
		if ok, err := c.holds(s.start, s.Mark); err != nil || !ok {
			return false, err
		}
	}
	if t.File.Framing == string(framing.Whole) && t.File.Tail == nil { // its one record cannot grow
		if err := c.skipTo(t.End()); err != nil {
			return false, err
		}
		more, err := io.ReadAll(io.LimitReader(c, 1))
		return len(more) == 0, err
	}
	return true, nil
}

// nextLine returns the first position from one on at which a line of a plain file begins, or its size.
func (c *content) nextLine(position int64) (int64, error) {
	if err := c.skipTo(position - 1); err != nil {
		return 0, err
	}
	for piece := make([]byte, 64<<10); ; {
		n, err := c.Read(piece)
		if i := bytes.IndexByte(piece[:n], '\n'); i >= 0 {
			return c.position - int64(n-i-1), nil
		}
		if errors.Is(err, io.EOF) {
			return c.position, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// readHead returns the decoded bytes by which a file is first recognized.
func readHead(f file) ([]byte, error) { return readAt(f, 0, framing.EdgeBytes) }

// readAt returns up to so many decoded bytes from a position on.
func readAt(f file, position, most int64) ([]byte, error) {
	c, err := openContent(f, framing.Auto)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := c.skipTo(position); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(c, most))
}

// holdsAt reports whether a file's decoded bytes from a position on are those that a mark covers.
func holdsAt(f file, position int64, want checksum.Mark) (bool, error) {
	c, err := openContent(f, framing.Auto)
	if err != nil {
		return false, err
	}
	defer c.Close()
	return c.holds(position, want)
}

// decodedSize counts a file's decoded bytes. It may stop once it has reached enough.
func decodedSize(f file, enough int64) (int64, error) {
	c, err := openContent(f, framing.Auto)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if c.Plain {
		return f.Stat.Size, nil
	}
	err = c.skipTo(enough)
	return c.position, err
}
