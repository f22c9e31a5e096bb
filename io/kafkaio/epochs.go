package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/stream/ledger"
)

// Each leader of a partition has an epoch, which is stamped on the records that it writes. A log was
// truncated if an epoch now ends before an offset that was read in it, however far the log has grown since.

const (
	noEpoch = -1
	// unknownOffset is the answer of a broker that cannot say where an epoch ends.
	unknownOffset = -1
	// secondLook is the pause before a short partition is asked for again, where no epoch can prove the loss.
	secondLook = time.Second
)

// endOfEpoch asks a partition's leader for the latest epoch of its log that is not after a given one, and where that ends.
func (t Topic) endOfEpoch(ctx context.Context, client *kgo.Client, l layout, partition, epoch int32) (found int32, end int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, topic := kmsg.NewPtrOffsetForLeaderEpochRequest(), kmsg.NewOffsetForLeaderEpochRequestTopic()
	asked := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	asked.Partition, asked.LeaderEpoch, asked.CurrentLeaderEpoch = partition, epoch, l.leaderEpoch(partition)
	topic.Topic, topic.Partitions = t.Name, append(topic.Partitions, asked)
	request.ReplicaID, request.Topics = -1, append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client.Broker(int(l.partitions[partition].Leader)))
	if err != nil {
		return 0, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return noEpoch, unknownOffset, nil
	}
	answer := response.Topics[0].Partitions[0]
	switch err := kerr.ErrorForCode(answer.ErrorCode); {
	case err == nil:
		return answer.LeaderEpoch, answer.EndOffset, nil
	case kerr.IsRetriable(err) || errors.Is(err, kerr.FencedLeaderEpoch):
		return 0, 0, fmt.Errorf("partition %d: %w", partition, err)
	default:
		return noEpoch, unknownOffset, nil
	}
}

// intactUpTo returns the offset up to which a partition still has what a track read. It is the track's end unless
// the log was truncated. An error says that the brokers' answers cannot be believed yet.
func (p *Planner) intactUpTo(ctx context.Context, client *kgo.Client, l layout, e extent, track *ledger.Track) (int64, error) {
	epochs, current, isShort := track.Partition.Epochs, l.leaderEpoch(e.partition), e.end < track.End()
	if len(epochs) == 0 || current == noEpoch {
		return p.confirmedEnd(ctx, client, e, track)
	}
	last := epochs[len(epochs)-1]
	switch {
	case current < last.Number && (l.topicID == "" || p.AcceptGaps): // the topic may have been made anew, or restored
		return p.confirmedEnd(ctx, client, e, track)
	case current < last.Number:
		return 0, fmt.Errorf("partition %d: the broker has the leader epoch %d, but %d was read; if the cluster was restored, give --accept-gap",
			e.partition, current, last.Number)
	case !isShort && (current == last.Number || p.checkedEpochs[track.Key] == current):
		return track.End(), nil
	}
	found, end, err := p.Topic.endOfEpoch(ctx, client, l, e.partition, last.Number)
	if err != nil {
		return 0, err
	}
	if end == unknownOffset {
		return p.confirmedEnd(ctx, client, e, track)
	}
	if i := slices.IndexFunc(epochs, func(read ledger.Epoch) bool { return read.Number > found }); i >= 0 {
		end = min(end, epochs[i].Start) // the log has nothing of these epochs
	}
	switch {
	case end < track.End() && (end < last.End || isShort):
		return end, nil
	case isShort:
		return 0, fmt.Errorf("partition %d: its leader has not yet caught up with the offset %d, which was read", e.partition, track.End())
	}
	p.checkedEpochs[track.Key] = current
	return track.End(), nil
}

// confirmedEnd is intactUpTo without epochs. A loss is recorded for good, so one short answer is not enough.
func (p *Planner) confirmedEnd(ctx context.Context, client *kgo.Client, e extent, track *ledger.Track) (int64, error) {
	if e.end >= track.End() {
		return track.End(), nil
	}
	select {
	case <-time.After(secondLook):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	_, extents, err := p.survey(ctx, client)
	if i := slices.IndexFunc(extents, func(again extent) bool {
		return again.partition == e.partition
	}); i >= 0 && extents[i].end < track.End() {
		return e.end, nil
	}
	return 0, errors.Join(fmt.Errorf("partition %d: its leader gave an end before the offset %d, which was read",
		e.partition, track.End()), err)
}

// checkPart returns errStale if a new leader lacks offsets that a part was planned with.
func (t Topic) checkPart(ctx context.Context, client *kgo.Client, l layout, p *part) error {
	current := l.leaderEpoch(p.Partition)
	if p.Epoch == nil || *p.Epoch == noEpoch || current == noEpoch || current == *p.Epoch {
		return nil
	}
	if current < *p.Epoch {
		return fmt.Errorf("partition %d: the broker has not yet heard of its leader", p.Partition)
	}
	_, end, err := t.endOfEpoch(ctx, client, l, p.Partition, *p.Epoch)
	if err == nil && end != unknownOffset && end < p.End {
		return errStale
	}
	return err
}

// noteEpoch records that a record was read.
func noteEpoch(epochs []ledger.Epoch, r *kgo.Record) []ledger.Epoch {
	if last := len(epochs) - 1; last >= 0 && epochs[last].Number == r.LeaderEpoch {
		epochs[last].End = r.Offset + 1
	} else if r.LeaderEpoch >= 0 {
		epochs = append(epochs, ledger.Epoch{Number: r.LeaderEpoch, Start: r.Offset, End: r.Offset + 1})
	}
	return epochs
}
