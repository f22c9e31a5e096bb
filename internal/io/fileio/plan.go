// Package fileio reads records from files, each record once.
//
// To the ledger a file is a key, a URI, and checksums of what was ingested. A
// Planner compares a listing with that: a file that still has those bytes gives
// only what is new; a new path with the bytes of a vanished or rewritten file is
// that file, renamed; any other change is reported.
package fileio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/objects"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// Planner finds what the ledger lacks of some files. It is not safe for concurrent use.
type Planner struct {
	// Sources are files, folders and globs. Paths in Except are never read.
	Sources, Except []string
	// Lake has the settings of object stores.
	Lake    lake.Config
	Framing framing.Framing
	Follow  bool
	// ReingestChanged takes a file that was rewritten or shortened as a new one.
	ReingestChanged bool
	Workers         int
	// RecoveredTails says which dead letters of cut-off records a replay has landed.
	RecoveredTails func(context.Context, []*ledger.Tail) (map[string]*RecoveredTail, error)

	// planned has the files that need no look until they change, and refused those that had trouble.
	planned, refused map[string]file
	forgiven         time.Time
	// isRetry is set if the last plan came to less than it should.
	isRetry bool
	// untold has the troubles of plans that ended in an error.
	untold []batch.Trouble
	// verified has the keys whose files this process has compared in full.
	verified map[string]bool
	// copies has, for each file that is passed over as a copy, itself and its original.
	copies map[string][2]file
}

// Forget makes the next plan look again at all files but those refused, since a unit was not committed.
func (p *Planner) Forget() {
	clear(p.planned)
	p.isRetry = true
}

// Refuse leaves a file out of plans until it changes, and out of the next plan in any case.
func (p *Planner) Refuse(t batch.Trouble) { p.refused[uriOf(t.Source)] = p.planned[uriOf(t.Source)] }

// refusedFor is how long a follower leaves an object alone, whose permissions can change without a trace in a listing.
const refusedFor = 10 * time.Minute

func (p *Planner) forgiveObjects() {
	if !p.Follow || time.Since(p.forgiven) < refusedFor {
		return
	}
	p.forgiven = time.Now()
	for uri := range p.refused {
		if objects.IsURI(uri) {
			p.refused[uri] = file{}
			delete(p.planned, uri)
		}
	}
}

// round is one plan in the making.
type round struct {
	*Planner
	state  *ledger.State
	listed map[string]file
	found  []found
	// taken has the keys that a file has matched, and placed the URIs of those files.
	taken, placed map[string]bool
	// astray has the tracks of rotated logs whose files are not where the ledger says.
	astray []*ledger.Track
	err    error
}

// found is a file with something to read or record. Its track is nil if it is new.
type found struct {
	file
	track *ledger.Track
}

// Plan returns units for all that the files have and the ledger lacks, and the files that cannot be read.
func (p *Planner) Plan(ctx context.Context, state *ledger.State) ([]batch.Unit, []batch.Trouble, error) {
	l := list(p.Lake, p.Sources, p.Except)
	if l.err != nil {
		return nil, nil, l.err
	}
	isFirst := p.planned == nil
	if isFirst {
		p.planned, p.refused, p.verified, p.copies = map[string]file{}, map[string]file{}, map[string]bool{}, map[string][2]file{}
	}
	p.forgiveObjects()
	p.untold = append(p.untold, l.troubles...)
	for _, t := range l.missing {
		if isFirst && p.Follow && t.Message != noMatch {
			return nil, nil, fault.Lastingf("cannot read %s: %s", t.Source, t.Message)
		} else if isFirst && !p.Follow {
			p.untold = append(p.untold, t)
		}
	}
	r := &round{Planner: p, state: state, listed: make(map[string]file, len(l.files)), taken: map[string]bool{}, placed: map[string]bool{}}
	r.identify(l.files)
	units, err := r.pack(r.parts(ctx))
	if err := cmp.Or(r.err, err); err != nil {
		p.Forget()
		return nil, nil, err
	}
	troubles := p.untold
	p.planned, p.isRetry, p.untold = r.listed, false, nil
	return units, troubles, nil
}

// fail sorts a file's error: it is refused, looked at again in the next plan, or the plan's error.
func (r *round) fail(f file, err error) {
	switch {
	case errors.Is(err, errStale) && r.Follow:
		delete(r.listed, f.URI)
	case errors.As(err, new(*framing.Unreadable)) || fault.ClassOf(err) == fault.Lasting:
		r.refused[f.URI] = f
		r.untold = append(r.untold, troubleOf(f, err))
	default:
		r.err = fmt.Errorf("cannot read %s: %w", pathOf(f.URI), err)
	}
}

// stat describes the file at a URI, if there is one. An outage must not pass for its absence.
func (r *round) stat(uri string) (f file, exists bool) {
	if !objects.IsURI(uri) {
		return statPath(uri)
	}
	store, err := r.Lake.Objects(uri)
	var o objects.Object
	if err == nil {
		o, err = store.Head(uri)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && fault.ClassOf(err) == fault.Outage {
		r.err = err
	}
	return objectFile(store, o), err == nil
}

// sideBySide calls look for each of n files, with a buffer to reuse. Objects wait for the network, so more go at once.
func (r *round) sideBySide(n int, look func(i int, buffer *[]byte)) {
	lookers := runtime.GOMAXPROCS(0)
	if slices.ContainsFunc(r.Sources, objects.IsURI) {
		lookers = 32
	}
	var next atomic.Int64
	var all sync.WaitGroup
	for range min(lookers, n) {
		all.Go(func() {
			var buffer []byte
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				look(i, &buffer)
			}
		})
	}
	all.Wait()
}

// identify finds each file's track.
func (r *round) identify(files []file) {
	for _, f := range files {
		r.listed[f.URI] = f
	}
	var strangers []file
	for _, f := range r.withRotated(files) {
		if refused, is := r.refused[f.URI]; r.planned[f.URI] == f || is && (refused == f || r.isRetry) {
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
	maps.DeleteFunc(r.refused, func(uri string, _ file) bool { return r.listed[uri].URI == "" })
	r.identifyStrangers(strangers)
	for _, t := range r.astray {
		if !r.taken[t.Key] {
			r.findRotated(t)
		}
	}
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
