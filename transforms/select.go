package transforms

import (
	"cmp"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

func init() {
	register.DoFn1x1[batch.Records, batch.Records](&selectFn{})
}

// Select leaves each of a PCollection of batch.Records with the records of the outcomes.Selection that is saved at a URI.
func Select(s beam.Scope, spec stream.Spec, uri string, records beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Select"), &selectFn{Spec: spec, URI: uri}, records)
}

type selectFn struct {
	Spec stream.Spec
	URI  string
}

func (fn *selectFn) ProcessElement(records batch.Records) batch.Records {
	selection, err := resources.Shared(fn.Spec.Run, fn.URI, func() (*outcomes.Selection, error) {
		storage, err := fn.Spec.Lake.StorageAt(fn.URI)
		if err != nil {
			return nil, err
		}
		return outcomes.LoadSelection(storage, fn.URI)
	}, nil)
	if err == nil {
		selection.Apply(&records)
	}
	records.Abort = cmp.Or(records.Abort, fault.From(err))
	return records
}
