package ingest

import (
	"encoding/json"
	"math"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/sdf"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/rtrackers/offsetrange"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
)

func init() {
	register.DoFn4x2[*sdf.ManualWatermarkEstimator, *sdf.LockRTracker, []byte, func(beam.EventTime, batch.Unit), sdf.ProcessContinuation, error](&planFn{})
	register.Emitter2[beam.EventTime, batch.Unit]()
}

const (
	// roundWindow only keeps rounds apart. The watermark passes a round's window
	// at once, so it is committed as soon as all its receipts are in.
	roundWindow = 10 * time.Millisecond
	// pollEvery is how often the planner looks for units to emit, and for mail.
	pollEvery = 200 * time.Millisecond
)

// planFn is the unbounded source of a streaming job. Its restriction counts
// ticks, and holds nothing that matters: after any restart it plans from the
// ledger, and the commit drops what was emitted twice.
type planFn struct {
	// Spec is a streamingSpec, as JSON.
	Spec string
}

func (*planFn) CreateInitialRestriction([]byte) offsetrange.Restriction {
	return offsetrange.Restriction{End: math.MaxInt64}
}

func (*planFn) SplitRestriction(_ []byte, r offsetrange.Restriction) []offsetrange.Restriction {
	return []offsetrange.Restriction{r}
}

func (*planFn) RestrictionSize([]byte, offsetrange.Restriction) float64 { return 1 }

func (*planFn) CreateTracker(r offsetrange.Restriction) *sdf.LockRTracker {
	return sdf.NewLockRTracker(round.Endless{Tracker: offsetrange.NewTracker(r)})
}

// TruncateRestriction lets Dataflow drain the job.
func (*planFn) TruncateRestriction(*sdf.LockRTracker, []byte) offsetrange.Restriction {
	return offsetrange.Restriction{}
}

func (*planFn) InitialWatermarkEstimatorState(beam.EventTime, offsetrange.Restriction, []byte) int64 {
	return 0
}

func (*planFn) CreateWatermarkEstimator(millis int64) *sdf.ManualWatermarkEstimator {
	return &sdf.ManualWatermarkEstimator{State: time.UnixMilli(millis)}
}

func (*planFn) WatermarkEstimatorState(watermark *sdf.ManualWatermarkEstimator) int64 {
	return watermark.State.UnixMilli()
}

func (fn *planFn) ProcessElement(
	watermark *sdf.ManualWatermarkEstimator, tracker *sdf.LockRTracker, _ []byte, emit func(beam.EventTime, batch.Unit),
) (sdf.ProcessContinuation, error) {
	if !tracker.TryClaim(tracker.GetRestriction().(offsetrange.Restriction).Start) {
		return sdf.StopProcessing(), tracker.GetError()
	}
	var spec streamingSpec
	if err := json.Unmarshal([]byte(fn.Spec), &spec); err != nil {
		return sdf.StopProcessing(), err
	}
	planner := hostedFor(spec)
	var next *handover
	select {
	case next = <-planner.rounds:
	case <-time.After(pollEvery):
	case <-planner.done:
		tracker.TryClaim(int64(math.MaxInt64))
		if planner.err != nil {
			planner.retire()
		}
		return sdf.StopProcessing(), planner.err
	}
	start := time.UnixMilli(max(time.Now().UnixMilli(), watermark.State.UnixMilli())).Truncate(roundWindow)
	if next != nil {
		next.reports <- spec.Mailbox.Open(round.OfWindow(mtime.FromTime(start.Add(roundWindow - time.Millisecond))))
		for _, u := range next.units {
			emit(mtime.FromTime(start), u)
		}
	}
	watermark.UpdateWatermark(start.Add(roundWindow))
	return sdf.ResumeProcessingIn(time.Millisecond), nil
}
