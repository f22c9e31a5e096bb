// Package fileio reads records from files, each record once.
//
// To the ledger a file is a key, a URI, and checksums of what was ingested. A
// Planner compares a listing with that: a file that still has those bytes gives
// only what is new; a new path with the bytes of a vanished or rewritten file is
// that file, renamed; any other change is reported.
package fileio

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/checksum"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/schemas/batch"
)

// Planner finds what the ledger lacks of some files. It is not safe for concurrent use.
type Planner struct {
	// Sources are files, folders and globs. Paths in Except are never read.
	Sources, Except []string
	Framing         framing.Framing
	Follow          bool
	// ReingestChanged takes a file that was rewritten or shortened as a new one.
	ReingestChanged bool
	Workers         int
	// RecoveredTails says which dead letters of cut-off records a replay has landed.
	RecoveredTails func(context.Context, []*ledger.Tail) (map[string]bool, error)

	// planned has the files that need no look until they change, and refused those that had trouble.
	planned, refused map[string]file
	// verified has the keys whose files this process has compared in full.
	verified map[string]bool
	sample   []byte
}

// Forget makes the next plan look again at all files but those refused, since a unit was not committed.
func (p *Planner) Forget() { clear(p.planned) }

// Refuse leaves a file out of plans until it changes.
func (p *Planner) Refuse(t batch.Trouble) {
	uri := uriOf(t.Source)
	if f, ok := p.planned[uri]; ok {
		p.refused[uri] = f
	} else if f, exists := statURI(uri); exists {
		p.refused[uri] = f
	}
}

// round is one plan in the making.
type round struct {
	*Planner
	state    *ledger.State
	found    []found
	troubles []batch.Trouble
	// taken has the keys that a file has matched, and placed the URIs of those files.
	taken, placed map[string]bool
	err           error
}

// found is a file with something to read or record. Its track is nil if it is new.
type found struct {
	file
	track *ledger.Track
}

// Plan returns units for all that the files have and the ledger lacks, and the files that cannot be read.
func (p *Planner) Plan(ctx context.Context, state *ledger.State) ([]batch.Unit, []batch.Trouble, error) {
	isFirst := p.planned == nil
	if isFirst {
		p.planned, p.refused, p.verified = map[string]file{}, map[string]file{}, map[string]bool{}
	}
	l := list(p.Sources, p.Except)
	r := &round{Planner: p, state: state, troubles: l.troubles, taken: map[string]bool{}, placed: map[string]bool{}}
	for _, t := range l.missing {
		if isFirst && p.Follow && t.Message != noMatch {
			return nil, nil, fault.Lastingf("cannot read %s: %s", t.Source, t.Message)
		} else if isFirst && !p.Follow {
			r.troubles = append(r.troubles, t)
		}
	}
	r.identify(l.files)
	parts := r.parts(ctx)
	if r.err != nil {
		p.Forget()
		return nil, nil, r.err
	}
	units, err := r.pack(parts)
	if err != nil {
		p.Forget()
	}
	return units, r.troubles, err
}

// fail sorts a file's error: it is refused, looked at again in the next plan, or the plan's error.
func (r *round) fail(f file, err error) {
	switch {
	case errors.Is(err, errStale) && r.Follow:
		delete(r.planned, f.URI)
	case errors.As(err, new(*framing.Unreadable)) || fault.ClassOf(err) == fault.Lasting:
		r.refused[f.URI] = f
		r.troubles = append(r.troubles, troubleOf(f, err))
	default:
		r.err = fmt.Errorf("cannot read %s: %w", pathOf(f.URI), err)
	}
}

// identify finds each file's track.
func (r *round) identify(files []file) {
	var strangers []file
	before, listed := r.planned, make(map[string]file, len(files))
	r.planned = listed
	for _, f := range files {
		if listed[f.URI] = f; before[f.URI] == f || r.refused[f.URI] == f {
			continue
		}
		if track := r.state.At(f.URI); track == nil || !track.IsFile {
			strangers = append(strangers, f)
		} else if isComplete(f, track) {
			r.place(f, track)
		} else if same, err := r.matches(f, track); err != nil {
			r.fail(f, err)
		} else if same {
			r.place(f, track)
			r.found = append(r.found, found{f, track})
		} else {
			strangers = append(strangers, f)
		}
	}
	for uri, f := range r.refused {
		if listed[uri] != f {
			delete(r.refused, uri)
		}
	}
	r.identifyStrangers(strangers)
}

func isComplete(f file, t *ledger.Track) bool {
	return t.File.Stat != nil && *t.File.Stat == f.Stat && len(t.Spans) == 1 && t.Spans[0].Start == 0 && t.File.Identity == f.Identity
}

func (r *round) place(f file, t *ledger.Track) { r.taken[t.Key], r.placed[f.URI] = true, true }

// matches compares a file in full, but for one that this process is following as it grows.
func (r *round) matches(f file, t *ledger.Track) (bool, error) {
	hasGrown := f.Identity == t.File.Identity && (t.File.Stat == nil || f.Stat.Size > t.File.Stat.Size)
	same, err := matches(f, t, r.Follow && r.verified[t.Key] && hasGrown)
	r.verified[t.Key] = r.verified[t.Key] || same
	return same, err
}

// identifyStrangers sorts files that match no track at their own URI into renamed, new and changed.
func (r *round) identifyStrangers(strangers []file) {
	if len(strangers) == 0 {
		return
	}
	heads := newHeadIndex(r.state)
	strangers = slices.DeleteFunc(strangers, func(f file) bool {
		isRenamed, err := r.findRenamed(f, heads)
		if err != nil {
			r.fail(f, err)
		}
		return isRenamed || err != nil
	})
	for _, f := range strangers {
		track := r.state.At(f.URI)
		if track != nil && track.IsFile && !r.taken[track.Key] && !r.findRotated(track) && !r.ReingestChanged {
			r.fail(f, &framing.Unreadable{Why: "it was rewritten or shortened after it was ingested; give --reingest-changed to take all of it as a new file"})
		} else {
			r.found = append(r.found, found{f, nil})
		}
	}
}

// findRenamed looks for a track whose bytes f has, and whose own file is gone, rewritten or f itself.
func (r *round) findRenamed(f file, heads headIndex) (bool, error) {
	candidates, err := heads.candidates(f)
	for _, t := range candidates {
		if r.taken[t.Key] {
			continue
		}
		if own, exists := statURI(t.URI); exists && !t.Gone && own.Identity != f.Identity {
			if isComplete(own, t) {
				continue
			}
			if same, _ := r.matches(own, t); same {
				continue
			}
		}
		if same, err := r.matches(f, t); err != nil {
			return false, err
		} else if same {
			r.place(f, t)
			r.found = append(r.found, found{f, t})
			return true, nil
		}
	}
	return false, err
}

// findRotated looks beside a log for where it was moved to, which its source need not name.
func (r *round) findRotated(t *ledger.Track) bool {
	heads := headIndex{t.File.Head.Length: {t.File.Head.CRC: {t}}}
	for _, f := range siblings(t.URI) {
		if _, isListed := r.planned[f.URI]; isListed || r.placed[f.URI] || t.File.Head.Length == 0 {
			continue
		}
		if other := r.state.At(f.URI); other != nil && isComplete(f, other) {
			continue
		}
		if isRenamed, _ := r.findRenamed(f, heads); isRenamed { // one that cannot be read is not the log
			return true
		}
	}
	return false
}

// headIndex finds tracks by the length and checksum of their first bytes.
type headIndex map[int64]map[uint32][]*ledger.Track

func newHeadIndex(state *ledger.State) headIndex {
	index := headIndex{}
	for _, t := range state.Tracks {
		if head := t.File.Head; head.Length > 0 {
			if index[head.Length] == nil {
				index[head.Length] = map[uint32][]*ledger.Track{}
			}
			index[head.Length][head.CRC] = append(index[head.Length][head.CRC], t)
		}
	}
	return index
}

// candidates returns the tracks that begin as f does, the longest first.
func (index headIndex) candidates(f file) (tracks []*ledger.Track, err error) {
	if len(index) == 0 {
		return nil, nil
	}
	head, err := readHead(f)
	for length, byCRC := range index {
		if length <= int64(len(head)) {
			tracks = append(tracks, byCRC[checksum.Of(head[:length]).CRC]...)
		}
	}
	slices.SortFunc(tracks, func(a, b *ledger.Track) int { return int(b.End() - a.End()) })
	return tracks, err
}
