package repair

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestApply(t *testing.T) {
	t.Setenv("SECRET", "x")
	for _, c := range []struct {
		repair        Repair
		payload, want string
	}{
		{
			Repair{JQ: ".n *= 1000"},
			`{"n":9007199254740993,"d":9999999999999999.990,"e":1e400}`, `{"n":9007199254740993000,"d":9999999999999999.990,"e":1e400}`,
		},
		{
			Repair{JQ: ".n *= 2"},
			`{"n":9007199254740993,"d":9999999999999999.990,"e":1e400,"z":-0.0}`,
			`{"d":9999999999999999.990,"e":1e400,"n":18014398509481986,"z":-0.0}`,
		},
		{Repair{Replace: `(\d),(\d)`, With: "${1}.$2", JQ: ".b = .a"}, `{"a":1,50}`, `{"b":1.50,"a":1.50}`},
		{Repair{Replace: "x", With: ""}, "\xffx", "\xff"},
		{Repair{JQ: "{e: env.SECRET}"}, "{}", `{"e":null}`},
		{Repair{JQ: `.a /= 100 | .b |= (sub(","; ".") | tonumber) | .c = .c * 1.1 + 0.1`},
			`{"a":1234567890123456789,"b":"9999999999999999,99","c":3}`,
			`{"a":12345678901234567.89,"b":9999999999999999.99,"c":3.4}`},
		{Repair{JQ: `.s += "b" | .l -= [1] | .n += 1 | .t = ([.l[] * 0.1] | add) | .p = ("a,b" / ",") | .q = (7 / 2 | floor)`},
			`{"s":"a","l":[1,2,3]}`,
			`{"l":[2,3],"n":1,"p":["a","b"],"q":3,"s":"ab","t":0.5}`},
		{Repair{JQ: ".a |= round"}, `{"a":12345678901234567.89}`, errRounded.Error()},
		{Repair{JQ: ".a / 0"}, `{"a":1}`, errFailed.Error()},
		{Repair{JQ: "."}, `{"a":1,"a":999}`, errRepeatedKey.Error()},
		{Repair{JQ: "."}, `{"a":1,"a":1}`, `{"a":1}`},
		{Repair{JQ: "."}, "{", errNotJSON.Error()},
		{Repair{JQ: "."}, "\"\xff\"", errNotJSON.Error()},
		{Repair{JQ: "."}, `"\ud800"`, errAmbiguous.Error()},
		{Repair{JQ: "empty"}, "{}", errNoValue.Error()},
		{Repair{JQ: "repeat(.)"}, "{}", errSeveralValues.Error()},
		{Repair{JQ: ".mail + 1"}, `{"mail":"jo@example.com"}`, errFailed.Error() + " (cannot add: string)"},
		{Repair{JQ: "error(.mail)"}, `{"mail":"jo@example.com"}`, errFailed.Error()},
		{Repair{JQ: "[$ENV, env]"}, "{}", "[{},{}]"},
		{Repair{JQ: "[(1, 2) + (10, 20)]"}, "{}", "[11,12,21,22]"},
		{Repair{JQ: "add(.[])"}, "[0.1,0.2]", "0.3"},
		{Repair{JQ: `add`}, `["a",null,"b"]`, `"ab"`},
		{
			Repair{JQ: "[1234567.123456789012, -.10000000000000000001, . / 1e18, 1.5, [7][0.0]]"},
			"1234567890123456789", "[1234567.123456789012,-0.10000000000000000001,1.234567890123456789,1.5,7]",
		},
		{
			Repair{JQ: "map(tonumber)"},
			`["00123456789012345.678","+0.12345678901234567891","-007","000",".50","5.",3]`,
			"[123456789012345.678,0.12345678901234567891,-7,0,0.50,5,3]",
		},
		{Repair{JQ: `map(try tonumber catch "no")`}, `["",".","0x10","1_0","1,5","-"]`, `["no","no","no","no","no","no"]`},
		{Repair{JQ: "floor / 1000"}, "1700000000123456789.5", errRounded.Error()},
		{Repair{JQ: "floor | tostring"}, "1700000000123456789.5", errRounded.Error()},
		{Repair{JQ: `"\(floor)"`}, "1700000000123456789.5", errRounded.Error()},
		{Repair{JQ: ". * 1"}, "1e-99999", errRounded.Error()},
		{Repair{JQ: `[tostring, tojson, "\(.)", ("a" | tostring, tojson)]`}, "1.10", `["1.10","1.10","1.10","a","\"a\""]`},
		{Repair{JQ: ".a |= @base64d"}, `{"a":"/w=="}`, errNotText.Error()},
		{Repair{JQ: "{(@base64d): 1}"}, `"/w=="`, errNotText.Error()},

		{Repair{JQ: ".a |= fromjson"}, `{"a":"[9999999999999999.990, 1e400]"}`, `{"a":[9999999999999999.990,1e400]}`},
		{Repair{JQ: "fromjson"}, `"{\"a\":1,\"a\":2}"`, errRepeatedKey.Error()},
		{Repair{JQ: "fromjson"}, `"\"\\ud800\""`, errAmbiguous.Error()},
		{Repair{JQ: "fromjson"}, `"1 2"`, errFailed.Error()},
		{Repair{JQ: "fromjson"}, "1", errFailed.Error() + " (fromjson cannot be applied to: number)"},

		{
			Repair{JQ: `map(parse_time("%d.%m.%Y %H:%M:%S"))`},
			`["31.12.2024 23:59:58.123456","31.02.2024 00:00:00","",null,1.50]`,
			`["2024-12-31T23:59:58.123456","31.02.2024 00:00:00","",null,1.50]`,
		},
		{
			Repair{JQ: `map(parse_time("%Y%m%d %H%M %z"))`},
			`["20240102 0304 +0530","20240102 0304 -01:00"]`, `["2024-01-02T03:04:00+05:30","2024-01-02T03:04:00-01:00"]`,
		},
		{
			Repair{JQ: `map(parse_time("%d/%m/%Y"; "%m/%d/%Y"))`},
			`["13/01/2024","01/13/2024","02/02/2024","01/02/2024"]`, `["2024-01-13","2024-01-13","2024-02-02","01/02/2024"]`,
		},
		{Repair{JQ: `parse_time("%H:%M")`}, `"01:02"`, errFailed.Error()},
	} {
		program, err := c.repair.Compile()
		if err != nil {
			t.Fatal(err)
		}
		got, err := program.Apply(t.Context(), []byte(c.payload))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%s on %s gives %s, not %s", c.repair, c.payload, got, c.want)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for repair, want := range map[Repair]string{
		{JQ: ".a |"}: "jq expression", {JQ: "input"}: "jq expression",
		{Replace: "("}: "regular expression", {Replace: `(\d+)`, With: "$1000"}: "no group $1000",
		{JQ: "inputs"}: "jq expression", {JQ: `import "a" as $a; $a`}: "jq expression",
		{JQ: `include "a"; .`}: "jq expression", {JQ: "debug"}: "jq expression", {JQ: "stderr"}: "jq expression",
	} {
		if _, err := repair.Compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", repair, err)
		}
	}
}

func compile(t *testing.T, jq string) *Program {
	t.Helper()
	program, err := Repair{JQ: jq}.Compile()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func TestAResultIsBoundedInSize(t *testing.T) {
	defer func(was int) { maxResultBytes = was }(maxResultBytes)
	maxResultBytes = 1 << 12
	const shared = "reduce range(60) as $_ (.; [., .])"
	for _, jq := range []string{
		`.s * 1e9`, `1e9 * .s`, `reduce range(60) as $_ (.s; . + .)`, `reduce range(60) as $_ ([.]; . + .)`, `.s *= 1000000`,
		shared, shared + " | tojson", shared + " | tostring", shared + ` | "\(.)"`, shared + " | @json", shared + " | @text",
		`[limit(100; repeat(.n))]`, strings.Repeat(".o.a = .o | .o.b = .o | ", 20) + ".s = 1",
	} {
		if _, err := compile(t, jq).Apply(t.Context(),
			[]byte(`{"s":"text","o":{},"n":`+strings.Repeat("1", 100)+`}`)); !errors.Is(err, errTooLarge) {
			t.Errorf("%s gives %v", jq, err)
		}
	}
}

func TestEachPayloadIsBoundedInTime(t *testing.T) {
	was := timeLimit
	defer func() { timeLimit = was }()
	for _, jq := range []string{"until(.a == 0; .)", ".a |= until(. == 0; .)", "try until(.a == 0; .) catch 1"} {
		program := compile(t, jq)
		timeLimit = 10 * time.Millisecond
		if _, err := program.Apply(t.Context(), []byte(`{"a":1}`)); !errors.Is(err, errTooSlow) {
			t.Errorf("%s gives %v", jq, err)
		}
		timeLimit = was
		if got, err := program.Apply(t.Context(), []byte(`{"a":0}`)); string(got) != `{"a":0}` {
			t.Errorf("%s gives %s and %v for the next payload", jq, got, err)
		}
	}
}
