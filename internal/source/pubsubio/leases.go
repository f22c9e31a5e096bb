package pubsubio

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// leaseLength is short, since a killed process's messages wait that long.
	leaseLength = 15 * time.Second
	// Most messages are acknowledged before firstRenewal, and cost no request.
	firstRenewal, renewEvery = 500 * time.Millisecond, 5 * time.Second
)

// leases keeps the messages in hand from being delivered again.
type leases struct {
	client *client
	// sending keeps a renewal from arriving after its message was given back.
	sending sync.Mutex

	mu sync.Mutex
	// due has the time of each ack id's next renewal.
	due map[string]time.Time
}

func (l *leases) hold(ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := time.Now().Add(firstRenewal)
	for _, id := range ids {
		l.due[id] = due
	}
}

func (l *leases) drop(ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		delete(l.due, id)
	}
}

func (l *leases) held() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.due))
}

// giveBack has messages delivered again.
func (l *leases) giveBack(ctx context.Context, ids []string) {
	l.sending.Lock()
	defer l.sending.Unlock()
	l.drop(ids)
	if err := l.client.lease(ctx, ids, 0); err != nil {
		slog.WarnContext(ctx, "messages come again only when their leases end", "error", err)
	}
}

// renewUntil goes on until done is closed.
func (l *leases) renewUntil(ctx context.Context, done <-chan struct{}) {
	ticker := time.NewTicker(firstRenewal / 2)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			l.renew(ctx)
		}
	}
}

func (l *leases) renew(ctx context.Context) {
	l.sending.Lock()
	defer l.sending.Unlock()
	var ids []string
	now := time.Now()
	l.mu.Lock()
	for id, due := range l.due {
		if due.Before(now) {
			ids, l.due[id] = append(ids, id), now.Add(renewEvery)
		}
	}
	l.mu.Unlock()
	if err := l.client.lease(ctx, ids, leaseLength); err != nil {
		slog.WarnContext(ctx, "messages may be delivered again; each still lands once", "error", err)
	}
}
