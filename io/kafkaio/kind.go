package kafkaio

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Kind returns the kind of source that a Kafka topic is.
func Kind() source.Kind {
	return source.Kind{
		Schemes: []string{"kafka"}, Usage: "kafka://HOST:PORT/TOPIC", IsLog: true,
		Check: check, Open: open, Reread: reread,
		Copies: func(o source.Options) (source.Reader, error) { return newRereader(Topic{}, nil, o, o.Limit()) },
	}
}

func topicsOf(names []string, o source.Options) (topics []Topic, err error) {
	for _, name := range names {
		topic, err := ParseURL(name, o.Spec.Properties, o.Spec.Run)
		if err != nil {
			return nil, err
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

func check(names []string, o source.Options) error {
	c := o.Contract
	if c.Format == contract.Avro && c.Registry == "" && len(c.Schemas) == 0 {
		return c.Errorf(1, "an Avro topic needs its schemas; add `registry: URL` or `schema: FILE`")
	}
	topics, err := topicsOf(names, o)
	for _, topic := range topics {
		if strings.HasSuffix(c.DeadLetterTopic, "/"+topic.Name) {
			return fault.Usagef(
				"%s is both a source and the dead-letter topic, so failures would go round for ever; give one another name", topic.Name)
		}
	}
	return err
}

// topicSource is the source of one topic. Lag and Archive have planners of their own, since a planner remembers its last plan.
type topicSource struct {
	*Planner
	looker *Planner
	copier Copier
	// copiedFrom is the entry of the ledger from which the copier has gone on.
	copiedFrom int64
}

func open(names []string, o source.Options) (sources []source.Source, err error) {
	topics, topicsErr := topicsOf(names, o)
	copies, err := o.Copies()
	for i, topic := range topics {
		if contract.IsGlob(topic.Name) {
			sources = append(sources,
				&globSource{pattern: topic, others: others(topics, i), options: o, copies: copies, topics: map[string]*topicSource{}})
		} else {
			sources = append(sources, newTopicSource(topic, copies, o))
		}
	}
	return sources, errors.Join(topicsErr, err)
}

func readingOf(topic Topic, copies archive.Copies, o source.Options) Options {
	return Options{Topic: topic, Limit: o.Limit(), Copies: copies.Folder, Copy: o.Contract.Archive && !o.Spec.IsDryRun()}
}

func newTopicSource(topic Topic, copies archive.Copies, o source.Options) *topicSource {
	reading := readingOf(topic, copies, o)
	return &topicSource{
		Planner: &Planner{
			Topic: topic, Stream: o.Contract.Name, Start: o.Start, AcceptGaps: o.AcceptGaps, Copies: copies, Reading: reading,
			Follow: o.Follow, DryRun: o.Spec.IsDryRun(), AtOnce: o.AtOnce, Workers: o.Workers,
			Overlaps: !o.Contract.JudgesByEarlier() && (!o.Follow || !o.Contract.BrakesOnBreach()),
		},
		looker: &Planner{Topic: topic, Start: o.Start, Copies: copies, Follow: true, DryRun: true},
		copier: Copier{Planner: Planner{Topic: topic, Start: o.Start, Copies: copies, Reading: reading, Follow: o.Follow}},
	}
}

func (t *topicSource) Read(s beam.Scope, units beam.PCollection) beam.PCollection {
	return read(s, t.Reading, units)
}

// Done gives the consumer group the ledger's offsets.
func (t *topicSource) Done(ctx context.Context, landed *ledger.State, report batch.Report) {
	t.commitTimes = [2]time.Duration{t.commitTimes[1], report.CommitTime}
	offsets := map[int32]int64{}
	for partition, key := range t.keys {
		if track := landed.Tracks[key]; track != nil && track.Spans[0].Start == 0 && !t.DryRun {
			offsets[partition] = track.Spans[0].End
		}
	}
	t.group.want(ctx, t.Topic, "sluice-"+t.Stream, offsets)
}

// Close waits until the consumer group has the last offsets.
func (t *topicSource) Close() error {
	t.group.telling.Wait()
	return nil
}

func (t *topicSource) Lag(ctx context.Context, landed *ledger.State) (batch.Lag, []batch.SourceError, error) {
	plan, err := t.looker.Plan(ctx, landed)
	return batch.Lag{
		Source: "kafka://" + t.Topic.Name, Amount: batch.Bytes(plan.Units) + t.looker.unstable, Unit: "offsets",
	}, plan.Errors, cmp.Or(err, t.looker.outage)
}

func (t *topicSource) Archive(ctx context.Context, landed *ledger.State) (records int64, lost []batch.SourceError, err error) {
	if landed != nil && landed.Last.Number != t.copiedFrom {
		copies, err := t.Copies.List("")
		if err != nil {
			return 0, nil, err
		}
		t.copier.Reached, t.copiedFrom = landed.Clone(), landed.Last.Number
		archive.AddCopies(t.copier.Reached, copies)
	}
	for hasMore := true; hasMore && err == nil; hasMore = t.copier.hasMore && !progress.From(ctx).Stopping() {
		n, more, copyErr := t.copier.Copy(ctx)
		records += n
		lost, err = append(lost, more...), copyErr
	}
	return records, lost, err
}

// reread has a reader for each named topic, and one for the copies of all others.
func reread(names []string, of *ledger.State, o source.Options) (readers []source.Reader, err error) {
	topics, err := topicsOf(names, o)
	if err != nil {
		return nil, err
	}
	var named []string
	for _, topic := range append(expand(topics, of, o.Contract), Topic{}) {
		reader, err := newRereader(topic, of, o, o.RereadLimit())
		if err != nil {
			return nil, err
		}
		reader.Named = named
		readers, named = append(readers, reader), append(named, topic.Name)
	}
	return readers, nil
}

func newRereader(topic Topic, of *ledger.State, o source.Options, limit framing.SizeLimit) (*Rereader, error) {
	copies, err := o.Copies()
	reading := Options{Topic: topic, Limit: limit, Copies: copies.Folder}
	return &Rereader{Topic: topic, Copies: copies, Of: of, Once: o.PlansOnce(), Reading: reading}, err
}
