package parquet

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

// sample is a table of random types and values, in row groups.
type sample struct {
	*rand.Rand
	fields  []iceberg.NestedField
	private []string
	groups  [][]*column.Vector
	lastID  int
}

func newSample(seed uint64, mostRows int) *sample {
	s := &sample{Rand: rand.New(rand.NewPCG(seed, 1))}
	for range 2 + s.IntN(5) {
		s.fields = append(s.fields, s.field(3))
	}
	s.private = []string{s.fields[0].Name}[:s.IntN(2)]
	for range 1 + s.IntN(3) {
		rows, group := 1+s.IntN(mostRows), []*column.Vector{}
		for _, f := range s.fields {
			group = append(group, s.vector(f, rows))
		}
		s.groups = append(s.groups, group)
	}
	return s
}

func (s *sample) field(depth int) iceberg.NestedField {
	s.lastID++
	f := iceberg.NestedField{ID: s.lastID, Name: "c" + strconv.Itoa(s.lastID), Required: s.IntN(3) == 0}
	switch kind := s.IntN(8); {
	case depth == 0 || kind > 2:
		f.Type = pick[iceberg.Type](s.Rand, types.Bool, types.Int32, types.Int64, types.Float64, types.Date, types.Timestamp, types.TimestampTz, types.String, types.String,
			types.String, types.Binary, iceberg.DecimalTypeOf(9, 2), iceberg.DecimalTypeOf(18, 0),
			iceberg.DecimalTypeOf(22, 4), iceberg.DecimalTypeOf(38, 9))
	case kind == 0:
		f.Type = &iceberg.StructType{FieldList: []iceberg.NestedField{s.field(depth - 1), s.field(depth - 1)}}
	case kind == 1:
		item := s.field(depth - 1)
		f.Type = &iceberg.ListType{ElementID: item.ID, Element: item.Type, ElementRequired: item.Required}
	default:
		key, item := s.field(0), s.field(depth-1)
		f.Type = &iceberg.MapType{
			KeyID: key.ID, KeyType: types.String, ValueID: item.ID, ValueType: item.Type, ValueRequired: item.Required,
		}
	}
	return f
}

// style makes a chunk all null or all the same, fit for a dictionary or too varied, and its texts too long for bounds.
type style struct {
	nulls, kinds, items int
	stem                string
}

func (s *sample) vector(f iceberg.NestedField, rows int) *column.Vector {
	v := column.For(f.Type)
	how := style{
		pick(s.Rand, 0, 0, 1, 5, 10), pick(s.Rand, 1, 3, 300, math.MaxInt32),
		pick(s.Rand, 1, 3, 3), pick(s.Rand, "", "", "é", strings.Repeat("x", keptBytes-2)),
	}
	for range rows {
		s.appendValue(v, f, &how)
	}
	return v
}

func (s *sample) appendValue(v *column.Vector, f iceberg.NestedField, how *style) {
	n := int64(s.IntN(how.kinds) - how.kinds/2)
	nested, _ := f.Type.(iceberg.NestedType)
	appendChildren := func() {
		for i, child := range nested.Fields() {
			s.appendValue(v.Children[i], child, how)
		}
	}
	switch {
	case !f.Required && s.IntN(10) < how.nulls:
		v.AppendNull()
	case v.Kind == column.Struct:
		appendChildren()
	case v.Kind == column.Repeated:
		for range s.IntN(how.items) {
			appendChildren()
		}
		v.EndItems()
	case v.Kind == column.Bytes:
		v.AppendString(how.stem + strings.TrimPrefix(strconv.FormatInt(n, 10), "0"))
	case v.Kind == column.Wide:
		v.AppendWide(n%100, uint64(n)*0x9E3779B97F4A7C15)
	case f.Type.Equals(types.Bool):
		v.AppendInt(n & 1)
	case f.Type.Equals(types.Float64):
		v.AppendDouble(float64(n) / 7)
	default:
		if _, width := physicalOf(f.Type); width == 8 {
			v.AppendInt(n << 25)
		} else {
			v.AppendInt(n % 1e6)
		}
	}
}

func (s *sample) schema(t *testing.T) *Schema {
	t.Helper()
	schema, err := NewSchema(s.fields, s.private)
	ok(t, err)
	return schema
}

// appendPages appends rows in steps of any size, some of which end a page.
func (s *sample) appendPages(t *testing.T, w *Writer, vectors []*column.Vector, rows int) {
	t.Helper()
	for row := 0; row < rows; {
		var step []int32
		for end := min(rows, row+1+s.IntN(rows/2+1)); row < end; row++ {
			step = append(step, int32(row))
		}
		ok(t, w.Append(vectors, step))
		if s.IntN(2) == 0 {
			w.Shrink()
		}
	}
}

func (s *sample) write(t *testing.T) ([]byte, Summary) {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(s.schema(t), sharedCompressor)
	for _, group := range s.groups {
		s.appendPages(t, w, group, group[0].Len())
		ok(t, w.Flush(&out))
	}
	summary, err := w.Close(&out)
	ok(t, err)
	return out.Bytes(), summary
}

var sharedCompressor = NewCompressor(Zstd)

func sourceOf(t *testing.T, data []byte, schema *Schema) *Source {
	t.Helper()
	file, err := Open(bytes.NewReader(data))
	ok(t, err)
	return file.As(schema)
}

// spell gives a stretch of rows as JSON.
func spell(v *column.Vector, f iceberg.NestedField, first, rows int) (text []byte) {
	for row := first; row < first+rows; row++ {
		text = append(v.AppendJSON(text, f.Type, row), '\n')
	}
	return text
}

// checkWithArrow fails unless arrow-go finds the sample's values in a file.
func (s *sample) checkWithArrow(t *testing.T, data []byte) {
	t.Helper()
	table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	ok(t, err)
	defer table.Release()
	for i, f := range s.fields {
		got, want := column.For(f.Type), []byte{}
		for _, chunk := range table.Column(i).Data().Chunks() {
			for row := range chunk.Len() {
				appendArrow(got, chunk, row)
			}
		}
		for _, group := range s.groups {
			want = append(want, spell(group[i], f, 0, group[i].Len())...)
		}
		if !bytes.Equal(spell(got, f, 0, got.Len()), want) {
			t.Fatalf("arrow-go finds other values in %s", f)
		}
	}
}

func appendArrow(v *column.Vector, from arrow.Array, row int) {
	if from.IsNull(row) {
		v.AppendNull()
		return
	}
	switch a := from.(type) {
	case *array.Struct:
		for i, child := range v.Children {
			appendArrow(child, a.Field(i), row)
		}
	case array.ListLike:
		for item, end := a.ValueOffsets(row); item < end; item++ {
			if m, isMap := a.(*array.Map); isMap {
				appendArrow(v.Children[0], m.Keys(), int(item))
				appendArrow(v.Children[1], m.Items(), int(item))
			} else {
				appendArrow(v.Children[0], a.ListValues(), int(item))
			}
		}
		v.EndItems()
	case *array.Decimal128:
		if v.Kind == column.Wide {
			v.AppendWide(a.Value(row).HighBits(), a.Value(row).LowBits())
		} else {
			v.AppendInt(int64(a.Value(row).LowBits()))
		}
	case *array.String:
		v.AppendString(a.Value(row))
	case *array.Binary:
		v.AppendBytes(a.Value(row))
	case *array.Boolean:
		v.AppendBool(a.Value(row))
	case *array.Float64:
		v.AppendDouble(a.Value(row))
	case *array.Int32:
		v.AppendInt(int64(a.Value(row)))
	case *array.Date32:
		v.AppendInt(int64(a.Value(row)))
	case *array.Timestamp:
		v.AppendInt(int64(a.Value(row)))
	case *array.Int64:
		v.AppendInt(a.Value(row))
	}
}
