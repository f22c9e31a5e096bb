package ledger

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/batch"
)

func TestRangesInAnyOrderCoverEachByteOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		data, covered, state := make([]byte, 40), make([]bool, 40), NewState()
		for i := range data {
			data[i] = byte(r.Int())
		}
		for range 60 {
			start := r.Int64N(40)
			end := min(start+r.Int64N(8), 40)
			claim := Claim{PlannedAt: 1, Ranges: []Range{{
				Key: "f", URI: "f", Start: start,
				End: end, Counts: batch.Counts{Events: end - start}, File: &File{Body: checksum.Of(data[start:end])},
			}}}
			isFree := !slices.Contains(covered[start:end], true)
			if admitted := state.Admission().Admit(&claim); admitted != isFree {
				t.Fatalf("%d to %d is admitted: %v, over %v", start, end, admitted, covered)
			}
			if isFree {
				state.add(&claim.Ranges[0], 1, false)
				for i := start; i < end; i++ {
					covered[i] = true
				}
			}
		}
		track := state.Tracks["f"]
		for _, span := range track.Spans {
			if span.Body != checksum.Of(data[span.Start:span.End]) || span.Events != span.End-span.Start {
				t.Fatalf("the span %+v has the wrong checksum or count", span)
			}
		}
		inGap := make([]bool, 40)
		for _, gap := range track.Gaps(0, 40) {
			for i := gap[0]; i < gap[1]; i++ {
				inGap[i] = true
			}
		}
		for i := range covered {
			if covered[i] == inGap[i] {
				t.Fatalf("the gaps %v do not fit %v", track.Gaps(0, 40), covered)
			}
		}
		restored := NewState()
		if err := restored.apply(state.checkpointRows()); err != nil || !reflect.DeepEqual(restored, state) {
			t.Fatalf("a checkpoint turns %+v into %+v (%v)", track, restored.Tracks["f"], err)
		}
	}
}

func TestRivalsAtOneFile(t *testing.T) {
	file := func(key, identity string, start, end int64, f File) *Claim {
		f.Identity = identity
		return &Claim{Ranges: []Range{{Key: key, URI: key, Start: start, End: end, File: &f}}}
	}
	cut := func(start int64, letter string) *Tail {
		return &Tail{Start: start, Body: checksum.Mark{Length: 5}, Letter: letter}
	}
	for name, c := range map[string]struct {
		first, second *Claim
		admitted      bool
	}{
		"the next range":                   {file("a", "1", 0, 10, File{}), file("a", "1", 10, 20, File{}), true},
		"the same file under its new name": {file("a", "1", 0, 10, File{}), file("b", "1", 0, 10, File{}), false},
		"another file under the same name": {file("a", "1", 10, 20, File{}), file("a", "2", 0, 10, File{}), false},
		"the same cut-off line": {
			file("a", "1", 0, 0, File{Tail: cut(0, "x")}), file("a", "1", 0, 0, File{Tail: cut(0, "x")}), false,
		},
		"a whole line, unaware of its tail": {file("a", "1", 0, 10, File{Tail: cut(10, "x")}), file("a", "1", 10, 20, File{}), false},
		"a whole line, aware of its tail": {
			file("a", "1", 0, 10, File{Tail: cut(10, "x")}), file("a", "1", 10, 20, File{PriorTail: "x", Supersedes: true}), true,
		},
		"a tail before what has landed": {file("a", "1", 30, 40, File{}), file("a", "1", 0, 10, File{Tail: cut(10, "x")}), false},
	} {
		state := NewState()
		state.add(&c.first.Ranges[0], 1, false)
		state.Last.Number = 1
		if got := state.Admission().Admit(c.second); got != c.admitted {
			t.Errorf("%s is admitted: %v", name, got)
		}
	}
}
