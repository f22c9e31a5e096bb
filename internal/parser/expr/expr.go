// Package expr compiles and runs a contract's CEL: rules over a row's columns,
// and skips over a raw event.
package expr

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/contract"
)

// Result is the outcome of one expression.
type Result uint8

// The outcomes. CEL's own errors are dropped, because they may quote a value.
const (
	False Result = iota
	True
	Unevaluable
)

func newEnv(variables map[string]*cel.Type, mayBeDecimal func(name string) bool) (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), cel.EnableIdentifierEscapeSyntax(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateDurationLiterals()),
		ext.Strings(), cel.Macros(untypedArithmetic(mayBeDecimal)...),
	}
	for name, t := range variables {
		options = append(options, cel.Variable(name, t))
	}
	return cel.NewEnv(options...)
}

var undeclared = regexp.MustCompile(`undeclared reference to '([^']+)'`)

// compile parses and type-checks an expression. The names are those it may use, for a hint.
func compile(env *cel.Env, c *contract.Contract, kind string, e contract.Expression, names []string) (*cel.Ast, error) {
	tree, issues := env.Compile(e.Text)
	if issues.Err() != nil {
		reason := issues.Errors()[0].Message
		if match := undeclared.FindStringSubmatch(reason); match != nil && !strings.Contains(e.Text, match[1]+"(") {
			reason = fmt.Sprintf("unknown name %q; %s", match[1], hint.For(match[1], names))
		}
		return nil, c.Errorf(e.Line, "in the %s %s: %s", kind, e.Name, reason)
	}
	return tree, nil
}

// check is compile for a condition.
func check(env *cel.Env, c *contract.Contract, kind string, e contract.Expression, names []string) (*cel.Ast, error) {
	tree, err := compile(env, c, kind, e, names)
	if err != nil {
		return nil, err
	}
	if t := tree.OutputType(); t.Kind() != types.BoolKind && t.Kind() != types.DynKind {
		return nil, c.Errorf(e.Line, "the %s %s gives a %s; it must give true or false, as a comparison does", kind, e.Name, t)
	}
	return tree, nil
}

func program(env *cel.Env, c *contract.Contract, e contract.Expression, tree *cel.Ast) (cel.Program, error) {
	p, err := env.Program(tree, cel.CustomDecoratorV2(exactDecimals(tree)),
		cel.OptimizeRegex(interpreter.MatchesRegexOptimization), cel.InterruptCheckFrequency(64))
	if err != nil {
		return nil, c.Errorf(e.Line, "in %s: %v", e.Name, err)
	}
	if loops := ast.MatchDescendants(ast.NavigateAST(tree.NativeRep()), ast.KindMatcher(ast.ComprehensionKind)); len(loops) > 0 {
		return limited{p}, nil
	}
	return p, nil
}

// timeLimit is how long an expression may take over one event. A test shortens it.
var timeLimit = 5 * time.Second

// limited is a program with a loop, which alone can take long. Past the limit it cannot be evaluated.
type limited struct{ cel.Program }

func (l limited) Eval(variables any) (ref.Val, *cel.EvalDetails, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	return l.ContextEval(ctx, variables)
}

func evaluate(p cel.Program, variables cel.Activation) Result {
	switch v, _, _ := p.Eval(variables); v {
	case types.True:
		return True
	case types.False:
		return False
	}
	return Unevaluable
}

// constantOf evaluates a part of an expression that names nothing, and returns nil for any other.
func constantOf(env *cel.Env, tree *cel.Ast, part ast.Expr) ref.Val {
	hasNames := false
	ast.PostOrderVisit(part, ast.NewExprVisitor(func(e ast.Expr) { hasNames = hasNames || e.Kind() == ast.IdentKind }))
	if hasNames {
		return nil
	}
	whole := tree.NativeRep()
	p, err := env.PlanProgram(ast.NewCheckedAST(ast.NewAST(part, whole.SourceInfo()), whole.TypeMap(), whole.ReferenceMap()),
		cel.CustomDecoratorV2(exactDecimals(tree)))
	if err != nil {
		return nil
	}
	value, _, _ := p.Eval(cel.NoVars()) // an error is a value that no test takes
	return value
}
