package kafkaio

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readFn{})
	register.Emitter1[batch.Records]()
}

const (
	// A fetch is compressed, and is in memory whole. A broker sends a larger record all the same.
	fetchBytes, partitionFetchBytes = 4 << 20, 1 << 20
	// longestWait keeps a unit in hand while a leader moves. After it the unit is given up, and planned again.
	longestWait = 5 * time.Second
)

// Options is what a reader needs to know of its stream.
type Options struct {
	Topic Topic
	Limit framing.SizeLimit
	// Copies is the URI of the archive's copies of topics. With Copy, what is read from the topic is added to them.
	Copies string
	Copy   bool
}

// Read turns a PCollection of a Planner's units into one of batch.Records.
func Read(s beam.Scope, options Options, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadKafka"), &readFn{Options: options}, units)
}

type readFn struct {
	Options Options

	out    batch.Records
	emit   func(batch.Records)
	spill  framing.Spill
	copies archive.Copies
}

// cursor is a part as far as it has been read.
type cursor struct {
	part
	origin batch.Origin
	next   int64
	draft  archive.Draft
}

// errStale says that the plan no longer holds: the topic was made anew, or retention has passed it.
var errStale = errors.New("the topic changed while it was read")

func (fn *readFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.out.Next()
	fn.out.Stamp, fn.emit = batch.Stamp{Attempt: rand.Text()}, emit
	var claim ledger.Claim
	var err error
	if claim.Ranges, err = fn.readUnit(live.Reading(ctx, u), u); errors.Is(err, errStale) {
		claim.Stale = true
	} else {
		claim.Error = fault.From(fault.StillOut(err))
	}
	fn.out.Claim = claim.Encode()
	emit(fn.out)
}

func (fn *readFn) readUnit(ctx context.Context, u batch.Unit) (ranges []ledger.Range, err error) {
	var s spec
	if err := json.Unmarshal(u.Spec, &s); err != nil {
		return nil, err
	}
	if fn.spill, err = fn.Options.Limit.Spill(ctx); err != nil {
		return nil, err
	}
	if fn.copies.Folder = fn.Options.Copies; fn.copies.Folder != "" {
		if fn.copies.Storage, err = fn.Options.Limit.Lake.StorageAt(ctx, fn.copies.Folder); err != nil {
			return nil, err
		}
	}
	topic, hasFetches := fn.Options.Topic, false
	cursors := make([]*cursor, len(s.Parts))
	for i, p := range s.Parts {
		uri, _, _ := strings.Cut(p.Key, "#")
		cursors[i] = &cursor{part: p, origin: batch.Origin{URI: uri, Key: p.Key, Range: i}, next: p.Start}
		if hasFetches = hasFetches || p.Copy == ""; p.Copy != "" && !live.From(ctx).Stopping() {
			if err := fn.readCopy(ctx, cursors[i]); err != nil {
				return nil, err
			}
		}
	}
	if hasFetches {
		var stale error
		err = fault.Retry(ctx, longestWait, func() error {
			err := fn.readParts(ctx, s.Identity, cursors)
			if errors.Is(err, errStale) {
				stale, err = err, nil
			}
			return topic.trouble(err)
		})
		err = errors.Join(err, stale)
	}
	for _, c := range cursors {
		ranges = append(ranges, ledger.Range{Key: c.Key, URI: c.origin.URI, Start: c.Start, End: c.next})
		if fn.Options.Copy && err == nil && c.Copy == "" && c.next > c.Start {
			err = fn.copies.Save(ranges[len(ranges)-1], &c.draft)
		}
	}
	return append(ranges, s.Notes...), err
}

// readParts fetches until each cursor is at its end. After an error it can be called again.
func (fn *readFn) readParts(ctx context.Context, identity string, cursors []*cursor) error {
	client, err := fn.Options.Topic.client()
	if err != nil {
		return err
	}
	l, err := fn.Options.Topic.describe(ctx, client)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && l.identity != identity {
		return errStale
	} else if err != nil {
		return err
	}
	for !live.From(ctx).Stopping() {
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

var decompressor = kgo.DefaultDecompressor()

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
	if !hasMoved {
		return errors.New("the leader sent nothing of offsets that it had listed")
	}
	return nil
}

// take adds a partition's records, and moves its cursor past them, and past markers, aborted and compacted records.
func (fn *readFn) take(ctx context.Context, c *cursor, raw *kmsg.FetchResponseTopicPartition) error {
	options := kgo.ProcessFetchPartitionOpts{Offset: c.next, IsolationLevel: kgo.ReadCommitted(), Topic: fn.Options.Topic.Name, Partition: c.Partition}
	fetched, next := kgo.ProcessFetchPartition(options, raw, decompressor, nil)
	if errors.Is(fetched.Err, kerr.OffsetOutOfRange) || errors.Is(fetched.Err, kerr.UnknownTopicID) {
		return errStale
	} else if fetched.Err != nil {
		return fmt.Errorf("partition %d: %w", c.Partition, fetched.Err)
	}
	before, records := c.next, 0
	defer func() { live.From(ctx).Advance(c.next-before, records) }()
	for _, r := range fetched.Records {
		if r.Offset >= c.End {
			break
		}
		if err := fn.add(c, r); err != nil {
			return err
		}
		c.next, records = r.Offset+1, records+1
	}
	c.next = max(c.next, min(next, c.End))
	return nil
}

func (fn *readFn) add(c *cursor, r *kgo.Record) error {
	value, detail := r.Value, batch.Detail{Meta: failure.Meta{HasKey: r.Key != nil, Key: r.Key}, Skip: r.Value == nil}
	if r.Timestamp.UnixMilli() >= 0 {
		detail.SourceTime = r.Timestamp
	}
	for _, h := range r.Headers {
		detail.Headers = append(detail.Headers, failure.Header{Key: h.Key, Value: h.Value, IsNull: h.Value == nil})
	}
	if fn.Options.Copy {
		c.draft.Add(value, r.Offset, &detail)
	}
	return fn.addRecord(c, value, r.Offset, &detail)
}

func (fn *readFn) readCopy(ctx context.Context, c *cursor) error {
	records := 0
	err := fn.copies.Read(c.Copy, c.Start, c.End, func(value []byte, offset int64, detail *batch.Detail) error {
		records++
		return fn.addRecord(c, value, offset, cmp.Or(detail, &batch.Detail{}))
	})
	if errors.As(err, new(*framing.Unreadable)) {
		return fault.Lastingf("cannot read %s: %w", c.Copy, err)
	} else if errors.Is(err, fs.ErrNotExist) {
		return errStale
	}
	live.From(ctx).Advance(c.End-c.Start, records)
	c.next = c.End
	return err
}

func (fn *readFn) addRecord(c *cursor, value []byte, offset int64, detail *batch.Detail) (err error) {
	if len(value) > fn.Options.Limit.MaxRecordBytes {
		if detail.Oversize, err = fn.spill.Record(value, fn.Options.Limit.MaxRecordBytes); err != nil {
			return err
		}
		value = nil
	}
	if fn.out.Add(value, c.origin, offset, detail); fn.out.IsFull() {
		fn.emit(fn.out)
		fn.out.Next()
	}
	return nil
}
