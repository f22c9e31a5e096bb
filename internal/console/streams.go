package console

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/terminal"
	"github.com/sluice/sluice/internal/triage"
)

// glance is what the ledger alone says of a stream.
type glance struct {
	Name        string       `json:"name"`
	Error       string       `json:"error,omitempty"`
	Facts       string       `json:"facts_table"`
	DeadLetters string       `json:"dead_letters_table"`
	Totals      batch.Counts `json:"totals"`
	Open        int64        `json:"open"`
	LastCommit  time.Time    `json:"last_commit,omitzero"`
	Chart       chart        `json:"chart"`
}

// chart is the traffic in steps of equal length, in seconds since 1970.
type chart struct {
	From     int64   `json:"from"`
	Step     int64   `json:"step"`
	Facts    []int64 `json:"facts"`
	Failures []int64 `json:"failures"`
}

const fewestSteps, mostSteps = 24, 72

// chartOf begins at since or, if that is nil, at the first traffic.
func chartOf(traffic []ledger.Period, since *int64, now int64) chart {
	from := now
	if since != nil {
		from = *since / 1e6
	} else if len(traffic) > 0 {
		from = traffic[0].From
	}
	step := max((now-from)/mostSteps+1, 10) // the ledger knows no finer
	steps := max((now-from)/step+1, fewestSteps)
	c := chart{From: now + 1 - step*steps, Step: step, Facts: make([]int64, steps), Failures: make([]int64, steps)}
	for _, p := range traffic {
		// A period's events are spread evenly over it, and none is lost to rounding.
		until := func(count, at int64) int64 {
			return int64(float64(count) * (float64(min(max(at, p.From), p.To)-p.From) / float64(p.To-p.From)))
		}
		for i := max(0, (p.From-c.From)/step); i < steps && c.From+i*step < p.To; i++ {
			start := c.From + i*step
			c.Facts[i] += until(p.Facts, start+step) - until(p.Facts, start)
			c.Failures[i] += until(p.DeadLetters, start+step) - until(p.DeadLetters, start)
		}
	}
	return c
}

func glanceAt(stream *icebergio.Stream, since *int64) (g glance) {
	c := stream.Contract
	stream.Peek(func(state *ledger.State) {
		g = glance{
			Name: c.Name, Facts: c.Tables.Facts, DeadLetters: c.Tables.DeadLetters, Totals: state.Totals, Open: state.Totals.Open(),
			LastCommit: state.Last.Time, Chart: chartOf(state.History.Traffic, since, time.Now().Unix()),
		}
	})
	return g
}

func (c *Console) streams(r *http.Request) (any, error) {
	all := make([]any, len(c.Streams))
	var looks sync.WaitGroup
	for i, s := range c.Streams {
		looks.Go(func() {
			var err error
			all[i], err = c.look(r.Context(), s.Name, func(_ context.Context, j *job.Job) (any, error) { return glanceAt(j.Stream, nil), nil })
			if err != nil { // one stream's trouble must not hide the others
				all[i] = glance{Name: s.Name, Error: err.Error()}
			}
		})
	}
	looks.Wait()
	return map[string]any{"streams": all}, nil
}

// pick is an icebergio.Pick as the page has it.
type pick struct {
	Since       time.Time `json:"since,omitzero"`
	Until       time.Time `json:"until,omitzero"`
	Fingerprint *string   `json:"fingerprint,omitempty"`
	ID          *string   `json:"id,omitempty"`
}

func (p pick) forStream() (out icebergio.Pick) {
	if !p.Since.IsZero() {
		out.Since = icebergio.At(p.Since)
	}
	if !p.Until.IsZero() {
		out.Until = icebergio.At(p.Until)
	}
	if p.Fingerprint != nil {
		out.Fingerprints = []string{*p.Fingerprint}
	}
	if p.ID != nil {
		out.IDs = []string{*p.ID}
	}
	return out
}

// pickIn reads a request's range, which is a duration back from now.
func pickIn(r *http.Request) (p pick, err error) {
	if text := r.URL.Query().Get("range"); text != "" {
		age, err := contract.ParseDuration(text)
		if err != nil || age <= 0 {
			return p, fault.Usagef("the range must be a duration, such as 6h")
		}
		p.Since = time.Now().Add(-age).UTC().Truncate(time.Second)
	}
	return p, nil
}

// covering narrows a pick to the groups' last letter, so that a confirmation holds for what it showed, and not for what came since.
func (p pick) covering(groups []*triage.Group) pick {
	for _, g := range groups {
		if end := g.LastSeen.Add(time.Microsecond); end.After(p.Until) {
			p.Until = end
		}
	}
	return p
}

const groupsShown = 200

type action struct {
	ledger.Action
	Text string `json:"text"`
}

func (c *Console) stream(ctx context.Context, j *job.Job, r *http.Request) (any, error) {
	p, err := pickIn(r)
	if err != nil {
		return nil, err
	}
	summary, err := triage.Summarize(ctx, j.Stream, p.forStream())
	if err != nil {
		return nil, err
	}
	history := []action{}
	j.Stream.Peek(func(state *ledger.State) {
		for _, a := range slices.Backward(state.History.Actions) {
			history = append(history, action{a, terminal.ShellWords(a.Command...)})
		}
	})
	p, groups := p.covering(summary.Groups), len(summary.Groups)
	summary.Groups = summary.Groups[:min(groups, groupsShown)]
	return map[string]any{
		"stream": glanceAt(j.Stream, p.forStream().Since), "summary": summary, "group_count": groups, "history": history, "actions": c.actionsOn(j, p),
	}, nil
}

// actions is what the page needs to offer a replay or a discard.
type actions struct {
	Pick     pick `json:"pick"`
	ReadOnly bool `json:"read_only"`
	// WhyHeld is set if the contract has an `entity`.
	WhyHeld string `json:"why_held,omitempty"`
	// Running is the id of a change that is under way.
	Running string `json:"running,omitempty"`
}

func (c *Console) actionsOn(j *job.Job, p pick) actions {
	a := actions{Pick: p, ReadOnly: c.ReadOnly, Running: c.runs.running()}
	if j.Stream.Contract.Entity != nil {
		a.WhyHeld = j.Stream.Contract.WhyHeld()
	}
	return a
}

func (c *Console) group(ctx context.Context, j *job.Job, r *http.Request) (any, error) {
	p, err := pickIn(r)
	if err != nil {
		return nil, err
	}
	p.Fingerprint = new(r.PathValue("fingerprint"))
	summary, err := triage.Summarize(ctx, j.Stream, p.forStream())
	if err != nil {
		return nil, err
	}
	trouble := ""
	if err := summary.Advise(ctx, 1); err != nil {
		trouble = err.Error()
	}
	return map[string]any{"summary": summary, "trouble": trouble, "contract": j.Stream.Contract.File, "actions": c.actionsOn(j, p.covering(summary.Groups))}, nil
}

func (c *Console) letter(ctx context.Context, j *job.Job, r *http.Request) (any, error) {
	l, err := triage.Find(ctx, j.Stream, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	facts := l.Facts()
	for i := range facts {
		facts[i][1] = terminal.Escape(facts[i][1])
	}
	return map[string]any{
		"status": l.Status, "fingerprint": l.Fingerprint, "facts": facts, "history": l.History,
		"payload": viewOf([]byte(l.PayloadText()), l.Problems), "actions": c.actionsOn(j, pick{ID: &l.ID}),
	}, nil
}
