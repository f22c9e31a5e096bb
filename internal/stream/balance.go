package stream

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Beside its markers, these properties of a table account for its rows.
const (
	// OtherRowsKey counts the facts of other programs, less those that they deleted.
	OtherRowsKey = "sluice.other-rows"
	// ErasedRowsKey counts the facts that erase has deleted.
	ErasedRowsKey = "sluice.erased-rows"
	// missingRowsKey counts the facts whose loss was accepted. OtherRowsKey has them too, where added rows would hide them.
	missingRowsKey = "sluice.missing-rows"
	// acceptedPrefix, with a ledger's UUID, has what others have done to its dead letters.
	acceptedPrefix = "sluice.accepted."
)

func markersIn(t *lake.Table) (markers []marker) {
	for key, text := range t.Properties() {
		var m marker
		if strings.HasPrefix(key, markerPrefix) && json.Unmarshal([]byte(text), &m) == nil { // markerIn refuses the others
			markers = append(markers, m)
		}
	}
	return markers
}

// openingBalance notes the rows that a fact table has before any stream's first commit.
func (s *Stream) openingBalance(ctx context.Context, t *lake.Table) (iceberg.Properties, error) {
	if t.Name != s.Contract.Tables.Facts || t.CurrentSnapshot() == nil || markersIn(t) != nil {
		return iceberg.Properties{}, nil
	}
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return nil, err
	}
	rows, err := t.CountRows(ctx, tasks)
	return iceberg.Properties{OtherRowsKey: strconv.FormatInt(rows, 10)}, err
}

// Snapshot is the ledger and the tables at one time. The tables are nil if there are none, and may lack the last entry.
type Snapshot struct {
	*ledger.State
	Facts, Letters, Ledger *lake.Table
}

// Snapshot returns a copy of the latest, which later commits do not change.
func (s *Stream) Snapshot(ctx context.Context) (Snapshot, error) {
	return s.SnapshotAfter(ctx, Snapshot{})
}

// SnapshotAfter is Snapshot, but shares an earlier one's state if there has been no entry since. A copy costs time for each source.
func (s *Stream) SnapshotAfter(ctx context.Context, earlier Snapshot) (m Snapshot, err error) {
	err = s.View(ctx, func(state *ledger.State) error {
		m = Snapshot{earlier.State, s.facts.Load(), s.letters.Load(), s.ledger.Table}
		if m.State == nil || m.Last.Number != state.Last.Number || !m.Last.Time.Equal(state.Last.Time) {
			m.State = state.Clone()
		}
		return nil
	})
	return m, err
}

// Tables lists those that exist.
func (m Snapshot) Tables() (all []*lake.Table) {
	for _, t := range []*lake.Table{m.Facts, m.Letters, m.Ledger} {
		if t != nil {
			all = append(all, t)
		}
	}
	return all
}

func (m Snapshot) markerIn(t *lake.Table) (own marker) {
	if t != nil && m.Ledger != nil {
		_ = json.Unmarshal([]byte(t.Properties()[markerPrefix+m.Ledger.UUID()]), &own) // it has none yet
	}
	return own
}

// IsSettled reports whether both tables have the last entry.
func (m Snapshot) IsSettled() bool {
	return m.markerIn(m.Facts).Entry == m.Last.Changes[ledger.Facts].Latest &&
		m.markerIn(m.Letters).Entry == m.Last.Changes[ledger.DeadLetters].Latest
}

// Balance is what the tables should hold.
type Balance struct {
	// Facts is the rows of the fact table: the stream's Own, those of other streams and programs, less the Erased.
	Facts, Own, Erased int64
	// HasFacts is false until a stream has committed to that table.
	HasFacts bool
	// Others is the rows that other streams and programs have added, less those that they deleted.
	Others int64
	// Missing is the rows that were accepted as deleted.
	Missing int64
	// Letters are the stream's, and Accepted is the part of them that is others' doing.
	Letters, Accepted batch.Counts
}

// Balance goes by the ledger for each table that has its last entry, and else by the table's marker.
func (m Snapshot) Balance() (b Balance) {
	if m.Ledger == nil || m.Facts == nil || m.Letters == nil {
		return b
	}
	heldIn := func(t *lake.Table, change ledger.Change) batch.Counts {
		if own := m.markerIn(t); own.Entry != change.Latest {
			return own.Held
		}
		return m.Held()
	}
	properties := m.Facts.Properties()
	b.Own, b.Erased = heldIn(m.Facts, m.Last.Changes[ledger.Facts]).Facts, int64(properties.GetInt(ErasedRowsKey, 0))
	b.Facts = b.Own - m.markerIn(m.Facts).Held.Facts - b.Erased + int64(properties.GetInt(OtherRowsKey, 0))
	for _, each := range markersIn(m.Facts) {
		b.Facts, b.HasFacts = b.Facts+each.Held.Facts, true
	}
	b.Others, b.Missing = b.Facts-b.Own+b.Erased, int64(properties.GetInt(missingRowsKey, 0))
	_ = json.Unmarshal([]byte(m.Letters.Properties()[acceptedPrefix+m.Ledger.UUID()]), &b.Accepted) // most have none
	b.Letters = heldIn(m.Letters, m.Last.Changes[ledger.DeadLetters])
	b.Letters.Add(b.Accepted)
	return b
}

// Accept records that the tables hold other numbers of rows than Balance says, so that it agrees from now on.
func (m Snapshot) Accept(ctx context.Context, moreFacts int64, moreLetters batch.Counts) error {
	if moreFacts != 0 {
		others := int64(m.Facts.Properties().GetInt(OtherRowsKey, 0)) + moreFacts
		missing := m.Balance().Missing + max(0, -moreFacts)
		if err := m.Facts.SetProperties(ctx,
			iceberg.Properties{OtherRowsKey: strconv.FormatInt(others, 10), missingRowsKey: strconv.FormatInt(missing, 10)}); err != nil {
			return err
		}
	}
	if moreLetters == (batch.Counts{}) {
		return nil
	}
	moreLetters.Add(m.Balance().Accepted)
	text, _ := json.Marshal(moreLetters) // it holds only numbers
	return m.Letters.SetProperties(ctx, iceberg.Properties{acceptedPrefix + m.Ledger.UUID(): string(text)})
}

// Pending lists the files of the last entry of each stream that writes to a table, which that may yet take.
func (s *Stream) Pending(ctx context.Context, t *lake.Table) (paths []string, err error) {
	names := map[string]bool{s.Contract.Ledger(): true}
	for _, m := range markersIn(t) {
		names[m.Ledger] = true
	}
	for name := range names {
		table, err := s.load(ctx, name)
		l := ledger.New()
		if table != nil {
			err = l.Read(ctx, table)
		}
		if err != nil {
			return nil, err
		}
		for _, f := range append(l.Last.Changes[ledger.Facts].Files(), l.Last.Changes[ledger.DeadLetters].Files()...) {
			paths = append(paths, f.Path)
		}
	}
	return paths, nil
}
