package console

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/status"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// standing is how far a stream has come. It takes a look at the sources, so it is renewed less often than a glance.
type standing struct {
	// Rate is the events of the last minute, by the second.
	Rate            float64        `json:"rate"`
	Lag             []batch.Lag    `json:"lag"`
	KnowsSources    bool           `json:"knows_sources"`
	CompleteThrough *time.Time     `json:"complete_through"`
	Tables          []status.Table `json:"tables"`
	Audit           *stream.Audit  `json:"audit"`
	Error           string         `json:"error,omitempty"`
	AsOf            time.Time      `json:"as_of"`
}

// standingLife spares the sources of a page that is left open.
const standingLife = 10 * time.Second

// gauge keeps one stream's latest standing, so that a source which does not answer holds up no page.
type gauge struct {
	sync.Mutex
	latest *standing
	// done is closed when the look under way has ended. It is nil between looks.
	done chan struct{}
}

// refresh starts a look if one is due, and waits for it until ctx ends.
func (g *gauge) refresh(ctx context.Context, c *Console, name string) {
	g.Lock()
	if g.done == nil && (g.latest == nil || time.Since(g.latest.AsOf) > standingLife) {
		g.done = make(chan struct{})
		go func() {
			s := c.standingOf(context.WithoutCancel(ctx), name)
			g.Lock()
			defer g.Unlock()
			close(g.done)
			g.latest, g.done = s, nil
		}()
	}
	done := g.done
	g.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// read returns nil until the first look has ended.
func (g *gauge) read() *standing {
	g.Lock()
	defer g.Unlock()
	return g.latest
}

func (c *Console) standingOf(ctx context.Context, name string) *standing {
	ctx, cancel := context.WithTimeout(ctx, 2*c.Timeout)
	defer cancel()
	s, read := &standing{}, status.Stream{Lag: []batch.Lag{}, Tables: []status.Table{}}
	err := c.look(ctx, name, func(ctx context.Context, run *driver.Run) error {
		s.Rate, s.Audit = rateOf(run.Stream.LastSnapshot().History.Traffic, time.Now().Unix()), run.Stream.LastAudit()
		inputs, err := c.Inputs(run.Stream.Contract)
		if err != nil {
			return err
		}
		return read.Read(ctx, run, inputs)
	})
	if err != nil {
		s.Error = err.Error()
	}
	s.Lag, s.KnowsSources, s.CompleteThrough, s.Tables, s.AsOf = read.Lag, read.KnowsSources, read.CompleteThrough, read.Tables, time.Now()
	return s
}

func rateOf(traffic []ledger.Period, now int64) (rate float64) {
	for _, p := range traffic {
		if within := p.To - max(p.From, now-minute); within > 0 {
			rate += float64(p.Facts+p.DeadLetters+p.Skipped) * float64(within) / float64(p.To-p.From) / minute
		}
	}
	return rate
}

func (c *Console) standing(r *http.Request) (any, error) {
	name := r.PathValue("stream")
	if _, err := c.contractOf(name); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), defaultWait)
	defer cancel()
	g := &c.tileOf(name).gauge
	g.refresh(ctx, c, name)
	return g.read(), nil
}
