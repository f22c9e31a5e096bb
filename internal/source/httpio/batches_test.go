package httpio

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/contract"
)

func TestEverySpellingOfJSONLinesIsSplit(t *testing.T) {
	types := `application/x-ndjson application/ndjson application/jsonl application/x-jsonl application/jsonlines application/x-jsonlines
		application/json_lines application/json-lines application/jsonlines+json application/x-ldjson text/x-ndjson application/vnd.a+x-ndjson`
	for mediaType := range strings.FieldsSeq(types) {
		h, k := newHandler(t, contract.Listen{})
		expect(t, ask(h, "POST", "/", "a\nb\n", "Content-Type: "+mediaType), 200)
		if !slices.Equal(k.payloads(), []string{"a", "b"}) {
			t.Errorf("of %s it kept %q", mediaType, k.payloads())
		}
	}
}

func TestABatchIsSplitWhateverItsTypeSays(t *testing.T) {
	const a, b, pretty = `{"a":"}"}`, `{"b":[{}]}`, "{\n \"a\": [\n  {}\n ]\n}"
	for body, want := range map[string][]string{
		"\x1e" + a + "\n\x1e\x1e" + pretty + "\n":  {a, pretty},
		a + "\n" + b + "\n":                        {a, b},
		a + b:                                      {a, b},
		pretty + "\r\n" + pretty:                   {pretty, pretty},
		"\xef\xbb\xbf[" + a + " , " + b + "]\n":    {a, b},
		"[" + a + ",null," + b + "]":               {a, "null", b},
		"[" + a + ",{\"c\":\"\xff\",x}," + b + "]": {a, "{\"c\":\"\xff\",x}", b},
		a + "\n{\"cut\":\"sho\n" + b:               {a, `{"cut":"sho`, b},
		"junk\n" + a + "\n" + b:                    {"junk", a, b},
		"[ ]":                                      nil,
	} {
		for _, mediaType := range []string{"application/json", "text/plain", "application/json-seq", "application/x-www-form-urlencoded"} {
			h, k := newHandler(t, contract.Listen{})
			expect(t, ask(h, "POST", "/", body, "Content-Type: "+mediaType), 200)
			if !slices.Equal(k.payloads(), want) {
				t.Errorf("of %q as %s it kept %q", body, mediaType, k.payloads())
			}
		}
	}
}

func TestWhatIsNoBatchStaysWhole(t *testing.T) {
	for body, c := range map[string]*contract.Contract{
		" {\"a\":\n[\n{}\n]}\n":       {},
		"{\n \"a\": [\n  {},\n  {}\n": {},
		`{"a":1}}`:                    {},
		`{"a":1} and more`:            {},
		`[{"a":1},{"a":`:              {},
		`[{"a":1} {"a":2}]`:           {},
		`[1,2]`:                       {},
		"\x1f\x8b is no gzip":         {},
		`{}{}`:                        {Format: contract.Avro},
		`[{"a":1},{"a":2}]`:           {Envelope: &contract.Path{}},
	} {
		h, k := handlerOf(t, c)
		expect(t, ask(h, "POST", "/", body), 200)
		if !slices.Equal(k.payloads(), []string{body}) {
			t.Errorf("of %q it kept %q", body, k.payloads())
		}
	}
}

func compressed(t *testing.T, text string, open func(io.Writer) (io.WriteCloser, error)) string {
	t.Helper()
	var out bytes.Buffer
	w, err := open(&out)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot compress", err)
	}
	return out.String()
}

func TestCompressedBodies(t *testing.T) {
	streaming := func(open func(io.Writer) (io.WriteCloser, error)) func(string) string {
		return func(text string) string { return compressed(t, text, open) }
	}
	zstdStream := streaming(func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithWindowSize(1<<23)) })
	zlibStream := streaming(func(w io.Writer) (io.WriteCloser, error) { return zlib.NewWriter(w), nil })
	for name, c := range map[string]struct {
		encoding string
		pack     func(string) string
	}{
		"gzip":            {"identity, GZIP", gzipped},
		"zstd":            {"zstd", zstdStream},
		"zstd in frames":  {"zstd", func(text string) string { return zstdStream(text[:9]) + zstdStream(text[9:]) }},
		"zlib":            {"deflate", zlibStream},
		"bare deflate":    {"deflate", streaming(func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, 1) })},
		"snappy":          {"snappy", func(text string) string { return string(snappy.Encode(nil, []byte(text))) }},
		"framed snappy":   {"snappy", streaming(func(w io.Writer) (io.WriteCloser, error) { return snappy.NewBufferedWriter(w), nil })},
		"undeclared gzip": {"", gzipped},
		"undeclared zstd": {"", zstdStream},
	} {
		for _, limit := range []int{1000, 1_000_000} {
			t.Run(name, func(t *testing.T) {
				h, k := newHandler(t, contract.Listen{MaxBytes: limit})
				full, header := strings.Repeat("0123456789", limit/10), "Content-Encoding: "+c.encoding
				expect(t, ask(h, "POST", "/", c.pack(full), header), 200)
				expect(t, ask(h, "POST", "/", c.pack(full+"x"), header), 413)
				expect(t, ask(h, "POST", "/", c.pack(full+full+full), header), 413)
				if packed := c.pack(full); c.encoding != "" {
					expect(t, ask(h, "POST", "/", packed[:len(packed)-3], header), 400)
				}
				if !slices.Equal(k.payloads(), []string{full}) || h.budget.used != 0 {
					t.Errorf("it kept %.100q, and holds %d bytes", k.payloads(), h.budget.used)
				}
			})
		}
	}
	h, _ := newHandler(t, contract.Listen{})
	expect(t, ask(h, "POST", "/", zlibStream("a")+zlibStream("b"), "Content-Encoding: deflate"), 400)
}

func TestCopiesOfHeadersAreBounded(t *testing.T) {
	c := reading("Long")
	c.Listen.MaxBytes = 1 << 20
	h, k := handlerOf(t, c)
	lines, long := strings.Repeat("{}\n", 2000), strings.Repeat("x", 60_000)
	expect(t, ask(h, "POST", "/", lines, asLines, "Long: "+long), 413)
	expect(t, ask(h, "POST", "/", lines[:3*256], asLines, "Long: "+long), 200)
	expect(t, ask(h, "POST", "/", lines, asLines, "Unread: "+long), 200)
	if len(k.kept) != 2256 {
		t.Errorf("it kept %d records", len(k.kept))
	}
}
