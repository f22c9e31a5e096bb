package stream

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/schemas"
)

// RelativePrefix and the other ledger's name make a property of both a rebuild's ledger and its original.
const RelativePrefix = "sluice.relative."

// A rebuild's ledger has these if the side folders are in that of its original.
const warehouseKey, throughKey = "sluice.warehouse", "sluice.through"

// wantedTable is a table as it is, which may be nil, and what makes it as it should be.
type wantedTable struct {
	table      *lake.Table
	alteration lake.Alteration
	apply      func() error
}

// prepare makes or alters the tables. All that can be refused is checked before anything is written.
func (s *Stream) prepare(ctx context.Context) error {
	if s.spec.AcceptsDrops {
		if err := s.forgetDropped(ctx); err != nil {
			return err
		}
	}
	if err := s.reload(ctx, s.allTables); err != nil {
		return err
	}
	if s.spec.Mode == Create { // the others open the stream for an ingest that has started already
		s.outrankFastClock()
	}
	if (s.spec.Mode == Update || s.spec.Mode == Maintain) && s.letters() == nil {
		s.spec.Mode, s.catalog.IsDryRun = DryRun, true
	}
	if err := s.checkSecrets(); err != nil && s.spec.Mode != Inspect {
		return err
	}
	facts, err1 := s.wantedFactTables(ctx)
	own, err2 := s.wantedOwnTables(ctx)
	if err := cmp.Or(err1, err2, s.checkCurrent(ctx)); err != nil {
		return err
	}
	if s.spec.IsDryRun() {
		for _, w := range slices.Concat(facts, own) {
			s.noteChanges(ctx, w.table, w.alteration)
		}
		return nil
	}
	// The ledger comes last, so a stream that has one has the others.
	isChanged := false
	for _, wanted := range [][]wantedTable{facts, own[:1], own[1:]} {
		wanted = slices.DeleteFunc(wanted, func(w wantedTable) bool { return w.table != nil && !w.alteration.Needed() })
		if err := s.applyAll(ctx, wanted); err != nil {
			return err
		}
		isChanged = isChanged || len(wanted) > 0
	}
	if isChanged {
		return errReload // a rival with another contract may have made the tables, so look again
	}
	return s.finish(ctx)
}

func (s *Stream) applyAll(ctx context.Context, wanted []wantedTable) error {
	errs := growth.SideBySide(len(wanted), func(i int) error { return wanted[i].apply() })
	for i, w := range wanted {
		if w.table == nil {
			continue
		}
		if errs[i] = s.orReload(ctx, w.table, errs[i]); errs[i] == nil {
			s.noteChanges(ctx, w.table, w.alteration)
		}
	}
	return cmp.Or(errs...)
}

// mayAlter reports whether this run brings a table that exists in line with the contract.
func (s *Stream) mayAlter(t *lake.Table) (bool, error) {
	err := t.CheckWritable()
	// Dead letters have the same columns under every contract, and a table of an older sluice may lack some.
	if s.isSuperseded() || s.spec.Mode == Inspect || s.spec.Mode == Maintain && (t != s.letters() || err != nil) {
		return false, nil //nolint:nilerr // a run that alters nothing needs no writable table
	}
	if s.spec.IsDryRun() {
		return true, nil
	}
	return err == nil, err
}

// wantedFactTables has those that the contract lists, and those that were made on demand and that it still routes to.
func (s *Stream) wantedFactTables(ctx context.Context) (wanted []wantedTable, err error) {
	listed := s.Contract.ListedTables()
	s.catalog.KnowClaims(growth.ClaimsIn(s.ledger.Table))
	for _, name := range s.loaded {
		t, own := s.lastSeen(name), s.Contract.ForTable(name)
		isMade := t != nil && s.ledger.Table != nil && growth.IsMadeFor(t, s.ledger.Table.UUID())
		if own == nil || !slices.Contains(listed, name) && !isMade {
			continue
		}
		if growth.IsMadeForOther(t, s.ledger.Table) {
			return nil, s.Contract.Errorf(s.Contract.Tables.Line,
				"another stream has made %s for its `others`, so its senders choose that table's rows; name another table", name)
		}
		mayAlter := s.spec.Mode != Maintain
		if t != nil {
			mayAlter, err = s.mayAlter(t)
		}
		if err != nil {
			return nil, err
		} else if !mayAlter {
			continue
		}
		plan, err := s.catalog.Plan(ctx, t, own)
		if err != nil {
			return nil, explainConflict(own, err)
		}
		s.catalog.Know(name, plan.State())
		wanted = append(wanted, wantedTable{t, plan.Alteration, func() error { return s.catalog.Apply(ctx, plan) }})
	}
	return wanted, nil
}

// wantedOwnTables has the dead-letter table, and then the ledger.
func (s *Stream) wantedOwnTables(ctx context.Context) ([]wantedTable, error) {
	c := s.Contract
	letters, err1 := s.wantedAs(ctx, c.Tables.DeadLetters, s.letters(), schemas.DeadLetters(), s.letterProperties)
	own, err2 := s.wantedAs(ctx, c.Ledger(), s.ledger.Table, schemas.Ledger(), s.ledgerProperties)
	return []wantedTable{letters, own}, cmp.Or(err1, err2)
}

func (s *Stream) wantedAs(
	ctx context.Context, name string, t *lake.Table, layout tables.Layout, properties func(context.Context) (iceberg.Properties, error),
) (wantedTable, error) {
	if t == nil {
		return wantedTable{apply: func() error {
			initial, err := properties(ctx)
			if err != nil {
				return err
			}
			return s.lake.Create(ctx, name, layout, initial)
		}}, nil
	}
	if mayAlter, err := s.mayAlter(t); !mayAlter {
		return wantedTable{table: t}, err
	}
	alteration, err := t.Compare(layout)
	return wantedTable{t, alteration, func() error { return t.Alter(ctx, alteration) }}, explainConflict(s.Contract, err)
}

// letterProperties has a rebuild's dead letters written and expired as its original's are.
func (s *Stream) letterProperties(ctx context.Context) (iceberg.Properties, error) {
	if s.spec.RebuildOf == "" {
		return iceberg.Properties{}, nil
	}
	original, err := s.originalOf(ctx, s.Contract.Tables.DeadLetters)
	if original == nil {
		return nil, err
	}
	return original.Inherited(), nil
}

func (s *Stream) ledgerProperties(ctx context.Context) (iceberg.Properties, error) {
	c, properties := s.Contract, ledger.Properties()
	properties[ledger.DeadLettersKey] = c.Tables.DeadLetters
	if c.Routing == nil {
		properties[ledger.FactsKey] = c.Tables.Facts
	}
	if config := s.spec.Lake; config.Through != "" {
		properties[warehouseKey], properties[throughKey] = config.Warehouse, config.Through
	}
	if s.spec.RebuildOf == "" {
		return properties, nil
	}
	properties[RelativePrefix+s.spec.RebuildOf] = originalRole
	original, err := s.lake.Load(ctx, s.spec.RebuildOf)
	if err != nil {
		return nil, err
	}
	claims := growth.Claims{} // or the limit of tables could fall on other values than it did
	for name, values := range growth.ClaimsIn(original) {
		claims[name+s.rebuildSuffix()] = values
	}
	maps.Copy(properties, claims.Properties())
	return properties, nil
}

// rebuildSuffix is what a rebuild has added to the names of its original's tables.
func (s *Stream) rebuildSuffix() string {
	stem := func(name string) string { return strings.TrimSuffix(name, "_ledger") }
	return strings.TrimPrefix(stem(s.Contract.Ledger()), stem(s.spec.RebuildOf))
}

// originalOf returns the table that one of a rebuild stands for, or nil.
func (s *Stream) originalOf(ctx context.Context, table string) (*lake.Table, error) {
	return s.lake.Find(ctx, strings.TrimSuffix(table, s.rebuildSuffix()))
}

// explainConflict takes the contract of the table that an error is of.
func explainConflict(c *contract.Contract, err error) error {
	conflict, ok := errors.AsType[*lake.Conflict](err)
	if !ok {
		return err
	}
	if i := contract.IndexOf(c.Fields, conflict.Column[0]); i >= 0 && conflict.Table == c.Tables.Facts {
		return c.Errorf(c.Fields[i].Line, "%v; %s", conflict, conflict.Advice)
	}
	if conflict.Table == c.Tables.Facts && conflict.IsIdentifier {
		return c.Errorf(c.Tables.Line, "%v; %s", conflict, conflict.Advice)
	}
	return fault.Usagef("%v; rename that column, or name another table in %s", conflict, c.File)
}
