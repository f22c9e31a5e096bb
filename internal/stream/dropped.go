package stream

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// forgetDropped gives up the fact tables that are gone, with an entry of its own. It returns errReload if it wrote.
func (s *Stream) forgetDropped(ctx context.Context) error {
	if err := s.readLedger(ctx); err != nil || s.ledger.Table == nil || !s.hasRoutes() || s.checkNames() != nil {
		return err
	}
	draft := ledger.Draft{ID: rand.Text()[:16], Began: time.Now(), Outbox: s.unpublished()}
	claims, kept := growth.ClaimsIn(s.ledger.Table), map[*lake.Table]ledger.Change{}
	for role, change := range s.ledger.Last.Changes {
		name := role.TableIn(s.ledger.Table)
		t, err := s.lake.Find(ctx, name)
		switch {
		case err != nil:
			return err
		case role != ledger.DeadLetters && isDropped(t, change):
			draft.Dropped = append(draft.Dropped, role)
			delete(claims, name)
		case s.checkTable(t, name, change) != nil:
			return nil //nolint:nilerr // the reload that follows tells it from a race
		default:
			kept[t] = change
		}
	}
	if draft.Dropped == nil {
		return nil
	}
	for t, change := range kept { // no entry may follow one that is not finished
		if err := s.apply(ctx, t, change); err != nil {
			return err
		}
	}
	draft.Properties = claims.Properties()
	if err := s.ledger.Append(ctx, draft); err != nil {
		return s.orReload(ctx, s.ledger.Table, err)
	}
	for _, role := range draft.Dropped {
		slog.InfoContext(ctx, fmt.Sprintf("accepted that the table %s was dropped, with %d facts",
			role.TableIn(s.ledger.Table), s.ledger.FactsIn(role)))
	}
	return errReload
}
