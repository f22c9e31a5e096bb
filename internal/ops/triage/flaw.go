package triage

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
)

// flaw is one problem, wherever it stands in a sample.
type flaw struct {
	// Problem is the first of them.
	failure.Problem
	errorType failure.Type
	// contract is that of its route, and whole the stream's.
	contract, whole *contract.Contract
	path            contract.Path
	site            site
	// occurrences is in how many places it stands, and isEverywhere is set if that is once in each event of the group.
	occurrences  []occurrence
	isEverywhere bool

	steps    []step
	hasSteps bool
}

// occurrence is a flaw in one event.
type occurrence struct {
	*Result
	index int
	// event is the result's text as jq sees it, or nil.
	event any
	path  contract.Path
}

func (o *occurrence) value() any { return valueAt(o.event, o.path) }

var digits = regexp.MustCompile(`\d+`)

// shapeOf is the same for problems that differ only in a position, or in a key that is data.
func shapeOf(p failure.Problem) string {
	if p.Path == "$" {
		p.Message = digits.ReplaceAllString(p.Message, "")
	}
	return p.Code + p.Place() + p.Message
}

// maxFlaws bounds the search in events that are wrong all over.
const maxFlaws = 50

// flawsOf returns those that a plan leaves, the most common first.
func flawsOf(p *plan) (flaws []*flaw) {
	byShape := map[string]*flaw{}
	for i := range p.results {
		r := &p.results[i]
		if r.Diagnosis == nil || r.Type == failure.Enrichment { // its paths are those of an answer, not of the event
			continue
		}
		event, err := repair.Decode(r.Text)
		if err != nil {
			event = nil
		}
		for _, problem := range r.Problems {
			path, err := contract.ParsePath(problem.Path)
			if err != nil || !strings.HasPrefix(problem.Path, "$") { // no repair reaches a key or a header
				path = nil
			}
			f := byShape[r.Route+shapeOf(problem)]
			if f == nil {
				f = &flaw{Problem: problem, errorType: r.Type, contract: r.contract, whole: p.contract, path: path}
				if r.Type == failure.SchemaViolation {
					f.site = locate(r.contract.ReadFields(), problem.Path, path)
					f.path = f.site.inEveryItem(path)
				}
				byShape[r.Route+shapeOf(problem)], flaws = f, append(flaws, f)
			}
			f.occurrences = append(f.occurrences, occurrence{r, i, event, path})
		}
	}
	for _, f := range flaws {
		// The fingerprint vouches for the events outside the sample, but not for what a step has laid bare.
		f.isEverywhere = len(p.steps) == 0 && len(f.occurrences) == len(p.results) && !f.site.isInList
	}
	slices.SortStableFunc(flaws, func(a, b *flaw) int { return cmp.Compare(len(b.occurrences), len(a.occurrences)) })
	return flaws[:min(len(flaws), maxFlaws)]
}

// isRarerIn reports whether a plan leaves fewer of the flaw. An event that its repair cannot read still has it.
func (f *flaw) isRarerIn(p *plan) bool {
	left, shape := 0, shapeOf(f.Problem)
	for _, o := range f.occurrences {
		if p.results[o.index].Why != "" {
			left++
		}
	}
	for _, r := range p.results {
		if r.Diagnosis != nil {
			for _, problem := range r.Problems {
				if problem.Code == f.Code && shapeOf(problem) == shape {
					left++
				}
			}
		}
	}
	return left < len(f.occurrences)
}

// texts returns the values that are strings.
func (f *flaw) texts() (texts []string) {
	for _, o := range f.occurrences {
		if text, ok := o.value().(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func (f *flaw) isOf(types ...contract.Type) bool {
	return f.site.field != nil && f.path != nil && slices.Contains(types, f.site.field.Type)
}

// name is the flaw's path, for a person.
func (f *flaw) name() string {
	if f.site.mapKeys != nil {
		return f.Place()
	}
	return failure.WithoutPositions(f.Path)
}

// update spells a step that passes the flaw's values through a filter. Unless
// all events need it, it takes only those that a selector, such as strings, lets through.
func (f *flaw) update(selector, filter string) repair.Repair {
	if strings.Contains(filter, " | ") && !strings.HasPrefix(filter, "if ") {
		filter = "(" + filter + ")"
	}
	if f.isEverywhere && (f.site.field == nil || f.site.field.Default == "") {
		return repair.Repair{JQ: f.jqPath() + " |= " + filter}
	}
	return repair.Repair{JQ: "(" + f.jqPath() + " | " + selector + ") |= " + filter}
}

// jqPath leads to the flaw in every item of the lists around it.
func (f *flaw) jqPath() string {
	return spellPath(f.path, f.site.depth)
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// spellPath gives a path in jq. A position among its first steps, up to a depth, stands for all items.
func spellPath(path contract.Path, depth int) (text string) {
	for i, step := range path {
		switch {
		case step.IsIndex && i < depth:
			text += "[]?"
		case step.IsIndex:
			text += "[" + strconv.Itoa(step.Index) + "]"
		case identifier.MatchString(step.Key):
			text += "." + step.Key
		default:
			text += "." + contract.Quote(step.Key)
		}
	}
	return "." + strings.TrimPrefix(text, ".")
}

// anyOf spells a test of whether one of the fields has a value, or is "" if none is read from the event.
func anyOf(fields ...contract.Field) string {
	var paths []string
	for _, f := range fields {
		for _, from := range f.From {
			paths = append(paths, spellPath(from, 0))
		}
	}
	switch len(paths) {
	case 0:
		return ""
	case 1:
		return paths[0] + " != null"
	}
	return "any(" + strings.Join(paths, ", ") + "; . != null)"
}

func valueAt(v any, path contract.Path) any {
	for _, step := range path {
		object, _ := v.(map[string]any)
		items, _ := v.([]any)
		v = object[step.Key]
		if step.IsIndex {
			v = nil
			if step.Index < len(items) {
				v = items[step.Index]
			}
		}
	}
	return v
}

// site is where in the contract a path is read.
type site struct {
	// field is nil if the path is only on the way to one.
	field *contract.Field
	// siblings are the fields that are read from the same value as field, itself included.
	siblings []contract.Field
	// trail has the index of the field at each level.
	trail []int
	// depth is the number of steps to the value that siblings are read from.
	depth int
	// isInList is also set within a map, and mapKeys has the places of the steps that are keys of maps.
	isInList bool
	mapKeys  []int
}

// inEveryItem returns a path with a position for each key of a map, since jq goes through a map's values as through a list's.
func (s site) inEveryItem(path contract.Path) contract.Path {
	path = slices.Clone(path)
	for _, i := range s.mapKeys {
		path[i] = contract.Step{IsIndex: true}
	}
	return path
}

// scopeOf returns the value that the flaw's field and its siblings are read from.
func (f *flaw) scopeOf(o occurrence) any { return valueAt(o.event, o.path[:f.site.depth]) }

func locate(fields []contract.Field, name string, path contract.Path) site {
	at := site{siblings: fields}
	for i := range fields {
		f := &fields[i]
		if f.Meta != "" && name == "meta."+f.Meta {
			return site{field: f, siblings: fields, trail: []int{i}}
		}
		for _, from := range f.Paths() {
			if path == nil || len(from) > len(path) || !slices.Equal(from, path[:len(from)]) {
				continue
			}
			if len(from) == len(path) {
				return site{field: f, siblings: fields, trail: []int{i}}
			}
			depth := len(from)
			if f.Of != nil {
				depth++
			} else if f.Fields == nil {
				continue
			}
			inner := locate(f.Parts(), "", path[depth:])
			inner.trail, inner.depth, inner.isInList = append([]int{i}, inner.trail...), depth+inner.depth, inner.isInList || f.Of != nil
			for k := range inner.mapKeys {
				inner.mapKeys[k] += depth
			}
			if f.Type == contract.Map {
				inner.mapKeys = append(inner.mapKeys, depth-1)
			}
			if at = inner; at.field != nil {
				return at
			}
		}
	}
	return at
}
