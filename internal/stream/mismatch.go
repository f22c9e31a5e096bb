package stream

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// This file checks that a stream's tables belong to its ledger.

// Mismatch is the error for tables that do not belong together.
type Mismatch struct{ error }

func (m Mismatch) Unwrap() error { return m.error }

func (s *Stream) checkNames() error {
	if s.ledger.Table == nil {
		return nil
	}
	c, properties := s.Contract, s.ledger.Table.Properties()
	facts, letters := properties[ledger.FactsKey], properties[ledger.DeadLettersKey]
	// A stream may gain routes, and lose them again for any of its tables.
	hasOtherFacts := c.Routing == nil && facts != "" && facts != c.Tables.Facts && s.changeOf(c.Tables.Facts).UUID == ""
	if hasOtherFacts || letters != c.Tables.DeadLetters {
		return c.Errorf(c.Tables.Line, "the stream %s already lands in %s and %s; name those tables, or give this contract a name of its own, which reads its sources from the start",
			c.Name, cmp.Or(facts, "the tables of its routes"), letters)
	}
	return nil
}

const startOver = "or start over: drop what is left of the stream's tables and its ledger, and ingest again"

func isDropped(t *lake.Table, change ledger.Change) bool {
	return change.UUID != "" && (t == nil || t.UUID() != change.UUID)
}

// hasRoutes reports whether the stream has, or has had, more than one fact table.
func (s *Stream) hasRoutes() bool {
	return s.Contract.Routing != nil || s.ledger.Table != nil &&
		s.ledger.Table.Properties()[ledger.FactsKey] == "" || len(s.ledger.Last.Changes) > 2
}

func (s *Stream) checkTable(t *lake.Table, name string, change ledger.Change) error {
	c, entries := s.Contract, s.ledger.Last.Number
	if isDropped(t, change) {
		wayOut := startOver
		if s.hasRoutes() && name != c.Tables.DeadLetters {
			wayOut = "or give its facts up with `sluice audit --accept`"
		}
		return fault.Permanentf("the table %s was dropped or made anew, but the ledger %s says that events landed in it; restore the table, %s",
			name, c.Ledger(), wayOut)
	}
	if t == nil {
		return nil
	}
	own, err := s.markerIn(t)
	switch {
	case err != nil:
		return err
	case own.Entry > change.Latest:
		return fault.Permanentf("the ledger %s ends at entry %d, but %s has entry %d, so the ledger was rolled back; restore its latest snapshot, %s",
			c.Ledger(), entries, name, own.Entry, startOver)
	case own.Entry != change.Latest && (own.Entry != change.Previous || change.Latest != entries):
		return fault.Permanentf("the table %s has entry %d of the ledger %s and lacks entry %d, so it was restored from an older state; restore its latest, %s",
			name, own.Entry, c.Ledger(), change.Latest, startOver)
	case own.Entry > 0 && t.RolledBackPast(own.Snapshot, own.Sequence):
		return fault.Permanentf("the table %s was rolled back past events that the ledger %s has as landed; make its snapshot %d current again, %s",
			name, c.Ledger(), own.Snapshot, startOver)
	}
	return nil
}

// markerIn returns this ledger's marker in a table. One of an earlier ledger of the stream is an error.
func (s *Stream) markerIn(t *lake.Table) (own marker, err error) {
	c := s.Contract
	for key, text := range t.Properties() {
		ledgerUUID, isMarker := strings.CutPrefix(key, markerPrefix)
		if !isMarker {
			continue
		}
		var m marker
		switch err := json.Unmarshal([]byte(text), &m); {
		case err != nil:
			return own, fault.Permanentf("cannot read the property %s of %s: %w", key, t.Name, err)
		case s.ledger.Table != nil && ledgerUUID == s.ledger.Table.UUID():
			own = m
		case m.Ledger == c.Ledger():
			return own, fault.Permanentf("the ledger %s was dropped or made anew, and without it events would land in %s twice; restore the ledger, %s",
				c.Ledger(), t.Name, startOver)
		case m.Stream == c.Name:
			return own, c.Errorf(c.Tables.Line,
				"the stream %s already lands in %s, with the ledger %s; keep its dead letters in that ledger's namespace, or give this contract a name of its own",
				c.Name, t.Name, m.Ledger)
		}
	}
	return own, nil
}
