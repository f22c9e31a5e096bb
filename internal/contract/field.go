package contract

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zones must not depend on the worker's image
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/hint"
)

// maxNesting is how deep lists, maps and structs may stand in each other.
const maxNesting = 32

var (
	typeNames = []string{
		"string", "int", "long", "decimal", "double", "boolean", "timestamp", "date", "binary", "json", "list", "map", "struct",
	}
	// typeAliases are other systems' names for the types, for hints only.
	typeAliases = map[string]string{
		"varchar": "string", "text": "string", "str": "string", "uuid": "string", "integer": "int", "bigint": "long", "int64": "long",
		"float": "double", "number": "double", "numeric": "decimal", "bool": "boolean", "datetime": "timestamp",
		"timestamptz": "timestamp", "bytes": "binary", "array": "list", "object": "struct", "record": "struct",
	}
	// optionTypes lists, for each option that only some types have, those types.
	optionTypes = map[string][]Type{
		"exact": {Double}, "round": {Decimal}, "encoding": {Decimal}, "unit": {Timestamp, Date}, "layout": {Timestamp, Date},
		"zone": {Timestamp}, "min": {Timestamp}, "max": {Timestamp}, "of": {List, Map}, "fields": {Struct},
	}
	decimalType = regexp.MustCompile(`^decimal\s*\(\s*(\d{1,3})\s*,\s*(\d{1,3})\s*\)$`)
)

func (l *loader) fields(e entry, depth int) (fields []Field) {
	for _, named := range l.entries(e.value, "fields") {
		if named.key == "" || strings.ContainsFunc(named.key, func(r rune) bool { return r == '.' || r == '[' || unicode.IsControl(r) }) {
			l.failf(named.line, "%q cannot be a column's name; choose a plain one and give the path in `from`", named.key)
		}
		if i := IndexOf(fields, named.key); i >= 0 {
			l.failf(named.line, "%q and %q are one column to most engines; rename one and give its key in `from`",
				fields[i].Name, named.key)
		}
		f := l.field(named, depth)
		if f.From == nil && f.Meta == "" {
			f.From = []Path{{{Key: f.Name}}}
			if f.RenamedFrom != "" { // or a rebuild and a replay would find no value in the events from before
				f.From = append(f.From, Path{{Key: f.RenamedFrom}})
			}
		}
		fields = append(fields, f)
	}
	for i, f := range fields {
		usesIt := func(other Field) bool { return strings.EqualFold(other.Name, f.RenamedFrom) }
		claimsIt := func(other Field) bool { return strings.EqualFold(other.RenamedFrom, f.RenamedFrom) }
		isOwn := depth == 0 && slices.Contains(append(LineageColumns(), UnknownColumn), strings.ToLower(f.RenamedFrom))
		if f.RenamedFrom != "" && (isOwn || slices.ContainsFunc(fields, usesIt) || slices.ContainsFunc(fields[:i], claimsIt)) {
			l.failf(f.Line, "%s cannot be renamed from %s, since a field or sluice still uses that name", f.Name, f.RenamedFrom)
		}
	}
	if len(fields) == 0 {
		l.failf(e.line, "fields is empty; add a column, as in `order_id: string`")
	}
	return fields
}

func (l *loader) field(e entry, depth int) Field {
	f := Field{Name: e.key, Line: e.line}
	if depth > maxNesting {
		l.failf(e.line, "fields are nested more than %d deep; use the type json for the rest", maxNesting)
		return f
	}
	what := "the field " + e.key
	options := []entry{{"type", e.line, e.value}}
	if e.value.Kind == yaml.MappingNode {
		options = l.options(e.value, what, "field")
		l.require(options, e.line, what, "type: string")
	}
	if l.err != nil {
		return f
	}
	l.fieldType(&f, find(options, "type").value)
	for _, option := range options {
		if types, some := optionTypes[option.key]; some && !slices.Contains(types, f.Type) {
			l.failf(option.line, "%s does not apply to a %s; it is for %v", option.key, f.Type, types)
		}
		l.option(&f, option, depth)
	}
	switch {
	case f.Type == List || f.Type == Map:
		l.require(options, e.line, what, "of: string")
	case f.Type == Struct:
		l.require(options, e.line, what, "fields: {sku: string}")
	case f.Min != nil && f.Max != nil && f.Min.After(*f.Max):
		l.failf(e.line, "min is after max in %s; swap them", what)
	}
	if f.Meta != "" && (f.From != nil || depth > 0) {
		l.failf(e.line, "meta is for a top-level column without `from`")
	}
	l.checkDerived(&f, depth)
	return f
}

func (l *loader) fieldType(f *Field, n *yaml.Node) {
	if n.Kind != yaml.ScalarNode || isNull(n) {
		l.failf(n.Line, "the field %s needs a type; expected one of %s", f.Name, strings.Join(typeNames, ", "))
		return
	}
	word, arguments := n.Value, ""
	if i := strings.IndexAny(word, "(<"); i >= 0 {
		word, arguments = strings.TrimSpace(word[:i]), word[i:]
	}
	f.Type = Type(word)
	switch {
	case f.Type == Decimal:
		if match := decimalType.FindStringSubmatch(n.Value); match != nil {
			f.Precision, _ = strconv.Atoi(match[1])
			f.Scale, _ = strconv.Atoi(match[2])
		}
		if f.Precision < 1 || f.Precision > 38 || f.Scale > f.Precision {
			l.failf(n.Line,
				"cannot use the type %q; write decimal(p,s) with 1 to 38 digits p, of which s follow the point, as in decimal(18,2)",
				n.Value)
		}
	case !slices.Contains(typeNames, n.Value):
		meant, likely := typeAliases[strings.ToLower(word)]
		if !likely {
			meant, likely = hint.Nearest(word, typeNames)
		}
		switch {
		case !likely:
			l.failf(n.Line, "unknown type %q; %s", n.Value, hint.For(word, typeNames))
		case meant == "decimal":
			meant += arguments
		case meant == "list" || meant == "map":
			meant = "{type: " + meant + ", of: string}"
		}
		l.failf(n.Line, "unknown type %q; did you mean %q?", n.Value, meant)
	}
}

func (l *loader) option(f *Field, e entry, depth int) {
	switch e.key {
	case "from":
		for _, item := range l.list(e.value) {
			f.From = append(f.From, l.path(item, "from"))
		}
		if f.From == nil {
			l.failf(e.line, "from is empty; give a path, or remove it to read the key %s", f.Name)
		}
	case "meta":
		f.Meta = l.meta(e)
	case "compute":
		f.Compute = l.text(e.value, e.key)
	case "hash":
		options := l.options(e.value, e.key, "hash")
		if l.require(options, e.line, "hash", "secret_env: NAME"); l.err == nil {
			f.HashWith = l.variable(options[0])
		}
	case "private":
		f.Private = l.flag(e)
	case "exact":
		f.Exact = l.flag(e)
	case "renamed_from":
		f.RenamedFrom = l.text(e.value, e.key)
	case "optional":
		f.Optional = l.flag(e)
	case "default":
		if isNull(e.value) {
			l.failf(e.line, "a default cannot be null; write `optional: true`")
		}
		f.Default = l.asJSON(e.value, 0)
	case "round":
		f.Round = l.choice(e, "half_up", "half_even")
	case "encoding":
		f.Encoding = l.choice(e, "unscaled_base64")
	case "unit":
		if f.Type == Date {
			f.Unit = l.choice(e, "days")
		} else {
			f.Unit = l.choice(e, "s", "ms", "us", "ns")
		}
	case "layout":
		f.Layout = l.text(e.value, "layout")
	case "zone":
		f.Zone = l.text(e.value, "zone")
		if _, err := time.LoadLocation(f.Zone); err != nil || f.Zone == "Local" {
			l.failf(e.line, "unknown zone %q; use an IANA name such as Europe/Berlin or UTC", f.Zone)
		}
	case "min":
		f.Min = l.instant(e)
	case "max":
		f.Max = l.instant(e)
	case "of":
		f.Of = new(l.field(e, depth+1))
		f.Of.Name = ""
		if f.Of.RenamedFrom != "" {
			l.failf(e.line, "an item has no name to change; give renamed_from to the field that holds it")
		}
	case "fields":
		f.Fields = l.fields(e, depth+1)
	}
}

func (l *loader) meta(e entry) string {
	f := Field{Meta: l.text(e.value, "meta")}
	switch {
	case strings.HasPrefix(f.Meta, "headers."):
	case !strings.HasPrefix(f.Meta, wrapperPrefix+".") && !strings.HasPrefix(f.Meta, wrapperPrefix+"["):
		l.choice(e, "key", "source_time", "topic", "headers.NAME", "wrapper.PATH")
	case f.WrapperPath() == nil:
		l.failf(e.line, "cannot read the path %q; %v", f.Meta, errPath)
	}
	return f.Meta
}

const wrapperPrefix = "wrapper"

// WrapperPath returns where in an envelope's wrapper a field is read from, or nil.
func (f *Field) WrapperPath() Path {
	rest, isWrapper := strings.CutPrefix(f.Meta, wrapperPrefix)
	if !isWrapper {
		return nil
	}
	path, _ := ParsePath("$" + rest) // the loader refuses one that cannot be read
	return path
}

// WrapperPaths lists those of all fields and routes.
func (c *Contract) WrapperPaths() (paths []Path) {
	for _, f := range c.AllFields() {
		if path := f.WrapperPath(); path != nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func (l *loader) checkWrapperFields() {
	envelope := l.contract.Envelope
	for _, f := range l.contract.AllFields() {
		switch path := f.WrapperPath(); {
		case path == nil:
		case envelope == nil:
			l.failf(f.Line, "only an envelope has a wrapper; add `envelope: {payload: PATH}`, or read the key with `from`")
		case slices.Equal(path[:min(len(path), len(*envelope))], (*envelope)[:min(len(path), len(*envelope))]):
			l.failf(f.Line, "%s leads to the events; read an event's keys with `from`, and name a key beside them here", f.Meta)
		}
	}
}

func (l *loader) instant(e entry) *time.Time {
	text := strings.Replace(l.text(e.value, e.key), " ", "T", 1)
	for _, layout := range []string{time.DateOnly, time.RFC3339Nano} {
		if t, err := time.Parse(layout, text); err == nil && t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 {
			return new(t.UTC())
		}
	}
	l.failf(e.line, "%s must be a date or an RFC 3339 time, such as 2020-01-01 or 2020-01-01T12:00:00Z", e.key)
	return nil
}

// asJSON spells a YAML value as JSON. Numbers keep the digits they were written with.
func (l *loader) asJSON(n *yaml.Node, depth int) string {
	if depth > maxNesting {
		l.failf(n.Line, "the default is nested more than %d deep", maxNesting)
		return ""
	}
	quote := func(s string) string {
		text, _ := json.Marshal(s) // a string always marshals
		return string(text)
	}
	var parts []string
	switch {
	case n.Kind == yaml.MappingNode:
		for _, e := range l.entries(n, "the default") {
			parts = append(parts, quote(e.key)+":"+l.asJSON(e.value, depth+1))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case n.Kind == yaml.SequenceNode:
		for _, item := range l.list(n) {
			parts = append(parts, l.asJSON(item, depth+1))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case isNull(n):
		return "null"
	case n.Tag == "!!bool":
		return strings.ToLower(n.Value)
	case (n.Tag == "!!int" || n.Tag == "!!float") && json.Valid([]byte(n.Value)):
		return n.Value
	}
	return quote(n.Value)
}
