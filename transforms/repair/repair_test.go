package repair

import (
	"strings"
	"testing"
)

func TestApply(t *testing.T) {
	t.Setenv("SECRET", "x")
	for _, c := range []struct {
		repair        Repair
		payload, want string
	}{
		{Repair{JQ: ".n *= 1000"}, `{"n":9007199254740993,"d":9999999999999999.990,"e":1e400}`, `{"d":9999999999999999.990,"e":1e400,"n":9007199254740993000}`},
		{Repair{Replace: `(\d),(\d)`, With: "${1}.$2", JQ: ".b = .a"}, `{"a":1,50}`, `{"a":1.50,"b":1.50}`},
		{Repair{Replace: "x", With: ""}, "\xffx", "\xff"},
		{Repair{JQ: "{e: env.SECRET}"}, "{}", `{"e":null}`},
		{Repair{JQ: `.a /= 100 | .b |= (sub(","; ".") | tonumber) | .c = .c * 1.1 + 0.1`}, `{"a":1234567890123456789,"b":"9999999999999999,99","c":3}`,
			`{"a":12345678901234567.89,"b":9999999999999999.99,"c":3.4}`},
		{Repair{JQ: `.s += "b" | .l -= [1] | .n += 1 | .t = ([.l[] * 0.1] | add) | .p = ("a,b" / ",") | .q = (7 / 2 | floor)`}, `{"s":"a","l":[1,2,3]}`,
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
		{JQ: ".a |"}: "jq expression", {JQ: "input"}: "jq expression", {Replace: "("}: "regular expression", {Replace: `(\d+)`, With: "$1000"}: "no group $1000",
	} {
		if _, err := repair.Compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", repair, err)
		}
	}
}
