package kafkaio

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// layout is a topic as the brokers have it now.
type layout struct {
	id [16]byte
	// topicID is id as text. It is empty on brokers before 2.8, which have none.
	topicID, cluster string
	partitions       []kmsg.MetadataResponseTopicPartition // by number
}

// leaderEpoch returns noEpoch if the brokers give none.
func (l layout) leaderEpoch(partition int32) int32 {
	if int(partition) >= len(l.partitions) {
		return noEpoch
	}
	return l.partitions[partition].LeaderEpoch
}

// describe asks the brokers, past the client's cache.
func (t Topic) describe(ctx context.Context, client *kgo.Client) (layout, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, topic := kmsg.NewPtrMetadataRequest(), kmsg.NewMetadataRequestTopic()
	topic.Topic = &t.Name
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return layout{}, err
	}
	if len(response.Topics) != 1 {
		return layout{}, errors.New("the broker did not describe the topic")
	}
	found := response.Topics[0]
	l := layout{id: found.TopicID, cluster: *cmp.Or(response.ClusterID, new("")), partitions: found.Partitions}
	if found.TopicID != [16]byte{} {
		l.topicID = base64.RawURLEncoding.EncodeToString(found.TopicID[:])
	}
	slices.SortFunc(l.partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	return l, kerr.ErrorForCode(found.ErrorCode)
}

// The times that stand for a partition's ends in a request for offsets.
// The high watermark is sluice's own: it is the latest, with open transactions.
const earliest, latest, highWatermark = -2, -1, -100

// offsets returns each partition's first offset at or after a time in
// milliseconds, or -1. Its latest is the last stable one. A partition whose
// leader does not answer is left out, so that the others can go on.
func (t Topic) offsets(ctx context.Context, client *kgo.Client, l layout, at int64) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, topic := kmsg.NewPtrListOffsetsRequest(), kmsg.NewListOffsetsRequestTopic()
	request.IsolationLevel, topic.Topic = 1, t.Name
	if at == highWatermark {
		request.IsolationLevel, at = 0, latest
	}
	for _, p := range l.partitions {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = p.Partition, at
		partition.CurrentLeaderEpoch = p.LeaderEpoch // a leader that was deposed refuses to answer
		topic.Partitions = append(topic.Partitions, partition)
	}
	request.Topics = append(request.Topics, topic)
	found := map[int32]int64{}
	var problem error
	for _, shard := range client.RequestSharded(ctx, request) {
		if shard.Err != nil {
			problem = shard.Err
			continue
		}
		for _, topic := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range topic.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					problem = fmt.Errorf("partition %d: %w", p.Partition, err)
				} else {
					found[p.Partition] = p.Offset
				}
			}
		}
	}
	return found, problem
}
