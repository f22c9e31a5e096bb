package parser

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/value"
)

// This file finds the columns that `unknown: add` needs for an event.

const (
	// maxAddedDepth is how deep added structs and lists go before the rest is json. Engines differ on what is deeper.
	maxAddedDepth = 16
	// maxAddedKey is the length of the longest key that gets a column.
	maxAddedKey = 1000
)

// noteOthers has the scans of a level, and of those within it, tell whether an event may have a key that no field reads.
// Shapes say what is read of the level's value, by its own fields or by others.
func (l *level) noteOthers(shapes []*shape) {
	l.finder.NotesOthers = true
	addKeys(l.finder.Root, shapes)
	for _, f := range l.fields {
		for i := 0; f.inner != nil && i < len(f.locators); i++ {
			inner := shapes
			for _, step := range f.locators[i].steps {
				inner = below(inner, step)
			}
			if f.Of != nil {
				inner = below(inner, anyKey)
			}
			f.inner.noteOthers(inner)
		}
	}
}

func addKeys(place *jsonscan.Place, shapes []*shape) {
	for i := 0; i < len(shapes) && place.HasKeys(); i++ {
		for step := range shapes[i].parts {
			if !step.IsIndex {
				addKeys(place.Key(step.Key), below(shapes, step))
			}
		}
	}
}

// awaitsCatalog reports whether the event in hand, which has passed, needs a table or a column first. Its row is then taken back.
// It notes a problem, and asks for nothing, if the event would not fit the columns that it asks for.
func (p *Parser) awaitsCatalog(data []byte, root jsonscan.Value) bool {
	name, awaits := p.name, false
	d := p.destination
	if d != nil && d.wanted != "" {
		name, awaits = d.wanted, true
	}
	if p.adds && p.sawOthers && !p.isFull && p.catalog != nil && p.mirror == nil {
		awaits = p.askForColumns(name, data, root) || awaits
	}
	if d != nil && d.wanted != "" && !p.problems.any() {
		p.askForTable(p.request(name))
	}
	if awaits {
		column.Truncate(p.columns, p.rows)
	}
	return awaits
}

// askForTable has a request make the table of the event in hand, or remember its value, if that is needed.
func (p *Parser) askForTable(r *Request) {
	value := shortValue(p.destination.value)
	if p.destination.wanted != "" && len(r.Values) < MaxValues && !slices.Contains(r.Values, value) {
		r.Values, r.MaxTables = append(r.Values, value), p.contract.Routing.MaxTables
	}
}

// askForColumns reports whether the event has a key for which the catalog has yet to be asked.
func (p *Parser) askForColumns(table string, data []byte, root jsonscan.Value) bool {
	g := grower{data: data, room: p.grown.RoomForColumns(), at: map[string]int{}}
	g.visitParts([]*shape{p.unread}, root, "$", "", p.writerType(), 0)
	g.dropWithinJSON()
	for _, m := range g.misfits {
		if i, isListed := g.at[m.path]; isListed && g.columns[i].Type == m.in || m.Mismatch == repeatedKey && g.isInStruct(m.holder) {
			p.problems.add(m.path, m.Mismatch)
			p.misfitsAdded = true
			return false
		}
	}
	isNew := func(a contract.Addition) bool { return !p.asked[a.Path()] }
	if !slices.ContainsFunc(g.columns, isNew) && (!g.overflows || p.grown.Overflows) {
		return false
	}
	r := p.request(table)
	r.Overflows = r.Overflows || g.overflows
	differs := func(a contract.Addition) bool { return cmp.Or(r.types[a.Path()], a.Type) != a.Type }
	// An event that may not fit an earlier one's column waits for the next pass, so that a dead letter adds nothing.
	if len(r.Columns) > (g.room+1)*maxAddedDepth || slices.ContainsFunc(g.columns, differs) {
		return true
	}
	for _, a := range g.columns {
		if path := a.Path(); r.types[path] == "" {
			r.Columns, r.types[path] = append(r.Columns, a), a.Type
		}
	}
	return true
}

// noteAsked follows the catalog's answer. A table that has changed is made anew, and so forgets this.
func (p *Parser) noteAsked(r *Request) {
	if t := p.tables[r.Contract.Tables.Facts]; t != nil {
		for path := range r.types {
			t.asked[path] = true
		}
	}
}

// writerType returns the type that the writer's schema gives the event in hand, or nil.
func (p *Parser) writerType() decode.Type {
	typed, isTyped := p.decoder.(decode.Typed)
	if !isTyped || !p.isDecoded {
		return nil
	}
	t := typed.Type()
	if p.envelope == nil {
		return t
	}
	for _, step := range *p.contract.Envelope {
		t = partOf(t, step)
	}
	if p.event.index != failure.NoIndex {
		t = partOf(t, anyIndex)
	}
	return t
}

func partOf(t decode.Type, step contract.Step) decode.Type {
	switch {
	case t == nil:
		return nil
	case step.IsIndex:
		return t.Item()
	}
	return t.Member(step.Key)
}

// grower lists the columns for the unread parts of one event, each after the one that holds it.
type grower struct {
	data    []byte
	columns []contract.Addition
	// at has the index of each, by its path.
	at map[string]int
	// room is how many leaves the table may get, and leaves how many columns has.
	room, leaves int
	overflows    bool
	misfits      []misfit
	// dropped has the paths that are within a json column after all.
	dropped map[string]bool
}

// misfit is a value that a column of its own type would refuse.
type misfit struct {
	*value.Mismatch
	path, holder string
	in           contract.Type
}

// isInStruct reports whether the keys of the object at a path get columns of their own.
func (g *grower) isInStruct(path string) bool {
	i, isListed := g.at[path]
	return isListed && g.columns[i].Type == contract.Struct || !isListed && !g.dropped[path]
}

// dropWithinJSON drops the parts of a list's first items, if later ones were of another kind.
func (g *grower) dropWithinJSON() {
	all := g.columns
	g.columns, g.dropped = nil, map[string]bool{}
	clear(g.at)
	for _, a := range all {
		if i, isListed := g.at[a.In]; g.dropped[a.In] || isListed && !g.columns[i].IsContainer() {
			g.dropped[a.Path()] = true
		} else {
			g.at[a.Path()], g.columns = len(g.columns), append(g.columns, a)
		}
	}
}

// visit takes a value, of which shapes read some parts or nothing. Key is its own or, for an item, that of its list.
func (g *grower) visit(shapes []*shape, v jsonscan.Value, a contract.Addition, key string, declared decode.Type, depth int) {
	if shapes != nil && (v.Kind < jsonscan.Array || !readsParts(shapes)) || jsonscan.IsHollow(g.data, v) {
		return
	}
	path := a.Path()
	if slices.ContainsFunc(shapes, func(s *shape) bool { return s.isColumn }) {
		g.visitParts(shapes, v, path, key, declared, depth)
		return
	}
	if g.leaves > g.room {
		g.overflows = true
		return
	}
	if v.Kind == jsonscan.Array { // fields read only some of its positions, and a list has all
		shapes = nil
	}
	g.setType(&a, v, key, declared, depth)
	if v.Kind == jsonscan.String {
		if _, isText := v.Text(g.data, new([]byte)); !isText {
			g.misfits = append(g.misfits, misfit{value.LoneSurrogate, path, a.In, a.Type})
		}
	} else if a.Exact && v.Kind == jsonscan.Number {
		convert, _ := value.For(&contract.Field{Type: a.Type, Exact: true}) // a double is a scalar
		if mismatch := convert(&column.Vector{}, v.Kind, v.In(g.data)); mismatch != nil {
			g.misfits = append(g.misfits, misfit{mismatch, path, a.In, a.Type})
		}
	}
	i, isListed := g.at[path]
	if !isListed {
		i, g.at[path], g.columns = len(g.columns), len(g.columns), append(g.columns, a)
	}
	switch known := &g.columns[i]; {
	case known.Type != a.Type: // the items of a list differ
		known.Type = commonType(known.Type, a.Type)
		known.Exact = known.Type == contract.Double
	case a.Type == contract.Struct || a.Type == contract.List:
		g.visitParts(shapes, v, path, key, declared, depth)
		if !isListed && len(g.columns) == i+1 { // fields read all that it has
			g.columns = g.columns[:i]
			delete(g.at, path)
		}
	case a.Type == contract.Map:
		for _, member := range jsonscan.Members(g.data, v) {
			g.visit(nil, member, contract.Addition{In: path, IsItem: true}, key, declared.Item(), depth+1)
		}
	case !isListed:
		g.leaves++
	}
}

func (g *grower) visitParts(shapes []*shape, v jsonscan.Value, path, key string, declared decode.Type, depth int) {
	if v.Kind == jsonscan.Array {
		for index, element := range jsonscan.Elements(g.data, v) {
			step := contract.Step{Index: index, IsIndex: true}
			g.visit(below(shapes, step), element, contract.Addition{In: path, IsItem: true}, key, partOf(declared, step), depth+1)
		}
		return
	}
	if shapes != nil && !readsParts(shapes) {
		return
	}
	isMap := slices.ContainsFunc(shapes, func(s *shape) bool { return s.each != nil })
	seen := map[string]bool{}
	for quoted, member := range jsonscan.Members(g.data, v) {
		text, isText := quoted.Text(g.data, new([]byte))
		step := contract.Step{Key: string(text)}
		if seen[step.Key] && isText {
			g.misfits = append(g.misfits, misfit{Mismatch: repeatedKey, path: path + step.String(), holder: path})
		}
		seen[step.Key] = true
		switch inner := below(shapes, step); {
		case isMap:
			g.visit(inner, member, contract.Addition{In: path, IsItem: true}, key, partOf(declared, step), depth+1)
		case inner == nil && (!isText || len(text) > maxAddedKey):
			g.overflows = true
		default:
			g.visit(inner, member, contract.Addition{In: path, Key: step.Key}, step.Key, partOf(declared, step), depth+1)
		}
	}
}

// commonType takes the values of two types.
func commonType(a, b contract.Type) contract.Type {
	switch [2]contract.Type{min(a, b), max(a, b)} {
	case [2]contract.Type{contract.String, contract.Timestamp}:
		return contract.String
	case [2]contract.Type{contract.Double, contract.Long}:
		return contract.Double
	}
	return contract.JSON
}

var containers = map[contract.Type]jsonscan.Kind{
	contract.Struct: jsonscan.Object, contract.Map: jsonscan.Object, contract.List: jsonscan.Array,
}

// setType goes by the writer's schema, unless a repair has given the value another shape, and else by the value.
func (g *grower) setType(a *contract.Addition, v jsonscan.Value, key string, declared decode.Type, depth int) {
	if v.Kind >= jsonscan.Array && depth >= maxAddedDepth {
		a.Type = contract.JSON
		return
	}
	if declared != nil {
		f := declared.Field()
		if kind := containers[f.Type]; f.Type == contract.JSON || kind == v.Kind || kind == jsonscan.Absent && v.Kind < jsonscan.Array {
			a.Type, a.Precision, a.Scale = f.Type, f.Precision, f.Scale
			return
		}
	}
	switch v.Kind {
	case jsonscan.Object:
		a.Type = contract.Struct
	case jsonscan.Array:
		a.Type = contract.List
	case jsonscan.Bool:
		a.Type = contract.Boolean
	case jsonscan.Number:
		a.Type, a.Exact = contract.Double, true
		if isID := key == "id" || strings.HasSuffix(key, "_id") ||
			strings.HasSuffix(key, "Id"); isID && fits(contract.Long, v.Kind, v.In(g.data)) {
			a.Type, a.Exact = contract.Long, false
		}
	default:
		a.Type = contract.String
		text, _ := v.Text(g.data, new([]byte))
		if _, err := time.Parse(time.RFC3339Nano, string(text)); err == nil && fits(contract.Timestamp, v.Kind, text) {
			a.Type = contract.Timestamp
		}
	}
}

func fits(t contract.Type, kind jsonscan.Kind, text []byte) bool {
	convert, err := value.For(&contract.Field{Type: t})
	return err == nil && convert(&column.Vector{}, kind, text) == nil
}
