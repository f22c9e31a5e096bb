package dedupe

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"
)

func TestASetAgreesWithAList(t *testing.T) {
	r, set := rand.New(rand.NewPCG(1, 1)), (&Keys{within: 3}).NewSet()
	var list []Occurrence
	for range 20_000 {
		n := 1 + r.Uint64N(300)
		seen := Occurrence{xxh3.Uint128{Hi: n * 0x9e3779b97f4a7c15, Lo: n % 2}, r.Int64N(40)}
		want := slices.ContainsFunc(list, func(o Occurrence) bool {
			return o.Key == seen.Key && max(o.Time-seen.Time, seen.Time-o.Time) <= 3
		})
		if set.HasNear(seen) != want {
			t.Fatalf("after %d occurrences, %v is near: %v", len(list), seen, !want)
		} else if !want {
			set.Add(seen)
			list = append(list, seen)
		}
		for isTakenBack := r.IntN(500) == 0; isTakenBack && len(list) > 0 && r.IntN(200) > 0; list = list[:len(list)-1] {
			set.Remove(list[len(list)-1])
		}
	}
}
