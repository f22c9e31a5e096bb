package erase

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// This file lets a search match as an erasure does. There, a subject without values or texts matches all.

// Filter returns an expression that rules files out by their partitions and statistics, or nil if any file may have the subject's facts.
func (s *Subject) Filter(t *lake.Table) iceberg.BooleanExpression {
	if s.isEmpty() || s.texts != nil {
		return nil
	}
	var filter iceberg.BooleanExpression = iceberg.AlwaysFalse{}
	for _, w := range s.columns {
		stored, exists := t.Schema().FindFieldByNameCaseInsensitive(w.field.Name)
		if !exists {
			continue
		}
		switch name := iceberg.Reference(stored.Name); {
		case stored.Type.Equals(iceberg.PrimitiveTypes.String) && w.stored.Ends != nil:
			filter = iceberg.NewOr(filter, iceberg.IsIn(name, string(w.stored.Bytes(0)), w.text))
		case w.field.Type == contract.Long || w.field.Type == contract.Int:
			filter = iceberg.NewOr(filter, iceberg.EqualTo(name, w.value.Ints[0]))
		case w.field.Type == contract.Timestamp:
			filter = iceberg.NewOr(filter, iceberg.EqualTo(name, iceberg.Timestamp(w.value.Ints[0])))
		case w.field.Type == contract.Date:
			filter = iceberg.NewOr(filter, iceberg.EqualTo(name, iceberg.Date(w.value.Ints[0])))
		default:
			return nil
		}
	}
	return filter
}

// InFacts returns what picks rows of some fields, and the indexes of those that must be loaded for it. It is for one goroutine.
func (s *Subject) InFacts(fields []iceberg.NestedField) (matches func(b *lake.Batch, row int) bool, needed []int) {
	m := s.inRowsOf(fields)
	needed = slices.DeleteFunc(slices.Concat(m.places, m.searched), func(i int) bool { return i < 0 })
	return func(b *lake.Batch, row int) bool { return s.isEmpty() || m.matches(b.Vectors, row) }, needed
}

// InLetters returns what picks a stream's dead letters. It is for one goroutine.
func (s *Subject) InLetters(opened *stream.Stream) (func(context.Context, *failure.DeadLetter) (bool, error), error) {
	e := &erasure{request: &request{}, events: &events{}, stream: opened, subject: s, known: outcomes.New()}
	f, err := e.newFinder(opened.Contract)
	return func(ctx context.Context, l *failure.DeadLetter) (bool, error) {
		if s.isEmpty() || !f.mayHave(l) {
			return s.isEmpty(), nil
		}
		return f.hasLetter(ctx, l)
	}, err
}

// mayHave rules a dead letter out without parsing it, if each wanted value would stand in its text as it is.
func (f *finder) mayHave(l *failure.DeadLetter) bool {
	text := l.Payload
	if l.Text != nil {
		text = l.Text
	}
	return f.subject.texts != nil || f.contract.Envelope != nil && !l.Unwrapped || bytes.IndexByte(text, '\\') >= 0 ||
		slices.ContainsFunc(f.subject.columns, func(w wanted) bool {
			return w.field.Type != contract.String || w.field.Meta != "" || bytes.Contains(text, []byte(w.text))
		})
}
