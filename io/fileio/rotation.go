package fileio

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// findRotated looks beside a log for where it was moved to, which its source need not name.
func (r *planning) findRotated(t *ledger.Track) bool {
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
func (r *planning) predecessors(uri string) (tracks []*ledger.Track) {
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
func (r *planning) withRotated(files []file) []file {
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
func (r *planning) passOver(c rotationCopy) {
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
func (r *planning) isRotationCopy(f file) bool {
	folder, name := splitURI(f.URI)
	rotatedFrom := originalNames(name)
	for i, originalName := range append(rotatedFrom, packedNames(name)...) {
		original, isListed := r.listed[folder+originalName]
		if !isListed || r.Framing == framing.Whole || f.Stat.Size == 0 {
			continue
		}
		if i >= len(rotatedFrom) && !r.placed[original.URI] { // of two new files, each would pass for the other's copy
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
func (r *planning) isKnownShortCopy(f file) bool {
	known := r.copies[f.URI]
	if known.copy != f || known.key == "" {
		return false
	}
	r.passOver(known)
	return true
}

// findShortCopy looks for a log of which a stranger has only the start. copytruncate leaves such a copy if
// the log was written and read between the copy and the truncation. All of the copy has landed then.
func (r *planning) findShortCopy(s *stranger, tracks []*ledger.Track) (bool, error) {
	for _, t := range tracks {
		if r.taken[t.Key] || !s.isNamedAfter(t) || t.File.Framing == string(framing.Whole) {
			continue
		}
		likeness, err := compareAsShortCopy(s.file, t)
		if err != nil {
			return false, err
		}
		if likeness == unrelated || likeness == assumed && (r.AllowDoubles || r.Dedupes) {
			continue
		}
		switch stays, err := r.isInPlace(t, s.file); {
		case err != nil:
			return false, err
		case stays:
		case likeness == assumed:
			why := "it begins with the first record of " + pathOf(t.URI) + ", and the ledger cannot tell whether it is a copy of that; "
			return false, &framing.Unreadable{Why: why + "if it is, move it out of the source, and else give --allow-doubles"}
		default:
			r.passOver(rotationCopy{copy: s.file, key: t.Key})
			return true, nil
		}
	}
	return false, nil
}

// compareAsShortCopy weighs whether f ends before a track does, and has the same bytes up to there.
// The first record alone proves nothing, since each file of a log may begin with the same one.
func compareAsShortCopy(f file, t *ledger.Track) (evidence, error) {
	head, err := readHead(f)
	if err != nil {
		return unrelated, err
	}
	var compared int64 // the end of the last bytes that were found equal
	if int64(len(head)) >= t.File.Head.Length {
		if checksum.Of(head[:t.File.Head.Length]) != t.File.Head {
			return unrelated, nil
		}
		compared = t.File.Head.Length
	}
	size, err := decodedSize(f, t.End())
	if err != nil || size >= t.End() {
		return unrelated, err
	}
	const lineEnd = int64(len("\r\n"))
	var firstEnd int64
	for i, sample := range t.File.Samples {
		end := sample.Offset() + sample.Mark().Length
		if end > size || t.File.Framing == string(framing.Container) { // a datum's offset is no position
			continue
		}
		if same, err := holdsAt(f, sample.Offset(), sample.Mark()); err != nil || !same {
			return unrelated, err
		}
		if i == 0 {
			firstEnd = end + lineEnd
		}
		compared = max(compared, end)
	}
	switch {
	case compared == 0:
		return unrelated, nil
	case compared > firstEnd || size <= firstEnd:
		return proven, nil
	}
	return assumed, nil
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
