package icebergio

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readLettersFn{})
	register.Emitter1[batch.Records]()
}

// ReadDeadLetters turns the units of PlanReplay into a PCollection of batch.Records, with the payloads of the picked letters.
func ReadDeadLetters(
	s beam.Scope, spec stream.Spec, pick deadletter.Pick, purpose deadletter.Purpose, units beam.PCollection,
) beam.PCollection {
	return beam.ParDo(s.Scope("ReadDeadLetters"), &readLettersFn{Spec: spec, Pick: pick, Purpose: purpose}, units)
}

type readLettersFn struct {
	Spec    stream.Spec
	Pick    deadletter.Pick
	Purpose deadletter.Purpose

	reader deadletter.Reader
}

func (fn *readLettersFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.reader.Pick, fn.reader.Purpose, fn.reader.Run = fn.Pick, fn.Purpose, fn.Spec.Run
	fn.reader.Read(ctx, u, func() (deadletter.Table, error) { return stream.DeadLettersOf(ctx, fn.Spec) }, emit)
}
