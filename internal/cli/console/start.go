package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

type runRequest struct {
	// Action is replay or discard.
	Action       string        `json:"action"`
	Pick         pick          `json:"pick"`
	Repair       repair.Repair `json:"repair"`
	AllowReorder bool          `json:"allow_reorder"`
	Reason       string        `json:"reason"`
	// Contract, if set, is the version that the repair was tried with.
	Contract string `json:"contract"`
}

func (r *runRequest) check() error {
	err := checkRepair(r.Repair)
	switch isDiscard := r.Action == "discard"; {
	case err != nil:
		return err
	case r.Action != "replay" && !isDiscard:
		return fault.Usagef("the action must be replay or discard")
	case (isDiscard || r.Repair.IsSet()) && !r.Pick.forStream().IsSet():
		return fault.Usagef("a repair or a discard cannot be undone, so it needs a pick")
	case isDiscard && strings.TrimSpace(r.Reason) == "":
		return fault.Usagef("a discard needs a reason")
	}
	return nil
}

func (c *Console) startRun(request *http.Request) (any, error) {
	if c.ReadOnly {
		return nil, refusal{http.StatusForbidden, "this console is read-only"}
	}
	var asked runRequest
	if err := readBody(request, &asked); err != nil {
		return nil, err
	}
	loaded, err := c.contractOf(request.PathValue("stream"))
	if err := errors.Join(err, asked.check()); err != nil {
		return nil, err
	}
	if c.runs.running() != "" {
		return nil, errBusy
	}
	selected, err := c.selectShown(request.Context(), loaded, &asked)
	if err != nil {
		return nil, err
	}
	ctx, abandon := context.WithCancel(context.WithoutCancel(request.Context()))
	r := &run{
		id: rand.Text(), action: asked.Action, stream: loaded.Name, selected: len(selected),
		abandon: abandon, stop: make(chan struct{}), done: make(chan struct{}),
	}
	if err := c.runs.add(r); err != nil {
		abandon()
		return nil, err
	}
	go func() {
		defer close(r.done)
		defer abandon()
		c.carryOut(ctx, r, loaded, &asked, selected)
		slog.Info("ran a "+r.action, "stream", loaded.Name, "for", request.RemoteAddr,
			"recovered", r.report.Recovered, "discarded", r.report.Discarded, "finished", r.err == nil)
	}()
	return map[string]string{"id": r.id}, nil
}

// selectShown returns the open letters that a run would take. It refuses if the page showed others, or tried another contract.
func (c *Console) selectShown(ctx context.Context, loaded *contract.Contract, asked *runRequest) (deadletter.LetterSet, error) {
	if asked.Contract != "" && asked.Contract != loaded.Version() {
		return nil, refusal{http.StatusPreconditionFailed, "the contract has changed since this was shown, so nothing was done"}
	}
	var now deadletter.Selection
	err := c.lookWith(ctx, loaded, func(ctx context.Context, run *driver.Run) (err error) {
		now, err = run.Stream.DeadLetters().Select(ctx, asked.Pick.forStream())
		return err
	})
	if err == nil && asked.Pick.Digest != "" && asked.Pick.Digest != now.Digest {
		message := fmt.Sprintf("the dead letters have changed since they were shown, and %d match now, so nothing was done", len(now.Open))
		return nil, refusal{http.StatusPreconditionFailed, message}
	}
	return now.Open, err
}

// carryOut does a run, and then counts in the table what it has left open, which a run that ends early cannot know.
func (c *Console) carryOut(ctx context.Context, r *run, loaded *contract.Contract, asked *runRequest, selected deadletter.LetterSet) {
	p := asked.Pick.forStream()
	if asked.Pick.Digest != "" {
		p.Within = selected
	}
	var name string
	r.err = c.Open(progress.With(ctx, &r.progress), loaded, r.stop, func(ctx context.Context, run *driver.Run) error {
		name = run.Stream.Spec().Run
		defer func() { r.report = run.Report }()
		if asked.Action == "discard" {
			return replay.Discard(ctx, run, p, asked.Reason)
		}
		return replay.Run(ctx, run, deadletter.Request{Pick: p, Repair: asked.Repair, AllowReorder: asked.AllowReorder})
	})
	if r.err != nil && ctx.Err() != nil { // a pipeline passes on only the text of its cause
		r.err = driver.ErrInterrupted
	}
	if c.runs.isClosing.Load() {
		return
	}
	err := c.lookWith(context.WithoutCancel(ctx), loaded, func(ctx context.Context, run *driver.Run) error {
		m := run.Stream.LastSnapshot()
		r.takeCounts(m.History.Actions, name)
		if r.err != nil && !m.IsSettled() && slices.ContainsFunc(m.Last.Changes[ledger.DeadLetters].Swaps, changesRows) {
			return errUnsettled
		}
		open, err := run.Stream.DeadLetters().StillOpen(ctx, p, selected)
		if err == nil {
			r.open = &open
		}
		return err
	})
	if err != nil {
		slog.WarnContext(ctx, "cannot count what a "+r.action+" has left open", "stream", loaded.Name, "error", err)
	}
}

func changesRows(swap ledger.Swap) bool { return !swap.SameRows }

var errUnsettled = errors.New("the ledger's last entry is not yet in all its tables")

// takeCounts prefers the ledger's counts of a run, since the run may have ended before it heard of its last commit.
func (r *run) takeCounts(actions []ledger.Action, name string) {
	for _, a := range actions {
		if a.Run == name {
			r.report.Counts, r.report.Failed, r.report.Held = a.Counts, a.Failed, a.Held
		}
	}
}
