package parquet

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

var errOtherValues = errors.New("the values are not those that were written")

// read goes through a column in batches, with gaps of up to mostGap rows. It is errOtherValues only if no batch failed.
func (s *sample) read(source *Source, group, index, mostGap int) (err error) {
	f, want, reader := s.fields[index], s.groups[group][index], source.Reader(group)
	v := column.For(f.Type)
	for first := s.IntN(mostGap + 1); first < want.Len(); first += s.IntN(mostGap + 1) {
		rows := 1 + s.IntN(pick(s.Rand, 1, want.Len()-first))
		if err := reader.Read(index, v, first, rows); err != nil {
			return err
		}
		if v.Kind != column.Constant && v.Len() != rows || !bytes.Equal(spell(v, f, 0, rows), spell(want, f, first, rows)) {
			err = errOtherValues
		}
		first += rows
	}
	return err
}

func (s *sample) checkWithReader(t *testing.T, data []byte) {
	t.Helper()
	source := sourceOf(t, data, s.schema(t))
	for group := range s.groups {
		for i, f := range s.fields {
			for _, mostGap := range []int{0, 5, source.Rows(group)} {
				if err := s.read(source, group, i, mostGap); err != nil {
					t.Fatalf("%s, with gaps of up to %d: %v", f, mostGap, err)
				}
			}
		}
	}
}

func TestBothReadersFindWhatWasWritten(t *testing.T) {
	for seed := range uint64(120) {
		s := newSample(seed, []int{3, 200, 200, 3 * skipStep}[seed%4])
		data, _ := s.write(t)
		s.checkWithReader(t, data)
		s.checkWithArrow(t, data)
	}
}

func TestAPatchedFileIsAsIfWrittenAnew(t *testing.T) {
	for seed := range uint64(150) {
		s := newSample(seed, 300)
		data, _ := s.write(t)
		var summary Summary
		for range 2 { // a copy of a copy has lost no more
			var out bytes.Buffer
			schema := s.schema(t)
			source, w := sourceOf(t, data, schema), NewWriter(schema, sharedCompressor)
			for g, group := range s.groups {
				fresh := make([]*column.Vector, len(group))
				for range s.IntN(3) {
					i := s.IntN(len(group))
					fresh[i] = s.vector(s.fields[i], source.Rows(g))
					group[i] = fresh[i]
				}
				s.appendPages(t, w, fresh, source.Rows(g))
				ok(t, w.Patch(&out, source, g))
			}
			var err error
			summary, err = w.Close(&out)
			ok(t, err)
			data = out.Bytes()
		}
		s.checkWithReader(t, data)
		s.checkWithArrow(t, data)

		anew, want := s.write(t)
		patched, written := footerOf(t, data), footerOf(t, anew)
		if summary.Rows != want.Rows || summary.Size != int64(len(data)) {
			t.Fatalf("seed %d: %d rows in %d bytes are summed up as %d in %d", seed, want.Rows, len(data), summary.Rows, summary.Size)
		}
		isTooLong := map[int]bool{}
		for g, group := range patched.RowGroups {
			for i, c := range group.Columns {
				got, want := c.MetaData, written.RowGroups[g].Columns[i].MetaData
				if got.NumValues != want.NumValues || !reflect.DeepEqual(got.Statistics, want.Statistics) {
					t.Fatalf("seed %d: the statistics are %v, not %v", seed, got.Statistics, want.Statistics)
				}
				if want.Statistics.MaxValue == nil && want.Statistics.GetNullCount() < want.NumValues {
					isTooLong[int(patched.Schema.Column(i).SchemaNode().FieldID())] = true
				}
			}
		}
		for i, got := range summary.Columns {
			want := want.Columns[i]
			if isTooLong[got.ID] && got.Lower == nil && got.Upper == nil {
				want.Lower, want.Upper, want.NaNs = nil, nil, got.NaNs
			}
			want.Size = got.Size
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: the manifest would say %v, not %v", seed, got, want)
			}
		}
	}
}

func footerOf(t *testing.T, data []byte) *metadata.FileMetaData {
	t.Helper()
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	ok(t, err)
	return reader.MetaData()
}

// readAll returns the first trouble with a file. Without its seal it is arrow-go's to read.
func (s *sample) readAll(data []byte, schema *Schema) error {
	file, err := Open(bytes.NewReader(data))
	if err != nil {
		return err
	}
	source := file.As(schema)
	for group := 0; source != nil && group < len(s.groups); group++ {
		for i := range s.fields {
			if err := s.read(source, group, i, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestDamageGivesAnErrorOrTheRightValues(t *testing.T) {
	for seed := range uint64(3) {
		s := newSample(seed, 150)
		data, _ := s.write(t)
		schema := s.schema(t)
		var before, after runtime.MemStats
		for range 30 {
			runtime.ReadMemStats(&before)
			for range 30 {
				damaged, at := slices.Clone(data), s.IntN(len(data))
				if s.IntN(2) == 0 {
					damaged[at] ^= 1 << s.IntN(8)
				} else {
					copy(damaged[at:], bytes.Repeat([]byte{pick[byte](s.Rand, 0, 0x7F, 0xFF)}, 1+s.IntN(5)))
				}
				if err := s.readAll(damaged, schema); errors.Is(err, errOtherValues) {
					t.Fatalf("seed %d, damaged at %d of %d: %v", seed, at, len(data), err)
				}
			}
			runtime.ReadMemStats(&after)
			if after.TotalAlloc-before.TotalAlloc > 200<<20 {
				t.Fatalf("seed %d: 30 files of %d bytes took %d", seed, len(data), after.TotalAlloc-before.TotalAlloc)
			}
		}
		for at := range data {
			for _, cut := range [][]byte{data[:at], data[at+1:]} {
				if _, err := Open(bytes.NewReader(cut)); err == nil {
					t.Fatalf("seed %d: %d bytes of %d pass for a file", seed, len(cut), len(data))
				}
			}
		}
	}
}

func numbers(t *testing.T) (*sample, []byte) {
	t.Helper()
	s := newSample(0, 1)
	s.fields, s.private = []iceberg.NestedField{{ID: 1, Name: "a", Type: types.Int32}, {ID: 2, Name: "b", Type: types.Int32}}, nil
	s.groups = [][]*column.Vector{{{Ints: []int64{1, 2, 3}}, {Ints: []int64{4, 5, 6}}}}
	data, _ := s.write(t)
	return s, data
}

func TestColumnsAreFoundByID(t *testing.T) {
	s, data := numbers(t)
	s.fields = []iceberg.NestedField{{ID: 2, Name: "a", Type: types.Int32}, {ID: 3, Name: "b", Type: types.Int32}}
	s.groups[0] = []*column.Vector{s.groups[0][1], {Ints: make([]int64, 3), Nulls: []bool{true, true, true}}}
	s.checkWithReader(t, data)

	schema := s.schema(t)
	if err := NewWriter(schema, sharedCompressor).Patch(io.Discard, sourceOf(t, data, schema), 0); !errors.Is(err, errNotWhole) {
		t.Errorf("a patch with other columns gives %v", err)
	}
	s.fields[0].Type = types.Int64
	if sourceOf(t, data, s.schema(t)) != nil {
		t.Error("a widened column is read as it was")
	}
}

func TestRowsOutOfStepAreRefused(t *testing.T) {
	s, data := numbers(t)
	schema := s.schema(t)
	source, v := sourceOf(t, data, schema), column.For(types.Int32)
	reader := source.Reader(0)
	ok(t, reader.Read(0, v, 1, 1))
	if reader.Read(0, v, 0, 1) == nil || reader.Read(0, v, 2, 2) == nil {
		t.Error("rows were read before the last, or beyond the end")
	}

	w := NewWriter(schema, sharedCompressor)
	ok(t, w.Append(s.groups[0], []int32{0, 1}))
	ok(t, w.Append([]*column.Vector{s.groups[0][0], nil}, []int32{2}))
	if err := w.Patch(io.Discard, source, 0); !errors.Is(err, errRowsDiffer) {
		t.Errorf("a patch with a short column gives %v", err)
	}
}
