// Package fileio reads records from files, each record once.
//
// To the ledger a file is a key, a URI, and checksums of what was ingested. A
// Planner compares a listing with that: a file that still has those bytes gives
// only what is new; a new path with the bytes of a vanished or rewritten file is
// that file, renamed, if its inode, time or name says so too; any other change is reported.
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
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Planner finds what the ledger lacks of some files. It is not safe for concurrent use.
type Planner struct {
	// Sources are files, folders and globs. Paths in Except are never read.
	Sources, Except []string
	// Lake has the settings of object stores.
	Lake    lake.Config
	Framing framing.Framing
	Follow  bool
	// Stop is closed when a follower is about to make its last plan.
	Stop <-chan struct{}
	// ReingestChanged takes a file that was rewritten or shortened as a new one.
	ReingestChanged bool
	// A file with records that have landed is refused, unless AllowDoubles is set or the contract Dedupes.
	AllowDoubles, Dedupes bool
	Workers               int
	Reading               Options
	source.Landed
	// Remark, if set, is called for each listing.
	Remark func(source.Remarks)

	// planned has the files that need no look until they change, and refused those that had an error.
	planned  map[string]file
	refused  map[string]refusal
	forgiven time.Time
	// isRetry is set if the last plan came to less than it should.
	isRetry bool
	// untold has the errors of plans that ended in an error, and unlisted those of the last listing.
	untold, unlisted []batch.SourceError
	// verified has the keys whose files this process has compared in full.
	verified map[string]bool
	// copies and holes are by URI.
	copies map[string]rotationCopy
	holes  map[string]*hole
	idle   idle
	look   look
}

// refusal is a file that cannot be read as it is. Once the file has changed it has no error, and only marks a suspect.
type refusal struct {
	file        file
	sourceError batch.SourceError
	// hasStayed is set once a later plan has found the file the same.
	hasStayed bool
}

// Done leaves each file that a reader refused out of plans until it changes, and out of the next plan in any case.
func (p *Planner) Done(_ context.Context, _ *ledger.State, report batch.Report) {
	for _, refused := range report.SourceErrors {
		uri := uriOf(refused.Source)
		p.refused[uri] = refusal{file: p.planned[uri], sourceError: refused}
	}
	if report.Dropped > 0 {
		p.forget()
	}
}

// forget makes the next plan look again at all files but those refused.
func (p *Planner) forget() {
	clear(p.planned)
	p.isRetry, p.idle = true, idle{}
}

// Errors returns what still cannot be read, as of the last plan.
func (p *Planner) Errors() []batch.SourceError {
	sourceErrors := slices.Clone(p.unlisted)
	for _, uri := range slices.Sorted(maps.Keys(p.refused)) {
		if t := p.refused[uri].sourceError; t != (batch.SourceError{}) {
			sourceErrors = append(sourceErrors, t)
		}
	}
	return sourceErrors
}

// refusedFor is how long a follower leaves a refused file alone. An object's permissions, and the bytes
// of a file on NFS, can change without a trace in a listing.
const refusedFor = 10 * time.Minute

func (p *Planner) forgive() {
	if !p.Follow || time.Since(p.forgiven) < refusedFor {
		return
	}
	p.forgiven = time.Now()
	for uri, refused := range p.refused {
		p.refused[uri] = refusal{sourceError: refused.sourceError, hasStayed: refused.hasStayed}
		delete(p.planned, uri)
	}
}

// planning is one plan in the making.
type planning struct {
	*Planner
	state  *ledger.State
	listed map[string]file
	found  []found
	// taken has the keys that a file has matched, and placed the URIs of those files.
	taken, placed map[string]bool
	// truncated has the keys of logs of which only a short copy is left.
	truncated map[string]bool
	// astray has the tracks of rotated logs whose files are not where the ledger says.
	astray []*ledger.Track
	// again has the URIs that the next plan must look at, even if they have not changed.
	again []string
	// blocked counts the bytes that wait behind holes.
	blocked int64
	// isReread is set if all that is planned has landed before.
	isReread bool
	remarks  source.Remarks
	units    []batch.Unit
	idle     idle
	err      error
}

// found is a file with something to read or record. Its track is nil if it is new.
type found struct {
	file
	track *ledger.Track
}

// Plan returns units for all that the files have and the ledger lacks, and the files that cannot be read.
func (p *Planner) Plan(ctx context.Context, state *ledger.State) (source.Plan, error) {
	if p.Follow && !p.isStopped() && p.idle.isCurrent(time.Now()) {
		return source.Plan{}, nil
	}
	p.idle = idle{}
	r, err := p.plan(ctx, state)
	if err != nil {
		return source.Plan{}, err
	}
	if len(r.units) == 0 && len(p.holes) == 0 {
		p.idle = r.idle
	}
	sourceErrors := p.untold
	p.untold = nil
	isAll := len(p.holes) == 0 && len(r.again) == 0
	return source.Plan{Units: r.units, Errors: sourceErrors, HasLanded: func(*ledger.State) bool {
		return isAll && len(p.Errors()) == 0
	}}, nil
}

func (p *Planner) isStopped() bool {
	select {
	case <-p.Stop:
		return true
	default:
		return false
	}
}

func (p *Planner) plan(ctx context.Context, state *ledger.State) (*planning, error) {
	l := list(p.Lake, p.Sources, p.Except)
	if l.err != nil {
		return nil, l.err
	}
	r := &planning{
		Planner: p, state: state, listed: make(map[string]file, len(l.files)), remarks: source.Remarks{PassedOver: l.passedOver},
		taken: map[string]bool{}, placed: map[string]bool{}, truncated: map[string]bool{},
	}
	if err := r.noteListing(l); err != nil {
		return nil, err
	}
	if p.refused == nil {
		p.refused, p.verified, p.copies = map[string]refusal{}, map[string]bool{}, map[string]rotationCopy{}
	}
	p.forgive()
	r.identify(l.files)
	units, err := r.pack(r.parts(ctx))
	if err := cmp.Or(r.err, err); err != nil {
		p.forget()
		return nil, err
	}
	for _, uri := range r.again {
		delete(r.listed, uri)
	}
	slices.Sort(r.again)
	maps.DeleteFunc(p.copies, func(uri string, _ rotationCopy) bool {
		_, isAgain := slices.BinarySearch(r.again, uri)
		return !isAgain
	})
	if p.Follow {
		r.idle = idleAfter(l, time.Now())
	}
	r.units, p.planned, p.isRetry = units, r.listed, false
	if p.Remark != nil {
		p.Remark(r.remarks)
	}
	return r, nil
}

// noteListing takes in what could not be listed, and the sources that name nothing.
func (r *planning) noteListing(l *listing) error {
	isFirst := r.refused == nil
	unlisted := l.sourceErrors
	for _, t := range l.missing {
		switch {
		case isFirst && r.Follow && t.Message != noMatch:
			return fault.Permanentf("cannot read %s: %s", t.Source, t.Message)
		case r.mayBeMissing(t):
			r.remarks.Missing = append(r.remarks.Missing, t.Source)
			if isFirst && !r.Follow {
				r.untold = append(r.untold, t)
			}
		case isFirst || r.Follow:
			unlisted = append(unlisted, t)
		}
	}
	r.unlisted, r.untold = unlisted, append(r.untold, unlisted...)
	return nil
}

// mayBeMissing reports whether a source can name nothing with no mistake made: a glob's files are yet to come, or what has
// landed was cleared away. A follower's folder that goes is a mistake, such as a lost mount.
func (r *planning) mayBeMissing(t batch.SourceError) bool {
	if t.Message != doesNotExist {
		return t.Message == noMatch
	}
	uri := uriOf(canonicalAsFarAsItExists(pathOf(t.Source)))
	if r.state.Tracks[uri] != nil || r.state.At(uri) != nil {
		return true
	}
	for key := range r.state.Tracks {
		if !r.Follow && strings.HasPrefix(key, uri+"/") {
			return true
		}
	}
	return false
}

// fail sorts a file's error: it is refused, looked at again in the next plan, or the plan's error.
func (r *planning) fail(f file, err error) {
	switch {
	case errors.Is(err, errStale) && r.Follow:
		r.again = append(r.again, f.URI)
	case errors.As(err, new(*framing.Unreadable)) || fault.ClassOf(err) == fault.Permanent:
		r.refused[f.URI] = refusal{f, sourceErrorOf(f, err), r.refused[f.URI].hasStayed}
		r.untold = append(r.untold, sourceErrorOf(f, err))
	default:
		r.err = fmt.Errorf("cannot read %s: %w", pathOf(f.URI), err)
	}
}

// stat describes the file at a URI, if there is one. An outage must not pass for its absence.
func (r *planning) stat(uri string) (f file, exists bool) {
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
func (r *planning) sideBySide(n int, look func(i int, buffer *[]byte)) {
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
