package kafkaio

import (
	"context"
	"encoding/json"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Stretch is offsets of one partition, for a pipeline whose runner keeps the positions, and no ledger.
type Stretch struct {
	Identity   string
	Partition  int32
	Start, End int64
}

// Stretches returns what each partition has now, from a start on.
func (t Topic) Stretches(ctx context.Context, start source.Start) (all []Stretch, err error) {
	client, err := t.client()
	if err != nil {
		return nil, err
	}
	p := &Planner{Topic: t, Start: start}
	l, extents, err := p.survey(ctx, client)
	if err != nil {
		return nil, t.wrap(err)
	}
	begin, err := p.firstOffsets(ctx, client, l, extents)
	for _, e := range extents {
		all = append(all, Stretch{l.identity(), e.partition, begin[e.partition], e.end})
	}
	return all, t.wrap(err)
}

// Latest returns where a stretch's partition ends now.
func (t Topic) Latest(ctx context.Context, s Stretch) (int64, error) {
	client, err := t.client()
	if err != nil {
		return 0, err
	}
	ends, err := t.offsets(ctx, client,
		layout{partitions: []kmsg.MetadataResponseTopicPartition{{Partition: s.Partition, LeaderEpoch: noEpoch}}}, latest)
	return ends[s.Partition], t.wrap(err)
}

// Fetch hands visit the committed records of a stretch, in order.
func (t Topic) Fetch(ctx context.Context, s Stretch, visit func(*batch.Records)) error {
	encoded, err := json.Marshal(spec{
		Identity: s.Identity, Parts: []part{{Partition: s.Partition, Key: t.uri(s.Partition), Start: s.Start, End: s.End}},
	})
	if err != nil {
		return err
	}
	var claim ledger.Claim
	reader := readFn{Options: Options{Topic: t, Limit: framing.SizeLimit{MaxRecordBytes: math.MaxInt32}}}
	reader.ProcessElement(ctx, batch.Unit{Spec: encoded}, func(b batch.Records) {
		visit(&b)
		if b.Last() {
			err = json.Unmarshal(b.Claim, &claim)
		}
	})
	if claim.Stale {
		return fault.Permanentf("%s was made anew, or has deleted offsets from %d on before they were read", t.uri(s.Partition), s.Start)
	} else if claim.Error != nil {
		return claim.Error
	}
	return err
}
