package pubsubio

import (
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/source/archive"
)

// A peek holds all that it has seen, so that Pub/Sub gives it others. These end it.
const peekMessages, peekBytes = 50_000, 256 << 20

// peek is what a run that acknowledges nothing has seen.
type peek struct {
	mu    sync.Mutex
	seen  map[string]bool
	bytes int
}

// unseen returns the messages that come for the first time.
func (p *peek) unseen(messages []archive.Message) []archive.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(messages, func(m archive.Message) bool {
		if p.seen[m.ID] {
			return true
		}
		p.seen[m.ID], p.bytes = true, p.bytes+len(m.Payload)
		return false
	})
}

func (p *peek) isFull() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.seen) >= peekMessages || p.bytes >= peekBytes
}
