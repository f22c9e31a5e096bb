package repair

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// Most repairs set, scale, move or delete a few keys. Those are spliced into the
// payload's text, some twenty times faster than jq decodes and encodes it. A
// payload on which that could differ from jq's result is left to jq. What jq
// refuses to read, a repeated key or half of a surrogate pair, stays as it is if no step needs it.

// splice is one step of such a repair: KEYS = VALUE, //= VALUE, *= 1000, /= 1000, |= FILTER, or del(KEYS).
type splice struct {
	op     gojq.Operator // 0 for del
	finder *jsonscan.Finder
	// target and source have the root, and then a place for each key.
	target, source []*jsonscan.Place
	// member is the target's last key, quoted, with its colon.
	member  string
	literal []byte
	filter  *gojq.Code
	scaling *scaling
	scaled  []byte
}

var (
	plainKeys     = regexp.MustCompile(`^(\.[A-Za-z_]\w*)+$`)
	plainLiteral  = regexp.MustCompile(`^(0|[1-9]\d{0,14}|true|false|null|"[^"\\]*")$`)
	powerOfTen    = regexp.MustCompile(`^10{1,18}$`)
	plainDeletion = regexp.MustCompile(`^del\((.*)\)$`)
)

// splicesOf returns nil for a query that is more than such steps.
func splicesOf(q *gojq.Query) []*splice {
	switch {
	case len(q.FuncDefs)+len(q.Patterns)+len(q.Imports) > 0:
		return nil
	case q.Op == gojq.OpPipe:
		if left, right := splicesOf(q.Left), splicesOf(q.Right); left != nil && right != nil {
			return append(left, right...)
		}
		return nil
	}
	s := &splice{op: q.Op, finder: jsonscan.NewFinder()}
	var target, operand string
	if q.Op != 0 {
		target, operand = q.Left.String(), q.Right.String()
	} else if match := plainDeletion.FindStringSubmatch(q.String()); match != nil {
		target = match[1]
	}
	if !plainKeys.MatchString(target) || !s.takeOperand(operand) {
		return nil
	}
	s.target, s.member = s.placesOf(target), `"`+target[strings.LastIndexByte(target, '.')+1:]+`":`
	return []*splice{s}
}

func (s *splice) takeOperand(text string) (ok bool) {
	switch s.op {
	case 0:
		return true
	case gojq.OpAssign, gojq.OpUpdateAlt:
		s.literal = []byte(text)
		if plainKeys.MatchString(text) {
			s.source = s.placesOf(text)
		}
		return s.source != nil || plainLiteral.MatchString(text) && jsonscan.Valid(s.literal)
	case gojq.OpUpdateMul:
		s.literal = []byte(text[1:])
		return powerOfTen.MatchString(text)
	case gojq.OpUpdateDiv:
		s.op = gojq.OpModify
		return powerOfTen.MatchString(text) && s.takeOperand(". / "+text)
	case gojq.OpModify:
		s.filter, _ = compileExact(text) // the whole has compiled, and else says why
		s.scaling = scalingOf(text)
		return s.filter != nil
	default:
		return false
	}
}

func (s *splice) placesOf(keys string) []*jsonscan.Place {
	places := []*jsonscan.Place{s.finder.Root}
	for key := range strings.SplitSeq(keys[1:], ".") {
		places = append(places, places[len(places)-1].Key(key))
	}
	return places
}

// reach returns the value at the last place, if objects without a repeated key lead there.
func reach(places []*jsonscan.Place) (v jsonscan.Value, ok bool) {
	for i, place := range places[1:] {
		if places[i].Value.Kind != jsonscan.Object || place.Repeated {
			return v, false
		}
	}
	return places[len(places)-1].Value, true
}

// apply appends the changed text to out, or is false if jq must do it.
func (s *splice) apply(ctx context.Context, p *Program, out, text []byte) (_ []byte, ok bool) {
	if flaw, _ := s.finder.Scan(text); flaw != jsonscan.None {
		return out, false
	}
	old, ok := reach(s.target)
	if !ok {
		return out, false
	}
	parent, value := s.target[len(s.target)-2].Value, s.literal
	if s.source != nil {
		source, ok := reach(s.source)
		value = []byte("null")
		if !ok {
			return out, false
		} else if source.Kind != jsonscan.Absent {
			value = source.In(text)
		}
	}
	switch s.op {
	case 0:
		return s.delete(out, text, parent, old), true
	case gojq.OpUpdateAlt:
		if old.Kind > jsonscan.Null && text[old.Start] != 'f' {
			return append(out, text...), true
		}
	case gojq.OpUpdateMul:
		if old.Kind != jsonscan.Number || text[old.Start] < '1' || old.End-old.Start > 30 || bytes.ContainsAny(old.In(text), ".eE") {
			return out, false
		}
		old.Start = old.End // the zeros go after it
	case gojq.OpModify:
		if s.scaling != nil && old.Kind == jsonscan.Number {
			if s.scaled, ok = s.scaling.apply(s.scaled[:0], old.In(text)); ok {
				value = s.scaled
				break
			}
		}
		if value, ok = p.filtered(ctx, s.filter, text, old); !ok {
			return out, false
		}
	default:
	}
	if old.Kind != jsonscan.Absent {
		return append(append(append(out, text[:old.Start]...), value...), text[old.End:]...), true
	}
	out = append(append(append(out, text[:parent.Start+1]...), s.member...), value...)
	if jsonscan.NextItem(text, int(parent.Start)+1) >= 0 {
		out = append(out, ',')
	}
	return append(out, text[parent.Start+1:]...), true
}

func (p *Program) filtered(ctx context.Context, filter *gojq.Code, text []byte, old jsonscan.Value) (value []byte, ok bool) {
	d := decoder{data: text}
	input := d.value(old)
	if d.err != nil {
		return nil, false
	}
	value, err := p.run(ctx, filter, input)
	return value, err == nil
}

func (s *splice) delete(out, text []byte, parent, old jsonscan.Value) []byte {
	previousEnd := 0
	for key, member := range jsonscan.Members(text, parent) {
		if old.Kind == jsonscan.Absent {
			break
		} else if member.Start != old.Start {
			previousEnd = int(member.End)
			continue
		}
		start, end := previousEnd, int(member.End)
		if previousEnd == 0 { // the first member takes the comma after it along
			start, end = int(key.Start), max(end, jsonscan.NextItem(text, end))
		}
		return append(append(out, text[:start]...), text[end:]...)
	}
	return append(out, text...)
}

// spliced returns the payload after all steps, in memory that is good until the next call.
func (p *Program) spliced(ctx context.Context, payload []byte) (_ []byte, ok bool) {
	for _, s := range p.splices {
		slices.Reverse(p.room[:])
		if p.room[0], ok = s.apply(ctx, p, p.room[0][:0], payload); !ok || len(p.room[0]) > maxResultBytes {
			return nil, false
		}
		payload = p.room[0]
	}
	return payload, ok
}
