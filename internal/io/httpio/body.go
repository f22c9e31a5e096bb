package httpio

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// addWithin never lets a sum pass its limit, even for a moment, which would refuse others that fit.
func addWithin(sum *atomic.Int64, n, limit int64) bool {
	for {
		if old := sum.Load(); old+n > limit {
			return false
		} else if sum.CompareAndSwap(old, old+n) {
			return true
		}
	}
}

// budget is the memory of all requests in flight.
type budget struct {
	used  atomic.Int64
	limit int64
}

// share is one request's part of a budget.
type share struct {
	budget *budget
	bytes  int64
}

func (s *share) grow(n int64) bool {
	fits := addWithin(&s.budget.used, n, s.budget.limit)
	if fits {
		s.bytes += n
	}
	return fits
}

func (s *share) release() { s.budget.used.Add(-s.bytes) }

// firstRoom is all that a request gets on its word. More comes as its bytes do.
const firstRoom = 16 << 10

// read takes up to limit bytes. Their length is -1 if it is not known.
func (s *share) read(in io.Reader, length int64, limit int) (body []byte, _ *refusal) {
	if length >= 0 {
		limit = min(limit, int(length))
	}
	for {
		if len(body) == cap(body) {
			room := min(max(2*cap(body), firstRoom), limit+1)
			if !s.grow(int64(room - cap(body))) {
				return nil, tooManyBytes
			}
			body = append(make([]byte, 0, room), body...)
		}
		n, err := in.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case len(body) > limit:
			return nil, tooLarge
		case errors.Is(err, io.EOF):
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, tooSlow
		case err != nil:
			return nil, cutShort
		}
	}
}

func encodingOf(header http.Header) (isGzip bool, _ *refusal) {
	switch strings.ToLower(strings.Join(header["Content-Encoding"], ",")) {
	case "", "identity":
		return false, nil
	case "gzip", "x-gzip":
		return true, nil
	}
	return false, wrongCoding
}

func (s *share) gunzip(packed []byte, limit int) ([]byte, *refusal) {
	in, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, badGzip
	}
	body, refused := s.read(in, -1, limit)
	if refused == cutShort {
		return nil, badGzip
	}
	return body, refused
}

func isLines(header http.Header) bool {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "application/x-ndjson")
}

// messageBytes is about what a message takes besides its payload and headers.
const messageBytes = 160

func isBlank(line []byte) bool { return len(bytes.TrimLeft(line, " \t\r\n")) == 0 }

// split makes a message of each line. Each is stored with all headers, so short lines cost far more than their bytes.
func (s *share) split(body []byte, meta failure.Meta) ([]archive.Message, *refusal) {
	count, each := int64(0), int64(messageBytes)
	for _, h := range meta.Headers {
		each += int64(len(h.Key) + len(h.Value) + 3)
	}
	for line := range bytes.Lines(body) {
		if !isBlank(line) {
			count++
		}
	}
	if s.bytes+count*each > s.budget.limit {
		return nil, tooManyLines
	} else if !s.grow(count * each) {
		return nil, tooManyBytes
	}
	messages := make([]archive.Message, 0, count)
	for line := range bytes.Lines(body) {
		if !isBlank(line) {
			line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
			messages = append(messages, archive.Message{Payload: line, Meta: meta})
		}
	}
	return messages, nil
}
