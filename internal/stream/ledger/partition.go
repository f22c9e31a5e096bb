package ledger

import (
	"cmp"
	"slices"
)

// keptEpochs bounds what a partition's track grows by with each change of its leader.
const keptEpochs = 8

// Partition is what a range of a Kafka partition knows about it. Any of it may be missing.
type Partition struct {
	TopicID string `json:"topic_id,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Epochs are in order. A track has the latest few.
	Epochs []Epoch `json:"epochs,omitempty"`
}

// Epoch is the offsets, from Start up to End, that were read of those that one leader wrote.
type Epoch struct {
	Number int32 `json:"epoch"`
	Start  int64 `json:"start"`
	End    int64 `json:"end"`
}

// with returns what two ranges know together, and changes neither.
func (p Partition) with(other Partition) Partition {
	p.TopicID, p.Cluster = cmp.Or(p.TopicID, other.TopicID), cmp.Or(other.Cluster, p.Cluster)
	if len(other.Epochs) == 0 {
		return p
	}
	all := slices.Concat(p.Epochs, other.Epochs)
	slices.SortFunc(all, func(a, b Epoch) int { return cmp.Compare(a.Number, b.Number) })
	merged := all[:1]
	for _, e := range all[1:] {
		if last := &merged[len(merged)-1]; last.Number == e.Number {
			last.Start, last.End = min(last.Start, e.Start), max(last.End, e.End)
		} else {
			merged = append(merged, e)
		}
	}
	p.Epochs = merged[max(0, len(merged)-keptEpochs):]
	return p
}
