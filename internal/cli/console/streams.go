package console

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/triage"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// failures is what the pages of a stream and of a group share: their dead letters, as the table has them.
type failures struct {
	Version string `json:"version"`
	// Since is the start of the range, if there is one.
	Since time.Time `json:"since,omitzero"`
	// Summary has the open letters of the range. Its groups' first and last times are of all time, and of every status.
	Summary    *triage.Summary `json:"summary"`
	GroupCount int             `json:"group_count"`
	// InRange and AllTime count the letters of every status, and OpenByGroup the open ones of all time in each of Summary's groups.
	InRange     batch.Counts     `json:"in_range"`
	AllTime     batch.Counts     `json:"all_time"`
	OpenByGroup map[string]int64 `json:"open_by_group"`
	Actions     actions          `json:"actions"`

	seconds map[int64]int64
}

const groupsShown = 200

func (c *Console) failuresOf(ctx context.Context, stream *stream.Stream, p pick) (*failures, error) {
	summary, err := triage.Summarize(ctx, stream, p.forStream())
	if err != nil {
		return nil, err
	}
	outcomes, err := stream.DeadLetters().Outcomes(ctx, p.forStream())
	if err != nil {
		return nil, err
	}
	pinned, err := p.pinned(ctx, stream, outcomes)
	if err != nil {
		return nil, err
	}
	f := &failures{
		Version: versionOf(stream), Since: p.Since, Summary: summary, GroupCount: len(summary.Groups), InRange: outcomes.InRange,
		AllTime: outcomes.AllTime, OpenByGroup: map[string]int64{}, Actions: c.actionsOn(stream, pinned), seconds: outcomes.Seconds,
	}
	summary.Groups = summary.Groups[:min(f.GroupCount, groupsShown)]
	for _, g := range summary.Groups { // a fault is no newer because the range is short, or its first letters are closed
		if all := outcomes.Groups[g.Fingerprint]; all != nil {
			g.FirstSeen, g.LastSeen = time.UnixMicro(all.First).UTC(), time.UnixMicro(all.Last).UTC()
			f.OpenByGroup[g.Fingerprint] = all.Open
		}
	}
	return f, nil
}

type action struct {
	ledger.Action
	// Text is the run's own words, and CommandLine has the contract and the tables' place too.
	Text        string `json:"text"`
	CommandLine string `json:"command_line"`
}

func (c *Console) history(of *contract.Contract, actions []ledger.Action) []action {
	latestFirst := []action{}
	for _, a := range slices.Backward(actions) {
		flags := slices.IndexFunc(a.Command, func(word string) bool { return strings.HasPrefix(word, "--") })
		if flags < 0 {
			flags = len(a.Command)
		}
		line := c.CommandLine(of, display.ShellWords(a.Command[:flags]...), a.Command[flags:]...)
		latestFirst = append(latestFirst, action{a, display.ShellWords(a.Command...), line})
	}
	return latestFirst
}

type streamPage struct {
	*failures
	Stream  glance      `json:"stream"`
	Place   string      `json:"place"`
	History []action    `json:"history"`
	Drift   []unreadKey `json:"drift"`
	// Tables is set if the stream has routes, or adds columns.
	Tables []factTable `json:"tables"`
	// The rest says why the tables may have other numbers of rows than the stream's totals.
	OtherFacts     int64 `json:"other_facts"`
	ErasedFacts    int64 `json:"erased_facts"`
	RemovedLetters int64 `json:"removed_dead_letters"`
}

func (c *Console) stream(ctx context.Context, run *driver.Run, r *http.Request) (any, error) {
	p, err := pickIn(r)
	if err != nil {
		return nil, err
	}
	m, err := run.Stream.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	g, err := glanceAt(ctx, run.Stream, m)
	if err != nil {
		return nil, err
	}
	f, err := c.failuresOf(ctx, run.Stream, p)
	if err != nil {
		return nil, err
	}
	g.Open, g.Chart = f.AllTime.Open(), chartOf(m.History.Traffic, f.seconds, p.forStream().Since, time.Now().Unix())
	drift, err := driftOf(run.Stream)
	if err != nil {
		return nil, err
	}
	return streamPage{
		Drift: drift, Tables: factTables(run.Stream.Contract, m),
		failures: f, Stream: g, Place: c.Place, History: c.history(run.Stream.Contract, m.History.Actions),
		OtherFacts: m.OtherFacts(), ErasedFacts: m.Balance().Erased, RemovedLetters: m.Last.Removed.DeadLetters,
	}, nil
}

type groupPage struct {
	*failures
	Contract string `json:"contract"`
	// CureError says why no cure could be tried.
	CureError string `json:"trouble"`
}

func (c *Console) group(ctx context.Context, run *driver.Run, r *http.Request) (any, error) {
	p, err := pickIn(r)
	if err != nil {
		return nil, err
	}
	p.Fingerprint = new(r.PathValue("fingerprint"))
	f, err := c.failuresOf(ctx, run.Stream, p)
	if err != nil {
		return nil, err
	}
	page := groupPage{failures: f, Contract: run.Stream.Contract.File}
	// A page that follows the table keeps its cures, since trying them may call the contract's lookups many times.
	if r.URL.Query().Get("cured") != f.Actions.Contract {
		if err := f.Summary.Advise(ctx, 1); err != nil {
			page.CureError = err.Error()
		}
	}
	return page, nil
}

func (c *Console) letter(ctx context.Context, run *driver.Run, r *http.Request) (any, error) {
	if _, err := pickIn(r); err != nil { // the page's links pass the range on
		return nil, err
	}
	l, err := triage.Find(ctx, run.Stream, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return map[string]any{
		"version": versionOf(run.Stream), "status": l.Status, "fingerprint": l.Fingerprint, "facts": factsOf(l), "history": l.History,
		"payload": viewOf([]byte(l.PayloadText()), l.Problems), "actions": c.actionsOn(run.Stream, pick{ID: &l.ID}),
	}, nil
}
