package stream

import (
	"context"

	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/entity"
)

// FactIndex returns this process's index of a fact table, brought up to date, and the sequence number that it knows that up to.
func (s *Stream) FactIndex(ctx context.Context, table string) (*dedupe.Index, int64, error) {
	facts, err := s.lake.Find(ctx, table)
	if err != nil {
		return nil, 0, err
	}
	known, isKnown := s.indexes.Load(table)
	if !isKnown {
		known, _ = s.indexes.LoadOrStore(table, dedupe.NewIndex(s.Contract.ForTable(table)))
	}
	index := known.(*dedupe.Index)
	return index, index.Advance(facts), nil
}

// ForgetKeys empties the indexes. That keeps the events of a dry run that starts over from being duplicates of themselves.
func (s *Stream) ForgetKeys() {
	for _, index := range s.indexes.Range {
		index.(*dedupe.Index).Forget()
	}
}

// NewJudge takes a fact table as it is now. It returns nil if the table has no `entity`.
func (s *Stream) NewJudge(ctx context.Context, table string) (*entity.Judge, error) {
	own := s.Contract.ForTable(table)
	if own.Entity == nil {
		return nil, nil //nolint:nilnil // most tables need none
	}
	facts, err := s.lake.Find(ctx, table)
	return &entity.Judge{Entities: entity.NewEntities(own), Facts: facts}, err
}
