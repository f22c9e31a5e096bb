package parser

import (
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/expr"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
)

// level is the fields that are read from one value: an event, a struct, or an
// item of a list or map. One scan of that value finds them all.
type level struct {
	finder *jsonscan.Finder
	fields []*field
}

type field struct {
	*contract.Field
	locators []locator
	scalar   value.Converter // nil for json, list, map and struct
	// near is set for a scalar that is read from one key of the level's own object, as most are.
	near  *jsonscan.Place
	inner *level // of a list, map or struct
	// inWrapper is set for a field that reads an envelope's wrapper.
	inWrapper *locator
	// computation is set for a field with `compute`, and computed has its last result.
	computation  *expr.Computation
	computed     []byte
	computedPath string
	// mapKeys holds the keys of the map in hand.
	mapKeys map[string]struct{}
}

func (p *Parser) newLevel(fields []contract.Field) (*level, error) {
	return p.newLevelIn(jsonscan.NewFinder(), fields)
}

func (p *Parser) newLevelIn(finder *jsonscan.Finder, fields []contract.Field) (*level, error) {
	l := &level{finder: finder}
	for i := range fields {
		f, err := p.newField(l.finder, &fields[i])
		if err != nil {
			return nil, err
		}
		l.fields = append(l.fields, f)
	}
	return l, nil
}

func (p *Parser) newField(finder *jsonscan.Finder, spec *contract.Field) (f *field, err error) {
	f = &field{Field: spec, mapKeys: map[string]struct{}{}, computedPath: "compute." + spec.Name}
	for _, path := range spec.Paths() {
		f.locators = append(f.locators, newLocator(finder, path))
	}
	if path := spec.WrapperPath(); path != nil {
		f.inWrapper = p.wrapper.locate(path)
	}
	switch spec.Type {
	case contract.JSON:
	case contract.List, contract.Map:
		f.inner, err = p.newLevel([]contract.Field{*spec.Of})
	case contract.Struct:
		f.inner, err = p.newLevel(spec.Fields)
	default:
		if f.scalar, err = value.For(spec); err != nil {
			err = p.contract.Errorf(spec.Line, "%v", err)
		}
	}
	if err != nil {
		return nil, err
	}
	if f.scalar != nil && len(f.locators) == 1 && len(f.locators[0].steps) == 1 {
		f.near = f.locators[0].places[1]
	}
	if spec.Meta == "source_time" && spec.Type != contract.Timestamp {
		return nil, p.contract.Errorf(spec.Line, "source_time is a time; give %s the type timestamp", spec.Name)
	}
	if spec.Default != "" {
		p.problems.reset()
		p.convertDefault(f, column.For(schemas.TypeOf(spec.Clear())), "$")
		if p.problems.any() {
			first := p.problems.list[0]
			return nil, p.contract.Errorf(spec.Line, "the default does not fit its field: %s",
				strings.TrimPrefix(first.Path+": "+first.Message, "$: "))
		}
	}
	return f, nil
}

// convertLevel appends one row to each vector from what l's finder last found.
// A field with a problem may append anything: the row is taken back.
func (p *Parser) convertLevel(l *level, data []byte, out []*column.Vector) {
	p.sawOthers = p.sawOthers || l.finder.HasOthers
	for i, f := range l.fields {
		switch place := f.near; {
		case place != nil && !place.Repeated && !place.Value.Escaped && place.Value.Kind > jsonscan.Null:
			v := place.Value
			if v.Kind == jsonscan.String {
				v.Start, v.End = v.Start+1, v.End-1
			}
			if mismatch := f.scalar(out[i], v.Kind, v.In(data)); mismatch != nil {
				p.refuse(f, data, place.Value, out[i], f.locators[0].path(), mismatch)
			}
		case f.IsAbsent:
			out[i].AppendNull()
		case f.computation != nil:
			p.convertComputed(f, data, l.finder.Root.Value, out[i])
		case f.Meta != "":
			p.convertMeta(f, out[i])
		default:
			p.convertField(f, data, out[i])
		}
	}
}

func (p *Parser) convertField(f *field, data []byte, out *column.Vector) {
	var path string
	var lack *value.Mismatch
	for i := range f.locators {
		l := &f.locators[i]
		v, blockedAt, why := l.follow()
		switch {
		case why == repeatedKey:
			p.problems.add(blockedAt, why)
			return
		case why == nil && v.Kind > jsonscan.Null:
			p.convertValue(f, data, v, out, l.path())
			return
		case why != nil && (lack == nil || lack == null):
			path, lack = blockedAt, why
		case v.Kind == jsonscan.Null && lack == nil:
			path, lack = l.path(), null
		}
	}
	if lack == nil {
		path, lack = f.locators[0].path(), missing
	}
	p.convertLack(f, out, path, lack)
}

// convertLack handles a field without a value.
func (p *Parser) convertLack(f *field, out *column.Vector, path string, lack *value.Mismatch) {
	switch {
	case lack == missing && !f.IsInTombstones() && (p.isPartial() || p.lacksValues() && len(p.problems.trail) == 0):
		out.AppendNull()
	case lack == missing && f.Default != "":
		p.convertDefault(f, out, path)
	case f.Optional && (lack == missing || lack == null):
		out.AppendNull()
	default:
		p.problems.add(path, lack)
	}
}

func (p *Parser) convertDefault(f *field, out *column.Vector, path string) {
	text := []byte(f.Default)
	p.convertValue(f, text, jsonscan.ValueAt(text, 0), out, path)
}

// convertValue converts a value that is neither absent nor null.
func (p *Parser) convertValue(f *field, data []byte, v jsonscan.Value, out *column.Vector, path string) {
	var mismatch *value.Mismatch
	switch {
	case f.scalar != nil && v.Kind == jsonscan.String:
		if text, ok := v.Text(data, &p.scratch); ok {
			mismatch = f.scalar(out, v.Kind, text)
		} else {
			mismatch = value.LoneSurrogate
		}
	case f.scalar != nil:
		mismatch = f.scalar(out, v.Kind, v.In(data))
	case f.Type == contract.JSON:
		out.Data = jsonscan.AppendCompact(out.Data, v.In(data))
		out.EndBytes()
	case f.Type == contract.List && v.Kind == jsonscan.Array:
		p.convertList(f, data, v, out, path)
	case f.Type == contract.List:
		mismatch = notAnArray[v.Kind]
	case v.Kind != jsonscan.Object:
		mismatch = notAnObject[v.Kind]
	case f.Type == contract.Map:
		p.convertMap(f, data, v, out, path)
	default:
		p.convertInner(f, data, int(v.Start), out.Children, crumb{path: path, index: noStep})
	}
	if mismatch != nil {
		p.refuse(f, data, v, out, path, mismatch)
	}
}

// refuse notes a value that does not fit.
// Where columns are added, an optional one takes {} and [] as null, as they were before it was there.
func (p *Parser) refuse(f *field, data []byte, v jsonscan.Value, out *column.Vector, path string, mismatch *value.Mismatch) {
	if (f.IsAdded || f.Optional && p.route != nil && p.adds) && jsonscan.IsHollow(data, v) {
		out.AppendNull()
		return
	}
	if p.misfitsAdded = p.misfitsAdded || f.IsAdded; f.IsAdded && p.mirror != nil {
		mismatch = &value.Mismatch{Code: mismatch.Code, Message: mismatch.Message + "; give the route a field that holds it, and rebuild"}
	}
	p.problems.add(path, mismatch)
}

// convertInner converts the struct or item that begins at data[start], and returns where it ends.
func (p *Parser) convertInner(f *field, data []byte, start int, out []*column.Vector, at crumb) (end int) {
	end = f.inner.finder.ScanAt(data, start)
	p.problems.enter(at)
	p.convertLevel(f.inner, data, out)
	p.problems.leave()
	return end
}

func (p *Parser) convertList(f *field, data []byte, list jsonscan.Value, out *column.Vector, path string) {
	for index, i := 0, jsonscan.NextItem(data, int(list.Start)+1); i >= 0; index++ {
		i = jsonscan.NextItem(data, p.convertInner(f, data, i, out.Children, crumb{path: path, index: index}))
	}
	out.EndItems()
}

func (p *Parser) convertMap(f *field, data []byte, object jsonscan.Value, out *column.Vector, path string) {
	clear(f.mapKeys)
	keys := out.Children[0]
	for i := jsonscan.NextItem(data, int(object.Start)+1); i >= 0; {
		quoted, start := jsonscan.KeyAt(data, i)
		key, ok := quoted.Text(data, new([]byte))
		at := crumb{path: path, key: key}
		if _, seen := f.mapKeys[string(key)]; seen {
			p.problems.addAt(at, repeatedKey)
		} else if !ok {
			p.problems.addAt(at, value.LoneSurrogate)
		}
		f.mapKeys[string(key)] = struct{}{}
		keys.AppendBytes(key)
		i = jsonscan.NextItem(data, p.convertInner(f, data, start, out.Children[1:], at))
	}
	out.EndItems()
}
