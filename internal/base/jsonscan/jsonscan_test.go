package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// finder lives through all tests, as a parser's does through its records.
var finder = NewFinder()

var (
	placeA, placeA0 = finder.Root.Key("a"), finder.Root.Key("a").Index(0)
	_, _            = finder.Root.Key("b").Key("a").Key(""), finder.Root.Index(1).Key("b")
)

// agrees checks both paths against encoding/json, and against each other.
func agrees(t *testing.T, text []byte) {
	t.Helper()
	defer func(has bool) { hasVectors = has }(hasVectors)
	var found [2][]string
	for i := range found {
		if fault := pathAgrees(t, text); fault == None {
			for _, p := range finder.places {
				found[i] = append(found[i], fmt.Sprint(p.Value, p.Repeated))
			}
			if hasVectors && len(text) < 60 && !finder.accepts(text, int(finder.Root.Value.Start)) {
				t.Fatalf("%q is left to the portable path", text)
			}
		}
		hasVectors = false
	}
	if !slices.Equal(found[0], found[1]) {
		t.Fatalf("%q: the vector path finds %v, and the portable one %v", text, found[0], found[1])
	}
}

func pathAgrees(t *testing.T, text []byte) (fault Fault) {
	t.Helper()
	f, a, first := finder, placeA, placeA0
	fault, position := f.Scan(text)
	bare := bytes.TrimPrefix(text, []byte(BOM))
	if fault == TooDeep {
		return fault
	}
	if want := json.Valid(bare) && utf8.Valid(bare); (fault == None) != want || Valid(bare) != want || position > len(text) {
		t.Fatalf("%q: fault %d at %d, but encoding/json says valid = %v", text, fault, position, want)
	}
	if fault != None {
		return fault
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, bare); err != nil || !bytes.Equal(AppendCompact(nil, bare), compact.Bytes()) {
		t.Fatalf("%q compacts to %q, not %q", text, AppendCompact(nil, bare), compact.Bytes())
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(bare, &members) == nil && !a.Repeated && !bytes.Equal(a.Value.In(text), members["a"]) {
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
	return fault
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
		parts[i] = randomValue(r, depth-1)
		if isObject {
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

// The vector path carries escapes from one block to the next, so each piece of a string is tried at every place in one.
func TestEscapesAgreeAtEveryPlace(t *testing.T) {
	pieces := []string{`\\`, `\"`, `\/`, `\n`, `\u00e9`, `\ud83d\ude00`, "é", "x", "xxxxxxx", `\\\\\"`}
	r := rand.New(rand.NewPCG(3, 3))
	for range 5000 {
		text, usable := []byte(`"`), pieces[:1+r.IntN(len(pieces))]
		for range r.IntN(90) {
			text = append(append(text, "xx"[:r.IntN(3)]...), usable[r.IntN(len(usable))]...)
		}
		text = append(text, '"')
		agrees(t, text)
		text[r.IntN(len(text))] = noise[r.IntN(len(noise))]
		agrees(t, text)
	}
}

// The vector path looks for escapes in keys, and checks UTF-8, only between the first and the last such byte.
func TestRareBytesAreSeenInEveryPlace(t *testing.T) {
	members := []string{`"\u0061":1`, `"a":"\n"`, `"b":"é"`, "\"b\":\"\xa9\"", "\"b\":\"\xc3\"", `"":0`}
	for before := range 2*blockBytes + 1 {
		for _, first := range members {
			for _, second := range members {
				agrees(t, fmt.Appendf(nil, `{%*s%s,%*s%s}`, before, "", first, before%3*blockBytes/2, "", second))
			}
		}
	}
}

func TestEveryByteAgreesInEveryPlace(t *testing.T) {
	sample := []byte(` {"a" :[ -0.5e+10,1E-2, true,false,null, {}],"b":{"a":"\u00aF\t"}} `)
	for i, was := range sample {
		for b := range 256 {
			sample[i] = byte(b)
			agrees(t, sample)
		}
		sample[i] = was
	}
}

func TestWhatTheVectorPathDeclinesIsStillFound(t *testing.T) {
	for _, filler := range []string{
		strings.Repeat(`"k":1,`, maxMembers-1), strings.Repeat(`"k":1,`, maxMembers), `"k":"` + strings.Repeat("x", maxVectorBytes) + `",`,
		`"k":` + strings.Repeat("[", 62) + strings.Repeat("]", 62) + ",", `"k":` + strings.Repeat("[", 63) + strings.Repeat("]", 63) + ",",
	} {
		agrees(t, []byte(`{`+filler+`"a":[7]}`))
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
