package erase

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// finder finds the subject's events in records. It is for one goroutine.
type finder struct {
	*erasure
	// contract is the version that it goes by, and subject is as that reads it.
	contract *contract.Contract
	subject  *Subject
	// parser has a contract of only the wanted columns, the route and the whole event, so that no other fault hides them.
	parser  *parser.Parser
	matcher *rowMatcher
	decoder decode.Decoder
	repairs repair.Recalled
	// mender has the whole contract. It is made when a recovered dead letter first needs it.
	mender *parser.Parser
}

func (e *erasure) newFinder(full *contract.Contract) (f *finder, err error) {
	f = &finder{erasure: e, contract: full, subject: e.subject.in(full, e.stream.LastSnapshot(), true), repairs: repair.Recalled{}}
	c := *full
	c.Fields, c.Rules, c.Skips, c.Repairs, c.Enrich, c.JSONSchema, c.Partition, c.Routing = nil, nil, nil, nil, nil, nil, nil, nil
	c.Current, c.Lineage, c.Unknown, c.MaxRecordBytes = nil, true, contract.Ignore, math.MaxInt32
	f.matcher = &rowMatcher{Subject: f.subject}
	for i, w := range f.subject.columns {
		w.field.Optional, w.field.Default, w.field.HashWith = true, "", ""
		c.Fields, f.matcher.places = append(c.Fields, w.field), append(f.matcher.places, i)
	}
	if full.Routing != nil {
		by := full.Routing.By
		if by.Optional = true; by.Meta == "" || by.WrapperPath() != nil {
			by.Type = contract.JSON // which takes any value
		}
		c.Fields = append(c.Fields, by)
	}
	c.Fields = append(c.Fields, contract.Field{Name: "_event", Type: contract.JSON, From: []contract.Path{{}}})
	if f.decoder, err = format.NewDecoder(&c, e.stream.Spec().ParserOptions()); err == nil {
		f.parser, err = parser.New(&c, e.stream.Spec().ParserOptions())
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
	facts, dead, tally := f.parser.Parse(ctx, in)
	if tally.Abort != nil {
		return nil, tally.Abort
	}
	hits, row, letters := make([]hit, len(in.Items)), 0, dead.Letters
	for i, verdict := range tally.Verdicts {
		for end := row + int(verdict.Facts); row < end; row++ {
			f.judgeEvent(facts.Tables[0].Columns, row, &hits[i])
		}
		for n := range verdict.Letters {
			f.judgeUnparsed(&letters[n], &hits[i])
		}
		letters = letters[verdict.Letters:]
		f.judgeWrapper(ctx, in, in.Items[i], &hits[i])
		if hits[i].isWhole {
			hits[i].indexes = nil
		}
	}
	return hits, nil
}

// judgeEvent goes by the field's own path. Only an event that fails for lack of the field may have it under another spelling.
func (f *finder) judgeEvent(columns []*column.Vector, row int, h *hit) {
	lineage := len(columns) - len(contract.LineageColumns())
	event, index := columns[lineage-1].Bytes(row), outcomes.IndexOf(columns, row)
	if f.ids[string(columns[lineage].Bytes(row))] {
		h.addTraced(index)
		return
	}
	isTheirs, isNear := f.subject.hasText(event), false
	for i := 0; i < len(f.subject.columns) && !isTheirs; i++ {
		w := &f.subject.columns[i]
		mention := w.mentionIn(event)
		if f.meansOther(w, columns, row) {
			isNear = isNear || f.matcher.hasValue(i, columns, row)
			continue
		}
		isMissed := !w.field.Optional && w.field.Default == "" && columns[f.matcher.places[i]].IsNull(row)
		isTheirs, isNear = f.matcher.hasValue(i, columns, row) || isMissed && mention == labelled, isNear || mention >= near
	}
	if isTheirs {
		h.add(index)
	} else if isNear {
		h.near = append(h.near, index)
	}
}

// meansOther reports whether a wanted column's key is not that column in an event: its route
// reads the column from another key, or lacks it and may well mean something else by this one.
func (f *finder) meansOther(w *wanted, columns []*column.Vector, row int) bool {
	if f.contract.Routing == nil {
		return false
	}
	values, route := columns[len(f.subject.columns)], ""
	value := string(values.Bytes(row))
	_ = json.Unmarshal(values.Bytes(row), &value) // a header is not quoted, and nor is a number
	if r := f.contract.RouteOf(value); r != nil && !values.IsNull(row) {
		route = routeKey(f.contract, r)
	}
	readsColumn := func(other wanted) bool {
		return other.field.Name == w.field.Name && slices.Contains(other.routes, route)
	}
	return !readsColumn(*w) && (slices.ContainsFunc(f.subject.columns, readsColumn) || w.isOnlyForItsRoutes())
}

func (f *finder) judgeUnparsed(l *failure.DeadLetter, h *hit) {
	switch mention := max(f.subject.mentionIn(l.Payload), f.subject.mentionIn(l.Text), f.mentionWithoutKeys(l)); {
	case f.ids[l.ID]:
		h.addTraced(l.EventIndex)
	case mention == labelled || f.subject.hasText(l.Payload) || f.subject.hasText(l.Text):
		h.isShut = l.Type == failure.EnvelopeError
		h.add(l.EventIndex)
	case mention >= near:
		h.near = append(h.near, l.EventIndex)
	}
}

// mentionWithoutKeys is for a record that does not decode, in a format that has no key beside each value.
func (f *finder) mentionWithoutKeys(l *failure.DeadLetter) (strongest mention) {
	if f.contract.Format.IsJSON() || f.contract.Format == contract.Avro || l.Text != nil {
		return unmentioned
	}
	var header framing.Header
	_ = json.Unmarshal([]byte(l.WriterSchema), &header) // only CSV has one
	for _, w := range f.subject.columns {
		if bytes.Contains(l.Payload, []byte(w.text)) {
			strongest = max(strongest, near)
		}
		for i, cell := range strings.Split(string(l.Payload), cmp.Or(header.Separator, "\x00")) {
			isColumn := func(p contract.Path) bool { return len(p) == 1 && framing.IsSameName(p[0].Key, header.Names[i]) }
			if i < len(header.Names) && strings.Trim(cell, `"`) == w.text && slices.ContainsFunc(w.field.From, isColumn) &&
				!bytes.ContainsRune(l.Payload, '\n') { // which may begin other people's rows
				return labelled
			}
		}
	}
	return strongest
}

// judgeWrapper looks at what all of a record's events share.
func (f *finder) judgeWrapper(ctx context.Context, b *batch.Records, r batch.Record, h *hit) {
	detail := cmp.Or(b.DetailOf(r), &noDetail)
	if f.subject.isInMeta(&detail.Meta) || f.subject.hasText([]byte(detail.Wrapper)) ||
		detail.Oversize != nil && f.oversize[path.Base(detail.Oversize.Ref)] {
		h.isWhole = true
	}
	if h.isWhole {
		return
	}
	rest := b.Payload(r)
	if h.indexes != nil && !detail.Unwrapped {
		rest = f.without(f.asJSON(ctx, rest, b.Origins[r.Origin].URI, detail), h.indexes)
	}
	h.isWhole = f.subject.hasText(rest)
	if f.contract.Envelope != nil && h.near == nil && f.subject.mentionIn(rest) >= near {
		h.near = []int{failure.NoIndex}
	}
}

var noDetail batch.Detail

// edit takes the subject out of an archived record. Its place, time and id stay, so it counts once and is never received again.
func (f *finder) edit(ctx context.Context, one *batch.Records) (isChanged bool, err error) {
	hits, err := f.find(ctx, one)
	if err != nil {
		return false, err
	}
	r, h := one.Items[0], hits[0]
	at, detail := place{one.Origins[0].Key, r.Offset}, cmp.Or(one.DetailOf(r), &batch.Detail{})
	opened, isJudged := f.judged[at]
	payload, by := opened.reopened, cmp.Or(opened.by, f)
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
			payload = by.asJSON(ctx, one.Payload(r), one.Origins[0].URI, detail)
		}
		if payload = by.bare(by.without(payload, h.indexes)); payload == nil || bytes.Equal(payload, one.Payload(r)) {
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
