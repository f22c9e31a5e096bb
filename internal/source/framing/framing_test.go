package framing

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

func TestSniff(t *testing.T) {
	const good = `{"a":1}` + "\n"
	for text, want := range map[string]string{
		"":                                       "lines",
		good + good:                              "lines",
		`{"a":` + "\n" + good:                    "lines",
		`{"a":"x` + "\n" + good + good:           "lines",
		"{\n" + good + good:                      "lines",
		"[INFO] started\n" + good:                "lines",
		"[1,2]\n" + good:                         "lines",
		`[{"a":1},` + "\n" + good + good:         "lines",
		`{"a":1}{"a":2}` + "\n" + good + good:    "lines",
		"id,name\n" + good + good:                "lines",
		"not json\n":                             "lines",
		`{"a":1,"b":` + "\n" + `{"a":2,"b":`:     "lines",
		`[{"a":1},{"a":2}]`:                      "array",
		"[\n" + `{"a":1},` + "\n" + good + "]\n": "array",
		"[\n" + good + "]":                       "array",
		"[\n  {\n    \"a\": oops\n  }\n]":        "array",
		"[]":                                     "array",
		`{"a":1}{"a":2}`:                         "stream",
		`{"a":1}` + "\r" + `{"a":2}` + "\r":      "stream",
		"{\n  \"a\": 1\n}\n{\n  \"a\": 2\n}\n":   "stream",
		"{\n  \"a\": oops\n}\n{\n  \"a\": 2\n}":  "stream",
		good + "{\n  \"a\": 2\n}\n":              "stream",
		"{\"a\": 1,\n \"b\": 2}\n":               "stream",
		"id,name\n1,a\n2,b\n":                    "CSV",
		"Report\n\nid;name\n1;a\n2;b\n":          "CSV",
		"id\tname\n1\ta\n":                       "CSV",
		"PAR1\x15\x04":                           "Parquet",
		"PK\x03\x04\x14":                         "zip",
		"<?xml version=\"1.0\"?>\n<a/>":          "XML",
		"{\x00\"\x00a\x00":                       "UTF-16",
	} {
		framing, err := Sniff([]byte(text), true)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && string(framing) != want {
			t.Errorf("%q is taken for %s (%v), not %s", text, framing, err, want)
		}
	}
}

// cutAll returns an input's records. It checks that each stands at its offset, and that the checksums cover what was read.
func cutAll(t *testing.T, data []byte, input io.Reader, options Options) (records []string, r *Reader) {
	t.Helper()
	r = NewReader(input, options)
	var b batch.Records
	for done := false; !done; b.Next() {
		var err error
		if done, err = r.Fill(&b); err != nil {
			t.Fatal(err)
		}
		for _, item := range b.Items {
			record := b.Payload(item)
			if item.Detail != 0 && b.Details[item.Detail-1].Oversize != nil {
				if record, err = os.ReadFile(b.Details[item.Detail-1].Oversize.Ref); err != nil || len(record) <= options.Limit {
					t.Fatalf("a record of %d bytes was spilled: %v", len(record), err)
				}
			} else if len(record) > options.Limit {
				t.Fatalf("a record of %d bytes was held in memory", len(record))
			}
			if !bytes.HasPrefix(data[item.Offset:], record) {
				t.Fatalf("%.80q is not at offset %d of %.80q", record, item.Offset, data)
			}
			records = append(records, string(record))
		}
	}
	if r.Body != checksum.Of(data[:r.End]) || r.Edge != checksum.Of(data[r.End-r.Edge.Length:r.End]) ||
		r.Tail != nil && *r.Tail != checksum.Of(data[r.End:]) {
		t.Fatalf("the checksums do not cover %.80q up to %d", data, r.End)
	}
	return records, r
}

func TestCut(t *testing.T) {
	for _, c := range []struct {
		framing Framing
		text    string
		want    []string
		isCut   bool
	}{
		{Lines, "\xef\xbb\xbfa\r\n\r\n \t\n b \n", []string{"a", " b "}, false},
		{Lines, "a\n{}", []string{"a", "{}"}, false},
		{Lines, "a\n{\"b\":\r", []string{"a", `{"b":`}, true},
		{Lines, "12", []string{"12"}, true},
		{Array, `[{"a":"]"}, 12,"x" ,[3],null]`, []string{`{"a":"]"}`, "12", `"x"`, "[3]", "null"}, false},
		{Array, "[\n{\"a\":\"x},\n{\"a\":2}\n]", []string{`{"a":"x},`, `{"a":2}`}, false},
		{Array, `[{"a":1},{"a"`, []string{`{"a":1}`, `{"a"`}, true},
		{Stream, `{"a":"\"}"}{"b":[{}]} [1] 2 some text` + "\n", []string{`{"a":"\"}"}`, `{"b":[{}]}`, "[1]", "2", "some text"}, false},
		{Stream, "{\n \"a\": 1,\n{\n \"a\": 2\n}\n", []string{"{\n \"a\": 1,", "{\n \"a\": 2\n}"}, false},
		{Stream, "{\n\"a\": [\n{\n},\n{}]\n}", []string{"{\n\"a\": [\n{\n},\n{}]\n}"}, false},
		{Whole, "", []string{""}, true},
		{Whole, " {}\n", []string{" {}\n"}, false},
	} {
		for _, input := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			got, r := cutAll(t, []byte(c.text), input, Options{Framing: c.framing, Limit: 100})
			if !slices.Equal(got, c.want) || (r.Tail != nil) != c.isCut {
				t.Errorf("%s of %q: %q, cut short %v; want %q, %v", c.framing, c.text, got, r.Tail != nil, c.want, c.isCut)
			}
		}
	}
}

// unsyncedFS keeps a test with many spills quick.
type unsyncedFS struct{ lake.LocalFS }

func (unsyncedFS) Create(name string) (lake.FileWriter, error) { return os.Create(name) }

// sameInAnyPieces checks that neither the size of reads nor the size limit changes the records, and that no text is lost.
func sameInAnyPieces(t *testing.T, data []byte) {
	t.Helper()
	spill := Spill{Storage: unsyncedFS{}, Folder: t.TempDir()}
	for _, framing := range []Framing{Lines, Array, Stream, Whole} {
		whole, _ := cutAll(t, data, bytes.NewReader(data), Options{Framing: framing, Limit: len(data)})
		pieces, _ := cutAll(t, data, iotest.OneByteReader(bytes.NewReader(data)), Options{Framing: framing, Limit: len(data), Live: true})
		if !slices.Equal(whole, pieces) {
			t.Fatalf("%s of %q: %q at once, but %q byte by byte", framing, data, whole, pieces)
		}
		limited, _ := cutAll(t, data, iotest.OneByteReader(bytes.NewReader(data)), Options{Framing: framing, Limit: 12, Spill: spill})
		text := func(records ...string) string {
			return strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "", ",", "", "[",
				"", "]", "", "\xef", "", "\xbb", "", "\xbf", "").Replace(strings.Join(records, ""))
		}
		if text(whole...) != text(string(data)) || text(limited...) != text(string(data)) {
			t.Fatalf("%s of %q loses text: %q, and with a limit %q", framing, data, whole, limited)
		}
	}
}

func TestRecordsDoNotDependOnReads(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	pieces := []string{`{"a":1}`, `{"b":"x\"y"}`, "{", "}", "[", "]", ",", "\n", "\r\n", " ", `"`, "12", "text", "\xef\xbb\xbf", "\xef"}
	for range 400 {
		var data []byte
		for range r.IntN(20) {
			data = append(data, pieces[r.IntN(len(pieces))]...)
		}
		sameInAnyPieces(t, data)
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("[{\"a\":\"x\\\"\"},\r\n 12, {\n\"b\":[]}]\n{\"a\""))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Sniff(data, len(data)%2 == 0)
		sameInAnyPieces(t, data)
	})
}

func TestRecordsAcrossBatches(t *testing.T) {
	var want []string
	for _, size := range []int{10, 700_000, 700_000, 5_000_000, 10, 2_000_000, 2_000_001} {
		want = append(want, strings.Repeat("x", size))
	}
	data := []byte(strings.Join(want, "\r\n") + "\r\n")
	options := Options{Framing: Lines, Limit: 2_000_000, Spill: Spill{Storage: unsyncedFS{}, Folder: t.TempDir()}}
	if got, _ := cutAll(t, data, bytes.NewReader(data), options); !slices.Equal(got, want) {
		t.Errorf("got %d records that differ from the %d written", len(got), len(want))
	}
}

func TestUTF16KeepsHalfAPairInvalid(t *testing.T) {
	decoded, err := Decode(iotest.OneByteReader(strings.NewReader("\xff\xfea\x00\x3d\xd8\x00\xde\x00\xd8b\x00")), Auto)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(decoded); err != nil || string(got) != "\ufeffa😀\xed\xa0\x80b" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheStartOfAGzipIsCutOff(t *testing.T) {
	for _, start := range []string{"\x1f", "\x1f\x8b", "\x1f\x8b\x08\x00\x00", "\x28\xb5", "\x28\xb5\x2f\xfd"} {
		if _, err := Decode(strings.NewReader(start), Auto); !errors.As(err, new(*Unreadable)) ||
			!strings.Contains(err.Error(), "cut off") {
			t.Errorf("%q gives %v", start, err)
		}
	}
}

// Rows and messages are the same in any pieces, and a split falls between two of them.
func FuzzRows(f *testing.F) {
	f.Add([]byte("a,\"b\n\"\"\",c\r\n5\" d,e\n\n\x01x\x00\x02yz"), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, least uint8) {
		for _, framing := range []Framing{Rows, Delimited} {
			options := Options{Framing: framing, Limit: len(data), RowsHeader: &Header{Separator: ","}}
			cut := func(data []byte, input io.Reader) []string {
				records, _ := cutAll(t, data, input, options)
				return records
			}
			whole := cut(data, bytes.NewReader(data))
			if pieces := cut(data, iotest.OneByteReader(bytes.NewReader(data))); !slices.Equal(whole, pieces) {
				t.Fatalf("%s of %q: %q at once, but %q byte by byte", framing, data, whole, pieces)
			}
			end, err := EndAfter(bytes.NewReader(data), options, int64(least))
			if end < 0 || bytes.Contains(data, []byte(jsonscan.BOM)) {
				continue
			}
			first, second := data[:end], data[end:]
			if halves := append(cut(first, bytes.NewReader(first)), cut(second, bytes.NewReader(second))...); err != nil ||
				!slices.Equal(whole, halves) {
				t.Fatalf("%s of %q: %q at once, but %q if split at %d (%v)", framing, data, whole, halves, end, err)
			}
		}
	})
}
