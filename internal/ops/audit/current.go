package audit

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/stream/current"
)

// checkCurrent tells of current states that lag behind their facts.
func (r *Report) checkCurrent(ctx context.Context) error {
	states, err := r.run.Stream.CurrentStates(ctx, r.snapshot)
	for _, s := range states {
		isBehind := s.Found == nil
		if !isBehind {
			if isBehind, err = s.IsBehind(ctx, s.Found); err != nil {
				return err
			}
		}
		if isBehind {
			r.notef("%s lacks the latest facts; the next ingest, replay or maintain updates it", s.Table.Table)
		}
	}
	return err
}

// compareCurrent proves each current state equal to what its facts imply.
func (r *Report) compareCurrent(ctx context.Context) error {
	states, err := r.run.Stream.CurrentStates(ctx, r.snapshot)
	for _, s := range states {
		var has, implied current.Digest
		if err = current.ErrNotComparable; s.Found != nil {
			has, implied, err = s.Verify(ctx, s.Found)
		}
		switch name := s.Table.Table; {
		case errors.Is(err, current.ErrNotComparable):
			r.uncheckedf("%s was not compared with its facts, since %v", name, err)
			err = nil
		case err != nil:
			return err
		case has != implied:
			r.problemf("%s has other rows than its facts imply (%d, and they imply %d); drop it, and the next run makes it again",
				name, has.Rows, implied.Rows)
		}
	}
	return err
}
