package contract

import (
	"path"
	"slices"
	"strings"
)

// Mirror is the key `debezium`. The loader turns it into routes: a fact table of changes for each table of the database.
type Mirror struct {
	// To names the mirror of a table, with {table}, and perhaps {schema} and {db}.
	To string
}

// The columns that each change has, beside the database's.
const (
	OpColumn          = "_op"
	TimeColumn        = "_time"
	PositionColumn    = "_position"
	UnavailableColumn = "_unavailable"
)

// MetaRoute is what a mirror's routes go by. The field of each column above has that column's name as its Meta.
const MetaRoute = "_route"

const (
	changesEnding = "_changes"
	// mirrorColumns is above what PostgreSQL allows a table.
	mirrorColumns = 2000
)

var mirrorPlaceholders = [3]string{"{db}", "{schema}", "{table}"}

// AppendValue appends the value that routes a table's changes: the parts of its name that To uses, with dots between.
func (m *Mirror) AppendValue(out []byte, db, schema, table string) []byte {
	for i, part := range []string{db, schema} {
		if strings.Contains(m.To, mirrorPlaceholders[i]) {
			out = append(append(out, strings.ReplaceAll(part, ".", "_")...), '.')
		}
	}
	return append(out, table...)
}

// fill puts a value's parts into a table's name. It reports false if one is lacking, or gives no name.
func (m *Mirror) fill(template, value string) (name string, ok bool) {
	ok = true
	for i, placeholder := range mirrorPlaceholders {
		if !strings.Contains(m.To, placeholder) {
			continue
		}
		part := value
		if i < len(mirrorPlaceholders)-1 {
			part, value, _ = strings.Cut(value, ".")
		}
		template, ok = strings.ReplaceAll(template, placeholder, RouteName(part)), ok && RouteName(part) != ""
	}
	return template, ok
}

// GivesName reports whether a value can name a table that is made on demand.
func (c *Contract) GivesName(value string) bool {
	n, ok := len(RouteName(value)), true
	if c.Mirror != nil {
		_, ok = c.Mirror.fill("", value)
	}
	return ok && n > 0 && n <= MaxRouteName
}

// matches reports whether a table's name is one that a template can give.
func (*Mirror) matches(template, table string) bool {
	for _, placeholder := range mirrorPlaceholders {
		template = strings.ReplaceAll(template, placeholder, "?*")
	}
	matches, _ := path.Match(template, table) // a table's name has no special character
	return matches
}

// MirrorOf names the mirror of a table of changes.
func (c *Contract) MirrorOf(changes string) string {
	return strings.TrimSuffix(strings.TrimSuffix(changes, c.Tables.Suffix), changesEnding) + c.Tables.Suffix
}

// ChangesOf is the reverse of MirrorOf.
func (c *Contract) ChangesOf(mirror string) string {
	return strings.TrimSuffix(mirror, c.Tables.Suffix) + changesEnding + c.Tables.Suffix
}

// mirrorOf takes the contract of a table of changes. A table without a key has no mirror.
func (c *Contract) mirrorOf(current Current, changes string, added *Additions) *Current {
	current.Table, current.SourceKeys = c.MirrorOf(changes), map[string]string{}
	var key []string
	for _, f := range c.ReadFields() {
		if len(f.From) == 0 || len(f.From[0]) == 0 {
			continue
		}
		if own := f.From[0][0].Key; own != f.Name {
			current.SourceKeys[f.Name] = own
		}
		if added != nil && slices.Contains(added.Key, f.From[0][0].Key) {
			key = append(key, f.Name)
		}
	}
	if slices.Sort(key); current.Key == nil {
		current.Key = key
	}
	if current.Key == nil {
		return nil
	}
	return &current
}

// mirror reads `debezium`, after the contract's own fields and before its routes.
func (l *loader) mirror(e entry, all []entry) {
	c, entries := l.contract, l.options(e.value, "debezium", "debezium")
	l.require(entries, e.line, "debezium", `to: "shop.{table}"`)
	for _, key := range []string{"envelope", "unknown", "current", "dedupe", "entity"} {
		if other := find(all, key); other != nil {
			l.failf(other.line, "`debezium` leaves no use for %s; remove it", key)
		}
	}
	if l.err != nil {
		return
	}
	c.Mirror = &Mirror{To: l.text(entries[0].value, "to")}
	if name, _ := c.Mirror.fill(c.Mirror.To, "x.x.x"); !tableName.MatchString(name) || !strings.Contains(c.Mirror.To, "{table}") {
		l.failf(entries[0].line, `to must be namespace.table with {table} in it, as in "shop.{table}"; it may also have {schema} and {db}`)
	}
	if c.Tables.Facts != "" {
		l.failf(c.Tables.Line, "`debezium` names the fact tables; remove facts")
	}
	own := func(name string, t Type) Field { return Field{Name: name, Type: t, Meta: name, Line: e.line} }
	fields := []Field{
		own(OpColumn, String), own(TimeColumn, Timestamp),
		own(PositionColumn, String), own(UnavailableColumn, List), own(SourceKeyColumn, String),
	}
	fields[2].Optional, fields[3].Optional, fields[3].Of = true, true, &Field{Type: String}
	c.Fields, c.Unknown, c.Tables.Facts = append(fields, c.Fields...), Add, c.Mirror.To
	if c.MaxColumns == 0 {
		c.MaxColumns = mirrorColumns
	}
}

// mirrorRoutes leads each route to its table of changes, and adds the route of all other tables.
func (l *loader) mirrorRoutes() {
	c, routing := l.contract, l.contract.Routing
	routing.By, routing.DefaultTable = Field{Name: "route", Type: String, Meta: MetaRoute}, ""
	if routing.Others == nil {
		routing.Others = &Route{Table: c.Mirror.To, Line: routing.Line}
	}
	for _, r := range c.Routes() {
		if r.Skips() {
			continue
		}
		example := string(c.Mirror.AppendValue(nil, "DB", "SCHEMA", "TABLE"))
		switch {
		case r.Unknown != "" || r == routing.Others && r.Table != c.Mirror.To:
			l.failf(r.Line, "`debezium` leaves a route no use for unknown, and `others` none for a table; remove it")
		case r == routing.Others:
		case strings.Count(r.Value, ".") < strings.Count(example, "."):
			l.failf(r.Line, "name this route as %s, since `to` has those parts", example)
		case r.Table == c.Mirror.To && !c.GivesName(r.Value):
			l.failf(r.Line, "%s gives no table's name; add one, as in `table: shop.orders`", r.Value)
		default:
			r.Table, _ = c.Mirror.fill(r.Table, r.Value)
		}
		r.Table += changesEnding
	}
	if c.Partition == nil {
		c.Partition = []Partition{{Transform: "day", Column: TimeColumn}}
	}
}
