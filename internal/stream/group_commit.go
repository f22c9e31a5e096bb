package stream

import (
	"context"
	"slices"
	"sync"
)

// commitQueue gathers the units that are ready while a commit is under way, so that one entry takes them all.
// A slow catalog then costs a backlog a few commits, and not one for each unit.
type commitQueue struct {
	// turn holds a token while a group is committed.
	turn chan struct{}

	mu      sync.Mutex
	waiting []*commitRequest
}

// commitRequest has its result once done is closed. That lists the landed units of its whole group.
type commitRequest struct {
	command []string
	units   []*unit
	done    chan struct{}
	landed  []*unit
	err     error
}

// commitInGroup returns once the units are decided on, by this call or by one beside it.
func (s *Stream) commitInGroup(ctx context.Context, command []string, units []*unit) (landed []*unit, err error) {
	own, q := &commitRequest{command: command, units: units, done: make(chan struct{})}, &s.queue
	q.mu.Lock()
	q.waiting = append(q.waiting, own)
	q.mu.Unlock()
	for {
		select {
		case <-own.done:
			return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return !slices.Contains(own.landed, u) }), own.err
		case q.turn <- struct{}{}:
			s.commitGroup(ctx, q.nextGroup())
			<-q.turn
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

func (s *Stream) commitGroup(ctx context.Context, group []*commitRequest) {
	if group == nil {
		return
	}
	c := committer{Stream: s, command: group[0].command, drafts: map[string][]*unit{}}
	for _, r := range group {
		c.units = append(c.units, r.units...)
	}
	err := s.locked(ctx, func() error { return c.try(ctx) })
	for _, r := range group {
		r.landed, r.err = c.landed, err
		close(r.done)
	}
}
