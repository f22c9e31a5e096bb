package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// unitBytes is about what segmentBytes of JSON compress to.
const unitBytes = 24 << 20

// spec is what a unit of the archive reads.
type spec struct {
	Segments []Segment      `json:"segments"`
	Known    []ledger.Range `json:"known,omitempty"`
	// Accepted records that earlier losses are accepted.
	Accepted []ledger.Range `json:"accepted,omitempty"`
}

// Planner finds the segments that the ledger lacks. It is not safe for concurrent use.
type Planner struct {
	Archive
	// Own names the writers that its run seals. With OnlyOwn, it leaves the segments of all others.
	Own     []string
	OnlyOwn bool
	// Once plans each segment only once and changes nothing, for a dry run, whose ledger learns nothing.
	Once bool
	// Of, if set, limits the plan to what that has, and makes an error of what is gone of it.
	Of *ledger.State
	// AcceptLosses accepts what damage has cost, now or before.
	AcceptLosses bool
	// AtOnce is for a job whose report nobody reads, so that no second plan could get past damage.
	AtOnce bool

	planned, refused, damaged map[string]bool
	indexes                   map[string]*index
	hasMore                   bool
	hasLeftAny                bool
}

// Forget makes the next plan look at all segments again.
func (p *Planner) Forget() { clear(p.planned) }

// Refuse leaves a segment out of later plans. If it is only damaged, the run has now said so, and the next plan lands the rest of it.
func (p *Planner) Refuse(t batch.SourceError) {
	if t.IsLoss {
		p.damaged[t.Source] = true
	} else {
		p.refused[t.Source] = true
	}
}

// ifDamaged returns a segment's IfDamaged.
func (p *Planner) ifDamaged(s Segment) *ledger.Loss {
	if p.Of != nil {
		for _, known := range DamagedIn(p.Of.Tracks[s.Key]) {
			if known.Start == s.Number {
				return &known
			}
		}
	}
	if p.damaged[s.URI] || p.AcceptLosses || p.AtOnce {
		return &ledger.Loss{Start: s.Number, End: s.Number + 1, Accepted: p.AcceptLosses}
	}
	return nil
}

// HasMore reports whether the last plan left something for the next.
func (p *Planner) HasMore() bool { return p.hasMore }

// Lag adds up the segments that a state lacks.
func (p *Planner) Lag(_ context.Context, state *ledger.State) (batch.Lag, []batch.SourceError, error) {
	lag := batch.Lag{Source: "archive", Unit: "bytes"}
	segments, err := p.List(state)
	for _, s := range segments {
		lag.Amount += s.Size
	}
	return lag, nil, err
}

// Plan returns units of segments.
func (p *Planner) Plan(ctx context.Context, state *ledger.State) (units []batch.Unit, sourceErrors []batch.SourceError, err error) {
	if p.planned == nil {
		p.planned, p.refused, p.damaged = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	segments, err := p.pending(ctx, state)
	if err != nil {
		return nil, nil, err
	}
	if p.Of != nil {
		sourceErrors = p.gone(state, segments)
	}
	specs, size, check := []spec{{}}, int64(0), p.newRedeliveries(state)
	p.hasMore = false
	for _, s := range segments {
		if size >= unitBytes {
			specs, size = append(specs, spec{}), 0
		}
		s.IfDamaged = p.ifDamaged(s)
		switch mayGo, err := check.admit(&s, len(specs)); {
		case errors.As(err, new(*framing.Unreadable)):
			p.refused[s.URI], sourceErrors = true, append(sourceErrors, batch.SourceError{Source: s.URI, Message: err.Error()})
		case err != nil:
			return nil, nil, err
		case mayGo:
			last := &specs[len(specs)-1]
			last.Segments, size = append(last.Segments, s), size+s.Size
		default:
			p.hasMore = true
		}
	}
	known := check.finish()
	if p.AcceptLosses && !p.Once {
		specs = append(specs, spec{Accepted: acceptDamage(state)})
	}
	for _, s := range specs {
		u := batch.Unit{}
		if len(s.Accepted) > 0 {
			u.ID = p.Folder
		}
		for _, segment := range s.Segments {
			u.ID, u.Bytes = segment.URI, u.Bytes+segment.Size
			if segment.mayRepeat() {
				s.Known = known
			}
			if p.Once {
				p.planned[segment.URI] = true
			}
		}
		if u.Spec, err = json.Marshal(s); err != nil {
			return nil, nil, err
		} else if u.ID != "" {
			units = append(units, u)
		}
	}
	return units, sourceErrors, nil
}

func (p *Planner) pending(ctx context.Context, state *ledger.State) ([]Segment, error) {
	segments, err := p.List(state)
	before := slices.Clone(segments)
	if err == nil && !p.Once && p.Of == nil {
		var hadOpen bool
		if hadOpen, err = p.Seal(ctx, slices.DeleteFunc(slices.Clone(segments), p.leaves), p.Own...); hadOpen && err == nil {
			segments, err = p.List(state)
		}
	}
	p.hasLeftAny = false
	return slices.DeleteFunc(segments, func(s Segment) bool {
		isLeft := s.IsOpen || p.refused[s.URI] || p.planned[s.URI] || p.leaves(s) || p.Of != nil && !s.isIn(p.Of)
		p.hasLeftAny = p.hasLeftAny || isLeft && slices.ContainsFunc(before, func(known Segment) bool { return known.URI == s.URI })
		return isLeft
	}), err
}

// HasPlannedAll reports whether the last plan has each segment that was there when it began.
func (p *Planner) HasPlannedAll() bool { return !p.hasLeftAny && !p.hasMore }

func (p *Planner) leaves(s Segment) bool { return p.OnlyOwn && !s.isOf(p.Own) }

func (p *Planner) gone(state *ledger.State, there []Segment) (sourceErrors []batch.SourceError) {
	found := Cover(there)
	for _, t := range p.Of.Sorted(KeyPrefix) {
		for _, wanted := range t.Beyond(state.Tracks[t.Key]) {
			for _, gap := range found.Tracks[t.Key].Gaps(wanted[0], wanted[1]) {
				sourceErrors = append(sourceErrors,
					batch.SourceError{Source: p.URI(t.Key, gap[0]), Message: Stretch(gap) + " gone from the archive", IsLoss: true})
			}
		}
	}
	return sourceErrors
}

// Stretch begins a sentence on some segments of a receiver, of which the first has been named.
func Stretch(numbers [2]int64) string {
	if more := numbers[1] - numbers[0] - 1; more > 0 {
		return fmt.Sprintf("it and the next %d are", more)
	}
	return "it is"
}

// Cover returns a state that has just some segments.
func Cover(segments []Segment) *ledger.State {
	state := ledger.NewState()
	for _, s := range segments {
		state.Add(s.asRange())
	}
	return state
}

func (s Segment) asRange() ledger.Range {
	return ledger.Range{Key: s.Key, URI: s.Key, Start: s.Number, End: s.Number + 1}
}
