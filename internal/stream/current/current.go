// Package current keeps a table with the latest row of each key of a fact table.
//
// The table is derived. It names the snapshot of the facts that it stands for, in the same commit as its rows, so any process
// can bring it up to date, and only once. Ledger, replay and audit of the facts know nothing of it.
//
// An update reads the new facts twice: their keys and orders, to find those that win, and then the rows of the winners.
// It deletes the rows that they replace by position. An index on local disk remembers each key's winner and position.
// Where new facts are not all that has changed, as after an erasure, the update starts over from all facts.
package current

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/apache/iceberg-go"
	"github.com/cockroachdb/pebble/v2"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
)

const markerKey = "sluice.current"

// marker says which facts a table stands for.
type marker struct {
	// Definition is a hash of all that decides which facts win.
	Definition string `json:"definition"`
	Facts      int64  `json:"facts_snapshot"`
	// Snapshot and Sequence are of the commit that set it, by which a rollback shows.
	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
	mirrorState
}

// markerIn returns the zero marker if a table has none that holds for a definition.
func markerIn(t *lake.Table, definition string) (m marker) {
	if json.Unmarshal([]byte(t.Properties()[markerKey]), &m) != nil ||
		m.Definition != definition || t.RolledBackPast(m.Snapshot, m.Sequence) {
		return marker{}
	}
	return m
}

// Table is the current state of one fact table.
type Table struct {
	*contract.Current
	// Contract is the fact table's.
	Contract *contract.Contract
	Lake     *lake.Lake
	// HasSkips is set if the stream has skipped records, which may have been tombstones.
	HasSkips bool
	// Generation counts the earlier topics that had the name of a partition's, by its key in the ledger.
	Generation func(ctx context.Context, sourceKey string) (int, error)
}

// Find returns the table, or nil. It refuses one that is not this current state.
func (t *Table) Find(ctx context.Context) (*lake.Table, error) {
	found, err := t.Lake.Find(ctx, t.Table)
	if found == nil || found.Properties()[growth.CurrentOfKey] == t.Contract.Tables.Facts {
		return found, err
	}
	if t.Contract.Mirror != nil {
		return nil, fault.Permanentf("%s exists, and is not the mirror of %s; give that route another `table`, and rebuild",
			t.Table, t.Contract.Tables.Facts)
	}
	return nil, t.Contract.Errorf(t.Line, "%s exists, and is not the current state of %s; name another table, or drop it",
		t.Table, t.Contract.Tables.Facts)
}

// Update makes the table, or brings it up to date with the facts. It is safe beside rivals, and to repeat.
func (t *Table) Update(ctx context.Context, index *Index) error {
	err := t.tryUpdate(ctx, index)
	if pebble.IsCorruptionError(err) {
		err = t.tryUpdate(ctx, index)
	}
	return err
}

func (t *Table) tryUpdate(ctx context.Context, index *Index) error {
	found, err := t.Find(ctx)
	if found == nil && err == nil {
		found, err = t.create(ctx)
	}
	if err != nil {
		return err
	}
	found.RenewHint(ctx)
	return found.OnLatest(ctx, func(now *lake.Table) error {
		v, err := t.view(ctx) // after the table, so that the facts are not behind its marker
		if err != nil {
			return err
		}
		if now, err = v.alter(ctx, now); err != nil {
			return err
		}
		err = v.update(ctx, now, index, markerIn(now, v.definition))
		if pebble.IsCorruptionError(err) {
			slog.WarnContext(ctx, "the index of keys is damaged, and is made again")
			return errors.Join(err, index.discard())
		}
		if reason, isStartOver := errors.AsType[startOver](err); isStartOver {
			slog.InfoContext(ctx, fmt.Sprintf("making %s again from all facts, since %s", t.Table, reason))
			err = v.update(ctx, now, index, marker{})
		}
		return err
	})
}

// startOver is the error that says why new facts are not enough to update a table.
type startOver string

func (s startOver) Error() string { return string(s) }

func (t *Table) create(ctx context.Context) (*lake.Table, error) {
	v, err := t.view(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.Lake.Create(ctx, t.Table, v.layout, iceberg.Properties{growth.CurrentOfKey: t.Contract.Tables.Facts}); err != nil {
		return nil, err
	}
	found, err := t.Find(ctx)
	if found == nil && err == nil {
		err = fmt.Errorf("the table %s was dropped as it was made", t.Table)
	}
	return found, err
}

// alter gives the table the columns that the facts have by now.
func (v *view) alter(ctx context.Context, t *lake.Table) (*lake.Table, error) {
	if err := v.record(ctx); err != nil {
		return nil, err
	}
	alteration, err := t.Compare(v.layout)
	if err != nil {
		return nil, fault.Permanentf("%w; drop that table, and the next run makes it again", err)
	} else if !alteration.Needed() {
		return t, nil
	}
	if err := t.Alter(ctx, alteration); err != nil {
		return nil, err
	}
	return t.Latest(ctx)
}

// IsBehind reports whether a table lacks the effect of some facts.
func (t *Table) IsBehind(ctx context.Context, found *lake.Table) (bool, error) {
	v, err := t.view(ctx)
	if err != nil {
		return false, err
	}
	m := markerIn(found, v.definition)
	news, isAll, err := v.facts.AppendedSince(m.Facts)
	return m.Definition == "" || !isAll || len(news) > 0, err
}
