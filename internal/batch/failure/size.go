package failure

import "math"

// headerOverhead is about what a header takes in a file besides its name and value.
const headerOverhead = 8

// Size is about how many bytes a record's key and headers take.
func (m *Meta) Size() int {
	size := len(m.Key)
	for i := range m.Headers {
		size += headerOverhead + len(m.Headers[i].Key) + len(m.Headers[i].Value)
	}
	return size
}

// Each event of a batch gets a copy of the batch's key and headers. These bound the
// copies, or a sender could make the cost grow with the square of what it sends.
const (
	// MaxCopyRatio is how many times larger than the batch the copies may be.
	MaxCopyRatio = 256
	// MaxCopyBytes is how large they may be in all.
	MaxCopyBytes = 256 << 20
)

// MaxCopies returns how many events a batch of some bytes may hold, if it has this key and these headers.
func (m *Meta) MaxCopies(batchBytes int) int {
	size := m.Size()
	if size == 0 {
		return math.MaxInt
	}
	return min(MaxCopyRatio*(batchBytes+size), MaxCopyBytes) / size
}
