package dedupe

import (
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// Set is some occurrences. It is a table of its own, since a key is a hash already: a look costs one miss of the
// cache where Go's map takes three, which was half of an ingest's time. It has shards, so that growing copies little at once.
type Set struct {
	within int64
	shards [256]shard
	// others has the further times of the keys that have several, in order.
	others map[xxh3.Uint128][]int64
	keys   int
}

// shard has each key's first occurrence, at or after the slot that its hash names. A free slot has the key 0.
type shard struct {
	slots []Occurrence
	used  int
}

// NewSet returns an empty set.
func (k *Keys) NewSet() *Set { return &Set{within: k.within, others: map[xxh3.Uint128][]int64{}} }

func (s *shard) home(key xxh3.Uint128) int {
	at, _ := bits.Mul64(key.Hi, uint64(len(s.slots)))
	return int(at)
}

// find returns the slot of a key, or the free one where it would go. The shard must have slots.
func (s *shard) find(key xxh3.Uint128) int {
	at := s.home(key)
	for s.slots[at].Key != key && s.slots[at].Key != (xxh3.Uint128{}) {
		if at++; at == len(s.slots) {
			at = 0
		}
	}
	return at
}

func (s *shard) grow() {
	old := s.slots
	s.slots = make([]Occurrence, max(8, len(old)*3/2))
	for _, seen := range old {
		if seen.Key != (xxh3.Uint128{}) {
			s.slots[s.find(seen.Key)] = seen
		}
	}
}

// Add notes an occurrence.
func (s *Set) Add(seen Occurrence) {
	part := &s.shards[uint8(seen.Key.Lo)]
	if 5*part.used >= 4*len(part.slots) {
		part.grow()
	}
	if first := &part.slots[part.find(seen.Key)]; first.Key != seen.Key {
		*first, part.used, s.keys = seen, part.used+1, s.keys+1
	} else if at, isThere := slices.BinarySearch(s.others[seen.Key], seen.Time); !isThere && first.Time != seen.Time {
		s.others[seen.Key] = slices.Insert(s.others[seen.Key], at, seen.Time)
	}
}

// Remove takes back the latest Add of an occurrence that the set did not have.
func (s *Set) Remove(seen Occurrence) {
	if at, isThere := slices.BinarySearch(s.others[seen.Key], seen.Time); isThere {
		s.others[seen.Key] = slices.Delete(s.others[seen.Key], at, at+1)
		return
	}
	part := &s.shards[uint8(seen.Key.Lo)]
	at := part.find(seen.Key)
	part.slots[at], part.used, s.keys = Occurrence{}, part.used-1, s.keys-1
	// The keys after it may have passed its slot by.
	for at = (at + 1) % len(part.slots); part.slots[at].Key != (xxh3.Uint128{}); at = (at + 1) % len(part.slots) {
		moved := part.slots[at]
		part.slots[at] = Occurrence{}
		part.slots[part.find(moved.Key)] = moved
	}
}

// HasNear reports whether the set has the key at a time within the window, both ends included.
func (s *Set) HasNear(seen Occurrence) bool {
	part := &s.shards[uint8(seen.Key.Lo)]
	if part.used == 0 {
		return false
	}
	first := part.slots[part.find(seen.Key)]
	if has := first.Key == seen.Key; !has || max(first.Time-seen.Time, seen.Time-first.Time) <= s.within {
		return has
	}
	others := s.others[seen.Key]
	at, _ := slices.BinarySearch(others, seen.Time-s.within)
	return at < len(others) && others[at] <= seen.Time+s.within
}
