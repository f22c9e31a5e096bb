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
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
	"github.com/sluice/sluice/internal/transforms/parse"
	"github.com/sluice/sluice/internal/transforms/repair"
)

// finder finds the subject's events in records. It is for one goroutine.
type finder struct {
	*erasure
	// parser has a contract of only the wanted columns and then the whole event, so that no other fault hides them.
	parser  *parse.Parser
	rows    *rowMatcher
	decoder *decode.Decoder
	repairs repair.Recalled
}

// hit is the subject's part of a record: all of it, or some events of its envelope's array.
type hit struct {
	isWhole bool
	indexes []int
	// traced has the indexes of the events that their facts led to.
	traced []int
	// reopened is set for a record that a repair has opened.
	reopened []byte
	// isShut is set for a wrapper that matches and does not open, and isSpared if it is not to go whole for that.
	isShut, isSpared bool
}

func (h hit) has(index int) bool { return h.isWhole || slices.Contains(h.indexes, index) }

func (h *hit) add(index int) {
	if h.isWhole = h.isWhole || index == failure.NoIndex; !h.has(index) {
		h.indexes = append(h.indexes, index)
	}
}

func (h *hit) addTraced(index int) {
	h.add(index)
	h.traced = append(h.traced, index)
}

func (h hit) events() []int {
	if h.isWhole {
		return []int{failure.NoIndex}
	}
	return h.indexes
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
	f = &finder{erasure: e, repairs: repair.Recalled{}, rows: e.subject.inRowsOf(tables.Facts(c).Fields)}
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
			if id := facts.Columns[len(facts.Columns)-len(contract.LineageColumns())].Bytes(row); f.ids[string(id)] {
				_, _, index := past.PlaceOf(facts.Columns, row)
				hits[i].addTraced(index)
			} else if f.isTheirs(facts.Columns, row) {
				_, _, index := past.PlaceOf(facts.Columns, row)
				hits[i].add(index)
			}
		}
		for _, l := range letters[:verdict.Letters] {
			if f.ids[l.ID] {
				hits[i].addTraced(l.EventIndex)
			} else if f.subject.isInBytes(l.Payload) || f.subject.isInBytes(l.Text) {
				hits[i].isShut = l.Type == failure.EnvelopeError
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
		rest = f.without(f.asJSON(ctx, rest, b.Origins[r.Origin].URI, detail), h.indexes)
	}
	return f.subject.hasText(rest)
}

// edit takes the subject out of an archived record. Its place, time and id stay, so it counts once and is never received again.
func (f *finder) edit(ctx context.Context, one *batch.Records) (isChanged bool, err error) {
	hits, err := f.find(ctx, one)
	if err != nil {
		return false, err
	}
	r, h := one.Items[0], hits[0]
	at, detail := place{one.Origins[0].Key, r.Offset}, cmp.Or(one.DetailOf(r), &batch.Detail{})
	payload, isJudged := f.judged[at]
	if isJudged {
		h = hit{}
	}
	for _, index := range f.places[at] { // a repair may have made it theirs
		h.add(index)
	}
	if !h.isAny() || detail.Skip {
		return false, nil
	} else if detail.Oversize != nil {
		f.oversize[path.Base(detail.Oversize.Ref)] = true
		h.isWhole = h.isWhole || payload == nil // it has only its start
	}
	if h.isWhole {
		payload, detail = nil, &batch.Detail{Skip: true, Meta: failure.Meta{SourceTime: detail.SourceTime}}
	} else {
		if payload == nil {
			payload = f.asJSON(ctx, one.Payload(r), one.Origins[0].URI, detail)
		}
		if payload = f.bare(f.without(payload, h.indexes)); payload == nil || bytes.Equal(payload, one.Payload(r)) {
			return false, nil
		}
		detail.IsJSON, detail.Oversize = true, nil
		for _, index := range h.indexes { // or a record that has yet to land would give dead letters of its nulls
			if erased := batch.ErasedEvent(index); !slices.Contains(detail.Past, erased) {
				detail.Past = append(detail.Past, erased)
			}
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
	one.Add(l.Payload, batch.Origin{URI: l.Source}, 0, &batch.Detail{Meta: l.Meta, Unwrapped: l.Unwrapped, EventIndex: l.EventIndex})
	hits, err := f.find(ctx, &one)
	return err == nil && hits[0].isAny(), err
}
