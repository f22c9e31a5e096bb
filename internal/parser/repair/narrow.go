package repair

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// Most other repairs name the keys of the event that they touch. jq then gets only those, and the rest of the text is copied.
// That gains a tenth for an event of seven keys, and more for a larger one. The result is jq's, byte for byte.

// touched collects the outermost keys that a query names.
type touched struct{ keys []string }

// keysOf returns nil unless a query gives its input back, changed only by way of keys that it names.
func keysOf(q *gojq.Query) []string {
	var t touched
	if t.edits(q) {
		return t.keys
	}
	return nil
}

// edits reports whether a query's output is the event, with no more than named keys read or changed.
func (t *touched) edits(q *gojq.Query) bool {
	switch {
	case q == nil: // a missing else
		return true
	case len(q.FuncDefs)+len(q.Imports) > 0:
		return false
	case q.Term != nil:
		return len(q.Term.SuffixList) == 0 && t.termEdits(q.Term)
	case q.Op == gojq.OpPipe && q.Patterns != nil:
		return len(q.Patterns) == 1 && q.Patterns[0].Name != "" && t.reads(q.Left) && t.edits(q.Right)
	case q.Op == gojq.OpPipe:
		return t.edits(q.Left) && t.edits(q.Right)
	case q.Op == gojq.OpAdd:
		return t.edits(q.Left) && isObject(q.Right) && t.reads(q.Right) && t.namesKeys(q.Right.Term.Object)
	case q.Op == gojq.OpModify: // its right side sees only the value
		return t.reads(q.Left)
	}
	return isAssignment(q.Op) && t.reads(q.Left) && t.reads(q.Right)
}

func isAssignment(op gojq.Operator) bool {
	return slices.Contains([]gojq.Operator{
		gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub,
		gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt,
	}, op)
}

func isObject(q *gojq.Query) bool {
	return q.Term != nil && q.Term.Type == gojq.TermTypeObject && len(q.Term.SuffixList) == 0
}

func (t *touched) termEdits(term *gojq.Term) bool {
	switch term.Type {
	case gojq.TermTypeQuery:
		return t.edits(term.Query)
	case gojq.TermTypeIf:
		return t.branches(term.If, t.edits)
	case gojq.TermTypeFunc:
		return (term.Func.Name == "del" || term.Func.Name == "select") && len(term.Func.Args) == 1 && t.reads(term.Func.Args[0])
	default:
		return term.Type == gojq.TermTypeIdentity
	}
}

func (t *touched) branches(choice *gojq.If, holds func(*gojq.Query) bool) bool {
	return t.reads(choice.Cond) && holds(choice.Then) && holds(choice.Else) &&
		!slices.ContainsFunc(choice.Elif, func(next *gojq.IfElif) bool { return !t.reads(next.Cond) || !holds(next.Then) })
}

func (t *touched) namesKeys(object *gojq.Object) bool {
	return !slices.ContainsFunc(object.KeyVals, func(pair *gojq.ObjectKeyVal) bool { return !t.name(pair.Key, pair.KeyString) })
}

// name notes a key that is spelt bare or in quotes. It reports false for one that is computed.
func (t *touched) name(bare string, quoted *gojq.String) bool {
	if quoted != nil {
		bare = quoted.Str
	}
	t.keys = append(t.keys, bare)
	return bare != "" && bare[0] != '$' && (quoted == nil || quoted.Queries == nil)
}

// reads reports whether a query sees the event only through keys that it names.
func (t *touched) reads(q *gojq.Query) bool {
	switch {
	case q == nil || len(q.FuncDefs)+len(q.Imports)+len(q.Patterns) > 0 || isAssignment(q.Op):
		return false
	case q.Term != nil:
		return t.termReads(q.Term) && !slices.ContainsFunc(q.Term.SuffixList,
			func(s *gojq.Suffix) bool { return s.Index != nil && !t.indexReads(s.Index) })
	case q.Op == gojq.OpPipe: // its right side sees only what the left has read
		return t.reads(q.Left)
	}
	return t.reads(q.Left) && t.reads(q.Right)
}

func (t *touched) indexReads(index *gojq.Index) bool {
	return (index.Str == nil || t.allRead(index.Str.Queries)) &&
		(index.Start == nil || t.reads(index.Start)) && (index.End == nil || t.reads(index.End))
}

func (t *touched) allRead(queries []*gojq.Query) bool {
	return !slices.ContainsFunc(queries, func(q *gojq.Query) bool { return !t.reads(q) })
}

func (t *touched) termReads(term *gojq.Term) bool {
	switch term.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return true
	case gojq.TermTypeIndex:
		return t.name(term.Index.Name, term.Index.Str)
	case gojq.TermTypeString:
		return t.allRead(term.Str.Queries)
	case gojq.TermTypeQuery:
		return t.reads(term.Query)
	case gojq.TermTypeArray:
		return term.Array.Query == nil || t.reads(term.Array.Query)
	case gojq.TermTypeIf:
		return t.branches(term.If, t.reads)
	case gojq.TermTypeFunc:
		return strings.HasPrefix(term.Func.Name, "$")
	case gojq.TermTypeObject:
		return !slices.ContainsFunc(term.Object.KeyVals, func(pair *gojq.ObjectKeyVal) bool {
			return !t.reads(pair.Val) || pair.KeyQuery != nil || pair.KeyString != nil && pair.KeyString.Queries != nil
		})
	default:
		return false
	}
}
