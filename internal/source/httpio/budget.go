package httpio

import (
	"container/list"
	"sync"
	"time"
)

const (
	// A body has stalled once it has not grown by progressBytes for stallTime.
	progressBytes = 16 << 10
	stallTime     = 250 * time.Millisecond
	// roomPoll is how often a request that waits for memory looks again.
	roomPoll = stallTime / 10
)

// budget is the memory of all requests in flight.
//
// A signature can be checked only once its body has arrived, so anyone can hold
// memory by sending a part of one. When memory is short, stalled bodies give theirs up.
type budget struct {
	mu          sync.Mutex
	used, limit int64
	// arriving has the shares whose bodies are still being read. The one whose last progress is the oldest comes first.
	arriving list.List
}

// share is one request's part of a budget. The budget's lock guards it.
type share struct {
	budget *budget
	bytes  int64

	// place is set while its body arrives, and interrupt ends the read of that.
	place      *list.Element
	interrupt  func()
	progressed time.Time
	isEvicted  bool
}

// open begins the share of a request whose body has yet to arrive.
func (b *budget) open(interrupt func()) *share {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &share{budget: b, interrupt: interrupt, progressed: time.Now()}
	s.place = b.arriving.PushBack(s)
	return s
}

// grow takes more memory. If other bodies are arriving, it waits long enough to see whether they have stalled.
func (s *share) grow(n int64) *refusal {
	for waited := time.Duration(0); ; waited += roomPoll {
		fits, mayFit := s.tryGrow(n)
		if fits {
			return nil
		}
		if !mayFit || waited > stallTime {
			return tooManyBytes
		}
		time.Sleep(roomPoll)
	}
}

func (s *share) tryGrow(n int64) (fits, mayFit bool) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.isEvicted {
		return false, false
	}
	for b.used+n > b.limit {
		oldest := b.arriving.Front()
		if oldest != nil && oldest == s.place {
			oldest = oldest.Next()
		}
		if oldest == nil {
			return false, false
		}
		other := oldest.Value.(*share)
		if time.Since(other.progressed) < stallTime {
			return false, true
		}
		other.evict()
	}
	b.used += n
	s.bytes += n
	return true, true
}

// evict counts the share's memory as free at once, since its request ends as soon as the read does.
func (s *share) evict() {
	s.isEvicted = true
	s.interrupt()
	s.giveBack()
}

func (s *share) giveBack() {
	s.stopArriving()
	s.budget.used -= s.bytes
	s.bytes = 0
}

func (s *share) stopArriving() {
	if s.place != nil {
		s.budget.arriving.Remove(s.place)
		s.place = nil
	}
}

// noteProgress keeps a body that is arriving from counting as stalled.
func (s *share) noteProgress() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	if s.place != nil {
		s.progressed = time.Now()
		s.budget.arriving.MoveToBack(s.place)
	}
}

// endArrival makes the share safe from eviction. It reports false if that comes too late.
func (s *share) endArrival() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.stopArriving()
	return !s.isEvicted
}

func (s *share) release() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.giveBack()
}
