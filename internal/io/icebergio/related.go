package icebergio

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// Related is another ledger whose events may be the stream's, or are in its fact table.
type Related struct{ Stream, Ledger string }

// RelatedTo lists the stream's rebuilds, its original, and the other streams of its fact table.
func (s *Stream) RelatedTo(m Moment) (all []Related) {
	if m.Ledger == nil || m.Facts == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(m.Relatives())) {
		all = append(all, Related{s.Contract.Name, name})
	}
	return append(all, s.OthersIn(m.Facts)...)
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
	t, err := s.load(ctx, r.Ledger)
	if err != nil {
		return nil, false, err
	} else if t == nil {
		return nil, false, fault.Lastingf("its ledger was dropped")
	}
	l := ledger.New()
	if err := l.Read(ctx, t); err != nil {
		return nil, false, err
	}
	tables := contract.Tables{Facts: t.Properties()[factsKey], DeadLetters: t.Properties()[deadLettersKey], Ledger: r.Ledger}
	reader := Stream{Sink: s.Sink, Contract: &contract.Contract{Name: r.Stream, Tables: tables}}
	versions, err := reader.KeptContracts(ctx, Moment{State: l.State, Ledger: t})
	if err != nil {
		return nil, false, err
	}
	sink := s.Sink
	sink.Contract = append(versions, s.Contract.Keep())[0].Bundle(r.Stream, tables)
	sink.Run, sink.AsItIs, sink.NeverCreate = NewRun(), true, true
	if sink.Lake.Through != "" { // each ledger says where its side folders are
		sink.Lake.Warehouse, sink.Lake.Through = "", ""
	}
	other, err = Open(ctx, sink)
	return other, len(versions) > 0, err
}
