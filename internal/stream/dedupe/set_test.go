package dedupe

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"
)

func TestASetAgreesWithAMap(t *testing.T) {
	for _, keys := range []uint64{3, 300, 30_000} {
		r, set := rand.New(rand.NewPCG(1, keys)), &Set{within: 3, mostRecent: 200}
		defer set.Close()
		times := map[xxh3.Uint128][]int64{}
		var unspilled []Occurrence
		for range 30_000 {
			n := 1 + r.Uint64N(keys)
			seen := Occurrence{
				xxh3.Uint128{Hi: (n/2+1)*0x9e3779b97f4a7c15 | 1, Lo: n * 0xc2b2ae3d27d4eb4f}, r.Int64N(int64(90_000/keys + 9)),
			}
			want := slices.ContainsFunc(times[seen.Key], func(time int64) bool { return max(time-seen.Time, seen.Time-time) <= 3 })
			if has, err := set.HasNear(seen); has != want || err != nil {
				t.Fatalf("of %d keys and after %d occurrences, %v is near: %v, %v", keys, set.Len(), seen, has, err)
			} else if !want {
				set.Add(seen)
				times[seen.Key], unspilled = append(times[seen.Key], seen.Time), append(unspilled, seen)
			}
			switch r.IntN(100) {
			case 0:
				for _, seen := range slices.Backward(unspilled) {
					set.Remove(seen)
					times[seen.Key] = times[seen.Key][:len(times[seen.Key])-1]
				}
				unspilled = nil
			case 1, 2, 3:
				if unspilled = nil; set.Spill() != nil {
					t.Fatal("cannot spill")
				}
			}
		}
		if len(set.runs) == 0 || set.runs[0].tier < 2 {
			t.Errorf("of %d keys, no run was merged twice", keys)
		}
	}
}

func TestASetThatCannotSpillSaysWhere(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir()+"/absent")
	set := &Set{mostRecent: 1}
	defer set.Close()
	if err := set.AddAll([]Occurrence{{Key: xxh3.Uint128{Hi: 1}}}); err == nil || errors.Is(err, fs.ErrNotExist) ||
		!strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("the error is %v", err)
	}
}
