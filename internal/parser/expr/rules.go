package expr

import (
	"fmt"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
)

// Rules are a contract's rules, bound to the vectors of its fields. They are
// not safe for concurrent use.
type Rules struct {
	programs []cel.Program
	// tests has a quicker way for each program, or nil.
	tests []test
	row   rowVariables
}

// NewRules compiles c.Rules. The vectors hold c.Fields, in order.
func NewRules(c *contract.Contract, vectors []*column.Vector) (*Rules, error) {
	r := &Rules{row: rowVariables{columns: map[string]boundColumn{}}}
	if len(c.Rules) == 0 {
		return r, nil
	}
	variables, names := map[string]*cel.Type{}, []string{}
	for i := range c.Fields {
		f := &c.Fields[i]
		variables[f.Name], r.row.columns[f.Name], names = celType(f), boundColumn{f, vectors[i]}, append(names, f.Name)
	}
	env, err := newEnv(variables, func(name string) bool {
		c, isColumn := r.row.columns[name]
		return !isColumn || c.field.Type == contract.Decimal || c.field.Of != nil || c.field.Fields != nil
	})
	if err != nil {
		return nil, c.Errorf(c.Rules[0].Line, "cannot use the columns in rules: %v", err)
	}
	for _, rule := range c.Rules {
		tree, err := check(env, c, "rule", rule, names)
		if err != nil {
			return nil, err
		}
		if name := r.misusedDecimal(tree.NativeRep()); name != "" {
			return nil, c.Errorf(rule.Line, "in the rule %s: %s is a decimal; compare it with a number, such as 9.99", rule.Name, name)
		}
		if err := r.checkMembers(tree.NativeRep()); err != nil {
			return nil, c.Errorf(rule.Line, "in the rule %s: %v", rule.Name, err)
		}
		p, err := program(env, c, rule, tree)
		if err != nil {
			return nil, err
		}
		quick := quickener{columns: r.row.columns, constant: func(e ast.Expr) ref.Val { return constantOf(env, tree, e) }}
		r.programs, r.tests = append(r.programs, p), append(r.tests, quick.testOf(tree.NativeRep().Expr()))
	}
	return r, nil
}

// misusedDecimal names a decimal column that is compared with what is no
// number. CEL cannot tell, because decimals are declared as dyn.
func (r *Rules) misusedDecimal(tree *ast.AST) (name string) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.CallKind || binaryOperators[e.AsCall().FunctionName()] == nil {
			return
		}
		operands := e.AsCall().Args()
		for i, operand := range operands {
			if c, ok := r.row.columns[operand.AsIdent()]; ok && c.field.Type == contract.Decimal {
				switch tree.GetType(operands[1-i].ID()).Kind() {
				case types.StringKind, types.BoolKind, types.TimestampKind, types.BytesKind:
					name = c.field.Name
				default:
				}
			}
		}
	}))
	return name
}

// checkMembers finds a name that a struct does not have. CEL cannot, because structs are declared as maps.
func (r *Rules) checkMembers(tree *ast.AST) (err error) {
	scope := map[string]*contract.Field{}
	for name, c := range r.row.columns {
		scope[name] = c.field
	}
	var fieldOf func(ast.Expr) *contract.Field
	fieldOf = func(e ast.Expr) *contract.Field {
		if e.Kind() != ast.SelectKind {
			return scope[e.AsIdent()]
		}
		parent, name := fieldOf(e.AsSelect().Operand()), e.AsSelect().FieldName()
		if parent == nil || parent.Type != contract.Struct {
			return nil
		}
		var names []string
		for i := range parent.Fields {
			if names = append(names, parent.Fields[i].Name); names[i] == name {
				return &parent.Fields[i]
			}
		}
		err = fmt.Errorf("unknown field %q; %s", name, hint.For(name, names))
		return nil
	}
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		fieldOf(e)
		if e.Kind() == ast.ComprehensionKind {
			loop := e.AsComprehension()
			list := fieldOf(loop.IterRange())
			scope[loop.IterVar()] = nil
			if list != nil && list.Type == contract.List {
				scope[loop.IterVar()] = list.Of
			}
		}
	}))
	return err
}

// Check runs the i-th rule on a row.
func (r *Rules) Check(i, row int) Result {
	if t := r.tests[i]; t != nil {
		if result := t(row); result != Unevaluable {
			return result
		}
	}
	r.row.index = row
	return evaluate(r.programs[i], &r.row)
}

type boundColumn struct {
	field  *contract.Field
	vector *column.Vector
}

// rowVariables gives CEL a column's value only when it asks for it.
type rowVariables struct {
	columns map[string]boundColumn
	index   int
}

func (r *rowVariables) Parent() cel.Activation { return nil }

func (r *rowVariables) ResolveName(name string) (any, bool) {
	c, ok := r.columns[name]
	if !ok {
		return nil, false
	}
	return celValue(c.field, c.vector, r.index), true
}

func celType(f *contract.Field) *cel.Type {
	var t *cel.Type
	switch f.Type {
	case contract.String, contract.JSON:
		t = cel.StringType
	case contract.Int, contract.Long:
		t = cel.IntType
	case contract.Double:
		t = cel.DoubleType
	case contract.Boolean:
		t = cel.BoolType
	case contract.Binary:
		t = cel.BytesType
	case contract.Timestamp, contract.LocalTimestamp, contract.Date:
		t = cel.TimestampType
	case contract.List:
		t = cel.ListType(celType(f.Of))
	case contract.Map:
		t = cel.MapType(cel.StringType, celType(f.Of))
	case contract.Struct:
		t = cel.MapType(cel.StringType, cel.DynType)
	case contract.Decimal: // so that it may stand beside an int and a double alike
		return cel.DynType
	}
	switch {
	case !f.Optional:
		return t
	case t.Kind() == types.ListKind || t.Kind() == types.MapKind || t.Kind() == types.TimestampKind:
		return cel.DynType
	}
	return cel.NullableType(t)
}

func celValue(f *contract.Field, v *column.Vector, row int) ref.Val {
	if v.IsNull(row) {
		return types.NullValue
	}
	switch f.Type {
	case contract.String, contract.JSON:
		return types.String(v.Bytes(row))
	case contract.Binary:
		return types.Bytes(v.Bytes(row))
	case contract.Double:
		return types.Double(v.Double(row))
	case contract.Boolean:
		return types.Bool(v.Ints[row] != 0)
	case contract.Decimal:
		return decimalOf(decimal128.New(v.Unscaled(row)), f.Scale)
	case contract.Timestamp, contract.LocalTimestamp:
		return types.Timestamp{Time: time.UnixMicro(v.Ints[row]).UTC()}
	case contract.Date:
		return types.Timestamp{Time: time.Unix(v.Ints[row]*24*60*60, 0).UTC()}
	case contract.List:
		var items []ref.Val
		for i, end := v.Items(row); i < end; i++ {
			items = append(items, celValue(f.Of, v.Children[0], i))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case contract.Map:
		entries := map[ref.Val]ref.Val{}
		for i, end := v.Items(row); i < end; i++ {
			entries[types.String(v.Children[0].Bytes(i))] = celValue(f.Of, v.Children[1], i)
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, entries)
	case contract.Struct:
		entries := map[ref.Val]ref.Val{}
		for i := range f.Fields {
			entries[types.String(f.Fields[i].Name)] = celValue(&f.Fields[i], v.Children[i], row)
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, entries)
	default:
		return types.Int(v.Ints[row])
	}
}
