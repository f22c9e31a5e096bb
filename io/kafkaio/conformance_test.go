package kafkaio_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/integration/sourcetest"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/io/kafkaio"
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
		return sourcetest.OfKind(kafkaio.Kind(), "kafka://"+cluster.ListenAddrs()[0]+"/orders", o, func(records ...string) {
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
