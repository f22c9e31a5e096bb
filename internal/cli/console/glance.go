package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/stream"
)

// glance is what a stream has come to over all time.
type glance struct {
	Name        string       `json:"name"`
	Error       string       `json:"error,omitempty"`
	Facts       string       `json:"facts_table"`
	DeadLetters string       `json:"dead_letters_table"`
	Ledger      string       `json:"ledger_table"`
	Totals      batch.Counts `json:"totals"`
	// Open is counted in the dead-letter table, which other programs may have changed.
	Open int64 `json:"open"`
	// HasRun is false if the stream has no ledger in the place that the console looks in.
	HasRun bool `json:"has_run"`
	// LastCommit may be that of a discard or of upkeep. LastLanding is when an ingest last committed events.
	LastCommit  time.Time `json:"last_commit,omitzero"`
	LastLanding time.Time `json:"last_landing,omitzero"`
	// IsSilent is set if no event has landed for longer than the contract's alerts allow.
	IsSilent bool `json:"is_silent"`
	// IsUnfinished is set if a run has died before its last entry was in all its tables.
	IsUnfinished bool      `json:"is_unfinished"`
	Chart        chart     `json:"chart"`
	AsOf         time.Time `json:"as_of,omitzero"`
	// Waiting is how many seconds a newer look has been under way. IsPending is set if no earlier one can stand in for it.
	Waiting   float64 `json:"waiting,omitempty"`
	IsPending bool    `json:"is_pending,omitempty"`
	// IsBroken is set for a contract that a daemon cannot run.
	IsBroken bool      `json:"is_broken,omitempty"`
	Standing *standing `json:"standing,omitempty"`
}

// commitTime is ample for a live process to apply an entry to its tables.
const commitTime = time.Minute

// glanceAt leaves Open and Chart to its caller.
func glanceAt(ctx context.Context, stream *stream.Stream, m stream.Snapshot) (glance, error) {
	c := stream.Contract
	totals, err := m.AllTime(ctx)
	g := glance{
		Name: c.Name, Facts: cmp.Or(c.Tables.Facts, "the tables of its routes"),
		DeadLetters: c.Tables.DeadLetters, Ledger: c.Ledger(), Totals: totals, HasRun: m.Ledger != nil,
		LastCommit: m.Last.Time, IsUnfinished: !m.IsSettled() && time.Since(m.Last.Time) > commitTime, AsOf: time.Now(),
	}
	if traffic := m.History.Traffic; len(traffic) > 0 {
		g.LastLanding = time.Unix(traffic[len(traffic)-1].To-1, 0).UTC()
		g.IsSilent = c.Alerts != nil && c.Alerts.StalledSource > 0 && time.Since(g.LastLanding) > c.Alerts.StalledSource
	}
	return g, err
}

// versionOf changes whenever a page of the stream would, but for the passing of time.
func versionOf(stream *stream.Stream) string {
	return fmt.Sprintf("%d-%016x", stream.Entry(), xxh3.HashString(stream.DeadLetters().Version()+stream.Spec().Contract))
}

func (c *Console) version(_ context.Context, run *driver.Run, _ *http.Request) (any, error) {
	return map[string]string{"version": versionOf(run.Stream)}, nil
}

// tile keeps one stream's latest glance, so that a stream which does not answer holds up no other.
type tile struct {
	sync.Mutex
	latest glance
	// version is the stream's when latest was counted.
	version string
	// done is closed when the look that began at began has ended. It is nil between looks.
	done  chan struct{}
	began time.Time
	gauge gauge
}

func (c *Console) tileOf(name string) *tile {
	t, _ := c.tiles.LoadOrStore(name, &tile{})
	return t.(*tile)
}

// refresh starts a look, unless one is under way, and returns a channel that its end closes.
func (t *tile) refresh(ctx context.Context, c *Console, name string) <-chan struct{} {
	t.Lock()
	defer t.Unlock()
	if t.done != nil {
		return t.done
	}
	t.done, t.began = make(chan struct{}), time.Now()
	previous, previousVersion := t.latest, t.version
	go func() {
		var g glance
		var version string
		err := c.look(context.WithoutCancel(ctx), name, func(ctx context.Context, run *driver.Run) (err error) {
			m := run.Stream.LastSnapshot()
			if g, err = glanceAt(ctx, run.Stream, m); err != nil {
				return err
			}
			g.Chart, g.Open = chartOf(m.History.Traffic, nil, nil, time.Now().Unix()), previous.Open
			if version = versionOf(run.Stream); version != previousVersion {
				g.Open, err = run.Stream.DeadLetters().CountOpen(ctx)
			}
			return err
		})
		if err != nil {
			g, version = glance{Name: name, Error: err.Error(), AsOf: time.Now()}, ""
		}
		t.Lock()
		defer t.Unlock()
		close(t.done)
		t.latest, t.version, t.done = g, version, nil
	}()
	return t.done
}

// glanceLife is how long a glance may stand in for a newer one that is on its way.
const glanceLife = time.Minute

func (t *tile) read(name, place string) glance {
	t.Lock()
	defer t.Unlock()
	g := t.latest
	if t.done == nil {
		return g
	}
	if time.Since(g.AsOf) > glanceLife {
		g = glance{Name: name, Error: "no answer yet from " + place, IsPending: true}
	}
	g.Waiting = time.Since(t.began).Seconds()
	return g
}

// defaultWait is how long the list of streams waits for the slowest.
const defaultWait = 3 * time.Second

func (c *Console) streams(r *http.Request) (any, error) {
	wait := defaultWait
	if text := r.URL.Query().Get("wait"); text != "" {
		var err error
		if wait, err = time.ParseDuration(text); err != nil {
			return nil, fault.Usagef("the wait must be a duration, such as 500ms")
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	streams := c.Streams()
	all := make([]glance, len(streams))
	var looks sync.WaitGroup
	for i, s := range streams {
		if s.Problem != "" {
			all[i] = glance{Name: s.Name, Error: s.Problem, IsBroken: true}
			continue
		}
		looks.Go(func() {
			t := c.tileOf(s.Name)
			done := t.refresh(ctx, c, s.Name)
			t.gauge.refresh(ctx, c, s.Name)
			select {
			case <-done:
			case <-ctx.Done():
			}
			all[i] = t.read(s.Name, c.Place)
			all[i].Standing = t.gauge.read()
		})
	}
	looks.Wait()
	return map[string]any{"streams": all, "place": c.Place}, nil
}
