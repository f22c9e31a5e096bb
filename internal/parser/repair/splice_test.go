package repair

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func pick(r *rand.Rand, among ...string) string { return among[r.IntN(len(among))] }

func randomStep(r *rand.Rand) string {
	keys := func() string { return pick(r, ".a", ".a", ".b", ".a.b", ".a.a", ".b.a.b", ".a_long_key_1", ".end") }
	operand := pick(r, keys(), keys(), "0", "12", "null", "false", `""`, `"é, }"`, `"\n"`, "1.50", "007")
	return pick(r,
		"del("+keys()+")", keys()+" = "+operand, keys()+" //= "+operand, keys()+pick(r,
			" *= ", " /= ")+pick(r, "10", "1000", "1000000000000000000", "1"),
		keys()+" |= "+pick(r, ".", "tostring", "tonumber", "tojson", "fromjson", "empty", "(1, 2)", ".b", "[.]", "(. + 1)", "(. / 3)", "sqrt", "floor", "-.", "length",
			"@base64d", "@base64", "(. // 1)", "(.a = 1)", "tonumber?", `(try error catch "x")`, "(def f: 1; f)"))
}

func randomValue(r *rand.Rand, depth int) string {
	if depth == 0 || depth < 3 && r.IntN(2) == 0 || r.IntN(30) == 0 {
		return pick(r, "null", "true", "false", "0", "-0", "7", "-7", "1.50", "1E3", "1e400", "9007199254740993", strings.Repeat("9",
			31), `""`, `"f"`, `"12"`, `"/w=="`,
			`"{\"a\": 1.0}"`, `"\u00e9\\"`, `"},"`, "\"é\x7f\u2028<\"", "[]", `[{"a":1}, 2]`)
	}
	space := func() string { return pick(r, "", "", " ", "\r\n\t") }
	var members []string
	for _, i := range r.Perm(6)[:r.IntN(6)] {
		key := []string{
			pick(r, "a", "a", `\u0061`), "b", "a_long_key_1",
			"a_long_key_2", "end", pick(r, "", "A", `a\"`, `a\u0000`, "c", "c", "c", "a", `\u0062`),
		}[i]
		members = append(members, space()+`"`+key+`"`+space()+":"+space()+randomValue(r, depth-1)+space())
	}
	return "{" + strings.Join(members, ",") + space() + "}"
}

func TestSplicesGiveWhatJQGives(t *testing.T) {
	r, spliced := rand.New(rand.NewPCG(1, 1)), 0
	for range 600 {
		jq := randomStep(r)
		for range r.IntN(3) {
			jq += " | " + randomStep(r)
		}
		quick := compile(t, jq)
		slow := &Program{jq: quick.jq}
		for range 40 {
			payload := []byte(pick(r, "", "", " ", "\ufeff") + randomValue(r, 3) + pick(r, "", "", "", "", "", "\n", "}"))
			want, wantErr := slow.Apply(t.Context(), payload)
			if errors.Is(wantErr, errRepeatedKey) {
				continue // see the next test
			}
			got, err := quick.Apply(t.Context(), payload)
			if _, ok := (&Program{splices: quick.splices}).spliced(t.Context(), payload); ok {
				spliced++
			}
			gotValue, _ := Decode(got)
			wantValue, _ := Decode(want)
			if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(gotValue, wantValue) {
				t.Fatalf("%s on %q gives %q (%v), and jq gives %s (%v)", jq, payload, got, err, want, wantErr)
			}
		}
	}
	if spliced < 3000 {
		t.Errorf("only %d payloads were spliced", spliced)
	}
}

func TestSplicesNeverGuessAtWhatJQRefuses(t *testing.T) {
	for _, c := range []struct{ jq, payload, want string }{
		{".a = 1", `{"a":0,"b":1,"b":2,"c":"\ud800"}`, `{"a":1,"b":1,"b":2,"c":"\ud800"}`},
		{".a = 1", `{"a\ud800":0}`, `{"a":1,"a\ud800":0}`},
		{"del(.a)", `{"a\ud800":0}`, `{"a\ud800":0}`},
		{".a = 1", `{"a":0,"\u0061":2}`, errRepeatedKey.Error()},
		{"del(.a.b)", `{"a":{"b":1},"a":{"b":2}}`, errRepeatedKey.Error()},
		{".c = .a", `{"a":0,"a":2}`, errRepeatedKey.Error()},
		{".a |= .b", `{"a":{"b":1,"b":2}}`, errRepeatedKey.Error()},
		{".a |= .", `{"a":"\ud800"}`, errAmbiguous.Error()},
	} {
		got, err := compile(t, c.jq).Apply(t.Context(), []byte(c.payload))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%s on %s gives %s, not %s", c.jq, c.payload, got, c.want)
		}
	}
}

func TestScalingGivesWhatJQGives(t *testing.T) {
	for _, jq := range []string{
		".a /= 1000", ".a |= . * 1000",
		".a |= if . >= 100 and . < 5000000 then . * 1000 end", ".a |= if . >= 100 and . < 9000000000000000000 then . / 1000 end",
	} {
		quick := compile(t, jq)
		if quick.splices[0].scaling == nil {
			t.Fatalf("%s has no fast path", jq)
		}
		for n := range strings.FieldsSeq(
			`0 -7 5 99 100 1000 1200 1234 4999999 5000000 1700000000123456789 9223372036854775807 99999999999999999999 1.5 1e3 "200" null`) {
			payload := []byte(`{"a":` + n + `}`)
			want, wantErr := (&Program{jq: quick.jq}).Apply(t.Context(), payload)
			if got, err := quick.Apply(t.Context(), payload); (err == nil) != (wantErr == nil) || string(got) != string(want) {
				t.Errorf("%s on %s gives %s (%v), and jq gives %s (%v)", jq, n, got, err, want, wantErr)
			}
		}
	}
}

func randomEdit(r *rand.Rand) string {
	read := func() string {
		return pick(r, ".a", ".b", ".a.b", `."end"`, `.["b"]`, ".a[0]", ".a[.b]", `.a["\(.end)"]`, ".a[]?", "1", `"\(.b)!"`, "[.a, .b]", "{a}", "{x: .end}", "{(.a): 1}",
			".", "length", "keys", "..", "(.a | length)", "(.b // .end)", "(.a == .b)",
			"(.a = 1)", "-.a", "(if .a then .b end)", `has("a")`, "@json")
	}
	return pick(r, randomStep(r), ".a = "+read(), ".c //= "+read(), ".b += "+
		read(), "del("+read()+")", "select("+read()+")", read()+" |= 1",
		". + {b: "+read()+"}", ". + "+read(), ". * {a: {z: 1}}", "if "+read()+
			" then .a = 1 else del(.end) end", "if .b then "+read()+" end",
		read()+" as $v | .end = $v", read())
}

func TestNarrowedInputGivesWhatJQGives(t *testing.T) {
	r, narrowed := rand.New(rand.NewPCG(2, 2)), 0
	for range 1500 {
		jq := randomEdit(r) + pick(r, "", " | "+randomEdit(r))
		quick := compile(t, jq)
		if quick.splices = nil; quick.keys == nil {
			continue
		}
		narrowed++
		for range 20 {
			payload := []byte(pick(r, "", "", " ", "\ufeff") + randomValue(r, 3))
			want, wantErr := (&Program{jq: quick.jq}).Apply(t.Context(), payload)
			got, err := quick.Apply(t.Context(), payload)
			if (err == nil) != (wantErr == nil) || !bytes.Equal(got, want) {
				t.Fatalf("%s on %q gives %q (%v), and jq gives %s (%v)", jq, payload, got, err, want, wantErr)
			}
		}
	}
	if narrowed < 300 {
		t.Errorf("only %d programs were narrowed", narrowed)
	}
}
