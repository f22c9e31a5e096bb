package kafkaio_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/integration/harness"
)

func keepsAForeignGroup(s *harness.Fixture, b *harness.Broker) {
	topic := b.Topic(1)
	offsetOf := func(group string) int64 {
		offsets, err := b.Admin.FetchOffsets(s.Context(), group)
		s.Must(err)
		found, _ := offsets.Lookup(topic.TopicName, 0)
		return found.At
	}
	topic.SendOrders(0, 10)
	theirs := kadm.Offsets{}
	theirs.AddOffset(topic.TopicName, 0, 3, -1)
	s.Eventually("the group is made", func() bool { return b.Admin.CommitAllOffsets(s.Context(), "billing", theirs) == nil })
	s.Ingest(9, 1, topic.URL, s.Settings("group.id=billing"))
	if billing, own := offsetOf("billing"), offsetOf("sluice-orders"); billing != 3 || own != 10 {
		s.Errorf("the other application is at %d, and sluice's own group at %d", billing, own)
	}
	for end := 20; end <= 30; end += 10 { // a group that is new is sluice's, and stays so
		topic.SendOrders(end-10, end)
		s.Ingest(9, 1, topic.URL, s.Settings("group.id=monitored"))
		if offsetOf("monitored") != int64(end) {
			s.Errorf("the named group is at %d, not %d", offsetOf("monitored"), end)
		}
	}
}

// controlledTopic is a topic of one partition whose first orders have landed, on a cluster that a test can steer.
func controlledTopic(s *harness.Fixture, options ...kfake.Opt) (*kfake.Cluster, *harness.Topic) {
	cluster := harness.FakeCluster(s.T, append(options, kfake.NumBrokers(1))...)
	topic := harness.Connect(s.T, cluster.ListenAddrs()[0]).Topic(1)
	topic.SendOrders(0, 10)
	s.Ingest(9, 1, topic.URL)
	return cluster, topic
}

// endsAt makes a cluster give a false end of the topic a number of times.
func endsAt(cluster *kfake.Cluster, topic *harness.Topic, end int64, times int32) {
	var given atomic.Int32
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		request := r.(*kmsg.ListOffsetsRequest)
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: topic.TopicName, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}},
		}
		const requestsInALook = 2 // one for the high watermark, and one for the last stable offset
		return response, nil, request.Topics[0].Partitions[0].Timestamp == -1 && given.Add(1) <= requestsInALook*times
	})
}

func TestAStaleEndOffsetIsNoLoss(t *testing.T) {
	for name, options := range map[string][]kfake.Opt{"with epochs": nil, "without": {kfake.MaxVersions(kversion.V2_0_0())}} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			cluster, topic := controlledTopic(s, options...)
			topic.SendOrders(10, 20)
			endsAt(cluster, topic, 4, 1)
			s.Ingest(9, 1, topic.URL, "--accept-gap")
			s.HoldsOrders(20, false)
		})
	}
}

func TestAPartitionThatStaysShortIsALossWithoutEpochs(t *testing.T) {
	s := harness.NewFixture(t)
	cluster, topic := controlledTopic(s, kfake.MaxVersions(kversion.V2_0_0()))
	endsAt(cluster, topic, 8, 2)
	for range 2 { // it is not forgotten when the partition has grown again
		s.Fails(1, "the broker has lost the offsets 8 to 9", "ingest", topic.URL)
		topic.Send(harness.Order(1))
	}
	s.Ingest(4, 0, topic.URL, "--accept-gap")
	s.Ingest(0, 0, topic.URL)
}

func TestALogThatWasTruncatedAndGrewAgainIsALoss(t *testing.T) {
	s := harness.NewFixture(t)
	cluster, topic := controlledTopic(s)
	s.Must(cluster.MoveTopicPartition(topic.TopicName, 0, 0)) // a clean election loses nothing
	topic.SendOrders(10, 20)
	s.Ingest(9, 1, topic.URL)
	s.Must(cluster.MoveTopicPartition(topic.TopicName, 0, 0))
	topic.SendOrders(20, 30)
	cluster.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.OffsetForLeaderEpochRequest)
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		end := kmsg.OffsetForLeaderEpochResponseTopicPartition{LeaderEpoch: request.Topics[0].Partitions[0].LeaderEpoch, EndOffset: 17}
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{
			{Topic: topic.TopicName, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{end}},
		}
		return response, nil, true
	})
	s.Fails(1, "the broker has lost the offsets 17 to 19", "ingest", topic.URL)
	s.Ingest(12, 1, topic.URL, "--accept-gap")
}

func TestAFetchThatIsOverItsQuotaIsNoError(t *testing.T) {
	s := harness.NewFixture(t)
	cluster, topic := controlledTopic(s)
	topic.SendOrders(10, 20)
	var throttled atomic.Int32
	cluster.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := r.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 20
		return response, nil, throttled.Add(1) <= 5
	})
	p := s.Start("ingest", topic.URL, "--retry-for", "0s", "--start", "earliest")
	s.Exits(p, 0)
	if strings.Contains(p.Said.String(), "retrying") || strings.Count(p.Said.String(), "--start is ignored") != 1 {
		t.Errorf("it said %s", &p.Said)
	}
	s.HoldsOrders(20, false)
}

func TestATopicThatGainsAnIDStaysTheSameTopic(t *testing.T) {
	s, cluster := harness.NewFixture(t), harness.FakeCluster(t, kfake.NumBrokers(1))
	topic := harness.Connect(t, cluster.ListenAddrs()[0]).Topic(1)
	var isOld atomic.Bool
	cluster.ControlKey(kmsg.ApiVersions.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := r.ResponseKind().(*kmsg.ApiVersionsResponse)
		kversion.V2_7_0().EachMaxKeyVersion(func(key, version int16) {
			response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: version})
		})
		return response, nil, isOld.Load()
	})
	for step, old := range []bool{true, false, true, false} { // in a rolling upgrade, either kind of broker may answer
		topic.SendOrders(10*step, 10*step+10)
		isOld.Store(old)
		s.Ingest(9, 1, topic.URL)
		isOld.Store(false)
	}
	s.HoldsOrders(40, false)
	s.Command(0, "audit", topic.URL, "--deep")
	s.Must(cluster.DeleteTopic(topic.TopicName))
	topic.Create()
	topic.SendOrders(40, 90)
	s.Ingest(45, 5, topic.URL)
}
