package status

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
)

// readCurrent adds the current states. It reports whether all have the latest facts.
func (s *Stream) readCurrent(ctx context.Context, opened *stream.Stream, m stream.Snapshot) (areUpToDate bool, err error) {
	states, err := opened.CurrentStates(ctx, m)
	if err != nil || len(states) == 0 {
		return true, err
	}
	open, err := openLetters(ctx, opened.Contract, m)
	areUpToDate = true
	for i := 0; i < len(states) && err == nil; i++ {
		state, isBehind := states[i], true
		t := Table{Name: state.Table.Table}
		if state.Found != nil {
			t = tableOf(state.Found)
			isBehind, err = state.IsBehind(ctx, state.Found)
		}
		mayBeItsOwn := func(l letter) bool { return l.mayBeOf(opened.Contract, state.Contract.Tables.Facts) }
		t.Incomplete = isBehind || slices.ContainsFunc(open, mayBeItsOwn)
		s.Tables, areUpToDate = append(s.Tables, t), areUpToDate && !isBehind
	}
	return areUpToDate, err
}

// letter is where some open dead letters came from.
type letter struct{ route, source string }

func openLetters(ctx context.Context, c *contract.Contract, m stream.Snapshot) (open []letter, err error) {
	if m.Totals.Open() == 0 {
		return nil, nil
	} else if c.Routing == nil {
		return []letter{{}}, nil
	}
	tasks, err := m.Letters.Tasks(ctx, nil)
	if err != nil {
		return nil, err
	}
	seen := map[letter]bool{}
	err = m.Letters.ReadColumns(ctx, tasks, []string{"status", "stream", "route", "source"}, func(v []*column.Vector, row int) {
		if string(v[0].Bytes(row)) == string(failure.Open) && string(v[1].Bytes(row)) == c.Name {
			seen[letter{string(v[2].Bytes(row)), string(v[3].Bytes(row))}] = true
		}
	})
	return slices.Collect(maps.Keys(seen)), err
}

// mayBeOf reports whether the letters may be missing from a fact table. Those that could not be read may be from any,
// but in a mirror their topic ends in their table's name.
func (l letter) mayBeOf(c *contract.Contract, facts string) bool {
	if r := c.RouteOf(l.route); l.route != "" && r != nil {
		return !r.Skips() && c.TableOf(r, l.route) == facts
	}
	topic, isTopic := contract.TopicOf(l.source)
	if c.Mirror == nil || !isTopic || !strings.Contains(topic, ".") {
		return true
	}
	name := topic[strings.LastIndexByte(topic, '.')+1:]
	isListedAs := func(r *contract.Route) bool { return strings.HasSuffix(r.Value, name) }
	return strings.Contains(facts, contract.RouteName(name)) || slices.ContainsFunc(c.RoutesTo(facts), isListedAs)
}
