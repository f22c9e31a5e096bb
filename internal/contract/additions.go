package contract

import (
	"cmp"
	"slices"
	"strings"
)

// DefaultMaxColumns is how many leaves a table may have before `unknown: add` stops adding.
const DefaultMaxColumns = 500

// Additions is what `unknown: add` has added to one table. The table stores it. Treat it as read-only.
type Additions struct {
	// Columns are in the order in which they were added, so each comes after the one that holds it.
	Columns []Addition `json:"columns"`
	// Overflows is set once a key could not get a column. The table then has UnknownColumn.
	Overflows bool `json:"overflows,omitempty"`
	// Origin is the full name of the database's table whose changes it has, and Key has the columns of that one's key.
	Origin string   `json:"origin,omitempty"`
	Key    []string `json:"key,omitempty"`
}

// Addition is a column, a field of a struct, or the items of a list or map. It goes by paths in the event,
// which stay the same when a contract's columns are renamed.
type Addition struct {
	// In is the path of the object or array that holds the value. AnyItem stands for each item of a list or map.
	In string `json:"in"`
	// Key is the value's in that object, unless IsItem is set.
	Key    string `json:"key,omitempty"`
	IsItem bool   `json:"item,omitempty"`

	Name      string `json:"name,omitempty"`
	Type      Type   `json:"type"`
	Precision int    `json:"precision,omitempty"`
	Scale     int    `json:"scale,omitempty"`
	Exact     bool   `json:"exact,omitempty"`
	TakesNaN  bool   `json:"nan,omitempty"`
}

// AnyItem is the step of an Addition's path into a list or map.
const AnyItem = "[]"

// Path is that of the value in the event.
func (a *Addition) Path() string {
	if a.IsItem {
		return a.In + AnyItem
	}
	return a.In + Step{Key: a.Key}.String()
}

// With returns the contract with a table's additions, which may be nil. It leaves out each whose key a field reads by now,
// or whose name a field has.
func (c *Contract) With(added *Additions) *Contract {
	if added == nil || c.Unknown != Add {
		return c
	}
	grown, _ := c.graft(added.Columns)
	grown.Overflows = added.Overflows
	return grown
}

// ColumnsOf returns the path in the table of each addition's column, as Iceberg names its steps. It is nil for one that With leaves out.
func (c *Contract) ColumnsOf(additions []Addition) [][]string {
	_, columns := c.graft(additions)
	return columns
}

func (c *Contract) graft(additions []Addition) (*Contract, [][]string) {
	g := grafter{all: additions, within: map[string][]int{}, readAs: map[string]Type{}, columns: make([][]string, len(additions))}
	for i := range additions {
		g.within[additions[i].In] = append(g.within[additions[i].In], i)
	}
	g.noteRead(c.EventFields(), "$")
	grown := *c
	grown.Added = g.fieldsIn("$", nil, c.Fields)
	grown.Fields = append(g.grown(c.EventFields(), "$", nil), c.Fields[len(c.EventFields()):]...)
	return &grown, g.columns
}

// grafter puts additions into a contract's tree of fields.
type grafter struct {
	all []Addition
	// within has the additions that have yet to find their place, by their In.
	within map[string][]int
	// readAs has the paths at which fields read, with the type of one: of one without parts, if there is any.
	readAs  map[string]Type
	columns [][]string
}

// pathsOf spells where a field reads, given the path of the value that it is read from.
func pathsOf(f *Field, base string) (paths []string) {
	for _, path := range f.Paths() {
		paths = append(paths, base+path.String()[1:])
	}
	return paths
}

func (g *grafter) noteRead(fields []Field, base string) {
	for i := range fields {
		f := &fields[i]
		for _, path := range f.ComputedFrom() {
			if f.Private {
				g.readAs[path.String()] = JSON
			}
		}
		for _, path := range pathsOf(f, base) {
			if _, isRead := g.readAs[path]; !isRead || !f.hasParts() {
				g.readAs[path] = f.Type
			}
			if f.Of != nil {
				path += AnyItem
			}
			g.noteRead(f.Parts(), path)
		}
	}
}

// partName is Iceberg's name for the items of a list or map.
func partName(t Type) string {
	if t == Map {
		return "value"
	}
	return "element"
}

// grown returns a copy of a contract's own fields, with the additions within them.
func (g *grafter) grown(fields []Field, base string, parent []string) []Field {
	fields = slices.Clone(fields)
	for i := range fields {
		g.grow(&fields[i], base, append(slices.Clip(parent), fields[i].Name))
	}
	return fields
}

func (g *grafter) grow(f *Field, base string, column []string) {
	for _, path := range pathsOf(f, base) {
		switch {
		case f.Of != nil:
			f.Of = new(*f.Of)
			g.grow(f.Of, path+AnyItem, append(slices.Clip(column), partName(f.Type)))
		case f.Fields != nil:
			added := g.fieldsIn(path, column, f.Fields)
			f.Fields = append(g.grown(f.Fields, path, column), added...)
		}
	}
}

// fieldsIn returns the fields that were added for the keys of the object at a path.
func (g *grafter) fieldsIn(path string, parent []string, siblings []Field) (added []Field) {
	within := g.within[path]
	delete(g.within, path)
	for _, i := range within {
		a := &g.all[i]
		if a.IsItem || IndexOf(siblings, a.Name) >= 0 || IndexOf(added, a.Name) >= 0 {
			continue
		}
		if f := g.field(i, append(slices.Clip(parent), a.Name)); f != nil {
			f.From = []Path{{{Key: a.Key}}}
			added = append(added, *f)
		}
	}
	return added
}

// field returns nil if a field reads the addition's key, or it would be a struct or list of nothing.
func (g *grafter) field(i int, column []string) *Field {
	a := &g.all[i]
	path := a.Path()
	if _, isRead := g.readAs[path]; isRead {
		return nil
	}
	f := &Field{Name: a.Name, Type: a.Type, Precision: a.Precision, Scale: a.Scale, Exact: a.Exact, TakesNaN: a.TakesNaN}
	f.Optional, f.IsAdded = true, true
	switch a.Type {
	case Struct:
		if f.Fields = g.fieldsIn(path, column, nil); f.Fields == nil {
			return nil
		}
	case List, Map:
		for _, item := range g.within[path] {
			if f.Of == nil && g.all[item].IsItem {
				f.Of = g.field(item, append(slices.Clip(column), partName(a.Type)))
			}
		}
		if f.Of == nil {
			return nil
		}
	default:
	}
	g.readAs[path], g.columns[i] = a.Type, column
	return f
}

// ReadFields returns the fields that are read from the event, those that were added included.
func (c *Contract) ReadFields() []Field { return slices.Concat(c.EventFields(), c.Added) }

// KeepsUnread reports whether the keys that no field reads go to UnknownColumn.
func (c *Contract) KeepsUnread() bool { return c.Unknown == Keep || c.Overflows }

// HasAdded reports whether `unknown: add` has made the field, or a part of it.
func (f *Field) HasAdded() bool {
	return f.IsAdded || slices.ContainsFunc(f.Parts(), func(part Field) bool { return part.HasAdded() })
}

// RoomForColumns is how many more leaves `unknown: add` may give the table of a contract that has its additions.
func (c *Contract) RoomForColumns() int {
	return cmp.Or(c.MaxColumns, DefaultMaxColumns) - Leaves(c.Fields) - Leaves(c.Added)
}

// Widens reports whether a column of an earlier addition's type can be given this one's, and would then take more.
func (a *Addition) Widens(earlier *Addition) bool {
	return earlier.Type == Int && a.Type == Long ||
		earlier.Type == Decimal && a.Type == Decimal && a.Scale == earlier.Scale && a.Precision > earlier.Precision
}

// IsContainer reports whether other additions say what it holds.
func (a *Addition) IsContainer() bool { return a.Type == Struct || a.Type == List || a.Type == Map }

// Reads reports whether a field reads the value at an addition's path, or decides on it by reading what holds it as something else.
func (c *Contract) Reads(path string) bool {
	g := grafter{readAs: map[string]Type{}}
	g.noteRead(c.ReadFields(), "$")
	for end := range len(path) {
		holder, isRead := g.readAs[path[:end]]
		takesPart := holder == Struct
		if strings.HasPrefix(path[end:], AnyItem) {
			takesPart = holder == List || holder == Map
		}
		if isRead && !takesPart && (path[end] == '.' || path[end] == '[') {
			return true
		}
	}
	_, isRead := g.readAs[path]
	return isRead
}
