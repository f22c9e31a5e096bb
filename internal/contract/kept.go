package contract

import (
	"encoding/json"
	"slices"
	"strings"
)

// Kept is what a warehouse keeps of a version of a contract, so that the events which it landed can be parsed again.
// It has no lookup, JSON Schema, alert or comment, so it names no file and no secret.
type Kept struct {
	Version  string    `json:"version"`
	Contract *Contract `json:"contract"`
	// Facts and Suffix are those of its tables, which a later version with other routes need not have.
	Facts  string `json:"facts,omitempty"`
	Suffix string `json:"suffix,omitempty"`
	// IsPartial is set if the version had checks that are not kept, and so may have refused more events.
	IsPartial bool `json:"partial,omitempty"`
	// Added names the columns that lookups gave.
	Added           []string `json:"added,omitempty"`
	Topics          []string `json:"topics,omitempty"`
	Registry        string   `json:"registry,omitempty"`
	DeadLetterTopic string   `json:"dead_letter_topic,omitempty"`
}

// Keep returns the part of the contract that a warehouse keeps.
func (c *Contract) Keep() Kept {
	plain := c.withoutLookups()
	k := Kept{
		Version: c.Version(), Contract: plain, Facts: c.Tables.Facts, Suffix: c.Tables.Suffix,
		Registry: c.Registry, DeadLetterTopic: c.DeadLetterTopic,
	}
	k.IsPartial, plain.JSONSchema = c.Enrich != nil || c.JSONSchema != nil, nil
	for _, r := range plain.Routes() {
		k.IsPartial, r.JSONSchema = k.IsPartial || r.JSONSchema != nil, nil
	}
	for _, f := range c.Fields[len(c.EventFields()):] {
		k.Added = append(k.Added, f.Name)
	}
	for _, source := range c.Sources {
		if strings.HasPrefix(source, "kafka:") {
			k.Topics = append(k.Topics, source)
		}
	}
	return k
}

// Encode returns the JSON that DecodeKept reads.
func (k Kept) Encode() []byte {
	encoded, _ := json.Marshal(k) // it holds only strings, numbers and checked times
	return encoded
}

// DecodeKept reads a kept version of a stream's contract. The name, the ledger and the dead-letter table are those given.
func DecodeKept(encoded []byte, name string, tables Tables) (Kept, error) {
	k := Kept{Contract: &Contract{Name: name, Tables: tables}}
	c := k.Contract
	err := json.Unmarshal(encoded, &k)
	c.File, c.keptAs = "version "+k.Version+" of the contract", k.Version
	c.Tables.Facts, c.Tables.Suffix = k.Facts, k.Suffix
	c.Sources, c.Registry, c.DeadLetterTopic = k.Topics, k.Registry, k.DeadLetterTopic
	return k, err
}

// Bundle is Contract.Bundle for a kept version.
func (k Kept) Bundle(name string, tables Tables) string {
	encoded, _ := json.Marshal(bundle{Kept: k.Encode(), Name: name, Tables: tables}) // it holds only strings and bytes
	return string(encoded)
}

// IsKept reports whether the contract came from DecodeKept.
func (c *Contract) IsKept() bool { return c.keptAs != "" }

// withdrawn is the program that a contract gives a repair's name, so that no earlier repair of that name applies.
const withdrawn = "."

// Retires reports whether an earlier version's repair has left the contract, and still applies to the events that it mended.
func (c *Contract) Retires(repair Expression) bool {
	return !slices.ContainsFunc(c.AllRepairs(), func(own Expression) bool {
		return own.Text == repair.Text || own.Name == repair.Name && strings.TrimSpace(own.Text) == withdrawn
	})
}

// WithRetiredRepairs returns the versions that have a repair which the contract retires.
func (c *Contract) WithRetiredRepairs(versions []Kept) []Kept {
	return slices.DeleteFunc(slices.Clone(versions), func(k Kept) bool { return !slices.ContainsFunc(k.Contract.AllRepairs(), c.Retires) })
}
