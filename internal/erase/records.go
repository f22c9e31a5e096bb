package erase

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"path"
	"slices"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/decode"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
	"github.com/sluice/sluice/internal/transforms/parse"
)

// finder finds the subject's events in records. It is for one goroutine.
type finder struct {
	*erasure
	// parser has a contract of only the wanted columns and then the whole event, so that no other fault hides them.
	parser  *parse.Parser
	rows    *rowMatcher
	decoder *decode.Decoder
}

// hit is the subject's part of a record: all of it, or some events of its envelope's array.
type hit struct {
	isWhole bool
	indexes []int
}

func (h hit) has(index int) bool { return h.isWhole || slices.Contains(h.indexes, index) }

func (h *hit) add(index int) {
	if h.isWhole = h.isWhole || index == failure.NoIndex; !h.has(index) {
		h.indexes = append(h.indexes, index)
	}
}

func (h hit) isAny() bool { return h.isWhole || h.indexes != nil }

func (e *erasure) newFinder() (f *finder, err error) {
	full := e.stream.Contract
	c := &contract.Contract{
		Name: full.Name, Format: full.Format, Schemas: full.Schemas, Registry: full.Registry, Envelope: full.Envelope,
		Lineage: true, Unknown: contract.Ignore, MaxRecordBytes: math.MaxInt32,
	}
	for _, w := range e.subject.columns {
		w.field.Optional, w.field.Default = true, ""
		if !slices.ContainsFunc(c.Fields, func(f contract.Field) bool { return f.Name == w.field.Name }) {
			c.Fields = append(c.Fields, w.field)
		}
	}
	c.Fields = append(c.Fields, contract.Field{Name: "_event", Type: contract.JSON, From: []contract.Path{{}}})
	f = &finder{erasure: e, rows: e.subject.inRowsOf(tables.Facts(c).Fields)}
	if f.decoder, err = decode.New(c, parse.RegistryOf(e.stream.Sink)); err == nil {
		f.parser, err = parse.NewParser(c, parse.RegistryOf(e.stream.Sink))
	}
	return f, err
}

// withVerdicts returns a batch for which Parse says what each record became.
func withVerdicts(records *batch.Records) *batch.Records {
	own := *records
	own.Replay = &batch.Replay{}
	return &own
}

// find returns a hit for each record.
func (f *finder) find(ctx context.Context, records *batch.Records) ([]hit, error) {
	in := withVerdicts(records)
	in.Details = slices.Clone(in.Details)
	for i := range in.Details {
		in.Details[i].Past = nil
	}
	facts, dead := f.parser.Parse(ctx, in)
	if dead.Void != nil {
		return nil, dead.Void
	}
	hits, row, letters := make([]hit, len(in.Items)), 0, dead.Letters
	for i, verdict := range dead.Verdicts {
		for end := row + int(verdict.Facts); row < end; row++ {
			if f.isTheirs(facts.Columns, row) {
				_, _, index := past.PlaceOf(facts.Columns, row)
				hits[i].add(index)
			}
		}
		for _, l := range letters[:verdict.Letters] {
			if f.subject.isInBytes(l.Payload) || f.subject.isInBytes(l.Text) {
				hits[i].add(l.EventIndex)
			}
		}
		letters = letters[verdict.Letters:]
		if hits[i].isWhole = hits[i].isWhole || f.isInWrapper(ctx, in, in.Items[i], hits[i]); hits[i].isWhole {
			hits[i].indexes = nil
		}
	}
	return hits, nil
}

func (f *finder) isTheirs(columns []*column.Vector, row int) bool {
	event := columns[len(columns)-len(contract.LineageColumns())-1].Bytes(row)
	for i, w := range f.subject.columns {
		if f.rows.hasValue(i, columns, row) || columns[f.rows.places[i]].IsNull(row) && w.isIn(event) {
			return true
		}
	}
	return f.subject.hasText(event)
}

// isInWrapper reports whether the subject is in what all of a record's events share.
func (f *finder) isInWrapper(ctx context.Context, b *batch.Records, r batch.Record, h hit) bool {
	detail := cmp.Or(b.DetailOf(r), &batch.Detail{})
	if f.subject.isInMeta(&detail.Meta) || detail.Oversize != nil && f.oversize[path.Base(detail.Oversize.Ref)] {
		return true
	}
	rest := b.Payload(r)
	if h.indexes != nil && f.subject.texts != nil && !detail.Unwrapped {
		rest = f.without(ctx, rest, detail, h.indexes)
	}
	return f.subject.hasText(rest)
}

// without returns a record's JSON with null in the place of some events, so that the others keep theirs.
func (f *finder) without(ctx context.Context, record []byte, detail *batch.Detail, indexes []int) (out []byte) {
	if f.decoder.IsEncoded(record) && !detail.IsJSON {
		record, _, _ = f.decoder.AppendJSON(ctx, nil, record, &detail.Meta) // it has just been decoded
	}
	scanner := jsonscan.NewFinder()
	place := scanner.Root
	for _, step := range *f.stream.Contract.Envelope {
		if step.IsIndex {
			place = place.Index(step.Index)
		} else {
			place = place.Key(step.Key)
		}
	}
	if flaw, _ := scanner.Scan(record); flaw != jsonscan.None || place.Value.Kind != jsonscan.Array {
		return record
	}
	copied := int32(0)
	for index, event := range jsonscan.Elements(record, place.Value) {
		if slices.Contains(indexes, index) {
			out, copied = append(append(out, record[copied:event.Start]...), "null"...), event.End
		}
	}
	return append(out, record[copied:]...)
}

// note adds a hit to the past.
func (h hit) note(erased *past.Past, b *batch.Records, r batch.Record) {
	key := b.Origins[r.Origin].Key
	if h.isWhole {
		erased.Add(key, r.Offset, batch.Past{Skip: past.Erased})
	}
	for _, index := range h.indexes {
		erased.Add(key, r.Offset, batch.ErasedEvent(index))
	}
}

// edit takes the subject out of an archived record. Its place, time and id stay, so it counts once and is never received again.
func (f *finder) edit(ctx context.Context, one *batch.Records) (isChanged bool, err error) {
	hits, err := f.find(ctx, one)
	if err != nil {
		return false, err
	}
	r, h := one.Items[0], hits[0]
	for _, index := range f.places[place{one.Origins[0].Key, r.Offset}] { // a repair may have made it theirs
		h.add(index)
	}
	detail := cmp.Or(one.DetailOf(r), &batch.Detail{})
	if !h.isAny() || detail.Skip {
		return false, nil
	}
	var payload []byte
	if h.isWhole {
		if detail.Oversize != nil {
			f.oversize[path.Base(detail.Oversize.Ref)] = true
		}
		detail = &batch.Detail{Skip: true, Meta: failure.Meta{SourceTime: detail.SourceTime}}
	} else if payload, detail.IsJSON = f.without(ctx, one.Payload(r), detail, h.indexes), true; bytes.Equal(payload, one.Payload(r)) {
		return false, nil
	}
	for i := 0; i < len(h.indexes) && !h.isWhole; i++ { // or a record that has yet to land would give dead letters of its nulls
		if erased := batch.ErasedEvent(h.indexes[i]); !slices.Contains(detail.Past, erased) {
			detail.Past = append(detail.Past, erased)
		}
	}
	origin := one.Origins[0]
	one.Next()
	one.Add(payload, origin, r.Offset, detail)
	return true, nil
}

// hasLetter reports whether a dead letter is the subject's.
func (f *finder) hasLetter(ctx context.Context, l *failure.Letter) (bool, error) {
	indexes := f.places[place{l.SourceKey, l.SourceOffset}]
	isPlaced := slices.Contains(indexes, failure.NoIndex) || slices.Contains(indexes, l.EventIndex) || !l.Unwrapped && l.Status != failure.Open && indexes != nil
	if isPlaced && l.Source != "" || l.PayloadRef != "" && f.oversize[path.Base(l.PayloadRef)] {
		return true, nil
	}
	var one batch.Records
	one.Add(l.Payload, batch.Origin{}, 0, &batch.Detail{Meta: l.Meta, Unwrapped: l.Unwrapped, EventIndex: l.EventIndex})
	hits, err := f.find(ctx, &one)
	return err == nil && hits[0].isAny(), err
}
