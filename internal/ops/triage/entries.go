package triage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// Entry is a line for the contract's `repairs`.
type Entry struct{ Name, JQ string }

// Entries returns the lines, in order, with which an ingest would mend what the suggestion does. None is in the contract yet.
func (g *Group) Entries(c *contract.Contract) (entries []Entry) {
	cure := g.Suggestion
	if cure == nil || cure.Repair.JQ == "" || cure.Repair.Replace != "" || c.Envelope != nil {
		return nil
	}
	// A replay tries the contract's repairs after its own, and an ingest tries each alone, so they are joined here.
	// The cure still comes first by itself, or an event with only its fault would get a repair that it does not need.
	filters := []string{cure.Repair.JQ}
	for _, r := range c.AllRepairs() {
		if cure.helpers[r.Name] {
			filters = append(filters, cure.Repair.JQ+" | "+strings.TrimSpace(r.Text))
		}
	}
	taken := c.AllRepairs()
	for _, filter := range filters {
		if slices.ContainsFunc(taken, func(r contract.Expression) bool { return strings.TrimSpace(r.Text) == filter }) {
			continue
		}
		name := fmt.Sprintf("fix_%.6s", g.Fingerprint)
		for n := 2; slices.ContainsFunc(taken, func(r contract.Expression) bool { return r.Name == name }); n++ {
			name = fmt.Sprintf("fix_%.6s_%d", g.Fingerprint, n)
		}
		entries, taken = append(entries, Entry{name, filter}), append(taken, contract.Expression{Name: name, Text: filter})
	}
	return entries
}

// helpersOf names the contract's repairs that finished what a plan began.
func helpersOf(p *plan) map[string]bool {
	names := map[string]bool{}
	for _, r := range p.results {
		if r.MendedBy != "" {
			names[r.MendedBy] = true
		}
	}
	return names
}
