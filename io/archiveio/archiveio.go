// Package archiveio reads the archive, which has the records of HTTP, Pub/Sub, pipes and the library.
package archiveio

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readFn{})
	register.Emitter1[batch.Records]()
}

// Read turns a PCollection of the archive's units into one of batch.Records.
func Read(s beam.Scope, limit framing.SizeLimit, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadArchive"), &readFn{Reader: archive.Reader{Limit: limit}}, units)
}

type readFn struct{ Reader archive.Reader }

func (fn *readFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.Reader.Read(ctx, u, emit)
}

// Open returns the source of an archive's segments. Own names the writers that this run seals. With onlyOwn, it leaves all others.
func Open(a archive.Archive, own []string, onlyOwn bool, o source.Options) source.Source {
	planner := &archive.Planner{
		Archive: a, Own: own, OnlyOwn: onlyOwn, Once: o.Spec.IsDryRun(), AcceptLosses: o.AcceptGaps, AtOnce: o.AtOnce,
	}
	return segments{planner, o.Limit()}
}

// Reread returns the reader of the segments that another ledger has.
func Reread(a archive.Archive, of *ledger.State, o source.Options) source.Reader {
	return segments{&archive.Planner{Archive: a, Of: of, Once: o.PlansOnce()}, o.RereadLimit()}
}

type segments struct {
	*archive.Planner
	limit framing.SizeLimit
}

func (a segments) Plan(ctx context.Context, landed *ledger.State) (source.Plan, error) {
	units, unreadable, err := a.Planner.Plan(ctx, landed)
	isAll := a.HasPlannedAll()
	return source.Plan{Units: units, Errors: unreadable, HasMore: a.HasMore(), HasLanded: func(*ledger.State) bool { return isAll }}, err
}

func (a segments) Read(s beam.Scope, units beam.PCollection) beam.PCollection {
	return Read(s, a.limit, units)
}

func (a segments) Done(_ context.Context, _ *ledger.State, report batch.Report) {
	for _, unreadable := range report.SourceErrors {
		a.Refuse(unreadable)
	}
	if report.Dropped > 0 {
		a.Forget()
	}
}
