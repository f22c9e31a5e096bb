package stream

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Snapshot is the ledger and the tables at one time. The tables are nil if there are none, and may lack the last entry.
type Snapshot struct {
	*ledger.State
	// Facts has the fact tables by name, also those that no route leads to any more.
	Facts           []*lake.Table
	Letters, Ledger *lake.Table
}

// Snapshot returns a copy of the latest, which later commits do not change.
func (s *Stream) Snapshot(ctx context.Context) (Snapshot, error) {
	return s.snapshot(ctx, Snapshot{}, s.allTables)
}

// SnapshotAfter is Snapshot for those who look often. It shares an earlier one's state if there has been no entry since, as a copy
// costs time for each source. Of the tables of routes, only those of the last entry are sure to be there, and to be the latest.
func (s *Stream) SnapshotAfter(ctx context.Context, earlier Snapshot) (Snapshot, error) {
	return s.snapshot(ctx, earlier, nil)
}

func (s *Stream) snapshot(ctx context.Context, earlier Snapshot, more func() []string) (m Snapshot, err error) {
	err = s.locked(ctx, func() error {
		if err := s.settle(ctx, more); err != nil {
			return err
		}
		m = Snapshot{earlier.State, s.factTables(), s.letters(), s.ledger.Table}
		if last := &s.ledger.Last; m.State == nil || m.Last.Number != last.Number || !m.Last.Time.Equal(last.Time) {
			m.State = s.ledger.Clone()
		}
		return nil
	})
	return m, err
}

// LastSnapshot is Snapshot as this process last saw it, with no request to the catalog.
func (s *Stream) LastSnapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Snapshot{s.ledger.Clone(), s.factTables(), s.letters(), s.ledger.Table}
}

// HasTables reports whether a run has made the stream's tables.
func (m Snapshot) HasTables() bool { return m.Ledger != nil && m.Letters != nil }

// Tables lists those that exist.
func (m Snapshot) Tables() []*lake.Table {
	return slices.DeleteFunc(append(slices.Clone(m.Facts), m.Letters, m.Ledger), func(t *lake.Table) bool { return t == nil })
}

// Table returns the table of a name, or nil.
func (m Snapshot) Table(name string) *lake.Table {
	all := m.Tables()
	if i := slices.IndexFunc(all, func(t *lake.Table) bool { return t.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// FactsName stands for the fact tables in a message.
func (m Snapshot) FactsName() string {
	if len(m.Facts) == 1 {
		return m.Facts[0].Name
	}
	return "the set of fact tables"
}

// FactsByTable counts the facts that the stream has landed in each table.
func (m Snapshot) FactsByTable() map[string]int64 {
	counts := map[string]int64{}
	for role := range m.Last.Changes {
		if role != ledger.DeadLetters {
			counts[role.TableIn(m.Ledger)] = m.FactsIn(role)
		}
	}
	return counts
}

// AddedBy returns the additions of each fact table, as a version of the contract reads them.
func (m Snapshot) AddedBy(c *contract.Contract) map[string]*contract.Additions {
	added := map[string]*contract.Additions{}
	for i := 0; i < len(m.Facts) && c.HasUnknown(contract.Add); i++ {
		added[m.Facts[i].Name] = growth.AddedIn(m.Facts[i], c.ForTable(m.Facts[i].Name))
	}
	return added
}

// GrownBy lists what events have made of each fact table under a contract.
func (m Snapshot) GrownBy(c *contract.Contract) (tables []contract.Grown) {
	added, claims := m.AddedBy(c), growth.ClaimsIn(m.Ledger)
	for _, t := range m.Facts {
		tables = append(tables, contract.Grown{Table: t.Name, Values: claims[t.Name], Added: added[t.Name]})
	}
	return tables
}

// markerOf returns a ledger's marker in a table. Either may be nil.
func markerOf(ledgerTable, t *lake.Table) (own marker) {
	if t != nil && ledgerTable != nil {
		_ = json.Unmarshal([]byte(t.Properties()[markerPrefix+ledgerTable.UUID()]), &own) // it has none yet
	}
	return own
}

// IsSettled reports whether each table has the last entry.
func (m Snapshot) IsSettled() bool {
	for role, change := range m.Last.Changes {
		if change.Latest == m.Last.Number && markerOf(m.Ledger, m.Table(role.TableIn(m.Ledger))).Entry != change.Latest {
			return false
		}
	}
	return true
}
