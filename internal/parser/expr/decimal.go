package expr

import (
	"errors"
	"math/big"
	"reflect"
	"regexp"
	"strconv"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// decimal is an exact number. CEL has none, so exactDecimals teaches its operators this one.
type decimal struct {
	*big.Rat
	// scale is how many digits string() gives after the point, at least.
	scale int
}

var decimalType = types.NewOpaqueType("decimal")

func decimalOf(unscaled decimal128.Num, scale int) decimal {
	return decimal{new(big.Rat).SetFrac(unscaled.BigInt(), decimal128.GetScaleMultiplier(scale).BigInt()), scale}
}

// exactly returns a number's value, or nil. A double counts as the shortest
// decimal that reads back as it, which is how its literal was written.
func exactly(v ref.Val) *big.Rat {
	switch v := v.(type) {
	case decimal:
		return v.Rat
	case types.Int:
		return new(big.Rat).SetInt64(int64(v))
	case types.Uint:
		return new(big.Rat).SetUint64(uint64(v))
	case types.Double:
		r, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(v), 'e', -1, 64))
		return r
	}
	return nil
}

func (d decimal) Type() ref.Type { return decimalType }
func (d decimal) Value() any     { return d.Rat }

func (d decimal) Equal(other ref.Val) ref.Val {
	r := exactly(other)
	return types.Bool(r != nil && d.Cmp(r) == 0)
}

func (d decimal) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a decimal has no native form")
}

func (d decimal) ConvertToType(t ref.Type) ref.Val {
	switch t {
	case types.TypeType:
		return decimalType
	case types.DoubleType:
		f, _ := d.Float64()
		return types.Double(f)
	case types.IntType:
		if whole := new(big.Int).Quo(d.Num(), d.Denom()); whole.IsInt64() {
			return types.Int(whole.Int64())
		}
	case types.StringType:
		digits, _ := d.FloatPrec()
		return types.String(d.FloatString(max(digits, d.scale)))
	}
	return types.NoSuchOverloadErr()
}

// operator is a binary operator, on exact numbers and on all else.
type operator struct {
	exact    func(a, b *big.Rat) ref.Val
	standard func(a, b ref.Val) ref.Val
}

var binaryOperators = map[string]*operator{
	operators.Equals: {compared(isZero), types.Equal},
	operators.NotEquals: {compared(func(c int) bool { return c != 0 }), func(a, b ref.Val) ref.Val {
		return types.Bool(types.Equal(a, b) != types.True)
	}},
	operators.Less:          ordering(func(c int) bool { return c < 0 }),
	operators.LessEquals:    ordering(func(c int) bool { return c <= 0 }),
	operators.Greater:       ordering(func(c int) bool { return c > 0 }),
	operators.GreaterEquals: ordering(func(c int) bool { return c >= 0 }),
	operators.Add:           {computed((*big.Rat).Add), by(traits.Adder.Add)},
	operators.Subtract:      {computed((*big.Rat).Sub), by(traits.Subtractor.Subtract)},
	operators.Multiply:      {computed((*big.Rat).Mul), by(traits.Multiplier.Multiply)},
	operators.Divide:        {divided((*big.Rat).Quo), by(traits.Divider.Divide)},
	operators.Modulo:        {divided(remainder), by(traits.Modder.Modulo)},
}

func isZero(c int) bool { return c == 0 }

func compared(holds func(int) bool) func(a, b *big.Rat) ref.Val {
	return func(a, b *big.Rat) ref.Val { return types.Bool(holds(a.Cmp(b))) }
}

func ordering(holds func(int) bool) *operator {
	return &operator{compared(holds), by(func(a traits.Comparer, b ref.Val) ref.Val {
		result := a.Compare(b)
		if c, ok := result.(types.Int); ok {
			return types.Bool(holds(int(c)))
		}
		return result
	})}
}

func computed(op func(z, a, b *big.Rat) *big.Rat) func(a, b *big.Rat) ref.Val {
	return func(a, b *big.Rat) ref.Val { return decimal{Rat: op(new(big.Rat), a, b)} }
}

func divided(op func(z, a, b *big.Rat) *big.Rat) func(a, b *big.Rat) ref.Val {
	return func(a, b *big.Rat) ref.Val {
		if b.Sign() == 0 {
			return types.NewErr("division by zero")
		}
		return computed(op)(a, b)
	}
}

func remainder(z, a, b *big.Rat) *big.Rat {
	z.Quo(a, b)
	z.SetInt(new(big.Int).Quo(z.Num(), z.Denom()))
	return z.Sub(a, z.Mul(z, b))
}

func by[Trait any](op func(Trait, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if receiver, ok := a.(Trait); ok {
			return op(receiver, b)
		}
		return types.NoSuchOverloadErr()
	}
}

func (o *operator) apply(operands ...ref.Val) ref.Val {
	a, b := operands[0], operands[1]
	if a.Type() != b.Type() || a.Type() == decimalType {
		if x, y := exactly(a), exactly(b); x != nil && y != nil {
			return o.exact(x, y)
		}
	}
	return o.standard(a, b)
}

var conversions = map[string]ref.Type{
	overloads.TypeConvertDouble: types.DoubleType,
	overloads.TypeConvertInt:    types.IntType,
	overloads.TypeConvertString: types.StringType,
}

func negate(operands ...ref.Val) ref.Val {
	switch v := operands[0].(type) {
	case decimal:
		return decimal{new(big.Rat).Neg(v.Rat), v.scale}
	case traits.Negater:
		return v.Negate()
	}
	return types.NoSuchOverloadErr()
}

// contains compares both ways round, since only a decimal knows that it equals an int.
func contains(operands ...ref.Val) ref.Val {
	list, ok := operands[1].(traits.Lister)
	if !ok {
		return by(traits.Container.Contains)(operands[1], operands[0])
	}
	for items := list.Iterator(); items.HasNext() == types.True; {
		if binaryOperators[operators.Equals].apply(operands[0], items.Next()) == types.True {
			return types.True
		}
	}
	return types.False
}

// exactDecimals swaps CEL's operators for ones that also take decimals.
func exactDecimals(tree *cel.Ast) interpreter.InterpretableDecoratorV2 {
	return func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if constant, ok := step.(interpreter.InterpretableConst); ok {
			if r := longLiteral(tree, constant); r != nil {
				return interpreter.NewConstValue(step.ID(), decimal{Rat: r}), nil
			}
		}
		call, ok := step.(interpreter.InterpretableCall)
		if !ok {
			return step, nil
		}
		var run func(...ref.Val) ref.Val
		switch name := call.Function(); {
		case binaryOperators[name] != nil:
			run = binaryOperators[name].apply
		case name == operators.Negate:
			run = negate
		case name == operators.In:
			run = contains
		case conversions[name] != nil:
			run = func(operands ...ref.Val) ref.Val { return operands[0].ConvertToType(conversions[name]) }
		default:
			return step, nil
		}
		return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), run), nil
	}
}

// untypedArithmetic makes the result of arithmetic dyn if a decimal may go into
// it. CEL would take price * 2 for an int, and refuse to compare that with 0.5.
func untypedArithmetic(mayBeDecimal func(name string) bool) (macros []cel.Macro) {
	for _, name := range []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide, operators.Modulo} {
		macros = append(macros, cel.GlobalMacro(name, 2, func(f cel.MacroExprFactory, _ ast.Expr, operands []ast.Expr) (ast.Expr, *cel.Error) {
			call, isUntyped := f.NewCall(name, operands...), false
			ast.PostOrderVisit(call, ast.NewExprVisitor(func(e ast.Expr) {
				isUntyped = isUntyped || e.Kind() == ast.IdentKind && mayBeDecimal(e.AsIdent())
			}))
			if isUntyped {
				call = f.NewCall(overloads.TypeConvertDyn, call)
			}
			return call, nil
		}))
	}
	return macros
}

var doubleLiteral = regexp.MustCompile(`^[-\s]*([\d.]+(?:[eE][-+]?\d{1,3})?)`)

// longLiteral returns a literal's value if it has more digits than a double keeps, and else nil.
func longLiteral(tree *cel.Ast, constant interpreter.InterpretableConst) *big.Rat {
	rounded, isDouble := constant.Value().(types.Double)
	place, found := tree.NativeRep().SourceInfo().GetOffsetRange(constant.ID())
	if !isDouble || !found {
		return nil
	}
	match := doubleLiteral.FindStringSubmatch(string([]rune(tree.Source().Content())[place.Start:]))
	if match == nil {
		return nil
	}
	written, ok := new(big.Rat).SetString(match[1])
	if ok && rounded < 0 {
		written.Neg(written)
	}
	if !ok || written.Cmp(exactly(rounded)) == 0 {
		return nil
	}
	return written
}
