package repair

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/parser/value"
)

// jq computes with doubles, so `.cents / 100` could change an amount and land it.
// Here + - * / and tonumber are exact, and a double that comes out of any other
// function is refused if it is too large to be trusted.

// prelude defines the operators' stand-ins. Each leaves all but numbers to jq's own.
// The right operand comes first, since with several values on both sides that is jq's outer loop.
const prelude = `
def tonumber: _decimal // tonumber_;
def _exact_add($b; $a): _exact("+"; $a; $b) // ($a + $b);
def _exact_sub($b; $a): _exact("-"; $a; $b) // ($a - $b);
def _exact_mul($b; $a): _exact("*"; $a; $b) // ($a * $b);
def _exact_div($b; $a): _exact("/"; $a; $b) // ($a / $b);
def fromjson: _decode;
def add(f): reduce f as $x (null; _exact_add($x; .));
def add: add(.[]);
def tojson: _checked | tojson_;
def tostring: _checked | tostring_;
def _all_reachable(f): reduce path(f) as $p (.; _reachable($p));
`

var standIns = map[gojq.Operator]string{
	gojq.OpAdd: "_exact_add", gojq.OpSub: "_exact_sub", gojq.OpMul: "_exact_mul", gojq.OpDiv: "_exact_div",
	gojq.OpUpdateAdd: "_exact_add", gojq.OpUpdateSub: "_exact_sub", gojq.OpUpdateMul: "_exact_mul", gojq.OpUpdateDiv: "_exact_div",
}

func compileExact(text string) (*gojq.Code, error) {
	query, err := gojq.Parse(text)
	if err != nil {
		return nil, err
	}
	definitions, err := gojq.Parse("def tonumber_: tonumber; def tojson_: tojson; def tostring_: tostring;" +
		prelude + guardsFor(text) + ".")
	if err != nil {
		return nil, err
	}
	swapOperators(reflect.ValueOf(query))
	query.FuncDefs = append(definitions.FuncDefs, query.FuncDefs...)
	return gojq.Compile(query, append([]gojq.CompilerOption{
		gojq.WithFunction("_exact", 3, 3, exactOperation), gojq.WithFunction("_decimal", 0, 0, decimalText),
		gojq.WithFunction("_decode", 0, 0, decodeText), gojq.WithFunction("_checked", 0, 0, checked),
		gojq.WithFunction("parse_time", 1, 8, timeParser()),
	}, guardFunctions...)...)
}

// decodeText stands in for fromjson, which would drop a repeated key and replace half of a surrogate pair.
func decodeText(v any, _ []any) any {
	text, ok := v.(string)
	if !ok {
		return fmt.Errorf("fromjson cannot be applied to: %s", gojq.TypeOf(v))
	}
	decoded, err := Decode([]byte(text))
	if err != nil {
		return err
	}
	return decoded
}

// timeParser gives parse_time(LAYOUT; ...), which spells a text in a contract's layout as RFC 3339. It leaves any
// other value as it is, and so a text that two layouts read differently. jq's strptime would lose the fraction, and
// make a time without an offset UTC.
func timeParser() func(any, []any) any {
	layouts := map[string]*value.Layout{}
	return func(v any, formats []any) any {
		text, _ := v.(string)
		reading := ""
		for _, f := range formats {
			format, _ := f.(string)
			if layouts[format] == nil {
				layout, err := value.NewLayout(format)
				if err != nil {
					return err
				}
				if len(layouts) >= maxLayouts {
					clear(layouts)
				}
				layouts[format] = layout
			}
			if respelt, fits := layouts[format].Respell(text); fits && reading != "" && reading != respelt {
				return v
			} else if fits {
				reading = respelt
			}
		}
		if reading == "" {
			return v
		}
		return reading
	}
}

// maxLayouts bounds the cache of a repair that takes its layout from the event.
const maxLayouts = 64

// swapOperators rewrites each query within v. gojq's syntax tree has no visitor.
func swapOperators(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			swapOperators(v.Elem())
			if q, ok := v.Interface().(*gojq.Query); ok {
				swapOperator(q)
			} else if t, ok := v.Interface().(*gojq.Term); ok && t.Type == gojq.TermTypeNumber {
				swapLiteral(t)
			}
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			swapOperators(field)
		}
	case reflect.Slice:
		for i := range v.Len() {
			swapOperators(v.Index(i))
		}
	default:
	}
}

func call(name string, args ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}}}
}

func swapOperator(q *gojq.Query) {
	if slices.Contains([]gojq.Operator{gojq.OpAssign, gojq.OpModify, gojq.OpUpdateMod, gojq.OpUpdateAlt}, q.Op) {
		guardAssignment(q)
		return
	}
	name := standIns[q.Op]
	if name == "" || q.Op == gojq.OpAdd && isObject(q.Right) { // that is no sum of numbers
		return
	}
	if !strings.HasSuffix(q.Op.String(), "=") {
		*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call(name, q.Right, q.Left).Term}
		return
	}
	// l *= r is r as $v | l |= . * $v
	update := &gojq.Query{
		Op: gojq.OpModify, Left: q.Left, Right: call(name, call("$_operand"), &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIdentity}}),
	}
	guardAssignment(update)
	*q = gojq.Query{FuncDefs: q.FuncDefs, Op: gojq.OpPipe, Left: q.Right, Patterns: []*gojq.Pattern{{Name: "$_operand"}}, Right: update}
}

// swapLiteral keeps the digits of a literal that jq would make a double with another value.
func swapLiteral(t *gojq.Term) {
	written := rational(decimalText(t.Number, nil))
	if written == nil || !strings.ContainsAny(t.Number, ".eE") {
		return
	}
	double, _ := written.Float64()
	if kept := rational(double); kept == nil || kept.Cmp(written) != 0 {
		t.Query, _ = gojq.Parse(strconv.Quote(t.Number) + " | _decimal") // a number needs no escapes
		t.Type = gojq.TermTypeQuery
	}
}

func isNumber(v any) bool { return gojq.TypeOf(v) == "number" }

// rational returns a number's value, or nil. A double counts as its shortest spelling, which is how a literal was written.
func rational(v any) *big.Rat {
	if !isNumber(v) {
		return nil
	}
	text := fmt.Sprint(v)
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if f, isDouble := v.(float64); isDouble && !isTrusted(f) || len(text) > 400 || len(exponent) > 4 {
		return nil
	}
	r, _ := new(big.Rat).SetString(text)
	return r
}

// quotientDigits is where a division that never ends is cut: past what a decimal column holds.
const quotientDigits = 40

func exactOperation(_ any, args []any) any {
	a, b := rational(args[1]), rational(args[2])
	switch {
	case (a == nil || b == nil) && isTooLarge(args[0], args[1], args[2]):
		return errTooLarge
	case (a == nil || b == nil) && isNumber(args[1]) && isNumber(args[2]): // a quotient could be small enough to pass for exact
		return errRounded
	case a == nil || b == nil || args[0] == "/" && b.Sign() == 0:
		return nil
	case args[0] == "+":
		a.Add(a, b)
	case args[0] == "-":
		a.Sub(a, b)
	case args[0] == "*":
		a.Mul(a, b)
	default:
		a.Quo(a, b)
	}
	digits, ends := a.FloatPrec()
	if !ends {
		digits += quotientDigits
	}
	return json.Number(a.FloatString(digits))
}

// looseNumber is a number as jq reads it: JSON's, or such as +1, 007, .5 and 5.
var looseNumber = regexp.MustCompile(`^(?:\+|(-))?0*(\d*)(?:(\.\d+)|\.)?([eE][-+]?\d+)?$`)

// decimalText returns a string that spells a number as that number, and else null.
func decimalText(v any, _ []any) any {
	text, _ := v.(string)
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		return nil
	}
	if json.Valid([]byte(text)) {
		return json.Number(text)
	}
	if parts := looseNumber.FindStringSubmatch(text); parts != nil {
		return json.Number(parts[1] + cmp.Or(parts[2], "0") + parts[3] + parts[4])
	}
	return nil
}

// isTrusted reports whether a double is small enough to have kept all its whole digits.
func isTrusted(f float64) bool { return math.Abs(f) < 1<<53 }

// maxResultBytes bounds what a repair can make. jq looks at the clock between its
// steps, but one step may join two huge texts, or spell a value whose parts are shared.
// A test lowers it.
var maxResultBytes = 256 << 20

// isTooLarge reports whether joining or repeating would go beyond that.
func isTooLarge(operator, a, b any) bool {
	size := func(v any) float64 {
		switch v := v.(type) {
		case string:
			return float64(len(v))
		case []any:
			return float64(len(v)) * 16
		}
		return 0
	}
	_, isMerge := a.(map[string]any)
	switch {
	case operator == "/":
		return !fitsSplit(a, b)
	case operator == "*" && isMerge:
		return !fitsJoined(b, nil)
	case operator != "*":
		return size(a)+size(b) > float64(maxResultBytes)
	}
	if size(a) == 0 {
		a, b = b, a
	}
	if times := rational(b); size(a) > 0 && times != nil {
		n, _ := times.Float64()
		return size(a)*n > float64(maxResultBytes)
	}
	return false
}

// checked passes on a value that is about to become a text, in which checkResult would no longer see its faults.
func checked(v any, _ []any) any {
	if err := checkResult(v, new(maxResultBytes)); err != nil {
		return err
	}
	return v
}

// checkResult refuses a double that may be a rounded number, bytes that JSON would replace, and more than room bytes.
func checkResult(v any, room *int) (err error) {
	*room -= 2
	if *room < 0 {
		return errTooLarge
	}
	switch v := v.(type) {
	case float64:
		if !isTrusted(v) {
			return errRounded
		}
	case json.Number:
		*room -= len(v)
	case string:
		*room -= len(v)
		if !utf8.ValidString(v) {
			return errNotText
		}
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			err = checkResult(v[i], room)
		}
	case map[string]any:
		for key, member := range v {
			if err == nil {
				err = checkResult(key, room)
			}
			if err == nil {
				err = checkResult(member, room)
			}
		}
	}
	if *room < 0 {
		return errTooLarge
	}
	return err
}
