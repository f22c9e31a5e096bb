package fileio

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/sluice/sluice/internal/checksum"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/ledger"
)

// findRotated looks beside a log for where it was moved to, which its source need not name.
func (r *round) findRotated(t *ledger.Track) bool {
	if t.File.Head.Length == 0 {
		return false
	}
	heads := headIndex(nil).with(t)
	var related []*stranger
	for _, f := range siblings(t.URI) {
		if _, isListed := r.listed[f.URI]; isListed || r.placed[f.URI] {
			continue
		}
		if other := r.state.At(f.URI); other != nil && isComplete(f, other) {
			continue
		}
		if known := r.copies[f.URI]; known.copy == f && known.key == t.Key {
			r.passOver(known)
			return true
		}
		s := strangerOf(f)
		if s.evidenceFor(t, r.state.Last.Time) == unrelated {
			continue
		}
		head, _ := readHead(f) // one that cannot be read is not the log
		if isRenamed, _ := r.findRenamed(&s, heads.beginning(head)); isRenamed {
			return true
		}
		related = append(related, &s)
	}
	return slices.ContainsFunc(related, func(s *stranger) bool {
		isCopy, _ := r.findShortCopy(s, []*ledger.Track{t})
		return isCopy
	})
}

// predecessorsKept is how many earlier files of a log are still read when the source names only the log.
const predecessorsKept = 3

// predecessors returns the tracks of the files that had a URI before the one that has it now.
func (r *round) predecessors(uri string) (tracks []*ledger.Track) {
	if t := r.state.At(uri); t != nil && t.Key == uri && r.state.Tracks[uri+"#2"] == nil { // as for most files
		return nil
	}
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

// rotationCopy is a file that rotation made, and that has nothing of its own. Either its original is a listed file,
// or it is a short copy of the track with a key.
type rotationCopy struct {
	copy, original file
	key            string
}

// passOver leaves a copy out of this plan. The next plan looks at it again, since its original may be gone by then.
func (r *round) passOver(c rotationCopy) {
	r.copies[c.copy.URI] = c
	r.again = append(r.again, c.copy.URI)
	r.remarks.Copies = append(r.remarks.Copies, pathOf(c.copy.URI))
	if c.key != "" {
		r.truncated[c.key] = true
	}
}

// isRotationCopy reports whether f is named and filled as a copy of a listed
// file, such as app.log.1.gz beside app.log.1. Rotation makes such a copy just
// before it deletes or empties the original; until then the original counts.
func (r *round) isRotationCopy(f file) bool {
	folder, name := splitURI(f.URI)
	for _, originalName := range originalNames(name) {
		original, isListed := r.listed[folder+originalName]
		if !isListed || r.Framing == framing.Whole || f.Stat.Size == 0 {
			continue
		}
		pair := rotationCopy{copy: f, original: original}
		if r.copies[f.URI] != pair {
			switch isStart, err := isStartOf(f, original); {
			case errors.Is(err, errStale), isOutage(err):
				r.fail(f, err) // it may be a copy all the same
				return true
			case !isStart:
				continue
			}
		}
		r.passOver(pair)
		return true
	}
	delete(r.copies, f.URI)
	return false
}

func isOutage(err error) bool {
	return err != nil && !errors.As(err, new(*framing.Unreadable)) && fault.ClassOf(err) == fault.Outage
}

// isKnownShortCopy passes over a file that an earlier plan found to be a short copy.
func (r *round) isKnownShortCopy(f file) bool {
	known := r.copies[f.URI]
	if known.copy != f || known.key == "" {
		return false
	}
	r.passOver(known)
	return true
}

// findShortCopy looks for a log of which a stranger has only the start. copytruncate leaves such a copy if
// the log was written and read between the copy and the truncation. All of the copy has landed then.
func (r *round) findShortCopy(s *stranger, tracks []*ledger.Track) (bool, error) {
	for _, t := range tracks {
		if r.taken[t.Key] || !s.isNamedAfter(t) || t.File.Framing == string(framing.Whole) {
			continue
		}
		if _, exists := r.stat(t.URI); !exists {
			continue
		}
		if isShort, err := isShortCopy(s.file, t); err != nil {
			return false, err
		} else if !isShort {
			continue
		}
		if stays, err := r.isInPlace(t, s.file); err != nil {
			return false, err
		} else if !stays {
			r.passOver(rotationCopy{copy: s.file, key: t.Key})
			return true, nil
		}
	}
	return false, nil
}

// isShortCopy reports whether f ends before a track does, and agrees with all that the ledger knows of the bytes up to there.
func isShortCopy(f file, t *ledger.Track) (bool, error) {
	head, err := readHead(f)
	if err != nil {
		return false, err
	}
	isCompared := int64(len(head)) >= t.File.Head.Length
	if isCompared && checksum.Of(head[:t.File.Head.Length]) != t.File.Head {
		return false, nil
	}
	size, err := decodedSize(f, t.End())
	if err != nil || size >= t.End() {
		return false, err
	}
	for _, sample := range t.File.Samples {
		if sample.Offset()+sample.Mark().Length > size || t.File.Framing == string(framing.Container) { // a datum's offset is no position
			continue
		}
		if same, err := holdsAt(f, sample.Offset(), sample.Mark()); err != nil || !same {
			return false, err
		}
		isCompared = true
	}
	return isCompared, nil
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
