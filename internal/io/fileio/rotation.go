package fileio

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"regexp"
	"slices"

	"github.com/sluice/sluice/internal/checksum"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/ledger"
)

// keyOf names the n-th file that was met at a URI, counted from 1. Rivals choose
// the same key, so that their ranges meet in the ledger.
func keyOf(uri string, generation int) string {
	if generation == 1 {
		return uri
	}
	return fmt.Sprintf("%s#%d", uri, generation)
}

// generations counts the files that were first met at a URI.
func (r *round) generations(uri string) (n int) {
	for r.state.Tracks[keyOf(uri, n+1)] != nil {
		n++
	}
	return n
}

// identifyStrangers sorts files that match no track at their own URI into renamed, new and changed.
func (r *round) identifyStrangers(strangers []file) {
	if len(strangers) == 0 {
		return
	}
	heads := newHeadIndex(r.state)
	candidates, errs := make([][]*ledger.Track, len(strangers)), make([]error, len(strangers))
	r.sideBySide(len(strangers), func(i int, _ *[]byte) { candidates[i], errs[i] = heads.candidates(strangers[i]) })
	var unknown []file
	for i, f := range strangers {
		isRenamed, err := r.findRenamed(f, candidates[i])
		if err = cmp.Or(err, errs[i]); err != nil && !isRenamed {
			r.fail(f, err)
		} else if !isRenamed {
			unknown = append(unknown, f)
		}
	}
	for _, f := range unknown {
		switch track := r.state.At(f.URI); {
		case track != nil && track.IsFile && !r.taken[track.Key] && !r.findRotated(track) && !r.ReingestChanged:
			r.fail(f, &framing.Unreadable{Why: "it was rewritten or shortened after it was ingested; give --reingest-changed to take all of it as a new file"})
		case !r.isRotationCopy(f):
			r.found = append(r.found, found{f, nil})
		}
	}
}

// findRenamed looks for a track whose bytes f has, and whose own file is gone, rewritten or f itself.
func (r *round) findRenamed(f file, candidates []*ledger.Track) (bool, error) {
	for _, t := range candidates {
		// Part of one record says too little about a file: many begin alike.
		if r.taken[t.Key] || t.End() == 0 && t.File.Identity != f.Identity {
			continue
		}
		if own, exists := r.stat(t.URI); exists && !t.Gone && own.Identity != f.Identity {
			if isComplete(own, t) {
				continue
			}
			if same, err := r.matches(own, t); same {
				continue
			} else if own.store != nil && errors.As(err, new(*fs.PathError)) {
				return false, err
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
	return false, nil
}

// findRotated looks beside a log for where it was moved to, which its source need not name.
func (r *round) findRotated(t *ledger.Track) bool {
	heads := headIndex{t.File.Head.Length: {t.File.Head.CRC: {t}}}
	for _, f := range siblings(t.URI) {
		if _, isListed := r.listed[f.URI]; isListed || r.placed[f.URI] || t.File.Head.Length == 0 {
			continue
		}
		if other := r.state.At(f.URI); other != nil && isComplete(f, other) {
			continue
		}
		candidates, _ := heads.candidates(f) // one that cannot be read is not the log
		if isRenamed, _ := r.findRenamed(f, candidates); isRenamed {
			return true
		}
	}
	return false
}

// predecessorsKept is how many earlier files of a log are still read when the source names only the log.
const predecessorsKept = 3

// predecessors returns the tracks of the files that had a URI before the one that has it now.
func (r *round) predecessors(uri string) (tracks []*ledger.Track) {
	last := r.generations(uri)
	for generation := max(1, last-predecessorsKept); generation <= last; generation++ {
		if t := r.state.Tracks[keyOf(uri, generation)]; t.Gone || t.URI != uri {
			tracks = append(tracks, t)
		}
	}
	return tracks
}

// withRotated adds the files that listed logs were rotated to. A writer may still
// be at one, or a run may have ended before it had read all of it.
func (r *round) withRotated(files []file) []file {
	for _, f := range files {
		for _, t := range r.predecessors(f.URI) {
			own, exists := r.stat(t.URI)
			isListed := func(other file) bool { return other.Identity == own.Identity }
			if !exists || t.Gone || own.Identity != t.File.Identity {
				if r.planned[f.URI] != f {
					r.astray = append(r.astray, t)
				}
			} else if r.listed[own.URI] != own && !slices.ContainsFunc(files, isListed) {
				files, r.listed[own.URI] = append(files, own), own
			}
		}
	}
	return files
}

var rotationSuffix = regexp.MustCompile(`([.-][0-9][0-9_-]*)?(\.gz|\.zst)?$`)

// isRotationCopy reports whether f is named and filled as a copy of a listed
// file, such as app.log.1.gz beside app.log.1. Rotation makes such a copy just
// before it deletes or empties the original; until then the original counts.
func (r *round) isRotationCopy(f file) bool {
	suffix := rotationSuffix.FindStringSubmatchIndex(f.URI)
	for _, cut := range []int{suffix[4], suffix[2]} {
		original, isListed := r.listed[f.URI[:max(cut, 0)]]
		if !isListed || r.Framing == framing.Whole || f.Stat.Size == 0 {
			continue
		}
		if known := r.copies[f.URI]; known != [2]file{f, original} {
			switch isStart, err := isStartOf(f, original); {
			case err != nil && !errors.As(err, new(*framing.Unreadable)) && fault.ClassOf(err) == fault.Outage:
				r.fail(f, err) // it may be a copy all the same
				return true
			case !isStart:
				continue
			}
			if known[0] != f {
				slog.Warn(fmt.Sprintf("passing over %s while %s has the same records", pathOf(f.URI), pathOf(original.URI)))
			}
		}
		r.copies[f.URI] = [2]file{f, original}
		delete(r.listed, f.URI) // so that the next plan looks at it again
		return true
	}
	delete(r.copies, f.URI)
	return false
}

// isStartOf reports whether whole begins with all the decoded bytes of f.
func isStartOf(f, whole file) (bool, error) {
	var contents [2]*content
	for i, each := range []file{f, whole} {
		c, err := openContent(each, framing.Auto)
		if err != nil {
			return false, err
		}
		defer c.Close()
		contents[i] = c
	}
	for a, b := make([]byte, 64<<10), make([]byte, 64<<10); ; {
		n, err := contents[0].Read(a)
		switch _, short := io.ReadFull(contents[1], b[:n]); {
		case short != nil && !errors.Is(short, io.EOF) && !errors.Is(short, io.ErrUnexpectedEOF):
			return false, short
		case short != nil || !bytes.Equal(a[:n], b[:n]):
			return false, nil
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil:
			return false, err
		}
	}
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
