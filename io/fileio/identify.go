package fileio

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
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
func (r *planning) generations(uri string) (n int) {
	for r.state.Tracks[keyOf(uri, n+1)] != nil {
		n++
	}
	return n
}

// identify finds each file's track.
func (r *planning) identify(files []file) {
	for _, f := range files {
		r.listed[f.URI] = f
	}
	var strangers []stranger
	for _, f := range r.withRotated(files) {
		refused, isRefused := r.refused[f.URI]
		track := r.state.At(f.URI)
		if isRefused && track != nil && isComplete(f, track) { // another run has taken it
			delete(r.refused, f.URI)
		} else if isRefused && refused.file == f {
			r.refused[f.URI] = refusal{f, refused.sourceError, true}
		}
		if r.planned[f.URI] == f || isRefused && (refused.file == f || r.isRetry) || r.isKnownShortCopy(f) {
			continue
		}
		if isRefused {
			r.refused[f.URI] = refusal{hasStayed: refused.hasStayed && refused.file == file{}} // its error may have passed
		}
		if track == nil || !track.IsFile {
			strangers = append(strangers, stranger{file: f})
		} else if isComplete(f, track) {
			r.place(f, track)
		} else if same, err := r.matches(f, track); err != nil {
			r.fail(f, err)
		} else if same {
			r.place(f, track)
			r.found = append(r.found, found{f, track})
		} else {
			strangers = append(strangers, stranger{file: f})
		}
	}
	maps.DeleteFunc(r.refused, func(uri string, _ refusal) bool { return r.listed[uri].URI == "" })
	r.identifyStrangers(strangers)
	for _, t := range r.astray {
		if !r.taken[t.Key] {
			r.findRotated(t)
		}
	}
}

// isComplete reports whether all of a file has landed, and the system shows no change since.
func isComplete(f file, t *ledger.Track) bool {
	if t.File.Stat == nil || len(t.Spans) != 1 || t.Spans[0].Start != 0 || t.File.Identity != f.Identity {
		return false
	}
	then := *t.File.Stat
	if then.ChangeTime == 0 && f.Stat.ChangeTime == f.Stat.ModTime { // a ledger of format 1 has none, but the last change was that write
		then.ChangeTime = f.Stat.ChangeTime
	}
	return then == f.Stat
}

func (r *planning) place(f file, t *ledger.Track) { r.taken[t.Key], r.placed[f.URI] = true, true }

// matches compares a file in full, but for one that this process is following as it grows.
func (r *planning) matches(f file, t *ledger.Track) (bool, error) {
	hasGrown := f.Identity == t.File.Identity && (t.File.Stat == nil || f.Stat.Size > t.File.Stat.Size)
	same, err := matches(f, t, r.Follow && r.verified[t.Key] && hasGrown)
	if same {
		r.verified[t.Key] = true
	}
	return same, err
}

// identifyStrangers sorts files that match no track at their own URI into renamed, copied by rotation, changed and new.
func (r *planning) identifyStrangers(strangers []stranger) {
	if len(strangers) == 0 {
		return
	}
	if len(r.state.Tracks) > 0 {
		r.sideBySide(len(strangers), func(i int, _ *[]byte) { strangers[i] = strangerOf(strangers[i].file) })
	}
	index := newClueIndex(r.state, strangers)
	candidates, errs := make([][]*ledger.Track, len(strangers)), make([]error, len(strangers))
	r.sideBySide(len(strangers), func(i int, _ *[]byte) { candidates[i], errs[i] = index.candidates(&strangers[i]) })
	var unmatched []*stranger
	for i := range strangers {
		s := &strangers[i]
		isRenamed, err := r.findRenamed(s, candidates[i])
		if err = cmp.Or(err, errs[i]); err != nil && !isRenamed {
			r.fail(s.file, err)
		} else if !isRenamed {
			unmatched = append(unmatched, s)
		}
	}
	var unknown []file
	for _, s := range unmatched {
		if isCopy, err := r.findShortCopy(s, index.named(s.originals)); err != nil {
			r.fail(s.file, err)
		} else if !isCopy {
			unknown = append(unknown, s.file)
		}
	}
	for _, f := range unknown {
		track := r.state.At(f.URI)
		if track != nil && track.IsFile && !r.taken[track.Key] && !r.truncated[track.Key] && !r.findRotated(track) {
			if err := r.allowChanged(f, track); err != nil {
				r.fail(f, err)
				continue
			}
		}
		if !r.isRotationCopy(f) {
			r.found = append(r.found, found{f, nil})
		}
	}
}

// findRenamed looks for a track whose file a stranger is: it has the bytes, there is other evidence, and the file is not where it was.
func (r *planning) findRenamed(s *stranger, candidates []*ledger.Track) (bool, error) {
	// Of files with the same bytes, each should find its own track.
	for _, wanted := range []evidence{proven, assumed} {
		for _, t := range candidates {
			// Part of one record says too little about a file: many begin alike.
			if r.taken[t.Key] || t.End() == 0 && t.File.Identity != s.Identity || s.evidenceFor(t, r.state.Last.Time) != wanted {
				continue
			}
			if stays, err := r.isInPlace(t, s.file); err != nil {
				return false, err
			} else if stays {
				continue
			}
			if same, err := r.matches(s.file, t); err != nil {
				return false, err
			} else if !same {
				continue
			}
			r.place(s.file, t)
			r.found = append(r.found, found{s.file, t})
			if wanted == assumed {
				r.remarks.Moved = append(r.remarks.Moved, source.Move{From: pathOf(t.URI), To: pathOf(s.URI)})
			}
			return true, nil
		}
	}
	return false, nil
}

// isInPlace reports whether a file other than f has a track's URI and its bytes.
func (r *planning) isInPlace(t *ledger.Track, f file) (bool, error) {
	own, exists := r.stat(t.URI)
	if !exists || t.Gone || own.Identity == f.Identity {
		return false, nil
	}
	if isComplete(own, t) {
		return true, nil
	}
	same, err := r.matches(own, t)
	if own.store != nil && errors.As(err, new(*fs.PathError)) {
		return false, err
	}
	return same, nil // what cannot be decoded is not the file
}
