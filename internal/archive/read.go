package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/schemas/batch"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readFn{})
	register.Emitter1[batch.Records]()
}

// Read turns a PCollection of a Planner's units into one of batch.Records.
func Read(s beam.Scope, limit framing.SizeLimit, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadArchive"), &readFn{Limit: limit}, units)
}

type readFn struct {
	Limit framing.SizeLimit

	out batch.Records
}

func (fn *readFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.out.Next()
	fn.out.Stamp, ctx = batch.Stamp{Attempt: rand.Text()}, live.Reading(ctx, u)
	var planned spec
	err := json.Unmarshal(u.Spec, &planned)
	claim := ledger.Claim{Known: planned.Known}
	for _, s := range planned.Segments {
		if err != nil || live.From(ctx).IsSpent() {
			break
		}
		err = fn.readSegment(ctx, s, len(claim.Ranges), emit)
		err = s.addTo(&claim, err)
	}
	claim.Ranges = append(claim.Ranges, planned.Accepted...)
	claim.Error = fault.From(err)
	fn.out.Claim = claim.Encode()
	emit(fn.out)
}

// addTo puts a segment into a claim, with how its reading ended. It returns an error that is not the segment's own.
func (s Segment) addTo(claim *ledger.Claim, outcome error) error {
	claim.Ranges = append(claim.Ranges, s.asRange())
	switch {
	case isDamage(outcome) && s.IfDamaged != nil:
		claim.Ranges[len(claim.Ranges)-1].Losses = []ledger.Loss{*s.IfDamaged}
	case errors.As(outcome, new(*framing.Unreadable)):
		claim.Troubles = append(claim.Troubles, batch.Trouble{Source: s.URI, Message: outcome.Error(), IsLoss: isDamage(outcome)})
	case errors.Is(outcome, fs.ErrNotExist): // a rival has landed it, and retention has taken it
		claim.Stale = true
	default:
		return outcome
	}
	return nil
}

// sourceKey is a record's in a segment. A message has the same in whichever segment it is.
func sourceKey(segmentKey, source string) string {
	if isRedelivered(source) {
		return source
	}
	return segmentKey
}

func (fn *readFn) readSegment(ctx context.Context, s Segment, rangeIndex int, emit func(batch.Records)) error {
	storage, err := fn.Limit.Lake.StorageAt(ctx, s.URI)
	if err != nil {
		return err
	}
	spill, err := fn.Limit.Spill(ctx)
	if err != nil {
		return err
	}
	place, counted := 0, 0
	err = each(storage, s.URI, func(source string, one *batch.Records) (err error) {
		record := one.Items[0]
		payload, detail := one.Payload(record), one.DetailOf(record)
		if len(s.Duplicates) > 0 && s.Duplicates[0] == place {
			payload, detail, s.Duplicates = nil, &batch.Detail{Skip: true, IsDuplicate: true}, s.Duplicates[1:]
		} else if payload, detail, err = fn.fit(storage, spill, payload, detail); err != nil {
			return err
		}
		fn.out.Add(payload, batch.Origin{URI: source, Key: sourceKey(s.Key, source), Range: rangeIndex}, record.Offset, detail)
		if place++; fn.out.IsFull() {
			live.From(ctx).Advance(0, place-counted)
			emit(fn.out)
			fn.out.Next()
			counted = place
		}
		return nil
	})
	live.From(ctx).Advance(s.Size, place-counted)
	return err
}

// fit goes by the limit that the contract has now, which need not be the receiver's.
func (fn *readFn) fit(storage lake.Storage, spill framing.Spill, payload []byte, detail *batch.Detail) (_ []byte, _ *batch.Detail, err error) {
	if detail != nil && detail.Oversize != nil && detail.Oversize.Ref != "" {
		if size, err := lake.Size(storage, detail.Oversize.Ref); err == nil && size <= int64(fn.Limit.MaxRecordBytes) {
			payload, err = lake.ReadFile(storage, detail.Oversize.Ref)
			detail.Oversize = nil
			return payload, detail, err
		}
	}
	if len(payload) <= fn.Limit.MaxRecordBytes {
		return payload, detail, nil
	}
	detail = cmp.Or(detail, &batch.Detail{})
	detail.Oversize, err = spill.Record(payload, fn.Limit.MaxRecordBytes)
	return nil, detail, err
}
