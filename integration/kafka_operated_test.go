package integration

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func keepsAForeignGroup(s *fixture, b *broker) {
	topic := b.topic(1)
	offsetOf := func(group string) int64 {
		offsets, err := b.admin.FetchOffsets(s.Context(), group)
		s.must(err)
		found, _ := offsets.Lookup(topic.name, 0)
		return found.At
	}
	topic.sendOrders(0, 10)
	theirs := kadm.Offsets{}
	theirs.AddOffset(topic.name, 0, 3, -1)
	s.eventually("the group is made", func() bool { return b.admin.CommitAllOffsets(s.Context(), "billing", theirs) == nil })
	s.ingest(9, 1, topic.url, s.settings("group.id=billing"))
	if billing, own := offsetOf("billing"), offsetOf("sluice-orders"); billing != 3 || own != 10 {
		s.Errorf("the other application is at %d, and sluice's own group at %d", billing, own)
	}
	for end := 20; end <= 30; end += 10 { // a group that is new is sluice's, and stays so
		topic.sendOrders(end-10, end)
		if s.ingest(9, 1, topic.url, s.settings("group.id=monitored")); offsetOf("monitored") != int64(end) {
			s.Errorf("the named group is at %d, not %d", offsetOf("monitored"), end)
		}
	}
}

// controlledTopic is a topic of one partition whose first orders have landed, on a cluster that a test can steer.
func controlledTopic(s *fixture, options ...kfake.Opt) (*kfake.Cluster, *topic) {
	cluster := fakeCluster(s.T, append(options, kfake.NumBrokers(1))...)
	topic := connect(s.T, cluster.ListenAddrs()[0]).topic(1)
	topic.sendOrders(0, 10)
	s.ingest(9, 1, topic.url)
	return cluster, topic
}

// endsAt makes a cluster give a false end of the topic a number of times.
func endsAt(cluster *kfake.Cluster, topic *topic, end int64, times int32) {
	var given atomic.Int32
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		request := r.(*kmsg.ListOffsetsRequest)
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic.name, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}}}
		return response, nil, request.Topics[0].Partitions[0].Timestamp == -1 && given.Add(1) <= times
	})
}

func TestAStaleEndOffsetIsNoLoss(t *testing.T) {
	for name, options := range map[string][]kfake.Opt{"with epochs": nil, "without": {kfake.MaxVersions(kversion.V2_0_0())}} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			cluster, topic := controlledTopic(s, options...)
			topic.sendOrders(10, 20)
			endsAt(cluster, topic, 4, 1)
			s.ingest(9, 1, topic.url, "--accept-gap")
			s.holdsOrders(20, false)
		})
	}
}

func TestWithoutEpochsAPartitionThatStaysShortIsALoss(t *testing.T) {
	s := newFixture(t)
	cluster, topic := controlledTopic(s, kfake.MaxVersions(kversion.V2_0_0()))
	endsAt(cluster, topic, 8, 2)
	for range 2 { // it is not forgotten when the partition has grown again
		s.fails(1, "the broker has lost the offsets 8 to 9", "ingest", topic.url)
		topic.send(order(1))
	}
	s.ingest(4, 0, topic.url, "--accept-gap")
	s.ingest(0, 0, topic.url)
}

func TestALogThatWasTruncatedAndGrewAgainIsALoss(t *testing.T) {
	s := newFixture(t)
	cluster, topic := controlledTopic(s)
	s.must(cluster.MoveTopicPartition(topic.name, 0, 0)) // a clean election loses nothing
	topic.sendOrders(10, 20)
	s.ingest(9, 1, topic.url)
	s.must(cluster.MoveTopicPartition(topic.name, 0, 0))
	topic.sendOrders(20, 30)
	cluster.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.OffsetForLeaderEpochRequest)
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		end := kmsg.OffsetForLeaderEpochResponseTopicPartition{LeaderEpoch: request.Topics[0].Partitions[0].LeaderEpoch, EndOffset: 17}
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic.name, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{end}}}
		return response, nil, true
	})
	s.fails(1, "the broker has lost the offsets 17 to 19", "ingest", topic.url)
	s.ingest(12, 1, topic.url, "--accept-gap")
}

func TestAFetchThatIsOverItsQuotaIsNoError(t *testing.T) {
	s := newFixture(t)
	cluster, topic := controlledTopic(s)
	topic.sendOrders(10, 20)
	var throttled atomic.Int32
	cluster.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := r.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 20
		return response, nil, throttled.Add(1) <= 5
	})
	p := s.start("ingest", topic.url, "--retry-for", "0s", "--start", "earliest")
	if s.exits(p, 0); strings.Contains(p.said.String(), "retrying") || strings.Count(p.said.String(), "--start is ignored") != 1 {
		t.Errorf("it said %s", &p.said)
	}
	s.holdsOrders(20, false)
}

func TestATopicThatGainsAnIDStaysTheSameTopic(t *testing.T) {
	s, cluster := newFixture(t), fakeCluster(t, kfake.NumBrokers(1))
	topic := connect(t, cluster.ListenAddrs()[0]).topic(1)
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
		topic.sendOrders(10*step, 10*step+10)
		isOld.Store(old)
		s.ingest(9, 1, topic.url)
		isOld.Store(false)
	}
	s.holdsOrders(40, false)
	s.run(0, "audit", topic.url, "--deep")
	s.must(cluster.DeleteTopic(topic.name))
	topic.create()
	topic.sendOrders(40, 90)
	s.ingest(45, 5, topic.url)
}
