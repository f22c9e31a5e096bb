package dedupe

import (
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// recent is the occurrences that a Set has in memory. It is a table of its own, since a key is a hash already:
// a look for a new key reads only tags, which stay in the cache, and the slots are nearly in order.
type recent struct {
	// slots has each key's first occurrence, at or after the slot that its hash names.
	slots []Occurrence
	// tags has a byte of each slot's key, or free.
	tags []uint8
	// others has the further times of the keys that have several, in order.
	others map[xxh3.Uint128][]int64
	// keys counts the slots in use, and count all occurrences.
	keys, count int
}

const free = 0

func tagOf(key xxh3.Uint128) uint8 { return max(uint8(key.Hi), free+1) }

// scaled maps a hash to one of n places, in the order of the hashes.
func scaled(key xxh3.Uint128, n int) int {
	at, _ := bits.Mul64(key.Hi, uint64(n))
	return int(at)
}

// find returns the slot of a key, or the free one where it would go. There must be slots.
func (r *recent) find(key xxh3.Uint128) int {
	at, tag := scaled(key, len(r.tags)), tagOf(key)
	for r.tags[at] != free && (r.tags[at] != tag || r.slots[at].Key != key) {
		if at++; at == len(r.slots) {
			at = 0
		}
	}
	return at
}

func (r *recent) put(at int, seen Occurrence) { r.slots[at], r.tags[at] = seen, tagOf(seen.Key) }

func (r *recent) grow() {
	slots, tags, size := r.slots, r.tags, max(16, 2*len(r.slots))
	r.slots, r.tags = make([]Occurrence, size), make([]uint8, size)
	for at, seen := range slots {
		if tags[at] != free {
			r.put(r.find(seen.Key), seen)
		}
	}
}

func (r *recent) add(seen Occurrence) {
	if 4*r.keys >= 3*len(r.slots) {
		r.grow()
	}
	if first := r.find(seen.Key); r.tags[first] == free {
		r.put(first, seen)
		r.keys, r.count = r.keys+1, r.count+1
	} else if at, isThere := slices.BinarySearch(r.others[seen.Key], seen.Time); !isThere && r.slots[first].Time != seen.Time {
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
	r.tags[at], r.keys = free, r.keys-1
	// The keys after it may have passed its slot by.
	for at = (at + 1) % len(r.slots); r.tags[at] != free; at = (at + 1) % len(r.slots) {
		r.tags[at] = free
		r.put(r.find(r.slots[at].Key), r.slots[at])
	}
}

// hasBetween reports whether it has a key at a time from first to last.
func (r *recent) hasBetween(key xxh3.Uint128, first, last int64) bool {
	if r.keys == 0 {
		return false
	}
	if at := r.find(key); r.tags[at] == free || first <= r.slots[at].Time && r.slots[at].Time <= last {
		return r.tags[at] != free
	}
	others := r.others[key]
	at, _ := slices.BinarySearch(others, first)
	return at < len(others) && others[at] <= last
}

// drain calls use with all occurrences in order, and leaves the table empty.
func (r *recent) drain(use func([]Occurrence)) {
	all := r.slots[:0]
	for slot, seen := range r.slots {
		if r.tags[slot] == free {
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
	clear(r.tags)
	*r = recent{slots: r.slots, tags: r.tags}
}
