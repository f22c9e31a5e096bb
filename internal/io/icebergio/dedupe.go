package icebergio

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/dedupe"
	"github.com/sluice/sluice/internal/lake"
)

// Sightings returns this process's index of a run's fact table, brought up to date, and the sequence number that it knows that up to.
func Sightings(ctx context.Context, sink Sink) (*dedupe.Index, int64, error) {
	s, err := attach(ctx, sink)
	if err != nil {
		return nil, 0, err
	}
	facts, err := s.load(ctx, s.Contract.Tables.Facts)
	if err != nil {
		return nil, 0, err
	}
	return s.sightings(), s.sightings().Advance(facts), nil
}

func (s *Stream) sightings() *dedupe.Index {
	s.indexOnce.Do(func() { s.index = dedupe.NewIndex(s.Contract) })
	return s.index
}

// ForgetDryRun keeps the events of a dry run that starts over from being duplicates of themselves.
func (s *Stream) ForgetDryRun() {
	if s.Contract.Dedupe != nil {
		s.sightings().Forget()
	}
}

func (u *unit) hasDedupedFacts() bool { return u.deduped != nil && len(u.facts) > 0 }

// hasDuplicates reports whether a fact of a unit is the duplicate of one that came after it was judged, or goes into the same entry.
func (c *committer) hasDuplicates(ctx context.Context, facts *lake.Table, u *unit, beside []lake.DataFile) (bool, error) {
	if !u.hasDedupedFacts() || *u.deduped >= facts.Sequence() && len(beside) == 0 {
		return false, nil
	}
	added, err1 := facts.AddedSince(*u.deduped)
	admitted, err2 := facts.TasksOf(beside)
	own, err3 := facts.TasksOf(u.facts)
	if err := errors.Join(err1, err2, err3); err != nil {
		return false, err
	}
	comparison := u.comparison
	if comparison == nil {
		comparison = dedupe.NewKeys(c.Contract).NewComparison(own)
	}
	if c.hasPeers { // the next try must be quick, or a peer that commits often would always come between
		u.comparison = comparison
	}
	return comparison.Clashes(ctx, facts, append(added, admitted...))
}
