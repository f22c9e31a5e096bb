package expr

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"slices"
	"time"
	"unicode/utf8"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
)

// test is a rule, or a part of one, that reads the vectors and makes no values.
// It takes a few nanoseconds where CEL takes hundreds. For a row that it cannot
// judge, as one with a null, it is Unevaluable, and CEL is asked.
type test func(row int) Result

func resultOf(holds bool) Result {
	if holds {
		return True
	}
	return False
}

// quickener makes tests of the forms that most rules have: columns compared
// with constants or each other, the string functions, and &&, || and ! of those.
type quickener struct {
	columns map[string]boundColumn
	// constant gives the value of an expression that reads no column, or nil.
	constant func(ast.Expr) ref.Val
}

// testOf returns nil for any other form.
func (q *quickener) testOf(e ast.Expr) test {
	if c, isColumn := q.columns[e.AsIdent()]; isColumn && c.field.Type == contract.Boolean {
		return unlessNull(c, func(row int) Result { return resultOf(c.vector.Ints[row] != 0) })
	}
	name, operands := callOf(e)
	switch name {
	case operators.LogicalNot:
		return negated(q.testOf(operands[0]))
	case operators.LogicalAnd:
		return firstThatIs(False, q.testOf(operands[0]), q.testOf(operands[1]))
	case operators.LogicalOr:
		return firstThatIs(True, q.testOf(operands[0]), q.testOf(operands[1]))
	case operators.In:
		var alternatives []test
		for _, item := range operands[1].AsList().Elements() {
			alternatives = append(alternatives, q.comparison(operands[0], item, orderings[operators.Equals]))
		}
		if len(alternatives) > 0 && len(operands[1].AsList().OptionalIndices()) == 0 {
			return firstThatIs(True, alternatives...)
		}
	case overloads.StartsWith, overloads.EndsWith, overloads.Contains, overloads.Matches:
		return q.textTest(name, operands[0], operands[1])
	}
	if holds, isComparison := orderings[name]; isComparison {
		if t := q.comparison(operands[0], operands[1], holds); t != nil {
			return t
		}
		return q.comparison(operands[1], operands[0], verdicts{holds[2], holds[1], holds[0]})
	}
	return nil
}

// callOf returns a call's function and operands, of which a method's receiver is the first.
func callOf(e ast.Expr) (name string, operands []ast.Expr) {
	call := e.AsCall()
	if e.Kind() == ast.CallKind && call.IsMemberFunction() {
		return call.FunctionName(), append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return call.FunctionName(), call.Args()
}

func unlessNull(c boundColumn, t test) test {
	if !c.field.Optional || t == nil {
		return t
	}
	return func(row int) Result {
		if c.vector.IsNull(row) {
			return Unevaluable
		}
		return t(row)
	}
}

func negated(t test) test {
	if t == nil {
		return nil
	}
	return func(row int) Result { return [...]Result{False: True, True: False, Unevaluable: Unevaluable}[t(row)] }
}

// firstThatIs is || for True and && for False. As in CEL, one part that settles it is enough.
func firstThatIs(settling Result, parts ...test) test {
	if slices.ContainsFunc(parts, func(t test) bool { return t == nil }) {
		return nil
	}
	return func(row int) Result {
		rest := True - settling
		for _, t := range parts {
			if result := t(row); result == settling {
				return result
			} else if result == Unevaluable {
				rest = result
			}
		}
		return rest
	}
}

// verdicts is a comparison's results for less, the same, and more.
type verdicts [3]Result

var orderings = map[string]verdicts{
	operators.Less: {True, False, False}, operators.LessEquals: {True, True, False}, operators.Equals: {False, True, False},
	operators.NotEquals: {True, False, True}, operators.GreaterEquals: {False, True, True}, operators.Greater: {False, False, True},
}

// comparison compares a column, or its size, with a constant or a column of its type.
func (q *quickener) comparison(left, right ast.Expr, holds verdicts) test {
	if name, operands := callOf(left); name == overloads.Size {
		return q.sizeComparison(operands[0], q.constant(right), holds)
	}
	c, isColumn := q.columns[left.AsIdent()]
	if !isColumn {
		return nil
	}
	v := c.vector
	if other, isColumn := q.columns[right.AsIdent()]; isColumn {
		if v.Kind != column.Int || other.vector.Kind != column.Int || c.field.Type != other.field.Type ||
			c.field.Scale != other.field.Scale || c.field.Type == contract.Double {
			return nil
		}
		return unlessNull(c, unlessNull(other, func(row int) Result { return holds[1+cmp.Compare(v.Ints[row], other.vector.Ints[row])] }))
	}
	constant := q.constant(right)
	if constant == types.NullValue && holds[0] == holds[2] {
		return func(row int) Result { return [...]Result{False: holds[0], True: holds[1]}[resultOf(v.IsNull(row))] }
	}
	if text, isText := constant.(types.String); isText && c.field.Type == contract.String {
		want := []byte(text)
		return unlessNull(c, func(row int) Result { return holds[1+bytes.Compare(v.Bytes(row), want)] })
	}
	if want, isDouble := constant.(types.Double); isDouble && c.field.Type == contract.Double && !math.IsNaN(float64(want)) {
		return unlessNull(c, func(row int) Result { return holds[1+cmp.Compare(v.Double(row), float64(want))] })
	}
	want, holds, ok := whole(inUnitsOf(c, constant), holds)
	if !ok {
		return nil
	}
	return unlessNull(c, func(row int) Result { return holds[1+cmp.Compare(v.Ints[row], want)] })
}

// inUnitsOf returns a constant as a column stores its values, or nil if they are of other kinds.
func inUnitsOf(c boundColumn, constant ref.Val) *big.Rat {
	t, isTime := constant.(types.Timestamp)
	number := exactly(constant)
	switch kind := c.field.Type; {
	case number != nil && (kind == contract.Int || kind == contract.Long || kind == contract.Decimal && c.vector.Kind == column.Int):
		return new(big.Rat).Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.field.Scale)), nil)))
	case isTime && (kind == contract.Timestamp || kind == contract.Date):
		seconds := new(big.Rat).Add(big.NewRat(t.Unix(), 1), big.NewRat(int64(t.Nanosecond()), int64(time.Second)))
		if kind == contract.Date {
			return seconds.Quo(seconds, big.NewRat(24*60*60, 1))
		}
		return seconds.Mul(seconds, big.NewRat(1e6, 1))
	}
	return nil
}

// whole rounds a number down. What equals the result of rounding a fraction is less than the number.
func whole(number *big.Rat, holds verdicts) (int64, verdicts, bool) {
	if number == nil {
		return 0, holds, false
	}
	if !number.IsInt() {
		holds[1] = holds[0]
	}
	floor := new(big.Int).Div(number.Num(), number.Denom())
	return floor.Int64(), holds, floor.IsInt64()
}

func (q *quickener) sizeComparison(of ast.Expr, constant ref.Val, holds verdicts) test {
	c, isColumn := q.columns[of.AsIdent()]
	want, holds, ok := whole(exactly(constant), holds)
	switch {
	case !isColumn || !ok:
	case c.field.Type == contract.String:
		return unlessNull(c, func(row int) Result { return holds[1+cmp.Compare(int64(utf8.RuneCount(c.vector.Bytes(row))), want)] })
	case c.vector.Kind == column.Repeated:
		return unlessNull(c, func(row int) Result {
			start, end := c.vector.Items(row)
			return holds[1+cmp.Compare(int64(end-start), want)]
		})
	}
	return nil
}

func (q *quickener) textTest(function string, of, argument ast.Expr) test {
	c, isColumn := q.columns[of.AsIdent()]
	text, isText := q.constant(argument).(types.String)
	if !isColumn || !isText || c.field.Type != contract.String {
		return nil
	}
	if function == overloads.Matches {
		p := newPattern(string(text))
		if p == nil {
			return nil
		}
		return unlessNull(c, func(row int) Result { return resultOf(p.matches(c.vector.Bytes(row))) })
	}
	has, part := map[string]func(_, _ []byte) bool{
		overloads.StartsWith: bytes.HasPrefix, overloads.EndsWith: bytes.HasSuffix, overloads.Contains: bytes.Contains,
	}[function], []byte(text)
	return unlessNull(c, func(row int) Result { return resultOf(has(c.vector.Bytes(row), part)) })
}
