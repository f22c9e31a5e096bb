package dedupe

import (
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// recent is the occurrences that a Set has in memory. It is a table of its own, since a key is a hash already:
// a look costs one miss of the cache where Go's map takes three, and the slots are nearly in order.
type recent struct {
	// slots has each key's first occurrence, at or after the slot that its hash names. A free slot has the key 0.
	slots []Occurrence
	// others has the further times of the keys that have several, in order.
	others map[xxh3.Uint128][]int64
	// keys counts the slots in use, and count all occurrences.
	keys, count int
}

func (o Occurrence) isFree() bool { return o.Key.Hi == 0 }

// scaled maps a hash to one of n places, in the order of the hashes.
func scaled(key xxh3.Uint128, n int) int {
	at, _ := bits.Mul64(key.Hi, uint64(n))
	return int(at)
}

// find returns the slot of a key, or the free one where it would go. There must be slots.
func (r *recent) find(key xxh3.Uint128) int {
	at := scaled(key, len(r.slots))
	for r.slots[at].Key != key && !r.slots[at].isFree() {
		if at++; at == len(r.slots) {
			at = 0
		}
	}
	return at
}

func (r *recent) grow() {
	old := r.slots
	r.slots = make([]Occurrence, max(16, 2*len(old)))
	for _, seen := range old {
		if !seen.isFree() {
			r.slots[r.find(seen.Key)] = seen
		}
	}
}

func (r *recent) add(seen Occurrence) {
	if 4*r.keys >= 3*len(r.slots) {
		r.grow()
	}
	if first := &r.slots[r.find(seen.Key)]; first.isFree() {
		*first, r.keys, r.count = seen, r.keys+1, r.count+1
	} else if at, isThere := slices.BinarySearch(r.others[seen.Key], seen.Time); !isThere && first.Time != seen.Time {
		if r.others == nil {
			r.others = map[xxh3.Uint128][]int64{}
		}
		r.others[seen.Key], r.count = slices.Insert(r.others[seen.Key], at, seen.Time), r.count+1
	}
}

func (r *recent) remove(seen Occurrence) {
	r.count--
	if at, isThere := slices.BinarySearch(r.others[seen.Key], seen.Time); isThere {
		r.others[seen.Key] = slices.Delete(r.others[seen.Key], at, at+1)
		return
	}
	at := r.find(seen.Key)
	r.slots[at], r.keys = Occurrence{}, r.keys-1
	// The keys after it may have passed its slot by.
	for at = (at + 1) % len(r.slots); !r.slots[at].isFree(); at = (at + 1) % len(r.slots) {
		moved := r.slots[at]
		r.slots[at] = Occurrence{}
		r.slots[r.find(moved.Key)] = moved
	}
}

// hasBetween reports whether it has a key at a time from first to last.
func (r *recent) hasBetween(key xxh3.Uint128, first, last int64) bool {
	if r.keys == 0 {
		return false
	}
	if seen := r.slots[r.find(key)]; seen.isFree() || first <= seen.Time && seen.Time <= last {
		return !seen.isFree()
	}
	others := r.others[key]
	at, _ := slices.BinarySearch(others, first)
	return at < len(others) && others[at] <= last
}

// drain calls use with all occurrences in order, and leaves the table empty.
func (r *recent) drain(use func([]Occurrence)) {
	all := r.slots[:0]
	for _, seen := range r.slots {
		if seen.isFree() {
			continue
		}
		at := len(all)
		for all = all[:at+1]; at > 0 && seen.isBefore(all[at-1]); at-- {
			all[at] = all[at-1]
		}
		all[at] = seen
	}
	for key, times := range r.others {
		for _, time := range times {
			all = append(all, Occurrence{key, time})
		}
	}
	if len(r.others) > 0 {
		slices.SortFunc(all, compare)
	}
	use(all)
	clear(r.slots)
	*r = recent{slots: r.slots}
}
