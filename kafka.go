package sluice

import (
	"context"
	"math"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/sdf"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/rtrackers/offsetrange"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/io/kafkaio"
)

func init() {
	beam.RegisterType(reflect.TypeFor[kafkaio.Stretch]())
	register.DoFn3x1[context.Context, []byte, func(kafkaio.Stretch), error](&listPartitionsFn{})
	register.DoFn4x1[context.Context, *sdf.LockRTracker, kafkaio.Stretch, func(Message), error](&readPartitionFn{})
	register.DoFn4x2[context.Context, *sdf.LockRTracker, kafkaio.Stretch, func(beam.EventTime, Message), sdf.ProcessContinuation, error](
		&followPartitionFn{})
	register.Emitter1[kafkaio.Stretch]()
	register.Emitter1[Message]()
	register.Emitter2[beam.EventTime, Message]()
}

// KafkaOptions says how ReadKafka reads. The zero value takes all that a topic has.
type KafkaOptions struct {
	// Follow keeps reading, as an unbounded source, the partitions that there are at its start.
	// Elements then have the time at which they were read, so none is ever late.
	Follow bool
	// Latest begins at the end. Since begins at the first record that is not older.
	Latest bool
	Since  time.Time
	// Config is the path of a properties file with TLS and SASL settings, which workers must have too.
	// They also read SLUICE_KAFKA_* from their environment.
	Config string
}

// ReadKafka returns a PCollection of Message with the committed records of
// kafka://HOST:PORT/TOPIC. The runner keeps the positions, so a new job begins
// anew. Offsets that are deleted before they are read fail the job. It panics on a bad URL or setting.
func ReadKafka(s beam.Scope, url string, options KafkaOptions) beam.PCollection {
	topic, err := kafkaio.ParseURL(url, options.Config, stream.NewRun())
	if err != nil {
		panic(err)
	}
	if contract.IsGlob(topic.Name) {
		panic("sluice: ReadKafka takes one topic, and no glob")
	}
	s = s.Scope("sluice.ReadKafka")
	list := &listPartitionsFn{Topic: topic, Latest: options.Latest}
	if !options.Since.IsZero() {
		list.Since = options.Since.UnixMilli()
	}
	stretches := beam.ParDo(s, list, beam.Impulse(s))
	if options.Follow {
		return beam.ParDo(s, &followPartitionFn{Topic: topic}, stretches)
	}
	return beam.ParDo(s, &readPartitionFn{Topic: topic}, stretches)
}

type listPartitionsFn struct {
	Topic  kafkaio.Topic
	Latest bool
	Since  int64
}

func (fn *listPartitionsFn) ProcessElement(ctx context.Context, _ []byte, emit func(kafkaio.Stretch)) error {
	start := source.Start{Latest: fn.Latest}
	if fn.Since != 0 {
		start.Time = time.UnixMilli(fn.Since)
	}
	return fault.Retry(ctx, retryFor, func() error {
		stretches, err := fn.Topic.Stretches(ctx, start)
		for i := 0; i < len(stretches) && err == nil; i++ {
			emit(stretches[i])
		}
		return err
	})
}

// offsetsAtOnce bounds what is fetched in vain once the runner has split a restriction.
const offsetsAtOnce = 100_000

// claim emits the records of a stretch for as long as the tracker allows, and reports whether that was all.
func claim(
	ctx context.Context, topic kafkaio.Topic, s kafkaio.Stretch, tracker *sdf.LockRTracker, emit func(Message),
) (hasAll bool, err error) {
	hasAll = true
	err = fault.Retry(ctx, retryFor, func() error {
		return topic.Fetch(ctx, s, func(b *batch.Records) {
			for _, r := range b.Items {
				if hasAll = hasAll && tracker.TryClaim(r.Offset); hasAll {
					emit(messageAt(b, r))
					s.Start = r.Offset + 1
				}
			}
		})
	})
	// A stretch may end with offsets that have no record, such as the marker of a transaction.
	return hasAll && err == nil && (s.Start == s.End || tracker.TryClaim(s.End-1)), err
}

type readPartitionFn struct{ Topic kafkaio.Topic }

func (*readPartitionFn) CreateInitialRestriction(s kafkaio.Stretch) offsetrange.Restriction {
	return offsetrange.Restriction{Start: s.Start, End: s.End}
}

func (*readPartitionFn) SplitRestriction(_ kafkaio.Stretch, r offsetrange.Restriction) []offsetrange.Restriction {
	return r.SizedSplits(10 * offsetsAtOnce)
}

func (*readPartitionFn) RestrictionSize(_ kafkaio.Stretch, r offsetrange.Restriction) float64 {
	return r.Size()
}

func (*readPartitionFn) CreateTracker(r offsetrange.Restriction) *sdf.LockRTracker {
	return sdf.NewLockRTracker(offsetrange.NewTracker(r))
}

func (fn *readPartitionFn) ProcessElement(ctx context.Context, tracker *sdf.LockRTracker, s kafkaio.Stretch, emit func(Message)) error {
	own := tracker.GetRestriction().(offsetrange.Restriction)
	for s.Start = own.Start; s.Start < own.End; s.Start = s.End {
		s.End = min(own.End, s.Start+offsetsAtOnce)
		if hasAll, err := claim(ctx, fn.Topic, s, tracker, emit); !hasAll {
			return err
		}
	}
	return nil
}

type followPartitionFn struct{ Topic kafkaio.Topic }

func (*followPartitionFn) CreateInitialRestriction(s kafkaio.Stretch) offsetrange.Restriction {
	return offsetrange.Restriction{Start: s.Start, End: math.MaxInt64}
}

func (*followPartitionFn) SplitRestriction(_ kafkaio.Stretch, r offsetrange.Restriction) []offsetrange.Restriction {
	return []offsetrange.Restriction{r}
}

func (*followPartitionFn) RestrictionSize(kafkaio.Stretch, offsetrange.Restriction) float64 { return 1 }

func (*followPartitionFn) CreateTracker(r offsetrange.Restriction) *sdf.LockRTracker {
	return sdf.NewLockRTracker(round.Endless{Tracker: offsetrange.NewTracker(r)})
}

// TruncateRestriction lets Dataflow drain the job.
func (*followPartitionFn) TruncateRestriction(*sdf.LockRTracker, kafkaio.Stretch) offsetrange.Restriction {
	return offsetrange.Restriction{}
}

func (*followPartitionFn) CreateWatermarkEstimator() *sdf.WallTimeWatermarkEstimator {
	return &sdf.WallTimeWatermarkEstimator{}
}

func (fn *followPartitionFn) ProcessElement(
	ctx context.Context, tracker *sdf.LockRTracker, s kafkaio.Stretch, emit func(beam.EventTime, Message),
) (sdf.ProcessContinuation, error) {
	own, latest := tracker.GetRestriction().(offsetrange.Restriction), int64(0)
	if own.Start >= own.End {
		return sdf.StopProcessing(), nil
	}
	err := fault.Retry(ctx, retryFor, func() (err error) {
		latest, err = fn.Topic.Latest(ctx, s)
		return err
	})
	if s.Start, s.End = own.Start, min(latest, own.Start+offsetsAtOnce); err != nil || s.Start >= s.End {
		return sdf.ResumeProcessingIn(time.Second / 2), err
	}
	if hasAll, err := claim(ctx, fn.Topic, s, tracker, func(m Message) { emit(mtime.Now(), m) }); !hasAll {
		return sdf.StopProcessing(), err
	}
	return sdf.ResumeProcessingIn(time.Millisecond), nil
}
