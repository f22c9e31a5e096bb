package kafkaio

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/integration/sourcetest"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func TestATopicIsASource(t *testing.T) {
	sourcetest.Run(t, func(t *testing.T, o source.Options) sourcetest.Subject {
		cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "orders"))
		t.Cleanup(cluster.Close)
		producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("orders"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(producer.Close)
		return sourcetest.OfKind(Kind(), "kafka://"+cluster.ListenAddrs()[0]+"/orders", o, func(records ...string) {
			var messages []*kgo.Record
			for _, record := range records {
				messages = append(messages, kgo.KeyStringRecord(record, record))
			}
			if err := producer.ProduceSync(t.Context(), messages...).FirstErr(); err != nil {
				t.Fatal(err)
			}
		})
	})
}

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
