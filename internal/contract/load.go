package contract

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/hint"
)

// recordBytesCeiling keeps a record, and a dead letter of it, within a Parquet page.
const recordBytesCeiling = 512 << 20

// Load reads a contract file.
func Load(file string) (*Contract, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the contract: %w", err)
	}
	return Parse(file, string(text))
}

// Parse reads a contract's text. A mistake in it is an *Error that names file.
// Expressions and defaults are checked by parser.Check, which compiles them.
func Parse(file, text string) (*Contract, error) {
	return parse(file, text, besideContract(file), schemasOnDisk(file))
}

func parse(file, text string, readFile func(string) ([]byte, error), listSchemas func(string) ([]string, error)) (*Contract, error) {
	c := &Contract{File: file, text: text, Format: JSONFormat, Unknown: Ignore, MaxRecordBytes: DefaultMaxRecordBytes}
	c.Listen = Listen{MaxBytes: 32 << 20, MaxInFlight: 1024, Timeout: 30 * time.Second, Tolerance: 5 * time.Minute}
	l := &loader{contract: c, readFile: readFile, listSchemas: listSchemas}
	if document := l.document(); document != nil {
		l.root(document.Content[0])
	}
	if l.err != nil {
		return nil, l.err
	}
	return c, nil
}

func (l *loader) root(n *yaml.Node) {
	c := l.contract
	entries := l.options(n, "the contract", "contract")
	isRouted := find(entries, "route") != nil || find(entries, "debezium") != nil
	for _, e := range entries {
		switch e.key {
		case "name":
			c.Name = l.streamName(e.value)
		case "tables":
			c.Tables = l.tables(e, isRouted, find(entries, "current") != nil)
		case "source":
			for _, source := range l.list(e.value) {
				c.Sources = append(c.Sources, l.text(source, "source"))
				if strings.HasPrefix(source.Value, "kafka:") {
					l.topic(source)
				} else if strings.HasPrefix(source.Value, "pubsub:") {
					l.subscription(source)
				}
			}
		case "format":
			c.Format, c.FormatLine = Format(l.text(e.value, e.key)), e.line
		case "registry":
			c.Registry = l.webAddress(e, "set SLUICE_KAFKA_BASIC_AUTH_USER_INFO")
		case "reader_schema", "unions", "prefix":
			l.avroOption(e)
		case "json_schema":
			c.JSONSchema = l.jsonSchema(e)
		case "dead_letter_topic":
			c.DeadLetterTopic = l.topic(e.value)
			if IsGlob(path.Base(c.DeadLetterTopic)) {
				l.failf(e.line, "dead_letter_topic must name one topic")
			}
		case "fields":
			c.Fields = l.fields(e, 0)
		case "rules":
			c.Rules = l.expressions(e)
		case "skip":
			c.Skips = l.expressions(e)
		case "repairs":
			c.Repairs = l.expressions(e)
		case "unknown":
			c.Unknown = l.unknown(e)
		case "max_columns":
			c.MaxColumns = l.count(e)
		case "envelope":
			c.Envelope = l.envelope(e)
		case "lineage":
			c.Lineage = l.flag(e)
		case "max_record_bytes":
			c.MaxRecordBytes = l.size(e)
		case "archive":
			c.Archive = l.flag(e)
		case "listen":
			l.listen(e, &c.Listen)
		case "alerts":
			c.Alerts = l.alerts(e)
		case "retention":
			l.retention(e, &c.Retention)
		}
	}
	l.require(entries, n.Line, "the contract", "name: orders", "tables: {facts: shop.orders, dead_letters: shop.orders_dlq}")
	if !isRouted {
		l.require(entries, n.Line, "the contract", "fields: {order_id: string}")
	}
	if e := find(entries, "debezium"); e != nil {
		l.mirror(*e, entries)
	}
	if e := find(entries, "enrich"); e != nil {
		l.enrich(*e)
	}
	c.Partition, c.Entity, c.Dedupe = l.columnKeys(entries)
	l.protocol(entries)
	if isRouted && l.err == nil {
		l.routing(cmp.Or(find(entries, "route"), &entry{line: n.Line}), find(entries, "current"))
	} else if e := find(entries, "current"); e != nil {
		c.Current = l.current(*e)
	}
	if l.err == nil && c.HasCurrent() {
		l.checkCurrent()
	}
	l.formatOptions(entries)
	switch {
	case l.err != nil:
		return
	case isRouted:
		l.checkRoutes()
	default:
		l.checkNames()
	}
	l.checkWrapperFields()
	l.checkPrivate()
	if e := find(entries, "max_columns"); e != nil && !c.HasUnknown(Add) {
		l.failf(e.line, "max_columns is for `unknown: add`")
	}
}

// columnKeys reads the keys that name columns.
func (l *loader) columnKeys(entries []entry) (partition []Partition, entity *Entity, dedupe *Dedupe) {
	if e := find(entries, "partition"); e != nil {
		partition = l.partition(e.value)
	}
	if e := find(entries, "entity"); e != nil {
		entity = l.entity(*e)
	}
	if e := find(entries, "dedupe"); e != nil {
		dedupe = l.dedupe(*e)
	}
	return partition, entity, dedupe
}

func (l *loader) unknown(e entry) Unknown {
	return Unknown(l.choice(e, string(Ignore), string(Reject), string(Keep), string(Add)))
}

// require checks that the key of each example is among entries.
func (l *loader) require(entries []entry, line int, what string, examples ...string) {
	for _, example := range examples {
		if key, _, _ := strings.Cut(example, ":"); find(entries, key) == nil {
			l.failf(line, "%s has no %q; add it, as in `%s`", what, key, example)
		}
	}
}

var (
	streamName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]*$`)
	tableName  = regexp.MustCompile(`^[\pL\pN_-]+(\.[\pL\pN_-]+)+$`)
)

// IsSuffix reports whether a text can end a table's name.
func IsSuffix(text string) bool { return text != "" && streamName.MatchString("x"+text) }

func (l *loader) streamName(n *yaml.Node) string {
	if !streamName.MatchString(l.text(n, "name")) {
		l.failf(n.Line, "the name %q becomes part of a table's name; use letters, digits, _ and -", n.Value)
	}
	return n.Value
}

func (l *loader) tables(e entry, isRouted, hasCurrent bool) (tables Tables) {
	entries := l.options(e.value, "tables", "tables")
	if !isRouted {
		l.require(entries, e.line, "tables", "facts: shop.orders")
	}
	l.require(entries, e.line, "tables", "dead_letters: shop.orders_dlq")
	for _, table := range entries {
		name := l.text(table.value, table.key)
		switch {
		case table.key != "suffix" && !tableName.MatchString(name):
			l.failf(table.line, "%q is no table name; write namespace.table, such as shop.orders", name)
		case table.key == "suffix" && (!isRouted && !hasCurrent || !IsSuffix(name)):
			l.failf(table.line,
				"suffix is for a contract with `route` or `current`, and ends their tables' names; use letters, digits, _ and -")
		}
		switch table.key {
		case "facts":
			tables.Facts = name
		case "suffix":
			tables.Suffix = name
		case "ledger":
			tables.Ledger = name
		default:
			tables.DeadLetters = name
		}
	}
	tables.Line = e.line
	return tables
}

// LineageColumns are the columns that `lineage: true` adds to a fact, in order.
func LineageColumns() []string {
	return []string{"_id", "_source", "_source_offset", "_event_index", "_contract_version", "_ingest_time"}
}

// UnknownColumn holds the unread keys under `unknown: keep`, and those without a column under `unknown: add`.
const UnknownColumn = "_unknown"

func (l *loader) checkNames() {
	c := l.contract
	if c.Tables.Facts == c.Tables.DeadLetters || c.Tables.Facts == c.Ledger() || c.Tables.DeadLetters == c.Ledger() {
		l.failf(c.Tables.Line, "facts, dead letters and the ledger (%s) each need a table of their own", c.Ledger())
	}
	for _, f := range c.Fields {
		name := strings.ToLower(f.Name)
		if c.Lineage && slices.Contains(LineageColumns(), name) || (c.Unknown == Keep || c.Unknown == Add) && name == UnknownColumn {
			l.failf(f.Line, "sluice adds a column %s of its own; give this one another name and `from: %s`", name, f.Name)
		}
	}
}

func (l *loader) expressions(e entry) (all []Expression) {
	for _, named := range l.entries(e.value, e.key) {
		all = append(all, Expression{Name: named.key, Text: l.text(named.value, strconv.Quote(named.key)), Line: named.value.Line})
	}
	return all
}

func (l *loader) envelope(e entry) *Path {
	entries := l.options(e.value, "envelope", "envelope")
	l.require(entries, e.line, "envelope", "payload: data")
	if l.err != nil {
		return nil
	}
	return new(l.path(entries[0].value, "payload"))
}

func (l *loader) entity(e entry) *Entity {
	entries := l.options(e.value, "entity", "entity")
	l.require(entries, e.line, "entity", "key: [order_id]", "order: event_time")
	if l.err != nil {
		return nil
	}
	return &Entity{
		Key: l.keyColumns(*find(entries, "key")), Order: l.column(find(entries, "order").value, "order", transformTypes["identity"]),
	}
}

func (l *loader) dedupe(e entry) *Dedupe {
	entries := l.options(e.value, "dedupe", "dedupe")
	l.require(entries, e.line, "dedupe", "key: [order_id]", "time: event_time", "within: 7d")
	if l.err != nil {
		return nil
	}
	return &Dedupe{l.keyColumns(*find(entries, "key")), l.column(find(entries, "time").value,
		"time", transformTypes["day"]), l.duration(*find(entries, "within"))}
}

func (l *loader) keyColumns(e entry) (key []string) {
	for _, item := range l.list(e.value) {
		key = append(key, l.column(item, e.key, transformTypes["identity"]))
	}
	if key == nil {
		l.failf(e.line, "%s is empty; name a column", e.key)
	}
	return key
}

// column reads the name of a field that has one of some types.
func (l *loader) column(n *yaml.Node, what string, types []Type) string {
	name, names := l.text(n, what), []string{}
	for _, f := range l.contract.Fields {
		names = append(names, f.Name)
		if f.Name == name && !slices.Contains(types, f.Stored().Type) {
			l.failf(n.Line, "%s cannot be %s, a %s; it takes %v", what, name, f.Stored().Type, types)
		}
	}
	if !slices.Contains(names, name) {
		l.failf(n.Line, "%s cannot be %q, which is no column; %s", what, name, hint.For(name, names))
	}
	return name
}

var (
	transformCall  = regexp.MustCompile(`^(\w+)\s*\(\s*(?:(\d+)\s*,\s*)?(.*?)\s*\)$`)
	transformTypes = map[string][]Type{
		"identity": {String, Int, Long, Decimal, Double, Boolean, Timestamp, Date, Binary},
		"year":     {Timestamp, Date},
		"month":    {Timestamp, Date},
		"day":      {Timestamp, Date},
		"hour":     {Timestamp},
		"bucket":   {String, Int, Long, Decimal, Timestamp, Date, Binary},
		"truncate": {String, Int, Long, Decimal, Binary},
	}
)

func (l *loader) partition(n *yaml.Node) []Partition {
	types, names := map[string]Type{}, []string{}
	for _, f := range l.contract.Fields {
		types[f.Name], names = f.Stored().Type, append(names, f.Name)
	}
	if l.contract.Lineage {
		types["_ingest_time"] = Timestamp
	}
	all, seen := []Partition{}, map[string]bool{}
	for _, item := range l.list(n) {
		text := l.text(item, "a partition")
		kind, width, column := "identity", "", text
		if call := transformCall.FindStringSubmatch(text); call != nil {
			kind, width, column = strings.TrimSuffix(call[1], "s"), call[2], call[3]
			if transformTypes[kind] == nil {
				l.failf(item.Line, "unknown transform %q; %s",
					call[1], hint.For(call[1], []string{"years", "months", "days", "hours", "bucket", "truncate"}))
			}
		}
		p, family := Partition{Transform: kind, Column: column}, kind
		switch kind {
		case "bucket", "truncate":
			size, err := strconv.ParseInt(width, 10, 32)
			if err != nil || size < 1 {
				l.failf(item.Line, "%s needs a number above 0 first, as in %s(16, user_id)", kind, kind)
			}
			p.Transform, width = fmt.Sprintf("%s[%d]", kind, size), ""
		case "year", "month", "day", "hour":
			family = "time"
		}
		switch {
		case width != "":
			l.failf(item.Line, "%s takes only a column; remove the number", kind)
		case types[column] == "":
			l.failf(item.Line, "cannot partition by %q, which is no column; %s", column, hint.For(column, names))
		case !slices.Contains(transformTypes[kind], types[column]):
			l.failf(item.Line, "%s does not apply to %s, a %s; it takes %v", kind, column, types[column], transformTypes[kind])
		case seen[family+" "+column]:
			l.failf(item.Line, "%s repeats an earlier partition of %s; keep one", text, column)
		}
		seen[family+" "+column] = true
		all = append(all, p)
	}
	return all
}
