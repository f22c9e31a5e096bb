// Package protocol says what a vendor's protocol is to the receiver. Each is a package below this one.
package protocol

import (
	"errors"
	"net/http"
	"time"
)

// Protocol turns requests into records, and answers as its clients expect. It is safe for concurrent use.
type Protocol interface {
	// Get is told of a GET request. It reports whether that holds events, or whether it has answered it.
	Get(w http.ResponseWriter, r *Request) (hasEvents, isAnswered bool)
	// Read gives the request its records. It may set headers of the answer.
	Read(header http.Header, r *Request) error
	// Acknowledge answers once the records are durable.
	Acknowledge(w http.ResponseWriter, r *Request)
	// Status returns the one that has its clients retry a refused request only if that can succeed.
	Status(usual int) int
}

// Request is one that has been verified, with its body decompressed.
type Request struct {
	*http.Request
	Body    []byte
	Arrival time.Time
	// IP is the client's address. It is empty unless the contract reads that.
	IP string
	// IsKey reports whether a key in the request is one of the contract's, or the contract has none.
	IsKey func(string) bool
	// Add copies a record. An error must end Read.
	Add func(record []byte) error
}

// The errors for which a request is refused. Nothing of it is stored.
var (
	ErrKey       = errors.New("the write key is missing or wrong")
	ErrMalformed = errors.New("the body is not a JSON object")
)

// AppendTime appends a time as a string of JSON.
func AppendTime(out []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(out, '"'), "2006-01-02T15:04:05.999999Z07:00"), '"')
}
