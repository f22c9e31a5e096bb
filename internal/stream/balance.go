package stream

import (
	"cmp"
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
	if s.roleOf(t.Name) == ledger.DeadLetters || t.CurrentSnapshot() == nil || markersIn(t) != nil {
		return iceberg.Properties{}, nil
	}
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return nil, err
	}
	rows, err := t.CountRows(ctx, tasks)
	return iceberg.Properties{OtherRowsKey: strconv.FormatInt(rows, 10)}, err
}

// FactBalance is what a fact table should hold.
type FactBalance struct {
	// Facts is its rows: the stream's Own, those of other streams and programs, less the Erased.
	Facts, Own, Erased int64
	// HasFacts is false until a stream has committed to the table.
	HasFacts bool
	// Others is the rows that other streams and programs have added, less those that they deleted.
	Others int64
	// Missing is the rows that were accepted as deleted.
	Missing int64
}

// Balance is what all tables should hold.
type Balance struct {
	FactBalance
	// Letters are the stream's, and Accepted is the part of them that is others' doing.
	Letters, Accepted batch.Counts
}

// BalanceOf goes by the ledger for a fact table that has its last entry, and else by the table's marker.
func (m Snapshot) BalanceOf(t *lake.Table) (b FactBalance) {
	own, role, properties := markerOf(m.Ledger, t), ledger.RoleOf(m.Ledger, t.Name), t.Properties()
	if b.Own = own.Held.Facts; own.Entry == m.Last.Changes[role].Latest {
		b.Own = m.FactsIn(role)
	}
	b.Erased = int64(properties.GetInt(ErasedRowsKey, 0))
	b.Facts = b.Own - own.Held.Facts - b.Erased + int64(properties.GetInt(OtherRowsKey, 0))
	for _, each := range markersIn(t) {
		b.Facts, b.HasFacts = b.Facts+each.Held.Facts, true
	}
	b.Others, b.Missing = b.Facts-b.Own+b.Erased, int64(properties.GetInt(missingRowsKey, 0))
	return b
}

// Balance adds up those of the tables. The facts of a table whose drop was accepted count as deleted.
func (m Snapshot) Balance() (b Balance) {
	if !m.HasTables() {
		return b
	}
	dropped := m.Last.DroppedFacts
	b.Own, b.Others, b.Missing = dropped, -dropped, dropped
	for _, t := range m.Facts {
		own := m.BalanceOf(t)
		b.FactBalance = FactBalance{
			b.Facts + own.Facts, b.Own + own.Own, b.Erased + own.Erased,
			b.HasFacts || own.HasFacts, b.Others + own.Others, b.Missing + own.Missing,
		}
	}
	_ = json.Unmarshal([]byte(m.Letters.Properties()[acceptedPrefix+m.Ledger.UUID()]), &b.Accepted) // most have none
	own := markerOf(m.Ledger, m.Letters)
	if b.Letters = own.Held; own.Entry == m.Last.Changes[ledger.DeadLetters].Latest {
		b.Letters = m.Held()
	}
	b.Letters.Add(b.Accepted)
	return b
}

// Accept records that the tables hold other numbers of rows than their balances say, so that these agree from now on.
func (m Snapshot) Accept(ctx context.Context, moreFacts map[string]int64, moreLetters batch.Counts) error {
	for name, more := range moreFacts {
		t := m.Table(name)
		others := int64(t.Properties().GetInt(OtherRowsKey, 0)) + more
		missing := m.BalanceOf(t).Missing + max(0, -more)
		properties := iceberg.Properties{OtherRowsKey: strconv.FormatInt(others, 10), missingRowsKey: strconv.FormatInt(missing, 10)}
		if err := t.SetProperties(ctx, properties); err != nil {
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
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range names {
		table, err := s.lake.Find(ctx, name)
		if table == nil {
			if err != nil {
				return nil, err
			}
			continue
		}
		l := cmp.Or(s.otherLedgers[table.UUID()], ledger.New())
		if err := l.Read(ctx, table); err != nil {
			return nil, err
		}
		s.otherLedgers[table.UUID()] = l
		for _, f := range l.Last.Changes.Files() {
			paths = append(paths, f.Path)
		}
	}
	return paths, nil
}
