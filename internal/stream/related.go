package stream

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Related is another ledger whose events may be the stream's, or are in one of its fact tables.
type Related struct{ Stream, Ledger string }

// RelatedTo lists the stream's rebuilds, its original, and the other streams of its fact tables.
func (s *Stream) RelatedTo(m Snapshot) (all []Related) {
	if !m.HasTables() {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(m.Relatives())) {
		all = append(all, Related{s.Contract.Name, name})
	}
	for _, t := range m.Facts {
		all = append(all, s.OthersIn(t)...)
	}
	return all
}

// OthersIn lists the other streams that have committed to a table.
func (s *Stream) OthersIn(t *lake.Table) (others []Related) {
	for _, m := range markersIn(t) {
		if m.Ledger != s.Contract.Ledger() {
			others = append(others, Related{m.Stream, m.Ledger})
		}
	}
	slices.SortFunc(others, func(a, b Related) int { return cmp.Compare(a.Ledger, b.Ledger) })
	return others
}

// OpenRelated opens another ledger's tables as they are, with the latest contract that it has kept.
// If it has kept none, this stream's contract stands in, and isOwn is false.
func (s *Stream) OpenRelated(ctx context.Context, r Related) (other *Stream, isOwn bool, err error) {
	t, err := s.lake.Find(ctx, r.Ledger)
	if err != nil {
		return nil, false, err
	} else if t == nil {
		return nil, false, fault.Permanentf("its ledger was dropped")
	}
	l := ledger.New()
	if err := l.Read(ctx, t); err != nil {
		return nil, false, err
	}
	tables := contract.Tables{Facts: t.Properties()[ledger.FactsKey], DeadLetters: t.Properties()[ledger.DeadLettersKey], Ledger: r.Ledger}
	reader := Stream{spec: s.spec, Contract: &contract.Contract{Name: r.Stream, Tables: tables}}
	versions, err := reader.KeptContracts(Snapshot{State: l.State, Ledger: t})
	if err != nil {
		return nil, false, err
	}
	spec, kept := s.spec, s.Contract.Keep()
	if len(versions) > 0 {
		kept = versions[0]
	} else if kept.Facts = tables.Facts; s.Contract.Routing != nil && kept.Facts != "" { // only a release without routes kept none
		kept.Contract = cmp.Or(kept.Contract.ForTable(kept.Facts), kept.Contract.ByRoute()[0])
	}
	spec.Contract = kept.Bundle(r.Stream, tables)
	spec.Run, spec.Mode = NewRun(), Maintain
	if s.spec.IsDryRun() {
		spec.Mode = Inspect
	}
	if spec.Lake.Through != "" { // each ledger says where its side folders are
		spec.Lake.Warehouse, spec.Lake.Through = "", ""
	}
	other, err = Open(ctx, spec)
	return other, len(versions) > 0, err
}
