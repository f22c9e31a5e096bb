package parser

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/value"
)

const head = "name: s\ntables: {facts: n.facts, dead_letters: n.dlq}\n"

func compile(body string) (*Parser, error) {
	c, err := contract.Parse("c.yaml", head+body)
	if err != nil {
		return nil, err
	}
	return New(c, decode.Options{})
}

func mustCompile(t testing.TB, body string) *Parser {
	t.Helper()
	p, err := compile(body)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func recordsOf(payloads ...string) *batch.Records {
	var b batch.Records
	for i, payload := range payloads {
		b.Add([]byte(payload), batch.Origin{URI: "test:", Key: "test:"}, int64(i), nil)
	}
	return &b
}

// outcomes parses a batch, and spells its facts as JSON and then its dead letters as "TYPE code path, ...".
func outcomes(p *Parser, in *batch.Records) (all []string) {
	facts, dead, _ := p.Parse(context.Background(), in)
	for n := range facts.Len() {
		all = append(all, string(p.RowJSON(n)))
	}
	for _, l := range dead.Letters {
		var problems []string
		for _, problem := range l.Problems {
			problems = append(problems, problem.Code+" "+problem.Path)
		}
		all = append(all, fmt.Sprintf("%s %s", l.Type, strings.Join(problems, ", ")))
	}
	return all
}

// expect checks the outcome of each payload: none if it is skipped, and several joined by " | ".
func expect(t *testing.T, body string, cases map[string]string) {
	t.Helper()
	p := mustCompile(t, body)
	for payload, want := range cases {
		if got := strings.Join(outcomes(p, recordsOf(payload)), " | "); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", payload, got, want)
		}
	}
}

func TestValues(t *testing.T) {
	text, err := os.ReadFile("testdata/values.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range strings.Split(string(text), "\nfield ")[1:] {
		field, cases, _ := strings.Cut(section, "\n")
		t.Run(field, func(t *testing.T) {
			var payloads, facts, letters []string
			for line := range strings.Lines(strings.TrimSpace(cases)) {
				input, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
				payload := `{"n":1,"v":` + input + "}"
				if strings.TrimSpace(input) == "absent" {
					payload = `{"n":1}`
				}
				payloads = append(payloads, payload)
				switch {
				case !strings.HasPrefix(want, "! "):
					facts = append(facts, `{"n":1,"v":`+want+"}")
				case strings.Contains(want, "$"):
					letters = append(letters, "SCHEMA_VIOLATION "+want[2:])
				default:
					letters = append(letters, "SCHEMA_VIOLATION "+want[2:]+" $.v")
				}
			}
			// One batch for all, so that a failed event must leave no trace in the columns of its neighbours.
			got := outcomes(mustCompile(t, "fields:\n  n: int\n  v: "+field), recordsOf(payloads...))
			if want := slices.Concat(facts, letters); !slices.Equal(got, want) {
				t.Errorf(" got: %s\nwant: %s", strings.Join(got, "\n      "), strings.Join(want, "\n      "))
			}
		})
	}
}

func TestRecordsThatAreNoEvent(t *testing.T) {
	expect(t, "fields: {a: int}\nmax_record_bytes: 3000", map[string]string{
		"":                                "PARSE_ERROR empty $",
		"null":                            "SCHEMA_VIOLATION type $",
		`[{"a":1}]`:                       "SCHEMA_VIOLATION type $",
		`{"a":1}{"a":2}`:                  "PARSE_ERROR syntax $",
		`{"a":1,"b":tru}`:                 "PARSE_ERROR syntax $",
		"{\"a\":1,\"b\":\"\xff\"}":        "PARSE_ERROR encoding $",
		"\ufeff{\"a\":1,\"b\":1,\"b\":2}": `{"a":1}`,
		strings.Repeat("[", 1001):         "PARSE_ERROR depth $",
		strings.Repeat(" ", 3001):         "SIZE_VIOLATION size $",
	})
}

func TestRulesCompareDecimalsExactly(t *testing.T) {
	for rule, holds := range map[string]bool{
		"d == 9999999999999999.99": true, "d > 9999999999999999.98": true,
		"9999999999999999.98 >= d": false, "-d == -9999999999999999.99": true,
		"d < 10000000000000000": true, "p == 0.3": true, "0.3 == p": true, "p != 0.30": false,
		"n * p == 0.9": true, "p * 2 * 1.5 + n == 3.9": true, "p + p + p == 0.9": true,
		"p / 3 == 0.1": true, "p * 10 % 2 == 1": true, "p < d": true,
		"p in [1, 0.3]": true, "n in [p * 10]": true, "double(p) < 0.31": true,
		"string(p) == '0.30'": true, "int(p * 10) == n": true, "p / 0 == 1": false, "n > 2.5": true,
		"type == 'x' && size(items) == 1 && items.all(i, i.price >= p)": true, "none == null && tags['k'] == 'v'": true, "none > 0": false,
		"at > timestamp('2024-01-01T00:00:00Z') && at.getDayOfWeek() == 3": true, "type.matches('^[a-z]$') && type + 'y' == 'xy'": true,
	} {
		p := mustCompile(t, `fields: {d: decimal(18,2), p: decimal(30,2), n: int, type: string, at: timestamp, none: {type: int, optional: true},
  tags: {type: map, of: string}, items: {type: list, of: {type: struct, fields: {price: decimal(9,1)}}}}`+"\nrules:\n  r: \""+rule+`"`)
		got := outcomes(p,
			recordsOf(`{"d":9999999999999999.99,"p":0.3,"n":3,"type":"x","at":1714557600000,"tags":{"k":"v"},"items":[{"price":0.3}]}`))
		if (got[0] != "RULE_VIOLATION r $") != holds {
			t.Errorf("%s gives %s", rule, got)
		}
	}
}

func TestEveryBrokenRuleIsNamedOnceAllFieldsConvert(t *testing.T) {
	expect(t, "fields: {a: int, b: int}\nrules: {low: a > 0, odd: b % 2 == 1, ratio: a / b < 5}", map[string]string{
		`{"a":0,"b":0}`:   "RULE_VIOLATION low $, odd $, ratio $",
		`{"a":0,"b":"x"}`: "SCHEMA_VIOLATION format $.b",
		`{"a":1,"b":1}`:   `{"a":1,"b":1}`,
	})
}

func TestSkips(t *testing.T) {
	expect(t, "fields: {a: int}\nskip: {bots: \"event.agent.name.contains('bot')\", tests: \"'t' in event.tags || event.n >= 1.5\"}", map[string]string{
		`{"agent":{"name":"a\u0062ot"}}`:                    "",
		`{"tags":["t"]}`:                                    "",
		`{"a":1,"n":1.4999999999999999999}`:                 `{"a":1}`,
		`{"n":2}`:                                           "",
		`{"a":1,"agent":"bot"}`:                             `{"a":1}`,
		`{"a":1,"agent":{"name":"bot","name":"a browser"}}`: `{"a":1}`,
		`{"agent":{"name":"bot"}`:                           "PARSE_ERROR syntax $",
	})
}

func TestUnknownKeys(t *testing.T) {
	const fields = "fields: {id: {type: int, from: user.id}, raw: json, items: {type: list, of: {type: struct, fields: {sku: string}}}}\n"
	const read = `{"user":{"id":1},"raw":{"x":1},"items":[{"sku":"a"}]}`
	const more = `{"user":{"id":1,"age": 2},"raw":{"x":1},"items":[{"sku":"a"},{"sku":"b","n":[1, 2]}],"a\"b":null}`
	expect(t, fields+"unknown: reject", map[string]string{
		read: `{"id":1,"raw":"{\"x\":1}","items":[{"sku":"a"}]}`,
		more: `SCHEMA_VIOLATION unknown_field $.user.age, unknown_field $.items[1].n, unknown_field $["a\"b"]`,
	})
	expect(t, fields+"unknown: keep", map[string]string{
		read: `{"id":1,"raw":"{\"x\":1}","items":[{"sku":"a"}],"_unknown":null}`,
		more: `{"id":1,"raw":"{\"x\":1}","items":[{"sku":"a"},{"sku":"b"}],"_unknown":"{\"user\":{\"age\":2},\"items\":[null,{\"n\":[1,2]}],\"a\\\"b\":null}"}`,
	})
}

func TestEnvelopes(t *testing.T) {
	expect(t, "fields: {a: int}\nenvelope: {payload: w.e}", map[string]string{
		`{"w":{"e":"{\"a\":1}"}}`:                                         `{"a":1}`,
		`{"w":{"e":[{"a":1},"{\"a\":2}",3,"{",{}]}}`:                      `{"a":1} | {"a":2} | SCHEMA_VIOLATION type $ | PARSE_ERROR syntax $ | SCHEMA_VIOLATION missing $.a`,
		`{"w":{"e":"{\"a\":1,\"b\":\"\ud800\"}"}}`:                        "PARSE_ERROR encoding $",
		`{"w":{"e":[ ]}}`:                                                 "",
		`{"w":{"e":[` + strings.Repeat("{},", maxWrappedEvents) + `{}]}}`: "ENVELOPE_ERROR size $.w.e",
		`{"w":{"e":1}}`:                                                   "ENVELOPE_ERROR type $.w.e",
		`{"w":{"e":{},"e":{}}}`:                                           "ENVELOPE_ERROR duplicate_key $.w.e",
		`{"w":null}`:                                                      "ENVELOPE_ERROR missing $.w.e",
		`{"w":{"e":{"a":1}}`:                                              "ENVELOPE_ERROR syntax $",
	})
}

func TestDeadLettersKeepTheirOwnBytesAndIDs(t *testing.T) {
	p := mustCompile(t, "fields: {a: int}\nenvelope: {payload: e}")
	_, dead, _ := p.Parse(context.Background(), recordsOf(`{"e":["{\"b\":1}","{\"a\":1}","{\"b\":1}"]}`, `{"e":"{\"c\":1}"}`))
	var got []string
	ids := map[string]bool{}
	for _, l := range dead.Letters {
		got, ids[l.ID] = append(got, fmt.Sprint(l.SourceOffset, l.EventIndex, " ", string(l.Payload))), true
	}
	if want := []string{`0 0 {"b":1}`, `0 2 {"b":1}`, `1 -1 {"c":1}`}; !slices.Equal(got, want) || len(ids) != 3 {
		t.Errorf("got %q with %d ids", got, len(ids))
	}
}

func TestFingerprintsIgnoreListPositionsAndMapKeys(t *testing.T) {
	p := mustCompile(t, "fields: {l: {type: list, of: int}, m: {type: map, of: int, optional: true}}")
	_, dead, _ := p.Parse(context.Background(),
		recordsOf(`{"l":["x"]}`, `{"l":[1,"y","z"]}`, `{"l":[1.5]}`, `{"l":[],"m":{"[1]":"x"}}`, `{"l":[],"m":{"[2]":"x"}}`))
	var prints []string
	for _, l := range dead.Letters {
		prints = append(prints, l.Fingerprint)
	}
	if prints[0] != prints[1] || prints[3] != prints[4] || len(slices.Compact(prints)) != 3 {
		t.Errorf("the fingerprints are %v", prints)
	}
}

func TestAMessageNamesTheWrongUnitAndNoValue(t *testing.T) {
	p := mustCompile(t, "fields: {at: timestamp, mail: int}")
	_, dead, _ := p.Parse(context.Background(), recordsOf(`{"at":1714557600,"mail":"jo@example.com"}`))
	const want = "$.at: too early for milliseconds; it looks like seconds; $.mail: expected an int, found a string that is not a plain number"
	if got := dead.Letters[0].Message; got != want {
		t.Errorf("the message is %q", got)
	}
}

func TestAPanicCostsOneEvent(t *testing.T) {
	p := mustCompile(t, "fields: {a: string, b: string}")
	convert := p.top.fields[1].scalar
	p.top.fields[1].scalar = func(out *column.Vector, kind jsonscan.Kind, text []byte) *value.Mismatch {
		if string(text) == "secret" {
			panic(string(text))
		}
		return convert(out, kind, text)
	}
	in := recordsOf(`{"a":"1","b":"x"}`, `{"a":"2","b":"secret"}`, `{"a":"3","b":"y"}`)
	if got, want := outcomes(p, in), []string{
		`{"a":"1","b":"x"}`, `{"a":"3","b":"y"}`, "INTERNAL_ERROR panic $",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if message := p.dead.Letters[0].Message; strings.Contains(message, "secret") || !strings.Contains(message, "TestAPanicCostsOneEvent") {
		t.Errorf("the message is %q", message)
	}
}

func TestWhatOnlyCompilingFinds(t *testing.T) {
	for body, want := range map[string]string{
		"fields: {total: int}\nrules: {r: totl > 0}":                                                           `c.yaml:4: in the rule r: unknown name "totl"; did you mean "total"?`,
		"fields: {a: int}\nrules: {r: a + 1}":                                                                  "c.yaml:4: the rule r gives a int",
		"fields: {a: decimal(9,2)}\nrules: {r: a == '1'}":                                                      "c.yaml:4: in the rule r: a is a decimal",
		"fields: {a: string}\nrules: {r: \"a.matches('(')\"}":                                                  "c.yaml:4: in the rule r: invalid matches argument",
		"fields: {l: {type: list, of: {type: struct, fields: {qty: int}}}}\nrules: {r: 'l.all(i, i.qyt > 0)'}": `c.yaml:4: in the rule r: unknown field "qyt"; did you mean "qty"?`,
		"fields: {a: int}\nskip: {s: a > 0}":                                                                   `c.yaml:4: in the skip s: unknown name "a"`,
		"fields:\n  a: {type: int, default: 1.5}":                                                              "c.yaml:4: the default does not fit its field: expected an int",
		"fields:\n  a: {type: date, layout: yyyy-MM-dd}":                                                       "c.yaml:4: the layout \"yyyy-MM-dd\" lacks a year",
		"fields:\n  a: {type: timestamp, layout: '%F %T %Z'}":                                                  "c.yaml:4: a layout cannot read zone names",
	} {
		if _, err := compile(body); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q\n got: %v\nwant: %s", body, err, want)
		}
	}
}

func TestGoodEventsAllocateNothing(t *testing.T) {
	p := mustCompile(t,
		"fields: {id: string, total: decimal(18,2), at: timestamp, items: {type: list, of: {type: struct, fields: {qty: int}}}}")
	in := recordsOf(slices.Repeat([]string{`{"id":"o\u002d1","total":12.5,"at":1714557600000,"items":[{"qty":1}],"other":[{}]}`}, 1000)...)
	if allocations := testing.AllocsPerRun(5, func() { p.Parse(context.Background(), in) }); allocations > 0 || p.rows != 1000 {
		t.Errorf("%v allocations for %d facts", allocations, p.rows)
	}
}

func FuzzParse(f *testing.F) {
	p := mustCompile(f, `fields:
  s: {type: string, from: [s, "o.a[1]"]}
  d: {type: decimal(20,2), round: half_even, optional: true}
  t: {type: timestamp, zone: Europe/Berlin, optional: true}
  l: {type: list, optional: true, of: {type: map, of: {type: struct, optional: true, fields: {n: {type: long, default: 1}, b: binary}}}}
rules: {r: d == null || d > 0}
skip: {s: event.o.a == 1}
envelope: {payload: e}
unknown: keep`)
	f.Add(`{"e":[{"s":"x","d":"1.005e1","t":"2024-03-31 02:00:00","l":[{"k":{"b":"AA=="}}],"o":{"a":[1,2]}},"{\"s\":1}"]}`)
	f.Fuzz(func(t *testing.T, payload string) {
		facts, dead, tally := p.Parse(context.Background(), recordsOf(payload, `{"e":{"s":"last"}}`))
		counts := tally.Ranges[0].Counts
		if counts.Events != int64(facts.Len()+len(dead.Letters))+counts.Skipped ||
			string(facts.Tables[0].Columns[0].Bytes(facts.Len()-1)) != "last" {
			t.Fatalf("%+v, with %d facts and %d dead letters", counts, facts.Len(), len(dead.Letters))
		}
		for _, l := range dead.Letters {
			if l.Type == failure.InternalError {
				t.Fatal(l.Message)
			}
		}
		for row := range facts.Len() {
			if unknown := facts.Tables[0].Columns[4]; !unknown.IsNull(row) && !jsonscan.Valid(unknown.Bytes(row)) {
				t.Fatalf("_unknown is %q", unknown.Bytes(row))
			}
		}
	})
}
