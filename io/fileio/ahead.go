package fileio

import (
	"io"
	"sync/atomic"
)

// ahead reads on another core, so that decompression and the network go on while a batch is parsed.
type ahead struct {
	full, free chan []byte
	// err is set before full is closed.
	err         error
	piece, rest []byte
	isClosed    atomic.Bool
}

const aheadPieces, aheadBytes = 8, 256 << 10

// readAhead takes the input over until Close has returned.
func readAhead(input io.Reader) *ahead {
	a := &ahead{full: make(chan []byte, aheadPieces), free: make(chan []byte, aheadPieces)}
	for range aheadPieces {
		a.free <- nil
	}
	go func() {
		defer close(a.full)
		for piece := range a.free {
			if piece == nil {
				piece = make([]byte, aheadBytes)
			}
			filled := 0
			for n := 0; filled < aheadBytes && a.err == nil; filled += n {
				if a.isClosed.Load() {
					return
				}
				n, a.err = input.Read(piece[filled:aheadBytes])
			}
			a.full <- piece[:filled]
			if a.err != nil {
				return
			}
		}
	}()
	return a
}

func (a *ahead) Read(p []byte) (int, error) {
	for ; len(a.rest) == 0; a.rest = a.piece {
		if a.piece != nil {
			a.free <- a.piece
		}
		var isOpen bool
		if a.piece, isOpen = <-a.full; !isOpen {
			return 0, a.err
		}
	}
	n := copy(p, a.rest)
	a.rest = a.rest[n:]
	return n, nil
}

func (a *ahead) Close() {
	a.isClosed.Store(true)
	close(a.free)
	for range a.full { // waits for the reader to end
	}
}

// metered notes how far into a file the reading has come, for another goroutine to see.
type metered struct {
	io.ReaderAt
	reached *atomic.Int64
}

func (m metered) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.ReaderAt.ReadAt(p, offset)
	m.reached.Store(offset + int64(n))
	return n, err
}
