package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Reader reads a Planner's units. It reuses its memory from unit to unit.
type Reader struct {
	Limit framing.SizeLimit

	out batch.Records
}

// Read emits the batches of a unit. An error goes into the last batch's claim.
func (r *Reader) Read(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	r.out.Next()
	r.out.Stamp, ctx = batch.Stamp{Attempt: rand.Text()}, progress.Reading(ctx, u)
	var planned spec
	err := json.Unmarshal(u.Spec, &planned)
	claim := ledger.Claim{Known: planned.Known}
	for _, s := range planned.Segments {
		if err != nil || progress.From(ctx).IsSpent() {
			break
		}
		err = r.readSegment(ctx, s, len(claim.Ranges), emit)
		err = s.addTo(&claim, err)
	}
	claim.Ranges = append(claim.Ranges, planned.Accepted...)
	claim.Error = fault.From(err)
	r.out.Claim = claim.Encode()
	emit(r.out)
}

// addTo puts a segment into a claim, with how its reading ended. It returns an error that is not the segment's own.
func (s Segment) addTo(claim *ledger.Claim, outcome error) error {
	claim.Ranges = append(claim.Ranges, s.asRange())
	switch {
	case isDamage(outcome) && s.IfDamaged != nil:
		claim.Ranges[len(claim.Ranges)-1].Losses = []ledger.Loss{*s.IfDamaged}
	case errors.As(outcome, new(*framing.Unreadable)):
		claim.SourceErrors = append(claim.SourceErrors,
			batch.SourceError{Source: s.URI, Message: outcome.Error(), IsLoss: isDamage(outcome)})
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

func (r *Reader) readSegment(ctx context.Context, s Segment, rangeIndex int, emit func(batch.Records)) error {
	storage, err := r.Limit.Lake.StorageAt(s.URI)
	if err != nil {
		return err
	}
	spill, err := r.Limit.Spill()
	if err != nil {
		return err
	}
	place, counted := 0, 0
	err = each(storage, s.URI, func(source string, one *batch.Records) (err error) {
		record := one.Items[0]
		payload, detail := one.Payload(record), one.DetailOf(record)
		if len(s.Duplicates) > 0 && s.Duplicates[0] == place {
			payload, detail, s.Duplicates = nil, &batch.Detail{Skip: true, IsDuplicate: true}, s.Duplicates[1:]
		} else if payload, detail, err = r.fit(storage, spill, payload, detail); err != nil {
			return err
		}
		r.out.Add(payload, batch.Origin{URI: source, Key: sourceKey(s.Key, source), Range: rangeIndex}, record.Offset, detail)
		place++
		if r.out.IsFull() {
			progress.From(ctx).Advance(0, place-counted)
			emit(r.out)
			r.out.Next()
			counted = place
		}
		return nil
	})
	progress.From(ctx).Advance(s.Size, place-counted)
	return err
}

// fit goes by the limit that the contract has now, which need not be the receiver's.
func (r *Reader) fit(
	storage lake.Storage, spill framing.Spill, payload []byte, detail *batch.Detail,
) (_ []byte, _ *batch.Detail, err error) {
	if detail != nil && detail.Oversize != nil && detail.Oversize.Ref != "" {
		if size, err := lake.Size(storage, detail.Oversize.Ref); err == nil && size <= int64(r.Limit.MaxRecordBytes) {
			payload, err = lake.ReadFile(storage, detail.Oversize.Ref)
			detail.Oversize = nil
			return payload, detail, err
		}
	}
	if len(payload) <= r.Limit.MaxRecordBytes {
		return payload, detail, nil
	}
	detail = cmp.Or(detail, &batch.Detail{})
	detail.Oversize, err = spill.Record(payload, r.Limit.MaxRecordBytes)
	return nil, detail, err
}
