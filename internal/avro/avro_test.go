package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

func mustParse(t testing.TB, text string) *Schema {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

// kind is a type with what makes a value of it: as goavro takes it, and as our JSON should decode.
type kind struct {
	schema, branch string
	value          func() (native, want any)
}

func number(v any) json.Number { return json.Number(fmt.Sprint(v)) }

func randomKind(r *rand.Rand, depth int) kind {
	name := fmt.Sprint("n", r.Uint64())
	text := func() string { return strings.Repeat([]string{"a", "é\"", "\x00\n", "😀"}[r.IntN(4)], r.IntN(4)) }
	scalars := []kind{
		{`"boolean"`, "boolean", func() (any, any) { b := r.IntN(2) == 0; return b, b }},
		{`"int"`, "int", func() (any, any) { n := int32(r.Uint32()) >> r.IntN(32); return n, number(n) }},
		{`"long"`, "long", func() (any, any) { n := int64(r.Uint64()) >> r.IntN(64); return n, number(n) }},
		{`"float"`, "float", func() (any, any) { f := float32(r.IntN(9999)-999) / 10; return f, number(f) }},
		{`"double"`, "double", func() (any, any) { f := 1 + r.Float64(); return f, number(f) }},
		{`"string"`, "string", func() (any, any) { s := text(); return s, s }},
		{`"bytes"`, "bytes", func() (any, any) { return []byte{0, 255}, "AP8=" }},
		{`{"type":"fixed","size":2,"name":"` + name + `"}`, name, func() (any, any) { return []byte{0, 255}, "AP8=" }},
		{`{"type":"enum","symbols":["A","B"],"name":"` + name + `"}`, name, func() (any, any) {
			s := string(rune('A' + r.IntN(2)))
			return s, s
		}},
		{`{"type":"long","logicalType":"timestamp-micros"}`, "long.timestamp-micros", func() (any, any) {
			at := time.UnixMicro(r.Int64N(4e15) - 1e15).UTC()
			return at, at.Format(time.RFC3339Nano)
		}},
		{`{"type":"int","logicalType":"date"}`, "int.date", func() (any, any) {
			day := time.Unix((r.Int64N(40_000)-10_000)*86_400, 0).UTC()
			return day, day.Format(time.DateOnly)
		}},
		{`{"type":"bytes","logicalType":"decimal","precision":38,"scale":4}`, "bytes.decimal", func() (any, any) {
			unscaled := new(big.Int).Mul(big.NewInt(int64(r.Uint64())>>r.IntN(64)), big.NewInt(1+r.Int64N(1<<r.IntN(40))))
			d := new(big.Rat).SetFrac(unscaled, big.NewInt(10_000))
			return d, number(d.FloatString(4))
		}},
	}
	if depth == 0 || r.IntN(3) == 0 {
		return scalars[r.IntN(len(scalars))]
	}
	a, b := randomKind(r, depth-1), randomKind(r, depth-1)
	switch r.IntN(3) {
	case 0:
		return kind{`{"type":"array","items":` + a.schema + "}", "array", func() (any, any) {
			natives, wants := make([]any, r.IntN(3)), []any{}
			for i := range natives {
				native, want := a.value()
				natives[i], wants = native, append(wants, want)
			}
			return natives, wants
		}}
	case 1:
		return kind{`{"type":"map","values":` + a.schema + "}", "map", func() (any, any) {
			natives, wants := map[string]any{}, map[string]any{}
			for range r.IntN(3) {
				key := text()
				natives[key], wants[key] = a.value()
			}
			return natives, wants
		}}
	}
	return kind{fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"a","type":%s},{"name":"b","type":["null",%s]}]}`,
		name, a.schema, b.schema), name, func() (any, any) {
		natives, wants := map[string]any{"b": nil}, map[string]any{"b": nil}
		natives["a"], wants["a"] = a.value()
		if r.IntN(3) > 0 {
			native, want := b.value()
			natives["b"], wants["b"] = goavro.Union(b.branch, native), want
		}
		return natives, wants
	}}
}

func TestAgreesWithGoavro(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 1500 {
		k := randomKind(r, 4)
		codec, err := goavro.NewCodec(k.schema)
		if err != nil {
			t.Fatal(err)
		}
		schema := mustParse(t, k.schema)
		native, want := k.value()
		datum, err := codec.BinaryFromNative(nil, native)
		if err != nil {
			t.Fatal(err)
		}
		text, fault := schema.AppendJSON(nil, datum)
		decoder, got := json.NewDecoder(bytes.NewReader(text)), any(nil)
		decoder.UseNumber()
		if fault != nil || decoder.Decode(&got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\n got %s (%v)\nwant %v", k.schema, text, fault, want)
		}
		skipper := newSkipper(datum)
		skipper.skip(schema.root, 0)
		if skipper.fault != nil || skipper.at != len(datum) {
			t.Fatalf("%s: skipped %d bytes of %d (%v)", k.schema, skipper.at, len(datum), skipper.fault)
		}
		for _, wrong := range [][]byte{datum[:r.IntN(len(datum))], append(datum, 0)} {
			if _, fault := schema.AppendJSON(nil, wrong); fault == nil {
				t.Fatalf("%s: took %x, where %x is whole", k.schema, wrong, datum)
			}
		}
	}
}

func newSkipper(datum []byte) *decoder { return &decoder{data: datum, limit: growthFloor} }

const everything = `{"type":"record","name":"r","fields":[
	{"name":"next","type":["null","r"]}, {"name":"nulls","type":{"type":"array","items":"null"}},
	{"name":"m","type":{"type":"map","values":["string","double",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}]}},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}}, {"name":"on","type":"boolean","default":"not a boolean"}]}`

func TestFingerprintIsThatOfTheCanonicalForm(t *testing.T) {
	const canonical = `{"name":"n.r","type":"record","fields":[{"name":"a","type":["null","long","n.r"]},` +
		`{"name":"b","type":{"type":"map","values":{"name":"n.e","type":"enum","symbols":["A","B"]}}},` +
		`{"name":"c","type":{"type":"array","items":{"name":"n.f","type":"fixed","size":4}}},{"name":"d","type":"n.e"}]}`
	const written = `{"type":"record","name":"r","namespace":"n","doc":"x","fields":[
		{"name":"a","type":["null",{"type":"long","logicalType":"timestamp-millis"},"r"],"default":null},
		{"name":"b","type":{"type":"map","values":{"type":"enum","name":"e","symbols":["A","B"]}}},
		{"name":"c","type":{"type":"array","items":{"type":"fixed","name":"f","size":4,"logicalType":"decimal","precision":5}}},{"name":"d","type":"e"}]}`
	codec, err := goavro.NewCodec(canonical)
	if got := mustParse(t, written).Fingerprint; err != nil || got != codec.Rabin {
		t.Errorf("%x is not goavro's (%v)", got, err)
	}
}

func TestLogicalTypes(t *testing.T) {
	long := func(n int64) string { return string(binary.AppendVarint(nil, n)) }
	for _, c := range [][3]string{
		{`{"type":"long","logicalType":"timestamp-millis"}`, long(-1), `"1969-12-31T23:59:59.999Z"`},
		{`{"type":"long","logicalType":"timestamp-nanos"}`, long(1), `"1970-01-01T00:00:00.000000001Z"`},
		{`{"type":"long","logicalType":"local-timestamp-micros"}`, long(1), `"1970-01-01T00:00:00.000001"`},
		{`{"type":"int","logicalType":"time-millis"}`, long(1500), `1500`},
		{`{"type":"long","logicalType":"made-up"}`, long(7), `7`},
		{`{"type":"fixed","name":"f","size":2,"logicalType":"decimal","precision":4,"scale":3}`, "\xff\xfb", `-0.005`},
		{
			`{"type":"fixed","name":"f","size":16,"logicalType":"uuid"}`,
			strings.Repeat("\x11", 16), `"11111111-1111-1111-1111-111111111111"`,
		},
		{
			`{"type":"fixed","name":"f","size":12,"logicalType":"duration"}`,
			"\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00", `{"months":1,"days":2,"milliseconds":3}`,
		},
		{`"float"`, "\x00\x00\x80\x4e", `1073741824`},
		{`"double"`, "\x00\x00\x00\x00\x00\x00\xf8\x7f", `"NaN"`},
		{`{"type":"array","items":"int"}`, long(-2) + long(2) + long(1) + long(2) + long(0), `[1,2]`},
		{`"string"`, long(1) + "\xff", "a string is not UTF-8, before byte 2"},
		{`"int"`, long(1 << 31), "not a valid Avro int before byte 5"},
		{`"boolean"`, "\x02", "not a valid Avro boolean before byte 1"},
	} {
		got, fault := mustParse(t, c[0]).AppendJSON(nil, []byte(c[1]))
		if fault != nil {
			got = []byte(fault.Message)
		}
		if string(got) != c[2] {
			t.Errorf("%s gives %s, not %s", c[0], got, c[2])
		}
	}
}

// staysSmall decodes any bytes, and checks what that allocates: the JSON's limit, with room for its growing.
func staysSmall(t *testing.T, schema *Schema, data []byte) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	text, fault := schema.AppendJSON(nil, data)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(7*(growthFactor*len(data)+growthFloor)) {
		t.Fatalf("%d bytes made it allocate %d", len(data), allocated)
	}
	if fault == nil && !jsonscan.Valid(text) && !bytes.Contains(text, []byte(strings.Repeat(`{"next":`, 990))) {
		t.Fatalf("%x gives %s", data, text)
	}
}

// narrowsTruly checks that a narrowed schema takes nothing that the whole one refuses, and gives a key the same value.
func narrowsTruly(t *testing.T, schema *Schema, data []byte) (isTaken bool) {
	t.Helper()
	narrowed, fault := schema.Narrowed([]string{"at"}).AppendJSON(nil, data)
	if fault != nil {
		return false
	}
	whole, fault := schema.AppendJSON(nil, data)
	if member := narrowed[1 : len(narrowed)-1]; fault != nil || !bytes.Contains(whole[bytes.LastIndex(whole, []byte(`"at":`)):], member) {
		t.Fatalf("%x gives %s when narrowed, and else %s, %v", data, narrowed, whole, fault)
	}
	return true
}

func TestANarrowedSchemaAgreesWithTheWhole(t *testing.T) {
	schema, r, taken := mustParse(t, everything), rand.New(rand.NewPCG(1, 1)), 0
	for range 20_000 {
		data := []byte("\x00\x04\x00\x02\x02k\x04\x02\x7f\x00\x08\x01")
		for range r.IntN(3) {
			data[r.IntN(len(data))] = byte(r.IntN(1 << r.IntN(9)))
		}
		if narrowsTruly(t, schema, data) {
			taken++
		}
	}
	if taken < 5000 || taken > 19_000 {
		t.Errorf("%d datums were taken", taken)
	}
}

func TestNoLengthIsTakenOnTrust(t *testing.T) {
	schema, huge := mustParse(t, everything), binary.AppendVarint(nil, 1<<40)
	for _, start := range []string{"\x00", "\x00\x00", "\x00\x00\x02", "\x00\x00\x02\x00\x04", strings.Repeat("\x02", 5000)} {
		data := append([]byte(start), huge...)
		if _, fault := schema.AppendJSON(nil, data); fault == nil {
			t.Errorf("%.40x was taken", data)
		}
		staysSmall(t, schema, data)
	}
}

func FuzzDatum(f *testing.F) {
	schema := mustParse(f, everything)
	container := &Container{Sync: bytes.Repeat([]byte{7}, syncBytes), schema: schema}
	f.Add([]byte("\x00\x04\x00\x02\x02k\x04\x02\x7f\x00\x08\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		staysSmall(t, schema, data)
		narrowsTruly(t, schema, data)
		_, _ = ParseHeader(append([]byte(Magic), data...))
		for _, container.inflate = range codecs {
			raw := append(append(binary.AppendVarint([]byte{2}, int64(len(data))), data...), container.Sync...)
			if block, _ := container.ReadBlock(raw); block.Size != len(raw) {
				t.Fatalf("a block of %d bytes has the size %d", len(raw), block.Size)
			}
		}
	})
}
