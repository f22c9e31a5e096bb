package console

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
)

// factTable is one table of a stream, as its page lists it.
type factTable struct {
	Name  string `json:"name"`
	Facts int64  `json:"facts"`
	// Routes has the values that lead to it, and Added counts the columns that `unknown: add` has made.
	Routes     []string `json:"routes"`
	IsOnDemand bool     `json:"on_demand"`
	Added      int      `json:"added_columns"`
	Overflows  bool     `json:"overflows"`
}

// factTables has the largest first. It is empty for a stream of one table with fixed columns.
func factTables(c *contract.Contract, m stream.Snapshot) []factTable {
	tables, counts := []factTable{}, m.FactsByTable()
	if len(m.Facts) < 2 && c.Routing == nil && !c.HasUnknown(contract.Add) {
		return tables
	}
	for _, grown := range m.GrownBy(c) {
		t := factTable{Name: grown.Table, Facts: counts[grown.Table], Routes: []string{}}
		for _, r := range c.RoutesTo(t.Name) {
			if t.IsOnDemand = r.IsOnDemand(); t.IsOnDemand {
				t.Routes = append(t.Routes, grown.Values...)
			} else {
				t.Routes = append(t.Routes, cmp.Or(r.Value, "others"))
			}
		}
		for i := range t.Routes {
			t.Routes[i] = display.Escape(t.Routes[i])
		}
		if own := c.ForTable(t.Name); grown.Added != nil {
			t.Added, t.Overflows = own.RoomForColumns()-own.With(grown.Added).RoomForColumns(), grown.Added.Overflows
		}
		tables = append(tables, t)
	}
	slices.SortStableFunc(tables, func(a, b factTable) int { return cmp.Compare(b.Facts, a.Facts) })
	return tables
}
