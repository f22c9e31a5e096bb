package stream

import (
	"context"

	"github.com/sluice/sluice/internal/stream/dedupe"
	"github.com/sluice/sluice/internal/stream/entity"
)

// FactIndex returns this process's index of a run's fact table, brought up to date, and the sequence number that it knows that up to.
func FactIndex(ctx context.Context, spec Spec) (*dedupe.Index, int64, error) {
	s, err := Attach(ctx, spec)
	if err != nil {
		return nil, 0, err
	}
	facts, err := s.load(ctx, s.Contract.Tables.Facts)
	if err != nil {
		return nil, 0, err
	}
	return s.factIndex(), s.factIndex().Advance(facts), nil
}

func (s *Stream) factIndex() *dedupe.Index {
	s.indexOnce.Do(func() { s.index = dedupe.NewIndex(s.Contract) })
	return s.index
}

// ForgetDryRun keeps the events of a dry run that starts over from being duplicates of themselves.
func (s *Stream) ForgetDryRun() {
	if s.Contract.Dedupe != nil {
		s.factIndex().Forget()
	}
}

// NewJudge takes the fact table as it is now.
func NewJudge(ctx context.Context, spec Spec) (*entity.Judge, error) {
	s, err := Attach(ctx, spec)
	if err != nil {
		return nil, err
	}
	facts, err := s.load(ctx, s.Contract.Tables.Facts)
	return &entity.Judge{Entities: entity.NewEntities(s.Contract), Facts: facts}, err
}
