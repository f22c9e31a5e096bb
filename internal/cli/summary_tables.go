package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/stream"
)

// This file has the parts of a summary that tell of tables, routes and columns.

// tablesShown is how many tables, routes or changes a summary names. Its JSON has all.
const tablesShown = 30

// factTables says where the run's facts went.
func (s *summary) factTables() string {
	names := slices.Collect(maps.Keys(s.run.Report.FactsByTable))
	switch c := s.run.Stream.Contract; {
	case c.Routing == nil:
		return c.Tables.Facts
	case len(names) == 1:
		return names[0]
	}
	return counted(int64(len(names)), "table")
}

func (s *summary) factsByTable() {
	counts := s.run.Report.FactsByTable
	if len(counts) < 2 {
		return
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	for _, name := range names[:min(len(names), tablesShown)] {
		s.printf("%*s  %s\n", 2*s.width(), humanize.Comma(counts[name]), name)
	}
	if more := len(names) - tablesShown; more > 0 {
		s.printf("%*s  and %s; --json lists them\n", 2*s.width(), "", counted(int64(more), "more table"))
	}
}

// quietRoutes lists the routes that no event of an ingest took, since a misspelt one would else go unnoticed.
func (s *summary) quietRoutes() (values []string) {
	r, routing := &s.run.Report, s.run.Stream.Contract.Routing
	if routing == nil || r.Events == 0 || s.command.Name() == "replay" {
		return nil
	}
	for _, route := range routing.To {
		if r.Routes[route.Value] == 0 {
			values = append(values, route.Value)
		}
	}
	return values
}

func (s *summary) listQuietRoutes() {
	values := s.quietRoutes()
	if values == nil {
		return
	}
	s.printf("No event took %s: %s", map[bool]string{true: "this route", false: "these routes"}[len(values) == 1],
		display.Escape(strings.Join(values[:min(len(values), tablesShown)], ", ")))
	if more := len(values) - tablesShown; more > 0 {
		s.printf(", and %d more", more)
	}
	s.printf("\n")
}

func (s *summary) overflows() (warnings []string) {
	counts := s.run.Report.Overflows
	for _, table := range slices.Sorted(maps.Keys(counts)) {
		if counts[table] > 0 {
			warnings = append(warnings, fmt.Sprintf("%s of %s had keys that went to %s, being past max_columns or unfit for a column",
				counted(counts[table], "fact"), table, contract.UnknownColumn))
		}
	}
	return warnings
}

// withRoute puts the route of some dead letters, if they have one, before their message.
func withRoute(route, message string) string {
	if route == "" {
		return message
	}
	return "route " + route + ": " + message
}

// drift lists the most frequent keys that no field has read, and each that looks like a field's old or new name.
func (s *summary) drift() {
	all, left := s.run.Report.Drift.LargestFirst(), 0
	if len(all) == 0 {
		return
	}
	fate := "their values are not stored"
	switch c := s.run.Stream.Contract; {
	case c.HasUnknown(contract.Ignore) && (c.HasUnknown(contract.Keep) || c.HasUnknown(contract.Add)):
		fate = "their values are stored only on the routes whose `unknown` says so"
	case c.HasUnknown(contract.Keep) || s.overflows() != nil:
		fate = "their values are in " + contract.UnknownColumn
	case c.HasUnknown(contract.Add):
		fate = "each gets a column with its first value that is not null or empty"
	}
	heading := "Keys that no field reads"
	if s.run.Report.Events > parser.ExactDriftEvents {
		heading += ", in about so many facts"
	}
	s.printf("\n%s; %s:\n", heading, fate)
	for i, d := range all {
		remark := ""
		if d.LooksLike != "" {
			remark = "  looks renamed: these events lack the key of the field " + display.Escape(d.LooksLike)
		} else if i >= groupsShown {
			left++
			continue
		}
		s.printf("%*s  %s%s\n", s.width(), humanize.Comma(d.Count), display.Excerpt(d.Path, 120), remark)
	}
	if left > 0 {
		s.printf("%*s  and %s; --json lists them\n", s.width(), "", counted(int64(left), "more key"))
	}
}

func (s *summary) tableChanges() {
	opened := s.run.Stream
	changes := slices.Concat(opened.Changes, s.run.Report.Changes)
	if len(changes) > 0 && opened.Spec().Mode == stream.Offline {
		s.printf("\nA first run would make these. To judge events by the tables as they are, use ingest --dry-run.\n")
	} else if len(changes) > 0 {
		s.printf("\nA real run would change the tables:\n")
	}
	for _, c := range changes[:min(len(changes), tablesShown)] {
		s.printf("  %s: %s\n", c.Table, display.Escape(c.Change))
	}
	if more := len(changes) - tablesShown; more > 0 {
		s.printf("  and %s; --json lists them\n", counted(int64(more), "more change"))
	}
	listLines(&s.text, "Warning: ", opened.Warnings)
}
