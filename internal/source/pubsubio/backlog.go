package pubsubio

import (
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/source/archive"
)

// backlog finds the end of what a subscription had at the start of a run. Pub/Sub has no
// end offset, delivers in any order, and may answer with nothing while it has messages.
// So the end is a quiet time, in which pulls succeed and bring nothing from before the start.
type backlog struct {
	start time.Time
	// quiet is that time, and wary the longer one before the first delivery and after an outage.
	quiet, wary time.Duration

	mu     sync.Mutex
	end    time.Time
	inHand int
	// owed has the ids of its messages that were given back, and have not been kept since.
	owed map[string]bool
}

func newBacklog() *backlog {
	b := &backlog{start: time.Now(), quiet: 5 * time.Second, wary: 15 * time.Second, owed: map[string]bool{}}
	if os.Getenv("PUBSUB_EMULATOR_HOST") != "" { // which has its messages in one place
		b.quiet, b.wary = time.Second, 3*time.Second
	}
	b.end = b.start.Add(b.wary)
	return b
}

// take notes messages in hand. The function that it returns is told what became of them.
func (b *backlog) take(messages []archive.Message) (settle func(areKept bool)) {
	var old []string
	for i := range messages {
		if !messages[i].SourceTime.After(b.start) {
			old = append(old, messages[i].ID)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inHand += len(old)
	return func(areKept bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, id := range old {
			b.inHand--
			if areKept {
				delete(b.owed, id)
			} else {
				b.owed[id] = true
			}
		}
		if len(old) > 0 && len(b.owed) > 0 {
			b.end = time.Now().Add(b.wary)
		} else if len(old) > 0 {
			b.end = time.Now().Add(b.quiet)
		}
	}
}

// interrupt notes a time that was not quiet, but an outage.
func (b *backlog) interrupt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end = time.Now().Add(b.wary)
}

func (b *backlog) isOver() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inHand == 0 && time.Now().After(b.end)
}
