package contract

import (
	"strings"
	"testing"
)

func TestMistakesInRoutesNameTheLine(t *testing.T) {
	const routed = "name: app\ntables: {dead_letters: app.dlq}\nfields: {id: long}\nrules: {positive: id > 0}\nroute:\n  by: type\n"
	for body, want := range map[string]string{
		"  to: {A: skip}":                                         "c.yaml:5: no route has a table",
		"  to:\n    A: {fields: {n: int}}":                        `c.yaml:8: the route A has no "table"`,
		"  to:\n    A: orders":                                    `c.yaml:8: "orders" is no table name`,
		"  to:\n    A: 'app.{route}'":                             "c.yaml:8: {route} is for `others`",
		"  others: '{route}.events'":                              "c.yaml:7: a sender must not choose the namespace",
		"  to:\n    A: app.dlq":                                   "c.yaml:",
		"  to:\n    A: app.app_ledger":                            "c.yaml:",
		"  to:\n    A: app.a\n    B: app.A":                       "c.yaml:9: app.a and app.A are one table",
		"  to:\n    A: {tabel: app.a}":                            `c.yaml:8: unknown key "tabel" in the route A; did you mean "table"?`,
		"  others: app.rest\n  max_tables: 0":                     "c.yaml:8: max_tables",
		"  to:\n    A: {table: app.a, fields: {id: string}}":      "c.yaml:8: every route has the column id already",
		"  to:\n    A: {table: app.a, rules: {positive: 'true'}}": "c.yaml:8: the contract's rules have the name positive",
		"  to:\n    A: {table: app.a, partition: [n]}":            `c.yaml:8: cannot partition by "n"`,
		"  to:\n    A: {table: app.a, fields: {n: int}}\n    B: {table: app.a, fields: {n: string}}": "c.yaml:9: the routes of app.a share its column n",
		"  to:\n    A: {table: app.a, unknown: keep}\n    B: {table: app.a, unknown: add}":           "c.yaml:8: the routes of app.a differ in unknown",
	} {
		if _, err := Parse("c.yaml", routed+body); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q\n got: %v\nwant: %s", body, err, want)
		}
	}
}

func TestARoutesNameHasOnlyLettersDigitsAndSingleUnderscores(t *testing.T) {
	for value, want := range map[string]string{
		"Order Completed": "order_completed", "app.orders-v2": "app_orders_v2", "../../etc": "etc", "__a__b__": "a_b", "注文": "",
	} {
		if got := RouteName(value); got != want {
			t.Errorf("%q gives %q, not %q", value, got, want)
		}
	}
}

// A rival may have added a column of another kind than the one that is asked for. That is a conflict, and no lack of room.
func TestAFieldDecidesOnTheKeysOfAnotherKindOfValue(t *testing.T) {
	c := mustParse(t, head+"fields: {l: {type: list, of: {type: struct, fields: {a: int}}}, s: {type: struct, fields: {a: int}}, n: int}")
	for path, want := range map[string]bool{
		"$.l.a": true, "$.s[]": true, "$.n.a": true, "$.l[].a": true, "$.l[].b": false, "$.s.b": false, "$.no": false,
	} {
		if c.Reads(path) != want {
			t.Errorf("%s: not %v", path, want)
		}
	}
}
