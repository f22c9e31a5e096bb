package expr

import (
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// Skips are a contract's skips. They are not safe for concurrent use.
type Skips struct {
	names    []string
	programs []cel.Program
	event    eventVariable
}

// NewSkips compiles c.Skips.
func NewSkips(c *contract.Contract) (*Skips, error) {
	s := &Skips{}
	if len(c.Skips) == 0 {
		return s, nil
	}
	env, err := newEnv(map[string]*cel.Type{"event": cel.DynType}, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	for _, skip := range c.Skips {
		tree, err := check(env, c, "skip", skip, []string{"event"})
		if err != nil {
			return nil, err
		}
		p, err := program(env, c, skip, tree)
		if err != nil {
			return nil, err
		}
		s.names, s.programs = append(s.names, skip.Name), append(s.programs, p)
	}
	return s, nil
}

// Match returns the name of the first skip that is true of a valid event.
func (s *Skips) Match(data []byte, event jsonscan.Value) (name string, matched bool) {
	s.event.Val = jsonValue(data, event)
	for i, p := range s.programs {
		if evaluate(p, &s.event) == True {
			return s.names[i], true
		}
	}
	return "", false
}

type eventVariable struct{ ref.Val }

func (e *eventVariable) Parent() cel.Activation              { return nil }
func (e *eventVariable) ResolveName(name string) (any, bool) { return e.Val, name == "event" }

func jsonValue(data []byte, v jsonscan.Value) ref.Val {
	switch v.Kind {
	case jsonscan.Bool:
		return types.Bool(data[v.Start] == 't')
	case jsonscan.Number:
		if n, err := strconv.ParseInt(string(v.In(data)), 10, 64); err == nil {
			return types.Int(n)
		}
		return fraction(string(v.In(data)))
	case jsonscan.String:
		text, _ := v.Text(data, new([]byte))
		return types.String(text)
	case jsonscan.Array:
		var items []ref.Val
		for _, item := range jsonscan.Elements(data, v) {
			items = append(items, jsonValue(data, item))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case jsonscan.Object:
		return jsonObject{data, v}
	default:
		return types.NullValue
	}
}

// fraction returns a number as a double if that keeps its value, and else as a decimal.
func fraction(text string) ref.Val {
	f, _ := strconv.ParseFloat(text, 64)
	_, exponent, hasExponent := strings.Cut(strings.ToLower(text), "e")
	switch {
	case len(text) <= 15 && !hasExponent:
		return types.Double(f)
	case len(text) > 1000 || len(exponent) > 5:
		return types.NewErr("the number is too long")
	}
	written, _ := new(big.Rat).SetString(text)
	return decimal{Rat: written}
}

// jsonObject is a CEL map that finds a key in the JSON text when asked for it.
type jsonObject struct {
	data []byte
	at   jsonscan.Value
}

var _ traits.Mapper = jsonObject{}

func (o jsonObject) Find(key ref.Val) (found ref.Val, ok bool) {
	name, isString := key.(types.String)
	var scratch []byte
	for k, v := range jsonscan.Members(o.data, o.at) {
		if text, _ := k.Text(o.data, &scratch); isString && string(text) == string(name) {
			if ok { // an event must not vanish on a guess at which one counts
				return types.NewErr("the key stands twice"), true
			}
			found, ok = jsonValue(o.data, v), true
		}
	}
	return found, ok
}

func (o jsonObject) Contains(key ref.Val) ref.Val {
	_, ok := o.Find(key)
	return types.Bool(ok)
}

func (o jsonObject) Get(key ref.Val) ref.Val {
	if v, ok := o.Find(key); ok {
		return v
	}
	return types.NewErr("no such key")
}

// decoded serves the few operations that need every member.
func (o jsonObject) decoded() traits.Mapper {
	members := map[ref.Val]ref.Val{}
	for k, v := range jsonscan.Members(o.data, o.at) {
		members[jsonValue(o.data, k)] = jsonValue(o.data, v)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, members)
}

func (o jsonObject) Type() ref.Type                   { return types.MapType }
func (o jsonObject) Value() any                       { return o.decoded().Value() }
func (o jsonObject) Size() ref.Val                    { return o.decoded().Size() }
func (o jsonObject) Iterator() traits.Iterator        { return o.decoded().Iterator() }
func (o jsonObject) Equal(other ref.Val) ref.Val      { return o.decoded().Equal(other) }
func (o jsonObject) ConvertToType(t ref.Type) ref.Val { return o.decoded().ConvertToType(t) }
func (o jsonObject) ConvertToNative(t reflect.Type) (any, error) {
	return o.decoded().ConvertToNative(t)
}
