package stream

import (
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/base/fault"
)

// commitQueue gathers the units that are ready while a commit is under way, so that one entry takes them all.
// A slow catalog then costs a backlog a few commits, and not one for each unit.
type commitQueue struct {
	// turn holds a token while a group is committed.
	turn chan struct{}

	mu      sync.Mutex
	waiting []*commitRequest
}

// commitRequest has its result once done is closed.
type commitRequest struct {
	command []string
	units   []*unit
	done    chan struct{}
	// landed lists the committed units of the whole group, not only this request's.
	landed       []*unit
	isSuperseded bool
	err          error
}

// commitInGroup returns once the units are decided on, by this call or by one beside it.
func (s *Stream) commitInGroup(ctx context.Context, command []string, units []*unit) *commitRequest {
	own, q := &commitRequest{command: command, units: units, done: make(chan struct{})}, &s.queue
	q.mu.Lock()
	q.waiting = append(q.waiting, own)
	q.mu.Unlock()
	for {
		select {
		case <-own.done:
			return own
		case q.turn <- struct{}{}:
			s.commitNextGroup(ctx)
		}
	}
}

// nextGroup takes the oldest requests that one entry has room for.
func (q *commitQueue) nextGroup() (group []*commitRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var units []*unit
	for _, r := range q.waiting {
		if units = append(units, r.units...); group != nil &&
			(entryShare(units) < len(units) || !slices.Equal(r.command, group[0].command)) {
			break
		}
		group = append(group, r)
	}
	q.waiting = slices.Delete(q.waiting, 0, len(group))
	return group
}

// commitNextGroup gives the turn back. It leaves no one waiting, even after a panic.
func (s *Stream) commitNextGroup(ctx context.Context) {
	c := committer{Stream: s, drafts: map[string][]*unit{}}
	group, err := s.queue.nextGroup(), fault.Permanentf("the commit of a unit beside this one has panicked")
	defer func() {
		for _, r := range group {
			r.landed, r.isSuperseded, r.err = c.landed, c.hasStoodDown, err
			close(r.done)
		}
		<-s.queue.turn
	}()
	for _, r := range group {
		c.command, c.units = r.command, append(c.units, r.units...)
	}
	if group != nil {
		err = s.locked(ctx, func() error { return c.try(ctx) })
	}
}
