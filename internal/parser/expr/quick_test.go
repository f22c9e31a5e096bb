package expr

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/schemas"
)

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func randomRule(r *rand.Rand, depth int) string {
	if depth > 0 && r.IntN(3) > 0 {
		return fmt.Sprintf(pick(r, "(%s && %s)", "(%s || %s)", "(!(%s) || %s)"), randomRule(r, depth-1), randomRule(r, depth-1))
	}
	number := pick(r, "0", "-1", "2", "0.01", "-0.015", "1.5", "0.0100000000000000000001", "1e30", "(1 + 1)")
	text, time := pick(r, "''", "'a'", "'ab'", "'é'"), pick(r, "timestamp('1970-01-02T00:00:00Z')",
		"timestamp('1970-01-01T00:00:00.0000015Z')", "timestamp('1969-12-31T23:59:59.999999Z')")
	sides := pick(r,
		[2]string{pick(r, "price", "cost"), number}, [2]string{
			"n", pick(r, "0", "-1", "2", "m"),
		}, [2]string{"price", "cost"}, [2]string{"d", pick(r, "0.0", "-1.5")},
		[2]string{"s", text}, [2]string{pick(r, "size(s)", "s.size()", "size(tags)"), pick(r, "0", "1", "2")},
		[2]string{pick(r, "ts", "day"), time})
	if r.IntN(2) == 0 {
		sides[0], sides[1] = sides[1], sides[0]
	}
	return pick(r,
		sides[0]+pick(r, " < ", " <= ", " == ", " != ", " >= ", " > ")+sides[1], sides[0]+pick(r, " < ", " == ", " > ")+sides[1],
		pick(r, "s", "price", "n")+pick(r, " == ", " != ")+"null", "b", "s in ['a', "+text+"]", "price in [0, "+number+"]",
		"s."+pick(r, "startsWith", "endsWith", "contains", "matches")+"("+text+")")
}

func TestQuickTestsAgreeWithCEL(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	text := `name: s
tables: {facts: a.b, dead_letters: a.c}
fields:
  price: {type: "decimal(9,2)", optional: true}
  cost: decimal(9,2)
  n: {type: long, optional: true}
  m: long
  ts: timestamp
  day: date
  b: {type: boolean, optional: true}
  d: double
  s: {type: string, optional: true}
  tags: {type: list, of: int}
rules:
`
	const rules, rows = 400, 100
	for i := range rules {
		text += fmt.Sprintf("  r%d: %q\n", i, randomRule(r, 2))
	}
	c, err := contract.Parse("c.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	vectors := column.ForFields(schemas.Facts(c).Fields)
	for range rows {
		for i, v := range vectors {
			switch f := c.Fields[i]; {
			case f.Optional && r.IntN(4) == 0:
				v.AppendNull()
			case f.Type == contract.String:
				v.AppendString(pick(r, "", "a", "ab", "ba", "é", "aé"))
			case f.Type == contract.Double:
				v.AppendDouble(pick(r, 0, -1.5, 2))
			case f.Type == contract.List:
				v.Children[0].AppendInt(1)
				v.EndItems()
			case f.Type == contract.Boolean:
				v.AppendInt(r.Int64N(2))
			default:
				v.AppendInt(pick[int64](r, -100, -2, -1, 0, 1, 2, 150, 200))
			}
		}
	}
	compiled, err := NewRules(c, vectors)
	if err != nil {
		t.Fatal(err)
	}
	judged := 0
	for i, quick := range compiled.tests {
		for row := 0; row < rows && quick != nil; row++ {
			compiled.row.index = row
			if got, want := quick(row), evaluate(compiled.programs[i], &compiled.row); got == want {
				judged++
			} else if got != Unevaluable {
				t.Fatalf("%s is %d for %s, where CEL has %d",
					c.Rules[i].Text, got, column.AppendRowJSON(nil, schemas.Facts(c).Fields, vectors, row), want)
			}
		}
	}
	if judged < rules*rows*3/4 {
		t.Errorf("only %d of %d were judged without CEL", judged, rules*rows)
	}
}

func TestPatternsAgreeWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	words := func(n int, among ...string) (text string) {
		for range r.IntN(n) {
			text += pick(r, among...)
		}
		return text
	}
	expressions := []string{"a[ab]{12}$"} // which has too many states
	for range 2000 {
		expressions = append(expressions, words(7, "a", "b", "^", "$", ".", "[0-9]", "(a|b$)",
			"+", "*", "?", "{2}", "|", "(?i)A", `\b`, "(?m)", "(?s)", "é", "[^a]", `\n`))
	}
	for i, expression := range expressions {
		p := newPattern(expression)
		want, err := regexp.Compile(expression)
		if (p == nil) != (err != nil) {
			t.Fatalf("%q: %v", expression, err)
		}
		for n := 0; p != nil && (n < 50 || i == 0 && n < 2000); n++ {
			text := words(6, "a", "b", "A", "1", "\n", "é")
			if i == 0 {
				text = strings.Repeat("b", 5) + words(30, "a", "b")
			}
			if p.matches([]byte(text)) != want.MatchString(text) {
				t.Fatalf("%q on %q is not %t", expression, text, want.MatchString(text))
			}
		}
	}
}
