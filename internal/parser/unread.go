package parser

import (
	"slices"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// shape says which parts of a value some field reads.
type shape struct {
	// whole is set if a field takes the value with all that it holds.
	whole bool
	parts map[contract.Step]*shape
	// each is what a list or map reads of every item.
	each *shape
	// isColumn is set if a struct, list or map is read here, which has room for more parts.
	isColumn bool
	// optionalField names the field that reads only this, if an event may lack it.
	optionalField string
}

func shapeOf(fields []contract.Field) *shape {
	root := &shape{parts: map[contract.Step]*shape{}} // an event has parts, even if no field reads one
	root.read(fields)
	return root
}

func (s *shape) read(fields []contract.Field) {
	for _, f := range fields {
		if f.Private {
			for _, path := range f.ComputedFrom() {
				s.at(path).whole = true
			}
		}
		for _, path := range f.Paths() {
			end := s.at(path)
			if len(f.From) == 1 && !f.IsAdded && (f.Optional || f.Default != "") {
				end.optionalField = f.Name
			}
			end.whole = end.whole || f.Private // so that no part of it is kept or named as a key
			switch f.Type {
			case contract.JSON:
				end.whole = true
			case contract.Struct:
				end.isColumn = true
				end.read(f.Fields)
			case contract.List, contract.Map:
				if end.each == nil {
					end.each = &shape{}
				}
				end.isColumn = true
				end.each.read([]contract.Field{*f.Of})
			default:
			}
		}
	}
}

func (s *shape) at(path contract.Path) *shape {
	for _, step := range path {
		if s.parts == nil {
			s.parts = map[contract.Step]*shape{}
		}
		if s.parts[step] == nil {
			s.parts[step] = &shape{}
		}
		s = s.parts[step]
	}
	return s
}

// below returns the shapes that read one item of a value that shapes read.
func below(shapes []*shape, step contract.Step) (inner []*shape) {
	for _, s := range shapes {
		if part := s.parts[step]; part != nil {
			inner = append(inner, part)
		}
		if s.each != nil {
			inner = append(inner, s.each)
		}
	}
	return inner
}

// readsParts is false if a field takes a value whole, or is a scalar, which has its own word for an object in its place.
func readsParts(shapes []*shape) (hasParts bool) {
	for _, s := range shapes {
		if s.whole {
			return false
		}
		hasParts = hasParts || s.parts != nil || s.each != nil
	}
	return hasParts
}

// isNamed reports whether a key is the name of a field, of the contract or of the sender, and not data such as a map's key.
func isNamed(shapes []*shape, step contract.Step) bool {
	if slices.ContainsFunc(shapes, func(s *shape) bool { return s.parts[step] != nil }) {
		return true
	}
	return !slices.ContainsFunc(shapes, func(s *shape) bool { return s.each != nil }) && failure.IsName(step.Key)
}

// handleUnread rejects or keeps the keys that no field reads.
func (p *Parser) handleUnread(data []byte, root jsonscan.Value) {
	if p.unread == nil || p.adds && !p.spec.Overflows {
		return
	}
	var found bool
	if !p.adds || p.sawOthers {
		p.scratch, found = p.appendUnread(p.scratch[:0], data, root, []*shape{p.unread})
	}
	if !p.spec.KeepsUnread() {
		return
	}
	if p.event.unwrapped && !p.adds && p.wrapper.rest() != "" {
		p.scratch, found = appendWrapper(p.scratch, p.wrapper.rest()), true
	}
	if out := p.columns[len(p.spec.Fields)+len(p.spec.Added)]; found {
		out.AppendBytes(p.scratch)
	} else {
		out.AppendNull()
	}
}

// appendUnread appends a value less what shapes read of it, if anything is left.
// In an array, null holds the place of an element that was read whole.
func (p *Parser) appendUnread(out, data []byte, v jsonscan.Value, shapes []*shape) (_ []byte, found bool) {
	if shapes == nil {
		if p.spec.Unknown == contract.Reject {
			p.problems.add("$", unknownKey)
			return out, false
		}
		return jsonscan.AppendCompact(out, v.In(data)), true
	}
	if v.Kind < jsonscan.Array || !readsParts(shapes) {
		return out, false
	}
	return appendItems(out, data, v, false, func(out []byte, step contract.Step, item jsonscan.Value) ([]byte, bool) {
		if p.spec.Unknown == contract.Reject {
			p.problems.enter(crumbOf(shapes, step))
			defer p.problems.leave()
		}
		return p.appendUnread(out, data, item, below(shapes, step))
	})
}

func crumbOf(shapes []*shape, step contract.Step) crumb {
	switch {
	case step.IsIndex:
		return crumb{path: "$", index: step.Index}
	case isNamed(shapes, step):
		return crumb{path: "$", key: []byte(step.Key), index: namedKey}
	}
	return crumb{path: "$", key: []byte(step.Key)}
}
