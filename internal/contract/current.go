package contract

import (
	"cmp"
	"slices"
	"strings"
)

// Current describes the table that has the latest row of each key of a fact table.
type Current struct {
	// Table may hold RoutePlaceholder, and lacks the suffix, until CurrentOf resolves it.
	Table string
	// Order is empty if the place in the source decides.
	Key, Order []string
	// Deleted is nil if no row means that its key is gone.
	Deleted   *Expression
	Partition []Partition
	// HasLineage is set if the contract asks for it. The facts have it in any case, since it tells their place in the source.
	HasLineage bool
	Line       int
	// SourceKeys has the database's name for each column of a mirror that has another here.
	SourceKeys map[string]string
}

// TombstoneColumn is true in a fact that a record without a value has become. MetaTombstone is what its field reads.
const (
	TombstoneColumn = "_tombstone"
	MetaTombstone   = "tombstone"
)

// SourceKeyColumn has the ledger's name for a fact's source, which tells a file or topic from a later one of its name.
// It is its field's Meta too.
const SourceKeyColumn = "_source_key"

// TakesTombstones reports whether a record with a key and no value is a fact, in this table or on any route.
func (c *Contract) TakesTombstones() bool {
	return slices.ContainsFunc(c.AllFields(), func(f Field) bool { return f.Meta == MetaTombstone })
}

// IsInTombstones reports whether a field has a value even in a fact that only says that a key is gone.
func (f *Field) IsInTombstones() bool {
	return slices.Contains([]string{"key", "topic", MetaTombstone, SourceKeyColumn, OpColumn, TimeColumn}, f.Meta)
}

// HasCurrent reports whether any fact table has a current state.
func (c *Contract) HasCurrent() bool {
	return c.Current != nil || c.Mirror != nil || slices.ContainsFunc(c.Routes(), func(r *Route) bool { return r.Current != nil })
}

// CurrentOf returns the current state of a fact table with some additions, or nil.
func (c *Contract) CurrentOf(table string, added *Additions) *Current {
	own := c.ForTable(table)
	if own == nil || own.Current == nil && c.Mirror == nil {
		return nil
	}
	resolved, stem := *cmp.Or(own.Current, &Current{}), strings.TrimSuffix(table, c.Tables.Suffix)
	if c.Mirror != nil {
		return own.With(added).mirrorOf(resolved, table, added)
	}
	if routes := c.RoutesTo(table); len(routes) > 0 && routes[0].IsOnDemand() {
		before, after, _ := strings.Cut(routes[0].Table, RoutePlaceholder)
		resolved.Table = strings.Replace(resolved.Table, RoutePlaceholder, strings.TrimSuffix(strings.TrimPrefix(stem, before), after), 1)
	}
	resolved.Table += c.Tables.Suffix
	return &resolved
}

// current reads the key, with the columns of one fact table.
func (l *loader) current(e entry) *Current {
	c, entries := l.contract, l.options(e.value, "current", "current")
	current := &Current{Line: e.line, HasLineage: c.Lineage}
	if c.Mirror == nil {
		l.require(entries, e.line, "current", "table: shop.accounts", "key: [account_id]")
	}
	for _, option := range entries {
		switch {
		case c.Mirror != nil && option.key != "key" && option.key != "partition":
			l.failf(option.line, "`debezium` decides a mirror's %s; only key and partition can be set", option.key)
		case option.key == "table":
			current.Table = l.routeTable(option, strings.Contains(c.Tables.Facts, RoutePlaceholder))
			if strings.Contains(c.Tables.Facts, RoutePlaceholder) && !strings.Contains(current.Table, RoutePlaceholder) {
				l.failf(option.line, "each table of `others` needs a current table of its own, as in shop.%s_now", RoutePlaceholder)
			}
		case option.key == "key":
			current.Key = l.keyColumns(option)
		case option.key == "order":
			current.Order = l.keyColumns(option)
		case option.key == "deleted":
			current.Deleted = &Expression{Name: "deleted", Text: l.text(option.value, "deleted"), Line: option.value.Line}
		default:
			current.Partition = l.partition(option.value)
		}
	}
	return current
}

// checkCurrent gives the facts what a current state needs, once all routes are known.
func (l *loader) checkCurrent() {
	c, owners := l.contract, map[string]string{}
	c.Lineage = true
	sourceKey := Field{Name: SourceKeyColumn, Type: String, Meta: SourceKeyColumn, Optional: true}
	for _, own := range c.ByRoute() {
		current := own.Current
		if current == nil || c.Mirror != nil {
			continue
		}
		name := strings.ToLower(current.Table + c.Tables.Suffix)
		isNamed := func(other string) bool { return strings.EqualFold(other, name) }
		if owners[name] = cmp.Or(owners[name], own.Tables.Facts); owners[name] != own.Tables.Facts ||
			isNamed(own.Tables.Facts) || slices.ContainsFunc(c.NamedTables(), isNamed) {
			l.failf(current.Line, "the contract names %s elsewhere too; a current state needs a table of its own", current.Table)
		}
		isReceived := func(source string) bool { return strings.HasPrefix(source, "pubsub:") }
		if current.Order == nil && (c.Listen.Address != "" || slices.ContainsFunc(c.Sources, isReceived)) {
			l.failf(current.Line, "HTTP and Pub/Sub give events in no order; add one, as in `order: updated_at`")
		}
		if c.Routing == nil {
			c.Fields = slices.Insert(c.Fields, len(c.EventFields()), append(own.tombstoneFields(), sourceKey)...)
		}
	}
	for _, r := range c.Routes() {
		own := c.ForRoute(r, r.Table)
		if own.Current != nil && c.Routing.By.Meta != "" && c.Mirror == nil {
			r.Fields = append(r.Fields, own.tombstoneFields()...)
		}
		if own.Current != nil && c.Mirror == nil {
			r.Fields = append(r.Fields, sourceKey)
		}
	}
}

// tombstoneFields has one if a record's key gives all of the current state's.
func (c *Contract) tombstoneFields() []Field {
	hasKey := false
	for _, name := range c.Current.Key {
		meta := c.Fields[IndexOf(c.Fields, name)].Meta
		if hasKey = hasKey || meta == "key"; meta != "key" && meta != "topic" {
			return nil
		}
	}
	if !hasKey {
		return nil
	}
	return []Field{{Name: TombstoneColumn, Type: Boolean, Meta: MetaTombstone, Line: c.Current.Line}}
}
