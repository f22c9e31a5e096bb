package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/round/progress"
)

const (
	// A fetch is compressed, and is in memory whole. A broker sends a larger record all the same.
	fetchBytes, partitionFetchBytes = 4 << 20, 1 << 20
	// longestWait keeps a unit in hand while a leader moves. After that long without a record it is given up, and planned again.
	longestWait = 5 * time.Second
)

// fetchAll fetches until each cursor is at its end, and waits short outages out.
func (fn *readFn) fetchAll(ctx context.Context, identity string, cursors []*cursor) error {
	position := func() (sum int64) {
		for _, c := range cursors {
			sum += c.next
		}
		return sum
	}
	backoff := fault.Backoff{RetryFor: longestWait}
	for {
		before := position()
		err := fn.readParts(ctx, identity, cursors)
		if err == nil || errors.Is(err, errStale) {
			return err
		}
		if position() > before {
			backoff.Reset()
		}
		if err := backoff.Wait(ctx, fn.Options.Topic.wrap(err)); err != nil {
			return err
		}
	}
}

// readParts fetches until each cursor is at its end. After an error it can be called again.
func (fn *readFn) readParts(ctx context.Context, identity string, cursors []*cursor) error {
	client, err := fn.Options.Topic.client()
	if err != nil || progress.From(ctx).Stopping() {
		return err
	}
	l, err := fn.Options.Topic.describe(ctx, client)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && !l.mayBe(identity) {
		return errStale
	} else if err != nil {
		return err
	}
	for _, c := range cursors {
		if c.next < c.End && c.Copy == "" {
			if err := fn.Options.Topic.checkPart(ctx, client, l, &c.part); err != nil {
				return err
			}
		}
	}
	for !progress.From(ctx).Stopping() {
		byLeader := map[int32]map[int32]*cursor{}
		for _, c := range cursors {
			if c.next >= c.End || c.Copy != "" {
				continue
			}
			if int(c.Partition) >= len(l.partitions) || l.partitions[c.Partition].Leader < 0 {
				return fmt.Errorf("partition %d has no leader", c.Partition)
			}
			leader := l.partitions[c.Partition].Leader
			if byLeader[leader] == nil {
				byLeader[leader] = map[int32]*cursor{}
			}
			if byLeader[leader][c.Partition] == nil { // a request names a partition once
				byLeader[leader][c.Partition] = c
			}
		}
		if len(byLeader) == 0 {
			break
		}
		for leader, wanted := range byLeader {
			if err := fn.fetch(ctx, client.Broker(int(leader)), l, wanted); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetch reads once from one leader.
func (fn *readFn) fetch(ctx context.Context, leader *kgo.Broker, l layout, wanted map[int32]*cursor) error {
	request, topic := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopic()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = 500, 1, fetchBytes, 1
	topic.Topic, topic.TopicID = fn.Options.Topic.Name, l.id
	for _, c := range wanted {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = c.Partition, c.next, partitionFetchBytes
		partition.CurrentLeaderEpoch = l.partitions[c.Partition].LeaderEpoch
		topic.Partitions = append(topic.Partitions, partition)
	}
	request.Topics = append(request.Topics, topic)
	asking, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	response, err := request.RequestWith(asking, leader)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return err
	}
	hasMoved := false
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if c := wanted[topic.Partitions[i].Partition]; c != nil {
				before := c.next
				if err := fn.take(ctx, c, &topic.Partitions[i]); err != nil {
					return err
				}
				hasMoved = hasMoved || c.next > before
			}
		}
	}
	if !hasMoved && response.ThrottleMillis <= 0 { // a fetch that is over a quota comes back empty
		return errors.New("the leader sent nothing of offsets that it had listed")
	}
	return awaitQuota(ctx, time.Duration(response.ThrottleMillis)*time.Millisecond)
}

// take adds a partition's records, and moves its cursor past them, and past markers, aborted and compacted records.
func (fn *readFn) take(ctx context.Context, c *cursor, raw *kmsg.FetchResponseTopicPartition) error {
	options := kgo.ProcessFetchPartitionOpts{
		Offset: c.next, IsolationLevel: kgo.ReadCommitted(), Topic: fn.Options.Topic.Name, Partition: c.Partition,
		Pools: []kgo.Pool{&fn.arena},
	}
	if fn.decompressor == nil {
		fn.decompressor = kgo.DefaultDecompressor(&fn.arena)
	}
	defer fn.resetArena()
	fetched, next := kgo.ProcessFetchPartition(options, raw, fn.decompressor, nil)
	if errors.Is(fetched.Err, kerr.OffsetOutOfRange) || errors.Is(fetched.Err, kerr.UnknownTopicID) {
		return errStale
	} else if fetched.Err != nil {
		return fmt.Errorf("partition %d: %w", c.Partition, fetched.Err)
	}
	before, records := c.next, 0
	defer func() { progress.From(ctx).Advance(c.next-before, records) }()
	for _, r := range fetched.Records {
		if r.Offset >= c.End {
			break
		}
		if err := fn.add(c, r); err != nil {
			return err
		}
		c.next, c.epochs, records = r.Offset+1, noteEpoch(c.epochs, r), records+1
	}
	c.next = max(c.next, min(next, c.End))
	return nil
}

// resetArena first copies the keys and headers that the batch in hand has in it.
func (fn *readFn) resetArena() {
	for ; fn.ownDetails < len(fn.out.Details); fn.ownDetails++ {
		meta := &fn.out.Details[fn.ownDetails].Meta
		*meta = meta.Clone()
	}
	fn.arena.reset()
}

// awaitQuota waits as long as a broker has asked, unless the run is told to stop.
func awaitQuota(ctx context.Context, throttle time.Duration) error {
	const step = 100 * time.Millisecond
	for until := time.Now().Add(throttle); time.Now().Before(until) && !progress.From(ctx).Stopping(); {
		select {
		case <-time.After(min(step, time.Until(until))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
