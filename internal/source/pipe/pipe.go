// Package pipe copies standard input and named pipes to the archive.
package pipe

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
)

// Is reports whether a name has no positions to go back to, as /dev/stdin and <(command) have none.
func Is(name string) bool {
	info, err := os.Stat(name)
	return name == "-" || name == "/dev/stdin" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// Copy copies pipes to the archive, one after the other, until they end or stop is closed.
func Copy(writer *archive.Writer, pipes []string, stdin io.Reader, options framing.Options, stop <-chan struct{}) (err error) {
	for _, name := range pipes {
		input := &stoppable{open: func() (io.Reader, error) { return os.Open(name) }, stop: stop}
		label := name
		if name == "-" {
			label, input.open = "standard input", func() (io.Reader, error) { return io.NopCloser(stdin), nil }
		}
		if options.Offset, err = writer.Copy(input, options); err != nil {
			return fault.Permanentf("cannot read %s: %w", label, err)
		}
	}
	return nil
}

// lastReadWait is how long a stop waits for a read that is under way.
const lastReadWait = 200 * time.Millisecond

// stoppable is a pipe that ends when stop is closed. What was taken from a
// pipe is nowhere else, so all of that is handed on first.
type stoppable struct {
	open func() (io.Reader, error)
	stop <-chan struct{}

	input  io.Reader
	buffer []byte
	err    error
}

func (s *stoppable) Read(p []byte) (int, error) {
	select {
	case <-s.stop:
		return 0, io.EOF
	default:
	}
	if s.err != nil {
		return 0, s.err
	}
	if len(s.buffer) < len(p) {
		s.buffer = make([]byte, len(p))
	}
	// Neither opening nor reading a pipe can be called off, so they are left behind instead.
	var n int
	done := make(chan error, 1)
	go func() { done <- s.fill(len(p), &n) }()
	select {
	case s.err = <-done:
	case <-s.stop:
		select {
		case s.err = <-done:
		case <-time.After(lastReadWait):
			return 0, io.EOF
		}
	}
	return copy(p, s.buffer[:n]), s.err
}

func (s *stoppable) fill(size int, n *int) (err error) {
	if s.input == nil {
		if s.input, err = s.open(); err != nil {
			return err
		}
	}
	if *n, err = s.input.Read(s.buffer[:size]); errors.Is(err, io.EOF) {
		_ = s.input.(io.Closer).Close() // it was only read
	}
	return err
}
