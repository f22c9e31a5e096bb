package framing

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
)

// Compressed is a decompressor's input. It remembers a read that failed, since
// zstd reports some as data that is cut off, and an outage must not pass for damage.
type Compressed struct {
	Format string
	Input  io.Reader
	// failure may be set by the decompressor's own goroutine.
	failure atomic.Pointer[error]
}

func (c *Compressed) Read(p []byte) (int, error) {
	n, err := c.Input.Read(p)
	if err == nil || errors.Is(err, io.EOF) && !errors.As(err, new(*fs.PathError)) {
		return n, err
	}
	failure := err
	if !errors.As(err, new(*fs.PathError)) {
		failure = &fs.PathError{Op: "read", Path: "input", Err: err}
	}
	c.failure.CompareAndSwap(nil, &failure)
	return n, failure
}

// Explain returns the input's own error if it had one, and else makes the decompressor's an *Unreadable.
func (c *Compressed) Explain(err error) error {
	if failure := c.failure.Load(); failure != nil {
		return *failure
	} else if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return cutOff(c.Format)
	}
	return &Unreadable{fmt.Sprintf("its %s data is damaged (%v); copy the file again", c.Format, err)}
}

// OnceWhole ends the message about an input that may be still being written.
const OnceWhole = "run again once the file is whole"

func cutOff(format string) error {
	return &Unreadable{fmt.Sprintf("its %s data is cut off; %s", format, OnceWhole)}
}

// IsEnd reports whether a decompressor's error is the end of a whole input.
func (c *Compressed) IsEnd(err error) bool { return errors.Is(err, io.EOF) && c.failure.Load() == nil }

// Through returns a decompressor's output, with its errors explained.
func (c *Compressed) Through(decompressor io.Reader) io.Reader { return decompressed{c, decompressor} }

type decompressed struct {
	input *Compressed
	io.Reader
}

func (d decompressed) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err != nil && !d.input.IsEnd(err) {
		err = d.input.Explain(err)
	}
	return n, err
}
