package contract

import (
	"reflect"
	"strings"
	"testing"
)

const head = "name: orders\ntables: {facts: shop.facts, dead_letters: shop.dlq}\n"

func mustParse(t *testing.T, text string) *Contract {
	t.Helper()
	c, err := Parse("c.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestMistakesNameTheLineAndAWayOut(t *testing.T) {
	for body, want := range map[string]string{
		"fields:\n  a: decimel(18,2)":                        `c.yaml:4: unknown type "decimel(18,2)"; did you mean "decimal(18,2)"?`,
		"fields:\n  a: bigint":                               `c.yaml:4: unknown type "bigint"; did you mean "long"?`,
		"fields:\n  a: decimal(40,2)":                        "c.yaml:4: cannot use the type",
		"fields:\n  a:":                                      "c.yaml:4: the field a needs a type",
		"fields: {a: int}\npartiton: []":                     `c.yaml:4: unknown key "partiton" in the contract; did you mean "partition"?`,
		"fields:\n  a: {type: int, optinal: true}":           `c.yaml:4: unknown key "optinal" in the field a; did you mean "optional"?`,
		"fields:\n  a: {type: int, unit: ms}":                "c.yaml:4: unit does not apply to",
		"fields:\n  a: {type: timestamp, unit: sec}":         `c.yaml:4: unit cannot be "sec"`,
		"fields:\n  a: {type: timestamp, zone: CEST}":        `c.yaml:4: unknown zone "CEST"`,
		"fields:\n  a: {type: list}":                         `c.yaml:4: the field a has no "of"`,
		"fields:\n  a: {type: int, from: 'b..c'}":            `c.yaml:4: cannot read the path "b..c"`,
		"fields:\n  a: int\n  a: long":                       `c.yaml:5: "a" stands twice`,
		"fields:\n  a: int\n  A: long":                       "c.yaml:5: \"a\" and \"A\" are one column",
		"fields:\n  a.b: int":                                "c.yaml:4: \"a.b\" cannot be a column's name",
		"fields: {_id: string}\nlineage: true":               "c.yaml:3: sluice adds a column _id",
		"fields: {time: timestamp}\npartition: [days(tim)]":  `c.yaml:4: cannot partition by "tim", which is no column; did you mean "time"?`,
		"fields: {a: string}\npartition: [days(a)]":          "c.yaml:4: day does not apply to a",
		"fields: {a: string}\npartition: [bucket(a)]":        "c.yaml:4: bucket needs a number",
		"fields: {a: date}\npartition: [days(a), months(a)]": "c.yaml:4: months(a) repeats",
		"fields: {a: boolean}\nrules:\n  r: !a == true":      "c.yaml:5: \"r\" begins with !",
		"fields: {a: int}\nskip:\n  s: ! has(event.a)":       "c.yaml:5: \"s\" begins with !",
		"fields: {a: int}\nregistry: http://u:secret@host":   "c.yaml:4: a contract travels with its job",
		"fields: {a: int}\nsource: kafka://u:secret@host/t":  "c.yaml:4: a kafka:// URL takes no credentials",
		"fields: {a: int}\nmax_record_bytes: lots":           "c.yaml:4: max_record_bytes must be a size",
		"fields:\n\ta: int":                                  "c.yaml:4: not valid YAML",
		"fields: {a: int}\n---\nname: other":                 "c.yaml:4: a second YAML document",
		"fields: &f {a: {type: struct, fields: *f}}":         "c.yaml:3: fields are nested more than 32 deep",
		"": `c.yaml:1: the contract has no "fields"`,
		"fields:\n  a: {type: int, default: null}":             "c.yaml:4: a default cannot be null",
		"fields:\n  a: {type: string, meta: key, from: other}": "c.yaml:4: meta is for a top-level column",
	} {
		if _, err := Parse("c.yaml", head+body); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q\n got: %v\nwant: %s", body, err, want)
		}
	}
}

func TestCommasInFlowStyleNeedNoQuotes(t *testing.T) {
	c := mustParse(t, head+"fields: {a: decimal(18,2), b: {type: decimal(9, 1), optional: true}}\npartition: [bucket(16, a), b]")
	if a, b := c.Fields[0].TypeName(), c.Fields[1].TypeName(); a != "decimal(18,2)" || b != "decimal(9,1)" || !c.Fields[1].Optional {
		t.Errorf("the types are %s and %s", a, b)
	}
	if want := []Partition{{"bucket[16]", "a"}, {"identity", "b"}}; !reflect.DeepEqual(c.Partition, want) {
		t.Errorf("the partition is %v", c.Partition)
	}
}

func TestVersionFollowsMeaningOnly(t *testing.T) {
	version := mustParse(t, head+"fields: {a: int}").Version()
	if other := mustParse(t, "# a comment\n"+head+"fields:\n  a: {type: int, from: a}").Version(); other != version {
		t.Error("the layout of the file changed the version")
	}
	if other := mustParse(t, head+"fields: {a: long}").Version(); other == version {
		t.Error("another type left the version as it was")
	}
}

func TestPathsReadBackAsPrinted(t *testing.T) {
	for text, want := range map[string]string{
		"a": "$.a", "$": "$", "$.a.b": "$.a.b", "items[0].sku": "$.items[0].sku", `a["b.c"]`: `$.a["b.c"]`,
		`['a b'][1]`: `$["a b"][1]`, "$id": "$.$id", `["x\"]\n"]`: `$["x\"]\n"]`,
	} {
		path, err := ParsePath(text)
		again, _ := ParsePath(path.String())
		if err != nil || path.String() != want || !reflect.DeepEqual(path, again) {
			t.Errorf("%s reads as %s, then %s (%v)", text, path, again, err)
		}
	}
}
