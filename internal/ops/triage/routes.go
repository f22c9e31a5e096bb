package triage

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/ops/infer"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/repair"
)

// This file has the cures that add a route, or a line to one.

// route returns the one that the flaw's first event took, or nil.
func (f *flaw) route() *contract.Route { return f.whole.RouteOf(f.occurrences[0].Route) }

// keysTo spells the way to a route in the contract.
func keysTo(c *contract.Contract, r *contract.Route) string {
	if r == c.Routing.Others {
		return "route.others"
	}
	return "route.to." + contract.Scalar(r.Value)
}

func additionStep(cause, under, yaml string, change func(*contract.Contract)) []step {
	return []step{{kind: contractEdit, cause: cause, edit: &edit{root: change, spelt: Edit{Under: under, YAML: yaml}}}}
}

func keepingSteps(f *flaw) []step {
	const cause, yaml = "events may have keys that no field reads", "unknown: keep"
	r := f.route()
	if r == nil || r.Unknown == "" {
		return contractStep(cause, yaml, func(c *contract.Contract) { c.Unknown = contract.Keep })
	}
	return additionStep(cause, keysTo(f.whole, r), yaml, func(c *contract.Contract) {
		for _, other := range c.Routes() {
			if other.Table == r.Table {
				other.Unknown = contract.Keep
			}
		}
	})
}

// listingStep lists a value, with a table and fields of its own.
func listingStep(cause string, r contract.Route) []step {
	yaml := contract.Scalar(r.Value) + ": {table: " + contract.Scalar(r.Table)
	var fields []string
	for i := range r.Fields {
		fields = append(fields, r.Fields[i].YAML())
	}
	if r.Unknown != "" {
		yaml += ", unknown: " + string(r.Unknown)
	}
	if fields != nil {
		yaml += ", fields: {" + strings.Join(fields, ", ") + "}"
	}
	return additionStep(cause, "route.to", yaml+"}", func(c *contract.Contract) {
		listed := r
		if c.Mirror != nil {
			listed.Table = strings.TrimSuffix(c.ChangesOf(r.Table), c.Tables.Suffix)
		}
		c.Routing.To = append(c.Routing.To, listed)
	})
}

// routeSteps are for events without a route.
func (s *search) routeSteps(f *flaw) (steps []step) {
	c, value := f.whole, f.occurrences[0].Route
	switch {
	case value == "" || len(value) >= parser.MaxValueBytes:
		return nil
	case f.Code == failure.CodeLimit:
		most := 2 * c.Routing.MaxTables
		return additionStep("`others` may make more tables", "route", fmt.Sprintf("max_tables: %d", most),
			func(c *contract.Contract) { c.Routing.MaxTables = most })
	}
	var listed []string
	for _, r := range c.Routing.To {
		listed = append(listed, r.Value)
	}
	if meant, isLikely := hint.Nearest(value, listed); isLikely && c.Routing.By.Meta == "" {
		cause := fmt.Sprintf("%s means the route %s; if the slip is the contract's, mend its line %d instead",
			contract.Quote(value), contract.Quote(meant), c.RouteOf(meant).Line)
		jq := spellPath(c.Routing.By.From[0], 0) + " = " + contract.Quote(meant)
		steps = append(steps, step{kind: choice, cause: cause, Repair: repair.Repair{JQ: jq}})
	}
	r := contract.Route{Value: value, Table: s.freeTable(c, value)}
	if c.Unknown != contract.Add || len(c.Fields) == 0 {
		sample := infer.NewSample()
		for _, o := range f.occurrences {
			sample.Add(o.Text, len(o.Text))
		}
		r.Fields = sample.FieldsBeside(c)
	}
	return append(steps, listingStep(contract.Quote(value)+" needs a route, and a table of its own", r)...)
}

// freeTable names a table for a value, in the namespace of the stream's other routes, that does not exist yet.
func (s *search) freeTable(c *contract.Contract, value string) string {
	like := c.ByRoute()[0].Tables.Facts
	stem := like[:strings.LastIndexByte(like,
		'.')+1] + cmp.Or(fmt.Sprintf("%.*s", contract.MaxRouteName, contract.RouteName(value)),
		fmt.Sprintf("route_%x", crc32.ChecksumIEEE([]byte(value))))
	name := stem
	for n := 2; slices.Contains(c.NamedTables(), name+c.Tables.Suffix) || s.hasTable(name+c.Tables.Suffix); n++ {
		name = fmt.Sprintf("%s_%d", stem, n)
	}
	return name
}

// addedColumnSteps are for a value that does not fit the column which `unknown: add` made.
// Iceberg cannot change that type, so the key gets another column, which takes the values of both kinds.
func addedColumnSteps(f *flaw) []step {
	if f.whole.Mirror != nil { // it has only the database's columns, so it takes a rebuild
		return nil
	}
	path := f.occurrences[0].path
	field := contract.Field{Type: contract.String, Optional: true}
	if i := slices.IndexFunc(f.path, func(s contract.Step) bool { return s.IsIndex }); i >= 0 {
		path, field.Type = path[:i], contract.JSON // no column can be read from each item of a list
	}
	isText := func(o occurrence) bool {
		switch o.value().(type) {
		case bool, []any, map[string]any:
			return false
		}
		return true
	}
	if f.isOf(contract.Boolean, contract.Struct, contract.List, contract.Map) ||
		slices.ContainsFunc(f.occurrences, func(o occurrence) bool { return !isText(o) }) {
		field.Type = contract.JSON
	}
	var words, taken []string
	for _, step := range path {
		words = append(words, step.Key)
	}
	for _, other := range slices.Concat(f.contract.Fields, f.contract.Added) {
		taken = append(taken, other.Name)
	}
	ending := map[contract.Type]string{contract.String: "text", contract.JSON: "json"}[field.Type]
	field.Name, field.From = contract.NameFor(strings.Join(append(words, ending), "_"), taken), []contract.Path{path}
	cause := f.name() +
		" may have values of several types, and needs a new column for that; an added one keeps the old rows' values, and gets nulls"
	return fieldAdditionStep(f, cause, field)
}

// fieldAdditionStep gives a field to the table of the flaw's events, and as far as it can to no other.
func fieldAdditionStep(f *flaw, cause string, field contract.Field) []step {
	r, value := f.route(), f.occurrences[0].Route
	switch {
	case r == nil:
		return additionStep(cause, "fields", field.YAML(), func(c *contract.Contract) {
			c.Fields = slices.Insert(slices.Clone(c.Fields), len(c.EventFields()), field)
		})
	case r.IsOnDemand() && reflect.DeepEqual(*r, contract.Route{Line: r.Line, Table: r.Table, Unknown: r.Unknown}):
		table := f.whole.TableOf(r, value)
		if f.whole.Mirror != nil {
			table = f.whole.MirrorOf(table)
		}
		table = strings.TrimSuffix(table, f.whole.Tables.Suffix)
		return listingStep(cause, contract.Route{Value: value, Table: table, Unknown: r.Unknown, Fields: []contract.Field{field}})
	case r.IsOnDemand(): // a field of `others` would change every table that it makes; `sluice contract` lists the route first
		return nil
	}
	return additionStep(cause, keysTo(f.whole, r)+".fields", field.YAML(), func(c *contract.Contract) {
		own := c.RouteOf(value)
		own.Fields = append(slices.Clip(own.Fields), field)
	})
}
