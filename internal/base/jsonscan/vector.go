package jsonscan

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// The vector path only ever accepts. It declines all that is not valid, and
// what is very long, deep or wide; the portable path then gives the verdict.
const (
	maxVectorBytes = 1 << 20
	maxMembers     = 1024
	blockBytes     = 64
)

// stretch goes from the first byte of a kind to after the last. If there is none, it ends at 0.
type stretch struct{ start, end int32 }

// member is where scanValue found a member of the outermost object. A key has its quotes.
type member struct{ keyStart, keyEnd, start, end int32 }

// vectorScan is a Finder's memory for the vector path.
type vectorScan struct {
	// text is a copy with zeros after it, at which every loop stops.
	text []byte
	// stops has a bit for each byte at which the reading of a string must look.
	stops                  []uint64
	backslashes, highBytes stretch
	members                []member
}

// accepts is Scan for valid text. If it is false, nothing is known.
func (f *Finder) accepts(data []byte, start int) bool {
	v, blocks := &f.vector, len(data)/blockBytes+1
	if len(v.stops) <= blocks {
		v.text, v.stops, v.members = make([]byte, (2*blocks+1)*blockBytes), make([]uint64, 2*blocks+1), make([]member, maxMembers)
	}
	*(*[blockBytes]byte)(v.text[copy(v.text, data):]) = [blockBytes]byte{}
	markStops(&v.text[0], blocks, &v.stops[0], &v.backslashes, &v.highBytes)
	f.forget()
	end := f.findIn(data, start, f.Root)
	return end >= 0 && SkipSpace(data, end) == len(data) && (v.highBytes.end == 0 || utf8.Valid(data[v.highBytes.start:v.highBytes.end]))
}

// findIn scans the value at data[i], and sets the places at and below p. It returns the value's end, or -1.
func (f *Finder) findIn(data []byte, i int, p *Place) int {
	v := &f.vector
	end, count := scanValue(&v.text[0], &v.stops[0], i, &v.members[0], len(v.members))
	if end < 0 {
		return end
	}
	p.Value = v.valueAt(data, int32(i), int32(end))
	if p.Value.Kind == Array && len(p.items) > 0 {
		return f.array(data, i, p, 1)
	}
	if p.nKeys == 0 {
		return end
	}
	members := v.members[:count]
	if !f.NotesOthers {
		members = v.candidates(p, count)
	}
	for _, m := range members {
		key := v.text[m.keyStart+1 : m.keyEnd-1]
		if v.backslashes.overlaps(m.keyStart, m.keyEnd) != 0 && bytes.IndexByte(key, '\\') >= 0 {
			f.key, _ = AppendUnescaped(f.key[:0], key)
			key = f.key
		}
		switch child := p.childBy(key, headOf(key)); {
		case child == nil:
			f.HasOthers = f.HasOthers || f.NotesOthers && data[m.start] != 'n'
		case child.Value.Kind == Absent:
			child.Value = v.valueAt(data, m.start, m.end)
		default:
			child.Repeated = true
		}
	}
	for _, child := range p.branches {
		if child.Value.Kind >= Array && f.findIn(data, int(child.Value.Start), child) < 0 {
			return -1
		}
	}
	return end
}

// candidates keeps those of the members whose keys may be p's, or may have an escape. It takes
// no branch on a key, which the processor would mispredict whenever keys change their order.
// That gains 3% on shuffled keys, and 5% on events with 40 unread keys.
func (v *vectorScan) candidates(p *Place, count int) []member {
	members, text, backslashes, kept := v.members[:count], v.text, v.backslashes, 0
	for i := range members {
		m := &members[i]
		isKept := int(p.mayHave[hint(int(m.keyEnd-m.keyStart)-2, text[m.keyStart+1], text[m.keyEnd-2])]) | backslashes.overlaps(m.keyStart,
			m.keyEnd)
		members[kept] = *m
		kept += isKept
	}
	return members[:kept]
}

// hint is a hash of a key that takes no branch. The bytes of an empty one are its quotes.
func hint(length int, first, last byte) uint8 { return uint8(length)*9 + first*5 + last }

// overlaps is 1 or 0, since a bool would become a branch.
func (s stretch) overlaps(start, end int32) int {
	return int(uint32((start-s.end)&(s.start-end)) >> 31)
}

func (v *vectorScan) valueAt(data []byte, start, end int32) Value {
	kind := kindByFirstByte[data[start]]
	return Value{Start: start, End: end, Kind: kind, Escaped: v.backslashes.overlaps(start, end) != 0 &&
		kind == String && bytes.IndexByte(data[start:end], '\\') >= 0}
}

// keptBytes has, for each set of eight bits, the positions of those that are set.
var keptBytes = func() (table [256][8]byte) {
	for set := range table {
		for bit, n := 0, 0; bit < 8; bit++ {
			if set>>bit&1 == 1 {
				table[set][n], n = byte(bit), n+1
			}
		}
	}
	return table
}()

// unescapeBlock is the least that appendUnquoted works on.
const unescapeBlock = 32

// appendUnquoted undoes escapes for as long as they are those of JSON within JSON: \" and \\ and \/.
func appendUnquoted(out, content []byte) (_, rest []byte) {
	out = slices.Grow(out, len(content)+unescapeBlock+8)
	read, written := dropBackslashes(&out[:cap(out)][len(out)], &content[0], len(content), &keptBytes)
	out, content = out[:len(out)+written], content[read:]
	if len(content) >= unescapeBlock {
		return out, content
	}
	var last [unescapeBlock]byte // what is left over, made up to a block
	padding := len(last) - copy(last[:], content)
	if read, written = dropBackslashes(&out[:cap(out)][len(out)], &last[0], len(last), &keptBytes); read > 0 {
		return out[:len(out)+written-padding], nil
	}
	return out, content
}
