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
	// optionalField names the field that reads only this, if an event may lack it.
	optionalField string
}

func shapeOf(fields []contract.Field) *shape {
	root := &shape{}
	root.read(fields)
	return root
}

func (s *shape) read(fields []contract.Field) {
	for _, f := range fields {
		for _, path := range f.Paths() {
			end := s.at(path)
			if len(f.From) == 1 && (f.Optional || f.Default != "") {
				end.optionalField = f.Name
			}
			switch f.Type {
			case contract.JSON:
				end.whole = true
			case contract.Struct:
				end.read(f.Fields)
			case contract.List, contract.Map:
				if end.each == nil {
					end.each = &shape{}
				}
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
	if p.unread == nil {
		return
	}
	var found bool
	p.scratch, found = p.appendUnread(p.scratch[:0], data, root, []*shape{p.unread})
	if p.contract.Unknown != contract.Keep {
		return
	}
	if p.event.unwrapped && p.wrapper.text != "" {
		p.scratch, found = appendWrapper(p.scratch, p.wrapper.text), true
	}
	if out := p.columns[len(p.contract.Fields)]; found {
		out.AppendBytes(p.scratch)
	} else {
		out.AppendNull()
	}
}

// appendUnread appends a value less what shapes read of it, if anything is left.
// In an array, null holds the place of an element that was read whole.
func (p *Parser) appendUnread(out, data []byte, v jsonscan.Value, shapes []*shape) (_ []byte, found bool) {
	if shapes == nil {
		if p.contract.Unknown == contract.Reject {
			p.problems.add("$", unknownKey)
			return out, false
		}
		return jsonscan.AppendCompact(out, v.In(data)), true
	}
	if v.Kind < jsonscan.Array || !readsParts(shapes) {
		return out, false
	}
	start := len(out)
	out = append(out, data[v.Start])
	item := func(step contract.Step, at crumb, v jsonscan.Value) (kept bool) {
		p.problems.enter(at)
		defer p.problems.leave()
		if out, kept = p.appendUnread(out, data, v, below(shapes, step)); kept {
			out, found = append(out, ','), true
		}
		return kept
	}
	if v.Kind == jsonscan.Array {
		for index, element := range jsonscan.Elements(data, v) {
			if !item(contract.Step{Index: index, IsIndex: true}, crumb{path: "$", index: index}, element) {
				out = append(out, "null,"...)
			}
		}
	} else {
		for quoted, member := range jsonscan.Members(data, v) {
			key, _ := quoted.Text(data, new([]byte))
			before := len(out)
			step, at := contract.Step{Key: string(key)}, crumb{path: "$", key: key}
			if p.contract.Unknown == contract.Reject && isNamed(shapes, step) {
				at.index = namedKey
			}
			out = append(append(out, quoted.In(data)...), ':')
			if !item(step, at, member) {
				out = out[:before]
			}
		}
	}
	if !found {
		return out[:start], false
	}
	out[len(out)-1] = data[v.End-1]
	return out, true
}
