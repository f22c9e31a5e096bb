package transforms

import (
	"cmp"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

func init() {
	register.DoFn1x1[batch.Records, batch.Records](&recallFn{})
}

// Recall gives each of a PCollection of batch.Records the past that a store has when a run first asks.
// They may have been read with a higher limit of size, for a repair's sake; the others are held to limit here.
func Recall(s beam.Scope, store outcomes.Store, run string, limit framing.SizeLimit, records beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Recall"), &recallFn{Store: store, Run: run, Limit: limit}, records)
}

type recallFn struct {
	Store outcomes.Store
	Run   string
	Limit framing.SizeLimit
}

// load lets the DoFns of a process share one copy.
func (fn *recallFn) load() (*outcomes.Set, error) {
	return resources.Shared(fn.Run, "outcomes", func() (*outcomes.Set, error) {
		loaded, err := fn.Store.Load()
		if err == nil {
			loaded.Sort()
		}
		return loaded, err
	}, nil)
}

func (fn *recallFn) ProcessElement(records batch.Records) batch.Records {
	p, err := fn.load()
	if err == nil {
		p.Recall(&records)
		err = fn.spill(&records)
	}
	records.Abort = cmp.Or(records.Abort, fault.From(err))
	return records
}

func (fn *recallFn) spill(b *batch.Records) error {
	for i, r := range b.Items {
		if int(r.End-r.Start) <= fn.Limit.MaxRecordBytes {
			continue
		}
		detail := cmp.Or(b.DetailOf(r), &batch.Detail{})
		if detail.Past != nil {
			continue
		}
		spill, err := fn.Limit.Spill()
		if err == nil {
			detail.Oversize, err = spill.Record(b.Payload(r), fn.Limit.MaxRecordBytes)
		}
		if err != nil {
			return err
		}
		b.Items, b.Details = slices.Clone(b.Items), append(slices.Clip(b.Details), *detail)
		b.Items[i].End, b.Items[i].Detail = r.Start, int32(len(b.Details))
	}
	return nil
}
