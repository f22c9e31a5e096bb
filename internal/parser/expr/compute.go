package expr

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
)

// Computation is a field's `compute`. It is not safe for concurrent use.
type Computation struct {
	program cel.Program
	isDate  bool
	rowVariables
	event foundObject
	// keys has those that the expression names as event.KEY.
	keys []string
}

// NewComputation compiles that of c.Fields[at]. The vectors hold c.Fields, in order.
func NewComputation(c *contract.Contract, at int, vectors []*column.Vector) (*Computation, error) {
	own := &c.Fields[at]
	r := &Computation{isDate: own.Type == contract.Date, rowVariables: rowVariables{columns: map[string]boundColumn{}}}
	variables, names := map[string]*cel.Type{}, []string{"event"}
	for i := range c.Fields[:at] {
		f := &c.Fields[i]
		variables[f.Name], r.columns[f.Name], names = celType(f), boundColumn{f, vectors[i]}, append(names, f.Name)
	}
	variables["event"] = cel.DynType
	env, err := newEnv(variables, func(string) bool { return true })
	if err != nil {
		return nil, c.Errorf(own.Line, "cannot use the columns in compute: %v", err)
	}
	e := contract.Expression{Name: own.Name, Text: own.Compute, Line: own.Line}
	tree, err := compile(env, c, "compute of", e, names)
	if err == nil {
		r.program, err = program(env, c, e, tree)
		ast.PreOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
			if e.Kind() == ast.SelectKind && e.AsSelect().Operand().AsIdent() == "event" {
				r.keys = append(r.keys, e.AsSelect().FieldName())
			}
		}))
	}
	return r, err
}

// FindWith has the scan of each event find the keys that the expression names, which spares it a scan for each.
func (r *Computation) FindWith(root *jsonscan.Place) {
	r.event.places = map[types.String]*jsonscan.Place{}
	for _, key := range r.keys {
		r.event.places[types.String(key)] = root.Key(key)
	}
}

// foundObject is an event, with the places of some keys.
type foundObject struct {
	jsonObject
	places map[types.String]*jsonscan.Place
}

func (o *foundObject) Find(key ref.Val) (ref.Val, bool) {
	name, _ := key.(types.String)
	if place := o.places[name]; place != nil && !place.Repeated && place.Value.Kind != jsonscan.Absent {
		return jsonValue(o.data, place.Value), true
	}
	return o.jsonObject.Find(key)
}

// ResolveName implements cel.Activation. The raw event comes before a column of its name.
func (r *Computation) ResolveName(name string) (any, bool) {
	if name == "event" {
		return &r.event, true
	}
	return r.rowVariables.ResolveName(name)
}

// AppendJSON appends the value for a valid event, whose earlier columns are at a row. It reports false if there is none.
func (r *Computation) AppendJSON(out, data []byte, event jsonscan.Value, row int) (_ []byte, ok bool) {
	r.event.jsonObject, r.index = jsonObject{data, event}, row
	v, _, _ := r.program.Eval(r) // an error is a value that has no JSON
	return r.appendValue(out, v)
}

// endlessDigits are kept of a fraction that never ends. They are more than any decimal has, so its field must say how to round.
const endlessDigits = 40

func (r *Computation) appendValue(out []byte, v ref.Val) (_ []byte, ok bool) {
	switch v := v.(type) {
	case types.String:
		return jsonscan.AppendQuoted(out, []byte(v)), true
	case types.Int:
		return strconv.AppendInt(out, int64(v), 10), true
	case types.Uint:
		return strconv.AppendUint(out, uint64(v), 10), true
	case types.Double:
		return strconv.AppendFloat(out, float64(v), 'f', -1, 64), !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0)
	case decimal:
		digits, isExact := v.FloatPrec()
		if !isExact {
			digits = endlessDigits
		}
		return append(out, v.FloatString(max(digits, v.scale))...), true
	case types.Bool:
		return strconv.AppendBool(out, bool(v)), true
	case types.Bytes:
		return strconv.AppendQuote(out, base64.StdEncoding.EncodeToString(v)), true
	case types.Timestamp:
		if r.isDate {
			return strconv.AppendQuote(out, v.UTC().Format(time.DateOnly)), true
		}
		return strconv.AppendQuote(out, v.UTC().Format(time.RFC3339Nano)), true
	case types.Null:
		return append(out, "null"...), true
	case *types.Optional:
		if !v.HasValue() {
			return append(out, "null"...), true
		}
		return r.appendValue(out, v.GetValue())
	}
	return r.appendParts(out, v)
}

func (r *Computation) appendParts(out []byte, v ref.Val) (_ []byte, ok bool) {
	ok = true
	switch v := v.(type) {
	case *foundObject:
		return r.appendValue(out, v.jsonObject)
	case jsonObject:
		return append(out, v.at.In(v.data)...), true
	case traits.Lister:
		out = append(out, '[')
		for items := v.Iterator(); items.HasNext() == types.True && ok; {
			out, ok = r.appendValue(jsonscan.AppendComma(out), items.Next())
		}
		return append(out, ']'), ok
	case traits.Mapper:
		var keys []string
		for items := v.Iterator(); items.HasNext() == types.True && ok; {
			var key types.String
			key, ok = items.Next().(types.String)
			keys = append(keys, string(key))
		}
		slices.Sort(keys) // or an event would give another row each time
		out = append(out, '{')
		for i := 0; i < len(keys) && ok; i++ {
			out, ok = r.appendValue(jsonscan.AppendKey(out, keys[i]), v.Get(types.String(keys[i])))
		}
		return append(out, '}'), ok
	}
	return out, false
}
