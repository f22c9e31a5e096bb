package kafkaio

import (
	"cmp"
	"strings"

	"github.com/sluice/sluice/internal/stream/ledger"
)

// A partition's key in the ledger is its URI, a # and its topic's identity, which tells that topic from an earlier
// one of its name. A + is added each time that the partition's offsets were given out again.

// identity is the topic's id or, on brokers that have none, the cluster's.
func (l layout) identity() string { return cmp.Or(l.topicID, l.cluster) }

// mayBe reports whether the topic may be the one that had an identity. In an upgrade some brokers give ids and some do not.
func (l layout) mayBe(identity string) bool {
	return l.topicID == "" || identity == l.topicID || identity == l.cluster
}

// holds reports whether a track is of this topic. One that began without a topic id belongs to the first id that it meets.
func (l layout) holds(t *ledger.Track) bool {
	_, identity, _ := strings.Cut(strings.TrimRight(t.Key, "+"), "#")
	switch known := t.Partition; {
	case identity == l.identity():
		return true
	case l.topicID == "":
		return known.Cluster != "" && known.Cluster == l.cluster
	default:
		return identity == l.cluster && (known.TopicID == "" || known.TopicID == l.topicID)
	}
}

// keyIn returns the key under which a partition goes on in a ledger.
func (l layout) keyIn(state *ledger.State, uri string) string {
	key := uri + "#" + l.identity()
	if last := state.At(uri); state.Tracks[key] == nil && last != nil && l.holds(last) {
		key = last.Key
	}
	for state.Tracks[key+"+"] != nil {
		key += "+"
	}
	return key
}

// partition is what each range of the topic records of it.
func (l layout) partition() ledger.Partition {
	return ledger.Partition{TopicID: l.topicID, Cluster: l.cluster}
}
