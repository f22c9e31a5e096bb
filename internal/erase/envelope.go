package erase

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/transforms/repair"
)

// asJSON returns a record's text.
func (f *finder) asJSON(ctx context.Context, record []byte, detail *batch.Detail) []byte {
	if f.decoder.IsEncoded(record) && !detail.IsJSON {
		if text, diagnosis, outage := f.decoder.AppendJSON(ctx, nil, record, &detail.Meta); diagnosis == nil && outage == nil {
			return text
		}
	}
	return record
}

// arrayIn finds the array of events in a wrapper.
func (f *finder) arrayIn(wrapper []byte) (array jsonscan.Value, ok bool) {
	scanner := jsonscan.NewFinder()
	place := scanner.Root
	for _, step := range *f.stream.Contract.Envelope {
		if step.IsIndex {
			place = place.Index(step.Index)
		} else {
			place = place.Key(step.Key)
		}
	}
	flaw, _ := scanner.Scan(wrapper)
	return place.Value, flaw == jsonscan.None && place.Value.Kind == jsonscan.Array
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

// reopen returns a wrapper with nothing but the array of events that a replay's repair got out of a record, or nil.
// The record itself may have them anywhere, and a repair may have copied them.
func (f *finder) reopen(ctx context.Context, record []byte, detail *batch.Detail) []byte {
	if detail == nil || detail.IsJSON || f.stream.Contract.Envelope == nil {
		return nil
	}
	i := slices.IndexFunc(detail.Past, func(p batch.Past) bool { return !p.Unwrapped && p.Skip == "" })
	if i < 0 {
		return nil
	}
	used := repair.Repair{Replace: detail.Past[i].Replace, With: detail.Past[i].With, JQ: detail.Past[i].JQ}
	if f.repairs[used] == nil {
		program, err := used.Compile()
		if f.repairs[used] = program; err != nil {
			return nil
		}
	}
	repaired, err := f.repairs[used].Apply(ctx, f.asJSON(ctx, record, detail))
	array, ok := f.arrayIn(repaired)
	if err != nil || !ok {
		return nil
	}
	wrapper := array.In(repaired)
	for _, step := range slices.Backward(*f.stream.Contract.Envelope) {
		if step.IsIndex {
			wrapper = fmt.Appendf(nil, "[%s%s]", strings.Repeat("null,", step.Index), wrapper)
		} else {
			wrapper = fmt.Appendf(nil, "{%s:%s}", jsonscan.AppendQuoted(nil, []byte(step.Key)), wrapper)
		}
	}
	return slices.Clone(wrapper)
}

// findLanded is find for records with their past. It looks into those that a repair has opened, so as to spare the others in them.
func (f *finder) findLanded(ctx context.Context, records *batch.Records) ([]hit, error) {
	hits, err := f.find(ctx, records)
	for i := 0; i < len(hits) && err == nil; i++ {
		r := records.Items[i]
		reopened := f.reopen(ctx, records.Payload(r), records.DetailOf(r))
		if reopened == nil {
			continue
		}
		var one batch.Records
		var within []hit
		one.Add(reopened, records.Origins[r.Origin], r.Offset, &batch.Detail{Meta: records.DetailOf(r).Meta, IsJSON: true})
		if within, err = f.find(ctx, &one); err == nil && within[0].isAny() {
			hits[i] = within[0]
		}
		hits[i].reopened = reopened
	}
	return hits, err
}
