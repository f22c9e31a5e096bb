package jsonscan

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

// agrees checks all that the package says of text against encoding/json.
func agrees(t *testing.T, text []byte) {
	t.Helper()
	f := NewFinder()
	a := f.Root.Key("a")
	first := a.Index(0)
	fault, position := f.Scan(text)
	bare := bytes.TrimPrefix(text, []byte(BOM))
	if fault == TooDeep {
		return
	}
	if want := json.Valid(bare) && utf8.Valid(bare); (fault == None) != want || Valid(bare) != want || position > len(text) {
		t.Fatalf("%q: fault %d at %d, but encoding/json says valid = %v", text, fault, position, want)
	}
	if fault != None {
		return
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, bare); err != nil || !bytes.Equal(AppendCompact(nil, bare), compact.Bytes()) {
		t.Fatalf("%q compacts to %q, not %q", text, AppendCompact(nil, bare), compact.Bytes())
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(bare, &members) == nil && !a.Value.Repeated && !bytes.Equal(a.Value.In(text), members["a"]) {
		t.Fatalf("%q: found a = %q, not %q", text, a.Value.In(text), members["a"])
	}
	var items []json.RawMessage
	if json.Unmarshal(a.Value.In(text), &items) == nil && len(items) > 0 && !bytes.Equal(first.Value.In(text), items[0]) {
		t.Fatalf("%q: found a[0] = %q, not %q", text, first.Value.In(text), items[0])
	}
	var want, again string
	if root := f.Root.Value; root.Kind == String && json.Unmarshal(bare, &want) == nil {
		got, ok := root.Text(text, new([]byte))
		if ok != utf8.Valid(got) || ok && (string(got) != want || json.Unmarshal(AppendQuoted(nil, got), &again) != nil || again != want) {
			t.Fatalf("%q: text %q (%v), not %q", text, got, ok, want)
		}
	}
}

var (
	scalars = []string{"0", "-0.5", "1e9", "12E-3", "true", "false", "null", `""`, `"a"`, `"a long string without escapes"`,
		`"tab\t \"quoted\" \\ \/"`, `"\u00e9\ud83d\ude00"`, `"\ud800"`, `"Zoë 東京 😀"`}
	spaces = []string{"", "", "", " ", "\n\t", "\r\n"}
	noise  = "{}[]:,\"\\0123456789.eE+-tfnu \x00\x1f\x7f\x80\xc3\xed\xf4\xff"
)

func randomValue(r *rand.Rand, depth int) string {
	space := func() string { return spaces[r.IntN(len(spaces))] }
	if depth == 0 || r.IntN(3) == 0 {
		return space() + scalars[r.IntN(len(scalars))] + space()
	}
	parts, isObject := make([]string, r.IntN(4)), r.IntN(2) == 0
	for i := range parts {
		if parts[i] = randomValue(r, depth-1); isObject {
			parts[i] = space() + []string{`"a"`, `"b"`, `"\u0061"`, `""`}[r.IntN(4)] + space() + ":" + parts[i]
		}
	}
	if isObject {
		return "{" + strings.Join(parts, ",") + space() + "}"
	}
	return "[" + strings.Join(parts, ",") + space() + "]"
}

func TestAgreesWithEncodingJSON(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 30_000 {
		text := []byte(randomValue(r, 4))
		agrees(t, text)
		agrees(t, text[:r.IntN(len(text))])
		text[r.IntN(len(text))] = noise[r.IntN(len(noise))]
		agrees(t, text)
	}
}

func FuzzScan(f *testing.F) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 30 {
		f.Add([]byte(randomValue(r, 3)))
	}
	f.Fuzz(agrees)
}

func TestFaults(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for text, want := range map[string]Fault{
		"": Empty, " \r\n": Empty, BOM: Empty, BOM + "{}": None,
		`{"a":1`: CutShort, `{"a":"x`: CutShort, `{} {}`: TrailingText, `{"a":01}`: BadSyntax, `{"a" {`: BadSyntax,
		"{\"b\":\"\xe9\"}": BadEncoding, "\xff{}": BadEncoding,
		nested(MaxDepth): None, nested(MaxDepth + 1): TooDeep, `{"a":` + nested(MaxDepth) + `}`: TooDeep,
	} {
		f := NewFinder()
		f.Root.Key("a").Index(0)
		if got, _ := f.Scan([]byte(text)); got != want {
			t.Errorf("%.40q gives the fault %d, not %d", text, got, want)
		}
	}
}
