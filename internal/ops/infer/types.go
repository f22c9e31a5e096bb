package infer

import (
	"maps"
	"regexp"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// This file finds the key that tells a mixed sample's types of event apart.

// maxLayouts and maxCandidates bound the memory for a sample whose keys are data.
const maxLayouts, maxCandidates = 5000, 200

// typeKeys counts, for each key that may name an event's type, which other keys come with each of its values.
type typeKeys struct {
	// layouts has the sets of paths that events had, two levels deep, and byHash the index of each.
	layouts [][]string
	byHash  map[uint64]int
	// counts is of all events, by their layouts.
	counts     group
	candidates []*typeKey
	byPath     map[string]*typeKey

	// The event in hand.
	paths []string
	found []foundValue
}

// group counts events by their layouts.
type group map[int]int

type typeKey struct {
	path contract.Path
	name string
	// values is nil once they are too many to be types.
	values map[string]group
}

type foundValue struct {
	key   *typeKey
	value string
}

func (k *typeKeys) add(text []byte, event jsonscan.Value) {
	if k.byHash == nil {
		k.byHash, k.counts, k.byPath = map[uint64]int{}, group{}, map[string]*typeKey{}
	}
	k.paths, k.found = k.paths[:0], k.found[:0]
	k.walk(text, event, nil, "")
	var hash uint64
	for _, path := range k.paths {
		hash += xxh3.HashString(path)
	}
	layout, isKnown := k.byHash[hash]
	if !isKnown && len(k.layouts) == maxLayouts {
		return
	} else if !isKnown {
		layout, k.byHash[hash], k.layouts = len(k.layouts), len(k.layouts), append(k.layouts, slices.Clone(k.paths))
	}
	k.counts[layout]++
	for _, f := range k.found {
		if f.key.values != nil && f.key.values[f.value] == nil {
			f.key.values[f.value] = group{}
		}
		if f.key.values == nil || len(f.key.values) > contract.DefaultMaxTables {
			f.key.values = nil
			continue
		}
		f.key.values[f.value][layout]++
	}
}

func (k *typeKeys) walk(text []byte, object jsonscan.Value, parent contract.Path, prefix string) {
	for quoted, member := range jsonscan.Members(text, object) {
		if member.Kind == jsonscan.Null {
			continue
		}
		name := prefix + string(quoted.In(text))
		k.paths = append(k.paths, name)
		key := k.byPath[name]
		if member.Kind == jsonscan.String && key == nil && len(k.candidates) < maxCandidates ||
			member.Kind == jsonscan.Object && parent == nil {
			own, _ := quoted.Text(text, new([]byte))
			path := append(slices.Clip(parent), contract.Step{Key: string(own)})
			if member.Kind == jsonscan.Object {
				k.walk(text, member, path, name)
				continue
			}
			key = &typeKey{path: path, name: name, values: map[string]group{}}
			k.byPath[name], k.candidates = key, append(k.candidates, key)
		}
		if member.Kind == jsonscan.String && key != nil && key.values != nil {
			value, _ := member.Text(text, new([]byte))
			k.found = append(k.found, foundValue{key, string(value)})
		}
	}
}

var typeName = regexp.MustCompile(`(?i)^[_@$]?(type|kind|action|event|(event|message|msg|record|detail)[-_]?(type|name|kind))$`)

func (key *typeKey) isNamedAsType() bool { return typeName.MatchString(key.path[len(key.path)-1].Key) }

// best returns the paths by which to route, or nil if the events are of one type.
func (k *typeKeys) best() (by []contract.Path) {
	best := 0.0
	consider := func(groups []group, isNamed bool, paths ...contract.Path) {
		if score := k.score(groups, isNamed); score > best {
			best, by = score, paths
		}
	}
	for _, key := range k.candidates {
		own := slices.Collect(maps.Values(key.values))
		consider(own, key.isNamedAsType(), key.path)
		// As Segment's `event` names a track call, and `type` all others.
		for _, other := range k.candidates {
			if other != key && own != nil && key.isNamedAsType() && other.isNamedAsType() && total(own...) < total(k.counts) {
				consider(append(k.without(key, other), own...), true, key.path, other.path)
			}
		}
	}
	return by
}

// without returns another key's groups of the events that lack a key.
func (k *typeKeys) without(key, other *typeKey) (groups []group) {
	for _, g := range other.values {
		rest := maps.Clone(g)
		maps.DeleteFunc(rest, func(layout, _ int) bool { return slices.Contains(k.layouts[layout], key.name) })
		if len(rest) > 0 {
			groups = append(groups, rest)
		}
	}
	return groups
}

func total(groups ...group) (n int) {
	for _, g := range groups {
		for _, count := range g {
			n += count
		}
	}
	return n
}

// shares has, for each path, the share of a group's events that have it.
func (k *typeKeys) shares(g group) map[string]float64 {
	shares, n := map[string]float64{}, float64(total(g))
	for layout, count := range g {
		for _, path := range k.layouts[layout] {
			shares[path] += float64(count) / n
		}
	}
	return shares
}

// spread is the sum of squares of the paths' presence in a group.
func spread(shares map[string]float64, events int) (sum float64) {
	for _, share := range shares {
		sum += float64(events) * share * (1 - share)
	}
	return sum
}

// score is the share of the differences in events' keys that some groups explain, or 0 if they are no types.
// A key with the name of a type needs less evidence, and wins a tie.
func (k *typeKeys) score(groups []group, isNamed bool) float64 {
	const leastCovered, leastIfNamed, leastOtherwise, eventsPerGroup, forName = 0.95, 0.3, 0.8, 5, 0.1
	all, covered := total(k.counts), total(groups...)
	if len(groups) < 2 || float64(covered) < leastCovered*float64(all) {
		return 0
	}
	var within float64
	var shares []map[string]float64
	for _, g := range groups {
		shares = append(shares, k.shares(g))
		within += spread(shares[len(shares)-1], total(g))
	}
	// Many small groups explain much by chance.
	explained := 1 - within/float64(max(covered-len(groups), 1))/(spread(k.shares(k.counts), all)/float64(all-1))
	switch telling, areApart := differences(shares); {
	case isNamed && explained >= leastIfNamed && telling >= 2:
		return explained + forName
	case explained >= leastOtherwise && areApart && covered >= eventsPerGroup*len(groups):
		return explained
	}
	return 0
}

// differences counts the paths that nearly all events of one group have and none of another.
// It reports whether two groups each have such a path that the other lacks, as the states of one type seldom do.
func differences(shares []map[string]float64) (telling int, areApart bool) {
	const nearlyAll = 0.9
	paths := map[string]bool{}
	hasMore := func(a, b map[string]float64) (has bool) {
		for path, share := range a {
			if share >= nearlyAll && b[path] == 0 {
				has, paths[path] = true, true
			}
		}
		return has
	}
	for i, a := range shares {
		for _, b := range shares[:i] {
			first, second := hasMore(a, b), hasMore(b, a)
			areApart = areApart || first && second
		}
	}
	return len(paths), areApart
}
