package infer

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/schemas"
)

// land infers a contract, checks that it takes all the events, and returns it with their facts as JSON.
func land(t *testing.T, events ...string) (c *contract.Contract, facts []string) {
	t.Helper()
	sample, records := NewSample(), &batch.Records{}
	for i, event := range events {
		sample.Add([]byte(event), len(event))
		records.Add([]byte(event), batch.Origin{URI: "test:", Key: "test:"}, int64(i), nil)
	}
	text, err := sample.Contract(Options{Name: "s"})
	must := func() {
		t.Helper()
		if err != nil {
			t.Fatalf("%v\n%s\n%s", err, strings.Join(events, "\n"), text)
		}
	}
	must()
	c, err = contract.Parse("c.yaml", text)
	must()
	parser, err := parser.New(c, decode.Options{})
	must()
	rows, dead, _ := parser.Parse(t.Context(), records)
	for _, letter := range dead.Letters {
		t.Fatalf("%s\n%s\n%s", letter.Message, letter.Payload, text)
	}
	for row := range rows.Len() {
		facts = append(facts, string(column.AppendRowJSON(nil, schemas.Facts(c).Fields[:len(c.Fields)], rows.Tables[0].Columns, row)))
	}
	return c, facts
}

// The awkward keys and values are JSON.
var (
	awkwardKeys = []string{
		`"a"`, `"A"`, `"a_2"`, `"ts"`, `"price"`, `"of"`, `"type"`, `"fields"`, `""`,
		`" "`, `"$"`, `"$.a"`, `"a.b"`, `"a[0]"`, `"0"`, `"_id"`, `"_unknown"`,
		`"null"`, `"~"`, `"<<"`, `"#"`, `"- a: b"`, `"it's"`, `"\""`, `"\\"`, `"%s"`,
		`"\n"`, `"\u0000"`, `"\u0007"`, `"\u007f"`, `"\u0085"`, `"\u2028"`, `"\ufeff"`,
		`"größe"`, `"名前"`, `"😀"`, `"\udb40\udc01"`, `"\ud800"`, `"` + strings.Repeat("k", 1100) + `"`,
	}
	awkwardNumbers = []string{
		`0`, `-0`, `7`, `-12.5`, `0.1`, `1.0`, `1e2`, `1E-7`, `1e300`, `1e400`,
		`1e-400`, `9007199254740993`, `9223372036854775808`, `0.30000000000000004`,
		`1234567890.123456789`, `1.2345678901234567891e5`, strings.Repeat("9", 38), strings.Repeat("9", 39), "0." + strings.Repeat("3", 38),
	}
	awkwardValues = append([]string{
		`null`, `true`, `"FALSE"`, `""`, `"x"`, `"007"`, `" 1"`, `"+1"`, `".5"`,
		`"1.50"`, `"NaN"`, `"\ud800"`, `{}`, `[]`, `1700000000`, `"1700000000000"`,
		`"2024-02-29"`, `"0000-01-01"`, `"2024-03-04T10:00:00Z"`, `"2024-03-04 10:00:00"`, `"9999-12-31T23:59:59-01:00"`,
	}, awkwardNumbers...)
)

func pick(r *rand.Rand, from []string) string { return from[r.IntN(len(from))] }

// producer returns what makes values that are mostly alike, so that not every field ends as json.
func producer(r *rand.Rand, depth int) func() string {
	if depth > 0 && (depth > 8 || r.IntN(3) > 0) {
		some := []string{pick(r, awkwardValues), pick(r, awkwardValues)}[:1+r.IntN(2)]
		return func() string { return pick(r, some) }
	}
	brackets, keys, parts := "{}", []string{}, []func() string{}
	for range 1 + r.IntN(4) {
		keys, parts = append(keys, pick(r, awkwardKeys)+":"), append(parts, producer(r, depth+1))
	}
	if depth > 0 && r.IntN(2) == 0 {
		brackets, keys, parts = "[]", []string{"", ""}, []func() string{parts[0], parts[0]}
	}
	return func() string {
		var items []string
		if depth == 0 {
			items = append(items, `"n":1`)
		} else if r.IntN(20) == 0 {
			return pick(r, awkwardValues)
		}
		for i, key := range keys {
			if r.IntN(8) > 0 {
				items = append(items, key+parts[i]())
			}
		}
		return brackets[:1] + strings.Join(items, ",") + brackets[1:]
	}
}

func TestAContractTakesAllOfItsSample(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		next, events := producer(r, 0), make([]string, 1+r.IntN(5))
		for i := range events {
			events[i] = next()
		}
		if _, facts := land(t, events...); len(facts) != len(events) {
			t.Fatalf("%q gave %q", events, facts)
		}
	}
}

func TestEachKeyLandsItsOwnValue(t *testing.T) {
	for _, key := range awkwardKeys {
		c, facts := land(t, `{"n":1,`+key+`:42}`)
		hasField := key != `"\ud800"`
		if c.Unknown != contract.Keep || hasField && !strings.HasSuffix(strings.Replace(facts[0], ".00", "", 1), ":42}") {
			t.Errorf("the key %s gave %s", key, facts)
		}
	}
}

func TestNumbersKeepTheirValue(t *testing.T) {
	for _, key := range []string{"x", "price"} {
		for i, a := range awkwardNumbers {
			for _, b := range awkwardNumbers[i:] {
				c, facts := land(t, fmt.Sprintf(`{%q:%s}`, key, a), fmt.Sprintf(`{%q:%s}`, key, b))
				for row, sent := range []string{a, b} {
					var fact map[string]json.Number
					if err := json.Unmarshal([]byte(facts[row]), &fact); err != nil {
						t.Fatal(err)
					}
					want, _ := new(big.Rat).SetString(sent)
					if got, _ := new(big.Rat).SetString(fact[key].String()); got.Cmp(want) != 0 {
						t.Errorf("with %s, %s landed as %s", c.Fields[0].YAML(), sent, fact[key])
					}
				}
			}
		}
	}
}

func TestFields(t *testing.T) {
	for _, c := range []struct{ key, values, want string }{
		{"ts", `1700000000`, "{type: timestamp, unit: s}"},
		{"createdAt", `1700000000000 "1700000000001"`, "{type: timestamp, unit: ms}"},
		{"event_time", `1700000000000000`, "{type: timestamp, unit: us}"},
		{"epoch", `1700000000000000000`, "{type: timestamp, unit: ns}"},
		{"x", `"2024-03-04T10:00:00Z"`, "timestamp"},
		{"x", `"2024-03-04T10:00:00Z" 1700000000`, "{type: timestamp, unit: s}"},
		{"x", `"2024-03-04"`, "date"},

		// None of these is a time, or one that can be read without a guess.
		{"ts", `1700000000 1700000000000`, "long"},
		{"ts", `"2024-03-04T10:00:00"`, "string"},
		{"x", `1700000000`, "long"},
		{"candidate", `1700000000`, "long"},
		{"updated_by", `1700000000`, "long"},
		{"duration_ms", `1700000000`, "long"},
		{"time_spent", `86400000`, "long"},
		{"phone", `"01701234567"`, "string"},

		{"x", `1 null`, "{type: long, optional: true}"},
		{"x", `1 absent`, "{type: long, optional: true}"},
		{"x", `null`, "{type: json, optional: true}"},
		{"x", `{"a":1,"b":true} {"a":2}`, "{type: struct, fields: {a: long, b: {type: boolean, optional: true}}}"},
		{"x", `[1,null] []`, "{type: list, of: {type: long, optional: true}}"},
		{"x", `1 [1]`, "json"},
		{"x", `0.5 0.10000000000000001`, "double"},
		{"x", `"12"`, "string"},
		{"price", `12.5 "3.25"`, "decimal(18,2)"},
		{"x", `12.5 3.25`, "decimal(18,2)"},
		{"baseFare", `12.5`, "decimal(18,2)"},
		{"multiplier", `1.5`, "double"},
		{"lat", `52.520008`, "double"},
	} {
		var events []string
		for value := range strings.FieldsSeq(c.values) {
			events = append(events, strings.Replace(fmt.Sprintf(`{%q:%s}`, c.key, value), `"x":absent`, "", 1))
		}
		if got, _ := land(t, events...); got.Fields[0].YAML() != c.key+": "+c.want {
			t.Errorf("%s gave %s, not %s", c.values, got.Fields[0].YAML(), c.want)
		}
	}
}

func TestADoubleSaysThatItIsNotForMoney(t *testing.T) {
	sample := NewSample()
	sample.Add([]byte(`{"x":1.125}`), 0)
	if text, err := sample.Contract(Options{Name: "s"}); err != nil || !strings.Contains(text, "x: double  # not exact") {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestThePartitionIsATimeThatEveryEventHas(t *testing.T) {
	for events, want := range map[string]string{
		`{"shipped":"2024-03-04","event_ts":1700000000}`: "event_ts",
		`{"birth_date":"1990-03-04","day":"2024-03-04"}`: "day",
		`{"id":1,"ts":1700000000} {"id":2}`:              "_ingest_time",
	} {
		if c, _ := land(t, strings.Fields(events)...); !slices.Equal(c.Partition,
			[]contract.Partition{{Transform: "day", Column: want}}) || !c.Lineage {
			t.Errorf("%s is partitioned by %v, not %s", events, c.Partition, want)
		}
	}
}

func TestEventsInArraysAndStrings(t *testing.T) {
	for records, want := range map[string]int{`{"a":1} [{"a":2},"{\"a\":3}"] "{\"a\":4}"`: 4, `{"a":1} []`: 1} {
		if _, facts := land(t, strings.Fields(records)...); len(facts) != want {
			t.Errorf("%s gave %q", records, facts)
		}
	}
}
