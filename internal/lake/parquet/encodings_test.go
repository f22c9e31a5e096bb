package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/batch/column"
)

func TestStrideFramesDecodeToTheirPages(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	var e strideEncoder
	encoded := 0
	for range 1500 {
		stride, head, alphabet := 3+r.IntN([]int{6, 50, maxStride}[r.IntN(3)]), r.IntN([]int{1, 10, 70_000}[r.IntN(3)]), 1+
			r.IntN([]int{2, 10, 256}[r.IntN(3)])
		start := r.IntN(stride)
		end, count := start+r.IntN(stride-start+1), leastValues+r.IntN(1+[]int{1000, 300_000}[r.IntN(2)]/stride)
		body, value := make([]byte, head), make([]byte, stride)
		for i := range value {
			value[i] = byte(r.Uint32())
		}
		for n := range count {
			for i := start; i < end && (n%2 == 0 || stride < 50); i++ {
				value[i] = byte(r.IntN(alphabet))
			}
			body = append(body, value...)
		}
		if r.IntN(4) == 0 { // the last value alone differs somewhere
			body[len(body)-1-r.IntN(stride)]++
		}
		if frame := e.encode(body, head, stride); frame != nil {
			if back, err := decoder.DecodeAll(frame, nil); err != nil || !bytes.Equal(back, body) {
				t.Fatalf("%d values of %d bytes after %d, varying from %d to %d: %v", count, stride, head, start, end, err)
			}
			encoded++
		}
	}
	if encoded < 1000 {
		t.Errorf("only %d pages were encoded", encoded)
	}
}

func TestEachColumnIsCompressedInItsBetterWay(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for name, c := range map[string]struct {
		next        func() int64
		bytesPerRow float64
	}{
		"random amounts":   {func() int64 { return r.Int64N(50_000) }, 2.1},
		"a few wide codes": {func() int64 { return r.Int64N(4) * 0x01_0203_0405 }, 1.5},
	} {
		var page []byte
		for range 8000 {
			page = binary.LittleEndian.AppendUint64(page, uint64(c.next()))
		}
		compressor, last := NewCompressor(Zstd), choice{}
		for n := range 2 { // the trial, and then its choice
			if size := len(compressor.compress(page, 0, 8, &last)); float64(size) > c.bytesPerRow*8000 {
				t.Errorf("%s take %d bytes in page %d", name, size, n)
			}
		}
	}
}

func TestTextsHaveTheirTrueBounds(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 3000 {
		var texts [][]byte
		v, stem := column.For(iceberg.PrimitiveTypes.Binary), bytes.Repeat([]byte{0xFF * byte(r.IntN(2))}, r.IntN(18))
		for range 1 + r.IntN(5) {
			text := slices.Clone(stem)
			for range r.IntN(3) {
				text = append(text, []byte{0, 1, 0xFF}[r.IntN(3)])
			}
			texts = append(texts, text)
			v.AppendBytes(text)
		}
		l := leaf{node: &node{}}
		l.addTexts(v, []int32{0, 1, 2, 3, 4}[:len(texts)])
		if !bytes.Equal(l.chunk.leastText, slices.MinFunc(texts, bytes.Compare)) ||
			!bytes.Equal(l.chunk.mostText, slices.MaxFunc(texts, bytes.Compare)) {
			t.Fatalf("%x have the bounds %x and %x", texts, l.chunk.leastText, l.chunk.mostText)
		}
	}
}

func TestTextsReadBackWhereverTheirDictionaryFillsUp(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 60 {
		s, err := NewSchema([]iceberg.NestedField{{ID: 1, Name: "c", Type: iceberg.PrimitiveTypes.String}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		var want []string
		w := NewWriter(s, NewCompressor(Zstd))
		for range 1 + r.IntN(8) {
			v, kinds, nulls := column.For(iceberg.PrimitiveTypes.String), 1+r.IntN([]int{3, 250, 600}[r.IntN(3)]), r.IntN(3)
			rows := make([]int32, 1+r.IntN([]int{5, 3000}[r.IntN(2)]))
			for i := range rows {
				rows[i] = int32(i)
				if r.IntN(2) < nulls {
					v.AppendNull()
					want = append(want, array.NullValueStr)
				} else {
					want = append(want, strings.TrimPrefix(strconv.Itoa(r.IntN(kinds)), "0"))
					v.AppendString(want[len(want)-1])
				}
			}
			err = w.Append([]*column.Vector{v}, rows)
			if next := r.IntN(5); next == 0 {
				err = errors.Join(err, w.Flush(&out))
			} else if next < 3 {
				w.Shrink()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		_, closeErr := w.Close(&out)
		read, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(out.Bytes()),
			nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		if err = errors.Join(closeErr, err); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, chunk := range read.Column(0).Data().Chunks() {
			for i := range chunk.Len() {
				got = append(got, chunk.ValueStr(i))
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%d texts came back as %d others", len(want), len(got))
		}
	}
}

func TestAStrideFrameKeepsItsFirstBlockWithinTheLimit(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	encoded := 0
	for head := maxBlockBytes - 40; head < maxBlockBytes; head++ {
		body := make([]byte, head)
		for n := range uint64(leastValues) {
			body = binary.LittleEndian.AppendUint64(body, n<<48)
		}
		if frame := new(strideEncoder).encode(body, head, 8); frame != nil {
			if back, err := decoder.DecodeAll(frame, nil); err != nil || !bytes.Equal(back, body) {
				t.Errorf("after %d bytes of levels: %v", head, err)
			}
			encoded++
		}
	}
	if encoded == 0 {
		t.Error("no page was encoded")
	}
}

func TestIndexesCountAsTheTextsThatTheyStandFor(t *testing.T) {
	s, err := NewSchema([]iceberg.NestedField{{ID: 1, Name: "c", Type: iceberg.PrimitiveTypes.String}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	w, texts := NewWriter(s, NewCompressor(Zstd)), column.For(iceberg.PrimitiveTypes.String)
	texts.AppendString(strings.Repeat("x", maxEntryBytes))
	texts.AppendString("")
	rows := append(make([]int32, 999), 1)
	for range 20 {
		if err := w.Append([]*column.Vector{texts}, rows); err != nil {
			t.Fatal(err)
		}
	}
	if l := &w.leaves[0]; l.spelt != 20*(999*maxEntryBytes+4000) || len(l.values)*maxEntryBytes > maxPageSpelt {
		t.Errorf("the indexes count as %d bytes, and %d of them are in no page yet", l.spelt, len(l.values))
	}
}
