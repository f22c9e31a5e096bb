package conform

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// load takes names and texts of files. The contract goes through a bundle, after they are gone.
func load(t *testing.T, setting string, files ...string) (*Validator, error) {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(files[i+1]), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	c, err := contract.Parse(filepath.Join(dir, "c.yaml"),
		"name: s\ntables: {facts: a.b, dead_letters: a.c}\nfields: {a: json}\njson_schema: "+setting)
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	carried, err := contract.FromBundle(c.Bundle())
	if err != nil || carried.Version() != c.Version() {
		t.Fatalf("the bundle is another contract: %v", err)
	}
	return New(carried, Options{Run: t.Name()})
}

func mustLoad(t *testing.T, setting string, files ...string) *Validator {
	t.Helper()
	v, err := load(t, setting, files...)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func expect(t *testing.T, v *Validator, event, want string) {
	t.Helper()
	problems, _, err := v.Check(t.Context(), []byte(event), jsonscan.ValueAt([]byte(event), 0))
	var got []string
	for _, p := range problems {
		got = append(got, p.Code+" "+p.Path)
		if strings.Contains(p.Message, "secret") || strings.Contains(p.Message, "777") {
			t.Errorf("%q quotes a value", p.Message)
		}
	}
	if err != nil {
		got = []string{"outage"}
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("%.200s gave %q (%v), not %q", event, got, err, want)
	}
}

func TestKeywordsAndPaths(t *testing.T) {
	const tagged = `{"oneOf":[{"properties":{"t":{"const":"a"}},"required":["x"]},{"properties":{"t":{"const":"b"}},"required":["y"]}]}`
	for _, c := range [][3]string{
		{`{"properties":{"items":{"items":{"properties":{"qty":{"maximum":5}}}}}}`, `{"items":[{},{"qty":777}]}`, "maximum $.items[1].qty"},
		{
			`{"required":["a","b.c"],"additionalProperties":false}`,
			`{"1":"secret"}`, `additionalProperties $.1, required $.a, required $["b.c"]`,
		},
		{`{"items":{"pattern":"^\\s[\\s,]\\S[\\S]$"}}`, `["\u00a0\ufeffé\u200b"," , a"," ,a\u2003"]`, "pattern $[1], pattern $[2]"},
		{`{"items":{"pattern":"^\\cJ[^]\\ud83d\\ude00\\u{e9}\\p{Script=Greek}$"}}`, `["\n\n😀éλ","\n\n😀él"]`, "pattern $[1]"},
		{
			`{"items":{"format":"uri-template"}}`,
			`["https://example.org/a{/id}{?b,c*}","https://{host}:{port}/{x:3}","/a{b","{}"]`, "format $[2], format $[3]",
		},
		{`{"items":{"format":"iri"}}`, `["http://[V1.fe]/é","http://[x]"]`, "format $[1]"},
		{`{"items":{"format":"regex"}}`, `["(?<![a-z])(?<d>\\d)\\k<d>\\1{2000}","(a"]`, "format $[1]"},
		{`{"items":{"pattern":"^\\u0061","maxLength":2}}`, `["a","secret"]`, "maxLength $[1], pattern $[1]"},
		{
			`{"prefixItems":[{"enum":[1]},{"const":2},{"format":"email"},{"type":"null"}],"items":false}`,
			`[777,777,"secret","secret",1]`, "enum $[0], const $[1], format $[2], type $[3], items $[4]",
		},
		{`{"items":{"propertyNames":{"maxLength":1}}}`, `[{"ab":1},{},{}]`, "propertyNames $[0].ab"},
		{`{"properties":{"a":false},"unevaluatedProperties":false}`, `{"a":1,"b":1}`, "properties $.a, unevaluatedProperties $.b"},
		{`{"dependentRequired":{"a":["b"]},"not":{}}`, `{"a":1}`, "not $, dependentRequired $.b"},
		{`{"anyOf":[{"type":"null"},{"required":["a"]}]}`, `{}`, "anyOf $, required $.a"},
		{tagged, `{"t":"b"}`, "oneOf $, required $.y"},
		{tagged, `{"t":"secret"}`, "oneOf $"},
		{`{}`, ` { "a" : { "b" : 1 , "\u0062" : [ ] } } `, "duplicate_key $.a.b"},
		{`{"items":{"maximum":9007199254740992}}`, `[9007199254740992,9007199254740993]`, "maximum $[1]"},
		{`{"items":{"multipleOf":0.01}}`, `[19.99,1e999999999,1e-999999999,0e999999999,1999E-2]`, "multipleOf $[2]"},
		{
			`{"items":{"type":"integer","minimum":0,"multipleOf":3}}`,
			`[3e999999999,1e999999999,-3e999999999]`, "multipleOf $[1], minimum $[2]",
		},
		{`{"items":{"uniqueItems":true}}`, `[[1e999999999,1e999999998],[1e999999999,10e999999998]]`, "uniqueItems $[1]"},
		{`{"items":{"type":"number"}}`, "[" + strings.Repeat("7", 1<<20) + ",1e" + strings.Repeat("9", 30) + "]", "range $[0], range $[1]"},
	} {
		expect(t, mustLoad(t, "s.json", "s.json", c[0]), c[1], c[2])
	}
}

func TestNestingCannotHangIt(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	v := mustLoad(t, "s.json", "s.json", `{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"},"minItems":1}]}`)
	expect(t, v, nested(90), "depth $")
	expect(t, v, nested(990), "depth $")
	expect(t, v, "[[[]]]", "")
	expect(t, mustLoad(t, "s.json", "s.json", `{"items":{"$ref":"#"}}`), nested(90), "")
	expect(t, mustLoad(t, "s.json", "s.json", `{"type":"array"}`), nested(990), "")
}

func TestReferencesFindFiles(t *testing.T) {
	for _, id := range []string{"", `"$id":"https://example.com/v1/order",`} {
		v := mustLoad(t, "s/order.json",
			"s/order.json", `{`+id+
				`"properties":{"a":{"$ref":"a b.json#/$defs/x"},"b":{"$ref":"../common/b.json"},"c":{"$ref":"https://example.org/c"}}}`,
			"s/a b.json", `{"$defs":{"x":{"type":"string"}}}`, "common/b.json", `{"$ref":"d.json"}`, "common/d.json", "\ufeff"+
				`{"minimum":2}`,
			"s/c.json", `{"$id":"https://example.org/c","const":2}`)
		expect(t, v, `{"a":1,"b":1,"c":1}`, "type $.a, minimum $.b, const $.c")
	}
}

func TestMistakesHaveALine(t *testing.T) {
	for _, c := range [][3]string{
		{"s.json", "{\n\"a\": 1,\n}", "s.json:3: not valid JSON"},
		{"s.json", "", "s.json:1: not valid JSON"},
		{"s.json", "{\"properties\": {\n\"a\": {\n\"type\": \"text\"}}}", "s.json:3: not a valid JSON Schema at /properties/a/type"},
		{"s.json", "{\n\"pattern\": \"(?=a)\"}", "s.json:2:"},
		{"s.json", "{\n\"$ref\": \"http://127.0.0.1:1/other.json\"}", "s.json:2: cannot find the schema other.json"},
		{"s.json", "{\n\"$ref\": \"#/$defs/a\"}", "s.json:2: the reference"},
		{"s.json", "{\n\"maximum\": 1e999999999}", "s.json:2: a schema's numbers"},
		{"s.json", `{"$ref": "schemas/v/n/jsonschema/1-0-0"}`, "1-0-0:2:"},
		{"{iglu: .}", "", "1-0-0:2:"},
		{"{iglu: nowhere}", "", "c.yaml:4: cannot read the Iglu folder"},
		{"nowhere.json", "", "c.yaml:4: cannot read"},
		{"{self_describing: a}", "", "c.yaml:4: self_describing needs"},
		{"{iglu: 'http://a:b@127.0.0.1'}", "", "c.yaml:4: a contract travels"},
		{"{iglu: {url: 'http://127.0.0.1:1', api_key_env: SLUICE_TEST_UNSET}}", "", "c.yaml:4: the variable"},
	} {
		_, err := load(t, c[0], "s.json", c[1], "schemas/v/n/jsonschema/1-0-0", "{\n\"required\": true}")
		if !errors.As(err, new(*contract.Error)) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q gave %v, not %q", c[:2], err, c[2])
		}
	}
}

// Only draft 4 takes a boolean for exclusiveMinimum.
const positive = `{"$schema":"http://iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/jsonschema/1-0-0#",
	"self":{"vendor":"v","name":"n"},"properties":{"n":{"$ref":"#/definitions/n"}},"definitions":{"n":{"minimum":0,"exclusiveMinimum":true}}}`

func described(name string, n int) string {
	return fmt.Sprintf(`{"schema":"iglu:%s/jsonschema/1-0-0","data":{"n":%d}}`, name, n)
}

func TestSelfDescribingObjects(t *testing.T) {
	for _, folder := range []string{"iglu", "./iglu/schemas/"} {
		v := mustLoad(t, "{iglu: "+folder+", self_describing: [$, co.data]}", "iglu/schemas/v/n/jsonschema/1-0-0", positive,
			"iglu/schemas/v/ref/jsonschema/1-0-0", `{"$ref":"iglu:v/n/jsonschema/1-0-0"}`, "iglu/README", "no schema")
		with := func(co string) string { return `{"co":` + co + "," + described("v/n", 1)[1:] }
		expect(t, v, described("v/n", 1), "")
		expect(t, v, described("v/ref", 0), "exclusiveMinimum $.data.n")
		expect(t, v, described("v/other", 1), "not_found $.schema")
		expect(t, v, described("../secret", 1), "pattern $.schema")
		expect(t, v, `{}`, "required $.data, required $.schema")
		expect(t, v, with(`"text"`), "type $.co")
		expect(t, v, with(`{"data":[null,`+described("v/n", 0)+`]}`), "type $.co.data[0], exclusiveMinimum $.co.data[1].data.n")
	}
}

func TestARegistry(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch name := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/api/schemas/v/"), "/jsonschema/1-0-0"); {
		case r.Header.Get("Apikey") != "key" || name == "private":
			w.WriteHeader(http.StatusUnauthorized)
		case name == "moved":
			http.Redirect(w, r, "/api/schemas/v/n/jsonschema/1-0-0", http.StatusFound)
		case name == "unknown":
			http.NotFound(w, r)
		default:
			_, _ = fmt.Fprint(w,
				map[string]string{"n": positive, "bad": `{"type":1}`, "page": "<html>", "file": `{"$ref":"file:///s.json"}`}[name])
		}
	}))
	defer server.Close()
	t.Setenv("IGLU_KEY", "key")
	v := mustLoad(t, "{iglu: {url: '"+server.URL+"/api/', api_key_env: IGLU_KEY}}")
	expect(t, v, described("v/n", 1), "")
	expect(t, v, described("v/n", 0), "exclusiveMinimum $.data.n")
	expect(t, v, described("v/n?x=", 0), "pattern $.schema")
	if requests.Load() != 1 {
		t.Errorf("%d requests for one schema", requests.Load())
	}
	for name, want := range map[string]string{
		"unknown": "not_found $.schema", "bad": "invalid_schema $.schema",
		"file": "invalid_schema $.schema", "private": "outage", "moved": "outage", "page": "outage",
	} {
		expect(t, v, described("v/"+name, 1), want)
	}
}

func TestMadeUpNamesNeitherGrowTheCacheNorEmptyIt(t *testing.T) {
	var c cache[int]
	c.put("real", 1, false)
	for i := range 3 * maxCached {
		c.put(fmt.Sprint(i), 0, true)
	}
	if _, ok := c.get("real"); !ok || len(c.entries) > maxCached {
		t.Errorf("%d entries; has the real one: %t", len(c.entries), ok)
	}
}
