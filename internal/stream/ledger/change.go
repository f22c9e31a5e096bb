package ledger

import (
	"encoding/json"
	"maps"

	"github.com/sluice/sluice/internal/lake"
)

// Role is what an entry calls a table. It stays the same when the table is renamed.
type Role string

// Every stream has a table for each of these roles.
const (
	Facts       Role = "facts"
	DeadLetters Role = "dead_letters"
)

// Changes is what an entry does to each table.
type Changes map[Role]Change

// Add gives a table more files.
func (c Changes) Add(role Role, files []lake.DataFile) {
	change := c[role]
	change.Add = append(change.Add, files...)
	c[role] = change
}

// Swap replaces some files of a table.
func (c Changes) Swap(role Role, swap Swap) {
	change := c[role]
	change.Swaps = append(change.Swaps, swap)
	c[role] = change
}

// after numbers the changes as those of an entry which follows one with last.
func (c Changes) after(last Changes, number int64) Changes {
	next := Changes{}
	for role, change := range last { // a table that the entry leaves alone keeps its place
		next[role] = Change{UUID: change.UUID, Latest: change.Latest, Previous: change.Previous}
	}
	for role, change := range c {
		change.Latest, change.Previous = last[role].Latest, last[role].Previous
		if len(change.Add)+len(change.Swaps) > 0 {
			change.Latest, change.Previous = number, last[role].Latest
		}
		next[role] = change
	}
	return next
}

// storedEntry is an Entry as JSON, in which two roles have keys of their own.
type storedEntry struct {
	plainEntry
	Facts       Change  `json:"facts"`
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
	return nil
}
