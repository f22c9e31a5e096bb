package httpio

import (
	"errors"
	"io"
	"net/http"
	"os"
)

const (
	// firstRoom is all that a body gets on its sender's word. More comes as its bytes do.
	firstRoom = 16 << 10
	// requestBytes is about what a request takes besides its headers and body: a goroutine and its buffers.
	requestBytes = 16 << 10
	// headerBytes is about what a header takes besides its text.
	headerBytes = 64
)

// receive reads a request's body, of up to limit bytes.
func (s *share) receive(r *http.Request, limit int) (body []byte, refused *refusal) {
	size := requestBytes + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += headerBytes + len(name) + len(value)
		}
	}
	if r.ContentLength >= 0 {
		limit = min(limit, int(r.ContentLength))
	}
	refused = s.grow(int64(size))
	if refused == nil {
		body, refused = s.read(r.Body, limit)
	}
	if !s.endArrival() {
		return nil, stalled
	}
	return body, refused
}

// read takes up to limit bytes.
func (s *share) read(in io.Reader, limit int) (body []byte, _ *refusal) {
	for noted := 0; ; {
		if len(body) == cap(body) {
			room := min(max(2*cap(body), firstRoom), limit+1)
			if refused := s.grow(int64(room - cap(body))); refused != nil {
				return nil, refused
			}
			body = append(make([]byte, 0, room), body...)
		}
		n, err := in.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > limit:
			return nil, tooLarge
		case errors.Is(err, io.EOF):
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, tooSlow
		case err != nil:
			return nil, cutShort
		case len(body)-noted >= progressBytes:
			noted = len(body)
			s.noteProgress()
		}
	}
}
