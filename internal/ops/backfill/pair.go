package backfill

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ops/reparse"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// pairing gives each row of the range the event that it came from, if that can be read again.
type pairing struct {
	identity *outcomes.Identity
	tables   []*rows
	// stored is in the order of the hashes. For the first of equal ones, taken counts those that have an event.
	stored []storedRow
	taken  []int32
	// offsets has those of the rows' records, if all have lineage. No other record is parsed.
	offsets *roaring64.Bitmap

	mu        sync.Mutex
	selection *outcomes.Selection
	count     int64
	// contested counts the events whose row another has taken.
	contested int64
	// today is set if an event may be a skipped duplicate of its row's. results then has a hash of what today's contract makes of each
	// row's event, and isAmbiguous is set if a contested one would become something else.
	today       *outcomes.Reading
	results     []uint64
	isAmbiguous bool
}

type storedRow struct {
	hash   uint64
	landed int64
}

func (b *backfill) pair(ctx context.Context, m stream.Snapshot) (p *pairing, err error) {
	opened := b.run.Stream
	p = &pairing{selection: outcomes.NewSelection()}
	if p.identity, err = outcomes.NewIdentity(ctx, opened, m); err != nil {
		return nil, err
	}
	if !p.identity.IsExact && !p.identity.HasIDs {
		return nil, fault.Permanentf("the rows cannot be told apart, since they have no lineage, and a column or a version " +
			"of the contract that landed them is gone; rebuild")
	}
	if !p.identity.HasIDs && slices.ContainsFunc(p.identity.Readings, func(r *outcomes.Reading) bool { return r.Contract.HasDedupe() }) {
		p.today = p.identity.Readings[0]
	}
	if p.identity.IsKnown {
		p.identity.Readings = slices.DeleteFunc(p.identity.Readings, func(r *outcomes.Reading) bool { return !r.HasLanded })
	}
	if err := p.readRows(ctx, b.within); err != nil || len(p.stored) == 0 {
		return p, err
	}
	known, err := pastOf(ctx, opened, m)
	if err != nil {
		return nil, err
	}
	mayGuess := p.offsets == nil && p.prefiltersOf() != nil
	if err = b.visitAll(ctx, m, p, known, mayGuess); err == nil && mayGuess && p.count < int64(len(p.stored)) {
		p.selection, p.count, p.contested, p.isAmbiguous = outcomes.NewSelection(), 0, 0, false
		clear(p.taken)
		err = b.visitAll(ctx, m, p, known, false)
	}
	if err == nil && p.isAmbiguous {
		return nil, fault.Permanentf("an event and its skipped duplicate would now give different rows, and without `lineage` " +
			"nothing says which of them has landed; rebuild, with `lineage: true`")
	}
	// Without an id, an event may by one version give the row that another gave by another. Duplicates explain that only if no row is left.
	if err == nil && p.contested > 0 && !p.identity.HasIDs && len(p.identity.Readings) > 1 &&
		(!opened.Contract.HasDedupe() || p.count < int64(len(p.stored))) {
		err = fault.Permanentf(
			"events that are alike under two versions of the contract cannot be paired with their rows, which have no lineage; rebuild")
	}
	return p, err
}

func (b *backfill) visitAll(ctx context.Context, m stream.Snapshot, p *pairing, known *outcomes.Set, mayGuess bool) (err error) {
	b.Gone, err = reread.Visit(ctx, b.run, m.State, b.inputs, known, func() reread.Visitor {
		options := b.run.Stream.Spec().ParserOptions()
		parsers, err := reparse.New(p.identity, options)
		var today []*reparse.Parser
		if p.today != nil && err == nil {
			today, err = reparse.New(&outcomes.Identity{Kept: p.identity.Kept, Readings: []*outcomes.Reading{p.today}}, options)
		}
		var prefilters []prefilter
		if mayGuess {
			prefilters = p.prefiltersOf()
		}
		return func(records *batch.Records) error {
			items := p.candidates(records, prefilters)
			if err != nil || items == nil {
				return err
			}
			results, err := resultsOf(ctx, today, records, items)
			if err != nil {
				return err
			}
			return p.visit(ctx, parsers, records, items, results)
		}
	})
	return err
}

// candidates returns the indexes of the records that may have a row in the range.
func (p *pairing) candidates(records *batch.Records, prefilters []prefilter) (items []int) {
	for i, record := range records.Items {
		isOut := prefilters != nil && (record.Detail == 0 || records.Details[record.Detail-1].Past == nil)
		for k := 0; k < len(prefilters) && isOut; k++ {
			isOut = prefilters[k].rulesOut(records.Payload(record))
		}
		if !isOut && (p.offsets == nil || p.offsets.Contains(uint64(record.Offset))) {
			items = append(items, i)
		}
	}
	return items
}

// resultsOf hashes the facts that a parser, if there is one, makes of some records.
func resultsOf(
	ctx context.Context, today []*reparse.Parser, records *batch.Records, items []int,
) (results map[reparse.Place]uint64, err error) {
	results = map[reparse.Place]uint64{}
	if today == nil {
		return results, nil
	}
	if err := today[0].Parse(ctx, records, items); err != nil {
		return nil, err
	}
	var key []byte
	for _, e := range today[0].Events {
		if e.IsFact() {
			key = append(key[:0], e.Rows.Table...)
			for _, v := range e.Rows.Columns[:len(e.Rows.Columns)-len(contract.LineageColumns())] {
				key = v.AppendKey(key, e.Row)
			}
			results[e.Place] = xxh3.Hash(key)
		}
	}
	return results, nil
}

func pastOf(ctx context.Context, opened *stream.Stream, m stream.Snapshot) (*outcomes.Set, error) {
	known, err1 := outcomes.StoreOf(opened).Load()
	tasks, err2 := m.LetterFiles(ctx)
	err := cmp.Or(err1, err2)
	for i := 0; i < len(tasks) && err == nil; i++ {
		err = opened.DeadLettersAt(m.Letters).EachOwn(ctx, tasks[i], outcomes.Columns(), func(l *failure.DeadLetter) error {
			known.AddLetter(l, outcomes.Open)
			return nil
		})
	}
	if err == nil {
		known.Sort()
	}
	return known, err
}

func (p *pairing) readRows(ctx context.Context, within Range) error {
	if p.identity.HasIDs {
		p.offsets = roaring64.New()
	}
	for _, t := range p.identity.Tables {
		r, err := within.rowsOf(t)
		if err != nil {
			return err
		}
		p.tables = append(p.tables, r)
		tasks, err := t.Table.Tasks(ctx, r.filter)
		for i := 0; i < len(tasks) && err == nil; i++ {
			err = r.each(ctx, t.Table, tasks[i], func(b *lake.Batch, row int, hash uint64) {
				own := storedRow{hash: hash}
				if r.landed >= 0 && !b.Vectors[r.landed].IsNull(row) {
					own.landed = b.Vectors[r.landed].Ints[row]
				}
				p.stored = append(p.stored, own)
				if p.offsets != nil && !b.Vectors[r.offset].IsNull(row) {
					p.offsets.Add(uint64(b.Vectors[r.offset].Ints[row]))
				}
			})
		}
		if err != nil {
			return err
		}
	}
	slices.SortFunc(p.stored, func(a, b storedRow) int { return cmp.Compare(a.hash, b.hash) })
	p.taken = make([]int32, len(p.stored))
	if p.today != nil {
		p.results = make([]uint64, len(p.stored))
	}
	return nil
}

// first returns the index of the first row of a hash.
func (p *pairing) first(hash uint64) (at int, isThere bool) {
	return slices.BinarySearchFunc(p.stored, hash, func(r storedRow, hash uint64) int { return cmp.Compare(r.hash, hash) })
}

// visit tries each version of the contract that has landed events, the latest first.
func (p *pairing) visit(
	ctx context.Context, parsers []*reparse.Parser, records *batch.Records, items []int, results map[reparse.Place]uint64,
) error {
	hasRow := map[reparse.Place]bool{}
	for _, parser := range parsers {
		if err := parser.Parse(ctx, records, items); err != nil {
			return err
		}
		for _, e := range parser.Events {
			if !e.IsFact() {
				continue
			}
			if at, isThere := p.first(parser.Hash(e)); isThere && !hasRow[e.Place] {
				hasRow[e.Place] = p.take(at, records, e.Place, results[e.Place])
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, has := range hasRow {
		if !has {
			p.contested++
		}
	}
	return nil
}

// take gives an event one of the rows that begin at an index, unless others have them all.
func (p *pairing) take(first int, records *batch.Records, at reparse.Place, result uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := first + int(p.taken[first])
	if own == len(p.stored) || p.stored[own].hash != p.stored[first].hash {
		p.isAmbiguous = p.isAmbiguous || p.today != nil && !slices.Contains(p.results[first:own], result)
		return false
	} else if p.today != nil {
		p.results[own] = result
	}
	p.taken[first]++
	p.count++
	p.selection.Add(records, records.Items[at.Item], batch.Landing{Index: at.Index, At: p.stored[own].landed})
	return true
}
