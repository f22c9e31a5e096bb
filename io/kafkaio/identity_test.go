package kafkaio

import (
	"testing"

	"github.com/sluice/sluice/internal/stream/ledger"
)

func TestATopicIsToldFromAnEarlierOneOfItsName(t *testing.T) {
	const uri = "kafka://orders/0"
	state := ledger.NewState()
	state.Add(ledger.Range{Key: uri + "#cluster", URI: uri, End: 5})
	upgraded := layout{cluster: "cluster", topicID: "first"}
	if key := upgraded.keyIn(state, uri); key != uri+"#cluster" {
		t.Errorf("once the brokers have topic ids, the partition goes on as %s", key)
	}
	state.Add(ledger.Range{Key: uri + "#cluster", URI: uri, Start: 5, End: 6, Partition: upgraded.partition()})
	if key := (layout{cluster: "cluster", topicID: "second"}).keyIn(state, uri); key != uri+"#second" {
		t.Errorf("a topic that was made anew goes on as %s", key)
	}
}
