package fileio

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// evidence says how sure it is that a file with a track's bytes is that track's file. The bytes alone say nothing,
// since a sender may well write the same event twice.
type evidence int

const (
	unrelated evidence = iota
	// assumed is all that some stores allow. The run names such a move.
	assumed
	proven
)

// stranger is a file that matches no track at its own URI.
type stranger struct {
	file
	// originals are the names that it may have been rotated or unpacked from.
	originals []string
	// born is 0 if the system does not tell.
	born int64
}

func strangerOf(f file) stranger {
	s := stranger{file: f, originals: append(originalNames(nameOf(f.URI)), packedNames(nameOf(f.URI))...)}
	if f.store == nil {
		s.born = birthTime(pathOf(f.URI))
	}
	return s
}

// cameWithItsTime reports whether the file was brought here by a tool that keeps modification times, such as rsync or mv.
func (s *stranger) cameWithItsTime() bool { return s.Stat.ModTime < s.born }

// firstURI returns where a track's file was first met.
func firstURI(t *ledger.Track) string {
	if cut := strings.LastIndexByte(t.Key, '#'); cut >= 0 && strings.Trim(t.Key[cut+1:], "0123456789") == "" {
		return t.Key[:cut]
	}
	return t.Key
}

// isNamedAfter reports whether the name is one that rotation, compression or the end of a copy gives a track's file.
func (s *stranger) isNamedAfter(t *ledger.Track) bool {
	if final, isTemporary := finalName(t.URI); isTemporary && final == s.URI {
		return true
	}
	return slices.Contains(s.originals, nameOf(t.URI)) || slices.Contains(s.originals, nameOf(firstURI(t)))
}

// evidenceFor weighs all but the bytes. No file that was born after lastCommit can have been read.
func (s *stranger) evidenceFor(t *ledger.Track, lastCommit time.Time) evidence {
	then := t.File.Stat
	switch {
	case s.isNamedAfter(t), s.URI == t.URI:
		return proven
	case s.store != nil || objects.IsURI(t.URI): // an object is moved by copying it, which keeps nothing else
		if then == nil || then.Size == s.Stat.Size {
			return assumed
		}
		return unrelated
	case s.Identity == t.File.Identity:
		return s.evidenceOfInode(then, lastCommit)
	case then == nil:
		return unrelated
	case isSameTime(s.Stat.ModTime, then.ModTime) && (s.Stat.Size == then.Size || isCompressedName(s.URI) || isCompressedName(t.URI)):
		// Files that are written within one tick of the clock have the same time too.
		if s.born != 0 && s.born <= then.ChangeTime && deviceOf(s.Identity) == deviceOf(t.File.Identity) && !s.cameWithItsTime() {
			return unrelated
		}
		return proven
	case s.cameWithItsTime() && nameOf(s.URI) == nameOf(t.URI) && s.Stat.Size > then.Size: // it grew, and then went to another disk
		return assumed
	}
	return unrelated
}

// evidenceOfInode tells a renamed file from a new one, which often gets the inode of the file that was deleted last.
func (s *stranger) evidenceOfInode(then *ledger.Stat, lastCommit time.Time) evidence {
	hasChangeTime := then != nil && then.ChangeTime != 0
	switch {
	case then != nil && s.Stat.ModTime == then.ModTime && s.Stat.Size == then.Size:
		return proven
	case s.born == 0 && (then == nil || s.Stat.Size > then.Size):
		return assumed
	case s.born == 0:
		return unrelated
	case then != nil && s.born <= cmp.Or(then.ChangeTime, then.ModTime):
		return proven
	case !hasChangeTime && s.born <= lastCommit.UnixNano():
		return assumed
	}
	return unrelated
}

// isSameTime allows for tools and file systems that keep only microseconds or seconds.
func isSameTime(now, then int64) bool {
	const microsecond, second = int64(time.Microsecond), int64(time.Second)
	return max(now-then, then-now) < microsecond || now == then-then%second
}

func deviceOf(identity string) string {
	device, _, _ := strings.Cut(identity, ":")
	return device
}

// clue is something that a file and a track must share before there can be any evidence. Looking clues up spares
// a comparison of each new file with each track.
type clue struct {
	kind   clueKind
	text   string
	number int64
}

type clueKind int

const (
	byIdentity clueKind = iota
	byName
	bySecond
	byFileSize
	byObjectSize
)

// unknownSize is the size of a track whose file was never read to its end.
const unknownSize = -1

func (s *stranger) clues() []clue {
	clues := []clue{{kind: byName, text: s.URI}, {kind: byObjectSize, number: s.Stat.Size}, {kind: byObjectSize, number: unknownSize}}
	if s.store != nil {
		clues = append(clues, clue{kind: byFileSize, number: s.Stat.Size}, clue{kind: byFileSize, number: unknownSize})
	} else {
		clues = append(clues, clue{kind: byIdentity, text: s.Identity}, clue{kind: bySecond, number: s.Stat.ModTime / 1e9})
	}
	if s.cameWithItsTime() {
		clues = append(clues, clue{kind: byName, text: nameOf(s.URI)})
	}
	for _, name := range s.originals {
		clues = append(clues, clue{kind: byName, text: name})
	}
	return clues
}

func appendClues(clues []clue, t *ledger.Track) []clue {
	final, _ := finalName(t.URI)
	size := clue{kind: byFileSize, number: unknownSize}
	if objects.IsURI(t.URI) {
		size.kind = byObjectSize
	}
	if then := t.File.Stat; then != nil {
		size.number = then.Size
		clues = append(clues, clue{kind: bySecond, number: then.ModTime / 1e9})
	}
	if first := nameOf(firstURI(t)); first != nameOf(t.URI) {
		clues = append(clues, clue{kind: byName, text: first})
	}
	return append(clues, size, clue{kind: byIdentity, text: t.File.Identity},
		clue{kind: byName, text: nameOf(t.URI)}, clue{kind: byName, text: final})
}

// clueIndex has the tracks that share a clue with some strangers.
type clueIndex map[clue]headIndex

func newClueIndex(state *ledger.State, strangers []stranger) clueIndex {
	index := clueIndex{}
	if len(state.Tracks) == 0 {
		return index
	}
	for i := range strangers {
		for _, c := range strangers[i].clues() {
			index[c] = nil
		}
	}
	var clues []clue
	for _, t := range state.Tracks {
		if !t.IsFile {
			continue
		}
		clues = appendClues(clues[:0], t)
		for _, c := range clues {
			if heads, isWanted := index[c]; isWanted {
				index[c] = heads.with(t)
			}
		}
	}
	return index
}

// candidates returns the tracks that share a clue with a stranger and begin as it does, the longest first.
func (index clueIndex) candidates(s *stranger) (tracks []*ledger.Track, err error) {
	var head []byte
	for _, c := range s.clues() {
		if len(index[c]) == 0 {
			continue
		}
		if head == nil {
			if head, err = readHead(s.file); err != nil {
				return nil, err
			}
		}
		tracks = append(tracks, index[c].beginning(head)...)
	}
	slices.SortFunc(tracks, func(a, b *ledger.Track) int { return cmp.Or(cmp.Compare(b.End(), a.End()), cmp.Compare(a.Key, b.Key)) })
	return slices.Compact(tracks), nil
}

// named returns the tracks that have or had one of some names.
func (index clueIndex) named(names []string) (tracks []*ledger.Track) {
	for _, name := range names {
		for _, byCRC := range index[clue{kind: byName, text: name}] {
			for _, alike := range byCRC {
				tracks = append(tracks, alike...)
			}
		}
	}
	return tracks
}

// headIndex finds tracks by the length and checksum of their first bytes.
type headIndex map[int64]map[uint32][]*ledger.Track

func newHeadIndex(state *ledger.State) (index headIndex) {
	for _, t := range state.Tracks {
		index = index.with(t)
	}
	return index
}

// with adds a track to an index, which may be nil.
func (index headIndex) with(t *ledger.Track) headIndex {
	head := t.File.Head
	if head.Length == 0 {
		return index
	}
	if index == nil {
		index = headIndex{}
	}
	if index[head.Length] == nil {
		index[head.Length] = map[uint32][]*ledger.Track{}
	}
	index[head.Length][head.CRC] = append(index[head.Length][head.CRC], t)
	return index
}

// beginning returns the tracks whose files began as some bytes do.
func (index headIndex) beginning(head []byte) (tracks []*ledger.Track) {
	for length, byCRC := range index {
		if length <= int64(len(head)) {
			tracks = append(tracks, byCRC[checksum.Of(head[:length]).CRC]...)
		}
	}
	return tracks
}
