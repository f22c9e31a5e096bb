// Package triage leads from a pile of dead letters to their causes and cures. The
// commands and the console both show what it finds, and its types are their JSON.
package triage

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/batch/mask"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Summary is the open dead letters of a pick, by fingerprint.
type Summary struct {
	Open int64 `json:"open"`
	// From and To are the stretch of time that each group's sparkline covers.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Groups has the largest first.
	Groups []*Group `json:"groups"`
	// MoreGroups counts those that KeepLargest left out. Open includes their dead letters.
	MoreGroups int `json:"more_groups,omitempty"`

	stream *stream.Stream
	pick   deadletter.Pick
	census *deadletter.Census
}

// Group is the dead letters that failed alike.
type Group struct {
	Fingerprint string       `json:"fingerprint"`
	Type        failure.Type `json:"error_type"`
	Message     string       `json:"error_message"`
	Count       int64        `json:"count"`
	// Route is set if they all have the same.
	Route string `json:"route,omitempty"`
	// Share is their part of all events that were ingested from FirstSeen to LastSeen, if the ledger knows those.
	Share     *float64  `json:"share"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	Sparkline []int64   `json:"sparkline"`
	Advice
	Example *Example `json:"example,omitempty"`

	// Sample is set by Advise and DrawSamples.
	Sample *deadletter.Sample `json:"-"`
}

// Example is one letter of a group.
type Example struct {
	ID      string `json:"id"`
	Payload string `json:"payload"`
}

const sparklineSteps = 20

// Summarize reads no payload.
func Summarize(ctx context.Context, stream *stream.Stream, pick deadletter.Pick) (*Summary, error) {
	census, err := stream.DeadLetters().Census(ctx, pick)
	if err != nil {
		return nil, err
	}
	s := &Summary{Groups: []*Group{}, stream: stream, pick: pick, census: census}
	if len(census.Groups) == 0 {
		return s, nil
	}
	var history ledger.History
	stream.Peek(func(state *ledger.State) { history.Traffic = slices.Clone(state.History.Traffic) })
	from, to := s.window(history.Traffic)
	s.From, s.To = time.Unix(from, 0).UTC(), time.Unix(to, 0).UTC()
	for _, counted := range census.Groups {
		g := &Group{
			Fingerprint: counted.Fingerprint, Type: counted.Type, Message: shortened(counted.Message), Count: counted.Count,
			Route:     counted.Route,
			FirstSeen: time.UnixMicro(counted.First).UTC(),
			LastSeen:  time.UnixMicro(counted.Last).UTC(), Sparkline: make([]int64, sparklineSteps),
		}
		// Else they came out of a replay, or from another program.
		if events := history.Between(g.FirstSeen, g.LastSeen).Events; events >= g.Count {
			g.Share = new(float64(g.Count) / float64(events))
		}
		for _, second := range counted.Seconds {
			g.Sparkline[(second.At-from)*sparklineSteps/(to-from)] += second.Count
		}
		s.Open, s.Groups = s.Open+g.Count, append(s.Groups, g)
	}
	return s, nil
}

// maxMessageBytes keeps a summary small when its messages name many long keys.
const maxMessageBytes = 2000

func shortened(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageBytes], "") + "…"
}

// KeepLargest leaves out all but some groups.
func (s *Summary) KeepLargest(groups int) {
	if more := len(s.Groups) - groups; more > 0 {
		s.Groups, s.MoreGroups = s.Groups[:groups], s.MoreGroups+more
	}
}

// window reaches to the latest traffic, so that a fault which has stopped is seen to have.
func (s *Summary) window(traffic []ledger.Period) (from, to int64) {
	from = s.census.Groups[0].First / 1e6
	to = from + 1
	for _, g := range s.census.Groups {
		from, to = min(from, g.First/1e6), max(to, g.Last/1e6+1)
	}
	if len(traffic) > 0 && s.pick.Until == nil {
		to = max(to, traffic[len(traffic)-1].To)
	}
	return min(from, to-sparklineSteps), to
}

// DrawSamples gives one to each of the largest groups, and returns those.
func (s *Summary) DrawSamples(ctx context.Context, groups int) ([]*Group, error) {
	groups = min(groups, len(s.Groups))
	samples, err := s.census.Samples(ctx, s.census.Groups[:groups])
	for i, sample := range samples {
		s.Groups[i].Sample = sample
	}
	return s.Groups[:groups], err
}

// Advise looks for cures for the largest groups.
func (s *Summary) Advise(ctx context.Context, groups int) error {
	sampled, err := s.DrawSamples(ctx, groups)
	if err != nil {
		return err
	}
	facts := &profiles{stream: s.stream}
	var searches errgroup.Group
	searches.SetLimit(runtime.GOMAXPROCS(0))
	for _, g := range sampled {
		searches.Go(func() (err error) {
			// The ids of a pick may be of several groups.
			pick := deadletter.Pick{Since: s.pick.Since, Until: s.pick.Until, IDs: s.pick.IDs, Routes: s.pick.Routes}
			pick.Fingerprints = []string{g.Fingerprint}
			g.Advice, err = advise(ctx, NewTrial(s.stream, &g.Sample.Records), pick, facts)
			g.dropTellingCures(s.stream.Mask())
			return err
		})
	}
	return searches.Wait()
}

// dropTellingCures leaves out those that quote a private value.
func (g *Group) dropTellingCures(m *mask.Mask) {
	tells := func(c *Cure) bool {
		if m == nil || c == nil {
			return false
		}
		words, repair := fmt.Sprint(c.Reading, c.Causes, c.Edits), c.Repair.Replace+" "+c.Repair.With+" "+c.Repair.JQ
		return slices.ContainsFunc(g.Sample.Letters, func(l failure.DeadLetter) bool { return m.IsQuotedIn(&l, words, repair) })
	}
	g.Choices = slices.DeleteFunc(g.Choices, tells)
	for _, cure := range []**Cure{&g.Suggestion, &g.ContractChange} {
		if tells(*cure) {
			*cure = nil
		}
	}
}
