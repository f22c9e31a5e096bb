package jsonscan

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"
)

// Kind is the kind of a JSON value.
type Kind uint8

// The kinds. Absent marks a place that the text does not have.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

var kindNames = [...]string{"nothing", "null", "a boolean", "a number", "a string", "an array", "an object"}

func (k Kind) String() string { return kindNames[k] }

var kindByFirstByte = func() (kinds [256]Kind) {
	for _, c := range "-0123456789" {
		kinds[c] = Number
	}
	kinds['n'], kinds['t'], kinds['f'], kinds['"'], kinds['['], kinds['{'] = Null, Bool, Bool, String, Array, Object
	return kinds
}()

// Value locates a value in the text that was scanned. With a fifth field, Go would no longer keep it in registers.
type Value struct {
	Start, End int32
	Kind       Kind
	// Escaped is set for a string that holds a backslash.
	Escaped bool
}

// In returns the value's JSON text.
func (v Value) In(data []byte) []byte { return data[v.Start:v.End] }

// Place is a node in the tree of paths that a Finder looks for.
type Place struct {
	// Value is what the last scan found here.
	Value Value
	// Repeated is set if the value's key stands again in the same object.
	Repeated bool

	key   string
	head  uint64
	index int
	keys  []*Place // an open-addressed table, its size a power of two
	nKeys int
	// mayHave has a 1 at the hint of each key.
	mayHave [256]uint8
	items   []*Place
	// branches are the keys that have places below them.
	branches []*Place
	parent   *Place
	finder   *Finder
}

// Finder checks JSON text and, in the same pass, finds the values at a set of
// places. It is not safe for concurrent use.
type Finder struct {
	Root *Place
	// With NotesOthers, a scan sets HasOthers if it passes a key or position that has no place beside some that have, and is not null.
	NotesOthers, HasOthers bool

	places []*Place
	key    []byte
	vector vectorScan
}

// NewFinder returns a Finder that knows only the root.
func NewFinder() *Finder {
	f := &Finder{}
	f.Root = f.newPlace()
	return f
}

func (f *Finder) newPlace() *Place {
	f.places = append(f.places, &Place{finder: f})
	return f.places[len(f.places)-1]
}

func (p *Place) newChild() *Place {
	if up := p.parent; up != nil && p.nKeys+len(p.items) == 0 && !slices.Contains(up.items, p) {
		up.branches = append(up.branches, p)
	}
	child := p.finder.newPlace()
	child.parent = p
	return child
}

// Key returns the place of a key below p, adding it if it is new.
func (p *Place) Key(key string) *Place {
	if child := p.child([]byte(key)); child != nil {
		return child
	}
	child := p.newChild()
	child.key, child.head = key, headOf([]byte(key))
	quoted := `"` + key + `"`
	p.mayHave[hint(len(key), quoted[1], quoted[len(key)])] = 1
	children := []*Place{child}
	p.nKeys++
	if 4*p.nKeys > len(p.keys) {
		children = append(children, p.keys...)
		p.keys = make([]*Place, max(32, 2*len(p.keys)))
	}
	for _, c := range children {
		if c == nil {
			continue
		}
		slot := hashKey(c.head, len(c.key))
		for p.keys[slot&(len(p.keys)-1)] != nil {
			slot++
		}
		p.keys[slot&(len(p.keys)-1)] = c
	}
	return child
}

// HasKeys reports whether there is the place of a key below p.
func (p *Place) HasKeys() bool { return p.nKeys > 0 }

// Len counts the places, each of which a scan must clear.
func (f *Finder) Len() int { return len(f.places) }

// Index returns the place of an array position below p, adding it if it is new.
func (p *Place) Index(index int) *Place {
	child := p.item(index)
	if child == nil {
		child = p.newChild()
		child.index = index
		p.items = append(p.items, child)
	}
	return child
}

// headOf returns a key's first 8 bytes, which for most keys are all that is compared.
func headOf(key []byte) uint64 {
	if cap(key) >= 8 {
		return binary.LittleEndian.Uint64(key[:8]) &^ (^uint64(0) << uint(8*len(key)))
	}
	var head [8]byte
	copy(head[:], key)
	return binary.LittleEndian.Uint64(head[:])
}

func hashKey(head uint64, length int) int {
	return int((head + uint64(length)) * 0x9E3779B97F4A7C15 >> 48)
}

func (p *Place) child(key []byte) *Place {
	if len(p.keys) == 0 {
		return nil
	}
	return p.childBy(key, headOf(key))
}

func (p *Place) childBy(key []byte, head uint64) *Place {
	for slot := hashKey(head, len(key)); ; slot++ {
		if c := p.keys[slot&(len(p.keys)-1)]; c == nil ||
			c.head == head && len(c.key) == len(key) && (len(key) <= 8 || c.key == string(key)) {
			return c
		}
	}
}

func (p *Place) item(index int) *Place {
	for _, c := range p.items {
		if c.index == index {
			return c
		}
	}
	return nil
}

// Fault says why text is not one JSON value.
type Fault uint8

// The faults.
const (
	None Fault = iota
	Empty
	BadEncoding
	TooDeep
	CutShort
	TrailingText
	BadSyntax
)

// BOM is the byte order mark of UTF-8.
const BOM = "\xef\xbb\xbf"

// Scan checks that data is one JSON value, after an optional BOM, and sets the
// Value of every place. A fault comes with its position.
func (f *Finder) Scan(data []byte) (fault Fault, position int) {
	start := 0
	if at(data, 0) == BOM[0] && bytes.HasPrefix(data, []byte(BOM)) {
		start = len(BOM)
	}
	start = SkipSpace(data, start)
	if hasVectors && len(data) <= maxVectorBytes && f.accepts(data, start) {
		return None, 0
	}
	end := f.ScanAt(data, start)
	if end >= 0 {
		if end = SkipSpace(data, end); end == len(data) {
			return None, 0
		}
	}
	position = max(end, ^end)
	switch {
	case start == len(data):
		return Empty, 0
	case !utf8.Valid(data):
		return BadEncoding, firstInvalid(data)
	case end >= 0:
		return TrailingText, position
	case position >= len(data):
		return CutShort, len(data)
	case (data[position] == '[' || data[position] == '{') && depthAt(data, start, position) == MaxDepth:
		return TooDeep, position
	}
	return BadSyntax, position
}

// ScanAt scans the one value that begins at data[i] and returns where it ends,
// or a negative number if it is not valid.
func (f *Finder) ScanAt(data []byte, i int) int {
	f.forget()
	return f.value(data, i, f.Root, 0)
}

func (f *Finder) forget() {
	f.HasOthers = false
	for _, p := range f.places {
		p.Value, p.Repeated = Value{}, false
	}
}

func (f *Finder) value(data []byte, i int, p *Place, depth int) (end int) {
	first, escaped := at(data, i), false
	switch {
	case first == '"':
		end, escaped = skipString(data, i)
	case first == '{' && p.nKeys > 0 && depth < MaxDepth:
		end = f.object(data, i, p, depth+1)
	case first == '[' && len(p.items) > 0 && depth < MaxDepth:
		end = f.array(data, i, p, depth+1)
	default:
		end = skipValue(data, i, depth)
	}
	p.Value = Value{Start: int32(i), End: int32(end), Kind: kindByFirstByte[first], Escaped: escaped}
	return end
}

func (f *Finder) object(data []byte, i int, p *Place, depth int) int {
	if i = SkipSpace(data, i+1); at(data, i) == '}' {
		return i + 1
	}
	for {
		if at(data, i) != '"' {
			return ^i
		}
		end, escaped := skipString(data, i)
		if end < 0 {
			return end
		}
		key := data[i+1 : end-1]
		if escaped {
			f.key, _ = AppendUnescaped(f.key[:0], key)
			key = f.key
		}
		if i = SkipSpace(data, end); at(data, i) != ':' {
			return ^i
		}
		i = SkipSpace(data, i+1)
		if child := p.child(key); child != nil && child.Value.Kind == Absent {
			i = f.value(data, i, child, depth)
		} else {
			if child != nil {
				child.Repeated = true
			} else if f.NotesOthers && at(data, i) != 'n' {
				f.HasOthers = true
			}
			i = skipValue(data, i, depth)
		}
		if i < 0 {
			return i
		}
		if i = SkipSpace(data, i); at(data, i) != ',' {
			return closing(data, i, '}')
		}
		i = SkipSpace(data, i+1)
	}
}

func (f *Finder) array(data []byte, i int, p *Place, depth int) int {
	if i = SkipSpace(data, i+1); at(data, i) == ']' {
		return i + 1
	}
	for index := 0; ; index++ {
		if child := p.item(index); child != nil {
			i = f.value(data, i, child, depth)
		} else {
			f.HasOthers = f.HasOthers || f.NotesOthers && at(data, i) != 'n'
			i = skipValue(data, i, depth)
		}
		if i < 0 {
			return i
		}
		if i = SkipSpace(data, i); at(data, i) != ',' {
			return closing(data, i, ']')
		}
		i = SkipSpace(data, i+1)
	}
}

func firstInvalid(data []byte) (i int) {
	for i < len(data) {
		r, size := utf8.DecodeRune(data[i:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		i += size
	}
	return i
}

// depthAt counts the brackets that are open at end, in text that is valid up to there.
func depthAt(data []byte, i, end int) (depth int) {
	for ; i < end; i++ {
		switch data[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			after, _ := skipString(data, i)
			i = max(after, ^after) - 1
		}
	}
	return depth
}
