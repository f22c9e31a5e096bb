package batch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
)

// Report says what one commit landed, and what it could not.
type Report struct {
	Counts
	// Failed and Held count the dead letters that a replay picked and that stay open.
	Failed, Held int64
	// Groups are the failures, by fingerprint.
	Groups         map[string]Group
	Skips, Repairs map[string]int64
	// Types counts the new dead letters by error type.
	Types map[string]int64
	// FactsByTable adds up to Facts. Routes, Overflows and Changes are as in a Tally.
	FactsByTable, Routes, Overflows map[string]int64
	Changes                         []TableChange
	Drift                           Drifts
	// Duplicates is a part of Skipped.
	Duplicates int64
	// CommitTime is how long the slowest commit took.
	CommitTime time.Duration
	// Rows are some of the facts, as JSON, if the spec asks for them.
	Rows []string

	// Receipts are those of a run that leaves the commit to its command.
	Receipts [][]byte

	// Dropped counts units that were not committed, and need a new plan.
	Dropped int
	// IsSuperseded is set once a later ingest has taken over, so that no more units will land.
	IsSuperseded bool
	SourceErrors []SourceError
	Error        *fault.Error
}

// SourceError is a source that cannot be read as it is. Others may land all the same.
type SourceError struct {
	Source  string `json:"source"`
	Message string `json:"message"`
	// IsLoss is set if events are gone for good.
	IsLoss bool `json:"is_loss,omitempty"`
}

// Lag is what a source has and the ledger lacks.
type Lag struct {
	Source string `json:"source"`
	Amount int64  `json:"amount"`
	// Unit is offsets or bytes.
	Unit string `json:"unit"`
	// Unmatched has the globs and paths that name no file.
	Unmatched []string `json:"-"`
}

// Group is the failures that have one fingerprint, with the message of the first.
type Group struct {
	Fingerprint string       `json:"fingerprint"`
	Type        failure.Type `json:"error_type"`
	Message     string       `json:"error_message"`
	Count       int64        `json:"count"`
	// Route is set if they all have the same.
	Route string `json:"route,omitempty"`
	// Source and Offset say where one of them is, unless they were dead letters before.
	Source string `json:"source,omitempty"`
	Offset int64  `json:"source_offset"`
}

// KeepRouteIf takes in the route of more failures.
func (g *Group) KeepRouteIf(route string) {
	if g.Route != route {
		g.Route = ""
	}
}

// maxGroups bounds a report when every event fails in a way of its own.
const maxGroups = 1000

// AddGroup counts failures in their group.
func (r *Report) AddGroup(g Group) {
	if known, ok := r.Groups[g.Fingerprint]; ok {
		known.Count += g.Count
		known.KeepRouteIf(g.Route)
		g = known
	} else if len(r.Groups) >= maxGroups {
		return
	}
	if r.Groups == nil {
		r.Groups = map[string]Group{}
	}
	r.Groups[g.Fingerprint] = g
}

// Add takes in another report. The first error stays.
func (r *Report) Add(other Report) {
	r.Counts.Add(other.Counts)
	r.Failed, r.Held = r.Failed+other.Failed, r.Held+other.Held
	r.Dropped, r.Duplicates, r.CommitTime = r.Dropped+other.Dropped, r.Duplicates+other.Duplicates, max(r.CommitTime, other.CommitTime)
	r.Rows, r.SourceErrors = append(r.Rows, other.Rows...), append(r.SourceErrors, other.SourceErrors...)
	r.IsSuperseded = r.IsSuperseded || other.IsSuperseded
	r.Error, r.Receipts = cmp.Or(r.Error, other.Error), append(r.Receipts, other.Receipts...)
	for _, g := range other.Groups {
		r.AddGroup(g)
	}
	for _, d := range other.Drift {
		r.Drift.Add(d)
	}
	r.Changes = append(r.Changes, other.Changes...)
	addCounts(&r.Skips, other.Skips)
	addCounts(&r.Types, other.Types)
	addCounts(&r.Repairs, other.Repairs)
	addCounts(&r.FactsByTable, other.FactsByTable)
	addCounts(&r.Routes, other.Routes)
	addCounts(&r.Overflows, other.Overflows)
}

func addCounts(counts *map[string]int64, other map[string]int64) {
	for name, n := range other {
		Count(counts, name, n)
	}
}

// Count adds to a count by name, and makes the map if need be.
func Count(counts *map[string]int64, name string, n int64) {
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[name] += n
}

// Err returns Error as an error, which is nil if there is none.
func (r *Report) Err() error {
	if r.Error == nil {
		return nil
	}
	return r.Error
}

// LargestGroups returns the groups, largest first.
func (r *Report) LargestGroups() []Group {
	return slices.SortedFunc(maps.Values(r.Groups), LargestFirst)
}

// LargestFirst is the order of groups.
func LargestFirst(a, b Group) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Fingerprint, b.Fingerprint))
}
