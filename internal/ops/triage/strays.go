package triage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
)

// stray is a field's value under a key that is plainly its own, but that nothing reads.
type stray struct {
	// scope leads to the object in which the value is at path. The paths of field start there too.
	scope, path contract.Path
	field       contract.Field
	isSure      bool
}

// straysIn finds them at every level of an event.
func straysIn(v any, fields []contract.Field, scope contract.Path) (found []stray) {
	read := slices.Clone(fields)
	for i := 0; i < len(read); i++ {
		read = append(read, flattened(&read[i])...)
	}
	var look func(fields []contract.Field)
	look = func(fields []contract.Field) {
		for _, field := range fields {
			var twins []contract.Path
			if !hasValue(v, &field) {
				twins, _ = namesakes(v, &field, read)
			}
			twins, isSure := agreed(v, twins)
			for _, path := range twins {
				found = append(found, stray{scope, path, field, isSure})
			}
			if twins == nil {
				look(flattened(&field))
			}
		}
	}
	look(fields)
	for _, field := range fields {
		for _, from := range field.From {
			if len(from) > 0 {
				found = append(found, straysWithin(valueAt(v, from), &field, slices.Concat(scope, from))...)
			}
		}
	}
	return found
}

func straysWithin(v any, field *contract.Field, at contract.Path) (found []stray) {
	object, _ := v.(map[string]any)
	if field.Of == nil {
		if object == nil || field.Fields == nil {
			return nil
		}
		return straysIn(v, field.Fields, at)
	}
	items, _ := v.([]any)
	for _, key := range slices.Sorted(maps.Keys(object)) { // jq goes through a map's values as through a list's
		items = append(items, object[key])
	}
	for i, item := range items {
		for _, from := range field.Of.Paths() {
			found = append(found,
				straysWithin(valueAt(item, from), field.Of, slices.Concat(at, contract.Path{{IsIndex: true, Index: i}}, from))...)
		}
	}
	return found
}

// flattened returns a struct's fields as if they stood beside it, so that driver_id is a twin of driver.id.
func flattened(parent *contract.Field) (fields []contract.Field) {
	for _, inner := range parent.Fields {
		flat := inner
		flat.Name, flat.From = parent.Name+"."+inner.Name, nil
		for _, outer := range parent.From {
			for _, from := range inner.From {
				flat.From = append(flat.From, slices.Concat(outer, from))
			}
		}
		fields = append(fields, flat)
	}
	return fields
}

func (s *stray) step(c *contract.Contract) step {
	name := func(path contract.Path) string { return spellPath(slices.Concat(s.scope, path), len(s.scope)) }
	next := step{cause: fmt.Sprintf("$%s is now %s", name(s.field.From[0]), name(s.path))}
	next.JQ = within(s.scope, guardedMove(c, s.path, &s.field))
	if !s.isSure {
		next.kind, next.cause = choice, fmt.Sprintf("%s stands for $%s", name(s.path), name(s.field.From[0]))
	}
	return next
}

// strays returns those that belong at or below the flaw's path.
func (f *flaw) strays() (found []stray) {
	for _, o := range f.occurrences {
		for _, s := range straysIn(o.event, f.contract.EventFields(), nil) {
			isAtFlaw := func(from contract.Path) bool {
				to := slices.Concat(s.scope, from)
				return len(to) >= len(o.path) && slices.Equal(to[:len(o.path)], o.path)
			}
			if o.path != nil && slices.ContainsFunc(s.field.From, isAtFlaw) {
				found = append(found, s)
			}
		}
	}
	return found
}

// unknownKeySteps are for a key that the contract rejects, and that is plainly a field's.
func unknownKeySteps(f *flaw) []step {
	if f.errorType != failure.SchemaViolation || f.Code != failure.CodeUnknownField {
		return nil
	}
	var strays []stray
	for _, o := range f.occurrences {
		strays = append(strays, straysIn(o.event, f.contract.EventFields(), nil)...)
	}
	return straySteps(f.contract, strays)
}

// straySteps lists each move once. One that is in doubt for any event is a choice.
func straySteps(c *contract.Contract, strays []stray) (steps []step) {
	for _, s := range strays {
		next := s.step(c)
		if i := slices.IndexFunc(steps, func(other step) bool { return other.Repair == next.Repair }); i < 0 {
			steps = append(steps, next)
		} else if next.kind == choice {
			steps[i] = next
		}
	}
	return steps
}

// rescue returns the plan with moves for the values that it would land as nulls, or nil if there are none.
// No problem points to those. An event whose moved value is wrong then stays open, which loses nothing.
func (s *search) rescue(ctx context.Context, p *plan) (*plan, error) {
	helpers := map[string]*repair.Program{}
	for _, r := range p.contract.AllRepairs() {
		program, err := repair.Repair{JQ: r.Text}.Compile()
		if err != nil {
			return nil, err
		}
		helpers[r.Name] = program
	}
	var strays []stray
	var own *contract.Contract // a repair applies to all, so it goes by one route
	for _, r := range p.results {
		if r.Recovered && r.Skip == "" && cmp.Or(own, r.contract) == r.contract {
			own, strays = r.contract, append(strays, lostIn(ctx, r.contract, r.Text, helpers[r.MendedBy])...)
		}
	}
	steps := slices.Clone(p.steps)
	for _, next := range straySteps(cmp.Or(own, p.contract), strays) {
		if next.kind == safe && !slices.ContainsFunc(steps, func(other step) bool { return other.Repair == next.Repair }) {
			next.isRescue = true
			steps = append(steps, next)
		}
	}
	if len(steps) == len(p.steps) {
		return nil, nil //nolint:nilnil // nothing is lost
	}
	return s.try(ctx, steps)
}

// lostIn returns the strays of a payload that passes, but not those that its helper, a repair of the contract, moves itself.
func lostIn(ctx context.Context, c *contract.Contract, text []byte, helper *repair.Program) []stray {
	event, err := repair.Decode(text)
	isRead := func(f contract.Field) bool { return hasValue(event, &f) }
	if err != nil || c.Envelope != nil && !slices.ContainsFunc(c.EventFields(), isRead) { // an envelope is not its event
		return nil
	}
	strays := straysIn(event, c.EventFields(), nil)
	if helper != nil && strays != nil {
		text, _ = helper.Apply(ctx, text) // the parser has just done the same
		mended, _ := repair.Decode(text)
		strays = slices.DeleteFunc(strays, func(s stray) bool { return hasValue(valueAt(mended, s.scope), &s.field) })
	}
	return strays
}
