package backfill

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// takeOut returns, by table, the swaps that leave the paired rows out. It goes by the tables as they are now, and by the rows' hashes,
// so a compaction or a follower's commit since the pairing does no harm.
func (b *backfill) takeOut(ctx context.Context, p *pairing) (swaps map[string]ledger.Swap, err error) {
	m, err := b.run.Stream.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	swaps, b.Kept, b.Filled = map[string]ledger.Swap{}, int64(len(p.stored))-p.count, 0
	left, found := slices.Clone(p.taken), int64(0)
	for _, r := range p.tables {
		t := m.Table(r.Name)
		if t == nil || t.UUID() != r.UUID() {
			return nil, errOvertaken
		}
		o := &tableSwap{backfill: b, pairing: p, rows: r, table: t, left: left, unread: r.addUnread(b.run.Stream.Contract, m)}
		if o.filler, err = newFiller(b.run.Stream, m, t); err != nil {
			return nil, err
		}
		tasks, err := t.Tasks(ctx, r.filter)
		for i := 0; i < len(tasks) && err == nil; i++ {
			err = o.from(ctx, tasks[i])
		}
		found += o.swap.Replaced
		if err != nil {
			return nil, err
		} else if o.swap.Old != nil {
			swaps[t.Name] = o.swap
		}
	}
	if found != p.count {
		return nil, errOvertaken
	}
	return swaps, nil
}

// tableSwap makes one table's swap.
type tableSwap struct {
	backfill *backfill
	pairing  *pairing
	rows     *rows
	table    *lake.Table
	filler   *filler
	// unread has the indexes of the rows' fields that the contract lacks.
	unread []int
	// left counts the rows that are still to go, as pairing.taken does.
	left []int32
	swap ledger.Swap
}

func (o *tableSwap) from(ctx context.Context, task lake.Task) error {
	replaced, kept := roaring.New(), roaring.New()
	var emptied error
	err := o.rows.each(ctx, o.table, task, func(b *lake.Batch, row int, hash uint64) {
		if at, isThere := o.pairing.first(hash); isThere && o.left[at] > 0 {
			o.left[at]--
			replaced.Add(uint32(b.First) + uint32(row))
			if i := slices.IndexFunc(o.unread, func(i int) bool { return !b.Vectors[i].IsNull(row) }); i >= 0 && emptied == nil {
				emptied = fault.Usagef("the new rows would lack their values in the column %s of %s; give it a field again, or drop it from the table",
					o.rows.fields[o.unread[i]].Name, o.table.Name)
			}
		} else if isThere {
			kept.Add(uint32(b.First) + uint32(row))
		}
	})
	err = cmp.Or(err, emptied)
	var filled int64
	if err == nil && o.filler != nil && !kept.IsEmpty() {
		filled, err = o.filler.count(ctx, task, kept)
	}
	if err != nil || replaced.IsEmpty() && filled == 0 {
		return err
	}
	o.backfill.Filled += filled
	o.swap.Replaced += int64(replaced.GetCardinality())
	o.swap.Old = append(o.swap.Old, ledger.OldFile{Path: task.File.FilePath(), Deletes: lake.Deletes(task)})
	if o.backfill.run.Stream.Spec().IsDryRun() || int64(replaced.GetCardinality()) == task.File.Count() {
		return nil
	}
	var mayFill []bool // for each row of the batch in hand that stays
	var unfilled error
	copies, _, err := o.table.Copy(ctx, []lake.Task{task}, func(b *lake.Batch, row int) bool {
		at := uint32(b.First) + uint32(row)
		if !replaced.Contains(at) {
			mayFill = append(mayFill, kept.Contains(at))
		}
		return replaced.Contains(at)
	}, func(vectors []*column.Vector) {
		if filled > 0 && unfilled == nil {
			_, unfilled = o.filler.fill(ctx, vectors, len(mayFill), func(row int) bool { return mayFill[row] })
		}
		mayFill = mayFill[:0]
	})
	o.swap.New = append(o.swap.New, copies...)
	return cmp.Or(err, unfilled)
}
