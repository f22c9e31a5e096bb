package sluice_test

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestMain(m *testing.M) {
	beam.Init()
	os.Exit(m.Run())
}

// startBroker returns the address of one in this process, which has a topic with some values.
func startBroker(topic string, values ...string) (address string, stop func()) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	if err != nil {
		log.Panic(err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic))
	for i := 0; i < len(values) && err == nil; i++ {
		err = client.ProduceSync(context.Background(), kgo.StringRecord(values[i])).FirstErr()
	}
	if err != nil {
		log.Panic(err)
	}
	client.Close()
	return cluster.ListenAddrs()[0], cluster.Close
}
