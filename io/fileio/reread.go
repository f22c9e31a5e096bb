package fileio

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Rereader plans what another ledger has of files. Its Sources are only where to look for one that has moved.
type Rereader struct {
	Planner
	Of *ledger.State

	listed []file
}

// Plan returns units for what a state lacks, and an error for each file that no longer has those bytes.
func (p *Rereader) Plan(_ context.Context, state *ledger.State) (plan source.Plan, err error) {
	if p.planned == nil {
		l := list(p.Lake, p.Sources, p.Except)
		if l.err != nil {
			return plan, l.err
		}
		p.listed, p.planned, p.refused = l.files, map[string]file{}, map[string]refusal{}
	}
	r, moved := &planning{Planner: &p.Planner, state: state, isReread: true}, map[*ledger.Track][]file{}
	var parts []part
	var sample []byte
	for _, t := range p.Of.Sorted("") {
		own := state.Tracks[t.Key]
		wanted, lacksTail := t.Beyond(own), t.File.Tail != nil && (own == nil || own.File.Tail == nil && own.End() <= t.End())
		if _, isRefused := p.refused[t.URI]; !t.IsFile || wanted == nil && !lacksTail || isRefused {
			continue
		}
		f, err := p.find(r, t, moved)
		if err != nil || r.err != nil {
			return plan, errors.Join(err, r.err)
		} else if f.URI == "" {
			plan.Errors = append(plan.Errors, batch.SourceError{
				Source: pathOf(t.URI),
				IsLoss: true, Message: fmt.Sprintf("the file with its %d events is gone, or has changed", t.Counts().Events),
			})
			continue
		}
		r.Framing = framing.Framing(t.File.Framing)
		whole, _, err := r.describe(found{f, t}, &sample)
		if err != nil {
			return plan, fmt.Errorf("cannot read %s: %w", pathOf(f.URI), err)
		}
		parts = append(parts, partsOf(whole, t, own, wanted)...)
	}
	plan.Units, err = r.pack(parts)
	return plan, err
}

func partsOf(whole part, t, own *ledger.Track, wanted [][2]int64) (parts []part) {
	// Only in a file that has not grown is the last record still cut short.
	if t.File.Stat != nil && t.File.Stat.Size == whole.Stat.Size {
		if last := len(wanted) - 1; last >= 0 && wanted[last][1] == t.End() {
			wanted[last][1] = toEnd
		} else if t.File.Tail != nil && (own == nil || own.File.Tail == nil) {
			wanted = append(wanted, [2]int64{t.End(), toEnd})
		}
	}
	for _, stretch := range wanted {
		p := whole
		p.Start, p.End = stretch[0], stretch[1]
		for i := 0; own != nil && i < len(own.Spans); i++ {
			if own.Spans[i].End == p.Start {
				p.Cursor, p.Tail = own.Spans[i].Cursor, own.File.Tail
			}
		}
		parts = append(parts, p)
	}
	return parts
}

// find returns the file that has a track's bytes, or one without a URI. It fills moved when that is first needed.
func (p *Rereader) find(r *planning, t *ledger.Track, moved map[*ledger.Track][]file) (file, error) {
	firstMatch := func(files ...file) (file, error) {
		for _, f := range files {
			if same, err := matches(f, t, false); same {
				return f, nil
			} else if err != nil && !errors.Is(err, errStale) && !errors.As(err, new(*framing.Unreadable)) {
				return file{}, fmt.Errorf("cannot read %s: %w", pathOf(f.URI), err)
			}
		}
		return file{}, nil
	}
	if f, exists := r.stat(t.URI); exists && isComplete(f, t) {
		return f, nil
	} else if exists {
		if f, err := firstMatch(f); f.URI != "" || err != nil {
			return f, err
		}
	}
	if _, isFilled := moved[nil]; !isFilled {
		heads := newHeadIndex(p.Of)
		for _, f := range p.listed {
			head, _ := readHead(f) // one that cannot be read is none of them
			for _, candidate := range heads.beginning(head) {
				moved[candidate] = append(moved[candidate], f)
			}
		}
		moved[nil] = nil
	}
	if t.End() == 0 { // part of one record says too little about a file
		return file{}, nil
	}
	return firstMatch(append(moved[t], siblings(t.URI)...)...)
}

// Unfinished returns the stretches of a file that were never read and, since the file is gone, never will be.
// The last is empty if no run saw the file's end.
func Unfinished(config lake.Config, t *ledger.Track) (lost [][2]int64, err error) {
	lost = t.Gaps(0, t.End())
	if t.File.Stat == nil {
		lost = append(lost, [2]int64{t.End(), t.End()})
	}
	if lost == nil {
		return nil, nil
	}
	p := &Rereader{Planner: Planner{Lake: config}, Of: ledger.NewState()}
	r := &planning{Planner: &p.Planner}
	if f, err := p.find(r, t, map[*ledger.Track][]file{}); f.URI != "" || err != nil || r.err != nil {
		return nil, errors.Join(err, r.err)
	}
	return lost, nil
}
