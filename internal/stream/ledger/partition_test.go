package ledger

import (
	"reflect"
	"testing"
)

func TestATrackKeepsItsTopicAndLatestEpochsThroughACheckpoint(t *testing.T) {
	state := NewState()
	want := Partition{TopicID: "id", Cluster: "cluster"}
	for n := range int64(keptEpochs + 2) {
		for _, start := range []int64{10*n + 5, 10 * n} { // units land in any order
			epochs := []Epoch{{Number: int32(n), Start: start, End: start + 5}}
			state.Add(Range{Key: "k", Start: start, End: start + 5, Partition: Partition{Cluster: "cluster", Epochs: epochs}})
		}
		if n >= 2 {
			want.Epochs = append(want.Epochs, Epoch{Number: int32(n), Start: 10 * n, End: 10*n + 10})
		}
	}
	named := Range{Key: "k", Partition: Partition{TopicID: "id"}}
	if !state.Changes(&named) {
		t.Error("the topic's id is no news")
	}
	state.Add(named)
	restored := NewState()
	if err := restored.apply(state.checkpointRows()); err != nil {
		t.Fatal(err)
	}
	if got := restored.Tracks["k"].Partition; !reflect.DeepEqual(got, want) {
		t.Errorf("the track has %+v", got)
	}
}
