package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
)

// retryAfter is the pause before a contract that could not run, or a follower that has failed, is tried again.
const retryAfter = 5 * time.Second

// member looks after the stream of one file, in a goroutine of its own, so that nothing it waits for holds up another.
type member struct {
	*Fleet
	file     string
	versions chan version
	// removed asks it to end, and retired says that it has.
	removed, retired chan struct{}
	// isLast is set if it is removed because the process ends.
	isLast atomic.Bool

	// good is the last contract that passed its check, and waiting a later one that has not.
	good    *contract.Contract
	waiting *version
	// stop and ended are nil unless a follower runs.
	stop  chan struct{}
	ended chan error
}

// offer hands the member a version, in the place of one that it has not taken.
func (m *member) offer(v version) {
	select {
	case <-m.versions:
	default:
	}
	m.versions <- v
}

func (m *member) run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case v := <-m.versions:
			m.waiting = &v
		case <-retry:
		case err := <-m.ended:
			m.stop, m.ended = nil, nil
			m.Host.Release(m.file, nil)
			m.note(ctx, m.file, cmp.Or(err, errors.New("its source has ended")))
			retry = time.After(retryAfter)
			continue
		case <-m.removed:
			m.retire(ctx)
			return
		}
		m.adopt(ctx)
		if m.good != nil && m.ended == nil {
			m.start(ctx)
		}
		if m.waiting != nil && m.waiting.err == nil { // a table, a port or another file may be in its way only for now
			retry = time.After(retryAfter)
		}
	}
}

// adopt takes the waiting contract, if it can run, and ends the follower of the one before.
func (m *member) adopt(ctx context.Context) {
	if m.waiting == nil {
		return
	}
	c, err := m.waiting.contract, m.waiting.err
	if err == nil {
		err = m.check(ctx, c)
	}
	if err != nil && m.good != nil {
		err = fmt.Errorf("%w; its last good version goes on", err)
	}
	m.note(ctx, m.file, err)
	if err != nil {
		m.Host.Release(m.file, m.good)
		return
	}
	if err := m.halt(); err != nil {
		slog.WarnContext(ctx, "the follower of the earlier contract has ended in an error", "contract", m.file, "error", err)
	}
	if m.good != nil && m.good.Name != c.Name {
		m.disown(m.good.Name)
	}
	m.good, m.waiting = c, nil
}

// check also claims the stream's name. A first contract may wait an outage out as a follower, but none replaces a good one unchecked.
func (m *member) check(ctx context.Context, c *contract.Contract) error {
	err := m.Host.Check(display.WithStream(ctx, c.Name), c)
	if err != nil && (m.good != nil || fault.ClassOf(err) != fault.Outage) {
		return err
	}
	return m.claim(c.Name, m.file)
}

func (m *member) start(ctx context.Context) {
	c, stop, ended := m.good, make(chan struct{}), make(chan error, 1)
	if m.waiting == nil {
		m.note(ctx, m.file, nil)
	}
	ctx = display.WithStream(ctx, c.Name)
	slog.InfoContext(ctx, "following", "contract", m.file, "contract_version", c.Version())
	m.stop, m.ended = stop, ended
	go func() { ended <- m.Host.Follow(ctx, c, stop) }()
}

// halt ends the follower, if one runs, after its last commit.
func (m *member) halt() error {
	if m.ended == nil {
		return nil
	}
	close(m.stop)
	err := <-m.ended
	m.stop, m.ended = nil, nil
	return err
}

func (m *member) retire(ctx context.Context) {
	err := m.halt()
	m.Host.Release(m.file, nil)
	if m.good != nil {
		m.disown(m.good.Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.problems, m.file)
	switch {
	case m.isLast.Load() && err != nil:
		m.lastErrors = errors.Join(m.lastErrors, fmt.Errorf("%s: %w", m.file, err))
	case err != nil:
		slog.WarnContext(ctx, "the contract is gone, and its follower has ended in an error", "contract", m.file, "error", err)
	case !m.isLast.Load():
		slog.InfoContext(ctx, "the contract is gone, so its stream is no longer followed", "contract", m.file)
	}
}
