package contract

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// skipWord, in the place of a route, has its events skipped.
const skipWord = "skip"

// routing reads `route`, once the contract's own fields and lookups are known.
// A mirror needs none, and then the entry has no value. Current, which may be nil, is the contract's own.
func (l *loader) routing(e, current *entry) {
	c := l.contract
	routing := &Routing{MaxTables: DefaultMaxTables, DefaultTable: c.Tables.Facts, Line: e.line}
	c.Routing, c.Tables.Facts = routing, ""
	var entries []entry
	if e.value != nil {
		entries = l.options(e.value, "route", "route")
	}
	if by := find(entries, "by"); c.Mirror == nil {
		l.require(entries, e.line, "route", "by: type")
	} else if by != nil {
		l.failf(by.line, "`debezium` routes by the database's table; remove by")
	}
	var listed [][]entry
	var others []entry
	for _, option := range entries {
		switch option.key {
		case "by":
			routing.By = l.routeKey(option)
		case "to":
			for _, named := range l.entries(option.value, "to") {
				r, options := l.route(named, "the route "+named.key)
				routing.To, listed = append(routing.To, r), append(listed, options)
			}
		case "others":
			var r Route
			r, others = l.route(entry{"", option.line, option.value}, "others")
			routing.Others = &r
		case "max_tables":
			routing.MaxTables = l.count(option)
		}
	}
	if c.Mirror != nil {
		l.mirrorRoutes()
	}
	if !slices.ContainsFunc(c.Routes(), func(r *Route) bool { return !r.Skips() }) {
		l.failf(e.line, "no route has a table; add one under `to`, as in `Paid: {table: shop.paid}`, or `others: \"shop.{route}\"`")
	}
	listed = append(listed, others)
	for i, r := range c.Routes() {
		if l.err == nil && !r.Skips() {
			l.tableKeys(r, listed[i])
		}
	}
	for _, r := range c.Routes() {
		if current != nil && l.err == nil && !r.Skips() && r.Current == nil {
			l.within(c.ForRoute(r, r.Table), func() { r.Current = l.current(*current) })
		}
	}
}

func (l *loader) routeKey(e entry) Field {
	by := Field{Name: "route", Type: String, Line: e.line}
	if e.value.Kind != yaml.MappingNode {
		l.option(&by, entry{"from", e.line, e.value}, 0)
		return by
	}
	entries := l.options(e.value, "by", "by")
	l.require(entries, e.line, "by", "meta: topic")
	for _, option := range entries {
		l.option(&by, option, 0)
	}
	if by.Meta == "source_time" {
		l.failf(e.line, "a time cannot pick a route; use topic, key, headers.NAME or wrapper.PATH")
	}
	return by
}

// route reads all but the keys that name columns, which it returns among the route's options.
func (l *loader) route(named entry, what string) (Route, []entry) {
	r := Route{Value: named.key, Line: named.line, Table: l.contract.Routing.DefaultTable}
	options := []entry{{"table", named.line, named.value}}
	switch {
	case named.value.Kind == yaml.MappingNode || isNull(named.value):
		options = l.options(named.value, what, "destination")
	case named.value.Value == skipWord:
		r.Table = ""
		return r, nil
	}
	if r.Table == "" {
		l.require(options, named.line, what, "table: shop.orders")
	}
	for _, e := range options {
		switch e.key {
		case "table":
			r.Table = l.routeTable(e, what == "others")
		case "fields":
			r.Fields = l.fields(e, 0)
		case "rules":
			r.Rules = l.ownExpressions(e, l.contract.Rules)
		case "repairs":
			r.Repairs = l.ownExpressions(e, l.contract.Repairs)
		case "json_schema":
			r.JSONSchema = l.jsonSchema(e)
		case "unknown":
			r.Unknown = l.unknown(e)
		}
	}
	return r, options
}

func (l *loader) routeTable(e entry, isOthers bool) string {
	name := l.text(e.value, "table")
	before, after, isOnDemand := strings.Cut(name, RoutePlaceholder)
	switch {
	case isOnDemand && !isOthers:
		l.failf(e.line, "%s is for `others`; write the name of this route's table out", RoutePlaceholder)
	case isOnDemand && strings.Contains(after, "."):
		l.failf(e.line, "a sender must not choose the namespace; put %s after the last dot, as in shop.%[1]s", RoutePlaceholder)
	case isOnDemand && !tableName.MatchString(before+"x"+after), !isOnDemand && !tableName.MatchString(name):
		l.failf(e.line, "%q is no table name; write namespace.table, such as shop.orders, or %s to store nothing", name, skipWord)
	}
	return name
}

func (l *loader) ownExpressions(e entry, shared []Expression) []Expression {
	own := l.expressions(e)
	for _, each := range own {
		if slices.ContainsFunc(shared, func(other Expression) bool { return other.Name == each.Name }) {
			l.failf(each.Line, "the contract's %s have the name %s already, and a route's add to them; choose another", e.key, each.Name)
		}
	}
	return own
}

// tableKeys reads the keys that belong to a route's table, and gives them to all its routes.
func (l *loader) tableKeys(r *Route, options []entry) {
	c := l.contract
	sharers := slices.DeleteFunc(c.Routes(), func(other *Route) bool { return other.Table != r.Table })
	own := Route{Unknown: r.Unknown}
	l.within(c.ForRoute(r, r.Table), func() {
		own.Partition, own.Entity, own.Dedupe = l.columnKeys(options)
		if e := find(options, "current"); e != nil {
			own.Current = l.current(*e)
		}
	})
	for _, other := range sharers {
		for key, agrees := range map[string]bool{
			"partition": share(&other.Partition, own.Partition), "entity": share(&other.Entity, own.Entity),
			"dedupe": share(&other.Dedupe, own.Dedupe), "unknown": share(&other.Unknown, own.Unknown),
			"current": share(&other.Current, own.Current),
		} {
			if !agrees {
				l.failf(r.Line, "the routes of %s differ in %s, which belongs to their table; give it once", r.Table, key)
			}
		}
	}
}

// share sets a key that is not yet set, and reports false if it has another value.
func share[T any](key *T, value T) bool {
	if reflect.ValueOf(*key).IsZero() {
		*key = value
	}
	return reflect.ValueOf(value).IsZero() || reflect.DeepEqual(*key, value)
}

// within reads with the columns of another contract.
func (l *loader) within(c *Contract, read func()) {
	whole := l.contract
	l.contract = c
	read()
	l.contract = whole
}

// checkRoutes looks at what the routes and the contract say together.
func (l *loader) checkRoutes() {
	c := l.contract
	first := map[string]*Contract{}
	for _, r := range c.Routes() {
		if r.Skips() {
			continue
		}
		l.checkRouteFields(r)
		own := c.ForRoute(r, c.TableOf(r, "x"))
		if len(own.EventFields()) == 0 {
			l.failf(r.Line, "the table %s has no column; add `fields` to the contract or the route, as in `id: string`", r.Table)
		}
		if r.IsOnDemand() {
			own.Tables.Facts = r.Table
		}
		l.within(own, l.checkNames)
		key := strings.ToLower(r.Table)
		if first[key] = cmp.Or(first[key], own); first[key].Tables.Facts != own.Tables.Facts {
			l.failf(r.Line, "%s and %s are one table to most catalogs; spell them alike", first[key].Tables.Facts, own.Tables.Facts)
		}
		for i := 0; i < len(own.Fields) && l.err == nil; i++ {
			l.checkAlike(&first[key].Fields[i], &own.Fields[i], own)
		}
	}
}

// checkRouteFields lets a route repeat a field of the contract only to give a struct, list or map more parts.
func (l *loader) checkRouteFields(r *Route) {
	c := l.contract
	for _, f := range r.Fields {
		i := IndexOf(c.Fields, f.Name)
		if i >= 0 && (i >= len(c.EventFields()) || f.Name != c.Fields[i].Name || f.Type != c.Fields[i].Type || !f.hasParts()) {
			l.failf(f.Line, "every route has the column %s already; remove this one, or give it another name and `from: %s`",
				c.Fields[i].Name, f.Name)
		}
	}
}

// checkAlike takes one column of a table, as two of its routes have it.
func (l *loader) checkAlike(a, b *Field, table *Contract) {
	switch {
	case a.Name != b.Name || !a.hasTypeOf(b):
		l.failf(max(a.Line, b.Line), "the routes of %s share its column %s, so they must give it the same name, type and parts",
			table.Tables.Facts, a.Name)
	case table.Unknown == Add && !a.hasPathsOf(b):
		l.failf(max(a.Line, b.Line), "under `unknown: add`, the routes of %s must read its column %s from the same keys",
			table.Tables.Facts, a.Name)
	}
}
