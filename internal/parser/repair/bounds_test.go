package repair

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/itchyny/gojq"
)

func TestNoSingleStepTakesUnboundedMemory(t *testing.T) {
	defer func(was int) { maxResultBytes = was }(maxResultBytes)
	maxResultBytes = 1 << 20
	const shared = "reduce range(60) as $_ (.; [., .]) | "
	payload := `{"n":500000000,"a":[],"s":"` + strings.Repeat("x", 600_000) + `"}`
	for _, jq := range []string{
		".a[.n] = 1", ".a[500000000] = 1", ".a[.n] |= 1", ".a[.n] += 1", ".a[.n] //= 1",
		".b.c[.n].d = 1", "(.x, .a[.n]) = 1", ".a |= (.[500000000] = 1)",
		".a[60000][60000] = 1", ".a[0:1][.n] = 1", `setpath(["a", .n]; 1)`, "pick(.a[.n])", "fromstream([[.n], 1], [[0]])",
		"setpath([range(5000) | 0]; 1)", `.s as $s | [range(9999)] | join($s)`, `.s as $s | [range(9999) | $s] | join("")`,
		`[[range(9999)], (range(9999) | [])] | transpose`, ".s | explode", `.s | split("")`, `.s / "x"`,
		`.s | [match("."; "g")]`, `.s | [scan("X"; "i")]`, `.s | [splits("x")]`, `.s | gsub("x"; "")`, `.s | [capture("(?<a>.)"; "g")]`,
		shared + "flatten", shared + "@base64", shared + `@html "\(.)"`, shared + `format("json")`,
		"reduce range(60) as $_ ({}; {a: ., b: .}) | . * .",
	} {
		if _, err := compile(t, jq+" | 1").Apply(t.Context(), []byte(payload)); !errors.Is(err, errTooLarge) {
			t.Errorf("%s gives %v", jq, err)
		}
	}
	replace, _ := Repair{Replace: "x", With: "yyy"}.Compile()
	if _, err := replace.Apply(t.Context(), []byte(payload)); !errors.Is(err, errTooLarge) {
		t.Errorf("a replacement gives %v", err)
	}
}

func TestManyStepsAreBoundedInMemory(t *testing.T) {
	defer func(was int64, limit time.Duration) { maxHeapGrowth, timeLimit = was, limit }(maxHeapGrowth, timeLimit)
	maxHeapGrowth, timeLimit = 16<<20, time.Minute
	payload := []byte(`{"s":"` + strings.Repeat("x", 100_000) + `"}`)
	for _, jq := range []string{`[range(1e4) as $_ | .s + "y"] | 1`, `.s as $s | .s[:10000] | gsub("x"; $s) | 1`} {
		if _, err := compile(t, jq).Apply(t.Context(), payload); !errors.Is(err, errTooLarge) {
			t.Errorf("%s gives %v", jq, err)
		}
	}
	if got, err := compile(t, `reduce range(1e3) as $_ (.; .t = .s + "y") | 1`).Apply(t.Context(), payload); string(got) != "1" {
		t.Errorf("garbage counts against the limit: %v", err)
	}
}

func TestGuardsChangeNoResult(t *testing.T) {
	const payload = `{"n":3,"a":[1,[2,{"b":3}]],"s":"a-B-c","w":["x","y z"]}`
	for _, jq := range []string{
		".a[.n] = 1", ".a[-1][0] |= [.]", ".a[0] += 1", ".z[2] //= 5",
		"(.a[0], .q[1]) = (1, 2)", ".a[1:] = [7]", ".a[0] |= empty", `setpath(["a", 4]; 1)`,
		"pick(.a[1][1].b, .s)", "fromstream(tostream)",
		"fromstream(1 | truncate_stream([[0], 1], [[1, 0], 2], [[1, 0]], [[1]]))", "fromstream(1, [] | tostream)",
		`.w | join(", ")`, ".a | flatten, flatten(0)", "[.w, [1]] | transpose",
		".s | explode", `.s | split("-"), split("b"; "i"), splits("-"), . / "-"`,
		`.s | match("b"; "gi").offset, match(["b", "i"]).string, match("c").length`,
		`.s | capture("(?<x>B)"), capture(["(?<x>b)", "i"])`, `.s | scan("[a-z]")`,
		`.s | sub("-"; "+"), gsub("-"; "+"), gsub("(?<x>b)"; .x + "!"; "i"), sub("-"; "1", "2")`,
		`.w | @csv, @tsv, @sh, @json, format("text"), @uri "q=\(.[1])"`,
		`.s | @base64 | ., @base64d`, "{a: {b: 1}} * {a: {c: 2}}",
	} {
		jq = "[" + jq + "]"
		query, err := gojq.Parse(jq)
		if err != nil {
			t.Fatal(err)
		}
		input, _ := Decode([]byte(payload))
		plain, _ := query.Run(input).Next()
		if err, isError := plain.(error); isError {
			t.Fatalf("%s: %v", jq, err)
		}
		want, _ := gojq.Marshal(plain)
		if got, err := compile(t, jq).Apply(t.Context(), []byte(payload)); string(got) != string(want) {
			t.Errorf("%s gives %s and %v, not %s", jq, got, err, want)
		}
	}
}
