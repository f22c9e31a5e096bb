package integration

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// broker is a Kafka cluster, in this process or real.
type broker struct {
	*fixture
	address string
	options []kgo.Opt
	admin   *kadm.Client
	// compact makes the broker compact its topics now. A real one does so by itself.
	compact func()
}

func connect(t *testing.T, address string, options ...kgo.Opt) *broker {
	b := &broker{fixture: &fixture{T: t}, address: address, options: options, compact: func() {}}
	b.admin = kadm.NewClient(b.client())
	return b
}

func fakeCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

func fakeBroker(t *testing.T) *broker {
	cluster := fakeCluster(t)
	b := connect(t, cluster.ListenAddrs()[0])
	b.compact = cluster.Compact
	return b
}

func (b *broker) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(b.options, options, []kgo.Opt{kgo.SeedBrokers(b.address), kgo.MetadataMinAge(50 * time.Millisecond)})...)
	b.must(err)
	b.Cleanup(client.Close)
	return client
}

type topic struct {
	*broker
	name, url  string
	partitions int32
	sent       int32
}

// topic makes a topic with settings given as name, value, and so on.
func (b *broker) topic(partitions int32, settings ...string) *topic {
	t := &topic{broker: b, name: "t-" + rand.Text(), partitions: partitions}
	t.url = "kafka://" + b.address + "/" + t.name
	t.create(settings...)
	return t
}

func (t *topic) create(settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for i := 0; i < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	t.eventually("the topic is made", func() bool {
		_, err := t.admin.CreateTopic(t.Context(), t.partitions, 1, configs, t.name)
		return err == nil
	})
	t.awaitMetadata()
}

// awaitMetadata waits for a real broker, which learns of a change some time after its controller has answered.
func (t *topic) awaitMetadata() {
	t.Helper()
	t.eventually("the broker knows the topic", func() bool { return t.knownPartitions() == int(t.partitions) })
}

func (t *topic) knownPartitions() (n int) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	client := t.client()
	defer client.Close()
	answer, err := request.RequestWith(t.Context(), client)
	t.must(err)
	for _, p := range answer.Topics[0].Partitions {
		if p.ErrorCode == 0 {
			n++
		}
	}
	return n
}

func (t *topic) producer(options ...kgo.Opt) *kgo.Client {
	return t.client(append(options, kgo.DefaultProduceTopic(t.name), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))...)
}

func (t *topic) produce(records ...*kgo.Record) {
	t.Helper()
	producer := t.producer()
	defer producer.Close()
	t.must(producer.ProduceSync(t.Context(), records...).FirstErr())
}

// send deals values out to the partitions in turn.
func (t *topic) send(values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Value: []byte(value), Partition: t.sent % t.partitions}
		t.sent++
	}
	t.produce(records...)
}

func (t *topic) sendOrders(from, to int) { t.send(slices.Collect(strings.Lines(orders(from, to)))...) }

// consume returns the topic's first records.
func (t *topic) consume(n int) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	consumer := t.client(kgo.ConsumeTopics(t.name), kgo.FetchMaxWait(100*time.Millisecond))
	for len(records) < n {
		fetches := consumer.PollFetches(ctx)
		t.must(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (t *topic) deleteBefore(partition int32, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(t.name, partition, offset, -1)
	deleted, err := t.admin.DeleteRecords(t.Context(), offsets)
	t.must(err)
	t.must(deleted.Error())
}
