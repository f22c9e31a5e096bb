package triage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Letter is a dead letter with what has happened to it, oldest first.
type Letter struct {
	failure.DeadLetter
	History []Happening
}

// Happening is a step of a dead letter's history. Its text is safe to print, and a command in it can be pasted.
type Happening struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

var errFound = errors.New("found")

// Find returns the dead letter of an id, whatever its status, with its private values masked.
func Find(ctx context.Context, stream *stream.Stream, id string) (found *Letter, err error) {
	err = stream.DeadLetters().EachLetter(ctx, deadletter.Pick{
		IDs: []string{id}, Statuses: failure.Statuses(),
	}, func(l *failure.DeadLetter) error {
		found = Tell(stream, stream.Mask().Letter(l).Clone())
		return errFound
	})
	if err == nil {
		return nil, fault.Usagef("the stream %s has no dead letter with the id %q", stream.Contract.Name, id)
	} else if !errors.Is(err, errFound) {
		return nil, err
	}
	return found, nil
}

// Tell gives a dead letter its history.
func Tell(opened *stream.Stream, l failure.DeadLetter) *Letter {
	told := &Letter{DeadLetter: l}
	opened.Peek(func(state *ledger.State) { told.tell(state.History.Actions) })
	return told
}

func (l *Letter) tell(actions []ledger.Action) {
	l.History = []Happening{{l.FailureTime, "failed"}}
	if earlier := l.Attempts - len(l.Replays); earlier > 0 {
		l.History[0].Text += fmt.Sprintf(", and was picked by %d replays before these", earlier)
	}
	for _, run := range l.Replays {
		began, _ := time.Parse(stream.RunTime, strings.SplitN(run, "-", 2)[0])
		h := Happening{began, "picked by a replay"}
		if i := slices.IndexFunc(actions, func(a ledger.Action) bool { return a.Run == run }); i >= 0 {
			h.Text = "picked by " + display.ShellWords(actions[i].Command...)
		}
		if h.Time.Before(l.FailureTime) { // a run's name has whole seconds, and an envelope's events fail within a replay
			h.Time = l.FailureTime
		}
		l.History = append(l.History, h)
	}
	if l.Status != failure.Open {
		l.History = append(l.History, Happening{l.ResolvedTime, display.Escape(string(l.Status) + ": " + l.Resolution)})
	}
}

// Facts lists what is known of the letter beside its payload and faults, each as a name and a text.
func (l *Letter) Facts() (facts [][2]string) {
	add := func(name string, has bool, format string, args ...any) {
		if has {
			facts = append(facts, [2]string{name, fmt.Sprintf(format, args...)})
		}
	}
	add("id", true, "%s", l.ID)
	add("status", true, "%s", l.Status)
	add("error", true, "%s", l.Type)
	add("fingerprint", true, "%s", l.Fingerprint)
	add("route", l.Route != "", "%s", l.Route)
	add("contract", l.ContractVersion != "", "%s", l.ContractVersion)
	add("source", l.Source != "", "%s, at offset %d", l.Source, l.SourceOffset)
	add("event", l.EventIndex != failure.NoIndex, "at place %d in its envelope", l.EventIndex)
	add("source time", !l.SourceTime.IsZero(), "%s", l.SourceTime.Format(time.RFC3339Nano))
	add("key", l.HasKey, "%s", l.Key)
	for _, h := range l.Headers {
		add("header", true, "%s: %s", h.Key, h.Value)
	}
	add("wrapper", l.Wrapper != "", "%s", l.Wrapper)
	add("whole record", l.PayloadRef != "", "%s; the payload is only its start", l.PayloadRef)
	return facts
}
