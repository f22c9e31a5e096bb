package erase

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
)

// asJSON returns a record's text.
func (f *finder) asJSON(ctx context.Context, record []byte, source string, detail *batch.Detail) []byte {
	if f.decoder.IsEncoded(record) && !detail.IsJSON {
		if text, diagnosis, outage := f.decoder.AppendJSON(ctx, nil, record, source, &detail.Meta); diagnosis == nil && outage == nil {
			return text
		}
	}
	return record
}

func (f *finder) arrayIn(wrapper []byte) (array jsonscan.Value, ok bool) {
	if f.contract.Envelope == nil {
		return array, false
	}
	return parser.ArrayAt(*f.contract.Envelope, wrapper)
}

// without returns a wrapper with null in the place of some events, so that the others keep theirs.
func (f *finder) without(wrapper []byte, indexes []int) (out []byte) {
	array, ok := f.arrayIn(wrapper)
	if !ok {
		return wrapper
	}
	copied := int32(0)
	for index, event := range jsonscan.Elements(wrapper, array) {
		if slices.Contains(indexes, index) {
			out, copied = append(append(out, wrapper[copied:event.Start]...), "null"...), event.End
		}
	}
	return append(out, wrapper[copied:]...)
}

// bare returns a wrapper with nothing but its array of events and what their fields read, or nil if it has none.
// The rest may be the subject's.
func (f *finder) bare(wrapper []byte) []byte {
	array, ok := f.arrayIn(wrapper)
	if !ok {
		return nil
	}
	paths := []contract.Path{*f.contract.Envelope}
	if !jsonscan.IsHollow(wrapper, array) {
		paths = append(paths, f.contract.WrapperPaths()...)
	}
	return parser.AppendOnly(nil, wrapper, paths)
}

// reopen returns the bare wrapper that a replay's repair got out of a record, or nil.
func (f *finder) reopen(ctx context.Context, record []byte, source string, detail *batch.Detail, once batch.Past) []byte {
	if detail.IsJSON && f.bare(record) != nil { // an erasure has stored it
		return nil
	}
	repaired, err := f.repairs.Apply(ctx, once, f.asJSON(ctx, record, source, detail))
	if err != nil {
		return nil
	}
	return f.bare(repaired)
}

// findLanded is find for records with their past. It spares the others in a wrapper that opened once, and does not as it is.
func (f *finder) findLanded(ctx context.Context, records *batch.Records, isSameContract bool) ([]hit, error) {
	hits, err := f.find(ctx, records)
	for i := 0; i < len(hits) && err == nil && f.contract.Envelope != nil; i++ {
		r, h := records.Items[i], &hits[i]
		detail := records.DetailOf(r)
		at := -1
		if detail != nil {
			at = slices.IndexFunc(detail.Past, func(p batch.Past) bool { return !p.Unwrapped })
		}
		if at < 0 && h.isShut && !isSameContract { // it never was a dead letter, so an earlier contract took it
			*h = hit{isSpared: true}
		} else if at >= 0 && detail.Past[at].Skip == "" {
			err = f.findWithin(ctx, records, r,
				f.reopen(ctx, records.Payload(r), records.Origins[r.Origin].URI, detail, detail.Past[at]), h)
		}
	}
	return hits, err
}

// findWithin judges a record by what a repair got out of it.
func (f *finder) findWithin(ctx context.Context, records *batch.Records, r batch.Record, reopened []byte, h *hit) error {
	if reopened == nil {
		return nil
	}
	var one batch.Records
	one.Add(reopened, records.Origins[r.Origin], r.Offset, &batch.Detail{Meta: records.DetailOf(r).Meta, IsJSON: true})
	within, err := f.find(ctx, &one)
	if err != nil {
		return err
	}
	if within[0].isAny() || !f.subject.hasText(records.Payload(r)) { // else the text is in the wrapper
		within[0].isSpared = h.isAny()
		*h = within[0]
	}
	h.reopened = reopened
	return nil
}
