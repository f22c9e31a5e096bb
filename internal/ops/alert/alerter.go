package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

// Store keeps an Alerter's state. Load gives fs.ErrNotExist if there is none.
type Store interface {
	Load(context.Context) ([]byte, error)
	Save(context.Context, []byte) error
}

const (
	// loadGrace is how long alerts wait for the stored state. Storage that is down is itself worth an alert.
	loadGrace = 10 * time.Second
	// outboxSize bounds the state while a webhook stays down.
	outboxSize               = 1000
	firstPause, longestPause = 100 * time.Millisecond, 30 * time.Second
)

// Alerter judges a stream, and remembers and delivers its alerts. None of the three waits for another.
type Alerter struct {
	webhook        webhook
	store          Store
	toKeep, toSend chan struct{}

	mu       sync.Mutex
	judge    *judge
	role     role
	isLoaded bool
	// loadingSince is when it began to wait for the stored state.
	loadingSince time.Time
	// saved is what the store has, once that is loaded.
	saved []byte
}

// role is an Alerter's part among those of one stream. Only the leader posts to the webhook and saves the state.
type role int

const (
	// An undecided one leads once loadGrace is over: while the store is down, two alerts are better than none.
	undecided role = iota
	leader
	standby
)

// New returns the Alerter of a contract, which may have no alerts.
func New(c *contract.Contract, store Store, now time.Time) (*Alerter, error) {
	var rules contract.Alerts
	if c.Alerts != nil {
		rules = *c.Alerts
	}
	hook, err := webhookOf(c, rules)
	a := &Alerter{
		webhook: hook, store: store, judge: newJudge(c.Name, rules, now), loadingSince: now,
		toKeep: make(chan struct{}, 1), toSend: make(chan struct{}, 1),
	}
	if c.Alerts == nil {
		a.store, a.isLoaded = nil, true
	}
	if !a.HasWebhook() {
		a.role = leader
	}
	return a, err
}

// Check says why a contract's alerts cannot be sent.
func Check(c *contract.Contract) error {
	_, err := New(c, nil, time.Time{})
	return err
}

// HasWebhook reports whether alerts are posted, and not only logged. Then the Alerter waits for SetStandby.
func (a *Alerter) HasWebhook() bool { return a.webhook.address != "" }

// SetStandby says whether another Alerter of the stream posts to the webhook. A standby only logs.
// When it takes over, it goes on from what the other has saved, so nothing is told twice or left out.
func (a *Alerter) SetStandby(isStandby bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case isStandby:
		a.role, a.isLoaded, a.saved, a.judge.Outbox = standby, true, nil, nil
	case a.role == standby:
		a.role, a.isLoaded, a.loadingSince = leader, false, time.Now()
		a.judge.memory, a.judge.announced = memory{Firing: map[Kind]time.Time{}}, nil
	default:
		a.role = leader
	}
	wake(a.toKeep)
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Observe judges a sight, and logs and queues what has begun or ended.
func (a *Alerter) Observe(s Observation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	j := a.judge
	if !a.isLoaded && s.Now.Sub(a.loadingSince) < loadGrace {
		return
	}
	for _, m := range j.see(s) {
		level := slog.LevelWarn
		if m.Status == Resolved {
			level = slog.LevelInfo
		}
		attrs := []any{"stream", m.Stream, "alert", string(m.Alert), "status", m.Status, "summary", m.Summary}
		if m.Fingerprints != nil {
			attrs = append(attrs, "fingerprints", m.Fingerprints)
		}
		if m.Keys != nil {
			attrs = append(attrs, "keys", m.Keys)
		}
		slog.Log(context.Background(), level, "alert", attrs...)
		if a.HasWebhook() && a.role != standby {
			j.Outbox = append(j.Outbox[max(0, len(j.Outbox)+1-outboxSize):], m)
			wake(a.toSend)
		}
	}
	wake(a.toKeep)
}

// Status returns which kinds are firing, and the number of messages that wait for the webhook.
func (a *Alerter) Status() (firing map[string]bool, undelivered int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	firing = map[string]bool{}
	for _, kind := range Persistent {
		_, firing[string(kind)] = a.judge.Firing[kind]
	}
	return firing, len(a.judge.Outbox)
}

// repeat calls try at each wake, and after a pause if it failed, until stop is closed.
func repeat(stop, wake <-chan struct{}, failure string, try func() error) {
	for pause := time.Duration(0); ; {
		var retry <-chan time.Time
		woken := wake
		if err := try(); err == nil {
			pause = 0
		} else {
			if pause = min(max(2*pause, firstPause), longestPause); pause == firstPause || pause > time.Second {
				slog.Warn(failure, "error", err)
			}
			retry, woken = time.After(pause), nil
		}
		select {
		case <-stop:
			return
		case <-retry:
		case <-woken:
		}
	}
}

// Deliver posts the messages in order, each until it is taken. Once stop is closed it takes no more pauses.
func (a *Alerter) Deliver(ctx context.Context, stop <-chan struct{}) {
	repeat(stop, a.toSend, "cannot deliver an alert to the webhook; retrying", func() error {
		for {
			a.mu.Lock()
			next := slices.Clone(a.judge.Outbox[:min(1, len(a.judge.Outbox))])
			a.mu.Unlock()
			if len(next) == 0 {
				return nil
			} else if err := a.webhook.post(ctx, &next[0]); err != nil {
				return err
			}
			a.mu.Lock()
			a.judge.Outbox = slices.DeleteFunc(a.judge.Outbox, func(m Message) bool { return m.ID == next[0].ID })
			a.mu.Unlock()
			wake(a.toKeep)
		}
	})
}

// Keep loads the state, and saves it when it changes, until stop is closed.
func (a *Alerter) Keep(ctx context.Context, stop <-chan struct{}) {
	if a.store == nil {
		return
	}
	repeat(stop, a.toKeep, "cannot keep the state of alerts; retrying", func() error {
		a.mu.Lock()
		mustLoad := a.role == leader && a.saved == nil
		a.mu.Unlock()
		if mustLoad {
			if err := a.load(ctx); err != nil {
				return err
			}
		}
		return a.Flush(ctx)
	})
}

func (a *Alerter) load(ctx context.Context) error {
	stored := memory{Firing: map[Kind]time.Time{}}
	content, err := a.store.Load(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		content, err = json.Marshal(stored)
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, &stored); err != nil {
		slog.WarnContext(ctx, "the state of alerts is damaged, and begins anew", "error", err)
		stored = memory{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.role != leader {
		return nil
	}
	j := a.judge // which has been at work, if the store was down
	maps.Copy(j.Firing, stored.Firing)
	if j.Known == nil {
		j.Known = stored.Known
	}
	if a.HasWebhook() {
		j.Outbox = append(stored.Outbox, j.Outbox...)
	}
	a.saved, a.isLoaded = append([]byte{}, content...), true
	wake(a.toSend)
	return nil
}

// Flush saves the state if it has changed. It must not run beside Keep.
func (a *Alerter) Flush(ctx context.Context) error {
	a.mu.Lock()
	content, err := json.Marshal(a.judge.withoutKeys())
	isSaved := a.saved == nil || bytes.Equal(content, a.saved)
	a.mu.Unlock()
	if err != nil || isSaved {
		return err
	}
	if err := a.store.Save(ctx, content); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.saved != nil { // else it has become a standby meanwhile
		a.saved = content
	}
	return nil
}
