package batch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/batch/failure"
)

// Drift is a key that no field reads, and how many facts had it.
type Drift struct {
	Path  string `json:"path"`
	Count int64  `json:"count"`
	// LooksLike names an optional field that was absent from those events, and whose key is much like this one.
	LooksLike string `json:"looks_like,omitempty"`
}

// MaxDriftPaths bounds the paths that are told apart when a sender makes keys up.
const MaxDriftPaths = 1000

// otherKeys is the path under which all further keys count.
const otherKeys = "$" + failure.AnyKey

// Drifts has the drift of some events, by path.
type Drifts map[string]Drift

// Add counts drift under its path.
func (all *Drifts) Add(d Drift) {
	if *all == nil {
		*all = Drifts{}
	}
	if _, isKnown := (*all)[d.Path]; !isKnown && len(*all) >= MaxDriftPaths {
		d = Drift{Path: otherKeys, Count: d.Count}
	}
	known := (*all)[d.Path]
	(*all)[d.Path] = Drift{d.Path, known.Count + d.Count, cmp.Or(d.LooksLike, known.LooksLike)}
}

// LargestFirst lists the drift. The list is never nil.
func (all Drifts) LargestFirst() []Drift {
	list := slices.AppendSeq([]Drift{}, maps.Values(all))
	slices.SortFunc(list, func(a, b Drift) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Path, b.Path)) })
	return list
}
