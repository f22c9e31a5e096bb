package contract

import (
	"cmp"
	"slices"
	"strings"
)

// DefaultMaxTables is how many tables `others` may make, unless the contract says otherwise.
const DefaultMaxTables = 200

// Routing says which table each event of a stream goes to.
type Routing struct {
	// By is read as a field is, and gives the value that picks the route.
	By Field
	To []Route
	// Others takes the values that are not listed. It is nil if they are dead letters.
	Others    *Route `json:",omitempty"`
	MaxTables int
	// DefaultTable is tables.facts, which a route takes if it names no table.
	DefaultTable string `json:"-"`
	Line         int    `json:"-"`
}

// Route is what becomes of the events that have one value.
type Route struct {
	Value string `json:",omitempty"`
	Line  int    `json:"-"`
	// Table is empty if the events are skipped. That of Others may hold RoutePlaceholder.
	Table string `json:",omitempty"`

	// These add to the contract's.
	Fields  []Field      `json:",omitempty"`
	Rules   []Expression `json:",omitempty"`
	Repairs []Expression `json:",omitempty"`

	// These replace the contract's, if they are set. All but JSONSchema are the same for the routes of one table.
	JSONSchema *JSONSchema `json:",omitempty"`
	Partition  []Partition `json:"-"`
	Entity     *Entity     `json:"-"`
	Current    *Current    `json:"-"`
	Dedupe     *Dedupe     `json:",omitempty"`
	Unknown    Unknown     `json:",omitempty"`
}

// RoutePlaceholder stands for RouteName in the table of `others`.
const RoutePlaceholder = "{route}"

// MaxRouteName is the length of the longest RouteName that may become part of a table's name.
const MaxRouteName = 100

// RouteName returns a value in lower case, with one _ for each run of other characters than a-z and 0-9, and none at either end.
func RouteName(value string) string {
	isOther := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	return strings.Join(strings.FieldsFunc(strings.ToLower(value), isOther), "_")
}

// Skips reports whether the route's events are counted and not stored.
func (r *Route) Skips() bool { return r.Table == "" }

// IsOnDemand reports whether the route has a table for each value, which is made when its first event comes.
func (r *Route) IsOnDemand() bool { return r != nil && strings.Contains(r.Table, "{") }

// Routes lists the listed routes, and then Others. A contract without `route` has none.
func (c *Contract) Routes() (routes []*Route) {
	if c.Routing == nil {
		return nil
	}
	for i := range c.Routing.To {
		routes = append(routes, &c.Routing.To[i])
	}
	if c.Routing.Others != nil {
		routes = append(routes, c.Routing.Others)
	}
	return routes
}

// RouteOf returns the route that takes a value, or nil.
func (c *Contract) RouteOf(value string) *Route {
	if c.Routing == nil {
		return nil
	}
	if i := slices.IndexFunc(c.Routing.To, func(r Route) bool { return r.Value == value }); i >= 0 {
		return &c.Routing.To[i]
	}
	return c.Routing.Others
}

// TableOf names the table of a value's events, on a route that does not skip.
func (c *Contract) TableOf(r *Route, value string) string {
	if r.IsOnDemand() && c.Mirror != nil {
		name, _ := c.Mirror.fill(r.Table, value)
		return name + c.Tables.Suffix
	} else if r.IsOnDemand() {
		return strings.Replace(r.Table, RoutePlaceholder, RouteName(value), 1) + c.Tables.Suffix
	}
	return r.Table + c.Tables.Suffix
}

// ListedTables names the fact tables that the contract spells out, each once.
func (c *Contract) ListedTables() (names []string) {
	if c.Routing == nil {
		return []string{c.Tables.Facts}
	}
	for _, r := range c.Routes() {
		if name := c.TableOf(r, ""); !r.Skips() && !r.IsOnDemand() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// NamedTables lists all tables that the contract names. None of them can be made on demand.
func (c *Contract) NamedTables() []string {
	names := append(c.ListedTables(), c.Tables.DeadLetters, c.Ledger())
	for _, listed := range c.ListedTables() {
		if c.Mirror != nil {
			names = append(names, c.MirrorOf(listed))
		}
	}
	if c.Routing != nil && c.Routing.DefaultTable != "" {
		names = append(names, c.Routing.DefaultTable)
	}
	return names
}

// RoutesTo lists the routes whose events may go to a table.
func (c *Contract) RoutesTo(table string) []*Route {
	routes := slices.DeleteFunc(c.Routes(), func(r *Route) bool { return r.Skips() || r.IsOnDemand() || c.TableOf(r, "") != table })
	if len(routes) > 0 || c.Routing == nil || !c.Routing.Others.IsOnDemand() {
		return routes
	}
	if c.Mirror != nil && c.Mirror.matches(c.Routing.Others.Table+c.Tables.Suffix, table) {
		return []*Route{c.Routing.Others}
	} else if c.Mirror != nil {
		return nil
	}
	before, after, _ := strings.Cut(c.Routing.Others.Table+c.Tables.Suffix, RoutePlaceholder)
	name := strings.TrimSuffix(strings.TrimPrefix(table, before), after)
	if name == "" || c.TableOf(c.Routing.Others, name) != table {
		return nil
	}
	return []*Route{c.Routing.Others}
}

// ForRoute returns the contract of a route's events in a table, as if that were a stream without routes.
// The routes of one table have the same columns in the same order.
func (c *Contract) ForRoute(r *Route, table string) *Contract {
	own := *c
	own.Routing, own.Tables.Facts = nil, table
	own.Rules, own.Repairs = slices.Concat(c.Rules, r.Rules), slices.Concat(c.Repairs, r.Repairs)
	own.JSONSchema, own.Unknown = cmp.Or(r.JSONSchema, c.JSONSchema), cmp.Or(r.Unknown, c.Unknown)
	own.Entity, own.Dedupe, own.Current = cmp.Or(r.Entity, c.Entity), cmp.Or(r.Dedupe, c.Dedupe), r.Current
	if r.Partition != nil {
		own.Partition = r.Partition
	}
	fields := slices.Clone(c.EventFields())
	for _, other := range c.Routes() {
		for i := 0; other.Table == r.Table && i < len(other.Fields); i++ {
			fields = withColumn(fields, other.Fields[i], other == r, own.Unknown)
		}
	}
	own.Fields = slices.Concat(fields, c.Fields[len(c.EventFields()):])
	return &own
}

// withColumn adds a field of one of a table's routes. Another route's is null, unless all keys get a column.
func withColumn(fields []Field, f Field, isOwn bool, unknown Unknown) []Field {
	if !isOwn {
		f.Optional, f.Default = true, ""
	}
	if !isOwn && (unknown != Add || f.Compute != "") {
		f.From, f.Meta, f.Compute, f.IsAbsent = nil, "", "", true
	}
	switch i := IndexOf(fields, f.Name); {
	case i < 0:
		return append(fields, f)
	case isOwn:
		fields[i] = f
	}
	return fields
}

// ForTable returns the contract that gives a fact table its columns, or nil if no event goes there.
func (c *Contract) ForTable(table string) *Contract {
	if c.Routing == nil && table == c.Tables.Facts {
		return c
	}
	var merged *Contract
	for _, r := range c.RoutesTo(table) {
		own := c.ForRoute(r, table)
		merged = cmp.Or(merged, own)
		for i, f := range own.Fields {
			column := &merged.Fields[i]
			if column.IsAbsent {
				*column, column.Optional = f, true
			}
			column.Optional, column.RenamedFrom = column.Optional || f.Optional, cmp.Or(column.RenamedFrom, f.RenamedFrom)
		}
	}
	return merged
}

// ByRoute returns the contract of each route that stores its events, or the contract itself if it has no routes.
func (c *Contract) ByRoute() (all []*Contract) {
	if c.Routing == nil {
		return []*Contract{c}
	}
	for _, r := range c.Routes() {
		if !r.Skips() {
			all = append(all, c.ForRoute(r, r.Table+c.Tables.Suffix))
		}
	}
	return all
}

// AllFields lists all that is read from an event or its record: by the contract, by any route, and to pick the route.
func (c *Contract) AllFields() []Field {
	fields := slices.Clone(c.EventFields())
	for _, r := range c.Routes() {
		fields = append(fields, r.Fields...)
	}
	if c.Routing != nil {
		fields = append(fields, c.Routing.By)
	}
	return fields
}

// AllRepairs lists the repairs of the contract and of its routes.
func (c *Contract) AllRepairs() []Expression {
	repairs := slices.Clone(c.Repairs)
	for _, r := range c.Routes() {
		repairs = append(repairs, r.Repairs...)
	}
	return repairs
}

// HasDedupe reports whether any table has `dedupe`.
func (c *Contract) HasDedupe() bool {
	return c.Dedupe != nil || slices.ContainsFunc(c.Routes(), func(r *Route) bool { return r.Dedupe != nil })
}

// HasLookups reports whether any table has `enrich`.
func (c *Contract) HasLookups() bool {
	return slices.ContainsFunc(c.ByRoute(), func(own *Contract) bool { return len(own.Enrich) > 0 })
}

// DedupesAll reports whether every table has `dedupe`.
func (c *Contract) DedupesAll() bool {
	lacksIt := func(r *Route) bool { return !r.Skips() && r.Dedupe == nil }
	return c.Dedupe != nil || c.Routing != nil && !slices.ContainsFunc(c.Routes(), lacksIt)
}

// JudgesByEarlier reports whether an event's fate depends on the facts before it, so that units should land in their order.
func (c *Contract) JudgesByEarlier() bool { return c.HasDedupe() || c.HasEntity() }

// HasEntity reports whether any table has an `entity`.
func (c *Contract) HasEntity() bool {
	return c.Entity != nil || slices.ContainsFunc(c.Routes(), func(r *Route) bool { return r.Entity != nil })
}

// HasUnknown reports whether any table has a setting of `unknown`.
func (c *Contract) HasUnknown(setting Unknown) bool {
	hasIt := func(r *Route) bool { return !r.Skips() && cmp.Or(r.Unknown, c.Unknown) == setting }
	return c.Routing == nil && c.Unknown == setting || slices.ContainsFunc(c.Routes(), hasIt)
}

// Copy returns a contract whose keys, and whose routes' keys, can be set without a change to this one.
func (c *Contract) Copy() *Contract {
	own := *c
	if c.Routing != nil {
		own.Routing = new(*c.Routing)
		own.Routing.To = slices.Clone(c.Routing.To)
		if c.Routing.Others != nil {
			own.Routing.Others = new(*c.Routing.Others)
		}
	}
	return &own
}

// Rebuilt returns the contract with tables of other names, which end in a suffix.
func (c *Contract) Rebuilt(suffix string) *Contract {
	own := *c
	own.Tables.DeadLetters, own.Tables.Ledger = c.Tables.DeadLetters+suffix, strings.TrimSuffix(c.Ledger(), "_ledger")+suffix+"_ledger"
	if c.Routing == nil {
		own.Tables.Facts += suffix
	}
	if c.Routing != nil || c.Current != nil {
		own.Tables.Suffix += suffix
	}
	return &own
}
