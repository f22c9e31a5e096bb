package parquet

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

// Whole tables of every type are read back by other readers in package integration.

var types = iceberg.PrimitiveTypes

func writeOne(t *testing.T, of iceberg.Type, fill func(*column.Vector)) (Summary, error) {
	t.Helper()
	s, err := NewSchema([]iceberg.NestedField{{ID: 1, Name: "c", Type: of, Required: true}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	v, w := column.For(of), NewWriter(s, NewCompressor(Zstd))
	fill(v)
	for row := range v.Len() { // a row group each, so that bounds are merged
		if err := w.Append([]*column.Vector{v}, []int32{int32(row)}); err != nil {
			return Summary{}, err
		}
		if err := w.Flush(io.Discard); err != nil {
			t.Fatal(err)
		}
	}
	return w.Close(io.Discard)
}

func TestRefusesWhatAColumnCannotHold(t *testing.T) {
	for name, c := range map[string]struct {
		of   iceberg.Type
		fill func(*column.Vector)
	}{
		"null":      {types.String, (*column.Vector).AppendNull},
		"19 digits": {iceberg.DecimalTypeOf(18, 2), func(v *column.Vector) { v.AppendInt(1e18) }},
		"21 digits": {iceberg.DecimalTypeOf(20, 2), func(v *column.Vector) { v.AppendWide(6, 0) }},
		"33 bits":   {types.Int32, func(v *column.Vector) { v.AppendInt(-1<<31 - 1) }},
		"a null element": {&iceberg.ListType{ElementID: 2, Element: types.Int32, ElementRequired: true}, func(v *column.Vector) {
			v.Children[0].AppendNull()
			v.EndItems()
		}},
	} {
		if _, err := writeOne(t, c.of, c.fill); err == nil {
			t.Errorf("%s was written as a %s", name, c.of)
		}
	}
}

func TestBounds(t *testing.T) {
	texts := func(all ...string) func(*column.Vector) {
		return func(v *column.Vector) {
			for _, text := range all {
				v.AppendString(text)
			}
		}
	}
	for _, c := range []struct {
		of           iceberg.Type
		fill         func(*column.Vector)
		lower, upper string
	}{
		{types.String, texts("b", "", "é"), "", "é"},
		{types.String, texts(strings.Repeat("é", 200)), strings.Repeat("é", 16), strings.Repeat("é", 15) + "ê"},
		{types.String, texts("a" + strings.Repeat("\U0010FFFF", 20)), "a" + strings.Repeat("\U0010FFFF", 15), "b"},
		{types.Binary, texts("\x01" + strings.Repeat("\xff", 20)), "\x01" + strings.Repeat("\xff", 15), "\x02"},
		{iceberg.DecimalTypeOf(9, 2), func(v *column.Vector) { v.Ints = []int64{128, -129} }, "\xff\x7f", "\x00\x80"},
		{types.Float64, func(v *column.Vector) {
			v.AppendDouble(-1)
			v.AppendDouble(-2)
		}, "\x00\x00\x00\x00\x00\x00\x00\xc0", "\x00\x00\x00\x00\x00\x00\xf0\xbf"},
		{types.Float32, func(v *column.Vector) { v.AppendDouble(math.NaN()); v.AppendDouble(-2) }, "\x00\x00\x00\xc0", "\x00\x00\x00\xc0"},
		{iceberg.FixedTypeOf(2), texts("\x80\x00", "\x7f\xff"), "\x7f\xff", "\x80\x00"},
		{types.Date, func(v *column.Vector) { v.Ints = []int64{1, -1} }, "\xff\xff\xff\xff", "\x01\x00\x00\x00"},
	} {
		summary, err := writeOne(t, c.of, c.fill)
		if err != nil {
			t.Fatal(err)
		}
		got := summary.Columns[0]
		got.Lower, got.Upper = Truncate(c.of, got.Lower, got.Upper, 16)
		if got.Lower == nil || string(got.Lower) != c.lower || string(got.Upper) != c.upper {
			t.Errorf("%s: bounds %q to %q, not %q to %q", c.of, got.Lower, got.Upper, c.lower, c.upper)
		}
	}
}

// BenchmarkWrite compares this writer with arrow-go's column writers at their fastest, on one partition of orders.
func BenchmarkWrite(b *testing.B) {
	fields, vectors, all := benchmarkOrders()
	var out bytes.Buffer
	check := func(err error) { ok(b, err) }
	b.Run("sluice", func(b *testing.B) {
		s, err := NewSchema(fields, nil)
		check(err)
		compressor := NewCompressor(Zstd)
		for b.Loop() {
			out.Reset()
			w := NewWriter(s, compressor)
			for start := 0; start < benchmarkRows; start += 200 {
				check(w.Append(vectors, all[start:start+200]))
			}
			_, err := w.Close(&out)
			check(err)
		}
		b.ReportMetric(float64(out.Len())/benchmarkRows, "B/row")
	})
	b.Run("arrow-go", func(b *testing.B) {
		required := parquet.Repetitions.Required
		root := schema.MustGroup(schema.NewGroupNode("table", required, schema.FieldList{
			schema.NewByteArrayNode("order_id", required, 1), schema.NewByteArrayNode("user_id", required, 2),
			schema.NewInt64Node("total", required, 3), schema.NewInt64Node("time", required, 4),
		}, -1))
		properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd),
			parquet.WithCompressionLevel(1), parquet.WithDictionaryDefault(false))
		texts := make([]parquet.ByteArray, 200)
		for b.Loop() {
			out.Reset()
			w := file.NewParquetWriter(&out, root, file.WithWriterProps(properties))
			group, err := w.AppendBufferedRowGroupChecked()
			check(err)
			for start := 0; start < benchmarkRows; start += 200 {
				for i, v := range vectors {
					c, err := group.Column(i)
					check(err)
					if ints, ok := c.(*file.Int64ColumnChunkWriter); ok {
						_, err = ints.WriteBatch(v.Ints[start:start+200], nil, nil)
					} else {
						for k := range texts {
							texts[k] = v.Bytes(start + k)
						}
						_, err = c.(*file.ByteArrayColumnChunkWriter).WriteBatch(texts, nil, nil)
					}
					check(err)
				}
			}
			check(w.Close())
		}
		b.ReportMetric(float64(out.Len())/benchmarkRows, "B/row")
	})
}

const benchmarkRows = 100_000

func benchmarkOrders() ([]iceberg.NestedField, []*column.Vector, []int32) {
	fields := []iceberg.NestedField{
		{ID: 1, Name: "order_id", Type: types.String, Required: true}, {ID: 2, Name: "user_id", Type: types.String, Required: true},
		{ID: 3, Name: "total", Type: iceberg.DecimalTypeOf(18, 2), Required: true},
		{ID: 4, Name: "time", Type: types.TimestampTz, Required: true},
	}
	r, vectors, all := rand.New(rand.NewPCG(1, 1)), column.ForFields(fields), make([]int32, benchmarkRows)
	for i := range all {
		all[i] = int32(i)
		vectors[0].AppendString(fmt.Sprintf("o-%09d", i*30+r.IntN(30)))
		vectors[1].AppendString(fmt.Sprintf("u-%d", r.IntN(100_000)))
		vectors[2].AppendInt(r.Int64N(50_000))
		vectors[3].AppendInt((1_700_000_000_000 + r.Int64N(86_400_000)) * 1000)
	}
	return fields, vectors, all
}

// BenchmarkRead compares this reader with arrow-go's column readers, on the same orders.
func BenchmarkRead(b *testing.B) {
	const batchRows = 5000
	fields, vectors, all := benchmarkOrders()
	s, err := NewSchema(fields, nil)
	ok(b, err)
	var data bytes.Buffer
	w := NewWriter(s, NewCompressor(Zstd))
	ok(b, w.Append(vectors, all))
	_, err = w.Close(&data)
	ok(b, err)
	b.Run("sluice", func(b *testing.B) {
		for b.Loop() {
			f, err := Open(bytes.NewReader(data.Bytes()))
			ok(b, err)
			r := f.As(s).Reader(0)
			for i, v := range vectors {
				for first := 0; first < benchmarkRows; first += batchRows {
					ok(b, r.Read(i, v, first, batchRows))
				}
			}
		}
	})
	b.Run("arrow-go", func(b *testing.B) {
		ints, texts := make([]int64, batchRows), make([]parquet.ByteArray, batchRows)
		for b.Loop() {
			f, err := file.NewParquetReader(bytes.NewReader(data.Bytes()))
			ok(b, err)
			for i := range fields {
				c, err := f.RowGroup(0).Column(i)
				for err == nil && c.HasNext() {
					if numbers, isInt := c.(*file.Int64ColumnChunkReader); isInt {
						_, _, err = numbers.ReadBatch(batchRows, ints, nil, nil)
					} else {
						_, _, err = c.(*file.ByteArrayColumnChunkReader).ReadBatch(batchRows, texts, nil, nil)
					}
				}
				ok(b, err)
			}
		}
	})
}
