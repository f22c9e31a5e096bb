package batch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
)

// Drift is a key that no field reads, and how many facts had it.
type Drift struct {
	Path  string `json:"path"`
	Count int64  `json:"count"`
	// LooksLike names an optional field that was absent from those events, and whose key is much like this one.
	LooksLike string `json:"looks_like,omitempty"`
	// Type is a contract's type that takes the values seen. It is empty if all were null.
	Type string `json:"type,omitempty"`
}

// IsWildcard reports whether the path stands for many keys or positions.
func (d Drift) IsWildcard() bool {
	return strings.Contains(d.Path, "[]") || strings.Contains(d.Path, failure.AnyKey)
}

// Widest returns the Type that takes the values of two.
func Widest(a, b string) string {
	switch {
	case a == b || a == "" || b == "":
		return cmp.Or(a, b)
	case min(a, b) == "double" && max(a, b) == "long":
		return "double"
	}
	return "json"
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
	(*all)[d.Path] = Drift{d.Path, known.Count + d.Count, cmp.Or(d.LooksLike, known.LooksLike), Widest(d.Type, known.Type)}
}

// LargestFirst lists the drift. The list is never nil.
func (all Drifts) LargestFirst() []Drift {
	list := slices.AppendSeq([]Drift{}, maps.Values(all))
	slices.SortFunc(list, func(a, b Drift) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Path, b.Path)) })
	return list
}
