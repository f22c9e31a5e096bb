package stream

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/schemas"
)

// A ledger's properties name the tables that it is for.
const factsKey, deadLettersKey = "sluice.facts", "sluice.dead-letters"

// RelativePrefix and the other ledger's name make a property of both a rebuild's ledger and its original.
const RelativePrefix = "sluice.relative."

// A rebuild's ledger has these if the side folders are in that of its original.
const warehouseKey, throughKey = "sluice.warehouse", "sluice.through"

// wantedTable is a table as it is, which may be nil, and as it should be.
type wantedTable struct {
	name       string
	table      *lake.Table
	layout     tables.Layout
	properties iceberg.Properties
	alteration lake.Alteration
}

// prepare makes or alters the tables. All that can be refused is checked before anything is written.
func (s *Stream) prepare(ctx context.Context) error {
	if err := s.reload(ctx); err != nil {
		return err
	}
	if s.spec.Mode == Create { // the others open the stream for an ingest that has started already
		s.outrankFastClock()
	}
	c := s.Contract
	ledgerProperties := ledger.Properties()
	ledgerProperties[factsKey], ledgerProperties[deadLettersKey] = c.Tables.Facts, c.Tables.DeadLetters
	if s.spec.RebuildOf != "" {
		ledgerProperties[RelativePrefix+s.spec.RebuildOf] = "original"
	}
	if config := s.spec.Lake; config.Through != "" {
		ledgerProperties[warehouseKey], ledgerProperties[throughKey] = config.Warehouse, config.Through
	}
	var wanted []wantedTable
	for _, t := range s.targets {
		wanted = append(wanted, wantedTable{name: t.name, table: t.Load(), layout: t.layout})
	}
	wanted = append(wanted, wantedTable{name: c.Ledger(), table: s.ledger.Table, layout: schemas.Ledger(), properties: ledgerProperties})
	for i, w := range wanted {
		if w.table == nil || s.isSuperseded() {
			continue
		}
		err := w.table.CheckWritable()
		// Dead letters have the same columns under every contract, and a table of an older sluice may lack some.
		if s.spec.Mode == Inspect || s.spec.Mode == Maintain && (w.name != c.Tables.DeadLetters || err != nil) {
			continue
		}
		if err != nil && !s.spec.IsDryRun() {
			return err
		}
		if wanted[i].alteration, err = w.table.Compare(w.layout); err != nil {
			return explainConflict(c, err)
		}
	}
	if (s.spec.Mode == Update || s.spec.Mode == Maintain) && s.letters.Load() == nil {
		s.spec.Mode = DryRun
	}
	if s.spec.IsDryRun() {
		for _, w := range wanted {
			if w.alteration.Needed() {
				s.noteChanges(ctx, w.table, w.alteration)
			}
		}
		return nil
	}
	changed := false
	for _, w := range wanted {
		var err error
		switch {
		case w.table == nil:
			err, changed = s.create(ctx, w.name, w.layout, w.properties), true
		case w.alteration.Needed():
			changed = true
			if err = s.orReload(ctx, w.table, w.table.Alter(ctx, w.alteration)); err == nil {
				s.noteChanges(ctx, w.table, w.alteration)
			}
		}
		if err != nil {
			return err
		}
	}
	if changed {
		return errReload // a rival with another contract may have made the tables, so look again
	}
	return s.finish(ctx)
}

// create makes a table. One of a rebuild is written and expired as its original is, whose metrics modes may hide values.
func (s *Stream) create(ctx context.Context, name string, layout tables.Layout, properties iceberg.Properties) error {
	key := map[string]string{s.Contract.Tables.Facts: factsKey, s.Contract.Tables.DeadLetters: deadLettersKey}[name]
	if s.spec.RebuildOf == "" || key == "" {
		return s.lake.Create(ctx, name, layout, properties)
	}
	originalLedger, err := s.lake.Load(ctx, s.spec.RebuildOf)
	if err != nil {
		return err
	}
	original, err := s.lake.Load(ctx, originalLedger.Properties()[key])
	if err != nil {
		return err
	}
	inherited := original.Inherited()
	maps.Copy(inherited, properties)
	return s.lake.Create(ctx, name, layout, inherited)
}

func explainConflict(c *contract.Contract, err error) error {
	conflict, ok := errors.AsType[*lake.Conflict](err)
	if !ok {
		return err
	}
	for _, f := range c.Fields {
		if conflict.Table == c.Tables.Facts && strings.EqualFold(f.Name, conflict.Column[0]) {
			return c.Errorf(f.Line, "%v; %s", conflict, conflict.Advice)
		}
	}
	if conflict.Table == c.Tables.Facts && conflict.IsIdentifier {
		return c.Errorf(c.Tables.Line, "%v; %s", conflict, conflict.Advice)
	}
	return fault.Usagef("%v; rename that column, or name another table in %s", conflict, c.File)
}
