package ledger

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/lake"
)

// Role is what an entry calls a table: one of the two below, or the name of any further fact table.
type Role string

// A ledger's properties name the tables of these roles. A stream that began with routes has none for Facts.
const (
	Facts       Role = "facts"
	DeadLetters Role = "dead_letters"
)

// The keys of those properties.
const (
	FactsKey       = "sluice.facts"
	DeadLettersKey = "sluice.dead-letters"
)

// RoleOf returns the role of a table in a ledger, which may be nil.
func RoleOf(ledger *lake.Table, table string) Role {
	switch {
	case ledger != nil && table == ledger.Properties()[FactsKey]:
		return Facts
	case ledger != nil && table == ledger.Properties()[DeadLettersKey]:
		return DeadLetters
	}
	return Role(table)
}

// TableIn names the table that has the role in a ledger.
func (r Role) TableIn(ledger *lake.Table) string {
	switch r {
	case Facts:
		return ledger.Properties()[FactsKey]
	case DeadLetters:
		return ledger.Properties()[DeadLettersKey]
	}
	return string(r)
}

// FactsIn counts the facts that the stream has landed in one table.
func (s *State) FactsIn(role Role) int64 {
	if role != Facts {
		return s.Last.Changes[role].Facts
	}
	facts := s.Held().Facts - s.Last.DroppedFacts
	for _, other := range s.Last.Changes {
		facts -= other.Facts
	}
	return facts
}

// Files lists all that an entry adds to any table.
func (c Changes) Files() (files []lake.DataFile) {
	for _, change := range c {
		files = append(files, change.Files()...)
	}
	return files
}

// Changes is what an entry does to each table.
type Changes map[Role]Change

// Add gives a table more files.
func (c Changes) Add(role Role, uuid string, files []lake.DataFile) {
	change := c[role]
	change.UUID, change.Add = uuid, append(change.Add, files...)
	c[role] = change
}

// Swap replaces some files of a table.
func (c Changes) Swap(role Role, swap Swap) {
	change := c[role]
	change.Swaps = append(change.Swaps, swap)
	c[role] = change
}

// HasSwaps reports whether any file is replaced.
func (c Changes) HasSwaps() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c)), func(change Change) bool { return len(change.Swaps) > 0 })
}

// after numbers the changes as those of an entry which follows one with last.
func (c Changes) after(last Changes, number int64) Changes {
	next := Changes{}
	for role, change := range last { // a table that the entry leaves alone keeps its place
		next[role] = Change{UUID: change.UUID, Latest: change.Latest, Previous: change.Previous, Facts: change.Facts}
	}
	for role, change := range c {
		change.Latest, change.Previous = last[role].Latest, last[role].Previous
		if len(change.Add)+len(change.Swaps) > 0 {
			change.Latest, change.Previous = number, last[role].Latest
		}
		if role != Facts && role != DeadLetters {
			change.Facts = last[role].Facts + lake.Rows(change.Add)
			for _, swap := range change.Swaps {
				change.Facts -= swap.Replaced
			}
		}
		next[role] = change
	}
	return next
}

// storedEntry is an Entry as JSON, in which two roles have keys of their own.
type storedEntry struct {
	plainEntry
	Facts       Change  `json:"facts,omitzero"`
	DeadLetters Change  `json:"dead_letters"`
	Others      Changes `json:"tables,omitempty"`
}

type plainEntry Entry

// MarshalJSON gives the detail of a "commit" row.
func (e Entry) MarshalJSON() ([]byte, error) {
	others := maps.Clone(e.Changes)
	delete(others, Facts)
	delete(others, DeadLetters)
	return json.Marshal(storedEntry{plainEntry(e), e.Changes[Facts], e.Changes[DeadLetters], others})
}

// UnmarshalJSON reads the detail of a "commit" row, and keeps Number and Time.
func (e *Entry) UnmarshalJSON(text []byte) error {
	stored := storedEntry{plainEntry: plainEntry(*e)}
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	*e = Entry(stored.plainEntry)
	e.Changes = Changes{Facts: stored.Facts, DeadLetters: stored.DeadLetters}
	maps.Copy(e.Changes, stored.Others)
	maps.DeleteFunc(e.Changes, func(_ Role, change Change) bool { return change.UUID == "" })
	return nil
}
