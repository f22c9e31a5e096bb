package job

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/batch"
)

type lagger interface {
	Lag(context.Context, *ledger.State) (batch.Lag, []batch.Trouble, error)
}

// Survey compares sources with a ledger, and changes neither. It is not safe for concurrent use.
type Survey struct{ sources []Source }

// NewSurvey returns one of the inputs and the archive.
func (j *Job) NewSurvey(ctx context.Context, in Inputs) (*Survey, error) {
	sources, err := j.namedSources(ctx, in, true)
	segments, archiveErr := j.Archive(ctx)
	if err := errors.Join(err, archiveErr); err != nil {
		closeAll(sources)
		return nil, err
	}
	return &Survey{append(sources, Source{Planner: &archive.Planner{Archive: segments}})}, nil
}

// Lag returns that of each source that answers, what cannot be read of those, and why the others did not.
func (s *Survey) Lag(ctx context.Context, state *ledger.State) (lags []batch.Lag, troubles []batch.Trouble, err error) {
	for _, source := range s.sources {
		lag, own, outage := source.Planner.(lagger).Lag(ctx, state)
		if err = errors.Join(err, outage); outage == nil {
			lags, troubles = append(lags, lag), append(troubles, own...)
		}
	}
	return lags, troubles, err
}

// Close lets go of the connections.
func (s *Survey) Close() { closeAll(s.sources) }

// TakesArchive reports whether an ingest of these names lands what the archive holds.
func (in Inputs) TakesArchive() bool {
	return len(in.Names) == 0 || slices.ContainsFunc(in.Names, isSubscription)
}
