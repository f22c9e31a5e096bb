package parquet

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/batch/column"
)

// pages decodes a chunk in just the encodings that leaf writes. It panics on anything else.
type pages struct {
	*node
	chunk chunk
	file  io.ReaderAt

	in               *bufio.Reader
	compressed, body []byte
	dictionary       [][]byte
	// left counts the page's levels that are still to be read.
	left                     int
	definitions, repetitions runs
	values                   []byte
	hasIndexes               bool
	// bit is the place of the next boolean in values.
	bit int
}

// maxPageBytes is above the page of the largest record that a contract may allow.
const maxPageBytes = 1<<31 - 1

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxPageBytes),
		zstd.WithDecodeAllCapLimit(true)) // else a damaged frame gets as much memory as it asks for
	if err != nil {
		panic(err) // the options are constants
	}
	return decoder
})

func must(err error) {
	if errors.Is(err, io.EOF) {
		panic("its pages end too soon")
	} else if err != nil {
		panic(readError{err})
	}
}

type pageHeader struct{ kind, rawSize, size, count, encoding int }

// header reads the five numbers that begin each header of leaf.page, and passes over the rest.
func (p *pages) header() pageHeader {
	if p.in == nil {
		p.in = p.chunk.reader(p.file)
	}
	var room [8]int
	numbers := room[:0]
	for depth := 1; depth > 0; {
		field, err := p.in.ReadByte()
		must(err)
		switch field & 0xF {
		case 0:
			depth--
		case thriftStruct:
			depth++
		default:
			n, err := binary.ReadVarint(p.in)
			must(err)
			numbers = append(numbers, int(n))
		}
	}
	h := pageHeader{numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]}
	if int64(h.size) > p.chunk.size || int64(h.rawSize) > p.chunk.rawSize ||
		h.count <= 0 || h.encoding != plain && h.encoding != byDictionary {
		panic("a page's header does not fit its chunk")
	}
	return h
}

func (p *pages) decompress(h pageHeader, room []byte) []byte {
	p.compressed = slices.Grow(p.compressed[:0], h.size)[:h.size]
	_, err := io.ReadFull(p.in, p.compressed)
	must(err)
	body, err := decode(p.chunk.codec, p.compressed, slices.Grow(room[:0], h.rawSize+64), h.rawSize) // zstd is faster with room to spare
	if err != nil || len(body) != h.rawSize {
		panic("a page does not decompress")
	}
	return body
}

func decode(kind compress.Compression, compressed, room []byte, rawSize int) ([]byte, error) {
	if kind == compress.Codecs.Zstd {
		return decompressor().DecodeAll(compressed, room)
	}
	codec, err := compress.GetCodec(kind)
	if err != nil {
		return nil, err
	}
	return compress.Decode(codec, room[:rawSize], compressed)
}

// next loads the next page of data. It first passes over whole pages within skip levels, and returns the rest of those.
func (p *pages) next(skip int) int {
	h := p.header()
	for ; h.kind == dictionaryPage || h.count <= skip; h = p.header() {
		if h.kind == dictionaryPage {
			for rest := p.decompress(h, nil); len(rest) > 0; {
				var text []byte
				text, rest = cutSized(rest)
				p.dictionary = append(p.dictionary, text)
			}
			continue
		}
		_, err := p.in.Discard(h.size)
		must(err)
		skip -= h.count
	}
	p.body = p.decompress(h, p.body)
	p.values, p.left, p.bit = slices.Clip(p.body), h.count, 0
	p.repetitions, p.definitions = runs{length: h.count}, runs{length: h.count}
	if p.repeated > 0 {
		p.repetitions.length = 0
		p.repetitions.done, p.values = cutSized(p.values)
	}
	if p.defined > 0 {
		p.definitions.length = 0
		p.definitions.done, p.values = cutSized(p.values)
	}
	if p.hasIndexes = h.encoding == byDictionary; p.hasIndexes {
		groups, size := binary.Uvarint(p.values[1:])
		if p.values = p.values[1+size:]; uint64(len(p.values)) != groups>>1*8 {
			panic("a page has no indexes")
		}
	}
	return skip
}

// checkSpent notices a header that miscounts its page's levels, which would shift all later rows.
func (p *pages) checkSpent() {
	if p.left != 0 || p.definitions.length != 0 || len(p.definitions.done) > 0 {
		panic("a page has more rows than it should")
	}
}

func cutSized(b []byte) (sized, rest []byte) {
	end := 4 + int(binary.LittleEndian.Uint32(b))
	return b[4:end:len(b)], b[end:]
}

// current returns the level of the run in hand, and begins the next run if that is used up.
func (r *runs) current() uint8 {
	if r.length == 0 {
		header, size := binary.Uvarint(r.done)
		r.length, r.level, r.done = int(header>>1), r.done[size], r.done[size+1:]
		if r.length <= 0 {
			panic("a run of levels is empty")
		}
	}
	return r.level
}

func (p *pages) definition() uint8 {
	if p.left == 0 {
		p.checkSpent()
		p.next(0)
	}
	return p.definitions.current()
}

// repetition is 0 at the end of a page, since no row spans two.
func (p *pages) repetition() uint8 {
	if p.left == 0 {
		return 0
	}
	return p.repetitions.current()
}

// advance takes levels, which must all be in the run of definitions in hand.
func (p *pages) advance(n int) {
	p.left, p.definitions.length = p.left-n, p.definitions.length-n
	for n > 0 {
		p.repetitions.current()
		step := min(n, p.repetitions.length)
		p.repetitions.length, n = p.repetitions.length-step, n-step
	}
}

// skip passes over rows of a column that is in no list. It leaves scratch empty.
func (p *pages) skip(scratch *column.Vector, rows int) {
	if rows > 0 && rows >= p.left {
		rows = p.next(rows - p.left)
	}
	for ; rows > 0; rows -= min(rows, skipStep) {
		p.readFlat(scratch, min(rows, skipStep))
		scratch.Reset()
	}
}

func (p *pages) readFlat(v *column.Vector, rows int) {
	for rows > 0 {
		isNull := p.definition() < p.defined
		n := min(rows, p.definitions.length)
		p.advance(n)
		if isNull {
			v.AppendNulls(n)
		} else {
			p.appendValues(v, n)
		}
		rows -= n
	}
}

func (p *pages) appendValues(v *column.Vector, n int) {
	switch {
	case p.hasIndexes:
		for _, index := range p.values[:n] {
			v.AppendBytes(p.dictionary[index])
		}
		p.values = p.values[n:]
	case p.physical == byteArray:
		rest := p.values
		for range n {
			var text []byte
			text, rest = cutSized(rest)
			v.AppendBytes(text)
		}
		p.values = rest
	case p.isBytes:
		for value := range slices.Chunk(p.values[:n*p.width], p.width) {
			v.AppendBytes(value)
		}
		p.values = p.values[n*p.width:]
	case p.physical == boolean:
		for ; n > 0; n, p.bit = n-1, p.bit+1 {
			v.AppendInt(int64(p.values[p.bit/8] >> (p.bit % 8) & 1))
		}
	default:
		appendNumbers(v, p.values[:n*p.width], p.node)
		p.values = p.values[n*p.width:]
	}
}

func appendNumbers(v *column.Vector, plain []byte, n *node) {
	ints := v.Ints
	switch n.physical {
	case int32Type:
		for ; len(plain) >= 4; plain = plain[4:] {
			ints = append(ints, int64(int32(binary.LittleEndian.Uint32(plain))))
		}
	case float:
		for ; len(plain) >= 4; plain = plain[4:] {
			ints = append(ints, widened(plain))
		}
	case fixed:
		for ; len(plain) > 0; plain = plain[n.width:] {
			wide := fixedAt(plain[:n.width])
			ints = append(ints, int64(wide.LowBits()), wide.HighBits())
		}
	default:
		for ; len(plain) >= 8; plain = plain[8:] {
			ints = append(ints, int64(binary.LittleEndian.Uint64(plain)))
		}
	}
	v.Ints = ints
}
