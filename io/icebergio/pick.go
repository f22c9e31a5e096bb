package icebergio

import (
	"context"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas/failure"
)

// Pick chooses dead letters. A letter must match each part that is set, and any item of a list.
type Pick struct {
	// Since and Until are microseconds since 1970. Since is included, Until is not.
	Since, Until             *int64
	Types, Fingerprints, IDs []string
}

// IsSet reports whether the pick narrows anything.
func (p Pick) IsSet() bool {
	return p.Since != nil || p.Until != nil || len(p.Types)+len(p.Fingerprints)+len(p.IDs) > 0
}

// At returns a time as a Pick takes it.
func At(t time.Time) *int64 { return new(t.UnixMicro()) }

// Matches reports whether an open letter of a stream is picked.
func (p Pick) Matches(stream string, l *failure.Letter) bool {
	among := func(list []string, item string) bool { return len(list) == 0 || slices.Contains(list, item) }
	at := l.FailureTime.UnixMicro()
	return l.Status == failure.Open && l.Stream == stream &&
		(p.Since == nil || at >= *p.Since) && (p.Until == nil || at < *p.Until) &&
		among(p.Types, string(l.Type)) && among(p.Fingerprints, l.Fingerprint) && among(p.IDs, l.ID)
}

// Files lists the dead-letter files whose statistics do not rule out a picked letter.
func (p Pick) Files(ctx context.Context, t *lake.Table) ([]lake.Task, error) {
	var filter iceberg.BooleanExpression = iceberg.AlwaysTrue{}
	for name, list := range map[string][]string{"status": {string(failure.Open)}, "error_type": p.Types, "fingerprint": p.Fingerprints, "id": p.IDs} {
		// Another program's rows have nulls, and until the first run its table lacks the columns.
		if _, exists := t.Schema().FindFieldByName(name); exists && len(list) > 0 {
			filter = iceberg.NewAnd(filter, iceberg.NewOr(iceberg.IsIn(iceberg.Reference(name), list...), iceberg.IsNull(iceberg.Reference(name))))
		}
	}
	if p.Since != nil {
		filter = iceberg.NewAnd(filter, iceberg.GreaterThanEqual(iceberg.Reference("failure_time"), iceberg.Timestamp(*p.Since)))
	}
	if p.Until != nil {
		filter = iceberg.NewAnd(filter, iceberg.LessThan(iceberg.Reference("failure_time"), iceberg.Timestamp(*p.Until)))
	}
	return t.Tasks(ctx, filter)
}

// EachLetter calls visit with each picked letter, which is good until it returns.
func (s *Stream) EachLetter(ctx context.Context, pick Pick, visit func(*failure.Letter) error) error {
	t := s.letters.Load()
	if t == nil {
		return nil
	}
	tasks, err := pick.Files(ctx, t)
	for i := 0; err == nil && i < len(tasks); i++ {
		_, err = s.readAdopting(ctx, t, tasks[i], nil, func(letters []failure.Letter) (err error) {
			for k := 0; err == nil && k < len(letters); k++ {
				if pick.Matches(s.Contract.Name, &letters[k]) {
					err = visit(&letters[k])
				}
			}
			return err
		})
	}
	return err
}
